"""Reads a response's head as Chromium does, for the answers that libcurl refuses."""

import re
from typing import NamedTuple

MOST_BYTES = 256 * 1024

_START = re.compile(rb"(?is).{0,4}?http")
_STATUS_LINE = re.compile(rb"(?i)http(?:/(\d)[^.\s]*\.(\d))?\S*(?:[ \t]+(\d+))?")
_LINE_BREAKS = re.compile(rb"[\r\n]+")


class Head(NamedTuple):
    status: int
    lines: list[bytes]  # They are as libcurl would give them, with a well-formed status line.
    is_chunked: bool
    length: int | None  # None if the body ends with its chunks or the connection


def may_be_head(start: bytes | bytearray) -> bool:
    return bool(_START.match(start))


def parse_head(raw: bytes) -> Head:
    """Returns the parsed head. Raises ValueError for what Chromium refuses too."""
    start = _START.match(raw)
    if not start or b"\0" in raw:
        raise ValueError("its head is malformed")
    first, *rest = _LINE_BREAKS.split(raw[start.end() - 4 :])
    parts = _STATUS_LINE.match(first)
    assert parts
    is_modern = parts[1] is not None and (parts[1], parts[2]) >= (b"1", b"1")
    status = int(parts[3][:9] if parts[3] else 200)
    fields = _fields(rest)
    is_chunked = is_modern and b"chunked" in _listed(fields, b"transfer-encoding")
    lengths = set() if is_chunked else _listed(fields, b"content-length")
    locations = {value for name, value in fields if name.lower() == b"location"}
    if len(lengths) > 1 or len(locations) > 1:
        raise ValueError("its headers contradict each other")
    length = next((int(text) for text in lengths if text.isdigit() and len(text) < 19), None)
    lines = [b"HTTP/1.%d %d" % (is_modern, status), *map(b": ".join, fields), b""]
    return Head(status, lines, is_chunked, length)


def _fields(lines: list[bytes]) -> list[tuple[bytes, bytes]]:
    fields: list[tuple[bytes, bytes]] = []
    for line in lines:
        name, colon, value = line.partition(b":")
        if line.startswith((b" ", b"\t")):
            if fields:
                fields[-1] = fields[-1][0], fields[-1][1] + b" " + line.strip()
        elif colon and name:
            fields.append((name.rstrip(), value.strip()))
    return fields


def _listed(fields: list[tuple[bytes, bytes]], wanted: bytes) -> set[bytes]:
    values = b",".join(value for name, value in fields if name.lower() == wanted)
    return {value.strip().lower() for value in values.split(b",")} - {b""}
