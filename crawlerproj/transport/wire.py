"""One try of one request: its options, its time, and what came of it."""

import asyncio
import re
import time
from collections.abc import Awaitable
from typing import cast

import pycurl
from scrapy.settings import BaseSettings

from crawlerproj.config.limits import socket_budget
from crawlerproj.model.networks import NetworkRules, parse_ip
from crawlerproj.model.outcomes import Fault
from crawlerproj.transport import errors, proxy_faults, tolerant
from crawlerproj.transport.connecting import Connecting
from crawlerproj.transport.connector import Connector
from crawlerproj.transport.curl_options import bind_options, milliseconds, way_options
from crawlerproj.transport.exchange import Exchange, Pacer
from crawlerproj.transport.headers import RequestHeaders
from crawlerproj.transport.multi import new_multi
from crawlerproj.transport.quirks import Breakage
from crawlerproj.transport.tls import TlsPolicy

_BUFFER, _SAVING_BUFFER = 64 * 1024, 512 * 1024
_HTTP2 = pycurl.CURL_HTTP_VERSION_2_0
_NO_NOTICE = re.compile("close_notify|unexpected eof")


class Wire:
    """Sends a request once. The answer, or the fault, is left in the exchange's transfer."""

    def __init__(
        self, settings: BaseSettings, rules: NetworkRules, connections: int, pacer: Pacer
    ) -> None:
        self.connecting = Connecting(settings, pacer)
        self.headers, self.tls, self._rules = RequestHeaders(settings), TlsPolicy(settings), rules
        self._multi = new_multi()
        self._multi.setopt(pycurl.M_MAXCONNECTS, connections)
        self._multi.setopt(pycurl.M_MAX_TOTAL_CONNECTIONS, socket_budget())
        self.fixed_options = {
            pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
            pycurl.PATH_AS_IS: 1,
            pycurl.NOSIGNAL: 1,
            pycurl.NOPROXY: "",
            pycurl.PROXY: "",
            pycurl.DNS_CACHE_TIMEOUT: 0,
            **self.tls.fixed_options(),
            **bind_options(settings["DOWNLOAD_BIND_ADDRESS"]),
        }
        self.connector = Connector(self._multi, self.tls, self.fixed_options)

    async def close(self) -> None:
        await self._multi.aclose()
        self.tls.authorities.close()
        self.headers.close()

    async def send(self, exchange: Exchange, is_fresh: bool, holds: bool) -> None:
        """`is_fresh` asks for a new connection. `holds` keeps libcurl from sending it again."""
        transfer, seconds = exchange.transfer, exchange.seconds_left
        try:
            if exchange.quirks.needs_tolerance:
                await self._within(self._send_tolerantly(exchange, seconds), exchange, seconds)
                transfer.decode_held()
                return
            self._prepare(exchange, seconds, is_fresh)
            self._guard(exchange, holds)
            added = self._multi.add_handle(transfer.curl)
            running = (
                self.connecting.wait(exchange, added) if exchange.may_release_worker else added
            )
            await (self._within(running, exchange, seconds) if transfer.sink else running)
            transfer.check_complete()
        except pycurl.error as error:
            error.__traceback__ = None  # `added` holds the error, so that would be a cycle
            transfer.decode_held()
            is_ours = transfer.truncated and not transfer.sink
            if not (is_ours or transfer.fault or transfer.error or transfer.was_held_back):
                self._note_error(exchange, transfer.curl, error)
        except asyncio.CancelledError:
            exchange.fetch.note_sent(transfer.status)
            raise
        finally:
            transfer.drop_decoder()
            if transfer.curl.multi():
                self._multi.remove_handle(transfer.curl)

    def _prepare(self, exchange: Exchange, seconds: float, is_fresh: bool) -> None:
        request, fetch, transfer = exchange.request, exchange.fetch, exchange.transfer
        curl, option, quirks = transfer.curl, transfer.set, exchange.quirks
        curl.setopt(pycurl.URL, fetch.url)
        curl.setopt(pycurl.REQUEST_TARGET, exchange.target)
        if exchange.route.pins:
            curl.setopt(pycurl.RESOLVE, exchange.route.pins)
        way = way_options(exchange)
        if transfer.way != way:
            transfer.way = way
            for name, value in way.items():
                option(name, value)
        if transfer.quirks is not quirks:
            transfer.quirks = quirks
            version = (
                pycurl.CURL_HTTP_VERSION_1_1 if quirks.http1 else pycurl.CURL_HTTP_VERSION_2TLS
            )
            option(pycurl.HTTP_VERSION, version)
            for name, value in self.tls.options_for(quirks).items():
                option(name, value)
        option(pycurl.TIMEOUT_MS, 0 if transfer.sink else milliseconds(seconds))
        option(pycurl.BUFFERSIZE, _SAVING_BUFFER if transfer.sink else _BUFFER)
        option(pycurl.HTTPHEADER, self.headers.lines(request, fetch))
        option(pycurl.FRESH_CONNECT, int(is_fresh))
        option(pycurl.FORBID_REUSE, int(exchange.outlook.may_close and not exchange.route.proxy))
        # Unless it never expires, libcurl walks its whole cache of addresses after each transfer.
        # Pins are bounded by us; only what libcurl has put there itself needs to expire.
        is_pinned = exchange.route.pins and not exchange.route.proxy
        option(pycurl.DNS_CACHE_TIMEOUT, -1 if is_pinned else 0)
        option(
            pycurl.CONNECTTIMEOUT_MS, milliseconds(min(exchange.connect_timeout, exchange.timeout))
        )
        transfer.set_method(request.method, request.body)
        wants_certificate = exchange.wants_certificate  # which a resumed session does not show
        keeps_session = not (wants_certificate or exchange.outlook.is_brief)
        option(pycurl.SSL_SESSIONID_CACHE, int(keeps_session))
        if wants_certificate:
            option(pycurl.OPT_CERTINFO, 1)

    def _guard(self, exchange: Exchange, holds: bool) -> None:
        transfer, route, rules = exchange.transfer, exchange.route, self._rules
        from_public = exchange.fetch.from_public
        judges = bool(route.pins) and not route.proxy and rules.apply(from_public)

        def before_sending(peer: str, *_: object) -> int:
            # A connection that is reused may lead where the name no longer does.
            if judges and (address := parse_ip(peer)):
                transfer.fault = rules.objection(address, from_public)
            # When a reused connection dies, libcurl sends the request again at once.
            transfer.was_held_back, transfer.was_sent = holds and transfer.was_sent, True
            if exchange.may_release_worker and not self.connecting.may_send(exchange):
                transfer.was_held_back = transfer.lacked_worker = True
            is_barred = transfer.fault or transfer.was_held_back
            return pycurl.PREREQFUNC_ABORT if is_barred else pycurl.PREREQFUNC_OK

        is_needed = judges or holds or exchange.may_release_worker
        transfer.set(pycurl.PREREQFUNCTION, before_sending if is_needed else None)

    def _note_error(self, exchange: Exchange, curl: pycurl.Curl, error: pycurl.error) -> None:
        code, message = cast(tuple[int, str], error.args)
        transfer, via_proxy = exchange.transfer, bool(exchange.route.proxy)
        is_unannounced_close = code == pycurl.E_RECV_ERROR and _NO_NOTICE.search(message)
        if is_unannounced_close and transfer.has_whole_head and not transfer.is_framed:
            transfer.check_complete()  # TLS would have a notice first, but browsers need none
            return
        if via_proxy and (fault := proxy_faults.tunnel_fault(curl, code, message)):
            transfer.fault = fault
            return
        over_http2 = curl.getinfo(pycurl.INFO_HTTP_VERSION) == _HTTP2
        transfer.breakage = Breakage(
            code, message, over_http2, curl.getinfo(pycurl.SSL_VERIFYRESULT)
        )
        timeout = exchange.timeout
        if not transfer.has_reached_server:
            timeout = min(timeout, exchange.connect_timeout)
        transfer.fault = errors.curl_fault(curl, code, message, transfer.status, timeout, via_proxy)

    async def _within(self, work: Awaitable[object], exchange: Exchange, seconds: float) -> None:
        """Keeps the time where libcurl does not. Each piece of a saved file renews it."""
        transfer, running = exchange.transfer, asyncio.ensure_future(work)
        started = time.monotonic()
        deadline = started + seconds
        try:
            while (left := deadline - time.monotonic()) > 0:
                if (await asyncio.wait([running], timeout=left))[0]:
                    running.result()
                    return
                if transfer.sink and not transfer.sink.is_endless:
                    heard_at = transfer.last_piece_at or started + transfer.latency
                    deadline = max(deadline, heard_at + exchange.timeout)
        finally:
            if running.cancel():  # it must have let go of the handle before that is used again
                await asyncio.wait([running])
        if transfer.sink and transfer.status and transfer.has_whole_head:
            transfer.begin_body()  # an event stream may have sent nothing yet
        if transfer.sink and transfer.sink.is_endless:
            detail = f"It is a live stream, and DOWNLOAD_TIMEOUT is {exchange.timeout:g} s."
            raise errors.error_for(Fault("too_large", detail), transfer.status)
        if exchange.quirks.needs_tolerance:
            transfer.breakage = Breakage(pycurl.E_OPERATION_TIMEDOUT)
            stage = "reading the answer" if transfer.status else "waiting for an answer"
            transfer.fault = errors.timeout_fault(f"while {stage}", exchange.timeout)
            return
        raise pycurl.error(pycurl.E_OPERATION_TIMEDOUT, "Timed out")

    async def _send_tolerantly(self, exchange: Exchange, seconds: float) -> None:
        transfer, proxy = exchange.transfer, exchange.route.proxy
        transfer.expect_tolerant_answer()
        if proxy and proxy.url.startswith("https:"):  # the connection's TLS is libcurl's own
            transfer.fault = Fault("tls", "This server cannot be reached through an https proxy.")
            return
        with self.connector.handle(exchange, seconds) as curl:
            try:
                connection = await self.connector.open_socket(curl)
            except pycurl.error as error:
                self._note_error(exchange, curl, error)
                return
            transfer.peer = curl.getinfo(pycurl.PRIMARY_IP)
        tls = self.tls
        context = tls.context_for(exchange.quirks, tls.verifies) if exchange.is_https else None
        lines = self.headers.lines(exchange.request, exchange.fetch)
        await tolerant.converse(connection, exchange, context, lines)
