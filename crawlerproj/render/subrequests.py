"""Fetches what a page asks for, under the limits, the network rules and `exclude`."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from scrapy import Request
from scrapy.http import Response

from crawlerproj.engine.attempts import SendOwn
from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.statuses import REDIRECTS, REFUSALS
from crawlerproj.model.urls import address_of, resolve
from crawlerproj.pages.inspector import came_from_public
from crawlerproj.pages.text import header
from crawlerproj.render.interception import PageRequest
from crawlerproj.render.readiness import Traffic
from crawlerproj.transport.errors import FetchError

_MAX_PER_PAGE = 500
_POLLING_AFTER = 3  # A path that is asked for again this many seconds later is being polled.
_DENIALS = REFUSALS | {401, 403}
# These come from libcurl or from the user's settings, as they did for the document.
_OVERRIDDEN_HEADERS = (
    "accept-encoding",
    "accept-language",
    "connection",
    "content-length",
    "host",
    "user-agent",
)


class SharedNetwork(NamedTuple):
    """What the subrequests of all pages share."""

    send: SendOwn
    frontier: FrontierService
    excludes: Callable[[str], bool]


class _Redirected(NamedTuple):
    """What a redirected subrequest passes on to its next hop."""

    from_public: bool
    is_anonymous: bool


class _Refused(Exception):
    """Raised when a subrequest gets no answer. Its argument is the cause for the row's detail."""


class PageClock:
    """Measures a page's time, not counting while any of its requests waits for our limits."""

    def __init__(self, real_time: Callable[[], float] = time.monotonic) -> None:
        self._real_time = real_time
        self._stopped_at = self._lost = 0.0
        self.waiting = 0

    def now(self) -> float:
        return (self._stopped_at if self.waiting else self._real_time()) - self._lost

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if not self.waiting:
            self._stopped_at = self._real_time()
        self.waiting += 1
        try:
            yield
        finally:
            self.waiting -= 1
            if not self.waiting:
                self._lost += self._real_time() - self._stopped_at


class Subrequests:
    """Sends one page's subrequests. The browser follows redirects, so each hop is a request."""

    def __init__(
        self, network: SharedNetwork, request: Request, page: Response, timeout: float
    ) -> None:
        self._network = network
        self._page: Fetch = request.meta[META_KEY]
        self._login = request.headers.get(b"Authorization")  # HTTPAUTH_USER sets this, for example.
        self._from_public = self._page.from_public or came_from_public(page, self._page)
        self._meta = {"verbatim_url": True, "download_timeout": timeout}
        if "proxy" in request.meta:
            self._meta["proxy"] = request.meta["proxy"]
        self._tasks: set[asyncio.Task[Response]] = set()
        self._redirected: dict[str | None, _Redirected] = {}
        self._first_asked: dict[tuple[str, str], float] = {}
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._left = _MAX_PER_PAGE
        self._ended = 0
        self._refusals: Counter[str] = Counter()
        self.clock = PageClock()

    @property
    def traffic(self) -> Traffic:
        return Traffic(self.clock.waiting, len(self._tasks) - self.clock.waiting, self._ended)

    @property
    def remark(self) -> str | None:
        """Returns a sentence for the row's `detail` if any subrequest failed, or else None."""
        if not self._refusals:
            return None
        reasons = ", ".join(f"{reason} ({n})" for reason, n in sorted(self._refusals.items()))
        return f"Subrequests of the page were refused or failed: {reasons}."

    def note_refusal(self, reason: str) -> None:
        self._refusals[reason] += 1

    async def fetch(self, asked: PageRequest) -> Response | None:
        """Returns the response, or None if the request is barred, fails or is cancelled."""
        task = asyncio.create_task(self._fetch(asked))
        self._tasks.add(task)
        await asyncio.wait([task])
        self._tasks.discard(task)
        self._ended += 1
        try:
            return None if task.cancelled() else task.result()
        except _Refused as refusal:
            self.note_refusal(str(refusal))
        except FetchError as error:
            self.note_refusal(error.fault.error)
        except ValueError:
            self.note_refusal("invalid_url")
        return None

    def close(self) -> None:
        self._left = 0
        for task in self._tasks:
            task.cancel()

    async def _fetch(self, asked: PageRequest) -> Response:
        fetch = self._fetch_for(asked)
        if self._network.excludes(fetch.url):
            raise _Refused("excluded")
        self._left -= 1
        if self._left < 0:
            raise _Refused(f"more than {_MAX_PER_PAGE}")
        response = await self._send(self._request_for(asked, fetch), fetch)
        if response.status in _DENIALS or response.status >= 500:
            self.note_refusal(f"status {response.status}")
        if "truncated" in response.flags:
            raise _Refused("over DOWNLOAD_MAXSIZE")
        if response.status in REDIRECTS and (location := header(response, b"Location")):
            resolve(fetch.url, location)  # This raises ValueError for any but an http(s) URL.
            from_public = fetch.from_public or came_from_public(response, fetch)
            self._redirected[asked.id] = _Redirected(from_public, fetch.target.is_anonymous)
        return response

    def _fetch_for(self, asked: PageRequest) -> Fetch:
        """Returns the fetch for a subrequest.

        It has the user's credentials only if it goes to the page's own host, and has not been
        redirected through another.
        """
        address = address_of(asked.url)
        earlier = self._redirected.pop(asked.earlier_hop, _Redirected(self._from_public, False))
        is_anonymous = earlier.is_anonymous or address.host != self._page.host
        return self._page.subrequest(address, earlier.from_public, is_anonymous=is_anonymous)

    def _request_for(self, asked: PageRequest, fetch: Fetch) -> Request:
        headers = {
            name: value for name, value in asked.headers.items() if name not in _OVERRIDDEN_HEADERS
        }
        meta = {**self._meta, META_KEY: fetch}
        request = Request(
            fetch.url, method=asked.method, headers=headers, body=asked.body, meta=meta
        )
        if self._login and fetch.origin == self._page.origin and not fetch.target.is_anonymous:
            request.headers.setdefault(b"Authorization", self._login)
        return request

    async def _send(self, request: Request, fetch: Fetch) -> Response:
        try:
            await self._wait_for_limits(request, fetch)
            return await self._network.send(request)
        finally:
            self._network.frontier.finish(fetch, None)

    async def _wait_for_limits(self, request: Request, fetch: Fetch) -> None:
        frontier = self._network.frontier
        # A page that polls faster than the limits allow would otherwise never be ready.
        with nullcontext() if self._is_poll(request) else self.clock.stopped():
            async with self._queues[fetch.host]:
                await frontier.open(fetch)
        state = frontier.host(fetch.host).state
        # A long Retry-After leads here.
        if state.skip_reason and frontier.now() < state.skip_until:
            raise _Refused(state.skip_reason.error)

    def _is_poll(self, request: Request) -> bool:
        now, path = self._network.frontier.now(), request.url.partition("?")[0]
        return now - self._first_asked.setdefault((request.method, path), now) > _POLLING_AFTER
