"""Reads a page's refresh, from its header or its tags, as browsers do."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, cast

from ada_url import join_url
from lxml import etree
from scrapy.http import Response

from crawlerproj.model.urls import MAX_LINE
from crawlerproj.pages.text import ascii_compatible, is_html, text_of

_START = 32 * 1024  # This many bytes are always searched.
_LONGEST_HEAD = 512 * 1024
_MOST_TAGS = 5000
_FED_AT_ONCE = 256
_INERT_TAGS = ("noscript", "template")
# Every page is searched for this, and only those that have it are parsed. It begins at the "-" of
# "http-equiv", which has no case, so the search can skip ahead.
_DECLARED = re.compile(rb"""-(?i:equiv\s*+=\s*+["']?refresh)""")
_CONTENT = re.compile(
    r"\s*+(?=[\d.])(?P<delay>\d*+)[\d.]*+(?:\Z|(?=[\s;,])\s*+[;,]?\s*+(?:url\s*+=\s*+)?(?P<url>.*))",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)


class Refresh(NamedTuple):
    delay: float
    url: str  # It keeps its fragment, and may have any scheme.


def refresh_of(response: Response) -> Refresh | None:
    """Returns the page's first valid refresh, or None.

    If that one only reloads the page, a later one that is due as soon or sooner takes its place.
    """
    reload = None
    for refresh in _refreshes(response):
        if reload and refresh.delay > reload.delay:
            continue
        if refresh.url.partition("#")[0] != response.url:
            return refresh
        reload = refresh
    return reload


def parse_refresh(content: str) -> Refresh | None:
    """Returns the refresh with its URL as written, which is empty for a reload."""
    parts = _CONTENT.match(content) if len(content) <= MAX_LINE else None
    if not parts:
        return None
    reference = parts["url"] or ""
    if reference.startswith(("'", '"')):
        reference = reference[1:].partition(reference[0])[0]
    return Refresh(float(parts["delay"] or 0), reference.strip())


def _refreshes(response: Response) -> Iterator[Refresh]:
    """Yields the header's refresh and then those of the tags. A download has none."""
    if values := dict.get(response.headers, b"Refresh"):
        disposition = response.headers.get(b"Content-Disposition") or b""
        if disposition.lower().startswith(b"attachment"):
            return
        if found := _resolved(values[0].decode(errors="replace"), response.url, response.url):
            yield found
    if not is_html(response):
        return
    body, end = ascii_compatible(response), _START
    if len(body) > _START and body.find(b"</head", 0, _START) < 0:
        end = body.find(b"</head", _START - 6, _LONGEST_HEAD) + 1 or _LONGEST_HEAD
    if count := len(_DECLARED.findall(body, 0, end)):
        source = text_of(response, end + MAX_LINE).encode() if body is response.body else body
        yield from _RefreshTags(response.url, count).read(
            source[: end + MAX_LINE].replace(b"\0", b"")
        )


def _resolved(content: str, own_url: str, base: str) -> Refresh | None:
    if found := parse_refresh(content):
        with suppress(ValueError):
            return found._replace(url=join_url(base, found.url) if found.url else own_url)
    return None


class _RefreshTags:
    """An lxml parser target that collects the refreshes in a page's tags.

    It stops as soon as it has seen `count` of them, which is as many as the page can have.
    """

    def __init__(self, url: str, count: int) -> None:
        self._url, self._unseen = url, count
        self._base: str | None = None
        self._found: list[Refresh] = []
        self._tags = self._inert_depth = 0

    def read(self, source: bytes) -> Iterator[Refresh]:
        parser = etree.HTMLParser(target=cast(Any, self), encoding="utf-8")
        for start in range(0, len(source), _FED_AT_ONCE):
            parser.feed(source[start : start + _FED_AT_ONCE])
            yield from self._found
            self._found.clear()
            if self._unseen <= 0 or self._tags > _MOST_TAGS:
                return

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._tags += 1
        is_refresh = tag == "meta" and attributes.get("http-equiv", "").lower() == "refresh"
        self._unseen -= is_refresh
        if tag in _INERT_TAGS:
            self._inert_depth += 1
        elif self._inert_depth:
            return
        elif tag == "base" and self._base is None and "href" in attributes:
            with suppress(ValueError):
                self._base = join_url(self._url, attributes["href"])
        elif is_refresh:
            content = attributes.get("content", "")
            if found := _resolved(content, self._url, self._base or self._url):
                self._found.append(found)

    def end(self, tag: str) -> None:
        self._inert_depth -= tag in _INERT_TAGS

    def close(self) -> None:
        pass
