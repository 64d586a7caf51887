"""Readers for lists as people save them."""
