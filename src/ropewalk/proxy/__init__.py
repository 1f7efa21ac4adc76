"""A loopback proxy that compresses the conversations which pass through it."""
