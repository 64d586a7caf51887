"""Sends the probes of the check `soft_404`: requests for a few URLs that cannot exist."""

import asyncio
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from cachetools import LRUCache
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from crawlerproj.config.arguments import Arguments
from crawlerproj.downloader import downloader_of
from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.model.fetch import META_KEY, Fetch, Target
from crawlerproj.model.urls import address_of
from crawlerproj.pages.checking import SAMPLES_KEY, answer_for
from crawlerproj.transport.errors import Stopped
from crawlerproj.verdicts.checks import soft_404
from crawlerproj.verdicts.checks.addresses import around_id, is_home
from crawlerproj.verdicts.checks.answer import Answer, Sample
from crawlerproj.verdicts.checks.table import SENT_HOME, first_failure

_WALLS = frozenset({"parked", "bot_wall", "login_wall"})  # These are the same for every URL.
# The first few folders of an origin are probed, and then only those in new sections of the site.
_FOLDERS, _MOST_FOLDERS = 3, 5
_MOST_QUERIES = 3  # URLs of one origin that are probed with another id
_MOST_HOPS = 5
_MOST_FAILURES = 2  # Pages wait for a probe, and one that hangs takes the whole timeout.
_REMEMBERED_BYTES = 24 << 20
_BYTES_PER_ORIGIN = 1000
_LAST_PART = re.compile(r"(.*/)([^/]+?)(\.[a-zA-Z]{2,5}|/*)")
_META = {"verbatim_url": True, "dont_retry": True, "dont_cache": True}


class _Pattern(NamedTuple):
    """A page's URL, with a gap where its name or its id stands."""

    before: str
    after: str
    is_number: bool
    is_query: bool = False

    @property
    def key(self) -> str:
        return f"{self.before}*{self.after.strip('/')}"

    def missing(self) -> tuple[str, str]:
        """Returns a URL that cannot exist, and the random name in it."""
        if self.is_number:
            name = str(random.randrange(900_000_000, 1_000_000_000))
        else:
            name = f"x0{random.getrandbits(64):016x}"
        return self.before + name + self.after, name


@dataclass(slots=True)
class _Probed:
    """What is known of one origin. Folders and queries go by the key of their pattern."""

    folders: list[str] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    fallbacks: list[Sample] = field(default_factory=list)  # These samples are its app's home page.
    queries: dict[str, Sample | None] = field(default_factory=dict)
    heeded: set[str] = field(default_factory=set)  # The id in these queries is seen to matter.
    failures: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def size(self) -> int:
        samples = filter(None, [*self.samples, *self.fallbacks, *self.queries.values()])
        keys = sum(map(len, [*self.folders, *self.queries]))
        return _BYTES_PER_ORIGIN + keys + sum(sample.size for sample in samples)

    def wants(self, pattern: _Pattern) -> bool:
        key, spent = pattern.key, len(self.folders)
        if key in self.folders or key in self.queries or self.failures >= _MOST_FAILURES:
            return False
        if pattern.is_query:
            return len(self.queries) < _MOST_QUERIES
        is_new_section = _section(key) not in map(_section, self.folders)
        return spent < (_MOST_FOLDERS if is_new_section else _FOLDERS)

    def knows(self, answer: Answer) -> bool:
        return any(soft_404.is_like(answer, sample) for sample in self.samples + self.fallbacks)

    def samples_for(self, pattern: _Pattern, answer: Answer) -> list[Sample]:
        """Returns the samples to compare with. A query's counts only if the site heeds ids."""
        if not pattern.is_query:
            return self.samples
        if not (sample := self.queries.get(pattern.key)):
            return []
        if pattern.key not in self.heeded and soft_404.shows_that_ids_matter(answer, sample):
            self.heeded.add(pattern.key)
        return [sample] if sample.says_missing or pattern.key in self.heeded else []


class _NoAnswer(Exception):
    """A probe failed in a way that says nothing about missing URLs."""


def needs_probes(fetch: Fetch, checks: frozenset[str]) -> bool:
    """Returns True if the answer to the fetch's present hop is to be compared with probes."""
    if fetch.chain and SENT_HOME in checks:
        return soft_404.is_sent_home(fetch.first_url, fetch.url)
    return "soft_404" in checks


class Prober:
    """Gives a response the samples that `soft_404` compares it with.

    Probes go only to the host that gave the response, since another process may be crawling any
    other. Each hop keeps the limits, and obeys robots.txt and `exclude`.
    """

    def __init__(self, crawler: Crawler, arguments: Arguments) -> None:
        self._downloader, self._frontier = downloader_of(crawler), FrontierService.of(crawler)
        self._excludes, self._stats = arguments.excludes, crawler.stats
        self._origins = LRUCache[str, _Probed](_REMEMBERED_BYTES, lambda probed: probed.size)

    async def add_samples(self, fetch: Fetch, response: Response) -> None:
        """Puts the samples into the response's meta, after any probes. Raises Stopped."""
        answer = answer_for(response, fetch.chain)
        urls = [*(hop.url for hop in fetch.chain), fetch.url]
        asked = next(url for url in urls if address_of(url).host == fetch.host)
        if not soft_404.can_be_judged(answer, asked) or first_failure(answer, _WALLS):
            return
        probed, samples = self._origins.setdefault(address_of(asked).origin, _Probed()), []
        for pattern in _patterns_of(asked):
            if probed.wants(pattern):
                await self._probe(probed, pattern, fetch)
            samples += probed.samples_for(pattern, answer)
        response.meta[SAMPLES_KEY] = tuple(samples)

    async def _probe(self, probed: _Probed, pattern: _Pattern, page: Fetch) -> None:
        async with probed.lock:
            if not probed.wants(pattern):  # Another page has had it probed meanwhile.
                return
            try:
                if pattern.is_query:
                    probed.queries[pattern.key] = await self._probe_query(pattern, page)
                else:
                    await self._probe_folder(probed, pattern, page)
                    probed.folders.append(pattern.key)
            except _NoAnswer:
                probed.failures += 1
            # This makes the cache count its new size.
            self._origins[address_of(pattern.before).origin] = probed

    async def _probe_query(self, pattern: _Pattern, page: Fetch) -> Sample | None:
        url, name = pattern.missing()
        answer = await self._ask(url, page)
        return await self._sample(answer, name, pattern, page) if answer else None

    async def _probe_folder(self, probed: _Probed, pattern: _Pattern, page: Fetch) -> None:
        url, name = pattern.missing()
        answer = await self._ask(url, page)
        if answer is None or probed.knows(answer):
            return
        if not (sample := await self._sample(answer, name, pattern, page)):
            return
        may_be_app = sample.wording and "<script" in answer.markup and not answer.is_rendered
        home = await self._ask(address_of(url).origin + "/", page) if may_be_app else None
        if home and soft_404.is_fallback(sample, home):
            probed.fallbacks.append(sample)
        else:
            probed.samples.append(sample)

    async def _sample(
        self, answer: Answer, name: str, pattern: _Pattern, page: Fetch
    ) -> Sample | None:
        """Returns the sample of a probe's answer. A second probe shows what varies in a page."""
        sample = soft_404.sample_of(answer, name)
        if not soft_404.is_in_place(sample):
            return sample._replace(wording=None)
        url, name = pattern.missing()
        if sample.wording is None or (again := await self._ask(url, page)) is None:
            return None
        return soft_404.common_to(sample, soft_404.sample_of(again, name))

    async def _ask(self, url: str, page: Fetch) -> Answer | None:
        """Returns the answer, or None if the site says "missing" or the URL is barred."""
        address = address_of(url)
        if page.auth and page.auth[0] == address.origin:
            address = address._replace(auth=page.auth[1])
        target = Target(
            address,
            from_public=page.from_public,
            external=page.target.external,
            is_anonymous=address.host != page.target.address.host,  # A redirect led here.
            is_direct=True,
        )
        fetch = Fetch.of(target)
        result: Request | Response = Request(url, NO_CALLBACK, meta=_META, dont_filter=True)
        while isinstance(result, Request):
            if not self._may_ask(fetch, page):
                return None
            result = await self._send(result, fetch)
        if result.status in (408, 429) or result.status >= 500:
            raise _NoAnswer
        answer = answer_for(result, fetch.chain)
        return answer if answer.is_success and not first_failure(answer, _WALLS) else None

    def _may_ask(self, fetch: Fetch, page: Fetch) -> bool:
        if fetch.host != page.host or len(fetch.chain) > _MOST_HOPS or self._excludes(fetch.url):
            return False
        return self._frontier.robots_allow(address_of(fetch.url))

    async def _send(self, request: Request, fetch: Fetch) -> Request | Response:
        request.meta[META_KEY] = fetch
        self._stats.inc_value("soft_404/probe_count")
        try:
            return await self._downloader.start(request)
        except Stopped:
            raise
        except Exception as error:
            raise _NoAnswer from error


def _patterns_of(url: str) -> Iterator[_Pattern]:
    parts = _LAST_PART.fullmatch(urlsplit(url).path)
    if parts and not is_home(url):
        folder, name, ending = parts.groups()
        yield _Pattern(address_of(url).origin + folder, ending, name.isdigit())
    if around := around_id(url):
        yield _Pattern(*around, is_number=True, is_query=True)


def _section(key: str) -> str:
    """Returns the first folder of the path."""
    return key.split("/")[3]
