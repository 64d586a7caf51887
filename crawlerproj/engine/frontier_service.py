"""The frontier on the event loop, and the permit that an open request holds."""

import asyncio
import math
import time
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol, Self, TypeVar, runtime_checkable
from weakref import WeakValueDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawlerproj.config.limits import limits_from
from crawlerproj.engine.scrapy_internals import Service, wake_engine
from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.frontier.backlog import Queued
from crawlerproj.frontier.frontier import ConnectOutlook, Frontier
from crawlerproj.frontier.host import Host
from crawlerproj.frontier.robots import RobotsResult
from crawlerproj.ledger.backlog import DiskBacklog
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import Sighting
from crawlerproj.model.urls import Address, address_of
from crawlerproj.transport.exchange import BodyOptions

_T = TypeVar("_T")
_DIRECT_POLL, _SERVER_POLL = 0.01, 0.2
_LATE_TIMER = 0.05


class PageSteps(Protocol):
    """What is done with a list's pages inside the downloader, where a stop can abort it."""

    @property
    def pages_being_read(self) -> int: ...

    def is_reader_full(self) -> bool: ...

    def is_full(self) -> bool:
        """Returns True while no more pages should be fetched."""

    def body_options(self, request: Request) -> BodyOptions: ...

    async def render(self, request: Request, response: Response, spent: float) -> Response:
        """Returns the response as it is, or as the browser shows it."""

    async def read(self, fetch: Fetch, response: Response) -> None: ...


@runtime_checkable
class FetchOwner(Protocol):
    """A spider that queues fetches, and makes each one's request only when it may start."""

    page_steps: PageSteps | None  # None until the spider has opened

    def request_for_fetch(self, fetch: Fetch) -> Request: ...

    def skip_fetch(self, fetch: Fetch, reason: Fault) -> None:
        """Ends the fetch without another request."""

    def note_sighting(self, sighting: Sighting) -> None:
        """Takes a first attempt that failed, led to another site or was cured by a retry."""

    def admit_item(self, item: object) -> bool:
        """Returns False for an item that must not go to the pipelines yet."""

    def is_congested(self) -> bool:
        """Returns True while no request should start."""


class FrontierService(Service):
    """Owns the crawl's one frontier, and gives it a clock and a timer that wakes the engine.

    The scheduler puts fetches in and takes out those that may start. Each attempt then holds a
    `Permit`, through which it says how it has ended.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        limits = limits_from(crawler.settings)
        if not isinstance(crawler.spider, FetchOwner):  # A longer head would defeat priorities.
            limits = replace(limits, read_ahead=1)
        self.backlog = DiskBacklog()
        self.frontier = Frontier(limits, self.backlog)
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        self._slotless: dict[Fetch, asyncio.Future[None]] = {}
        self._server_lines: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._direct: dict[Fetch, asyncio.Future[None]] = {}
        crawler.signals.connect(self._close, signals.engine_stopped)

    def now(self) -> float:
        return time.monotonic()

    def add(self, entries: Sequence[Queued]) -> None:
        self.frontier.add(entries, self.now())
        wake_engine(self._crawler)

    def push(self, fetch: Fetch) -> None:
        self.frontier.push(fetch, self.now())
        wake_engine(self._crawler)

    def set_robots(self, fetch: Fetch, result: RobotsResult) -> None:
        """Takes how the fetch of a robots.txt ended, which lets its origin's pages go on."""
        self.frontier.set_robots(fetch.target.address, result, self.now())
        wake_engine(self._crawler)

    def share_robots(self, fetch: Fetch, result: RobotsResult) -> None:
        """Keeps a robots.txt that a redirect led to for the origin that gave it, too."""
        is_its_own = fetch.chain and fetch.url == f"{fetch.origin}/robots.txt"
        if is_its_own and result and not isinstance(result, Fault):
            self.frontier.set_robots(address_of(fetch.url), result, self.now())

    def end_trial(self, fetch: Fetch) -> None:
        """Notes that a breaker's own request has ended, which the engine does not see."""
        wake_engine(self._crawler)

    def set_pace(self, window: float, is_paused: bool) -> None:
        self.frontier.window, self.frontier.is_paused = window, is_paused
        wake_engine(self._crawler)

    def next(self) -> Fetch | None:
        """Returns what `Frontier.next` does. After None, the engine is woken when it is time."""
        now = self.now()
        if self._slotless:
            self._serve_slotless()
        if self._direct:
            self._serve_direct(now)
        fetch = self.frontier.next(now)
        if fetch is None and (wake_at := self.frontier.wake_at) < self._timer_at:
            self._cancel_timer()
            # Timers count whole milliseconds, and one rounded down to 0 would spin.
            delay = math.ceil(max(wake_at - now, 0) * 1000) / 1000
            self._timer = asyncio.get_running_loop().call_later(delay, self._on_timer)
            self._timer_at = wake_at
        return fetch

    def permit(self, fetch: Fetch) -> "Permit":
        return Permit(self, fetch)

    def is_open(self, fetch: Fetch) -> bool:
        return self.frontier.is_open(fetch)

    def finish(self, fetch: Fetch, result: AttemptResult | None) -> None:
        """Closes a fetch if it is open. `result` is None if it showed nothing of its host."""
        if self.frontier.is_open(fetch):
            self.frontier.finish(fetch, result, self.now())
            self._serve_slotless()
            # The engine wakes by itself after a queued fetch. Waking it sooner would start
            # requests in smaller groups, which costs more CPU for each.
            if fetch.target.is_direct:
                wake_engine(self._crawler)

    def host(self, name: str) -> Host:
        """Returns a host, which the caller must not change."""
        return self.frontier.host(name, self.now())

    def robots_allow(self, address: Address) -> bool:
        """Returns False if the origin's rules bar the URL, or have not been read."""
        if not self.frontier.limits.obey_robots:
            return True
        origin = self.host(address.host).origin(address.origin)
        return origin.rules_until > -math.inf and origin.rules.allow(address.url)

    async def open(self, fetch: Fetch) -> None:
        """Waits until a request that is not in the frontier's queues may start.

        It polls, because the engine may be waiting for this very request and asking for no other.
        """
        granted = self._direct[fetch] = asyncio.get_running_loop().create_future()
        try:
            self._serve_direct(self.now())
            while not granted.done():
                await asyncio.wait([granted], timeout=_DIRECT_POLL)
                if next(iter(self._direct), None) is fetch:
                    self._serve_direct(self.now())
        finally:
            self._direct.pop(fetch, None)

    def lend_slot(self, fetch: Fetch) -> None:
        self.frontier.lend_slot(fetch)
        self._serve_slotless()
        wake_engine(self._crawler)

    async def wait_for_slot(self, fetch: Fetch) -> None:
        """Waits until a fetch that lent out its slot has one again. It goes before new fetches."""
        if not self.frontier.take_slot(fetch):
            granted = self._slotless[fetch] = asyncio.get_running_loop().create_future()
            try:
                await granted
            finally:
                self._slotless.pop(fetch, None)

    async def wait_for_server(self, fetch: Fetch, address: str) -> None:
        """Waits, with no slot, until the pace of a server that several hosts share allows it."""
        self.lend_slot(fetch)
        # Retries show whether the server is overloaded, so they have a line of their own.
        line = address, fetch.retries > 0 or fetch.target.is_look
        async with self._server_lines.setdefault(line, asyncio.Lock()):
            while not self.frontier.try_server(fetch, address, self.now()):
                wait = self.frontier.servers.ready_at(address) - self.now()
                await asyncio.sleep(min(wait, _SERVER_POLL))  # The pace may rise meanwhile.
            await self.wait_for_slot(fetch)

    def unfinished(self) -> Iterator[Fetch]:
        """Yields, after a stop, every waiting fetch that has begun, and some that have not."""
        self.frontier.park(self.now())
        return self.backlog.whole_fetches()

    def _serve_slotless(self) -> None:
        while self._slotless and self.frontier.take_slot(fetch := next(iter(self._slotless))):
            if not (granted := self._slotless.pop(fetch)).done():
                granted.set_result(None)

    def _serve_direct(self, now: float) -> None:
        for fetch in [fetch for fetch in self._direct if self.frontier.try_start(fetch, now)]:
            self._direct.pop(fetch).set_result(None)

    def _on_timer(self) -> None:
        self._cancel_timer()
        wake_engine(self._crawler)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_at = None, math.inf

    def _close(self) -> None:
        self._cancel_timer()
        self.backlog.close()


class Permit:
    """The right to send one request under every limit. `async with` waits for it and returns it.

    A fetch from the scheduler has it already.
    """

    __slots__ = ("_fetch", "_frontier", "_service", "_timer", "granted_at")

    def __init__(self, service: FrontierService, fetch: Fetch) -> None:
        self._service, self._frontier, self._fetch = service, service.frontier, fetch

    async def __aenter__(self) -> Self:
        if not self._frontier.is_open(self._fetch):
            await self._service.open(self._fetch)
        self.granted_at = self._service.now()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.give_up()

    @property
    def seconds_held(self) -> float:
        return self._service.now() - self.granted_at

    @property
    def crowd(self) -> int:
        """Returns how many requests are open, this one included."""
        return self._frontier.slots_in_use

    @property
    def may_lag(self) -> float:
        return self._frontier.may_lag(self._fetch)

    @property
    def outlook(self) -> ConnectOutlook:
        return self._frontier.connect_outlook(self._fetch)

    def is_hosts_last(self) -> bool:
        return self._frontier.is_hosts_last(self._fetch)

    def lend_slot(self) -> None:
        self._service.lend_slot(self._fetch)

    def take_slot(self) -> bool:
        return self._frontier.take_slot(self._fetch)

    async def lend_slot_after(self, seconds: float, work: Awaitable[_T]) -> _T:
        """Returns the result of work that sends nothing. If it is slow, others use the slot."""
        self._lend_slot_in(seconds)
        try:
            return await work
        finally:
            self._timer.cancel()

    def _lend_slot_in(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(seconds, self._lend_if_on_time, seconds, loop.time())

    def _lend_if_on_time(self, seconds: float, since: float) -> None:
        """Lends the slot, unless a late timer shows that this process is itself the slow one."""
        if asyncio.get_running_loop().time() - since - seconds < _LATE_TIMER:
            self.lend_slot()
        else:
            self._lend_slot_in(seconds)

    async def wait_until_ready(self, addresses: Sequence[str]) -> None:
        """Waits for a slot, and for the pace of the server at these addresses if that is shared."""
        service, fetch = self._service, self._fetch
        if shared := next(filter(self._frontier.servers.is_paced, addresses), None):
            await service.wait_for_server(fetch, shared)
        elif not self.take_slot():
            await service.wait_for_slot(fetch)
        # After a slow look-up, all the requests that waited for it would leave together.
        if self.seconds_held > self.may_lag:
            await self.renew()

    async def renew(self) -> None:
        """Waits for a new permit in place of this one, to make one more connection."""
        self.give_up()
        await self.__aenter__()

    def report(self, result: AttemptResult | None) -> None:
        """Returns the permit, and tells the frontier what the request showed of its host."""
        self._service.finish(self._fetch, result)

    def give_up(self) -> None:
        self.report(None)
