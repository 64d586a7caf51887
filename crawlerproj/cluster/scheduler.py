"""The driver's scheduler."""

import asyncio
import logging
import pickle
from collections import defaultdict, deque
from collections.abc import Collection, Coroutine, Iterator, Sequence
from itertools import chain
from math import inf
from typing import Any, cast

from scrapy import Request, signals
from scrapy.crawler import Crawler

from crawlerproj.cluster.batch import Batch, BatchReport, TaskLost, Workers
from crawlerproj.cluster.dask_client import DaskWorkers
from crawlerproj.cluster.job import pack_job
from crawlerproj.cluster.local import LocalWorkers
from crawlerproj.cluster.planner import Planner
from crawlerproj.engine.scrapy_internals import wake_engine
from crawlerproj.engine.shutdown import FINISHED
from crawlerproj.extensions.closespider import CloseSpider
from crawlerproj.frontier.backlog import Queued
from crawlerproj.items import UrlItem
from crawlerproj.ledger.backlog import DiskBacklog
from crawlerproj.model.exits import CrawlError, RunError
from crawlerproj.model.fetch import Fetch
from crawlerproj.scheduler import Scheduler
from crawlerproj.spiders.urls import UrlsSpider

logger = logging.getLogger(__name__)

_PLAN_INTERVAL, _WORKERS_INTERVAL = 0.02, 0.25
# These are the waits for the last reports, and for crawlers to close.
_STOP_PATIENCE, _END_PATIENCE = 0.5, 10
_MOST_LOSSES = 3
_DELIVERED_AT_ONCE = 200


class BatchScheduler(Scheduler):
    """Fetches nothing: it submits batches as tasks, and gives their items to the pipelines.

    The HTTP cache's hits, and requests of pipelines and extensions, stay with the base class.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._urls = cast(UrlsSpider, crawler.spider)
        self._backlog = DiskBacklog()
        crawler.signals.connect(self._backlog.close, signals.engine_stopped)
        self._planner = Planner(self._backlog, self._frontier.frontier.limits)
        self._count_limits = CloseSpider.of(crawler)
        self._workers: Workers | None = None
        self._alive: Collection[str] = ()
        self._items: deque[Any] = deque()  # Workers' items wait here for the pipelines.
        # Late reports that came before their task's result.
        self._early: defaultdict[int, list[BatchReport]] = defaultdict(list)
        self._coroutines: set[asyncio.Task[None]] = set()
        self._has_news = asyncio.Event()
        self._told: set[str] = set()
        self._losses = 0  # These are counted from the last item.
        self._lost_up_to = -1  # Tasks that were out together may be lost together.
        self._has_begun = self._is_cpu_bound = self._needs_share = False
        self._shutdown.on_closing.append(self._close)
        crawler.signals.connect(self._opened, signals.spider_opened)

    def __len__(self) -> int:
        return super().__len__() + self._backlog.size + len(self._planner.tasks) + len(self._items)

    @property
    def has_room(self) -> bool:
        is_free = len(self._planner.running) < self._most_tasks or not self._backlog.size
        return is_free and self._backlog.next_wake > self._frontier.now()

    @property
    def open_requests(self) -> int:
        return sum(task.batch.slots for task in self._planner.tasks.values())

    def set_pace(self, window: float, is_paused: bool) -> None:
        self._planner.window, self._planner.is_paused = window, is_paused
        self._has_news.set()

    def make_wait(self, host: str, seconds: float) -> None:
        super().make_wait(host, seconds)
        self._planner.make_wait(host, self._frontier.now() + seconds)

    def _deliver_next(self) -> None:
        """Does for a worker's item what the spider and the engine do after `parse`."""
        item = self._items.popleft()
        has_row = isinstance(item, UrlItem) and item.result.id > 0
        if has_row:
            self._urls.complete(item)
        self.deliver(item)
        if has_row and item.get("status"):
            self._count_limits.count("pagecount")

    def _add_online(self, entries: Sequence[Queued]) -> None:
        self._planner.add(entries)
        self._has_news.set()

    def _push_online(self, fetch: Fetch) -> None:
        if fetch.target.purpose in ("page", "sitemap"):
            self._planner.put([fetch], self._frontier.now())
            self._has_news.set()
        else:
            super()._push_online(fetch)

    def unfinished(self) -> Iterator[Fetch]:
        return chain(self._backlog.whole_fetches(), super().unfinished())

    def next_request(self) -> Request | None:
        """Delivers workers' items first, since the engine calls this whenever it has room."""
        try:
            for _ in range(_DELIVERED_AT_ONCE):
                if not self._items or self.is_held():
                    break
                self._deliver_next()
            else:
                wake_engine(self._crawler)
        except Exception as error:
            self._shutdown.fail(error)
        return super().next_request()

    @property
    def _most_tasks(self) -> int:
        """Returns one task for each worker, and one more if they are CPU-bound.

        The spare task starts as soon as another ends, and makes an adaptive cluster grow.
        """
        return max(len(self._alive), 1) + self._is_cpu_bound

    def _opened(self) -> None:
        self._watching = self._spawn(self._watch_workers())

    async def _watch_workers(self) -> None:
        if self._shutdown.reason:
            return
        settings, job = self._crawler.settings, pack_job(self._urls)
        if settings["CLUSTER"]:
            self._workers = DaskWorkers(job, self._take_late, settings["CLUSTER"])
        else:
            self._workers = LocalWorkers(job, self._take_late, settings["PROCESSES"])
        self._alive = await self._workers.alive()
        self._spawn(self._submit_batches(self._workers))
        while not self._shutdown.reason:
            if not self._alive:
                self._tell("Waiting for a worker to join the Dask cluster.")
            await asyncio.sleep(_WORKERS_INTERVAL)
            returned = [task for task in self._planner.tasks.values() if task.worker]
            self._alive = await self._workers.alive()
            for task in returned:
                if task.worker not in self._alive:
                    self._lose(task.batch.number)

    async def _submit_batches(self, workers: Workers) -> None:
        while not self._shutdown.reason:
            self._has_news.clear()
            if not self.is_held() and len(self._items) <= 4 * self._queue_size:
                for batch in self._plan():
                    self._spawn(self._run(workers, batch))
            timer = asyncio.get_running_loop().call_later(_PLAN_INTERVAL, self._has_news.set)
            await self._has_news.wait()
            timer.cancel()

    def _plan(self) -> list[Batch]:
        most_urls = min(self._left("pagecount"), self._left("itemcount")) - len(self._items)
        batches = self._planner.plan(
            self._most_tasks, self._frontier.now(), most_urls, even_empty=self._needs_share
        )
        self._needs_share = False
        for batch in batches:
            batch.listed = [
                (host.name, origin)
                for host in batch.hosts
                for origin in self._downloader.client.headers.listed_origins(host.name)
            ]
            batch.most_failures = self._left("errorcount")
            for host in batch.hosts:
                for fetch in host.fetches:
                    self._urls.before_request(fetch)
        return batches

    def _left(self, limit: str) -> float:
        left = self._count_limits.left(limit)
        return inf if left is None else left

    async def _run(self, workers: Workers, batch: Batch) -> None:
        submitted_at = self._frontier.now()
        described = f"Task {batch.number} ({len(batch.hosts)} hosts, {batch.slots} slots)"
        try:
            report: BatchReport = pickle.loads(await workers.submit(pickle.dumps(batch)))
        except TaskLost:
            self._lose(batch.number)
        except RunError:
            raise
        except Exception as error:
            raise RunError(f"A worker failed: {type(error).__name__}: {error}.") from None
        else:
            self._is_cpu_bound = report.is_cpu_bound
            seconds = self._frontier.now() - submitted_at
            logger.debug("%s gave %d items in %.2f s", described, len(report.items), seconds)
            self._take(report)
            for late in self._early.pop(batch.number, []):
                self._take(late)

    def _take_late(self, packed: bytes) -> None:
        try:
            report: BatchReport = pickle.loads(packed)
            task = self._planner.tasks.get(report.number)
            if task and task.worker is None:
                self._early[report.number].append(report)
            else:
                self._take(report)
        except Exception as error:
            self._fail(error)

    def _take(self, report: BatchReport) -> None:
        """Takes in a report. Only one run of a task counts, so a rerun adds no row."""
        task = self._planner.tasks.get(report.number)
        if task is None or task.worker not in (None, report.worker):
            return
        self._planner.take(report, self._frontier.now())
        for host in report.hosts:
            self._frontier.frontier.waits.note(host.name, host.paused_until, self._frontier.now())
        for fetch in report.fetches:
            if fetch.fault:
                self.stragglers.note(fetch, max(fetch.due, self._frontier.now()))
        self._items += report.items
        self._losses = 0 if report.items else self._losses
        self._needs_share = self._needs_share or report.needs_share
        for sighting in report.sightings:
            self._urls.note_sighting(sighting)
        for sitemap in report.sitemaps:
            self._urls.take_sitemap(sitemap)
        for key, count in report.stats.items():
            self._count(key, count)
        for name, level, message in report.logs:
            # Our own warnings are about the run, so every worker may have the same.
            if name != "crawlerproj" or self._is_news(message):
                logging.getLogger(name).log(level, message)
        for notice in report.notices:
            self._tell(notice)
        if report.error:
            self._fail(report.error_kind(f"A worker failed: {report.error.rstrip('.')}."))
        elif report.stop_reason:
            self._shutdown.stop(report.stop_reason)
        self._has_begun = True
        self._has_news.set()
        wake_engine(self._crawler)

    def _lose(self, number: int) -> None:
        self._early.pop(number, None)
        if task := self._planner.tasks.get(number):
            if number > self._lost_up_to:
                self._losses, self._lost_up_to = self._losses + 1, max(self._planner.tasks)
            self._planner.take_back(task, self._frontier.now())
        if self._losses > _MOST_LOSSES:
            self._fail(CrawlError("Worker processes keep dying before they finish a URL."))

    def _tell(self, notice: str) -> None:
        if self._is_news(notice):
            self._urls.console.notice(notice)

    def _is_news(self, message: str) -> bool:
        is_news = message not in self._told
        self._told.add(message)
        return is_news

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def check(task: asyncio.Task[None]) -> None:
            self._coroutines.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._fail(error)

        task = asyncio.create_task(work)
        self._coroutines.add(task)
        task.add_done_callback(check)
        return task

    def _fail(self, error: BaseException) -> None:
        """Stops the crawl. If any worker has reported, the rows are still written."""
        if not self._shutdown.reason:
            keeps_rows = self._has_begun and isinstance(error, RunError)
            self._shutdown.fail(CrawlError(str(error)) if keeps_rows else error)

    async def _close(self) -> None:
        self._watching.cancel()
        now, reason = self._frontier.now, self._shutdown.reason or FINISHED
        gives_up_at = now() + _STOP_PATIENCE
        if self._workers:
            await self._workers.stop(reason)
            while self._planner.tasks and now() < gives_up_at:
                await asyncio.sleep(0.002)
        for coroutine in self._coroutines:
            coroutine.cancel()
        if self._workers:
            has_ended_well = reason == FINISHED and self._has_begun
            await self._workers.close(_END_PATIENCE if has_ended_well else gives_up_at - now())
        try:
            for task in list(self._planner.tasks.values()):
                self._planner.take_back(task, now())
            while self._items:
                self._deliver_next()
        except Exception as error:
            self._shutdown.fail(error)
