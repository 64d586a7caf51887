"""One page in the browser, which has no network of its own.

Its document is the response that we already have. Whatever it asks for next, we fetch for it. When
it tries to leave, the rendering ends, and the crawl follows that as it follows a redirect.
"""

import asyncio
import json
import re
from contextlib import suppress
from importlib.resources import files
from typing import Any, NamedTuple, Self

from playwright.async_api import CDPSession, Page
from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Request as BrowserRequest
from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings

from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import endpoint
from crawlerproj.pages.text import content_type, declares_encoding, media_type, text_of
from crawlerproj.render.interception import Interceptor, PageRequest
from crawlerproj.render.readiness import Readiness, Snapshot
from crawlerproj.render.subrequests import Subrequests
from crawlerproj.transport.cookies import cookies_of_host, forget_cookies_of_host, store_cookies

_POLL = 0.05
_SHOWN = 0.5  # A page that has been loaded for this many seconds counts as shown.
_MEDIA = frozenset({"Image", "Media", "Font", "TextTrack"})
# Reports add nothing to the page, and a stream of events has no last byte to wait for.
_NEVER_LOADED = frozenset(
    {"Frame", "Icon", "Ping", "CSPViolationReport", "Manifest", "EventSource"}
)
_BARRED_BY_CORS = "net::ERR_FAILED"  # Our own refusals have other codes.
_CRASH = Fault("render", "The browser's renderer crashed.", retryable=True)

_STATE_SCRIPT = files(__package__).joinpath("page_state.js").read_text()
_SCRIPT_TRIES = 3  # A page can replace its document with no request, as by going to a blob: URL.

_STORAGE_KEY = "crawlerproj_storage"
_MAX_STORAGE = 64 * 1024
_STORAGE_TIMEOUT = 1  # The page's script may loop for ever as it leaves.
_WRITE_STORAGE = """window === top && [localStorage, sessionStorage].forEach(
    (store, index) => %s[index].forEach(([name, value]) => store.setItem(name, value)))"""


class Shown(NamedTuple):
    markup: str


class Departure(NamedTuple):
    url: str


TabResult = Shown | Departure | Fault


class TabOptions(NamedTuple):
    wait_for: str | None
    refused: frozenset[str]  # These types of resource are not loaded.
    may_leave: bool
    keeps_cookies: bool
    max_size: int

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        return cls(
            settings["RENDER_WAIT_FOR"],
            _NEVER_LOADED if settings["RENDER_MEDIA"] else _NEVER_LOADED | _MEDIA,
            settings["REDIRECT_ENABLED"],
            settings.getbool("COOKIES_ENABLED"),
            settings["DOWNLOAD_MAXSIZE"],
        )


class Tab:
    """Answers the page's requests, and sets `outcome` once it is ready, leaves or fails."""

    def __init__(
        self,
        request: Request,
        document: Response,
        subrequests: Subrequests,
        options: TabOptions,
        seconds: float,
    ) -> None:
        self._request, self._document = request, document
        self._subrequests, self._options = subrequests, options
        self.clock, loop = subrequests.clock, asyncio.get_running_loop()
        # An error page is not expected to have the element of RENDER_WAIT_FOR.
        self._selector = options.wait_for if document.status < 300 else None
        self._seconds = seconds
        self._has_document = False
        self._leaving_for: str | None = None
        self.stage = "while rendering"
        self.outcome: asyncio.Future[TabResult] = loop.create_future()
        self.is_open: asyncio.Future[None] = loop.create_future()

    async def prepare(self, page: Page) -> None:
        self._page = page
        page.on("crash", lambda _: self._end(_CRASH))
        page.on("requestfailed", self._note_failure)
        try:
            session = await page.context.new_cdp_session(page)
            self._interceptor = Interceptor(page, session)
            await self._interceptor.start(self._handle)
            self._state = await PageState.install(page, session)
            await _restore_storage(page, self._request)
        except PlaywrightError as error:  # scrapy-playwright would log it and go on.
            self._end(browser_fault("The browser failed", error))
        self._readiness = Readiness(self.clock.now(), self._seconds, not self._selector)
        self.is_open.set_result(None)

    async def watch(self, page: Page) -> None:
        if self._selector:
            self.stage = f"while waiting for {self._selector}"
            while not await self._state.has(self._selector):
                await asyncio.sleep(_POLL)
            self.stage = "while rendering"
        while not self._readiness.is_ready(
            await self._state.snapshot(), self._subrequests.traffic, self.clock.now()
        ):
            await asyncio.sleep(_POLL)
        markup = await self._state.markup(self._options.max_size)
        if not self._leaving_for:
            self._end(Shown(markup))

    def note_end(self, opened: asyncio.Task[None]) -> None:
        error = None if opened.cancelled() else opened.exception()
        if error and not self._leaving_for:
            self._end(browser_fault("The browser failed", error))

    def abandon(self) -> None:
        self.outcome.cancel()
        self._subrequests.close()

    def _end(self, outcome: TabResult) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    async def _handle(self, asked: PageRequest) -> None:
        if asked.kind == "Document":
            await self._navigate(asked)
        elif asked.kind not in self._options.refused and (
            response := await self._subrequests.fetch(asked)
        ):
            await self._interceptor.answer(asked, response.status, response.headers, response.body)
        else:
            await self._interceptor.refuse(asked)

    def _note_failure(self, request: BrowserRequest) -> None:
        if request.failure == _BARRED_BY_CORS:
            self._subrequests.note_refusal("cross-origin")

    async def _navigate(self, asked: PageRequest) -> None:
        if not self._has_document:
            self._has_document = True
            headers = self._document.headers.copy()
            headers[b"Content-Type"], body = _type_and_body(self._document)
            # For some statuses Chromium would show a page of its own. The row has the real one.
            await self._interceptor.answer(asked, 200, headers, body)
        elif asked.method == "GET" and self._may_leave_for(asked.url):
            await self._leave(asked)
        else:
            await self._interceptor.refuse(asked)

    def _may_leave_for(self, url: str) -> bool:
        """Returns True if the page's navigation to `url` counts as a redirect.

        A page that shows itself and then reloads again and again is not a redirect loop.
        """
        fetch: Fetch = self._request.meta[META_KEY]
        reloads_again = bool(fetch.chain) and url == fetch.url == fetch.chain[-1].url
        was_shown = self._readiness.shown_for(self.clock.now()) > _SHOWN
        return self._options.may_leave and not (reloads_again and was_shown)

    async def _leave(self, asked: PageRequest) -> None:
        self._leaving_for = asked.url + asked.fragment
        try:
            await self._interceptor.refuse(asked)
            if self._options.keeps_cookies:
                with suppress(PlaywrightError):
                    await _save_storage(self._page, self._state, self._request)
        finally:
            self._end(Departure(self._leaving_for))


def browser_fault(what: str, error: BaseException) -> Fault:
    # These come from the browser's standard error.
    own_words = re.findall(r"\]\[err\] (.+)", str(error))
    reason = (own_words[-1:] or str(error).strip().splitlines() or [type(error).__name__])[0]
    reason = re.sub(r"^\w+\.\w+: ", "", reason)  # This drops the name of Playwright's call.
    return Fault("render", f"{what}: {reason[:200].rstrip('.')}.", retryable=True)


def _type_and_body(document: Response) -> tuple[str, bytes]:
    """Returns the Content-Type and body for the browser. Scripts need a declared charset kept."""
    declared = content_type(document) or ""
    if media_type(declared) and declares_encoding(document):
        return declared, document.body
    kind = media_type(declared) or "text/html"
    return f"{kind}; charset=utf-8", text_of(document).encode(errors="replace")


class PageState:
    """Calls the functions of page_state.js, which run inside the page.

    It does not use `Page.evaluate`, which counts as a click and so would let the page open
    pop-ups, and which fails on a page that has replaced `eval`.
    """

    def __init__(self, session: CDPSession) -> None:
        self._session = session

    @classmethod
    async def install(cls, page: Page, session: CDPSession) -> Self:
        await page.add_init_script(_STATE_SCRIPT)
        return cls(session)

    async def has(self, selector: str) -> bool:
        return bool(await self._ask("has", selector))

    async def snapshot(self) -> Snapshot:
        return Snapshot(*await self._ask("snapshot"))

    async def markup(self, most: int) -> str:
        """Returns the document's HTML, cut a little past `most` characters inside the browser."""
        return str(await self._ask("markup", most))

    async def storage(self) -> Any:
        return await self._ask("storage")

    async def _ask(self, name: str, argument: object = None, tries: int = _SCRIPT_TRIES) -> Any:
        call = {
            "expression": f"__crawlerproj.{name}({json.dumps(argument)})",
            "returnByValue": True,
        }
        try:
            answer = await self._session.send("Runtime.evaluate", call)
            if "exceptionDetails" in answer:
                raise PlaywrightError(answer["result"].get("description", "the page interfered"))
        except PlaywrightError:
            if tries == 1:
                raise
            return await self._ask(name, argument, tries - 1)
        return answer["result"].get("value")


async def _restore_storage(page: Page, request: Request) -> None:
    """Gives a new tab the cookies and web storage that the URL's earlier hops left."""
    fetch: Fetch = request.meta[META_KEY]
    if stored := request.meta.get(_STORAGE_KEY, {}).get(fetch.origin):
        await page.add_init_script(_WRITE_STORAGE % json.dumps(stored))
    for cookie in cookies_of_host(fetch):
        with suppress(PlaywrightError):  # A browser would have refused this one.
            await page.context.add_cookies(
                [
                    {
                        "name": cookie.name,
                        "value": cookie.value or "",
                        "domain": cookie.domain if cookie.domain_specified else _domain(fetch),
                        "path": cookie.path,
                        "secure": cookie.secure,
                    }
                ]
            )


async def _save_storage(page: Page, state: PageState, request: Request) -> None:
    """Keeps the cookies and web storage of a page that is leaving, for the URL's next hop.

    Each hop has a new browser context, so without this a page that marks its visitor and reloads
    would never end. Cookies go where a redirect's would, and storage only to its own origin.
    """
    fetch: Fetch = request.meta[META_KEY]
    with suppress(PlaywrightError, TimeoutError):
        stored = await asyncio.wait_for(state.storage(), _STORAGE_TIMEOUT)
        if len(json.dumps(stored)) <= _MAX_STORAGE:
            request.meta[_STORAGE_KEY] = request.meta.get(_STORAGE_KEY, {}) | {fetch.origin: stored}
    headers = []
    for cookie in await page.context.cookies():
        header = f"{cookie['name']}={cookie['value']}; Path={cookie['path']}"
        if cookie["secure"] and fetch.origin.startswith("https:"):
            header += "; Secure"
        if cookie["domain"].startswith("."):
            headers.append(f"{header}; Domain={cookie['domain']}")
        elif cookie["domain"] == _domain(fetch):
            headers.append(header)
    forget_cookies_of_host(fetch)
    store_cookies(fetch, headers)


def _domain(fetch: Fetch) -> str:
    name = endpoint(fetch.origin)[0]
    return f"[{name}]" if ":" in name else name
