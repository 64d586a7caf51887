"""Tasks on a Dask cluster. Dask assigns them to workers, and reruns those of a lost worker."""

import asyncio
import importlib
import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any
from uuid import uuid4

from crawlerproj import __version__
from crawlerproj.cluster.batch import TaskLost
from crawlerproj.config.extras import require_extra
from crawlerproj.model.exits import CrawlError, UsageError

_CONNECT_TIMEOUT = 10  # This holds unless Dask's own setting has been changed.
_DASKS_CONNECT_TIMEOUT = "30s"
_DASKS_LOGGERS = ("distributed", "distributed.client", "tornado")
_SILENCE = 30  # A scheduler that is silent for this long counts as lost.
_NUDGE_INTERVAL = 2
_CLOSE_PATIENCE = 0.2


class DaskWorkers:
    """Implements `Workers`. Late reports come as events, on a topic named after the run."""

    def __init__(self, job: bytes, take_late: Callable[[bytes], None], address: str) -> None:
        self._job, self._take_late, self._address = job, take_late, address
        self._run = f"crawlerproj-{uuid4().hex}"
        self._client: Any = None
        self._submitted_at = self._clock_offset = 0.0
        self._stopping: asyncio.Future[Any] | None = None

    async def alive(self) -> Collection[str]:
        if not self._client:
            await self._connect()
        client = self._client
        asking = asyncio.ensure_future(client.scheduler.ncores())
        gives_up_at = time.monotonic() + _SILENCE
        # Left alone, the client would try for long to connect again.
        while client.status == "running" and not asking.done() and time.monotonic() < gives_up_at:
            await asyncio.wait([asking], timeout=0.1)
        self._check_scheduler(has_answered=not (asking.cancel() or asking.exception()))
        if time.monotonic() > self._submitted_at + _NUDGE_INTERVAL:
            # While every host rests, a scheduler with an idle timeout would shut down.
            self._nudge, self._submitted_at = client.submit(int, pure=False), time.monotonic()
        return list(asking.result())

    async def submit(self, batch: bytes) -> bytes:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        self._check_scheduler()
        self._submitted_at = time.monotonic()
        given = __version__, self._run, self._job, self._clock_offset, batch
        future = self._client.submit(_by_value()[0], *given, pure=False)
        try:
            report = await future
        except (KilledWorker, FutureCancelledError, OSError):
            self._check_scheduler()
            raise TaskLost from None
        finally:
            future.release()
        if isinstance(report, str):
            raise UsageError(f"{report} Every worker needs crawlerproj {__version__}.")
        return bytes(report)

    async def stop(self, reason: str) -> None:
        if self._client and self._client.status == "running":
            stopping = self._client.run(_by_value()[1], self._run, reason, on_error="ignore")
            self._stopping = asyncio.ensure_future(stopping)

    async def close(self, patience: float) -> None:
        with suppress(Exception):
            if self._stopping:
                await asyncio.wait_for(self._stopping, patience)
        with suppress(Exception):
            forgetting = self._client.run_on_scheduler(topic_remover(), self._run)
            await asyncio.wait_for(forgetting, max(patience, _CLOSE_PATIENCE))
        with suppress(Exception):
            await self._client.close(timeout=_CLOSE_PATIENCE)

    def _check_scheduler(self, has_answered: bool = True) -> None:
        if not has_answered or self._client.status != "running":
            raise CrawlError(f"The Dask scheduler at {self._address} was lost.") from None

    async def _connect(self) -> None:
        require_extra("cluster", "CLUSTER")
        distributed = await asyncio.to_thread(importlib.import_module, "distributed")
        for name in _DASKS_LOGGERS:  # We say what went wrong, in one sentence.
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        import dask.config
        from dask.utils import parse_timedelta

        given = dask.config.get("distributed.comm.timeouts.connect")
        timeout = _CONNECT_TIMEOUT if given == _DASKS_CONNECT_TIMEOUT else parse_timedelta(given)
        try:
            # Dask's own timeout does not cover a port that accepts and then says nothing.
            async with asyncio.timeout(timeout + 1):
                client = self._client = await distributed.Client(
                    self._address, timeout=timeout, asynchronous=True, set_as_default=False
                )
        except Exception as error:
            message = f"The Dask scheduler at {self._address} is unreachable: {_reason(error)}."
            raise UsageError(message) from None
        client.subscribe_topic(self._run, lambda event: self._take_late(event[1]["report"]))
        # Dask forgets this key when the driver ends, even by a kill. The crawlers then stop.
        self._presence, self._submitted_at = client.submit(int, key=self._run), time.monotonic()
        await client.set_metadata(self._run, True)
        self._clock_offset = -await client.run_on_scheduler(time.time) + time.monotonic()


def _by_value() -> tuple[Callable[..., bytes | str], Callable[..., Any]]:
    """Returns the task and the function that stops a crawler.

    They are nested so that Dask pickles their code, and can load them without this package.
    """

    def fetch_batch(version: str, run: str, job: bytes, offset: float, batch: bytes) -> bytes | str:
        import distributed

        worker = distributed.get_worker()
        offset += time.time() + worker.scheduler_delay - time.monotonic()
        try:
            import crawlerproj

            if crawlerproj.__version__ != version:
                raise ImportError(
                    f"it has version {crawlerproj.__version__}, and the driver has {version}"
                )
            from crawlerproj.cluster.dask_worker import fetch_on_worker
        except ImportError as error:
            return f"The worker at {worker.address} cannot run crawlerproj: {error}."
        return fetch_on_worker(worker, run, job, offset, batch)

    async def stop_crawler(run: str, reason: str) -> None:
        import asyncio

        def stop() -> None:
            from crawlerproj.cluster import task

            task.stop_crawler(run, reason)

        await asyncio.to_thread(stop)

    return fetch_batch, stop_crawler


def topic_remover() -> Callable[..., None]:
    """Returns a function, to run on the scheduler, that removes a run's topic and its reports.

    Dask would keep them for as long as the scheduler lives, and has no public call to remove them.
    """

    def remove_topic(run: str, dask_scheduler: Any) -> None:
        dask_scheduler._broker._topics.pop(run, None)

    return remove_topic


def _reason(error: BaseException) -> str:
    """Returns the message of the innermost cause, such as a refused connection."""
    while error.__cause__ and str(error.__cause__):
        error = error.__cause__
    return (str(error) or "no answer came").partition("\n")[0].rstrip(".")
