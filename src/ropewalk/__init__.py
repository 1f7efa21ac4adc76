"""Archive, search and compress coding-agent sessions."""

__version__ = "0.1.0"
