"""Compression inside agent frameworks. Each module imports its framework, which is optional."""
