"""Measurements of ropewalk, beside its peers where they can be installed."""
