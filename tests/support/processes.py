"""Looks at other processes. Any of them may end between two calls, which psutil raises for."""

from contextlib import suppress

import psutil


def is_gone(process):
    """Takes a pid or a `psutil.Process`. A zombie has gone."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def descendants(pid, *marks):
    """Returns the living ones whose command line has all the marks. None is this process."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            if all(mark in command for mark in marks) and not is_gone(process):
                found.append(process)
    return found
