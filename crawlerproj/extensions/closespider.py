"""The global timeout, cancellation and the count limits."""

import asyncio
import time
from collections import Counter
from math import inf

from scrapy import signals
from scrapy.crawler import Crawler

from crawlerproj.engine.scrapy_internals import Service
from crawlerproj.engine.shutdown import Shutdown

DEADLINE = "closespider_timeout"
ERROR_COUNT = "closespider_errorcount"

_TIMER_SLACK = 0.002


class CloseSpider(Service):
    """Decides when the crawl must stop, and tells `Shutdown`, which aborts what is in flight.

    It takes the place of Scrapy's extension, and reads the same CLOSESPIDER_* settings.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self.deadline = time.monotonic() + (settings["CLOSESPIDER_TIMEOUT"] or inf)
        self._limits = {
            name: settings.getint(f"CLOSESPIDER_{name.upper()}")
            for name in ("errorcount", "pagecount", "itemcount", "pagecount_no_item")
        }
        self._counts: Counter[str] = Counter()
        self._itemless_time = settings.getfloat("CLOSESPIDER_TIMEOUT_NO_ITEM") or inf
        self._last_item = time.monotonic()
        self._connect()

    def cancel(self, signal_number: int) -> None:
        """Stops the crawl for SIGINT, SIGTERM or SIGHUP."""
        Shutdown.of(self._crawler).stop("shutdown", signal_number)

    def left(self, name: str) -> int | None:
        """Returns what remains of a count limit, or None if it is not set."""
        return self._limits[name] - self._counts[name] if self._limits[name] else None

    def count(self, name: str) -> None:
        self._counts[name] += 1
        if 0 < self._limits[name] <= self._counts[name]:
            Shutdown.of(self._crawler).stop(f"closespider_{name}")

    def _connect(self) -> None:
        connect, limits = self._crawler.signals.connect, self._limits
        connect(self._opened, signals.spider_opened)
        connect(self._spider_failed, signals.spider_error)
        if limits["pagecount"] or limits["pagecount_no_item"]:
            connect(self._responded, signals.response_received)
        if limits["itemcount"] or limits["pagecount_no_item"] or self._itemless_time < inf:
            connect(self._scraped, signals.item_scraped)

    def _opened(self) -> None:
        shutdown = Shutdown.of(self._crawler)
        self._timer = asyncio.create_task(self._keep_time(shutdown))
        self._crawler.signals.connect(self._closed, signals.spider_closed)

    def _closed(self) -> None:
        self._timer.cancel()

    def _spider_failed(self) -> None:
        self.count("errorcount")

    def _responded(self) -> None:
        self.count("pagecount")
        self.count("pagecount_no_item")

    def _scraped(self) -> None:
        self._counts["pagecount_no_item"], self._last_item = 0, time.monotonic()
        self.count("itemcount")

    async def _keep_time(self, shutdown: Shutdown) -> None:
        while not shutdown.is_urgent:
            now, item_due = time.monotonic(), self._last_item + self._itemless_time
            if now >= self.deadline:
                shutdown.stop(DEADLINE)
            elif now >= item_due:
                shutdown.stop("closespider_timeout_no_item")
            else:
                await asyncio.sleep(min(self.deadline - now, item_due - now, 3600) + _TIMER_SLACK)
