"""Finds a response's type, encoding and text, as browsers do."""

import re
from functools import lru_cache

from scrapy.http import Response
from w3lib.encoding import (
    html_body_declared_encoding,
    html_encoding,
    html_to_unicode,
    http_content_type_encoding,
    read_bom,
)

_RECODED = 2 << 20
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_LOOKS_LIKE_HTML = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|title|body|script|div|h1|p|a|!--)[\s>]", re.I
)


def header(response: Response, name: bytes) -> str | None:
    """Returns a header's value, with repeated headers joined. `name` must be in title case."""
    values = dict.get(response.headers, name)
    return b", ".join(values).decode("latin-1") if values else None


def content_type(response: Response) -> str | None:
    values = dict.get(response.headers, b"Content-Type")
    return values[-1].decode("latin-1") if values else None


@lru_cache(maxsize=256)
def media_type(declared: str | None) -> str:
    return (declared or "").partition(";")[0].strip().lower()


@lru_cache(maxsize=256)
def _media_type_in(value: bytes) -> str:
    return media_type(value.decode("latin-1"))


def is_html(response: Response) -> bool:
    values = dict.get(response.headers, b"Content-Type")
    kind = values and _media_type_in(values[-1])
    return kind in _HTML_TYPES if kind else bool(_LOOKS_LIKE_HTML.match(response.body))


def is_stylesheet(response: Response) -> bool:
    return media_type(content_type(response)) == "text/css"


def declares_encoding(response: Response) -> bool:
    body = response.body
    in_header = http_content_type_encoding(content_type(response))
    return bool(in_header or read_bom(body)[0] or html_body_declared_encoding(body))


def encoding_of(response: Response, most: int | None = None) -> str:
    """Returns the encoding that `text_of` uses. A guess looks at no more than `most` bytes."""
    return html_encoding(_label(response), response.body[:most], url=response.url)


def text_of(response: Response, most: int | None = None) -> str:
    """Returns the text of the body, or of its first `most` bytes."""
    return html_to_unicode(_label(response), response.body[:most], url=response.url)[1]


def ascii_compatible(response: Response) -> bytes:
    """Returns the body in a form whose tags can be searched as ASCII.

    Only UTF-16 needs a change, and of that only the start is returned, as UTF-8.
    """
    body = response.body
    if b"\0" in body[:16] and encoding_of(response, 1024).startswith("utf-16"):
        return text_of(response, _RECODED).encode()
    return body


def one_line(text: str, most: int) -> str:
    return " ".join(text[: 20 * most].replace("\0", "\ufffd").split())[:most]


def _label(response: Response) -> str | None:
    return "charset=utf-8" if "rendered" in response.flags else content_type(response)
