"""A worker process: parses the pages that come on a socket, each within a budget of CPU time."""

import fcntl
import logging
import os
import pickle
import select
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

HEADER = 8  # Each message begins with its length in this many bytes.

_GRACE = 3  # A process gets these seconds to hand over what it has read, and is then ended.


def over_budget(seconds: float) -> str:
    return f"It was not read to its end: parsing took over {seconds:g} s (PARSE_TIMEOUT)."


def main(channel: int) -> None:
    # systemd and Slurm signal every process of a job. The crawler ends this one itself.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    _die_with_parent()
    logging.disable()
    warnings.simplefilter("ignore")
    with os.fdopen(channel, "rb") as tasks, os.fdopen(os.dup(channel), "wb") as answers:
        while size := int.from_bytes(tasks.read(HEADER)):
            answer = _answer(tasks.read(size))
            answers.write(len(answer).to_bytes(HEADER) + answer)
            answers.flush()


def _die_with_parent() -> None:
    """Makes the kernel kill this process when standard input closes, even in a stuck parser."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([0], [], [], 0)[0]:  # It has closed already.
        sys.exit()


def _answer(task: bytes) -> bytes:
    from crawlerproj.pages.content import parse_page

    try:
        kind, (url, headers, body, flags), wanted, seconds = pickle.loads(task)
        response = kind(url, headers=headers, body=body, flags=flags)
        if wanted.main_text:
            import_module("trafilatura")  # The import must not count toward the time limit.
        # A parser that stays in C never sees the budget's exception. This timer ends the process.
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds + _GRACE)
        return pickle.dumps(parse_page(response, wanted, _budget(seconds)))
    except Exception as error:
        return pickle.dumps(f"{type(error).__name__}: {error}")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@contextmanager
def _budget(seconds: float) -> Iterator[None]:
    from crawlerproj.pages.content import OverBudget

    def interrupt(*_: object) -> NoReturn:
        raise OverBudget(over_budget(seconds))

    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
