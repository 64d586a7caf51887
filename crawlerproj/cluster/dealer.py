"""The driver's scheduler: it fetches nothing, but deals batches and takes in their harvests."""

import asyncio
import logging
import math
import pickle
import secrets
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import NamedTuple, cast

from scrapy import Spider, signals
from scrapy.crawler import Crawler

from crawlerproj.cluster import dealing
from crawlerproj.cluster.batch import Batch, Harvest, Job, Share
from crawlerproj.cluster.crews import Crew, DaskCrew, LocalCrew
from crawlerproj.core.backlog import ParkedHost, Queued
from crawlerproj.core.exits import RunError
from crawlerproj.core.trip import Trip
from crawlerproj.items import Visit
from crawlerproj.logs import log_level
from crawlerproj.scheduler import Scheduler
from crawlerproj.scrapy_internals import wake_engine
from crawlerproj.spiders.urls import UrlsSpider

_POLL = 0.01
_STOP_PATIENCE = 0.6  # for stopped batches to hand in what they have
_DELIVERED_AT_ONCE = 200
_CHILD_SETTINGS: dict[str, object] = {
    "SCHEDULER": "crawlerproj.cluster.spider.BatchScheduler",
    "ITEM_PIPELINES": {},
    "EXTENSIONS": {},
    "FEEDS": {},
    "SPIDER_MODULES": [],
    "LOG_FILE": None,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}


class _Out(NamedTuple):
    share: Share
    left: dict[str, int]  # trips of its hosts that stayed in the backlog
    underway: list[Trip]  # those that need a row of their own if it never returns


class Dealer(Scheduler):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._spider = cast(UrlsSpider, crawler.spider)
        self._backlog, self._limits = self.gate.backlog, self.gate.frontier.limits
        self._out: dict[Future[bytes | None], _Out] = {}
        self._visits: deque[Visit] = deque()
        self._has_said_waiting = False
        self._job = _pack_job(crawler, self._spider)
        run, address = secrets.token_hex(8), crawler.settings["CLUSTER"]
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # we say what went wrong
        self._crew: Crew = (
            DaskCrew(run, address) if address else LocalCrew(run, crawler.settings["PROCESSES"])
        )
        self._stopper.on_stop.append(self._crew.stop)
        self._stopper.on_closing.append(self._call_in)
        crawler.signals.connect(self._close_crew, signals.engine_stopped)

    def open(self, spider: Spider) -> None:
        self._dealing = asyncio.create_task(self._keep_dealing())

    def has_pending_requests(self) -> bool:
        return bool(self._backlog.size or self._out or self._visits)

    def __len__(self) -> int:
        return self._backlog.size + len(self._out) + len(self._visits)

    @property
    def has_room(self) -> bool:
        return len(self._out) < self._crew.size and self._backlog.next_wake > self.gate.now()

    def add(self, entries: Sequence[Queued]) -> None:
        self.gate.frontier.add(entries, self.gate.now())  # with no host in memory, all is parked

    def push(self, trip: Trip) -> None:
        dealing.put_trips(self._backlog, [trip], self.gate.now())

    def unfinished(self) -> Iterator[Trip]:
        yield from super().unfinished()
        for out in self._out.values():
            yield from out.underway

    def next_request(self) -> None:
        """The engine asks whenever it has room, which is the time to hand it visits."""
        try:
            for _ in range(_DELIVERED_AT_ONCE):
                if not self._visits or self._is_held():
                    return
                self._deliver(self._visits.popleft())
            wake_engine(self._crawler)
        except Exception as error:
            self._stopper.fail(error)

    def _deliver(self, visit: Visit) -> None:
        if visit.item["status"]:
            self._stopper.count("pagecount")
        self._spider.deliver(visit)

    async def _keep_dealing(self) -> None:
        try:
            while not self._stopper.reason:
                if self._crew.error:
                    raise self._crew.error
                self._collect()
                self._deal()
                await asyncio.sleep(_POLL)
        except Exception as error:
            self._stopper.fail(error)

    def _deal(self) -> None:
        crew, now = self._crew, self.gate.now()
        if crew.is_connected and not crew.size and not self._has_said_waiting:
            self._has_said_waiting = True
            self._spider.console.notice("Waiting for a worker to join the Dask cluster.")
        while self._backlog.next_due <= now:
            dealing.put_trips(self._backlog, self._backlog.release(now, 1000), now)
        hands = min(crew.size, self._limits.concurrency) - len(self._out)
        is_behind = len(self._visits) > crew.size * dealing.TRIPS_PER_BATCH
        if hands <= 0 or self._backlog.next_wake > now or is_behind or self._spider.is_congested():
            return
        # A count limit may be about to be reached by visits that have not been counted yet.
        if self._visits and (self._budget("errorcount") or self._budget("pagecount", "itemcount")):
            return
        running = [out.share for out in self._out.values()]
        while hands and not dealing.share_of(self._limits, running, hands):
            hands -= 1
        dealt = dealing.deal_hosts(self._backlog, hands, now) if hands else []
        for hosts in dealt:
            share = dealing.share_of(self._limits, running, len(dealt))
            assert share
            self._submit(hosts, share)

    def _submit(self, hosts: list[ParkedHost], share: Share) -> None:
        trips, left = dealing.take_trips(self._backlog, hosts)
        for trip in trips:
            self._spider.add_validators(trip)
        batch = Batch(
            [ParkedHost(host.name, 0, host.memory) for host in hosts],
            trips,
            share,
            self.gate.now(),
            self._budget("errorcount"),
            self._budget("pagecount", "itemcount"),
        )
        underway = [trip for trip in trips if trip.tried or trip.purpose == "sitemap"]
        self._out[self._crew.submit(self._job, pickle.dumps(batch))] = _Out(share, left, underway)

    def _budget(self, *limits: str) -> int | None:
        """If the limit is reached in all, then one batch at least has reached this part of it."""
        left = [count for name in limits if (count := self._stopper.left(name))]
        return math.ceil(min(left) / max(self._crew.size, 1)) if left else None

    def _collect(self) -> None:
        for future in [future for future in self._out if future.done()]:
            try:
                packed = future.result()
            except (Exception, CancelledError) as error:
                if self._stopper.reason:
                    continue
                raise self._explain(error) from None
            if packed is None and self._stopper.reason:
                continue
            harvest: Harvest | str = pickle.loads(packed) if packed else "it was called off"
            if isinstance(harvest, str):
                raise RunError(f"A batch could not be run: {harvest.rstrip('.')}.")
            dealing.put_back(self._backlog, harvest, self._out.pop(future).left, self.gate.now())
            self._visits += harvest.visits
            for sitemap in harvest.sitemaps:
                self._spider.take_sitemap(sitemap)
            for key, count in harvest.stats.items():
                self._crawler.stats.inc_value(key, count)
            wake_engine(self._crawler)

    def _explain(self, error: BaseException) -> RunError:
        if isinstance(error, CancelledError | OSError) and self._crawler.settings["CLUSTER"]:
            return RunError(f"The Dask scheduler at {self._crawler.settings['CLUSTER']} was lost.")
        return RunError(f"A batch could not be run: {str(error).rstrip('.') or repr(error)}.")

    async def _call_in(self) -> None:
        self._dealing.cancel()
        gives_up_at = time.monotonic() + _STOP_PATIENCE
        while not all(future.done() for future in self._out) and time.monotonic() < gives_up_at:
            await asyncio.sleep(_POLL)
        with suppress(RunError):
            self._collect()
        while self._visits and not self._stopper.error:
            self._spider.deliver(self._visits.popleft())

    def _close_crew(self) -> None:
        self._crew.close()


def _pack_job(crawler: Crawler, spider: UrlsSpider) -> bytes:
    settings = crawler.settings.copy_to_dict() | _CHILD_SETTINGS
    settings |= {name: 0 for name in settings if str(name).startswith("CLOSESPIDER_")}
    settings["LOG_LEVEL"] = max(log_level(crawler.settings), logging.WARNING)
    return pickle.dumps(Job(settings, spider.arguments, spider.secrets))
