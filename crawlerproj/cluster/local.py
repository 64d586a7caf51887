"""Tasks on the processes of a `ProcessPoolExecutor`."""

import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker, util
from multiprocessing.connection import Connection, wait
from multiprocessing.synchronize import Lock
from threading import Thread
from types import ModuleType

from crawlerproj.cluster.batch import TaskLost
from crawlerproj.cluster.task import fetch_batch, start_crawler, stop_crawler

_RUN = "local"
_CONTEXT = multiprocessing.get_context("spawn")
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class LocalWorkers:
    """Implements `Workers`. An executor breaks whole when a process dies, and is made anew."""

    def __init__(self, job: bytes, take_late: Callable[[bytes], None], size: int) -> None:
        self._job, self._take_late, self._size = job, take_late, size
        self._pool: _Pool | None = None
        # The helper of multiprocessing would outlive us by a moment. This runs last, at exit.
        tracker = resource_tracker._resource_tracker
        util.Finalize(None, tracker._stop, exitpriority=-100)  # type: ignore[attr-defined]

    async def alive(self) -> Collection[str]:
        return [str(process.pid) for process in self._whole_pool().processes]

    async def submit(self, batch: bytes) -> bytes:
        try:
            return await asyncio.wrap_future(
                self._whole_pool().executor.submit(fetch_batch, _RUN, batch)
            )
        except BrokenExecutor:
            raise TaskLost from None

    async def stop(self, reason: str) -> None:
        if self._pool:
            self._pool.stop(reason)

    async def close(self, patience: float) -> None:
        if pool := self._pool:
            pool.executor.shutdown(wait=False, cancel_futures=True)
            gives_up_at = time.monotonic() + patience
            while pool.count_alive() and time.monotonic() < gives_up_at:
                await asyncio.sleep(0.005)
            pool.kill()

    def _whole_pool(self) -> "_Pool":
        if self._pool and self._pool.count_alive() < self._size:
            self._pool.kill()
            self._pool = None
        self._pool = self._pool or _Pool(self._job, self._take_late, self._size)
        return self._pool


class _Pool:
    def __init__(self, job: bytes, take_late: Callable[[bytes], None], size: int) -> None:
        stops, self._stops = _CONTEXT.Pipe(duplex=False)
        late_reports, late = _CONTEXT.Pipe(duplex=False)
        before = set(multiprocessing.active_children())
        with _signals_blocked():
            given = job, stops, _CONTEXT.Lock(), late, _CONTEXT.Lock()
            self.executor = ProcessPoolExecutor(size, _CONTEXT, _start_worker, given)
        with _signals_blocked(), _main_hidden(), stops, late:  # Making a lock unblocked them.
            for _ in range(size):  # Each starts a process.
                self.executor.submit(int)
        self.processes = set(multiprocessing.active_children()) - before
        # Or the executor would wait for ever for the rest of a killed process's result.
        self.executor._result_queue._writer.close()  # type: ignore[attr-defined]
        given_to_reader = late_reports, take_late, asyncio.get_running_loop()
        Thread(target=_read_late_reports, args=given_to_reader, daemon=True).start()

    def count_alive(self) -> int:
        return len(self.processes) - len(wait([p.sentinel for p in self.processes], 0))

    def stop(self, reason: str) -> None:
        with suppress(OSError):
            for _ in self.processes:  # Each takes one.
                self._stops.send_bytes(reason.encode())

    def kill(self) -> None:
        for process in self.processes:
            process.kill()
        self.executor.shutdown(wait=False)
        for process in self.processes:
            process.join()


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """Blocks the stop signals. A new process inherits that, so they cannot kill it as it starts."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Hides `__main__`, because a new process would run the user's script again."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _read_late_reports(
    pipe: Connection, take_late: Callable[[bytes], None], loop: asyncio.AbstractEventLoop
) -> None:
    with pipe, suppress(EOFError, OSError, RuntimeError):
        while True:
            loop.call_soon_threadsafe(take_late, pipe.recv_bytes())


def _start_worker(
    job: bytes, stops: Connection, stops_lock: Lock, late: Connection, late_lock: Lock
) -> None:
    # systemd and Slurm signal every process of a job. Only the driver may stop a worker.
    for number in _SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    os.setpgrp()  # A terminal's Ctrl-C must not reach our browser either.
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        with suppress(OSError):  # The driver sees our exit only if no child holds our pipes.
            os.set_inheritable(descriptor, descriptor <= 2)
    os.dup2(2, 1)  # A stray print must not land among streamed rows.
    logging.root.addHandler(logging.NullHandler())  # The driver has logged the same start-up.

    def send_late(report: bytes) -> None:
        with late_lock, suppress(OSError):
            late.send_bytes(report)

    def stop_when_told() -> None:
        with suppress(EOFError):
            with stops_lock:
                reason = stops.recv_bytes().decode()
            stop_crawler(_RUN, reason)

    Thread(target=_exit_with_driver, daemon=True).start()
    crawler = start_crawler(_RUN, job, str(os.getpid()), 0, send_late)
    assert crawler
    Thread(target=stop_when_told).start()
    crawler.wait_until_open()  # Tasks then go to the processes that are ready.


def _exit_with_driver() -> None:
    driver = multiprocessing.parent_process()
    assert driver
    driver.join()
    os._exit(1)
