"""The spider of a child process. It fetches batches, and leaves the ledger to the driver."""

import asyncio
import gc
import pickle
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, cast

from scrapy import signals
from scrapy.crawler import Crawler

from crawlerproj.cluster.batch import Batch, Harvest, Job
from crawlerproj.cluster.parent import Parent
from crawlerproj.config.limits import limits_from
from crawlerproj.core.trip import Trip
from crawlerproj.downloader import downloader_of
from crawlerproj.items import FetchedSitemap, Row, Visit
from crawlerproj.ledger.results import Stage
from crawlerproj.logs import hide_in_logs
from crawlerproj.run.profile import apply_profile
from crawlerproj.run.visitor import Visitor
from crawlerproj.scheduler import Scheduler
from crawlerproj.scrapy_internals import is_engine_busy, wake_engine

WINDOW = 2.0  # how long a batch starts new requests
_WINDOW_TOKENS = 10  # but long enough for this many, since each batch begins with none
_MOST_BYTES = 16 << 20  # roughly, of a harvest
_IDLE_LIFETIME = 60  # on a cluster, nobody tells a child that its driver was killed
_POLL = 0.01
_COUNTED = ("downloader/", "retry/", "robotstxt/", "scheduler/", "response_received_count")


class BatchScheduler(Scheduler):
    def push(self, trip: Trip) -> None:
        spider = cast(BatchSpider, self._crawler.spider)
        if trip.host in spider.hosts:
            super().push(trip)
        else:
            spider.leave(trip)


class BatchSpider(Visitor):
    name = "urls"

    job: Job
    parent: Parent
    hosts: frozenset[str] = frozenset()
    _is_closed = True  # to new requests

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider.arguments = spider.job.arguments
        apply_profile(crawler.settings)
        hide_in_logs(spider.job.secrets)
        crawler.signals.connect(spider.prepare, signals.spider_opened)
        return spider

    async def start(self) -> AsyncIterator[Any]:
        parent, arrived = self.parent, asyncio.Event()
        parent.listen(asyncio.get_running_loop(), arrived)
        self._limits = limits_from(self.settings)
        gc.freeze()
        try:
            self.enable_rendering()
            while parent.batches:
                parent.reply(await self._run(pickle.loads(parent.batches.popleft())))
                with suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_LIFETIME):
                        while not parent.batches:
                            arrived.clear()
                            await arrived.wait()
        except Exception as error:
            parent.reply(str(error) or type(error).__name__)
        return
        yield

    def is_congested(self) -> bool:
        return self._is_closed

    def record(self, visit: Visit, item: Row, stage: Stage) -> None:
        visit.item = item
        self._harvest.visits.append(visit)
        self._failures += item["outcome"] == "failed"
        self._size += 100 * len(visit.links or ()) + len(item.get("body") or "")
        if self._is_at_limit():
            self._is_closed = True

    def take_sitemap(self, sitemap: FetchedSitemap) -> None:
        self._harvest.sitemaps.append(sitemap)

    def leave(self, trip: Trip) -> None:
        self._harvest.trips.append(trip)

    async def _run(self, batch: Batch) -> Harvest:
        self._begin(batch)
        gate, downloader = self._scheduler.gate, downloader_of(self.crawler)
        rate = batch.share.rate
        closes_at = batch.now + max(WINDOW, _WINDOW_TOKENS / rate if rate else 0)
        stragglers = None
        while self._is_busy() or not (self._is_closed or gate.frontier.wake_at > closes_at):
            await asyncio.sleep(_POLL)
            if self.stopper.error:
                raise self.stopper.error
            if stragglers is None and gate.now() > closes_at:
                stragglers = set(downloader.active)
            # While a slow request keeps the batch out anyway, the other workers may as well go on.
            if self._size > _MOST_BYTES or (
                stragglers is not None and stragglers.isdisjoint(downloader.active)
            ):
                self._is_closed = True
            if self.parent.wants_stop or self._is_at_limit():
                self._is_closed = True
                downloader.abort()
        self._is_closed = True
        return self._end()

    def _begin(self, batch: Batch) -> None:
        self._batch, self._harvest, self._failures, self._size = batch, Harvest(), 0, 0
        self.hosts = frozenset(host.name for host in batch.hosts)
        gate = self._scheduler.gate
        gate.reset(replace(self._limits, **batch.share._asdict()), batch.now)
        gate.frontier.bucket.empty(batch.now)  # the last batch may just have spent its tokens
        gate.backlog.park(batch.hosts)
        gate.backlog.put(batch.trips)
        gate.backlog.credit(Counter(trip.host for trip in batch.trips))
        self._is_closed = False
        wake_engine(self.crawler)

    def _end(self) -> Harvest:
        harvest, gate, stats = self._harvest, self._scheduler.gate, self.crawler.stats
        harvest.trips += self._scheduler.unfinished()
        harvest.hosts, harvest.now = gate.backlog.parked(), gate.now()
        harvest.stats = {k: v for k, v in stats.get_stats().items() if k.startswith(_COUNTED)}
        for key in harvest.stats:
            stats.set_value(key, 0)
        return harvest

    @property
    def _scheduler(self) -> Scheduler:
        return cast(Scheduler, self.crawler.engine.scheduler)

    def _is_busy(self) -> bool:
        return (
            is_engine_busy(self.crawler)
            or self._scheduler.is_fetching_rules
            or bool(self.stopper.scraping.tasks)
        )

    def _is_at_limit(self) -> bool:
        batch = self._batch
        if batch.most_failures and self._failures >= batch.most_failures:
            return True
        return bool(batch.most_visits and len(self._harvest.visits) >= batch.most_visits)
