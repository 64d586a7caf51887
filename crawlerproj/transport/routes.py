"""Where a request may connect: its proxy or its addresses, after the network rules."""

import asyncio
import time
from collections.abc import Awaitable, Mapping
from ipaddress import ip_network
from typing import Any, NamedTuple, Protocol

from cachetools import TTLCache
from scrapy import Request
from scrapy.settings import BaseSettings

from crawlerproj.config.hosts import StandIns
from crawlerproj.config.limits import limits_from
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.networks import NetworkRules, is_null, is_public, parse_ip
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import endpoint
from crawlerproj.transport.errors import LookupFailed, TimedOut, error_for, timeout_fault
from crawlerproj.transport.proxies import Proxies, Proxy, parse_proxy
from crawlerproj.transport.resolver import Addresses, Pins, Resolver

_QUICK_LOOKUP = 0.25  # a slower one holds no worker
# Behind a proxy this machine may have no working resolver, and the request goes ahead without it.
_OPTIONAL_LOOKUP_TIME = 6  # the system sends a lost query again after five seconds
_MOST_SILENCES = 3
_UNRESOLVED_FOR = 300


class LookupTimedOut(TimedOut): ...


class Turns(Protocol):
    """The frontier, for a request that has to wait after it was let go."""

    def release_worker(self, fetch: Fetch) -> None: ...

    async def wait_for_worker(self, fetch: Fetch) -> None: ...

    def is_server_paced(self, address: str) -> bool: ...

    async def wait_for_server(self, fetch: Fetch, address: str) -> None: ...


class Route(NamedTuple):
    proxy: Proxy | None
    pins: list[str] | None  # for CURLOPT_RESOLVE; None when the peer is an address already
    waited: float = 0  # for turns, which does not count against the request's time
    connect_to: tuple[str, int] | None = None  # in the place of the URL's own name and port


class Router:
    """Finds a request's peer, and returns once the request may go there."""

    def __init__(self, settings: BaseSettings, connections: int, turns: Turns) -> None:
        self.rules = NetworkRules(
            tuple(map(ip_network, settings["BLOCKED_NETWORKS"])),
            settings["ALLOW_PRIVATE_REDIRECTS"],
        )
        self._proxies = Proxies(settings.getbool("HTTPPROXY_ENABLED"))
        self._stand_ins = StandIns(settings)
        limits = limits_from(settings)
        self.resolver = Resolver(2 * limits.concurrency + 16)
        self._pins = Pins(2 * connections + limits.off_wire)
        self._turns = turns
        self._unresolved: TTLCache[str, bool] = TTLCache(4096, _UNRESOLVED_FOR)
        self._silences = 0  # optional look-ups in a row that had no answer

    def peer_of(self, origin: str, meta: Mapping[str, Any] = {}) -> tuple[Proxy | None, str, int]:
        """The proxy if there is one, and the name and port to connect to."""
        own = endpoint(origin)
        name, port = self._stand_ins.of(*own) or own
        if "proxy" in meta:
            proxy = parse_proxy(meta["proxy"]) if meta["proxy"] else None
        else:
            # no_proxy may name either the host or its stand-in.
            proxy = self._proxies.choose(origin, *own) and self._proxies.choose(origin, name, port)
        return (proxy, proxy.name, proxy.port) if proxy else (None, name, port)

    async def route(self, request: Request, fetch: Fetch, timeout: float) -> Route:
        proxy, name, port = self.peer_of(fetch.origin, request.meta)
        own = endpoint(fetch.origin)
        connect_to, waited = self._stand_ins.of(*own), 0.0
        if proxy:
            waited += await _timed(self.judge_if_known((connect_to or own)[0], fetch))
        addresses = self.resolver.known(name)
        if addresses is None:
            try:
                addresses, in_line = await self._look_up(name, fetch, timeout)
                waited += in_line
            except LookupFailed:
                if not proxy:
                    raise
                fault = Fault("connect", f"The proxy {name} has no address.", True)
                raise error_for(fault) from None
        if not proxy:
            self._judge(name, addresses, fetch)
        if not proxy and (shared := next(filter(self._turns.is_server_paced, addresses), None)):
            waited += await _timed(self._turns.wait_for_server(fetch, shared))
        is_literal = addresses[0] == name
        pins = None if is_literal else self._pins.entries(name, port, addresses)
        return Route(proxy, pins, waited, connect_to)

    async def judge_if_known(self, name: str, fetch: Fetch) -> None:
        """Applies the network rules to a server that a proxy or another handler will connect to.

        A name that this machine cannot resolve passes. The address is noted even where no rule
        applies, because it decides whether the page's links count as coming from a public one.
        """
        addresses = self.resolver.known(name)
        is_worth_asking = self.rules.apply(fetch.from_public) or self._silences < _MOST_SILENCES
        if addresses is None and is_worth_asking and name not in self._unresolved:
            try:
                addresses, _ = await self._look_up(name, fetch, _OPTIONAL_LOOKUP_TIME)
                self._silences = 0
            except (LookupFailed, LookupTimedOut) as error:
                self._silences = self._silences + 1 if isinstance(error, LookupTimedOut) else 0
                self._unresolved[name] = True
                await self._turns.wait_for_worker(fetch)
        if addresses:
            self._judge(name, addresses, fetch)
            known = list(filter(None, map(parse_ip, addresses)))
            fetch.note_address_behind_proxy(max(known, key=is_public, default=None))

    async def _look_up(self, name: str, fetch: Fetch, timeout: float) -> tuple[Addresses, float]:
        """The addresses, and the time that was spent waiting for turns."""
        waited = await _timed(self.resolver.wait_for_turn(name))
        asked = self.resolver.ask(name)
        quick = min(_QUICK_LOOKUP, timeout)
        timer = asked.get_loop().call_later(quick, self._wait_longer, fetch, asked, timeout - quick)
        try:
            answer = await asked
        except TimeoutError:
            raise LookupTimedOut(timeout_fault(f"while looking up {name}", timeout)) from None
        finally:
            timer.cancel()
        addresses = self.resolver.addresses_in(answer, name)
        return addresses, waited + await _timed(self._turns.wait_for_worker(fetch))

    def _wait_longer(self, fetch: Fetch, asked: asyncio.Future[Any], seconds: float) -> None:
        """For a slow look-up: with no worker, and for that many more seconds at most."""
        if not asked.done():
            self._turns.release_worker(fetch)
            timer = asked.get_loop().call_later(seconds, _time_out, asked)
            asked.add_done_callback(lambda _: timer.cancel())

    def _judge(self, name: str, addresses: Addresses, fetch: Fetch) -> None:
        """Raises if any address is barred: the name's others are most likely the same machine."""
        has_rules = self.rules.apply(fetch.from_public)
        for address in filter(None, map(parse_ip, addresses)):
            if addresses[0] != name and is_null(address):
                detail = f"The resolver answers {address} for {name}, as a filter does."
                raise error_for(Fault("blocked", detail))
            if has_rules and (objection := self.rules.objection(address, fetch.from_public)):
                raise error_for(objection)


def _time_out(asked: asyncio.Future[Any]) -> None:
    if not asked.done():
        asked.set_exception(TimeoutError())


async def _timed(wait: Awaitable[None]) -> float:
    started = time.monotonic()
    await wait
    return time.monotonic() - started
