"""One request on its way through the transport, and what the transport needs of the frontier."""

from dataclasses import dataclass
from math import inf
from typing import Protocol

from scrapy import Request

from crawlerproj.frontier.frontier import ConnectOutlook
from crawlerproj.model.fetch import Fetch
from crawlerproj.transport.quirks import Quirks
from crawlerproj.transport.routes import Route, Turns
from crawlerproj.transport.transfer import Transfer

ISSUER_KEY = "crawlerproj_issuer"  # on the request for a missing certificate

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


class Pacer(Turns, Protocol):
    """The frontier, for requests that reach the wire later or more often than it has let them."""

    def is_open(self, fetch: Fetch) -> bool: ...

    def may_lag(self, fetch: Fetch) -> float: ...

    def release(self, fetch: Fetch, feedback: None) -> None: ...

    def connect_outlook(self, fetch: Fetch) -> ConnectOutlook: ...

    def take_worker(self, fetch: Fetch) -> bool: ...

    async def turn(self, fetch: Fetch) -> None: ...

    async def turn_again(self, fetch: Fetch) -> None: ...


@dataclass(slots=True)
class Exchange:
    """A request with all that has been decided for it. It lasts through any second tries."""

    request: Request
    fetch: Fetch
    transfer: Transfer
    route: Route
    quirks: Quirks
    timeout: float
    spent: float  # of the timeout; waiting for a turn does not count
    is_paced: bool  # it holds a place in the frontier
    is_seen_by_user: bool  # a component of the user's may read the response
    outlook: ConnectOutlook = ConnectOutlook()  # noqa: RUF009
    connect_timeout: float = inf
    may_release_worker: bool = False

    @property
    def seconds_left(self) -> float:
        return self.timeout - self.spent

    @property
    def is_ordinary(self) -> bool:
        """Whether it must behave as with Scrapy's own handler."""
        return self.fetch.target.purpose == "request"

    @property
    def is_https(self) -> bool:
        return self.fetch.origin.startswith("https:")

    @property
    def is_relayed(self) -> bool:
        """A proxy reads the request and the answer, where else it would only pass bytes on."""
        proxy = self.route.proxy
        return bool(proxy and proxy.speaks_http and not self.is_https and not self.route.connect_to)

    @property
    def target(self) -> str:
        """Left to itself, libcurl would put the escapes of a path in upper case."""
        url = self.fetch.url
        return url if self.is_relayed else url.removeprefix(self.fetch.origin)

    @property
    def may_repeat(self) -> bool:
        return self.request.method in _SAFE_METHODS

    @property
    def wants_certificate(self) -> bool:
        return (self.is_seen_by_user or "wants_certificate" in self.request.meta) and self.is_https
