"""Hands one request to libcurl or to the tolerant client, and keeps its time."""

import asyncio
import re
import socket
import time
from collections.abc import Awaitable
from contextlib import suppress
from math import inf
from typing import cast

import pycurl
from scrapy.settings import BaseSettings

from crawlerproj.config.limits import socket_budget
from crawlerproj.model.networks import NetworkRules, parse_ip
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.statuses import REDIRECTS
from crawlerproj.transport import errors, proxies, tolerant
from crawlerproj.transport.connector import Connector
from crawlerproj.transport.exchange import Exchange, SlowConnection, bind_options, milliseconds
from crawlerproj.transport.headers import RequestHeaders
from crawlerproj.transport.multi import new_multi
from crawlerproj.transport.quirks import Breakage
from crawlerproj.transport.tls import TlsPolicy
from crawlerproj.transport.transfer import Transfer

_BUFFER, _SAVING_BUFFER = 64 * 1024, 512 * 1024
_HTTP2 = pycurl.CURL_HTTP_VERSION_2_0
# A connection is slow once it has taken a few times the usual, within these bounds.
_USUAL_TIMES, _LEAST_WAIT, _FIRST_WAIT, _MOST_WAIT, _SMOOTHING = 4, 0.1, 0.4, 2.0, 0.05
_MOST_STALLED = 256
_NO_NOTICE = re.compile("close_notify|unexpected eof")


class Wire:
    """Sends a request once. The answer, or the fault, is left in the exchange's transfer."""

    def __init__(self, settings: BaseSettings, rules: NetworkRules, connections: int) -> None:
        self._usual_connect_time = _FIRST_WAIT / _USUAL_TIMES
        self._most_connections, self._running = inf, 0
        self.headers, self.tls, self._rules = RequestHeaders(settings), TlsPolicy(settings), rules
        self._multi, self._decoding = new_multi(), asyncio.Lock()
        self._most_kept, self._kept = connections, 0
        # These are in a handshake, and have been reported as slow.
        self._stalled: set[Transfer] = set()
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

    def limit_connections(self, most: float) -> None:
        """Has each new connection close idle ones, until there are no more than that in all."""
        self._most_connections = most
        self._multi.setopt(pycurl.M_MAX_TOTAL_CONNECTIONS, socket_budget())

    async def send(self, exchange: Exchange, is_fresh: bool) -> None:
        """Sends the request once. `is_fresh` asks for a new connection."""
        transfer, seconds = exchange.transfer, exchange.seconds_left
        self._running += 1
        # libcurl counts the connections in use too, even those to hosts that never answer.
        kept = max(self._most_kept, self._running + self._most_kept // 2)
        if kept != self._kept:
            self._kept = kept
            self._multi.setopt(pycurl.M_MAXCONNECTS, kept)
        if self._most_connections < inf:  # A running request must never wait for a connection.
            most = max(self._most_connections, self._running)
            self._multi.setopt(pycurl.M_MAX_TOTAL_CONNECTIONS, int(most))
        try:
            if exchange.quirks.needs_tolerance:
                await self._within(self._send_tolerantly(exchange, seconds), exchange, seconds)
                await self._decode_held(transfer)
                return
            self._prepare(exchange, seconds, is_fresh)
            self._guard(exchange)
            added = self._multi.add_handle(transfer.curl)
            if_slow = exchange.connection.if_slow
            running = self._watch_connection(transfer, added, if_slow) if if_slow else added
            await (self._within(running, exchange, seconds) if transfer.sink else running)
            if _is_connection_spent(exchange):
                _hang_up(transfer.curl)
            await self._decode_held(transfer)
            transfer.check_complete()
        except pycurl.error as error:
            error.__traceback__ = None  # `added` holds the error, so that would be a cycle
            await self._decode_held(transfer)
            is_ours = transfer.truncated and not transfer.sink
            if not (is_ours or transfer.fault or transfer.error or transfer.was_held_back):
                self._note_error(exchange, transfer.curl, error)
        except asyncio.CancelledError:
            exchange.fetch.note_sent(transfer.status)
            raise
        finally:
            self._running -= 1
            transfer.drop_decoder()
            if transfer.curl.multi():
                self._multi.remove_handle(transfer.curl)

    async def _watch_connection(
        self, transfer: Transfer, running: asyncio.Future[pycurl.Curl], if_slow: SlowConnection
    ) -> None:
        """Awaits a transfer, and calls `on_slow` if its connection takes far longer than usual."""
        wait = min(max(_USUAL_TIMES * self._usual_connect_time, _LEAST_WAIT), _MOST_WAIT)
        timer = running.get_loop().call_later(
            0 if if_slow.is_expected else wait, self._review_connection, transfer, running, if_slow
        )
        try:
            await running
        finally:
            timer.cancel()
            self._stalled.discard(transfer)
        if seconds := min(transfer.curl.getinfo(pycurl.CONNECT_TIME), _MOST_WAIT):
            self._usual_connect_time += _SMOOTHING * (seconds - self._usual_connect_time)

    def _review_connection(
        self,
        transfer: Transfer,
        running: asyncio.Future[pycurl.Curl],
        if_slow: SlowConnection,
        is_overdue: bool = False,
    ) -> None:
        """Reports a connection that has not come, or a handshake that has stalled.

        If many handshakes are slow at once, the link or this machine is overloaded. They are then
        not reported, because that would start still more requests.
        """
        if running.done() or transfer.was_sent:
            return
        if not transfer.curl.getinfo(pycurl.NUM_CONNECTS):
            if_slow.on_slow()
        elif is_overdue and len(self._stalled) < _MOST_STALLED:
            self._stalled.add(transfer)
            if_slow.on_slow()
        else:  # A handshake is under way, which most likely ends well.
            running.get_loop().call_later(
                _MOST_WAIT, self._review_connection, transfer, running, if_slow, True
            )

    async def _decode_held(self, transfer: Transfer) -> None:
        """Decodes one body in a pass of the loop, or many that end together would fill memory."""
        if transfer.is_held_compressed:
            async with self._decoding:
                await asyncio.sleep(0)
                transfer.decode_held()

    def _prepare(self, exchange: Exchange, seconds: float, is_fresh: bool) -> None:
        request, fetch, transfer = exchange.request, exchange.fetch, exchange.transfer
        curl, quirks = transfer.curl, exchange.quirks
        curl.setopt(pycurl.URL, fetch.url)
        curl.setopt(pycurl.REQUEST_TARGET, exchange.target)
        if exchange.route.pins:
            curl.setopt(pycurl.RESOLVE, exchange.route.pins)
        way = exchange.way_options()
        if transfer.way != way:
            transfer.way = way
            transfer.set_all(way)
        if transfer.quirks is not quirks:
            transfer.quirks = quirks
            version = (
                pycurl.CURL_HTTP_VERSION_1_1 if quirks.http1 else pycurl.CURL_HTTP_VERSION_2TLS
            )
            transfer.set(pycurl.HTTP_VERSION, version)
            transfer.set_all(self.tls.options_for(quirks))
        route, connection = exchange.route, exchange.connection
        # A resumed session does not show the certificate.
        wants_certificate = exchange.wants_certificate
        transfer.set_all(
            {
                pycurl.TIMEOUT_MS: 0 if transfer.sink else milliseconds(seconds),
                pycurl.CONNECTTIMEOUT_MS: milliseconds(min(connection.timeout, exchange.timeout)),
                pycurl.BUFFERSIZE: _SAVING_BUFFER if transfer.sink else _BUFFER,
                pycurl.HTTPHEADER: self.headers.lines(request, fetch, transfer.range_headers),
                pycurl.FRESH_CONNECT: int(is_fresh),
                pycurl.FORBID_REUSE: int(connection.closes and not route.proxy),
                # Unless addresses never expire, libcurl walks its whole cache after each transfer.
                # We bound the pins, so only what libcurl has put there itself needs to expire.
                pycurl.DNS_CACHE_TIMEOUT: -1 if route.pins and not route.proxy else 0,
                pycurl.SSL_SESSIONID_CACHE: int(connection.keeps_session and not wants_certificate),
            }
        )
        transfer.set_method(request.method, request.body)
        if wants_certificate:
            transfer.set(pycurl.OPT_CERTINFO, 1)

    def _guard(self, exchange: Exchange) -> None:
        """Has libcurl ask us before it sends the request, where it may have to be held back."""
        holds, if_slow = exchange.connection.holds_resend, exchange.connection.if_slow
        transfer, route, rules = exchange.transfer, exchange.route, self._rules
        from_public = exchange.fetch.from_public
        judges = bool(route.pins) and not route.proxy and rules.apply(from_public)

        def before_sending(peer: str, *_: object) -> int:
            # A connection that is reused may lead where the name no longer does.
            if judges and (address := parse_ip(peer)):
                transfer.fault = rules.objection(address, from_public)
            # When a reused connection dies, libcurl sends the request again at once.
            transfer.was_held_back, transfer.was_sent = holds and transfer.was_sent, True
            if if_slow and not if_slow.may_send():
                transfer.was_held_back = transfer.was_refused_slot = True
            is_barred = transfer.fault or transfer.was_held_back
            return pycurl.PREREQFUNC_ABORT if is_barred else pycurl.PREREQFUNC_OK

        is_needed = judges or holds or if_slow
        transfer.set(pycurl.PREREQFUNCTION, before_sending if is_needed else None)

    def _note_error(self, exchange: Exchange, curl: pycurl.Curl, error: pycurl.error) -> None:
        code, message = cast(tuple[int, str], error.args)
        transfer, via_proxy = exchange.transfer, bool(exchange.route.proxy)
        is_unannounced_close = code == pycurl.E_RECV_ERROR and _NO_NOTICE.search(message)
        if is_unannounced_close and transfer.has_whole_head and not transfer.is_framed:
            transfer.check_complete()  # TLS would have a notice first, but browsers need none
            return
        if via_proxy and (fault := proxies.tunnel_fault(curl, code, message)):
            transfer.fault = fault
            return
        over_http2 = curl.getinfo(pycurl.INFO_HTTP_VERSION) == _HTTP2
        transfer.breakage = Breakage(
            code, message, over_http2, curl.getinfo(pycurl.SSL_VERIFYRESULT)
        )
        timeout = exchange.timeout
        if not transfer.has_reached_server:
            timeout = min(timeout, exchange.connection.timeout)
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
            if running.cancel():  # It must have let go of the handle before that is used again.
                await asyncio.wait([running])
        if transfer.sink and transfer.status and transfer.has_whole_head:
            transfer.begin_body()  # An event stream may have sent nothing yet.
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
        if proxy and proxy.url.startswith("https:"):  # The connection's TLS is libcurl's own.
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
        lines = self.headers.lines(exchange.request, exchange.fetch, transfer.range_headers)
        await tolerant.converse(connection, exchange, context, lines)


def _is_connection_spent(exchange: Exchange) -> bool:
    """Returns True if no other URL, no redirect and no retry is likely to use the connection."""
    is_hosts_last, transfer = exchange.connection.is_hosts_last, exchange.transfer
    if exchange.route.proxy or not (is_hosts_last and is_hosts_last()):
        return False
    status = transfer.status or 0
    if status not in REDIRECTS:
        return status < 429
    location = transfer.headers.get(b"Location") or b""
    return b"://" in location[:8] and not location.startswith(exchange.fetch.origin.encode())


def _hang_up(curl: pycurl.Curl) -> None:
    """Ends the connection that a transfer has left idle. libcurl frees it within a second.

    libcurl's own way, FORBID_REUSE, must be chosen before the answer is known.
    """
    if (descriptor := curl.getinfo(pycurl.ACTIVESOCKET)) >= 0:
        connection = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, descriptor)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
        connection.detach()
