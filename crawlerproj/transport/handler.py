"""The download handler for http and https, on libcurl."""

import time
from collections.abc import Callable
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING

import pycurl
from cachetools import TTLCache
from scrapy import Request, signals
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawlerproj.config.components import own_components
from crawlerproj.config.limits import limits_from, socket_budget
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.transport import proxy_faults
from crawlerproj.transport.bodies import Spool
from crawlerproj.transport.errors import NO_ANSWER, error_for
from crawlerproj.transport.exchange import ISSUER_KEY, Exchange, Pacer
from crawlerproj.transport.quirks import KnownQuirks, guess_for_retry, remedy
from crawlerproj.transport.responses import Engine, Responses
from crawlerproj.transport.routes import Router
from crawlerproj.transport.signals import Watcher
from crawlerproj.transport.transfer import Sink, Transfer
from crawlerproj.transport.wire import Wire

if TYPE_CHECKING:
    from crawlerproj.transport.repair import ChainRepair

_IDLE_CONNECTIONS = 400  # each one over TLS holds some 50 KB
_MOST_RESENDS = 3
_MOST_TRIES = 8
_REACHED_FOR = 30


class CurlDownloadHandler(BaseDownloadHandler):
    """Sends one request and gives its response, or raises a `FetchError`.

    Where libcurl fails and a browser would not, it tries again in the way that the server needs.
    Such a second try waits for its turn like any request, and is none of the URL's attempts.
    """

    def __init__(self, crawler: Crawler, pacer: Pacer, engine: Engine) -> None:
        super().__init__(crawler)
        settings, self._pacer, self._engine = crawler.settings, pacer, engine
        self._timeout, self._max_size = settings["DOWNLOAD_TIMEOUT"], settings["DOWNLOAD_MAXSIZE"]
        self._decompresses = settings.getbool("COMPRESSION_ENABLED")
        connections = min(socket_budget(), limits_from(settings).concurrency + _IDLE_CONNECTIONS)
        self.router = Router(settings, connections, pacer)
        self._wire = Wire(settings, self.router.rules, connections, pacer)
        self.headers = self._wire.headers
        self._has_users_components = any(
            setting != "ITEM_PIPELINES" for setting, _ in own_components(settings)
        )
        self._responses, self._quirks = Responses(crawler, engine), KnownQuirks()
        self._reached_by_proxy: TTLCache[str, bool] = TTLCache(4096, _REACHED_FOR)
        self._spool = Spool()
        self._spare: list[Transfer] = []
        self.sink_for: Callable[[Request], Sink | None] | None = None  # when bodies are saved

    async def download_request(self, request: Request) -> Response:
        fetch: Fetch = request.meta[META_KEY]
        timeout = request.meta.get("download_timeout") or self._timeout
        started = time.monotonic()
        try:
            route = await self.router.route(request, fetch, timeout)
            started += route.waited
        finally:
            spent = time.monotonic() - started
            fetch.add_elapsed(spent)
        spare, is_open = self._spare, self._pacer.is_open(fetch)
        transfer = spare.pop() if spare else Transfer(self._wire.fixed_options, self._spool)
        quirks = self._quirks.of(fetch.origin)
        is_seen = self._has_users_components or fetch.target.purpose == "request"
        exchange = Exchange(
            request, fetch, transfer, route, quirks, timeout, spent, is_open, is_seen
        )
        try:
            await self._try_until_settled(exchange)
            if route.proxy and exchange.is_relayed and not exchange.is_ordinary:
                await self._check_who_answered(exchange)
            return await self._responses.build(exchange)
        finally:
            transfer.release()
            if "bindaddress" in request.meta:  # a handle cannot be unbound
                transfer.curl.close()
            else:
                spare.append(transfer)

    async def close(self) -> None:
        self.router.resolver.close()
        await self._wire.close()
        while self._spare:
            self._spare.pop().curl.close()
        self._spool.close()

    async def _try_until_settled(self, exchange: Exchange) -> None:
        fetch, transfer, known = exchange.fetch, exchange.transfer, exchange.quirks
        if fetch.retries:
            exchange.quirks = self._quirks.guesses.pop(fetch.url, known)
        may_lag = self._pacer.may_lag(fetch)
        # After a slow look-up, all the requests that waited for it would leave together.
        needs_turn = exchange.spent + exchange.route.waited > may_lag
        self._wire.connecting.plan(exchange)
        first_failure = None
        for tries in range(_MOST_TRIES):
            if needs_turn and exchange.is_paced:
                await self._pacer.turn_again(fetch)
            spent = exchange.spent
            is_spaced = may_lag < inf and tries < _MOST_RESENDS
            await self._send(exchange, holds=is_spaced or not exchange.may_repeat)
            if transfer.lacked_worker:
                exchange.may_release_worker, exchange.spent = False, spent
                await self._pacer.wait_for_worker(fetch)
                needs_turn = may_lag < inf
                continue
            needs_turn = True
            if transfer.was_held_back:
                transfer.fault = NO_ANSWER
                if exchange.may_repeat:
                    continue
            if not transfer.breakage:
                break
            if transfer.has_reached_server:
                first_failure = first_failure or error_for(transfer.failure, transfer.status)
            if not await self._adapt(exchange):
                break
        if exchange.quirks is known:
            return
        if transfer.status and transfer.has_whole_head:
            self._quirks.confirm(fetch.origin, exchange.quirks)
        elif first_failure and not transfer.error:  # the other way was no better
            raise first_failure

    async def _send(self, exchange: Exchange, holds: bool) -> None:
        request, fetch, transfer = exchange.request, exchange.fetch, exchange.transfer
        max_size = request.meta.get("download_maxsize", self._max_size)
        transfer.reset(max_size, decodes=self._decompresses or not exchange.is_ordinary)
        if self.sink_for:
            transfer.sink = self.sink_for(request)
        is_heard = self._engine.has_receivers
        if is_heard(signals.bytes_received) or is_heard(signals.headers_received):
            transfer.watcher = Watcher(self.crawler, request, transfer)
        follows_silence = bool(fetch.retries and exchange.quirks.pool)
        lacks_leaf = exchange.wants_certificate and not self._responses.leaves.knows(fetch.origin)
        started = time.monotonic()
        try:
            await self._wire.send(exchange, follows_silence or lacks_leaf, holds)
        finally:
            spent = time.monotonic() - started
            exchange.spent += spent
            fetch.add_elapsed(spent)

    async def _adapt(self, exchange: Exchange) -> bool:
        """Learns from a failed try. True if the exchange is now set up for a second one."""
        fetch, transfer, quirks = exchange.fetch, exchange.transfer, exchange.quirks
        breakage = transfer.breakage
        assert breakage
        if breakage.code == pycurl.E_OPERATION_TIMEDOUT:
            if transfer.has_reached_server and not transfer.is_flowing:
                self._quirks.retire_connections(fetch.origin, quirks.pool)
            return False
        if breakage.may_lack_issuer and ISSUER_KEY not in exchange.request.meta:
            if fault := await self._chains.repair(exchange, transfer.failure):
                transfer.fault = fault
                return False
            exchange.quirks = quirks._replace(chain=self._quirks.of(fetch.origin).chain)
            return True
        if (transfer.status or 0) >= 300 and transfer.has_whole_head and not transfer.sink:
            return False  # the status is all that counts
        better = remedy(quirks, breakage)
        if better and (exchange.may_repeat or not transfer.has_reached_server):
            exchange.quirks = better
            return True
        if guess := better or guess_for_retry(quirks, breakage, exchange.is_https):
            self._quirks.guesses[fetch.url] = guess
        return False

    async def _check_who_answered(self, exchange: Exchange) -> None:
        """Raises if the answer is the proxy's own. If it does not say, a tunnel is the test."""
        origin, transfer = exchange.fetch.origin, exchange.transfer
        status = transfer.status
        if status is None:
            return
        fault = proxy_faults.own_page_fault(status, transfer.headers)
        if status not in proxy_faults.GATEWAY_STATUSES:
            self._reached_by_proxy[origin] = True
        elif fault is None and origin not in self._reached_by_proxy:
            if exchange.is_paced:
                await self._pacer.turn_again(exchange.fetch)
            status = await self._wire.connector.tunnel_status(exchange)
            if status in proxy_faults.GATEWAY_STATUSES:
                fault = proxy_faults.refusal(status)
            else:
                self._reached_by_proxy[origin] = True
        if fault:
            raise error_for(fault)

    @cached_property
    def _chains(self) -> "ChainRepair":
        from crawlerproj.transport.repair import ChainRepair

        excludes = getattr(self.crawler.spider, "excludes_url", lambda url: False)
        return ChainRepair(self._wire, self._quirks, self._pacer, self.download_request, excludes)
