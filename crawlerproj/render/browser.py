"""Chromium, through scrapy-playwright. Imported only when the first page needs it."""

import asyncio
import logging
import time
from contextlib import suppress
from itertools import count
from typing import Any

from playwright.async_api import Error as PlaywrightError
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response
from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler
from scrapy_playwright.page import PageMethod

from crawlerproj.config.arguments import Arguments
from crawlerproj.config.limits import limits_from
from crawlerproj.core.cookies import store_cookie
from crawlerproj.core.outcomes import Fault
from crawlerproj.core.trip import META_KEY, Trip
from crawlerproj.core.urls import address_of
from crawlerproj.download.errors import error_for, timeout_fault
from crawlerproj.download.handler import CurlDownloadHandler
from crawlerproj.render.subrequests import Subrequests
from crawlerproj.render.tab import Departure, Tab, TabOptions
from crawlerproj.scrapy_internals import launch_playwright

_ARGUMENTS = [
    # Whatever we do not fetch for a page, such as a WebSocket or a pop-up, reaches nothing.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]
_LAUNCH_TIMEOUT = 60
_CLOSE_TIMEOUT = 5


class Browser:
    def __init__(
        self, crawler: Crawler, executable: str, curl: CurlDownloadHandler, arguments: Arguments
    ) -> None:
        self._crawler, self._executable = crawler, executable
        self._curl, self._excludes = curl, arguments.excludes
        settings = crawler.settings
        self._limits = limits_from(settings)
        self._options = TabOptions(
            settings["DOWNLOAD_TIMEOUT"], settings["RENDER_WAIT_FOR"], settings["RENDER_MEDIA"]
        )
        self._places = asyncio.Semaphore(settings["RENDER_MAX_PAGES"])
        self._launch: asyncio.Task[Any] | None = None
        self._context_names = map(str, count())
        self._cleaning: set[asyncio.Task[None]] = set()
        logging.getLogger("scrapy-playwright").setLevel(logging.ERROR)  # rows say what failed

    async def render(self, request: Request, document: Response) -> Response:
        """Neither the wait for a place nor the launch counts against DOWNLOAD_TIMEOUT."""
        await self._places.acquire()
        try:
            handler = await self._handler()
        except BaseException:
            self._places.release()
            raise
        trip: Trip = request.meta[META_KEY]
        timeout = self._options.timeout
        subrequests = Subrequests(
            self._curl, request, document, self._limits, self._excludes, timeout / 3
        )
        tab, context = Tab(trip, document, subrequests, self._options), next(self._context_names)
        showing = asyncio.create_task(handler.download_request(self._request(trip, tab, context)))
        started = time.monotonic()
        try:
            left = timeout - request.meta.get("download_latency", 0)
            waited: list[asyncio.Future[Any]] = [showing, tab.interrupted]
            await asyncio.wait(waited, timeout=left, return_when=asyncio.FIRST_COMPLETED)
            return self._response(trip, document, tab, showing)
        finally:
            trip.elapsed += time.monotonic() - started
            tab.abandon()
            cleaning = asyncio.create_task(self._clean_up(handler, context, showing))
            self._cleaning.add(cleaning)
            cleaning.add_done_callback(self._cleaning.discard)

    async def close(self) -> None:
        for cleaning in self._cleaning:
            cleaning.cancel()
        if self._launch:
            with suppress(Exception):
                await _shut(await self._launch)

    async def _handler(self) -> Any:
        if self._launch is None or (self._launch.done() and self._launch.exception()):
            self._launch = asyncio.create_task(self._start())
        try:
            return await asyncio.shield(self._launch)
        except Exception as error:
            raise error_for(_fault("The browser did not start", error)) from None

    async def _start(self) -> Any:
        handler = ScrapyPlaywrightDownloadHandler.from_crawler(self._crawler)
        config = handler.config
        config.navigation_timeout_ms, config.target_closed_max_retries = 0, 0
        config.max_pages_per_context = 1
        config.launch_options = {
            "executable_path": self._executable,
            **dict.fromkeys(("handle_sigint", "handle_sigterm", "handle_sighup"), False),
            **config.launch_options,
            "args": [*_ARGUMENTS, *config.launch_options.get("args", ())],
        }
        try:
            await asyncio.wait_for(launch_playwright(handler), _LAUNCH_TIMEOUT)
        except Exception:
            await _shut(handler)
            raise
        return handler

    def _request(self, trip: Trip, tab: Tab, context: str) -> Request:
        """A context for each page: no cookie outlives its URL, and no memory builds up."""
        agent = self._crawler.settings["USER_AGENT"] or None
        meta = {
            "verbatim_url": True,
            "playwright": True,
            "playwright_context": context,
            "playwright_context_kwargs": {
                "user_agent": agent,
                "service_workers": "block",
                "accept_downloads": False,
            },
            "playwright_page_init_callback": tab.attach,
            "playwright_page_methods": [PageMethod(tab.settle)],
        }
        return Request(trip.url, meta=meta)

    def _response(
        self, trip: Trip, document: Response, tab: Tab, showing: asyncio.Task[Response]
    ) -> Response:
        status = document.status
        if tab.interrupted.done():
            if departure := tab.interrupted.result():
                return _redirect(trip, document, departure)
            raise error_for(Fault("render", "The browser's renderer crashed.", True), status)
        if not showing.done():
            stage = f"waiting for {self._options.wait_for}" if tab.awaits_selector else "rendering"
            raise error_for(timeout_fault(f"while {stage}", self._options.timeout), status)
        if error := showing.exception():
            raise error_for(_fault("The browser failed", error), status)
        body, flags = showing.result().text.encode(errors="replace"), ["rendered"]
        if 0 < (most := self._crawler.settings["DOWNLOAD_MAXSIZE"]) < len(body):
            body, flags = body[:most], [*flags, "truncated"]
        return document.replace(cls=HtmlResponse, body=body, encoding="utf-8", flags=flags)

    async def _clean_up(self, handler: Any, context: str, showing: asyncio.Task[Response]) -> None:
        try:
            async with asyncio.timeout(_CLOSE_TIMEOUT):
                showing.cancel()
                await asyncio.gather(showing, return_exceptions=True)
                if wrapper := handler.context_wrappers.get(context):
                    with suppress(PlaywrightError):
                        await wrapper.context.close()
            is_sound = hasattr(handler, "browser") and handler.browser.is_connected()
        except Exception:
            is_sound = False
        launch = self._launch
        is_current = (
            launch and launch.done() and not launch.exception() and launch.result() is handler
        )
        if is_current and not is_sound:
            self._launch = None
        self._places.release()
        if is_current and not is_sound:
            await _shut(handler)


def _redirect(trip: Trip, document: Response, departure: Departure) -> Response:
    with suppress(ValueError):
        if address_of(departure.url).origin == trip.origin:
            for cookie in departure.cookies.split(";"):
                store_cookie(trip, f"{cookie}; path=/")
    response = document.replace(flags=["navigated", "rendered"])
    response.headers[b"Location"] = departure.url
    return response


def _fault(what: str, error: BaseException) -> Fault:
    reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
    return Fault("render", f"{what}: {reason[:200].rstrip('.')}.", passing=True)


async def _shut(handler: Any) -> None:
    for step in (handler.close, lambda: handler.browser_provider.close()):
        with suppress(Exception):
            await asyncio.wait_for(step(), _CLOSE_TIMEOUT)
            return
