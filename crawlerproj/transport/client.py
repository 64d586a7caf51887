"""The client for http and https, on libcurl. It knows nothing of limits, queues or retries."""

import time

import pycurl
from cachetools import TTLCache
from scrapy import Request, signals
from scrapy.crawler import Crawler

from crawlerproj.config.components import own_components
from crawlerproj.config.limits import limits_from, socket_budget
from crawlerproj.model.fetch import META_KEY, Fetch, Remedy
from crawlerproj.model.outcomes import Fault
from crawlerproj.transport import proxies
from crawlerproj.transport.bodies import Spool
from crawlerproj.transport.errors import NO_ANSWER, error_for
from crawlerproj.transport.exchange import Exchange, Sent
from crawlerproj.transport.quirks import KnownQuirks, remedy_for, with_remedy
from crawlerproj.transport.responses import Engine, Responses, Watcher
from crawlerproj.transport.routes import Router
from crawlerproj.transport.transfer import Transfer
from crawlerproj.transport.wire import Wire

_IDLE_CONNECTIONS = 400  # Each one over TLS holds some 50 KB.
_REACHED_FOR = 30


class Client:
    """`prepare` finds a request's route, and `send` sends it once.

    Where libcurl fails and a browser would not, the result names a remedy for another try.
    """

    def __init__(self, crawler: Crawler, engine: Engine) -> None:
        settings, self._crawler, self._engine = crawler.settings, crawler, engine
        self._timeout, self._max_size = settings["DOWNLOAD_TIMEOUT"], settings["DOWNLOAD_MAXSIZE"]
        self._decompresses = settings.getbool("COMPRESSION_ENABLED")
        connections = min(socket_budget(), limits_from(settings).concurrency + _IDLE_CONNECTIONS)
        self.router, self.quirks = Router(settings, connections), KnownQuirks()
        self.wire = Wire(settings, self.router.rules, connections)
        self.headers = self.wire.headers
        self._has_users_components = any(
            setting != "ITEM_PIPELINES" for setting, _ in own_components(settings)
        )
        self._responses = Responses(crawler, engine)
        self._reached_by_proxy: TTLCache[str, bool] = TTLCache(4096, _REACHED_FOR)
        self._spool = Spool()
        self._spare: list[Transfer] = []

    async def prepare(self, request: Request) -> Exchange:
        """Looks up and judges the request's peer. Raises a `FetchError` if it cannot go there."""
        fetch: Fetch = request.meta[META_KEY]
        timeout = request.meta.get("download_timeout") or self._timeout
        route = await self.router.route(request, fetch, timeout)
        quirks = with_remedy(self.quirks.of(fetch.origin), fetch.remedy)
        is_seen = self._has_users_components or fetch.target.purpose == "request"
        return Exchange(request, fetch, route, quirks, timeout, is_seen)

    async def send(self, exchange: Exchange) -> Sent:
        transfer = self._spare.pop() if self._spare else self._new_transfer()
        exchange.transfer, started = transfer, time.monotonic()
        try:
            await self._transmit(exchange)
            seconds = exchange.route.seconds + time.monotonic() - started
            remedy = self._learn_from(exchange)
            try:
                sent = await self._result_of(exchange, remedy)
            except Exception as error:
                flowed = transfer.last_piece_at - transfer.first_piece_at if transfer.sink else 0
                return Sent(None, error, remedy, seconds, flowed, breakage=transfer.breakage)
            return sent._replace(seconds=seconds)
        finally:
            transfer.release()
            if "bindaddress" in exchange.request.meta:  # A handle cannot be unbound.
                transfer.curl.close()
            else:
                self._spare.append(transfer)

    async def ask_proxy_for_tunnel(self, exchange: Exchange) -> Fault | None:
        """Returns a fault if the proxy cannot reach the host, and so made the error page itself."""
        status = await self.wire.connector.tunnel_status(exchange)
        if status in proxies.GATEWAY_STATUSES:
            return proxies.refusal(status)
        self._reached_by_proxy[exchange.fetch.origin] = True
        return None

    async def close(self) -> None:
        self.router.resolver.close()
        await self.wire.close()
        while self._spare:
            self._spare.pop().curl.close()
        self._spool.close()

    def _new_transfer(self) -> Transfer:
        return Transfer(self.wire.fixed_options, self._spool)

    async def _transmit(self, exchange: Exchange) -> None:
        request, fetch, transfer = exchange.request, exchange.fetch, exchange.transfer
        max_size = request.meta.get("download_maxsize", self._max_size)
        transfer.reset(max_size, decodes=self._decompresses or not exchange.is_ordinary)
        transfer.sink = exchange.body.sink
        if transfer.sink:
            transfer.sink.prepare()
        is_heard = self._engine.has_receivers
        if is_heard(signals.bytes_received) or is_heard(signals.headers_received):
            transfer.watcher = Watcher(self._crawler, request, transfer)
        follows_silence = bool(fetch.retries and exchange.quirks.pool)
        lacks_leaf = exchange.wants_certificate and not self._responses.leaves.knows(fetch.origin)
        await self.wire.send(
            exchange, exchange.connection.is_fresh or follows_silence or lacks_leaf
        )
        if transfer.was_held_back:
            transfer.fault = NO_ANSWER

    def _learn_from(self, exchange: Exchange) -> Remedy | None:
        """Remembers what the origin needs. Returns how another try would differ, if it would."""
        fetch, transfer, breakage = exchange.fetch, exchange.transfer, exchange.transfer.breakage
        if transfer.was_held_back:
            if not (transfer.was_refused_slot or exchange.may_repeat):
                return None
            earlier = fetch.remedy or Remedy()
            keeps_slot = earlier.keeps_slot or transfer.was_refused_slot
            return earlier._replace(keeps_slot=keeps_slot, is_guess=False)
        if fetch.remedy and transfer.status and transfer.has_whole_head:
            self.quirks.confirm(fetch.origin, exchange.quirks)
        if not breakage:
            return None
        if breakage.code == pycurl.E_OPERATION_TIMEDOUT:
            if transfer.has_reached_server and not transfer.is_flowing:
                self.quirks.retire_connections(fetch.origin, exchange.quirks.pool)
            return None
        if (transfer.status or 0) >= 300 and transfer.has_whole_head and not transfer.sink:
            return None  # The status is all that counts.
        remedy = remedy_for(exchange.quirks, breakage, exchange.is_https)
        if remedy is None or remedy.is_guess or not transfer.has_reached_server:
            return remedy
        if not exchange.may_repeat:
            return remedy._replace(is_guess=True)
        first_fault = fetch.remedy and fetch.remedy.first_fault
        return remedy._replace(first_fault=first_fault or transfer.fault)

    async def _result_of(self, exchange: Exchange, remedy: Remedy | None) -> Sent:
        """Returns the result that has the response. Raises if there is none."""
        transfer, tried = exchange.transfer, exchange.fetch.remedy
        status = transfer.status
        if remedy and not remedy.is_guess:
            raise error_for(transfer.failure, status)
        if (
            tried
            and tried.first_fault
            and not (transfer.error or (status and transfer.has_whole_head))
        ):
            raise error_for(tried.first_fault)  # The other way was no better.
        if not (status and exchange.is_relayed) or exchange.is_ordinary:
            return await self._responses.build(exchange)
        if fault := proxies.own_page_fault(status, transfer.headers):
            raise error_for(fault)
        if status not in proxies.GATEWAY_STATUSES:
            self._reached_by_proxy[exchange.fetch.origin] = True
        sent = await self._responses.build(exchange)
        return sent._replace(may_be_proxys=exchange.fetch.origin not in self._reached_by_proxy)
