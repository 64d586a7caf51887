"""Scrapy's scheduler interface, on the frontier."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Self, cast

from scrapy import Request, Spider, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.job import job_dir
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.python.failure import Failure

from crawlerproj.downloader import downloader_of
from crawlerproj.engine.frontier_service import FetchOwner, FrontierService
from crawlerproj.engine.offline import OfflineQueue
from crawlerproj.engine.ordinary import CONTINUES_KEY, OrdinaryFetch, SavedRequests
from crawlerproj.engine.requests import keep_overrides, own_request, robots_result, with_overrides
from crawlerproj.engine.scrapy_internals import has_receivers, is_engine_busy, wake_engine
from crawlerproj.engine.shortcut import Shortcut
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.frontier.backlog import Queued
from crawlerproj.frontier.stragglers import Stragglers
from crawlerproj.items import ITEM_KEY
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.outcomes import DISALLOWED, Fault
from crawlerproj.pages.checking import looks_for_walls
from crawlerproj.transport.errors import Stopped, ignored_fault

_WITHOUT_ENGINE_AT_ONCE = 200
_OFFLINE_AT_ONCE = 16


def scheduler_of(crawler: Crawler) -> "Scheduler":
    return cast(Scheduler, crawler.engine.scheduler)


class Scheduler(BaseScheduler):
    """Puts all work into the frontier, and gives the engine a request when the limits allow one.

    The `urls` spider adds bare URLs, and makes each request only then. Any other request is kept
    as it came. Requests for robots.txt go straight to the downloader. What will send nothing, such
    as a hit of the HTTP cache, waits in a queue of its own.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, settings = crawler, crawler.settings
        self._frontier, self._shutdown = FrontierService.of(crawler), Shutdown.of(crawler)
        self._downloader = downloader_of(crawler)
        self._owner = crawler.spider if isinstance(crawler.spider, FetchOwner) else None
        self._queue_size = settings["QUEUE_SIZE"]
        self._agent = settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"] or ""
        self._dupefilter: BaseDupeFilter = build_from_crawler(
            load_object(settings["DUPEFILTER_CLASS"]), crawler
        )
        self._saved: SavedRequests | None = None
        has_offline = settings["DRY_RUN"] or settings.getbool("HTTPCACHE_ENABLED")
        self._offline = OfflineQueue(crawler) if has_offline else None
        self._offline_out: set[Request] = set()
        self._count = crawler.stats.inc_value
        self._own_requests = 0
        self.stragglers = Stragglers(self._frontier.frontier.limits)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def open(self, spider: Spider) -> None:
        self._spider = spider
        self._dupefilter.open()
        if not self._owner and (folder := job_dir(self._crawler.settings)):
            self._saved = SavedRequests(Path(folder), spider)
            for fetch in self._saved.load():
                self._downloader.note_if_listed(fetch)
                self.push(fetch)

    def close(self, reason: str) -> None:
        self._dupefilter.close(reason)
        if self._saved:
            fetches = chain(self.unfinished(), self._downloader.aborted)
            requests = [fetch.request for fetch in fetches if isinstance(fetch, OrdinaryFetch)]
            try:
                self._saved.save(chain(requests, self._shutdown.cut_short))
            except OSError as error:
                self._shutdown.fail(error)

    def __len__(self) -> int:
        return self._frontier.frontier.waiting + len(self._offline or ())

    def __bool__(self) -> bool:
        return True

    def has_pending_requests(self) -> bool:
        """Returns True while any request waits or is open, since an open one may redirect."""
        return bool(len(self) or self._own_requests) or is_engine_busy(self._crawler)

    @property
    def has_room(self) -> bool:
        """Returns True if a slot is free and nothing that waits can use it."""
        return self._frontier.frontier.has_room(self._frontier.now())

    @property
    def open_requests(self) -> int:
        return self._frontier.frontier.slots_in_use

    def set_pace(self, window: float, is_paused: bool) -> None:
        """Limits the open connections. While paused, only the fetches of a second look start."""
        self._frontier.set_pace(window, is_paused)
        self._downloader.client.wire.limit_connections(1 if is_paused else window)

    def make_wait(self, host: str, seconds: float) -> None:
        """Holds a host back for what is left of a wait that it asked for in an earlier session."""
        self._frontier.frontier.make_wait(host, seconds, self._frontier.now())

    def deliver(self, item: Any) -> None:
        """Sends an item that has no response to the pipelines."""
        if self._shortcut:
            self._shortcut.deliver(item)
        else:
            self._shutdown.scraper_tasks.start_item(item)

    def add(self, entries: Sequence[Queued]) -> None:
        """Queues URLs of the list."""
        self._count("scheduler/enqueued", len(entries))
        self._add_online(entries if self._offline is None else self._offline.take_from(entries))

    def push(self, fetch: Fetch) -> None:
        """Queues one fetch: a new one, a redirect, or a retry that waits until it is due."""
        if self._owner and (fetch.fault or fetch.due > self._frontier.now()):
            paused_until = self._frontier.frontier.paused_until(fetch.host)
            self.stragglers.note(fetch, max(fetch.due, paused_until))
        if self._offline is not None and self._offline.take(fetch):
            wake_engine(self._crawler)
        else:
            self._push_online(fetch)

    def _add_online(self, entries: Sequence[Queued]) -> None:
        self._frontier.add(entries)

    def _push_online(self, fetch: Fetch) -> None:
        self._frontier.push(fetch)

    def unfinished(self) -> Iterator[Fetch]:
        """Yields, after a stop, every waiting fetch that has begun, and some that have not."""
        offline = self._offline.unfinished() if self._offline else ()
        return chain(self._frontier.unfinished(), offline)

    def enqueue_request(self, request: Request) -> bool:
        """Queues a spider's request, a retry or a redirect. Returns False for a duplicate."""
        for key in (META_KEY, ITEM_KEY):  # These come from the request that it is a copy of.
            request.meta.pop(key, None)
        fetch: Fetch | None = request.meta.pop(CONTINUES_KEY, None)
        if fetch and not isinstance(fetch, OrdinaryFetch):
            keep_overrides(fetch, request)
        elif not request.dont_filter and self._dupefilter.request_seen(request):
            self._dupefilter.log(request, self._spider)
            return False
        else:
            fetch = OrdinaryFetch.wrap(request, fetch)
            self._downloader.note_if_listed(fetch)
        self._count("scheduler/enqueued")
        try:
            self.push(fetch)
        except Exception as error:
            self._shutdown.fail(error)
            if not self._owner:  # Otherwise `scrapy shell` would wait for its response for ever.
                raise
        return True

    def next_request(self) -> Request | None:
        """Returns a request that may start now. After None, the engine is woken when it is time."""
        try:
            if self._offline and (request := self._next_offline(self._offline)):
                return request
            for _ in range(_WITHOUT_ENGINE_AT_ONCE):
                if self.is_held() or (fetch := self._frontier.next()) is None:
                    return None
                if request := self._dispatch(fetch):
                    self._count("scheduler/dequeued")
                    if self._shortcut is None or isinstance(fetch, OrdinaryFetch):
                        return request
                    self._shortcut.start(request, self._downloader.start)
                    if self._downloader.needs_backout():
                        return None
            wake_engine(self._crawler)
        except Exception as error:
            self._shutdown.fail(error)
        return None

    def _next_offline(self, queue: OfflineQueue) -> Request | None:
        self._offline_out &= self._downloader.active
        if self.is_held() or len(self._offline_out) >= _OFFLINE_AT_ONCE:
            return None
        if request := self._dispatch(fetch := queue.next()):
            fetch.cache = "expected"
            self._offline_out.add(request)
            self._count("scheduler/dequeued")
        else:
            wake_engine(self._crawler)
        return request

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        return Shortcut.if_possible(self._crawler, self._owner) if self._owner else None

    def is_held(self) -> bool:
        """Returns True while a stop, the pipelines or a slow reader lets no request start."""
        if self._shutdown.reason or len(self._shutdown.scraper_tasks.running) >= self._queue_size:
            return True
        return self._owner is not None and self._owner.is_congested()

    def _dispatch(self, fetch: Fetch) -> Request | None:
        """Returns the request of a fetch, or None if it does not go through the engine."""
        if fetch.skip_reason == DISALLOWED:
            self._count("robotstxt/forbidden")
        if isinstance(fetch, OrdinaryFetch):
            return fetch.to_request()
        if fetch.target.purpose in ("robots", "trial"):
            self._send_own(fetch)
            return None
        assert self._owner
        if fetch.skip_reason:
            self._owner.skip_fetch(fetch, fetch.skip_reason)
            return None
        request = with_overrides(self._owner.request_for_fetch(fetch), fetch)
        if not (fetch.tried or fetch.target.refetch) and (objection := self._announce(request)):
            self._frontier.finish(fetch, None)
            self._owner.skip_fetch(fetch, objection)
            return None
        return request

    def _announce(self, request: Request) -> Fault | None:
        """Sends `request_scheduled` for a request made here. Returns any receiver's objection."""
        crawler, signal = self._crawler, signals.request_scheduled
        if has_receivers(crawler, signal):
            for _, result in crawler.signals.send_catch_log(
                signal, request=request, spider=crawler.spider, dont_log=IgnoreRequest
            ):
                if isinstance(result, Failure) and isinstance(result.value, IgnoreRequest):
                    return ignored_fault(result.value)
        return None

    def _send_own(self, fetch: Fetch) -> None:
        """Sends robots.txt or a trial through the downloader's middlewares, but past the spider."""
        self._own_requests += 1
        if fetch.target.purpose == "robots":
            self._count("robotstxt/request_count")
        self._downloader.start(own_request(fetch)).add_done_callback(partial(self._take_own, fetch))

    def _take_own(self, fetch: Fetch, task: asyncio.Task[Response | Request]) -> None:
        self._own_requests -= 1
        try:
            result = Stopped() if task.cancelled() else task.exception() or task.result()
            if fetch.target.purpose == "trial":  # Its breaker has heard how it ended.
                self._frontier.end_trial(fetch)
            elif isinstance(result, Request):
                self.enqueue_request(result)
            else:
                self._take_robots(fetch, result)
        except Exception as error:
            self._shutdown.fail(error)

    def _take_robots(self, fetch: Fetch, result: Response | BaseException) -> None:
        if isinstance(result, Response):
            self._count("robotstxt/response_count")
            self._count(f"robotstxt/response_status_count/{result.status}")
        rules = robots_result(fetch, result, self._agent, looks_for_walls(self._spider))
        self._frontier.share_robots(fetch, rules)
        self._frontier.set_robots(fetch, rules)
