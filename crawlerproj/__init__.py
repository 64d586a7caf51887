"""Fetches a list of URLs: one row per line, every limit kept, in flat memory."""

__version__ = "1.0.0"
