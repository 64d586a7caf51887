"""Fetches the intermediate certificates that a server leaves out, as browsers do."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import TTLCache
from scrapy import Request
from scrapy.http import Response

from crawlerproj.engine.frontier_service import Permit
from crawlerproj.model.fetch import META_KEY, Fetch, Target
from crawlerproj.model.networks import is_public, parse_ip
from crawlerproj.model.outcomes import EXCLUDED, Fault
from crawlerproj.model.statuses import REDIRECTS
from crawlerproj.model.urls import address_of, resolve
from crawlerproj.transport import chains
from crawlerproj.transport.client import Client
from crawlerproj.transport.errors import FetchError, OutOfDescriptors
from crawlerproj.transport.exchange import Exchange

_MOST_FILES = 5  # Chromium fetches as many for one chain.
_MOST_HOPS = 4
_MOST_BYTES = 64 * 1024
_MOST_LINKS = 12  # The machines behind one name may each have another chain.
_LONGEST_WAIT = 10
_LIFETIME = 3600
_HOLD_PERMIT = 0.5


class _Finding(NamedTuple):
    """The end of a search, which those who waited for it share."""

    certificates: list[chains.Certificate]
    fault: Fault | None
    made_at: float

    def is_valid_for(self, asked_at: float) -> bool:
        """Returns False for a transient failure from before `asked_at`, which is tried again."""
        return not (self.fault and self.fault.retryable) or self.made_at >= asked_at


class ChainRepair:
    """Completes a server's chain of certificates, once for an origin and once for each file."""

    def __init__(
        self,
        client: Client,
        send: Callable[[Request], Awaitable[Response]],
        excludes: Callable[[str], bool],
    ) -> None:
        self._connector, self._quirks = client.wire.connector, client.quirks
        self._send, self._excludes = send, excludes
        self._roots = chains.Roots(client.wire.tls.authorities.path)
        self._files: TTLCache[Hashable, _Finding] = TTLCache(256, _LIFETIME)
        self._failures: TTLCache[str, _Finding] = TTLCache(4096, _LIFETIME)
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def repair(self, exchange: Exchange, refusal: Fault, permit: Permit) -> Fault | None:
        """Returns None if the origin's quirks now have a chain that the exchange has not tried."""
        origin, asked_at = exchange.fetch.origin, time.monotonic()
        async with self._alone(origin, permit):
            if self._quirks.of(origin).chain != exchange.quirks.chain:
                return None
            failure = self._failures.get(origin)
            if failure and failure.is_valid_for(asked_at):
                return failure.fault
            if fault := await self._complete(exchange, refusal, permit):
                self._failures[origin] = _Finding([], fault, time.monotonic())
            return fault

    @asynccontextmanager
    async def _alone(self, key: Hashable, permit: Permit) -> AsyncIterator[None]:
        """Waits for a lock. The permit is soon given up, as the request for a file may need it.

        If that were done at once, all the origin's URLs would come and wait here.
        """
        timer = asyncio.get_running_loop().call_later(_HOLD_PERMIT, permit.give_up)
        try:
            async with self._locks.setdefault(key, asyncio.Lock()):
                timer.cancel()
                yield
        finally:
            timer.cancel()

    async def _complete(self, exchange: Exchange, refusal: Fault, permit: Permit) -> Fault | None:
        await permit.renew()
        shown, peer = await self._connector.certificates_of(exchange)
        if not shown:
            return refusal._replace(retryable=True)
        known = [one for pem in shown for one in chains.read_certificates(pem)]
        if not known:
            return refusal
        leaf = known[0]
        if not chains.is_current(leaf):
            is_over = leaf.not_valid_after_utc.timestamp() < time.time()
            state = "has expired" if is_over else "is not valid yet"
            return Fault("tls", f"The certificate {state}.")
        from_public = exchange.fetch.from_public or peer is None or is_public(peer)
        asked: set[str] = set()
        fault = None
        # The latest come first, so that they win over a wrong one that the server sent.
        while not (chain := self._roots.chain_above(leaf, known[:0:-1])):
            url = next((url for url in chains.issuer_urls(known) if url not in asked), None)
            if url is None or len(asked) == _MOST_FILES:
                return fault or refusal
            asked.add(url)
            finding = await self._file(url, from_public, exchange, permit)
            known += finding.certificates
            fault = fault or finding.fault
        if set(chain) <= set(exchange.quirks.chain):  # libcurl has refused this very chain.
            return refusal
        links = tuple(dict.fromkeys([*chain, *exchange.quirks.chain]))
        self._quirks.set_chain(exchange.fetch.origin, links[:_MOST_LINKS])
        return None

    async def _file(
        self, url: str, from_public: bool, exchange: Exchange, permit: Permit
    ) -> _Finding:
        key, asked_at = (url, from_public), time.monotonic()
        async with self._alone(key, permit):
            finding = self._files.get(key)
            if not (finding and finding.is_valid_for(asked_at)):
                permit.give_up()
                found = await self._fetch(url, from_public, exchange)
                if isinstance(found, Fault):
                    finding = _Finding([], _missing(found), time.monotonic())
                else:
                    finding = _Finding(found, None, time.monotonic())
                self._files[key] = finding
            return finding

    async def _fetch(
        self, url: str, from_public: bool, exchange: Exchange
    ) -> list[chains.Certificate] | Fault:
        try:
            address = address_of(url)
            for _ in range(_MOST_HOPS):
                if self._excludes(address.url):
                    return EXCLUDED
                target = Target(
                    address,
                    from_public=from_public,
                    purpose="issuer",
                    is_direct=True,
                    is_anonymous=True,
                )
                response = await self._request(Fetch.of(target), exchange)
                location = response.headers.get(b"Location")
                if response.status not in REDIRECTS or not location:
                    break
                peer = response.ip_address or parse_ip(address.host.strip("[]"))
                from_public = from_public or peer is None or is_public(peer)
                address = resolve(address.url, location.decode("latin-1"))
        except OutOfDescriptors:
            raise
        except FetchError as error:
            return error.fault
        except ValueError:
            return Fault("invalid_url", "Its address is malformed.")
        status = response.status
        if status != 200:
            return Fault("http", f"Its address answers {status}.", status >= 500 or status == 429)
        no_certificate = Fault("protocol", "Its address holds no certificate.")
        return chains.read_certificates(response.body) or no_certificate

    async def _request(self, fetch: Fetch, exchange: Exchange) -> Response:
        meta = {
            META_KEY: fetch,
            "verbatim_url": True,
            "download_maxsize": _MOST_BYTES,
            "download_timeout": min(exchange.timeout, _LONGEST_WAIT),
        }
        own, headers = exchange.request, {}
        meta |= {key: own.meta[key] for key in ("proxy", "bindaddress") if key in own.meta}
        if login := own.headers.get(b"Proxy-Authorization"):
            headers[b"Proxy-Authorization"] = login
        return await self._send(Request(fetch.url, headers=headers, meta=meta))


def _missing(cause: Fault) -> Fault:
    reason = cause.detail[:1].lower() + cause.detail[1:]
    detail = (
        "The certificate is from an unknown authority, or lacks an intermediate certificate"
        f" that could not be fetched: {reason}"
    )
    return Fault("tls", detail, cause.retryable)
