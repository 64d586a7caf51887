"""robots.txt by RFC 9309: the group that addresses us, matched by Protego."""

import re
import zlib
from collections import OrderedDict
from dataclasses import dataclass

from protego import Protego

from crawlerproj.core.outcomes import Fault
from crawlerproj.core.statuses import status_fault

MAX_BYTES = 512 * 1024  # the RFC asks for at least 500 KiB
LIFETIME = 24 * 3600

_PARSED_BYTES = 1_000_000  # parsed rules take some twenty times the room of their text
_TOKEN = re.compile(r"[a-z0-9_-]+|\*")
_LINE = re.compile(r"^[ \t]*([a-z][a-z -]*):[ \t]*([^#\n]*)", re.IGNORECASE | re.MULTILINE)
_NOT_IN_GROUPS = {"sitemap", "host"}


@dataclass(frozen=True, slots=True)
class Rules:
    """Small enough to keep for thousands of origins; parsed on demand."""

    packed: bytes = b""
    delay: float = 0

    def allow(self, url: str) -> bool:
        return not self.packed or _parsed.get(self.packed).can_fetch(url, "*")


ALLOW_ALL = Rules()


def rules_from(status: int, body: bytes, user_agent: str) -> Rules | Fault:
    if status >= 500:
        return Fault("robots_unavailable", f"robots.txt answers {status}, so nothing is fetched.")
    if status == 429:
        return status_fault(status)
    if status >= 300:
        return ALLOW_ALL
    if len(body) >= MAX_BYTES:  # a rule cut in half would mean something else
        body = body[:MAX_BYTES].rpartition(b"\n")[0]
    encoding = "utf-16" if body[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    lines = _our_lines(body.decode(encoding, "replace").replace("\r", "\n"), user_agent)
    if not lines:
        return ALLOW_ALL
    packed = zlib.compress("\n".join(["user-agent: *", *lines]).encode())
    return Rules(packed, _parsed.get(packed).crawl_delay("*") or 0)


def _our_lines(text: str, user_agent: str) -> list[str]:
    """Protego alone would also take a group whose name is only a prefix of ours."""
    ours = set(_TOKEN.findall(user_agent.lower())) - {"mozilla", "compatible", "*"}
    named: list[str] = []
    general: list[str] = []
    agents: set[str] = set()
    is_named = in_rules = False
    for name, value in _LINE.findall(text):
        name = name.strip().lower()
        if name in ("user-agent", "useragent", "user agent"):
            if in_rules:
                agents, in_rules = set(), False
            agents.update(_TOKEN.findall(value.lower())[:1])
            is_named = is_named or bool(agents & ours)
        elif name not in _NOT_IN_GROUPS:
            in_rules = True
            if agents & ours:
                named.append(f"{name}: {value}")
            elif "*" in agents:
                general.append(f"{name}: {value}")
    return named if is_named else general


class _ParsedRules:
    def __init__(self) -> None:
        self._recent: OrderedDict[bytes, tuple[Protego, int]] = OrderedDict()
        self._size = 0

    def get(self, packed: bytes) -> Protego:
        if packed in self._recent:
            self._recent.move_to_end(packed)
            return self._recent[packed][0]
        text = zlib.decompress(packed).decode()
        parser, size = Protego.parse(text), len(text) + 200
        self._recent[packed] = parser, size
        self._size += size
        while self._size > _PARSED_BYTES:
            self._size -= self._recent.popitem(last=False)[1][1]
        return parser


_parsed = _ParsedRules()
