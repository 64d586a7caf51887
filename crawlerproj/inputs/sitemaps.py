"""Reads a fetched sitemap, which may be XML, RSS, Atom, plain lines or a robots.txt."""

import io
import re
import zlib
from collections.abc import Iterator

from crawlerproj.inputs.cells import Url, url_kind
from crawlerproj.inputs.encodings import Decoder
from crawlerproj.inputs.lines import text_entries
from crawlerproj.inputs.listing import CHUNK
from crawlerproj.inputs.streams import GZIP, Gunzipped, Peekable
from crawlerproj.inputs.xmllists import Location as Location
from crawlerproj.inputs.xmllists import XmlList, find_root
from crawlerproj.model.exits import UsageError
from crawlerproj.model.urls import resolve_or_keep, trim, with_base

MAX_BYTES = 50 << 20

_NAME = "The sitemap"
_ROBOTS_LINE = re.compile(r"^[ \t]*sitemap[ \t]*:[ \t]*([^\s#]+)", re.IGNORECASE | re.MULTILINE)


def fetched_locations(
    body: bytes, url: str, is_robots: bool, encoding: str | None = None
) -> Iterator[Location]:
    """Yields the locations that can be read, and then raises UsageError for a flaw."""
    problem = None
    if body.startswith(GZIP):
        body, problem = _unzipped(body)
    try:
        yield from _locations(body, url, is_robots, encoding)
    except UsageError:
        if not problem:
            raise
    if problem:
        raise UsageError(problem)


def _locations(body: bytes, url: str, is_robots: bool, encoding: str | None) -> Iterator[Location]:
    decoder = Decoder(_NAME, Peekable(io.BytesIO(body).read), encoding)
    text, head = decoder.open(errors="replace"), decoder.head
    if trim(head).startswith("<") or find_root(head):
        for location in XmlList(_NAME, head).locations(text):
            yield location._replace(text=with_base(location.text, url))
    elif is_robots or _ROBOTS_LINE.search(head):
        for listed in _ROBOTS_LINE.findall(text.read()):
            yield Location(resolve_or_keep(url, listed), is_sitemap=True)
    elif trim(head) and not any(url_kind(line) == Url.FULL for line in head.splitlines()):
        raise UsageError("The answer is not a sitemap.")
    else:
        yield from (Location(with_base(entry.text, url)) for entry in text_entries(text))


def _unzipped(body: bytes) -> tuple[bytes, str | None]:
    """Returns the content and None, or its whole lines and tags and why there is no more."""
    stream, content = Gunzipped(Peekable(io.BytesIO(body).read)), bytearray()
    try:
        while len(content) <= MAX_BYTES:
            if not (chunk := stream.read(CHUNK)):
                return bytes(content), None
            content += chunk
        problem = "The sitemap is larger than 50 MiB."
    except (EOFError, zlib.error):
        problem = "The sitemap's gzip data is damaged."
    del content[max(content.rfind(b"\n"), content.rfind(b">")) + 1 :]
    return bytes(content), problem
