"""One attempt, from its permit to its result. Every request to the network goes through here."""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import cached_property, lru_cache
from math import inf
from secrets import token_hex
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from crawlerproj.engine.frontier_service import FetchOwner, FrontierService, Permit
from crawlerproj.frontier.attempts import AttemptResult, Sightings
from crawlerproj.frontier.frontier import ConnectOutlook
from crawlerproj.frontier.quota import QUOTA_MARKS, parse_quota, parse_retry_after
from crawlerproj.model.exits import CrawlError
from crawlerproj.model.fetch import META_KEY, Fetch, Remedy
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import Cause
from crawlerproj.model.statuses import REFUSALS
from crawlerproj.pages.checking import looks_for_walls, wall_in
from crawlerproj.pages.text import header
from crawlerproj.transport.client import Client
from crawlerproj.transport.errors import WANTS_CERTIFICATE, FetchError, NotSent, error_for, fault_of
from crawlerproj.transport.exchange import (
    BodyOptions,
    ConnectionOptions,
    Exchange,
    Sent,
    SlowConnection,
)

if TYPE_CHECKING:
    from crawlerproj.engine.chain_repair import ChainRepair

logger = logging.getLogger(__name__)

SendOwn = Callable[[Request], Awaitable[Response]]

_QUICK_LOOKUP = 0.25  # A slower look-up lends out its slot.
_HELD_RESENDS = 3  # After that many dead connections, libcurl may send again by itself.
_STOOD_STILL = 1.0  # A timeout that is noticed this late shows that the process was suspended.
_QUOTA_MARKS = frozenset(name.encode() for name in QUOTA_MARKS)
_NO_BODY_OPTIONS = BodyOptions()
_spelt = lru_cache(maxsize=1024)(str)


class Attempts:
    """Sends a request once, under the limits, and tells the frontier and the spider how it went.

    `send_own` is for the requests that an attempt needs in turn, for a missing certificate.
    """

    def __init__(
        self, crawler: Crawler, client: Client, handlers: DownloadHandlers, send_own: SendOwn
    ) -> None:
        self._crawler, self._client, self._handlers = crawler, client, handlers
        self._frontier, self._send_own = FrontierService.of(crawler), send_own
        self._reader, spider = ResultReader(crawler), crawler.spider
        report = spider.note_sighting if isinstance(spider, FetchOwner) else lambda _: None
        self._sightings = Sightings(self._frontier.frontier.limits, token_hex(4), report)
        custom = crawler.settings.getdict("DOWNLOAD_HANDLERS")
        self._own_schemes = tuple(f"{name}:" for name in ("http", "https") if name not in custom)
        self._connect_timeout = crawler.settings["CONNECT_TIMEOUT"]

    async def send(
        self, request: Request, body: BodyOptions = _NO_BODY_OPTIONS, is_side_request: bool = False
    ) -> tuple[Response, AttemptResult]:
        """Returns the response and what it showed, or raises the attempt's error.

        A side request, such as a page's beacon or long poll, says nothing of its host's pages.
        """
        fetch: Fetch = request.meta[META_KEY]
        async with self._frontier.permit(fetch) as permit:
            self._sightings.note_start(fetch, permit.granted_at, permit.crowd)
            try:
                if request.url.startswith(self._own_schemes):
                    sent = await self._exchange(request, body, permit)
                else:
                    sent = await self._use_other_handler(request, fetch)
            except CrawlError:
                raise
            except Exception as error:
                sent = Sent(None, error, seconds=permit.seconds_held)
            result = self._result_of(fetch, sent)
            if _shows_the_host(sent, result):
                self._sightings.note_end(fetch, result)
                permit.report(None if is_side_request and result.retry_after is None else result)
        if sent.response is None:
            assert sent.error
            if isinstance(sent.error, FetchError):
                sent.error.remedy = sent.remedy
            try:
                raise sent.error
            finally:
                del sent  # The error's traceback holds this frame, which would make a cycle.
        return sent.response, result

    async def _exchange(self, request: Request, body: BodyOptions, permit: Permit) -> Sent:
        """Looks the host up, sends the request, and makes any connection that must explain it."""
        client, fetch = self._client, request.meta[META_KEY]
        if client.router.resolver.known(fetch.host, is_cache_trusted=not fetch.target.is_look):
            exchange = await client.prepare(request)
        else:
            exchange = await permit.lend_slot_after(_QUICK_LOOKUP, client.prepare(request))
        await permit.wait_until_ready(exchange.route.servers)
        outlook = permit.outlook
        is_decisive = outlook.needs_whole_timeout or self._is_last(request, fetch)
        exchange.connection = self._connection_options(exchange, permit, outlook, is_decisive)
        exchange.body = body
        sent = await client.send(exchange)
        fault, breakage = sent.error and fault_of(sent.error), sent.breakage
        if sent.may_be_proxys:
            await permit.renew()
            if fault := await client.ask_proxy_for_tunnel(exchange):
                return Sent(None, error_for(fault), seconds=sent.seconds)
        elif fault and breakage and breakage.may_lack_issuer and fetch.target.purpose != "issuer":
            if fault := await self._chains.repair(exchange, fault, permit):
                return sent._replace(error=error_for(fault))
            return sent._replace(remedy=fetch.remedy or Remedy())
        elif fault and (is_decisive or not fault.retryable) and _was_cut_off(exchange, sent):
            await permit.renew()
            if await client.wire.connector.is_asked_for_certificate(exchange):
                return sent._replace(error=error_for(WANTS_CERTIFICATE))
        elif fault and _has_stood_still(exchange, sent, fault):
            return sent._replace(error=error_for(fault._replace(cause=Cause.THIS_PROCESS)))
        return sent

    async def _use_other_handler(self, request: Request, fetch: Fetch) -> Sent:
        """A project's own handler makes its connections, so the addresses are judged beforehand."""
        router, started = self._client.router, time.monotonic()
        if request.url.startswith(("http:", "https:")) and router.rules.apply(fetch.from_public):
            await router.judge_if_known(urlparse_cached(request).hostname or "", fetch)
        # Our client cuts a long file off, where other handlers would fail.
        if fetch.target.purpose == "robots":
            request.meta.pop("download_maxsize", None)
        response = await self._handlers.download_request_async(request)
        return Sent(response, seconds=time.monotonic() - started)

    def _is_last(self, request: Request, fetch: Fetch) -> bool:
        meta = request.meta
        if meta.get("dont_retry") or fetch.target.has_one_attempt:
            return True
        retries: int = meta.get("max_retry_times", self._frontier.frontier.limits.retries)
        return fetch.retries >= retries

    def _connection_options(
        self, exchange: Exchange, permit: Permit, outlook: ConnectOutlook, is_decisive: bool
    ) -> ConnectionOptions:
        """Returns how to connect. An attempt is decisive if a row or a host depends on it."""
        fetch = exchange.fetch
        if_slow = None
        if not (outlook.is_proven or (fetch.remedy and fetch.remedy.keeps_slot)):
            if_slow = SlowConnection(permit.lend_slot, permit.take_slot, outlook.is_doubtful)
        is_page = fetch.target.purpose == "page" and not fetch.target.is_direct
        is_spaced = permit.may_lag < inf and fetch.resends < _HELD_RESENDS
        return ConnectionOptions(
            timeout=inf if is_decisive else self._connect_timeout,
            is_fresh=fetch.target.is_look,
            closes=fetch.target.is_look,
            keeps_session=not outlook.is_brief,
            holds_resend=is_spaced or not exchange.may_repeat,
            if_slow=if_slow,
            is_hosts_last=permit.is_hosts_last if is_page else None,
        )

    def _result_of(self, fetch: Fetch, sent: Sent) -> AttemptResult:
        """Returns what the attempt showed, and notes on the fetch what its row will need."""
        fetch.elapsed += sent.seconds
        latency, error = sent.seconds - sent.download_seconds, sent.error
        if sent.response is not None:
            result = self._reader.read(fetch, sent.response, latency)
            fetch.note_sent(result.status)
            fetch.refusals += result.is_refusal
            fetch.remedy, fetch.cert_expires = None, sent.cert_expires
            if sent.remark:
                fetch.note_remark(sent.remark)
            return result
        status = error.status if isinstance(error, FetchError) else None
        fault = fault_of(error) if error else None
        if not isinstance(error, NotSent):
            fetch.note_sent(status)
        addresses = self._client.router.resolver.known(fetch.host)
        address = addresses[0] if addresses else None
        if fault and fault.made_progress:  # The host is serving the file, so it counts as up.
            return AttemptResult(206, None, latency, address=address)
        return AttemptResult(status, fault, latency, address=address, remedy=sent.remedy)

    @cached_property
    def _chains(self) -> "ChainRepair":
        from crawlerproj.engine.chain_repair import ChainRepair

        excludes = getattr(self._crawler.spider, "excludes_url", lambda url: False)
        return ChainRepair(self._client, self._send_own, excludes)


def _was_cut_off(exchange: Exchange, sent: Sent) -> bool:
    """Returns True if a server has ended a TLS connection before any answer."""
    has_no_status = isinstance(sent.error, FetchError) and not sent.error.status
    return bool(exchange.is_https and has_no_status and sent.breakage and sent.breakage.was_cut_off)


def _has_stood_still(exchange: Exchange, sent: Sent, fault: Fault) -> bool:
    is_late = sent.seconds > exchange.timeout + _STOOD_STILL
    return fault.error == "timeout" and is_late and not exchange.body.sink


def _shows_the_host(sent: Sent, result: AttemptResult) -> bool:
    """Returns False if nothing was sent, or the request is about to be sent in another way."""
    if sent.response is not None or (result.status and not result.fault):
        return True
    if result.fault is None or result.fault.cause is Cause.THIS_PROCESS:
        return False
    return not isinstance(sent.error, NotSent) and (sent.remedy is None or sent.remedy.is_guess)


class ResultReader:
    """Reads what a response says about its host, for the frontier and the retry middleware."""

    def __init__(self, crawler: Crawler) -> None:
        self._pausing = REFUSALS | {403} | set(crawler.settings["RETRY_HTTP_CODES"])
        self._looks_for_walls = looks_for_walls(crawler.spider)

    def read(self, fetch: Fetch, response: Response, latency: float = 0) -> AttemptResult:
        status, headers, quota, retry_after = response.status, response.headers, None, None
        address = _spelt(response.ip_address) if response.ip_address else None
        if not _QUOTA_MARKS.isdisjoint(headers):
            named = {name.decode("latin-1"): header(response, name) or "" for name in headers}
            quota = parse_quota(named, time.time())
        if status == 304:
            is_stale = _names_another_etag(fetch, response)
            return AttemptResult(status, None, latency, None, quota, address, is_stale=is_stale)
        if status in self._pausing:
            if self._looks_for_walls and wall_in(response, fetch.chain):
                return AttemptResult(status, None, latency, is_wall=True)
            if value := header(response, b"Retry-After"):
                retry_after = parse_retry_after(value, header(response, b"Date"), time.time())
        return AttemptResult(status, None, latency, retry_after, quota, address)


def _names_another_etag(fetch: Fetch, response: Response) -> bool:
    sent, given = fetch.validators and fetch.validators.etag, header(response, b"Etag")
    return bool(sent and given and sent.removeprefix("W/") != given.removeprefix("W/"))
