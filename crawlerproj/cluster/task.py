"""The task that an executor runs: one batch, in a child process that is kept for the next.

Its arguments are plain strings and bytes, so a worker with another version can still say so.
"""

import select
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from crawlerproj import __version__
from crawlerproj.cluster import pipes

_POLL = 0.1
_MOST_DEATHS = 3
_EXIT_TIMEOUT = 5

_idle: list[tuple[str, "subprocess.Popen[bytes]"]] = []
_lock = threading.Lock()
_stopped: set[str] = set()


def run_batch(version: str, run: str, job: bytes, batch: bytes, is_remote: bool) -> bytes | None:
    """The pickled harvest, or None if the run was stopped before the batch began."""
    if version != __version__:
        raise RuntimeError(f"a worker has crawlerproj {__version__}, and the driver {version}")
    is_orphan = _has_lost_its_driver() if is_remote else lambda: False

    def is_stopped() -> bool:
        return run in _stopped or is_orphan()

    for _ in range(_MOST_DEATHS):
        if is_stopped():
            return None
        child = _take_idle(run) or start_child()
        try:
            harvest = _exchange(child, job, batch, is_stopped)
        except BaseException as error:
            end_child(child)
            if not isinstance(error, EOFError | BrokenPipeError):
                raise
        else:
            keep_child(run, child)
            if run in _stopped:
                _dismiss(run)
            return harvest
    raise RuntimeError(f"a child process died {_MOST_DEATHS} times on one batch")


def stop_run(run: str) -> None:
    """Makes the run's tasks in this process return what they have."""
    _stopped.add(run)
    _dismiss(run)


def start_child() -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-m", "crawlerproj.cluster.child", *sys.path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def keep_child(run: str, child: "subprocess.Popen[bytes]") -> None:
    with _lock:
        _idle.append((run, child))


def end_child(*children: "subprocess.Popen[bytes]") -> None:
    """A child exits when its pipe closes."""
    for child in children:
        for pipe in (child.stdin, child.stdout):
            with suppress(OSError):
                assert pipe
                pipe.close()
    for child in children:
        try:
            child.wait(_EXIT_TIMEOUT)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


def end_children(run: str) -> None:
    end_child(*iter(lambda: _take_idle(run), None))


def _dismiss(run: str) -> None:
    threading.Thread(target=end_children, args=[run]).start()


def _take_idle(run: str) -> "subprocess.Popen[bytes] | None":
    with _lock:
        for entry in list(_idle):
            owner, child = entry
            if child.poll() is not None:  # it gave up waiting
                _idle.remove(entry)
                end_child(child)
            elif owner == run:
                _idle.remove(entry)
                return child
    return None


def _exchange(
    child: "subprocess.Popen[bytes]", job: bytes, batch: bytes, is_stopped: Callable[[], bool]
) -> bytes:
    assert child.stdin and child.stdout
    pipes.send(child.stdin, job)
    pipes.send(child.stdin, batch)
    while not select.select([child.stdout], [], [], _POLL)[0]:
        if is_stopped():
            pipes.send(child.stdin, pipes.STOP)
            break
    return pipes.receive(child.stdout)


def _has_lost_its_driver() -> Callable[[], bool]:
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()

    def is_orphan() -> bool:
        task = worker.state.tasks.get(key)
        # Dask cancels the tasks of a driver that has gone, but cannot interrupt their threads.
        return task is None or task.state == "cancelled" or worker.status.name.startswith("clos")

    return is_orphan
