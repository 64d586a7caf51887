"""The bookmarks file that every browser exports."""

import re
from collections.abc import Iterator
from html import unescape
from typing import IO

from crawlerproj.core.urls import trim
from crawlerproj.inputs.lines import MAX_RECORD, read_lines
from crawlerproj.inputs.listing import Entry, Listing

LOOKS_LIKE = re.compile(r"<!DOCTYPE\s+NETSCAPE-Bookmark|<DT>\s*<A\s[^>]*HREF=", re.IGNORECASE)

_HREF = re.compile(r"""<A\s(?:[^<>]{0,2000}?\s)?HREF\s*=\s*("[^"]*|'[^']*|[^\s>]*)""", re.I)
# Only whole references: html.unescape would turn the "&copy=1" of a query into "©=1".
_REFERENCE = re.compile(r"&#?\w{1,12};")


def bookmarks_listing(name: str, text: IO[str]) -> Listing:
    def entries() -> Iterator[Entry]:
        for number, line in enumerate(read_lines(text, MAX_RECORD), 1):
            for href in _HREF.findall(line):
                url = _REFERENCE.sub(lambda found: unescape(found[0]), href.lstrip("\"'"))
                yield Entry(number, trim(url))

    return Listing(name, "browser bookmarks", entries())
