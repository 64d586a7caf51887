"""Reads lists of URLs, in the formats in which people save them."""
