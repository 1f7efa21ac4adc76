"""The issue workflow: one piece of work, carried across any number of sessions."""
