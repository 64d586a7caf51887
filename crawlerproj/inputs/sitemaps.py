"""Sitemaps, on disk or fetched. Streamed through expat, which is never let expand an entity."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from gzip import BadGzipFile, GzipFile
from typing import IO, NamedTuple
from xml.parsers import expat

from ada_url import join_url

from crawlerproj.core.exits import BadUse
from crawlerproj.core.urls import MAX_LINE, trim
from crawlerproj.inputs.columns import url_strength
from crawlerproj.inputs.encodings import FALLBACK, detect_encoding
from crawlerproj.inputs.lines import MAX_RECORD, text_entries
from crawlerproj.inputs.listing import Entry, Listing

MAX_BYTES = 50 << 20
MAX_NESTING = 100

_CHUNK = 1 << 16
# For each root: the path below it to the element that holds a URL. The last is Scrapy's XML feed.
_PLACES = {"urlset": ["url", "loc"], "sitemapindex": ["sitemap", "loc"], "items": ["item", "url"]}
_ROBOTS_LINE = re.compile(r"^\s*sitemap\s*:\s*([^\s#]+)", re.IGNORECASE | re.MULTILINE)


class Location(NamedTuple):
    text: str
    is_sitemap: bool


def sitemap_listing(name: str, text: IO[str]) -> Listing:
    def entries() -> Iterator[Entry]:
        for number, location in enumerate(_Reader(name).locations(text), 1):
            if location.is_sitemap:
                raise BadUse(f"{name} is an index of sitemaps. Give its URL with -a sitemap=.")
            yield Entry(number, location.text)

    return Listing(name, "a sitemap", entries())


def fetched_locations(body: bytes, url: str, is_robots: bool) -> Iterator[Location]:
    """Raises BadUse, after the locations that could be read."""
    body = _unzipped(body) if body.startswith(b"\x1f\x8b") else body
    encoding = detect_encoding(body[:_CHUNK])
    errors = FALLBACK if encoding.startswith("utf-8") else "replace"
    text = io.TextIOWrapper(io.BytesIO(body), encoding, errors)
    head = trim(body[:_CHUNK].decode(encoding, "replace"))
    if head.startswith("<"):
        yield from _Reader("The sitemap").locations(text)
    elif is_robots or _ROBOTS_LINE.search(head):
        for listed in _ROBOTS_LINE.findall(text.read()):
            with suppress(ValueError):
                listed = join_url(url, listed)
            yield Location(listed, True)
    elif head and not any(url_strength(line) == 2 for line in head.splitlines()):
        raise BadUse("The answer is not a sitemap.")
    else:
        yield from (Location(entry.text, False) for entry in text_entries(text))


def _unzipped(body: bytes) -> bytes:
    try:
        data = GzipFile(fileobj=io.BytesIO(body)).read(MAX_BYTES + 1)
    except (BadGzipFile, EOFError, zlib.error):
        raise BadUse("The sitemap's gzip data is damaged.") from None
    if len(data) > MAX_BYTES:
        raise BadUse("The sitemap is larger than 50 MiB.")
    return data


class _Reader:
    def __init__(self, name: str) -> None:
        self._name = name
        self._path: list[str] = []
        self._place: list[str] = []
        self._text = ""
        self._found: list[Location] = []
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self._data, self._refuse_entity

    def locations(self, text: IO[str]) -> Iterator[Location]:
        chunk, fed = text.read(_CHUNK).lstrip("\ufeff \t\r\n"), 0
        while True:
            data, problem = chunk.encode(errors="replace"), None
            fed += len(data)
            try:
                self._parser.Parse(data, not chunk)
            except expat.ExpatError as error:
                problem = f"{expat.ErrorString(error.code)}, line {error.lineno}"
            yield from self._found
            self._found.clear()
            if problem:
                raise BadUse(f"{self._name} is not well-formed XML: {problem}.")
            if fed - self._parser.CurrentByteIndex > MAX_RECORD:
                raise BadUse(f"{self._name} has a tag of more than 16 MiB.")
            if not chunk:
                return
            chunk = text.read(_CHUNK)

    def _start(self, tag: str, attributes: object) -> None:
        if not self._path:
            prefix, colon, root = tag.rpartition(":")
            if root not in _PLACES:
                raise BadUse(f"{self._name} is not a sitemap: its root element is <{tag}>.")
            # With the root's own prefix, so that <image:loc> is never taken for <loc>.
            self._place = [prefix + colon + part for part in (root, *_PLACES[root])]
        if len(self._path) >= MAX_NESTING:
            raise BadUse(f"{self._name} is nested more than {MAX_NESTING} deep.")
        self._path.append(tag)

    def _data(self, text: str) -> None:
        if self._path == self._place and len(self._text) <= MAX_LINE:
            self._text += text

    def _end(self, tag: str) -> None:
        if self._path == self._place:
            self._found.append(Location(trim(self._text), self._path[0].endswith("index")))
            self._text = ""
        self._path.pop()

    def _refuse_entity(self, *declaration: object) -> None:
        raise BadUse(f"{self._name} declares XML entities, which are never expanded.")
