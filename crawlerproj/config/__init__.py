"""Parses and checks arguments, settings and job files, before any request is sent."""
