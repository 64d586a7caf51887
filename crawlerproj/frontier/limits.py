"""Everything that bounds a crawl, as values, and the token bucket that keeps a rate."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from random import Random

from crawlerproj.model.pickling import pickled_by_position

# Timers fire a little late. Lateness up to this is made good, or high rates would not be reached.
TIMER_SLACK = 0.01


@dataclass(frozen=True, slots=True)
class Backoff:
    base: float = 1
    most: float = 60

    def delay(self, retry: int, random: Random) -> float:
        """Returns the wait before retry number `retry`, from 1."""
        return self.least(retry) * (1 + random.random())

    def least(self, retry: int) -> float:
        return min(self.base * 2.0 ** min(retry - 1, 64), self.most / 2)


@dataclass(frozen=True, slots=True)
class HostLimits:
    concurrency: int = 4
    rate: float = 0
    delay: float = 0
    jitter: float = 0
    accepted: frozenset[int] = frozenset()  # These statuses count as ok.


@dataclass(frozen=True, slots=True)
class AutoThrottle:
    target: float = 2
    start_delay: float = 0
    max_delay: float = 60


@dataclass(frozen=True, slots=True)
class Limits:
    concurrency: int = 128
    # This many requests may wait, with no slot, for a connection or a shared server.
    off_wire: int = 0
    rate: float = 0
    burst: int = 1
    host: HostLimits = field(default_factory=HostLimits)
    hosts: Mapping[str, HostLimits] = field(default_factory=dict)
    autothrottle: AutoThrottle | None = None
    backoff: Backoff = field(default_factory=Backoff)
    retries: int = 3
    timeout: float = 30  # This is the time that one request may take.
    outage_max: float = 0
    max_retry_after: float = 300
    obey_robots: bool = False
    queue_size: int = 1000
    read_ahead: int = 32  # This many of an origin's fetches are taken from disk at once.


@pickled_by_position
@dataclass(slots=True)
class TokenBucket:
    """A token bucket, kept as the one time at which it will be full again."""

    rate: float  # The rate is in tokens a second, and 0 is no limit.
    burst: int = 1
    full_at: float = -inf

    @property
    def ready_at(self) -> float:
        return self.full_at - (self.burst - 1) / self.rate if self.rate else -inf

    def take(self, now: float) -> None:
        if self.rate:
            on_schedule = now - self.full_at < TIMER_SLACK
            self.full_at = (self.full_at if on_schedule else now) + 1 / self.rate

    def empty(self, now: float) -> None:
        if self.rate:
            self.full_at = now + self.burst / self.rate
