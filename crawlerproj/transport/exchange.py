"""What the transport is given for one request, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

import pycurl
from scrapy import Request
from scrapy.http import Response

from crawlerproj.model.fetch import Fetch, Remedy
from crawlerproj.transport.quirks import Breakage, Quirks
from crawlerproj.transport.routes import Route
from crawlerproj.transport.transfer import Sink, Transfer

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_DIRECT: dict[int, Any] = {pycurl.PROXY: "", pycurl.PROXYHEADER: None, pycurl.CONNECT_TO: None}


class SlowConnection(NamedTuple):
    """What to do if a connection takes far longer than usual.

    libcurl cannot hold a request back once it is connected. So if the connection does come and
    `may_send` returns False, it is dropped.
    """

    on_slow: Callable[[], None]
    may_send: Callable[[], bool]
    is_expected: bool = False  # If this is set, `on_slow` is called at once.


class ConnectionOptions(NamedTuple):
    timeout: float = inf
    is_fresh: bool = False  # No connection is reused.
    closes: bool = False  # The connection is closed after this request.
    keeps_session: bool = True  # The TLS session is kept for later connections.
    holds_resend: bool = False  # libcurl must not send it again when a reused connection dies.
    if_slow: SlowConnection | None = None
    # Asked when the answer has come. If it returns True, no other request needs the connection.
    is_hosts_last: Callable[[], bool] | None = None


class BodyOptions(NamedTuple):
    sink: Sink | None = None  # It gets the whole body, to save it.
    status_suffices: bool = False  # A file that still flows at the timeout counts as an answer.
    wants_expiry: bool = False  # The caller wants to know when the certificate ends.


class Sent(NamedTuple):
    """How one request ended: with a response or with an error."""

    response: Response | None
    error: Exception | None = None
    remedy: Remedy | None = None
    seconds: float = 0  # This runs from the look-up to the last byte.
    download_seconds: float = 0  # A large body took this many of those seconds.
    cert_expires: str | None = None
    remark: str | None = None
    breakage: Breakage | None = None  # This is what libcurl said, if the transfer failed.
    may_be_proxys: bool = False  # The response is an error that the proxy itself may have made.


@dataclass(slots=True)
class Exchange:
    """A request with its route and all that has been decided for it."""

    request: Request
    fetch: Fetch
    route: Route
    quirks: Quirks
    timeout: float
    is_seen_by_user: bool  # A component of the user's may read the response.
    connection: ConnectionOptions = ConnectionOptions()  # noqa: RUF009
    body: BodyOptions = BodyOptions()  # noqa: RUF009
    transfer: Transfer = field(init=False)  # It is set only while the request is being sent.

    @property
    def seconds_left(self) -> float:
        return self.timeout - self.route.seconds

    @property
    def is_ordinary(self) -> bool:
        """Returns True if it must behave as with Scrapy's own handler."""
        return self.fetch.target.purpose == "request"

    @property
    def is_https(self) -> bool:
        return self.fetch.origin.startswith("https:")

    @property
    def is_relayed(self) -> bool:
        """Returns True if a proxy reads the request and the answer, and is no mere tunnel."""
        proxy = self.route.proxy
        return bool(proxy and proxy.speaks_http and not self.is_https and not self.route.connect_to)

    @property
    def target(self) -> str:
        """Returns the request's target. Left to itself, libcurl would respell its escapes."""
        url = self.fetch.url
        return url if self.is_relayed else url.removeprefix(self.fetch.origin)

    @property
    def may_repeat(self) -> bool:
        return self.request.method in _SAFE_METHODS

    @property
    def wants_certificate(self) -> bool:
        return (self.is_seen_by_user or self.body.wants_expiry) and self.is_https

    def way_options(self) -> dict[int, Any]:
        """Returns libcurl's options for the local address, the proxy and `connect_to`."""
        proxy, stand_in = self.route.proxy, self.route.connect_to
        bound = self.request.meta.get("bindaddress")
        if not (proxy or stand_in or bound):
            return _DIRECT
        options = dict(_DIRECT)
        if proxy:
            options[pycurl.PROXY] = proxy.url
            if login := self.request.headers.get(b"Proxy-Authorization"):
                options[pycurl.PROXYHEADER] = [b"Proxy-Authorization: " + login]
        if stand_in:
            options[pycurl.CONNECT_TO] = [f"::{authority(*stand_in)}"]
        return options | bind_options(bound)


def bind_options(bound: str | tuple[str, int] | None) -> dict[int, Any]:
    address, port = bound if isinstance(bound, tuple | list) else (bound, 0)
    options = {pycurl.INTERFACE: address, pycurl.LOCALPORT: int(port)}
    return {name: value for name, value in options.items() if value}


def authority(name: str, port: int) -> str:
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


def milliseconds(seconds: float) -> int:
    return max(round(seconds * 100) * 10, 1)
