"""Decides what to read from a response, and where: on the event loop or in a worker process."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from scrapy.http import Response
from scrapy.settings import BaseSettings

from crawlerproj.columns import any_needs
from crawlerproj.config.arguments import Arguments
from crawlerproj.config.extract import Extractor
from crawlerproj.model.fetch import Fetch
from crawlerproj.pages.content import Content, Parts, parse_page, parse_unless_deep
from crawlerproj.pages.document import looks_like_json
from crawlerproj.pages.fingerprint import has_fingerprint
from crawlerproj.pages.text import content_type, is_html, is_stylesheet, media_type
from crawlerproj.pages.workers import ParserProcesses

# Within these limits, the worst markup takes the parsers about a tenth of a second.
_SMALL_BYTES, _SMALL_TAGS, _SMALL_STYLESHEET = 64 * 1024, 2000, 16 * 1024
_SLOW_QUERY = re.compile(r"re:|preceding|following|~")  # These may be slow on any page.
_SLICE = 0.02  # One iteration of the event loop parses for this many seconds.
_MOST_WAITING = 16 << 20
_LEAST_WEIGHT = 128 * 1024  # A page counts as at least this, so that thousands cannot queue.
_NOT_TEXT = ("image/", "audio/", "video/", "font/", "application/pdf", "application/zip")
_NOTHING = Parts()


class _ParseQueue:
    """Limits how many pages are parsed at once, and counts the bytes of those that wait."""

    def __init__(self, at_once: int) -> None:
        self._free = asyncio.Semaphore(at_once)
        self.pages = self.waiting_bytes = 0

    @asynccontextmanager
    async def slot(self, response: Response) -> AsyncIterator[None]:
        self.pages += 1
        try:
            await self._wait(max(len(response.body), _LEAST_WEIGHT))
            try:
                yield
            finally:
                self._free.release()
        finally:
            self.pages -= 1

    async def _wait(self, weight: int) -> None:
        self.waiting_bytes += weight
        try:
            await self._free.acquire()
        finally:
            self.waiting_bytes -= weight


class PageReader:
    """Parses each response once, and never blocks the event loop for long.

    The downloader awaits `read` for a fetch's last response, and the spider then calls `take`.
    Small pages are parsed on the loop, for a short time in each of its iterations. The others wait
    for a worker process.
    """

    def __init__(self, arguments: Arguments, settings: BaseSettings) -> None:
        self._arguments, self._reads_links = arguments, arguments.reads_links
        asked = {*arguments.fields, *arguments.checks}
        self._needs_outline = arguments.render == "auto" or any_needs(asked, "outline")
        self._needs_main_text = any_needs(arguments.fields, "main_text")
        self._needs_fingerprint = bool(settings.get("JOBDIR"))
        self._wants_parts = bool(
            self._needs_outline
            or self._needs_main_text
            or self._needs_fingerprint
            or self._reads_links
            or arguments.anchors
            or arguments.extract
        )
        self._has_slow_query = _has_slow_query(arguments.extract)
        self._workers = ParserProcesses(settings["PARSE_TIMEOUT"])
        self._for_worker = _ParseQueue(_worker_count(settings["PROCESSES"]))
        self._for_loop = 0  # These pages wait for a later iteration of the loop.
        self._spent = 0.0  # This many seconds went on parsing in this iteration.
        self._contents: WeakKeyDictionary[Response, Content] = WeakKeyDictionary()

    def is_full(self) -> bool:
        """Returns True while no request should start, and no large body be loaded."""
        return self._for_loop > 0 or self._for_worker.waiting_bytes >= _MOST_WAITING

    @property
    def pages(self) -> int:
        """The number of pages that are being parsed or wait for it."""
        return self._for_loop + self._for_worker.pages

    def must_read(self, fetch: Fetch, response: Response) -> bool:
        """Returns False if only a small page's title is wanted, which `take` finds at once."""
        return self._wants_parts or fetch.wants_text or len(response.body) > _SMALL_BYTES

    async def read(self, fetch: Fetch, response: Response) -> Content:
        if (content := self._contents.get(response)) is None:
            content = await self.parse(response, self._wanted(fetch, response))
            self._contents[response] = content
        return content

    def take(self, fetch: Fetch, response: Response) -> Content:
        """Returns what `read` found. If `read` never saw the response, it is parsed now."""
        content = self._contents.pop(response, None)
        return content or parse_page(response, self._wanted(fetch, response))

    async def parse(self, response: Response, wanted: Parts) -> Content:
        if wanted is _NOTHING and len(response.body) <= _SMALL_BYTES:
            return parse_page(response, wanted)
        if self._is_quick(response, wanted):
            while self._spent > _SLICE:
                await self._yield_to_loop()
            if content := self._parse_here(response, wanted):
                return content
        async with self._for_worker.slot(response):
            return await self._workers.parse(response, wanted)

    def close(self) -> None:
        self._workers.close()

    def is_searched(self, fetch: Fetch, response: Response) -> bool:
        """Returns True if the response is searched for links.

        A stylesheet on another site is too, since its assets belong to the page that uses it.
        """
        if not self._reads_links or not 200 <= response.status < 300:
            return False
        return not fetch.target.external or (self._arguments.assets and is_stylesheet(response))

    async def _yield_to_loop(self) -> None:
        self._for_loop += 1
        try:
            await asyncio.sleep(0)  # This lets transfers, timers and signals run.
        finally:
            self._for_loop -= 1

    def _parse_here(self, response: Response, wanted: Parts) -> Content | None:
        if not self._spent:
            asyncio.get_running_loop().call_soon(self._end_slice)
        started = time.perf_counter()
        try:
            return parse_unless_deep(response, wanted)
        finally:
            self._spent += time.perf_counter() - started

    def _end_slice(self) -> None:
        self._spent = 0

    def _wanted(self, fetch: Fetch, response: Response) -> Parts:
        if not (self._wants_parts or fetch.wants_text):
            return _NOTHING
        arguments, is_page = self._arguments, is_html(response)
        has_links = is_page or (arguments.assets and is_stylesheet(response))
        links = has_links and self.is_searched(fetch, response)
        wanted = Parts(
            outline=is_page and self._needs_outline,
            links=links,
            assets=links and arguments.assets,
            anchors=is_page and arguments.anchors and 200 <= response.status < 300,
            visible_text=fetch.wants_text,
            main_text=self._needs_main_text,
            fingerprint=self._needs_fingerprint and has_fingerprint(response),
            extract=arguments.extract or None,
        )
        return wanted if any(wanted) else _NOTHING

    def _is_quick(self, response: Response, wanted: Parts) -> bool:
        body = response.body
        if wanted is _NOTHING or not body or is_binary(response):
            return True
        if (wanted.main_text and is_html(response)) or (wanted.extract and self._has_slow_query):
            return False
        if wanted.assets and is_stylesheet(response):
            return len(body) <= _SMALL_STYLESHEET
        return len(body) <= _SMALL_BYTES and body.count(b"<") <= _SMALL_TAGS


def is_binary(response: Response) -> bool:
    """Returns True if no parser will look at the body."""
    kind = media_type(content_type(response))
    may_be_read = kind.endswith("+xml") or looks_like_json(response)
    return kind.startswith(_NOT_TEXT) and not may_be_read


def _has_slow_query(extractors: Mapping[str, Extractor]) -> bool:
    return any(_SLOW_QUERY.search(extractor.query) for extractor in extractors.values())


def _worker_count(processes: int) -> int:
    """Returns at least two, so that one slow page does not hold up the rest."""
    return max(2, min(4, (os.cpu_count() or 1) // processes))
