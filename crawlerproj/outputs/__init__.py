"""Writes feeds, reports, metrics and the messages on the terminal."""
