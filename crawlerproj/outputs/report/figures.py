"""The numbers behind the report's two charts and its tables of hosts."""

import math
import sqlite3
from bisect import bisect_right
from collections import Counter
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

_LATENCY_EDGES = (10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000)
_MOST_BARS = 60
_IN_MEMORY = 5000
_HOSTS = (
    "CREATE TABLE hosts (host PRIMARY KEY, urls, total, most, refusals, throttled) WITHOUT ROWID"
)


class Bar(NamedTuple):
    label: str
    value: int
    marked: int = 0  # This part of it failed.


class Latencies:
    def __init__(self) -> None:
        self._counts = [0] * (len(_LATENCY_EDGES) + 1)

    def add(self, milliseconds: int) -> None:
        self._counts[bisect_right(_LATENCY_EDGES, milliseconds)] += 1

    def bars(self) -> list[Bar]:
        names = [f"{edge}ms" if edge < 1000 else f"{edge / 1000:g}s" for edge in _LATENCY_EDGES]
        labels = [*(f"<{name}" for name in names), f"≥{names[-1]}"]
        return list(map(Bar, labels, self._counts)) if any(self._counts) else []


class Timeline:
    """Counts requests over time. Each counts at the time when its URL got its result."""

    def __init__(self, since: int = 0) -> None:
        self._since = since  # A result that was kept from an earlier run cost no request.
        self._requests: Counter[int] = Counter()
        self._failed: Counter[int] = Counter()
        self.step = 1

    def add(self, checked_at: str, requests: int, has_failed: bool) -> None:
        if (second := _second(checked_at)) is not None and second >= self._since:
            self._requests[second] += requests
            if has_failed:
                self._failed[second] += requests

    def bars(self) -> list[Bar]:
        if not self._requests:
            return []
        first, span = min(self._requests), max(self._requests) - min(self._requests) + 1
        self.step = step = math.ceil(span / _MOST_BARS)
        sums = [[0, 0] for _ in range(math.ceil(span / step))]
        for second, count in self._requests.items():
            sums[(second - first) // step][0] += count
            sums[(second - first) // step][1] += self._failed[second]
        return [
            Bar(f"{datetime.fromtimestamp(first + index * step, UTC):%H:%M:%S}", *counts)
            for index, counts in enumerate(sums)
        ]


@lru_cache(maxsize=4096)
def _second(checked_at: str) -> int | None:
    try:
        return int(datetime.fromisoformat(checked_at).timestamp())
    except ValueError:  # A pipeline may have changed the format.
        return None


class HostFigures(NamedTuple):
    host: str
    urls: int
    mean_ms: int
    most_ms: int
    refusals: int
    throttled: int


class Hosts:
    """Sums the figures of each host on disk, since there may be millions."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute(_HOSTS)
        self._sums: dict[str, list[int]] = {}

    def add(self, host: str, elapsed: int | None, refusals: int, is_throttled: bool) -> None:
        sums = self._sums.setdefault(host, [0, 0, 0, 0, 0])
        if elapsed is not None:
            sums[0] += 1
            sums[1] += elapsed
            sums[2] = max(sums[2], elapsed)
        sums[3] += refusals
        sums[4] += is_throttled
        if len(self._sums) > _IN_MEMORY:
            self._flush()

    def slowest(self, count: int) -> list[HostFigures]:
        return self._top("urls > 0", "total / urls", count)

    def throttled(self, count: int) -> list[HostFigures]:
        return self._top("refusals + throttled > 0", "refusals + throttled", count)

    def close(self) -> None:
        self._db.close()

    def _top(self, condition: str, order: str, count: int) -> list[HostFigures]:
        self._flush()
        rows = self._db.execute(
            "SELECT host, urls, total / max(urls, 1), most, refusals, throttled FROM hosts"
            f" WHERE {condition} ORDER BY {order} DESC LIMIT ?",
            (count,),
        )
        return [HostFigures(*row) for row in rows]

    def _flush(self) -> None:
        self._db.executemany(
            "INSERT INTO hosts VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET"
            " urls = urls + ?2, total = total + ?3, most = max(most, ?4),"
            " refusals = refusals + ?5, throttled = throttled + ?6",
            [(host, *sums) for host, sums in self._sums.items()],
        )
        self._sums = {}
