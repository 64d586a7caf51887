"""Reads titles, links, text and other columns from responses."""
