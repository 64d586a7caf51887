"""A response's type and text, decided as browsers decide them."""

import codecs
import re
from functools import lru_cache

from scrapy.http import Response
from w3lib.encoding import html_body_declared_encoding, http_content_type_encoding, read_bom

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_LOOKS_LIKE_HTML = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|title|body|script|div|h1|p|a|!--)[\s>]", re.I
)
_SAMPLE = 32 * 1024
_HIGH_RUN = re.compile(rb"[\x80-\xff]{3}")


def header(response: Response, name: bytes) -> str | None:
    """`name` is in title case. Repeated headers are joined, as HTTP allows."""
    values = dict.get(response.headers, name)
    return b", ".join(values).decode("latin-1") if values else None


def content_type(response: Response) -> str | None:
    values = dict.get(response.headers, b"Content-Type")
    return values[-1].decode("latin-1") if values else None


@lru_cache(maxsize=256)
def media_type(declared: str | None) -> str:
    return (declared or "").partition(";")[0].strip().lower()


def is_html(response: Response) -> bool:
    kind = media_type(content_type(response))
    return kind in _HTML_TYPES if kind else bool(_LOOKS_LIKE_HTML.match(response.body))


def declared_encoding(response: Response) -> str | None:
    body = response.body
    if "rendered" in response.flags:
        return "utf-8"
    if found := read_bom(body)[0] or _in_header(content_type(response)):
        return found
    found = html_body_declared_encoding(body)
    # A declaration that could be read as ASCII is not in UTF-16.
    return "utf-8" if found and found.startswith("utf") else _if_text(found)


def encoding_of(response: Response) -> str:
    return declared_encoding(response) or guess_encoding(response.body[:_SAMPLE])


def guess_encoding(sample: bytes) -> str:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample)
    except UnicodeDecodeError:
        if not _HIGH_RUN.search(sample):  # accents here and there
            return "cp1252"
        from charset_normalizer import from_bytes

        best = from_bytes(sample).best()
        return best.encoding if best else "cp1252"
    return "utf-8"


def text_of(response: Response) -> str:
    return response.body.decode(encoding_of(response), "replace").removeprefix("\ufeff")


def one_line(text: str, most: int) -> str:
    return " ".join(text[: 20 * most].replace("\0", "\ufffd").split())[:most]


@lru_cache(maxsize=256)
def _in_header(declared: str | None) -> str | None:
    return _if_text(http_content_type_encoding(declared))


def _if_text(encoding: str | None) -> str | None:
    """Python also knows `hex`, `idna` and the like as encodings."""
    try:
        b"\x80a".decode(encoding or "ascii", "replace")
    except (LookupError, ValueError):
        return None
    return None if encoding and "escape" in encoding else encoding
