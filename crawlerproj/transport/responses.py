"""From a finished transfer to Scrapy's response, or to the error that stands for it."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol

import pycurl
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Response
from scrapy.responsetypes import responsetypes
from twisted.python.failure import Failure

from crawlerproj.model.fetch import ORIGINAL_ENCODING
from crawlerproj.model.networks import IP, parse_ip
from crawlerproj.model.outcomes import Fault
from crawlerproj.transport.errors import error_for
from crawlerproj.transport.exchange import Exchange, Sent
from crawlerproj.transport.tls import Leaves, expiry_of
from crawlerproj.transport.transfer import Transfer

logger = logging.getLogger(__name__)

_LARGE = 128 * 1024
_CUT_HEAD = Fault("protocol", "The server hung up in the middle of its headers.", True)
_MISSING_INTERMEDIATE = (
    "{} does not send its intermediate certificate. Browsers fetch it, but other clients fail."
)


class Engine(Protocol):
    has_receivers: Callable[[object], bool]  # It is given a signal.

    def is_scraper_full(self) -> bool: ...


class Responses:
    """Judges whether what came is an answer, and builds the response."""

    def __init__(self, crawler: Crawler, engine: Engine) -> None:
        self._stats, self._engine, settings = crawler.stats, engine, crawler.settings
        self._dataloss_fails = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self._warn_size = settings.getint("DOWNLOAD_WARNSIZE")
        self.leaves = Leaves()
        self._loading = asyncio.Lock()

    async def build(self, exchange: Exchange) -> Sent:
        """Returns the result that has the response. Raises if there is none."""
        request, transfer = exchange.request, exchange.transfer
        status, flags = self._judge(exchange)
        is_download = transfer.received and (transfer.sink is not None or "truncated" in flags)
        download_seconds = time.monotonic() - transfer.first_piece_at if is_download else 0
        is_saved = transfer.sink and "download_stopped" not in flags
        whole = await transfer.finish_sink(status) if is_saved else None
        if self._must_wait(transfer) and not exchange.fetch.target.is_direct:
            await self._wait_for_room()
        body, headers = transfer.body.read(), transfer.headers
        if whole:
            status, headers, body = 200, whole.headers, whole.body
            flags = ["truncated"] if whole.is_truncated else []
        kind = _response_class(dict.get(headers, b"Content-Type", (b"",))[-1])
        if kind is Response:
            kind = responsetypes.from_args(headers=headers, url=request.url, body=body)
        response = kind(request.url, status, body=body, flags=flags)
        response.headers = headers
        if b"Content-Encoding" in headers and transfer.is_decoded:
            # A middleware that still saw the header would decode the body again.
            headers.setlist(ORIGINAL_ENCODING, headers.getlist(b"Content-Encoding"))
            del headers[b"Content-Encoding"]
        response.protocol = transfer.status_line.partition(b" ")[0].decode("latin-1")
        response.ip_address = _peer(exchange)
        self._note_measures(exchange, response)
        expires = self._note_certificate(exchange, response) if exchange.wants_certificate else None
        if isinstance(stop := transfer.error, StopDownload) and stop.fail:
            stop.response = response
            raise stop
        remark = (
            _MISSING_INTERMEDIATE.format(exchange.fetch.host) if exchange.quirks.chain else None
        )
        return Sent(response, None, None, 0, download_seconds, expires, remark)

    def _judge(self, exchange: Exchange) -> tuple[int, list[str]]:
        """Returns the status and the flags of the response. Raises if there is none."""
        transfer, meta = exchange.transfer, exchange.request.meta
        status, fault, flags = transfer.status, transfer.fault, []
        if transfer.watcher and status and not transfer.received:
            transfer.watch(b"")
        if isinstance(transfer.error, StopDownload):
            flags.append("download_stopped")
        elif transfer.error:
            raise transfer.error
        if status is None or not transfer.has_whole_head:
            raise error_for(fault or _CUT_HEAD, status)
        if transfer.sink and fault and (status < 300 or transfer.received):
            is_continuation = transfer.sink.is_continuation
            raise error_for(transfer.sink.interrupt(fault), 200 if is_continuation else status)
        if transfer.truncated:
            flags.append("truncated")
        if not fault or status >= 300:  # The body of a redirect or an error page changes nothing.
            return status, flags
        if fault.error == "timeout" and exchange.body.status_suffices and _is_live_file(transfer):
            return status, [*flags, "truncated"]
        if fault.error != "protocol" or meta.get("download_fail_on_dataloss", self._dataloss_fails):
            raise error_for(fault, status)
        return status, [*flags, "dataloss"]

    def _note_measures(self, exchange: Exchange, response: Response) -> None:
        meta, fetch, transfer = exchange.request.meta, exchange.fetch, exchange.transfer
        self._stats.inc_value("downloader/request_bytes", transfer.request_size)
        meta["download_latency"] = transfer.latency
        if 0 < (limit := meta.get("download_warnsize", self._warn_size)) < len(response.body):
            logger.warning("%s is larger than the download warn size (%d).", fetch.url, limit)

    def _note_certificate(self, exchange: Exchange, response: Response) -> str | None:
        """Gives the response its certificate if a user may read it, and returns when that ends."""
        leaf = self.leaves.latest(exchange.fetch.origin, exchange.transfer.certificates)
        if leaf and exchange.is_seen_by_user:
            response.certificate = _as_twisted_has_it(leaf)
        return expiry_of(leaf) if leaf and exchange.body.wants_expiry else None

    def _must_wait(self, transfer: Transfer) -> bool:
        """Returns True if a large body must wait for the spider. Later ones then go to disk."""
        if transfer.body.is_on_disk:
            return True
        return transfer.body.in_memory >= _LARGE and self._engine.is_scraper_full()

    async def _wait_for_room(self) -> None:
        """Lets bodies come off the disk one at a time, as fast as the spider is done with them."""
        async with self._loading:
            await asyncio.sleep(0.002)  # This lets the last response reach the spider.
            while self._engine.is_scraper_full():
                await asyncio.sleep(0.01)


class Watcher:
    """Sends `headers_received` and `bytes_received`. Raises StopDownload if a receiver does."""

    def __init__(self, crawler: Crawler, request: Request, transfer: Transfer) -> None:
        self._crawler, self._request, self._transfer = crawler, request, transfer
        self._has_begun = False

    def __call__(self, data: bytes) -> None:
        if not self._has_begun:
            self._has_begun = True
            headers = self._transfer.headers
            length = headers.get(b"Content-Length") or b""
            size = int(length) if length.isdigit() else None
            self._send(signals.headers_received, headers=headers, body_length=size)
        if data:
            self._send(signals.bytes_received, data=data)

    def _send(self, signal: object, **details: Any) -> None:
        for _, result in self._crawler.signals.send_catch_log(
            signal, request=self._request, spider=self._crawler.spider, **details
        ):
            if isinstance(result, Failure) and isinstance(result.value, StopDownload):
                raise result.value


def _peer(exchange: Exchange) -> IP | None:
    if exchange.route.proxy:
        return exchange.fetch.address_behind_proxy if exchange.route.connect_to else None
    transfer = exchange.transfer
    return parse_ip(transfer.peer or transfer.curl.getinfo(pycurl.PRIMARY_IP))


def _is_live_file(transfer: Transfer) -> bool:
    """Returns True for a download or a stream that a browser would go on receiving."""
    kind = (transfer.headers.get(b"Content-Type") or b"").lower()
    if kind.startswith(b"text/event-stream"):  # Silence is its normal state.
        return True
    is_page = b"html" in kind if kind else transfer.body.read().lstrip().startswith(b"<")
    return transfer.is_flowing and not is_page


@lru_cache(maxsize=256)
def _response_class(content_type: bytes) -> type[Response]:
    return responsetypes.from_content_type(content_type) if content_type else Response


@lru_cache(maxsize=256)
def _as_twisted_has_it(pem: bytes) -> Any:
    from twisted.internet.ssl import Certificate

    return Certificate.loadPEM(pem)
