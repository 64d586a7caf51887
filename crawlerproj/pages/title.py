"""Finds a page's title. This is done for every page, and a parser would cost too much."""

import re
from html import unescape

from scrapy.http import Response
from w3lib.encoding import to_unicode

from crawlerproj.pages.text import ascii_compatible, encoding_of, one_line

_MOST = 2000
_SEARCHED = 2 << 20
_GUESSED_FROM = 32 * 1024  # The encoding is guessed from this many bytes after the title.
_ANY_TITLE = re.compile(rb"<title", re.IGNORECASE)
# Each alternative runs to the end of the input if it must, which keeps the search linear.
_TOKEN = re.compile(
    rb"""<(?:
        title(?=[\s>])[^>]*+>?(?P<title>.*?)(?:</title|\Z)
      | !--(?:-?>|.*?(?:--!?>|\Z))
      | (?P<raw>script|style|textarea|noscript)(?=[\s>]).*?(?:</(?P=raw)|\Z)
      | (?P<opens>svg|math|template)(?=[\s>/])[^>]*+
      | /(?P<closes>svg|math|template)
      | (?:meta|link|img|a)\s(?:[^>=]++|=\s*+(?:"[^"]*+"?|'[^']*+'?)?)*+
    )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


def title_of(response: Response) -> str | None:
    body = ascii_compatible(response)
    found = _find(body)
    if not found:
        return None
    raw = found["title"][: 20 * _MOST]
    if body is not response.body or (raw.isascii() and b"\x1b" not in raw):
        text = raw.decode(errors="replace")
    else:
        text = to_unicode(raw, encoding_of(response, found.start() + _GUESSED_FROM))
    if "&" in text:
        # Such a number is too long for int().
        text = unescape(re.sub(r"&#[0-9]{10,}", "\ufffd", text))
    return one_line(text, _MOST) or None


def _find(body: bytes) -> re.Match[bytes] | None:
    if not _ANY_TITLE.search(body, 0, _SEARCHED):  # This is far quicker than the loop below.
        return None
    foreign = 0  # This counts open elements, such as <svg>, that have a <title> of their own.
    for token in _TOKEN.finditer(body, 0, _SEARCHED):
        match token.lastgroup:
            case "title" if not foreign:
                return token
            case "opens" if not token[0].endswith(b"/"):
                foreign += 1
            case "closes" if foreign:
                foreign -= 1
    return None
