"""Decides what a result means: checks, expectations, changes and FAIL_ON. It does no I/O."""
