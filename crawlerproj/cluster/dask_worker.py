"""The part of a task that runs only on a Dask worker."""

import asyncio
from contextlib import suppress
from typing import Any

from distributed.protocol.pickle import dumps

from crawlerproj.cluster.dask_client import topic_remover
from crawlerproj.cluster.task import fetch_batch, start_crawler, stop_crawler

_POLL_INTERVAL = 0.25


def fetch_on_worker(worker: Any, run: str, job: bytes, clock_offset: float, batch: bytes) -> bytes:
    def send_late(report: bytes) -> None:
        worker.log_event(run, {"report": report})

    def on_worker_loop(work: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(work, worker.loop.asyncio_loop)

    if start_crawler(run, job, worker.address, clock_offset, send_late):
        on_worker_loop(_stop_with_driver(worker.scheduler, run))
    is_rerun = on_worker_loop(_has_run(worker.scheduler, worker.get_current_task())).result()
    return fetch_batch(run, batch, is_rerun)


async def _has_run(scheduler: Any, key: str) -> bool:
    """Returns True if the task has started before. Dask forgets our mark along with the task."""
    has_run = await scheduler.get_metadata(keys=[key], default=False)
    await scheduler.set_metadata(keys=[key], value=True)
    return bool(has_run)


async def _stop_with_driver(scheduler: Any, run: str) -> None:
    with suppress(OSError):
        while await scheduler.get_metadata(keys=[run], default=False):
            await asyncio.sleep(_POLL_INTERVAL)
    await asyncio.to_thread(stop_crawler, run, "shutdown")
    # A killed driver has not removed its topic, and the crawler's last report makes it anew.
    await asyncio.sleep(_POLL_INTERVAL)
    with suppress(OSError):
        await scheduler.run_function(function=dumps(topic_remover()), args=dumps((run,)))
