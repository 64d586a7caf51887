"""REPORT_FILE: one self-contained page about a run."""
