"""Fetches that will send nothing, and so wait for no limit and spend none."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware

from crawlerproj.engine.ordinary import OrdinaryFetch
from crawlerproj.engine.requests import with_overrides
from crawlerproj.frontier.backlog import NO_HOST, Queued
from crawlerproj.ledger.backlog import DiskBacklog
from crawlerproj.model.fetch import Fetch


class OfflineQueue:
    """Holds, on disk and beside the frontier, the hits of the HTTP cache and a dry run's requests.

    The cache is asked before the middlewares have seen a request, so it may yet miss. The
    downloader then sends it back, for the frontier.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._is_dry = crawler.settings["DRY_RUN"]
        self._cache = crawler.get_downloader_middleware(HttpCacheMiddleware)
        self._backlog = DiskBacklog()
        crawler.signals.connect(self._backlog.close, signals.engine_stopped)

    def __len__(self) -> int:
        return self._backlog.size

    def take(self, fetch: Fetch) -> bool:
        """Queues the fetch and returns True, unless it needs the network."""
        is_taken = self._is_dry or (fetch.cache != "missed" and self._is_answered_by_cache(fetch))
        if is_taken:
            self._backlog.delay(fetch)
        return is_taken

    def take_from(self, entries: Sequence[Queued]) -> list[Queued]:
        """Queues the entries that need no network, and returns the others."""
        return [e for e in entries if e.host == NO_HOST or not self.take(e.to_fetch())]

    def next(self) -> Fetch:
        return self._backlog.release(inf, 1)[0]

    def unfinished(self) -> Iterator[Fetch]:
        return self._backlog.whole_fetches()

    def _is_answered_by_cache(self, fetch: Fetch) -> bool:
        cache, request = self._cache, _request_of(fetch)
        if cache is None or request.meta.get("dont_cache") or fetch.target.refetch:
            return False
        with suppress(Exception):  # The middleware logs a damaged entry when it reads it.
            if not cache.policy.should_cache_request(request):
                return False
            stored = cache.storage.retrieve_response(self._crawler.spider, request)
            if stored is None:
                return cache.ignore_missing
            return bool(cache.policy.is_cached_response_fresh(stored, request))
        return False


def _request_of(fetch: Fetch) -> Request:
    """Returns a copy, since the cache's policy may add headers to it."""
    if isinstance(fetch, OrdinaryFetch):
        return fetch.request.copy()
    return with_overrides(Request(fetch.url, meta={"verbatim_url": True}), fetch)
