"""Fetches what a page asks for, under the network rules, `exclude` and the proxy settings."""

import asyncio
from collections.abc import Callable

from scrapy import Request
from scrapy.http import Response

from crawlerproj.core.limits import Limits
from crawlerproj.core.statuses import REDIRECTS
from crawlerproj.core.trip import META_KEY, Trip
from crawlerproj.core.urls import Address, address_of, resolve
from crawlerproj.download.errors import FetchError
from crawlerproj.download.handler import CurlDownloadHandler
from crawlerproj.pages.inspector import came_from_public
from crawlerproj.pages.text import header

MOST_PER_PAGE = 500

_MOST_HOPS = 10
_OURS = frozenset({"accept-encoding", "host", "content-length", "connection"})


class Subrequests:
    def __init__(
        self,
        curl: CurlDownloadHandler,
        request: Request,
        document: Response,
        limits: Limits,
        excludes: Callable[[str], bool],
        timeout: float,
    ) -> None:
        self._curl, self._limits, self._excludes = curl, limits, excludes
        self._page: Trip = request.meta[META_KEY]
        self._from_public = came_from_public(document, self._page)
        self._meta = {"verbatim_url": True, "download_timeout": timeout}
        if "proxy" in request.meta:
            self._meta["proxy"] = request.meta["proxy"]
        self._slots: dict[str, asyncio.Semaphore] = {}
        self._left = MOST_PER_PAGE

    async def fetch(
        self, url: str, method: str, headers: dict[str, str], body: bytes | None
    ) -> Response | None:
        """Follows redirects itself: the browser would do so unseen."""
        headers = {name: value for name, value in headers.items() if name not in _OURS}
        from_public = self._from_public
        try:
            address = address_of(url)
            for _ in range(_MOST_HOPS):
                self._left -= 1
                if self._left < 0 or self._excludes(address.url):
                    return None
                trip = self._trip(address, from_public)
                meta = {**self._meta, META_KEY: trip}
                async with self._slot(trip.host):
                    response = await self._curl.download_request(
                        Request(trip.url, method=method, headers=headers, body=body, meta=meta)
                    )
                location = header(response, b"Location")
                if response.status not in REDIRECTS or not location:
                    return response
                address = resolve(trip.url, location)
                from_public = from_public or came_from_public(response, trip)
                if address.origin != trip.origin:
                    headers = {
                        n: v for n, v in headers.items() if n not in ("cookie", "authorization")
                    }
                if response.status < 307:
                    method, body = "GET", None
        except (FetchError, ValueError):
            pass
        return None

    def _trip(self, address: Address, from_public: bool) -> Trip:
        trip = Trip.to(address, from_public=from_public, is_direct=True)
        trip.auth = trip.auth or self._page.auth
        trip.external = not self._page.first_url.startswith(trip.origin + "/")
        return trip

    def _slot(self, host: str) -> asyncio.Semaphore:
        if host not in self._slots:
            own = self._limits.hosts.get(host, self._limits.host)
            self._slots[host] = asyncio.Semaphore(own.concurrency)
        return self._slots[host]
