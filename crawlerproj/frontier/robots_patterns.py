"""Matches the Allow and Disallow patterns of robots.txt, as RFC 9309 says.

The longest pattern that matches wins, counted in octets, and Allow wins a tie.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable
from os.path import commonprefix
from typing import NamedTuple

from cachetools import LRUCache, cached

_UNPACKED_BYTES = 24 << 20
_BYTES_PER_WILDCARD = 150  # Python's objects for one rule take about this much.
_UNRESERVED = re.compile(rb"[\w.~-]")
_RESPELT = re.compile(rb"%[0-9a-fA-F]{2}|[^\w.~/?=&:@,;+!()*-]")
_RESERVED_IN_QUERY = re.compile(rb"[/:@,;!()]")


class _Match(NamedTuple):
    """A pattern that matches. Of two matches, the one that compares greater decides."""

    octets: int
    allows: bool


class _Unpacked(NamedTuple):
    prefixes: bytes  # These are sorted lines of "pattern verdict", searched in place.
    # Each pairs a piece that any match must hold with its "pattern verdict".
    wildcards: list[tuple[bytes, bytes]]
    size: int


_NO_MATCH = _Match(0, True)


def pack(rules: Iterable[tuple[bytes, bool]]) -> bytes:
    """Returns patterns, and whether each allows, in a small form that needs no more parsing."""
    verdicts: dict[bytes, bool] = {}
    for written, allows in rules:
        pattern = _with_plain_query(_spelling(written.removesuffix(b"$")))
        if written.endswith(b"$"):
            pattern += b"$"
        verdicts[pattern] = allows or verdicts.get(pattern, False)
    pieces = {p: set(p.rstrip(b"$").split(b"*")) for p in verdicts if b"*" in p or b"$" in p}
    uses = Counter(piece for own in pieces.values() for piece in own)
    prefixes = sorted(b"%b %d\n" % (p, verdicts[p]) for p in verdicts if p not in pieces)
    wildcards = []
    for pattern in sorted(pieces, key=lambda p: (len(p), verdicts[p]), reverse=True):
        rarest = min(
            pieces[pattern], key=lambda piece: (not piece, uses[piece], -len(piece), piece)
        )
        wildcards.append(b"%b %b %d\n" % (rarest, pattern, verdicts[pattern]))
    return zlib.compress(b"".join([*prefixes, b"\0", *wildcards]), 1) if verdicts else b""


def allows(packed: bytes, path: str) -> bool:
    """Returns True if the packed rules allow a path, which includes its query."""
    prefixes, wildcards, _ = _unpack(packed)
    as_sent = _spelling(path.encode()).replace(b"*", b"%2A")
    plain = _with_plain_query(as_sent)
    best = _longest_prefix(prefixes, plain)
    both = as_sent if plain == as_sent else as_sent + b" " + plain
    for rule in [rule for piece, rule in wildcards if piece in both]:
        pattern, match = rule[:-2], _Match(len(rule) - 2, rule.endswith(b"1"))
        if match <= best:
            break
        if _matches(pattern, plain if b"?" in pattern else as_sent):
            return match.allows
    return best.allows


def _spelling(text: bytes) -> bytes:
    """Returns the text with its escapes normalised. Reserved ones stay: `%3F` starts no query."""
    return _RESPELT.sub(_respell, text)


def _respell(found: re.Match[bytes]) -> bytes:
    octet = bytes.fromhex(found[0][1:].decode()) if len(found[0]) == 3 else found[0]
    return octet if _UNRESERVED.match(octet) else b"%%%02X" % octet[0]


def _with_plain_query(text: bytes) -> bytes:
    """Returns the text with its query escaped, since there `://` and `%3A%2F%2F` are the same."""
    path, mark, query = text.partition(b"?")
    return path + mark + _RESERVED_IN_QUERY.sub(_respell, query) if query else text


@cached(LRUCache(_UNPACKED_BYTES, lambda unpacked: unpacked.size), key=lambda packed: packed)
def _unpack(packed: bytes) -> _Unpacked:
    text = zlib.decompress(packed)
    prefixes, _, rest = text.partition(b"\0")
    wildcards = [line.partition(b" ")[::2] for line in rest.splitlines()]
    size = len(packed) + len(text) + _BYTES_PER_WILDCARD * (len(wildcards) + 4)
    return _Unpacked(prefixes, wildcards, size)


def _longest_prefix(lines: bytes, path: bytes) -> _Match:
    """Returns the longest pattern that begins the path. It sorts before the path itself."""
    while line := _last_before(lines, path + b"!"):  # "!" sorts just after the space
        pattern = line[:-2]
        if path.startswith(pattern):
            return _Match(len(pattern), line.endswith(b"1"))
        path = path[: len(commonprefix([path, pattern]))]  # noqa: RUF071
    return _NO_MATCH


def _last_before(lines: bytes, limit: bytes) -> bytes:
    found, low, high = b"", 0, len(lines)
    while low < high:
        start = lines.rfind(b"\n", 0, (low + high) // 2) + 1
        end = lines.index(b"\n", start)
        if lines[start:end] < limit:
            found, low = lines[start:end], end + 1
        else:
            high = start
    return found


def _matches(pattern: bytes, path: bytes) -> bool:
    """Returns True if a pattern with wildcards matches. It never backtracks."""
    first, *pieces = pattern.removesuffix(b"$").split(b"*")
    if not path.startswith(first):
        return False
    start, end = len(first), len(path)
    if pattern.endswith(b"$"):
        if not pieces:
            return start == end
        last = pieces.pop()
        if not path.endswith(last, start):
            return False
        end -= len(last)
    for piece in pieces:
        start = path.find(piece, start, end)
        if start < 0:
            return False
        start += len(piece)
    return True
