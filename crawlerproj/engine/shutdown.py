"""Carries out a stop, whoever has asked for it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from math import inf
from typing import cast

from scrapy import Request, signals
from scrapy.crawler import Crawler

from crawlerproj.engine.frontier_service import FetchOwner
from crawlerproj.engine.scrapy_internals import ScraperTasks, Service, after_crawl, before_close

logger = logging.getLogger(__name__)

FINISHED, BROKEN, OFFLINE = "finished", "error", "offline"

_URGENT = ("shutdown", BROKEN, OFFLINE, "closespider_timeout", "closespider_timeout_no_item")
_GRACE = 0.3  # Answers that have come get this long for callbacks and pipelines.
_POLL = 0.002


class Shutdown(Service):
    """Holds why the crawl is stopping, tells the components, and closes the engine.

    `on_stop` callbacks run at once, and abort what they own. `on_closing` callbacks are awaited
    before the engine closes. In an urgent stop, callbacks and pipelines that outlast a short grace
    are cancelled, and `on_cut_off` callbacks abort the requests that those have made. Any stop
    of the `urls` spider is urgent; at a count limit, an ordinary spider's items may finish.
    """

    scraper_tasks: ScraperTasks

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.reason: str | None = None  # None while the crawl goes on
        self.error: BaseException | None = None
        self.signal: int | None = None
        self.interrupted_at = inf  # This stays inf if the crawl ends because its work is done.
        self.on_stop: list[Callable[[], object]] = []
        self.on_closing: list[Callable[[], Awaitable[None]]] = []
        self.on_cut_off: list[Callable[[], object]] = []
        self.is_urgent = self.has_cut_off = False
        self._is_list = isinstance(crawler.spider, FetchOwner)
        self._is_open = False
        crawler.signals.connect(self._opened, signals.spider_opened)

    @property
    def cut_short(self) -> list[Request]:
        """Returns the requests whose callbacks or items were cancelled."""
        return self.scraper_tasks.cut_short if self.has_cut_off else []

    def stop(self, reason: str, signal: int | None = None) -> None:
        """Begins the stop. If it is called again, the first reason stands."""
        if reason != FINISHED:
            self.interrupted_at = min(self.interrupted_at, time.monotonic())
        self.is_urgent = self.is_urgent or self._is_list or reason in _URGENT
        if self.reason:
            return
        self.reason, self.signal = reason, signal
        for callback in self.on_stop:
            callback()
        if self._is_open:
            self._closing = asyncio.create_task(self._close())

    def fail(self, error: BaseException) -> None:
        """Stops the crawl for an error that Scrapy would only log."""
        if not self.error and not self._is_list:  # The `urls` spider says so in its summary.
            logger.error("The crawl broke: %s: %s", type(error).__name__, error)
        self.error = self.error or error
        self.stop(BROKEN)

    def _opened(self) -> None:
        self.scraper_tasks = ScraperTasks(self._crawler, self._admits)
        before_close(self._crawler, self._wind_down)
        if not self._is_list:
            after_crawl(self._crawler, self._raise_error)
        self._is_open = True
        if self.reason:
            self._closing = asyncio.create_task(self._close())

    def _admits(self, item: object) -> bool:
        spider = self._crawler.spider
        try:
            return not self._is_list or cast(FetchOwner, spider).admit_item(item)
        except Exception as error:
            self.fail(error)
            return False

    def _raise_error(self) -> None:
        if self.error:
            raise self.error

    async def _close(self) -> None:
        engine = self._crawler.engine
        # Closed before it runs, the engine would never stop.
        while engine.spider and not engine.running:
            await asyncio.sleep(_POLL)
        if engine.spider and self.reason:
            await engine.close_spider_async(reason=self.reason)

    async def _wind_down(self, reason: str) -> None:
        self._is_open = False
        self.stop(reason)
        for prepare in self.on_closing:
            await prepare()
        grace_ends = inf
        await asyncio.sleep(_POLL)
        while self.scraper_tasks.running or self._crawler.engine.downloader.active:
            if self.is_urgent:
                grace_ends = min(grace_ends, time.monotonic() + _GRACE)
            if time.monotonic() > grace_ends:
                self._cut_off()
            await asyncio.sleep(_POLL)
        if self.is_urgent:
            self._cut_off()

    def _cut_off(self) -> None:
        """Cancels pipelines first, or one would pass on an item whose downloads were aborted."""
        self.has_cut_off = True
        self.scraper_tasks.cancel()
        for callback in self.on_cut_off:
            callback()
