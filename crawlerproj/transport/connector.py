"""Connections on which libcurl sends no request."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import pycurl

from crawlerproj.model.networks import IP, parse_ip
from crawlerproj.model.urls import endpoint
from crawlerproj.transport import tolerant
from crawlerproj.transport.exchange import Exchange, authority, milliseconds
from crawlerproj.transport.multi import Multi
from crawlerproj.transport.tls import TlsPolicy, shown_to


class Connector:
    """Connects by an exchange's route: to see certificates, to test a proxy, or for a socket."""

    def __init__(self, multi: Multi, tls: TlsPolicy, fixed: dict[int, Any]) -> None:
        self._multi, self._tls, self._fixed = multi, tls, fixed

    async def certificates_of(self, exchange: Exchange) -> tuple[list[bytes], IP | None]:
        """Returns the certificates that the server shows, unverified, and its address if known."""
        shown, peer = [], None
        with suppress(pycurl.error, OSError), self.handle(exchange, exchange.timeout) as curl:
            if exchange.quirks.old_tls:
                context = self._tls.context_for(exchange.quirks, verifies=False)
                connection = await self.open_socket(curl)
                async with (
                    asyncio.timeout(exchange.timeout),
                    tolerant.streams_over(connection, exchange, context) as (_, writer),
                ):
                    shown = tolerant.shown_to(writer)
            else:
                curl.setopt(pycurl.URL, exchange.fetch.origin)
                curl.setopt(pycurl.SSL_VERIFYPEER, 0)
                curl.setopt(pycurl.SSL_VERIFYHOST, 0)
                curl.setopt(pycurl.SSL_SESSIONID_CACHE, 0)
                curl.setopt(pycurl.OPT_CERTINFO, 1)
                await self._multi.add_handle(curl)
                shown = shown_to(curl)
            peer = parse_ip(curl.getinfo(pycurl.PRIMARY_IP))
        return shown, exchange.fetch.address_behind_proxy if exchange.route.proxy else peer

    async def is_asked_for_certificate(self, exchange: Exchange) -> bool:
        """Returns True if the server asks for a client certificate in its handshake.

        Many such servers end the connection just as a broken one does.
        """
        steps: list[bytes] = []
        with suppress(pycurl.error), self.handle(exchange, exchange.timeout) as curl:
            curl.setopt(pycurl.URL, exchange.fetch.origin)
            curl.setopt(pycurl.DEBUGFUNCTION, lambda _, data: steps.append(data[:80]))
            curl.setopt(pycurl.VERBOSE, 1)
            await self._multi.add_handle(curl)
        return any(b"(IN), TLS handshake, Request CERT" in step for step in steps)

    async def tunnel_status(self, exchange: Exchange) -> int:
        """Returns what the proxy answers when asked for a bare connection, or 0 for nothing."""
        with self.handle(exchange, exchange.timeout) as curl:
            curl.setopt(pycurl.HTTPPROXYTUNNEL, 1)
            with suppress(pycurl.error):
                await self._multi.add_handle(curl)
            return int(curl.getinfo(pycurl.HTTP_CONNECTCODE))

    @contextmanager
    def handle(self, exchange: Exchange, seconds: float) -> Iterator[pycurl.Curl]:
        """Yields a handle that connects as the request would, with no TLS, and sends nothing."""
        proxy = exchange.route.proxy
        is_tunnelled = proxy is not None and proxy.speaks_http and not exchange.is_relayed
        with closing(pycurl.Curl()) as curl:
            options = self._fixed | exchange.way_options()
            options |= self._tls.options_for(exchange.quirks) | {
                pycurl.URL: f"http://{authority(*endpoint(exchange.fetch.origin))}",
                pycurl.RESOLVE: exchange.route.pins,
                pycurl.CONNECT_ONLY: 1,
                pycurl.HTTPPROXYTUNNEL: int(is_tunnelled),
                pycurl.TIMEOUT_MS: milliseconds(seconds),
            }
            for name, value in options.items():
                curl.setopt(name, value)
            try:
                yield curl
            finally:
                if curl.multi():
                    self._multi.remove_handle(curl)

    async def open_socket(self, curl: pycurl.Curl) -> socket.socket:
        """Returns a copy of the connected socket, because libcurl will close its own."""
        opened: list[socket.socket] = []

        def open_socket(_: int, address: Any) -> socket.socket | int:
            try:
                opened.append(socket.socket(address.family, address.socktype, address.protocol))
            except OSError:
                return pycurl.SOCKET_BAD
            return opened[-1]

        curl.setopt(pycurl.OPENSOCKETFUNCTION, open_socket)
        try:
            await self._multi.add_handle(curl)
            port = curl.getinfo(pycurl.LOCAL_PORT)  # It may have tried several addresses.
            return next(one for one in opened if one.getsockname()[1] == port).dup()
        finally:
            for one in opened:
                one.close()
