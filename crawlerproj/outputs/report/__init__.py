"""Writes REPORT_FILE, a self-contained HTML page about a run."""
