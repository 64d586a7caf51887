"""A page's title. Every HTML response comes here, so no parser is run for it."""

import re
from html import unescape

from scrapy.http import Response

from crawlerproj.pages.text import declared_encoding, guess_encoding, one_line

_MOST = 2000
_SEARCHED = 2 << 20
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
    body, encoding = response.body, None
    if b"\0" in body[:16] and (encoding := declared_encoding(response)):  # UTF-16 or UTF-32
        body, encoding = body[:_SEARCHED].decode(encoding, "replace").encode(), "utf-8"
    raw = _find(body)
    if not raw:
        return None
    if raw.isascii() and b"\x1b" not in raw:
        text = raw.decode()
    else:
        encoding = encoding or declared_encoding(response) or guess_encoding(raw + body[:8192])
        text = raw.decode(encoding, "replace")
    if "&" in text:
        text = unescape(re.sub(r"&#[0-9]{10,}", "\ufffd", text))  # too long for int()
    return one_line(text, _MOST) or None


def _find(body: bytes) -> bytes | None:
    foreign = 0  # elements whose <title> is their own
    for token in _TOKEN.finditer(body, 0, _SEARCHED):
        match token.lastgroup:
            case "title" if not foreign:
                return token["title"][: 20 * _MOST]
            case "opens" if not token[0].endswith(b"/"):
                foreign += 1
            case "closes" if foreign:
                foreign -= 1
    return None
