"""Decisions without I/O: events and the time go in, answers come out."""
