"""Finds more URLs to fetch, in the links of pages and in sitemaps."""
