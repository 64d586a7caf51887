"""Renders pages in a limited number of tabs, and restarts the browser after a crash.

This module is imported only when the first page needs it.
"""

import asyncio
from collections.abc import Coroutine
from functools import cache
from itertools import count
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response

from crawlerproj.config.arguments import Arguments
from crawlerproj.engine.attempts import SendOwn
from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.outcomes import Fault
from crawlerproj.render.chromium import Chromium
from crawlerproj.render.subrequests import SharedNetwork, Subrequests
from crawlerproj.render.tab import Departure, Tab, TabOptions, TabResult, browser_fault
from crawlerproj.transport.errors import error_for, timeout_fault

_MAX_FAILED_LAUNCHES = 3
_OPEN_TIMEOUT = 20
_LEAST_WAIT = 0.02
_NO_TAB = Fault("render", "The browser did not open a tab.", retryable=True)


class Browser:
    """Gives each page a tab when one is free, and turns the tab's outcome into a response."""

    def __init__(
        self, crawler: Crawler, executable: str, send: SendOwn, arguments: Arguments
    ) -> None:
        self._crawler, self._executable = crawler, executable
        settings = self._settings = crawler.settings
        self._network = SharedNetwork(send, FrontierService.of(crawler), arguments.excludes)
        self._options = TabOptions.from_settings(settings)
        self._free_tabs = asyncio.Semaphore(settings["RENDER_MAX_PAGES"])
        self._chromium: Chromium | None = None
        self._launches_left = _MAX_FAILED_LAUNCHES
        console = crawler.spider.console  # type: ignore[union-attr]
        self._notify = cache(console.notice)  # A restarted browser does not repeat a notice.
        self._names = map(str, count())
        self._background: set[asyncio.Task[None]] = set()

    async def render(self, request: Request, document: Response, spent: float) -> Response:
        """Returns the rendered response. `spent` is the part of DOWNLOAD_TIMEOUT already used."""
        await self._free_tabs.acquire()
        try:
            chromium = await self._started(document.status)
        except BaseException:
            self._free_tabs.release()
            raise
        fetch: Fetch = request.meta[META_KEY]
        timeout = request.meta.get("download_timeout") or self._settings["DOWNLOAD_TIMEOUT"]
        left, name = timeout - spent, next(self._names)
        subrequests = Subrequests(self._network, request, document, left * 2 / 3)
        tab = Tab(request, document, subrequests, self._options, left)
        url = f"{fetch.url}#{fetch.route}" if fetch.route else fetch.url
        opened = asyncio.create_task(chromium.open_tab(name, url, tab.prepare, tab.watch))
        opened.add_done_callback(tab.note_end)
        try:
            outcome = await _outcome_of(tab, fetch, left) or timeout_fault(tab.stage, timeout)
        finally:
            tab.abandon()
            self._in_background(self._close_tab(chromium, name, opened))
        if isinstance(outcome, Fault):
            raise error_for(outcome, document.status)
        if isinstance(outcome, Departure):
            return _redirect(document, outcome)
        if remark := subrequests.remark:
            fetch.note_remark(remark)
        return self._rendered(document, outcome.markup)

    async def close(self) -> None:
        if self._chromium:
            self._in_background(self._chromium.stop())
        await asyncio.gather(*self._background, return_exceptions=True)

    async def _started(self, status: int) -> Chromium:
        chromium = self._chromium
        if chromium and chromium.has_failed:
            if chromium.has_started:
                self._launches_left = _MAX_FAILED_LAUNCHES
            else:
                self._launches_left -= 1
            if self._launches_left > 0:
                self._in_background(chromium.stop())
                chromium = None
        if chromium is None:
            chromium = self._chromium = Chromium(self._crawler, self._executable, self._notify)
        try:
            await chromium.wait_until_started()
        except Exception as error:
            fault = browser_fault("The browser did not start", error)
            raise error_for(fault._replace(retryable=self._launches_left > 1), status) from None
        return chromium

    async def _close_tab(self, chromium: Chromium, name: str, opened: asyncio.Task[None]) -> None:
        try:
            await chromium.close_tab(name, opened)
        finally:
            self._free_tabs.release()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    def _rendered(self, document: Response, markup: str) -> Response:
        body, flags = markup.encode(errors="replace"), ["rendered"]
        if 0 < (most := self._options.max_size) < len(body):
            body, flags = body[:most], [*flags, "truncated"]
        return _with_body(document, body, flags)


async def _outcome_of(tab: Tab, fetch: Fetch, seconds: float) -> TabResult | None:
    """Returns the tab's result, or None if its time ran out. The time starts once it is open."""
    either: list[asyncio.Future[Any]] = [tab.is_open, tab.outcome]
    done, _ = await asyncio.wait(either, timeout=_OPEN_TIMEOUT, return_when=asyncio.FIRST_COMPLETED)
    if not done:
        return _NO_TAB
    started = tab.clock.now()
    try:
        while not tab.outcome.done() and (left := started + seconds - tab.clock.now()) > 0:
            await asyncio.wait([tab.outcome], timeout=max(left, _LEAST_WAIT))
    finally:
        fetch.elapsed += tab.clock.now() - started
    return tab.outcome.result() if tab.outcome.done() else None


def _with_body(document: Response, body: bytes, flags: list[str]) -> Response:
    """Returns a copy with another body. `Response.replace` would decode the old body first."""
    kept = {name: getattr(document, name) for name in Response.attributes}
    return HtmlResponse(**kept | {"body": body, "flags": flags, "encoding": "utf-8"})


def _redirect(document: Response, departure: Departure) -> Response:
    response = _with_body(document, b"", ["navigated"])
    response.headers[b"Location"] = departure.url
    response.headers.pop(b"Set-Cookie", None)  # The page's cookies are already stored.
    return response
