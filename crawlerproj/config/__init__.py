"""Arguments, settings and job files, checked before any request."""
