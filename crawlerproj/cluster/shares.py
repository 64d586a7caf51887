"""CONCURRENT_REQUESTS and RATE_LIMIT, as shares that a task holds until it gives them back.

The rate allows one start at each multiple of 1 / rate on the driver's clock. Start number n
belongs to part n % RATE_PARTS, and a part is in one task at a time.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from math import ceil, inf

from crawlerproj.frontier.limits import TokenBucket

RATE_PARTS = 840

_LATENESS = 0.02  # A start may be used this late, or for as long as the burst allows.


def fair_share(total: int, want: float, all_wants: float, tasks: int) -> int:
    """Returns a task's share, in proportion to what it wants. Any surplus is split evenly."""
    if all_wants > total:
        return ceil(total * want / all_wants)
    return ceil(want + (total - all_wants) / tasks)


def spread(parts: Sequence[int], count: int) -> list[int]:
    """Returns `count` of the parts, evenly spaced."""
    count = min(count, len(parts))
    return [parts[index * len(parts) // count] for index in range(count)]


class SharedBucket(TokenBucket):
    """A token bucket whose requests also take one of the starts that this process holds."""

    def __init__(self, rate: float, burst: int) -> None:
        super().__init__(rate, burst)
        self._parts: list[int] = []
        self._first = 0  # This is the number of the first start that is not past.

    @property
    def ready_at(self) -> float:
        return max(super().ready_at, self._next() / self.rate) if self._parts else inf

    def take(self, now: float) -> None:
        super().take(now)
        self._first = self._next() + 1

    def expire(self, now: float) -> None:
        self._skip_to(now - max(self.burst / self.rate, _LATENESS))

    def hold(self, parts: Iterable[int], now: float) -> None:
        before, self._parts = self._parts, sorted(parts)
        if self._parts != before:  # An earlier holder may have used the starts until now.
            self._skip_to(now)

    def _skip_to(self, moment: float) -> None:
        self._first = max(self._first, ceil(moment * self.rate))

    def _next(self) -> int:
        cycle, part = divmod(self._first, RATE_PARTS)
        wraps, index = divmod(bisect_left(self._parts, part), len(self._parts))
        return (cycle + wraps) * RATE_PARTS + self._parts[index]
