"""Where batches run: on local processes, or on a Dask cluster. Either is an `Executor`."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from crawlerproj import __version__
from crawlerproj.cluster import task
from crawlerproj.core.exits import BadUse, RunError

_CONNECT_TIMEOUT = 10
_POLL = 0.5


class Crew(Protocol):
    size: int  # how many batches can run at once
    is_connected: bool
    error: RunError | None

    def submit(self, job: bytes, batch: bytes) -> Future[bytes | None]: ...

    def stop(self) -> None:
        """Makes every batch return what it has."""

    def close(self) -> None: ...


class LocalCrew:
    is_connected = True
    error: RunError | None = None

    def __init__(self, run: str, size: int) -> None:
        self._run, self.size = run, size
        self._executor = ThreadPoolExecutor(size)
        for _ in range(size):  # they start up while the list is being read
            task.keep_child(run, task.start_child())

    def submit(self, job: bytes, batch: bytes) -> Future[bytes | None]:
        return self._executor.submit(task.run_batch, __version__, self._run, job, batch, False)

    def stop(self) -> None:
        task.stop_run(self._run)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        task.end_children(self._run)


class DaskCrew:
    """Dask's blocking calls are made on a thread, so that signals and the deadline still work."""

    def __init__(self, run: str, address: str) -> None:
        self._run, self._address = run, address
        self.size, self.is_connected = 0, False
        self.error: RunError | None = None
        self._client: Any = None
        self._is_stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def submit(self, job: bytes, batch: bytes) -> Future[bytes | None]:
        executor = self._client.get_executor(pure=False)
        # One argument: Dask would look through several for keys of other tasks.
        call = partial(task.run_batch, __version__, self._run, job, batch, True)
        future: Future[bytes | None] = executor.submit(call)
        return future

    def stop(self) -> None:
        self._is_stopped.set()

    def close(self) -> None:
        if self._client and not self.error:
            self._thread.join(0.2)
            with suppress(Exception):
                self._client.close(timeout=0.3)

    def _watch(self) -> None:
        try:
            self._client = self._connect()
            self.is_connected = True
            while not self._is_stopped.is_set():
                self._count_workers()
                self._is_stopped.wait(_POLL)
            self._client.run(task.stop_run, self._run, on_error="ignore")
        except RunError as error:
            self.error = error
        except Exception:
            self.error = self.error or RunError(f"The Dask scheduler at {self._address} was lost.")

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise BadUse(
                "CLUSTER needs Dask: install crawlerproj with its extra [cluster]."
            ) from None
        try:
            return Client(self._address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
        except Exception as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise BadUse(
                f"The Dask scheduler at {self._address} is unreachable: {reason}."
            ) from None

    def _count_workers(self) -> None:
        client = self._client
        if client.status != "running":
            raise ConnectionError
        threads = client.sync(client.scheduler.ncores, callback_timeout=_CONNECT_TIMEOUT)
        self.size = sum(threads.values())
