"""Feeds, reports and what a person sees."""
