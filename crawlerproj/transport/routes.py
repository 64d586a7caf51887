"""Where a request may connect: its proxy or its addresses, after the network rules."""

import asyncio
import time
from collections.abc import Awaitable, Mapping
from ipaddress import ip_network
from typing import Any, NamedTuple, Protocol

from scrapy import Request
from scrapy.settings import BaseSettings

from crawlerproj.config.hosts import StandIns
from crawlerproj.config.limits import limits_from
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.networks import NetworkRules, parse_ip
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import endpoint
from crawlerproj.transport.errors import LookupFailed, TimedOut, error_for, timeout_fault
from crawlerproj.transport.proxies import Proxies, Proxy, parse_proxy
from crawlerproj.transport.resolver import Addresses, Pins, Resolver

_QUICK_LOOKUP = 0.25  # a slower one holds no worker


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
    behind_proxy: Addresses | None = None  # the server's, if we happen to know them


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
        connect_to, behind_proxy = self._stand_ins.of(*own), None
        if proxy:
            behind_proxy = await self._judge_behind_proxy((connect_to or own)[0], fetch, timeout)
        addresses, waited = self.resolver.known(name), 0.0
        if addresses is None:
            try:
                addresses, waited = await self._look_up(name, fetch, timeout)
            except LookupFailed:
                if not proxy:
                    raise
                fault = Fault("connect", f"The proxy {name} has no address.", True)
                raise error_for(fault) from None
        if not proxy and self.rules.apply(fetch.from_public):
            self._judge(addresses, fetch)
        if not proxy and (shared := next(filter(self._turns.is_server_paced, addresses), None)):
            waited += await _timed(self._turns.wait_for_server(fetch, shared))
        is_literal = addresses[0] == name
        pins = None if is_literal else self._pins.entries(name, port, addresses)
        return Route(proxy, pins, waited, connect_to, behind_proxy)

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

    def _judge(self, addresses: Addresses, fetch: Fetch) -> None:
        """One barred address bars the name: its others are most likely the same machine."""
        for address in filter(None, map(parse_ip, addresses)):
            if objection := self.rules.objection(address, fetch.from_public):
                raise error_for(objection)

    async def _judge_behind_proxy(
        self, name: str, fetch: Fetch, timeout: float
    ) -> Addresses | None:
        """The proxy resolves the name, so we look it up only if some network is blocked."""
        addresses = self.resolver.known(name)
        if addresses is None and self.rules.blocked:
            try:
                addresses, _ = await self._look_up(name, fetch, timeout)
            except LookupFailed:
                return None
        if addresses:
            self._judge(addresses, fetch)
        return addresses


def _time_out(asked: asyncio.Future[Any]) -> None:
    if not asked.done():
        asked.set_exception(TimeoutError())


async def _timed(wait: Awaitable[None]) -> float:
    started = time.monotonic()
    await wait
    return time.monotonic() - started
