"""The spider of a worker. It fetches the batches that it is given, and reports to the driver."""

import asyncio
import logging
import pickle
import time
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from typing import Any, Self, cast

from scrapy import signals
from scrapy.crawler import Crawler

from crawlerproj.cluster.batch import Batch, BatchReport, can_pickle, key_of
from crawlerproj.cluster.job import Job
from crawlerproj.cluster.service import BatchService, LiveBatch
from crawlerproj.engine.gc_tuning import tune_gc
from crawlerproj.follow.sitemaps import FetchedSitemap
from crawlerproj.items import UrlItem
from crawlerproj.model.exits import RunError
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.sightings import Sighting
from crawlerproj.outputs.console import Console
from crawlerproj.outputs.logs import log_level
from crawlerproj.run.probing import needs_probes
from crawlerproj.run.watching import BottleneckWatch
from crawlerproj.scheduler import Scheduler
from crawlerproj.spiders.urls import UrlsSpider

_POLL, _LATE_POLL = 0.005, 0.04
# Dead hosts keep dozens of old batches open, so a batch is looked at less often as it ages.
_SHARE_OF_AGE, _LONGEST_POLL = 0.05, 1.0
# How long a task waits for its open requests, before it leaves them to late reports.
_LONGEST_WAIT, _LAST_WAIT = 0.25, 0.03  # These are shares of its time.
_FEW = 0.05  # Once only this share of the requests is open, the shorter wait begins.
_STOP_PATIENCE = 0.3
_CPU_BOUND, _SHORT_BATCH = 0.8, 0.2
_LINK_BYTES = 500
_DRIVERS_STATS = ("item_", "log_count/")

# A Dask worker may serve several drivers at once, and each must get only its own log.
_current: ContextVar["_Relay"] = ContextVar("relay")


class WorkerSpider(UrlsSpider):
    """`run_batch` is the body of a task. The steps that need the ledger are left to the driver."""

    job: Job
    worker: str
    clock_offset: float
    send_late: Callable[[bytes], None]
    opened: asyncio.Future["WorkerSpider"]
    _relay: "_Relay"

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **attributes: Any) -> Self:
        spider = super(UrlsSpider, cls).from_crawler(crawler, *args, **attributes)
        spider.arguments, spider.secrets = spider.job.arguments, spider.job.secrets
        spider._relay = _Relay(log_level(crawler.settings))
        spider.console = _Notices(spider._relay)
        _current.set(spider._relay)
        crawler.signals.connect(spider._open, signals.spider_opened)
        return spider

    def _open(self) -> None:
        try:
            self.prepare(may_render=True, save_plan=self.job.save_plan)
        except Exception as error:
            self.shutdown.fail(error)
        self._service = BatchService.of(self.crawler)
        self._service.clock_offset = self.clock_offset
        renders, checks = self.arguments.render != "never", self.arguments.checks
        self._service.asks_again = lambda fetch: renders or needs_probes(fetch, checks)
        self._watch = BottleneckWatch(self.console)
        self._late_reporters: set[asyncio.Task[None]] = set()
        self._is_closed = False
        self._stopped = asyncio.get_running_loop().create_future()
        self.shutdown.on_stop.append(lambda: self._stopped.set_result(None))
        self._sightings: list[Sighting] = []
        self.shutdown.on_closing.append(self._wait_for_reports)
        logging.root.addHandler(self._relay)
        logging.root.setLevel(min(logging.root.level, self._relay.level))
        tune_gc()
        self.opened.set_result(self)

    async def start(self) -> AsyncIterator[Any]:
        if not self.shutdown.reason:
            await asyncio.wait([self._stopped])
        return
        yield

    async def closed(self, reason: str) -> None:
        logging.root.removeHandler(self._relay)

    async def run_batch(self, batch: Batch) -> bytes:
        """Starts requests for `batch.seconds` at most, and returns the pickled report."""
        _current.set(self._relay)
        service, live = self._service, LiveBatch(batch, self.worker)
        if self.shutdown.reason:
            return self._pack(live.report)
        service.begin(live)
        is_cpu_bound = await self._work(live)
        service.close(live)
        if not live.passes_slots_on:
            await self._wait_for_answers(live)
        report = service.make_report(live)
        report.is_cpu_bound = is_cpu_bound
        if not report.is_final:
            reporter = asyncio.create_task(self._report_late(live))
            self._late_reporters.add(reporter)
            reporter.add_done_callback(self._late_reporters.discard)
        return self._pack(report)

    async def _work(self, live: LiveBatch) -> bool:
        """Waits while the batch starts requests. Returns True if the processor was the limit."""
        service = self._service
        began, cpu = service.now(), time.thread_time()
        ends = began + live.batch.seconds
        while service.now() < ends and service.has_work(live, ends):
            if live.is_full or self.shutdown.reason:
                break
            self._watch.sample(service.frontier, self.clock_offset)
            await asyncio.sleep(_POLL)
        return time.thread_time() - cpu > _CPU_BOUND * max(service.now() - began, _SHORT_BATCH)

    async def _wait_for_answers(self, live: LiveBatch) -> None:
        """Waits briefly for most open requests, whose hosts and slots the next batch needs."""
        few = _FEW * self._service.slots_needed(live)
        await self._wait_until_few_are_open(live, few, _LONGEST_WAIT)
        # A host whose answer comes a moment after the report would miss the whole next batch.
        await self._wait_until_few_are_open(live, 0, _LAST_WAIT)

    async def _wait_until_few_are_open(
        self, live: LiveBatch, most: float, share_of_time: float
    ) -> None:
        """Waits until at most so many requests are open, or for a share of the batch's time."""
        service = self._service
        ends = service.now() + share_of_time * live.batch.seconds
        while service.slots_needed(live) > most and service.now() < ends and not live.is_full:
            await asyncio.sleep(_POLL)

    async def _report_late(self, live: LiveBatch) -> None:
        returned_at = time.monotonic()
        while live in self._service.batches and not self._is_closed:
            await asyncio.sleep(_LATE_POLL)
            longer = min(_SHARE_OF_AGE * (time.monotonic() - returned_at), _LONGEST_POLL)
            if longer > _LATE_POLL:
                await asyncio.wait([self._stopped], timeout=longer - _LATE_POLL)
            slots = live.batch.slots
            report = self._service.make_report(live)
            has_results = report.items or report.sitemaps or report.fetches or report.robots
            has_freed = report.hosts or report.slots < slots or report.is_final
            has_to_say = self._service.needs_share or self._relay.notices or self.shutdown.reason
            if has_results or has_freed or has_to_say:
                self.send_late(self._pack(report))

    async def _wait_for_reports(self) -> None:
        gives_up_at = time.monotonic() + _STOP_PATIENCE
        while self._service.batches and time.monotonic() < gives_up_at:
            await asyncio.sleep(_POLL)
        self._is_closed = True

    def _pack(self, report: BatchReport) -> bytes:
        relay, stats, shutdown = self._relay, self.crawler.stats, self.shutdown
        report.logs, report.notices, relay.logs, relay.notices = relay.logs, relay.notices, [], []
        report.sightings, self._sightings = self._sightings, []
        for key, value in stats.get_stats().items():
            if type(value) is int and value and not key.startswith(_DRIVERS_STATS):
                report.stats[key] = value
                stats.set_value(key, 0)
        report.needs_share, report.stop_reason = self._service.needs_share, shutdown.reason
        if shutdown.error:
            report.error = str(shutdown.error) or type(shutdown.error).__name__
        if isinstance(shutdown.error, RunError):
            report.error_kind = type(shutdown.error)
        return pickle.dumps(report)

    def is_congested(self) -> bool:
        return any(live.is_full and not live.closed_at for live in self._service.batches)

    def collect(self, item: Any) -> None:
        # It is a spider middleware's own, meant for the pipelines.
        if not isinstance(item, UrlItem):
            if self._service.batches and can_pickle(item):
                self._service.batches[-1].report.items.append(item)
        elif live := self._service.mark_reported(item.result.id):
            live.report.items.append(item)
            live.failures += item.get("outcome") == "failed"
            result = item.result
            live.size += _LINK_BYTES * len(result.links or result.anchors or ())
            live.size += len(result.visible_text or "")
            if self.arguments.fields or self.arguments.extract:
                live.size += sum(len(value) for value in item.values() if type(value) is str)

    def before_request(self, fetch: Fetch) -> None:
        pass

    def complete(self, item: UrlItem) -> None:
        pass

    def note_sighting(self, sighting: Sighting) -> None:
        self._sightings.append(sighting)

    def admit_item(self, item: object) -> bool:
        return True

    def take_sitemap(self, sitemap: FetchedSitemap) -> None:
        if live := self._service.mark_reported(key_of(sitemap.fetch)):
            sitemap.fetch.request_overrides = None
            live.report.sitemaps.append(sitemap)
            live.size += len(sitemap.body)

    def leave_unfinished(self, fetch: Fetch) -> None:
        self._service.hand_back(fetch)


class WorkerScheduler(Scheduler):
    """A scheduler with no queue for the HTTP cache's hits, which the driver has served."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._offline = None


class ReportPipeline:
    """A worker's only pipeline: it puts each item into its batch's report."""

    def __init__(self, crawler: Crawler) -> None:
        self._spider = cast(WorkerSpider, crawler.spider)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_item(self, item: Any) -> Any:
        self._spider.collect(item)
        return item


class _Relay(logging.Handler):
    """Keeps the log and the notices for the next report."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self.logs: list[tuple[str, int, str]] = []
        self.notices: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if _current.get(None) is self:
            self.logs.append((record.name, record.levelno, self.format(record)))


class _Notices(Console):
    def __init__(self, relay: _Relay) -> None:
        self._relay = relay

    def notice(self, message: str) -> None:
        self._relay.notices.append(message)
