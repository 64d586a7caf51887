"""A token bucket, kept as the one time at which it will be full again."""

from dataclasses import dataclass
from math import inf

from crawlerproj.model.pickling import pickled_by_position

# Timers fire a little late. Lateness up to this is made good, or high rates would not be reached.
TIMER_SLACK = 0.01


@pickled_by_position
@dataclass(slots=True)
class TokenBucket:
    rate: float  # tokens a second; 0 is no limit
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
