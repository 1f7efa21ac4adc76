"""What was used and saved."""
