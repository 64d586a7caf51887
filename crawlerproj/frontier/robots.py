"""robots.txt by RFC 9309: what each status means, and the groups that address us."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

from crawlerproj.frontier import robots_patterns
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.pickling import pickled_by_position
from crawlerproj.model.statuses import status_fault

MAX_BYTES = 512 * 1024  # The RFC asks for at least 500 KiB.
LIFETIME = 24 * 3600

_TOKEN = re.compile(rb"[a-z0-9_-]+|\*")
_PRODUCT = re.compile(rb"^\s*([\w-]+)|compatible;\s*([\w-]+)|(?<![^\s(;])([\w-]+)/")
# With the usual misspellings, and a colon that was forgotten before a path.
_LINE = re.compile(
    rb"^[ \t]*+(user[ -]?agent|allow|di[as]+l+[oa]w|crawl[ -]delay)[ \t]*+(?::|(?=[/*]))([^#\n]*)",
    re.IGNORECASE | re.MULTILINE,
)
_ORIGIN = re.compile(rb"^https?://[^/]*(?=/)")


@pickled_by_position
@dataclass(frozen=True, slots=True)
class Rules:
    """The rules of one origin. They are small enough to keep for thousands of origins."""

    packed: bytes = b""
    delay: float = 0
    # The origin is private and a public page led there, so it was not asked.
    is_unread: bool = False

    def allow(self, url: str) -> bool:
        if not self.packed:
            return True
        path = "/" + url.partition("://")[2].partition("/")[2]
        return path == "/robots.txt" or robots_patterns.allows(self.packed, path)


ALLOW_ALL = Rules()

# How a fetch of robots.txt ended. None: it was called off, and must be made again.
RobotsResult = Rules | Fault | None


def rules_from(status: int, body: bytes, user_agent: str) -> Rules | Fault:
    if status >= 500:
        return Fault("robots_unavailable", f"robots.txt answers {status}, so nothing is fetched.")
    if status == 429:
        return status_fault(status)
    if status >= 300:
        return ALLOW_ALL
    is_cut = len(body) >= MAX_BYTES
    body = body[:MAX_BYTES].removeprefix(b"\xef\xbb\xbf")
    if body.startswith((b"\xff\xfe", b"\xfe\xff")):
        body = body.decode("utf-16", "replace").encode()
    body = body.replace(b"\r", b"\n")
    if is_cut:  # Half a rule would mean something else.
        body = body.rpartition(b"\n")[0]
    patterns, delay = [], 0.0
    for name, value in _our_lines(body, user_agent):
        if name.startswith(b"crawl"):
            delay = max(delay, _seconds(value))
        elif (pattern := _ORIGIN.sub(b"", value)).startswith((b"/", b"*")):
            patterns.append((pattern, name == b"allow"))
    return Rules(robots_patterns.pack(patterns), delay) if patterns or delay else ALLOW_ALL


def _our_lines(body: bytes, user_agent: str) -> list[tuple[bytes, bytes]]:
    """Returns the lines of all groups that name our product, or else of those for `*`."""
    ours = set(map(b"".join, _PRODUCT.findall(user_agent.lower().encode()))) - {b"mozilla"}
    named: list[tuple[bytes, bytes]] = []
    general: list[tuple[bytes, bytes]] = []
    agents: set[bytes] = set()
    is_named = in_rules = False
    for name, value in _LINE.findall(body):
        name = name.lower()
        if name.startswith(b"user"):
            if in_rules:
                agents, in_rules = set(), False
            agents.update(_TOKEN.findall(value.lower())[:1])
            is_named = is_named or bool(agents & ours)
            continue
        in_rules = True
        if agents & ours:
            named.append((name, value.strip()))
        elif b"*" in agents:
            general.append((name, value.strip()))
    return named if is_named else general


def _seconds(value: bytes) -> float:
    with suppress(ValueError):
        if math.isfinite(seconds := float(value)):
            return seconds
    return 0
