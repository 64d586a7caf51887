"""What can be read from a response."""
