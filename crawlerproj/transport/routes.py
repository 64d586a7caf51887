"""Where a request may connect: its proxy or its addresses, after the network rules."""

import asyncio
import time
from collections.abc import Mapping
from ipaddress import ip_network
from typing import Any, NamedTuple

from cachetools import TTLCache
from scrapy import Request
from scrapy.settings import BaseSettings

from crawlerproj.config.hosts import StandIns
from crawlerproj.config.limits import limits_from
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.networks import NetworkRules, is_null, is_public, parse_ip
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import Cause
from crawlerproj.model.urls import endpoint
from crawlerproj.transport.errors import LookupFailed, TimedOut, error_for, timeout_fault
from crawlerproj.transport.proxies import Proxies, Proxy, parse_proxy
from crawlerproj.transport.resolver import Addresses, LookupResult, Pins, Resolver, is_no_such_name

# Behind a proxy this machine may have no working resolver, and the request goes ahead without it.
_OPTIONAL_LOOKUP_TIME = 6  # The system sends a lost query again after five seconds.
_MOST_SILENCES = 3
_UNRESOLVED_FOR = 300


class LookupTimedOut(TimedOut): ...


class Route(NamedTuple):
    proxy: Proxy | None
    pins: list[str] | None  # CURLOPT_RESOLVE gets these. A peer that is an address needs none.
    servers: Addresses = ()  # The request may reach these. Behind a proxy they are unknown.
    seconds: float = 0  # The look-up took this much of the request's time.
    connect_to: tuple[str, int] | None = None  # This replaces the URL's own name and port.


class Router:
    """Finds a request's peer, and applies the network rules to it."""

    def __init__(self, settings: BaseSettings, connections: int) -> None:
        self.rules = NetworkRules(
            tuple(map(ip_network, settings["BLOCKED_NETWORKS"])),
            settings["ALLOW_PRIVATE_REDIRECTS"],
        )
        self._proxies = Proxies(settings.getbool("HTTPPROXY_ENABLED"))
        self._stand_ins = StandIns(settings)
        limits = limits_from(settings)
        self.resolver = Resolver(2 * limits.concurrency + 16)
        self._pins = Pins(2 * connections + limits.off_wire)
        self._unresolved: TTLCache[str, bool] = TTLCache(4096, _UNRESOLVED_FOR)
        self._silences = 0  # This counts the optional look-ups in a row that had no answer.

    def peer_of(self, origin: str, meta: Mapping[str, Any] = {}) -> tuple[Proxy | None, str, int]:
        """Returns the proxy if there is one, and the name and port to connect to."""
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
        connect_to, seconds = self._stand_ins.of(*own), 0.0
        if proxy:
            await self.judge_if_known((connect_to or own)[0], fetch)
        addresses = self.resolver.known(name, is_cache_trusted=not fetch.target.is_look)
        if addresses is None:
            try:
                addresses, seconds = await self._look_up(name, fetch, timeout)
            except LookupFailed:
                if not proxy:
                    raise
                fault = Fault(
                    "connect", f"The proxy {name} has no address.", True, cause=Cause.PROXY
                )
                raise error_for(fault) from None
        if not proxy:
            self._judge(name, addresses, fetch)
        is_literal = addresses[0] == name
        pins = None if is_literal else self._pins.entries(name, port, addresses)
        return Route(proxy, pins, () if proxy else addresses, seconds, connect_to)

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
        if addresses:
            self._judge(name, addresses, fetch)
            known = list(filter(None, map(parse_ip, addresses)))
            fetch.address_behind_proxy = max(known, key=is_public, default=None)

    async def _look_up(self, name: str, fetch: Fetch, timeout: float) -> tuple[Addresses, float]:
        """Returns the addresses, and the seconds that the look-up took once it could start."""
        resolver, refetch = self.resolver, fetch.target.refetch
        await resolver.wait_for_thread(name)
        started = time.monotonic()
        answer = await _within(resolver.ask(name), name, timeout)
        if refetch is None or refetch.reason != "look":
            return resolver.addresses_in(answer, name), time.monotonic() - started
        # A cache goes on answering for the names that it knows when the resolver behind it fails.
        if refetch.signature.detail == Cause.RESOLVER and not isinstance(answer, Exception):
            made_up = await _within(resolver.ask_below(name), name, timeout)
            if isinstance(made_up, Exception) and not is_no_such_name(made_up):
                answer = made_up
        return resolver.addresses_in(
            answer, name, is_cache_trusted=False
        ), time.monotonic() - started

    def _judge(self, name: str, addresses: Addresses, fetch: Fetch) -> None:
        """Raises if any address is barred: the name's others are most likely the same machine."""
        has_rules = self.rules.apply(fetch.from_public)
        for address in filter(None, map(parse_ip, addresses)):
            if addresses[0] != name and is_null(address):
                detail = f"The resolver answers {address} for {name}, as a filter does."
                raise error_for(Fault("blocked", detail))
            if has_rules and (objection := self.rules.objection(address, fetch.from_public)):
                raise error_for(objection)


async def _within(asked: asyncio.Future[LookupResult], name: str, seconds: float) -> LookupResult:
    try:
        async with asyncio.timeout(seconds):
            return await asked
    except TimeoutError:
        fault = timeout_fault(f"while looking up {name}", seconds, cause=Cause.RESOLVER)
        raise LookupTimedOut(fault) from None
