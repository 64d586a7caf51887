"""One page in the browser, which has no network of its own.

Its document is the response that we already have. Whatever it asks for next, we fetch for it. When
it tries to leave, the rendering ends, and the crawl follows that as it follows a redirect.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any, NamedTuple

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Page, Route
from scrapy import Request
from scrapy.http import Response

from crawlerproj.config.values import is_header_name
from crawlerproj.core.trip import Trip
from crawlerproj.pages.text import content_type, media_type, text_of
from crawlerproj.render.subrequests import Subrequests

_QUIET = 0.3  # no request and no change to the page for this long means that it is ready
_MOST_UNREST = 5  # some pages never settle
_BLANK_PATIENCE = 2  # a page that shows nothing may be waiting for a timer
_POLL = 0.05
_MEDIA = frozenset({"image", "media", "font"})
_STATE = """() => [
    document.getElementsByTagName("*").length,
    document.documentElement?.textContent.length,
    Boolean(document.body?.innerText.trim()),
]"""
# These describe the bytes on the wire, not the decoded body that the browser is given.
_OF_THE_WIRE = (b"Content-Encoding", b"Content-Length", b"Transfer-Encoding", b"Connection")


class Departure(NamedTuple):
    url: str
    cookies: str


class Tab:
    def __init__(
        self, trip: Trip, document: Response, subrequests: Subrequests, options: "TabOptions"
    ) -> None:
        self._trip, self._document = trip, document
        self._subrequests, self._options = subrequests, options
        self._loading: set[asyncio.Task[Any]] = set()
        self._active_at = 0.0
        self.page: Page | None = None
        self.awaits_selector = False
        # None when the renderer crashed.
        self.interrupted: asyncio.Future[Departure | None] = (
            asyncio.get_running_loop().create_future()
        )

    async def attach(self, page: Page, request: Request) -> None:
        self.page, self._has_document = page, False
        page.on("crash", lambda _: self._interrupt(None))
        await page.route("**", self._route)  # the last route to be added is the first to be asked
        if cookies := self._trip.cookies:
            with suppress(PlaywrightError):
                await page.context.add_cookies(
                    [
                        {"name": name, "value": value, "url": f"{origin}{path}/"}
                        for (origin, path, name), value in cookies.items()
                    ]
                )

    async def settle(self, page: Page) -> None:
        if self._options.wait_for and self._document.status < 300:
            self.awaits_selector = True
            await page.wait_for_selector(self._options.wait_for, state="attached", timeout=0)
            self.awaits_selector = False
        began = self._active_at = time.monotonic()
        last = None
        while (now := time.monotonic()) - began < min(_MOST_UNREST, self._options.timeout / 2):
            state = await page.evaluate(_STATE)
            if state != last or self._loading:
                last, self._active_at = state, now
            elif now - self._active_at > (_QUIET if state[2] else _BLANK_PATIENCE):
                return
            await asyncio.sleep(_POLL)

    def abandon(self) -> None:
        self._interrupt(None)
        for task in self._loading:
            task.cancel()

    def _interrupt(self, departure: Departure | None) -> None:
        if not self.interrupted.done():
            self.interrupted.set_result(departure)

    async def _route(self, route: Route) -> None:
        with suppress(PlaywrightError):  # the page was closed meanwhile
            if self.interrupted.done():
                await route.abort()
            elif route.request.is_navigation_request():
                await self._navigate(route)
            elif route.request.resource_type in _MEDIA and not self._options.loads_media:
                await route.abort()
            else:
                await self._load(route)

    async def _navigate(self, route: Route) -> None:
        request = route.request
        is_main = self.page is not None and request.frame is self.page.main_frame
        if is_main and not self._has_document:
            self._has_document, document = True, self._document
            kind = media_type(content_type(document)) or "text/html"
            headers = _headers(document) | {"Content-Type": f"{kind}; charset=utf-8"}
            body = text_of(document).encode(errors="replace")
            await route.fulfill(status=document.status, headers=headers, body=body)
            return
        if is_main and request.method == "GET":
            cookies = await request.header_value("cookie")
            self._interrupt(Departure(request.url, cookies or ""))
        await route.abort("aborted")  # this reason alone leaves the page as it is

    async def _load(self, route: Route) -> None:
        request = route.request
        fetching = asyncio.create_task(
            self._subrequests.fetch(
                request.url, request.method, await request.all_headers(), request.post_data_buffer
            )
        )
        self._loading.add(fetching)
        await asyncio.wait([fetching])
        self._loading.discard(fetching)
        self._active_at = time.monotonic()
        if fetching.cancelled() or (response := fetching.result()) is None:
            await route.abort()
        else:
            await route.fulfill(
                status=response.status, headers=_headers(response), body=response.body
            )


class TabOptions(NamedTuple):
    timeout: float
    wait_for: str | None
    loads_media: bool


def _headers(response: Response) -> dict[str, str]:
    """Playwright wants one value for each name, with cookies on separate lines."""
    return {
        name.decode(): (b"\n" if name == b"Set-Cookie" else b", ").join(values).decode("latin-1")
        for name, values in response.headers.items()
        if name not in _OF_THE_WIRE and is_header_name(name.decode("latin-1"))
    }
