"""Fetches sitemaps from the web, and makes the list from them."""

from collections import deque
from collections.abc import Callable, Iterator
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple, cast

from scrapy.http import Response

from crawlerproj.config.arguments import Arguments
from crawlerproj.follow.candidates import Candidate, CandidateSink
from crawlerproj.inputs.listing import Entry, Listing
from crawlerproj.inputs.sitemaps import Location, fetched_locations
from crawlerproj.items import UrlItem
from crawlerproj.ledger.keys import key_of_text
from crawlerproj.ledger.lines import Line, Lines
from crawlerproj.model.exits import UsageError
from crawlerproj.model.fetch import Fetch, Target
from crawlerproj.model.outcomes import CANCELLED, EXCLUDED, Fault
from crawlerproj.model.statuses import status_fault
from crawlerproj.model.urls import Address
from crawlerproj.pages.inspector import came_from_public

MAX_NESTING = 10
MAX_SITEMAPS = 200_000

_AT_ONCE = 500
_IN_FLIGHT = 2  # Few are fetched at once, since each may take 50 MiB.


class FetchedSitemap(NamedTuple):
    fetch: Fetch
    fault: Fault | None
    body: bytes = b""
    is_public: bool = False


def sitemap_from(fetch: Fetch, response: Response) -> FetchedSitemap:
    fault = None
    if not 200 <= response.status < 300:
        fault = fetch.fault or status_fault(response.status)
    elif "truncated" in response.flags:
        fault = Fault("protocol", "The sitemap is larger than 50 MiB.")
    body = b"" if fault else response.body
    return FetchedSitemap(fetch, fault, body, came_from_public(response, fetch))


class SitemapSource:
    """The `Source` for `-a sitemap=`. It queues each sitemap, and is handed it through `take`."""

    listing: Listing | None = None
    needs_requests = True
    may_block = False
    is_whole = True

    def __init__(
        self,
        arguments: Arguments,
        seeder: CandidateSink,
        lines: Lines,
        push: Callable[[Fetch], None] | None,  # A dry run has none.
    ) -> None:
        self._arguments, self._seeder, self._push = arguments, seeder, push
        self._seen: set[bytes] = set()
        self._unsent: deque[Fetch] = deque()
        self._fetched: deque[tuple[FetchedSitemap, Iterator[Location]]] = deque()
        self._in_flight = 0
        self._lines, self._earlier = lines, lines.earlier_seeds()
        self._is_stopped = self._has_gaps = False
        self.count = 0
        root = seeder.candidate(Entry(None, arguments.sitemap or ""))
        self._root = cast(Address, root.target)  # The argument has been checked.
        if push is None:
            seeder.admit([root])
        else:
            self._want(root, None)

    @property
    def is_done(self) -> bool:
        return not (self._unsent or self._fetched or self._in_flight or self._has_gaps)

    def take(self, sitemap: FetchedSitemap) -> None:
        self._in_flight -= 1
        is_robots = sitemap.fetch.first_url.partition("?")[0].endswith("/robots.txt")
        encoding = self._arguments.encoding
        locations = fetched_locations(sitemap.body, sitemap.fetch.url, is_robots, encoding)
        self._fetched.append((sitemap, locations))

    def step(self) -> bool:
        while self._unsent and self._in_flight + len(self._fetched) < _IN_FLIGHT:
            self._send(self._unsent.popleft())
        if not self._fetched:
            return self._has_gaps and not self._in_flight and self._restore_earlier_urls()
        sitemap, locations = self._fetched[0]
        fault, batch = sitemap.fault, []
        try:
            if not fault:
                for location in islice(locations, _AT_ONCE):
                    batch.append(location)
        except UsageError as error:
            fault = Fault("protocol", str(error))
        self._admit(sitemap, batch)
        if fault:
            self._add_row(sitemap.fetch, fault)
        if fault or len(batch) < _AT_ONCE:
            self._fetched.popleft()
            if self.is_done and not self.count:
                self._add_row(sitemap.fetch, Fault("protocol", "The sitemap lists no URLs."))
            elif not fault:  # An old failure is forgotten, so that the next one counts as new.
                self._lines.forget(_key(sitemap.fetch))
        return True

    def stop(self) -> None:
        """Stops fetching. Each sitemap that has not been requested gets an unfinished row."""
        self._is_stopped = True

    def close(self) -> None:
        self._fetched.clear()

    def _send(self, fetch: Fetch) -> None:
        assert self._push
        if self._is_stopped or self._arguments.excludes(fetch.url):
            self._add_row(fetch, CANCELLED if self._is_stopped else EXCLUDED)
        else:
            self._in_flight += 1
            self._push(fetch)

    def _admit(self, sitemap: FetchedSitemap, locations: list[Location]) -> None:
        parent, pages = sitemap.fetch, []
        for text, is_sitemap, fault in locations:
            entry = Entry(None, text, fault=fault)
            candidate = self._candidate(entry, parent.first_url, sitemap.is_public)
            if is_sitemap and isinstance(candidate.target, Address):
                self._want(candidate, parent)
            else:
                pages.append(candidate)
        self.count += len(pages)
        self._seeder.admit_seeds(pages)

    def _restore_earlier_urls(self) -> bool:
        """Re-adds, in a resumed run, the URLs of a sitemap that cannot be read this time.

        Whether that sitemap was public is not known any more, so only its own origin is trusted.
        """
        root, pages = self._root, []
        for url, found_on in islice(self._earlier, _AT_ONCE):
            is_home = url.startswith(root.origin + "/")
            pages.append(self._candidate(Entry(None, url), found_on, from_public=not is_home))
        self._seeder.admit_seeds(pages)
        self._has_gaps = bool(pages)
        return True

    def _candidate(self, entry: Entry, found_on: str, from_public: bool) -> Candidate:
        candidate, root = self._seeder.candidate(entry, found_on), self._root
        target = candidate.target
        if isinstance(target, Address) and root.auth and root.origin == target.origin:
            target = target._replace(auth=root.auth)
        return candidate._replace(target=target, from_public=from_public)

    def _want(self, candidate: Candidate, parent: Fetch | None) -> None:
        """Queues a sitemap to be fetched, unless it was queued before or is over a limit."""
        assert isinstance(candidate.target, Address)
        digest = blake2b(candidate.target.url.encode(), digest_size=12).digest()
        if digest in self._seen:
            return
        nesting = parent.target.nesting + 1 if parent else 0
        target = Target(candidate.target, rank=-1, from_public=candidate.from_public)
        fetch = Fetch.of(target._replace(purpose="sitemap", nesting=nesting))
        if nesting > MAX_NESTING or len(self._seen) >= MAX_SITEMAPS:
            detail = f"Over the limit of {MAX_NESTING} nested or {MAX_SITEMAPS} sitemaps."
            self._add_row(fetch, Fault("protocol", detail))
        else:
            self._seen.add(digest)
            self._unsent.append(fetch)

    def _add_row(self, fetch: Fetch, fault: Fault) -> None:
        """Adds a row for a sitemap that failed. Every shard does so, as each reads the sitemaps."""
        self.count, self._has_gaps = self.count + 1, True
        self.is_whole = False
        line = Line(_key(fetch), None, fetch.first_url)
        self._seeder.admit([Candidate(line, fault, item=UrlItem.of(fetch, fault))])


def _key(fetch: Fetch) -> str:
    """Returns a sitemap's ledger key, which differs from that of the same URL as a page."""
    return key_of_text(f"sitemap {fetch.first_url}")
