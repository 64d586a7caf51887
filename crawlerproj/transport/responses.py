"""From a finished transfer to Scrapy's response, or to the error that stands for it."""

import asyncio
import logging
import time
from functools import lru_cache
from typing import Any, Protocol

import pycurl
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Response
from scrapy.responsetypes import responsetypes

from crawlerproj.model.fetch import ORIGINAL_ENCODING
from crawlerproj.model.networks import IP, parse_ip
from crawlerproj.model.outcomes import Fault
from crawlerproj.transport.errors import error_for
from crawlerproj.transport.exchange import Exchange
from crawlerproj.transport.tls import Leaves, expiry_of
from crawlerproj.transport.transfer import Transfer

logger = logging.getLogger(__name__)

# On a request: its row needs nothing from the body of a file that is no page.
STATUS_SUFFICES_KEY = "crawlerproj_status_suffices"

# Seconds that say nothing of the host's load: a download ran, or a body waited for the spider.
WAITED_KEY = "crawlerproj_waited"

_LARGE = 128 * 1024
_CUT_HEAD = Fault("protocol", "The server hung up in the middle of its headers.", True)
_MISSING_INTERMEDIATE = (
    "{} does not send its intermediate certificate. Browsers fetch it, but other clients fail."
)


class Engine(Protocol):
    def has_receivers(self, signal: object) -> bool: ...

    def is_scraper_full(self) -> bool: ...


class Responses:
    """Judges whether what came is an answer, and builds the response."""

    def __init__(self, crawler: Crawler, engine: Engine) -> None:
        self._stats, self._engine, settings = crawler.stats, engine, crawler.settings
        self._dataloss_fails = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self._warn_size = settings.getint("DOWNLOAD_WARNSIZE")
        self.leaves = Leaves()
        self._loading = asyncio.Lock()

    async def build(self, exchange: Exchange) -> Response:
        request, transfer = exchange.request, exchange.transfer
        status, flags = self._judge(exchange)
        is_download = transfer.sink is not None or "truncated" in flags
        if transfer.sink:
            await transfer.finish_sink(status)
        if is_download and transfer.received:
            request.meta[WAITED_KEY] = time.monotonic() - transfer.first_piece_at
        if self._must_wait(transfer) and not exchange.fetch.target.is_direct:
            started = time.monotonic()
            await self._wait_for_room()
            request.meta[WAITED_KEY] = request.meta.get(WAITED_KEY, 0) + time.monotonic() - started
        body, headers = transfer.body.read(), transfer.headers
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
        if isinstance(stop := transfer.error, StopDownload) and stop.fail:
            stop.response = response
            raise stop
        return response

    def _judge(self, exchange: Exchange) -> tuple[int, list[str]]:
        """The status and the flags of the response. Raises if there is none."""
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
            raise error_for(fault, status)
        if transfer.truncated:
            flags.append("truncated")
        if not fault or status >= 300:  # the body of a redirect or an error page changes nothing
            return status, flags
        if fault.error == "timeout" and _status_suffices(exchange) and _is_live_file(transfer):
            return status, [*flags, "truncated"]
        if fault.error != "protocol" or meta.get("download_fail_on_dataloss", self._dataloss_fails):
            raise error_for(fault, status)
        return status, [*flags, "dataloss"]

    def _note_measures(self, exchange: Exchange, response: Response) -> None:
        meta, fetch, transfer = exchange.request.meta, exchange.fetch, exchange.transfer
        self._stats.inc_value("downloader/request_bytes", transfer.request_size)
        meta["download_latency"] = transfer.latency
        if exchange.quirks.chain:
            fetch.note_remark(_MISSING_INTERMEDIATE.format(fetch.host))
        if exchange.wants_certificate:
            leaf = self.leaves.latest(fetch.origin, transfer.certificates)
            if exchange.is_seen_by_user:
                response.certificate = leaf and _as_twisted_has_it(leaf)
            if "wants_certificate" in meta:
                meta["cert_expires"] = leaf and expiry_of(leaf)
        if 0 < (limit := meta.get("download_warnsize", self._warn_size)) < len(response.body):
            logger.warning("%s is larger than the download warn size (%d).", fetch.url, limit)

    def _must_wait(self, transfer: Transfer) -> bool:
        """A body that waits here counts against the spool's memory, so later ones go to disk."""
        if transfer.body.is_on_disk:
            return True
        return transfer.body.in_memory >= _LARGE and self._engine.is_scraper_full()

    async def _wait_for_room(self) -> None:
        """Bodies come off the disk one at a time, as fast as the spider is done with them."""
        async with self._loading:
            await asyncio.sleep(0.002)  # for the last one to reach the spider
            while self._engine.is_scraper_full():
                await asyncio.sleep(0.01)


def _peer(exchange: Exchange) -> IP | None:
    if exchange.route.proxy:
        return exchange.fetch.address_behind_proxy if exchange.route.connect_to else None
    transfer = exchange.transfer
    return parse_ip(transfer.peer or transfer.curl.getinfo(pycurl.PRIMARY_IP))


def _status_suffices(exchange: Exchange) -> bool:
    fetch = exchange.fetch
    is_read = fetch.wants_text or fetch.target.purpose == "sitemap"
    return STATUS_SUFFICES_KEY in exchange.request.meta and not is_read


def _is_live_file(transfer: Transfer) -> bool:
    """Whether it is a download or a stream that a browser would go on receiving."""
    kind = (transfer.headers.get(b"Content-Type") or b"").lower()
    if kind.startswith(b"text/event-stream"):  # silence is its normal state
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
