"""The task, and the long-lived crawler that runs it in each worker process."""

import asyncio
import pickle
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from threading import Lock, Thread
from typing import Any, TypeVar

from scrapy.crawler import AsyncCrawlerRunner
from scrapy.utils.reactor import install_reactor

from crawlerproj.cluster.batch import REST_AFTER_LOSS, Batch, BatchReport
from crawlerproj.cluster.job import Job
from crawlerproj.cluster.service import BatchService
from crawlerproj.cluster.spider import WorkerSpider
from crawlerproj.engine.shutdown import FINISHED
from crawlerproj.outputs.logs import hide_in_logs

_T = TypeVar("_T")

_lock = Lock()
_loop: asyncio.AbstractEventLoop | None = None
# The key is the run. A crawler that has stopped leaves None.
_crawlers: dict[str, "WorkerCrawler | None"] = {}


class WorkerCrawler:
    """One run's crawler in this process. It lives on the thread of Twisted's one reactor."""

    def __init__(self, job: Job, loop: asyncio.AbstractEventLoop, **attributes: Any) -> None:
        self._loop = loop
        self._spider = self._call(self._open(job, attributes))

    def wait_until_open(self) -> None:
        self._spider.exception()

    def fetch(self, batch: Batch, is_rerun: bool) -> bytes:
        spider = self._spider.result()
        if is_rerun:
            quiet_until = BatchService.of(spider.crawler).now() + REST_AFTER_LOSS
            batch.hosts = [
                host._replace(quiet_until=max(host.quiet_until, quiet_until))
                for host in batch.hosts
            ]
        return self._call(spider.run_batch(batch)).result()

    def stop(self, reason: str) -> None:
        """Aborts what is open, and returns when the spider has closed."""
        if not self._spider.exception():
            self._call(self._close(reason)).result()

    def _call(self, work: Coroutine[Any, Any, _T]) -> Future[_T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _open(self, job: Job, attributes: dict[str, Any]) -> WorkerSpider:
        hide_in_logs(job.secrets)
        opened: asyncio.Future[WorkerSpider] = self._loop.create_future()
        runner = AsyncCrawlerRunner(job.settings)
        self._crawl = runner.crawl(WorkerSpider, job=job, opened=opened, **attributes)
        either: list[asyncio.Future[Any]] = [opened, self._crawl]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not opened.done():
            raise self._crawl.exception() or RuntimeError("its spider did not open")
        return opened.result()

    async def _close(self, reason: str) -> None:
        self._spider.result().shutdown.stop(reason)
        await asyncio.wait([self._crawl])


def start_crawler(
    run: str, job: bytes, worker: str, clock_offset: float, send_late: Callable[[bytes], None]
) -> WorkerCrawler | None:
    """Returns the new crawler, or None if the run has had one in this process.

    `clock_offset` takes this machine's monotonic clock to the driver's.
    """
    global _loop
    with _lock:
        if run in _crawlers:
            return None
        unpacked: Job = pickle.loads(job)
        _loop = _loop or _start_reactor(unpacked.settings)
        crawler = _crawlers[run] = WorkerCrawler(
            unpacked, _loop, worker=worker, clock_offset=clock_offset, send_late=send_late
        )
    return crawler


def fetch_batch(run: str, batch: bytes, is_rerun: bool = False) -> bytes:
    """Runs a pickled `Batch`, and returns the pickled `BatchReport`. This is the task itself."""
    unpacked: Batch = pickle.loads(batch)
    if crawler := _crawlers[run]:
        return crawler.fetch(unpacked, is_rerun)
    return pickle.dumps(BatchReport(unpacked.number, worker=""))


def stop_crawler(run: str, reason: str = FINISHED) -> None:
    with _lock:
        crawler, _crawlers[run] = _crawlers.get(run), None
    if crawler:
        crawler.stop(reason)


def _start_reactor(settings: dict[str, Any]) -> asyncio.AbstractEventLoop:
    started: Future[asyncio.AbstractEventLoop] = Future()

    def run() -> None:
        try:
            install_reactor(settings["TWISTED_REACTOR"], settings["ASYNCIO_EVENT_LOOP"])
        except Exception as error:
            started.set_exception(error)
            return
        from twisted.internet import reactor

        started.set_result(asyncio.get_event_loop())
        reactor.run(installSignalHandlers=False)  # type: ignore[misc, call-arg]

    Thread(target=run, name="crawler", daemon=True).start()
    return started.result()
