"""Allows one run at a time in a JOBDIR. The kernel holds the lock, so a kill releases it."""

import fcntl
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from crawlerproj.items import iso_time
from crawlerproj.model.exits import JobLocked

_LOCK_TIMEOUT = 0.2  # `is_running` holds the lock for an instant, so these seconds are enough.


def lock_job(folder: Path) -> BaseFileLock:
    """Returns the acquired lock of a JOBDIR. Raises JobLocked if another run holds it."""
    lock = FileLock(folder / "lock", thread_local=False)
    holder = folder / "holder"
    try:
        lock.acquire(timeout=_LOCK_TIMEOUT)
    except Timeout:
        who = "another run"
        with suppress(OSError):
            who = holder.read_text(errors="replace").strip() or who
        raise JobLocked(f"JOBDIR {folder} is held by {who}.") from None
    since = iso_time(int(time.time()))
    holder.write_text(f"process {os.getpid()} on {socket.gethostname()}, running since {since}\n")
    return lock


def is_running(folder: Path) -> bool:
    """Returns True if a run holds this JOBDIR now."""
    with suppress(OSError), (folder / "lock").open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
