"""AutoThrottle for one host, or for one server that several hosts share.

Scrapy's rule spaces requests by latency / target concurrency. On top of it, a sign of overload
halves the rate, and every answer wins some back: slowly at first, so that a host with a fixed
quota is seldom pushed over it, then faster, so that a short overload is soon forgotten.

A host that still refuses now and then at a pace well below one that it has just served is flaky,
not overloaded. It gets its pace back, for as long as most requests are answered.
"""

from dataclasses import dataclass
from math import inf

from crawlerproj.frontier.limits import AutoThrottle
from crawlerproj.model.pickling import pickled_by_position

_SMOOTHING = 0.3
_FIRST_RATE = 20.0  # This rate is halved when a fast host first refuses.
_RECOVERED_RATE = 1000.0
_GAIN_PER_ANSWER = 0.1
_ACCELERATION = 0.003
_SHARE_SMOOTHING = 0.08
# A host that refuses a larger share, or more in a row, is not just flaky.
_MOST_FLAKY_SHARE, _MOST_FLAKY_RUN = 0.65, 7


@pickled_by_position
@dataclass(slots=True)
class Throttle:
    latency: float | None = None
    rate: float = inf
    slowed_at: float = -inf
    answers: int = 0  # These are counted from the last slowdown.
    refusals_in_a_row: int = 0
    rate_before_run: float = inf  # This was the rate after the first refusal of the run.
    best_served_rate: float = 0  # This is the best rate between two slowdowns.
    flaky_margin: float = 1.6  # A refusal this far below that rate shows that the host is flaky.
    is_flaky: bool = False
    refusal_share: float = 0  # This is kept only while the host is taken for flaky.

    def delay(self, rule: AutoThrottle) -> float:
        paced = rule.start_delay if self.latency is None else self.latency / rule.target
        return min(max(paced, 1 / self.rate), rule.max_delay)

    def measure(self, latency: float) -> None:
        known = latency if self.latency is None else self.latency
        self.latency = known + _SMOOTHING * (latency - known)

    def note_answer(self, started: float) -> None:
        if started < self.slowed_at:
            return
        self.refusals_in_a_row = 0
        if self.is_flaky:
            self.refusal_share -= _SHARE_SMOOTHING * self.refusal_share
        elif self.rate < inf:
            self.answers += 1
            self.rate = self.rate * (1 + _ACCELERATION * self.answers) + _GAIN_PER_ANSWER
            if self.rate >= _RECOVERED_RATE:
                self.rate, self.best_served_rate = inf, 0

    def note_overload(self, started: float, gap: float, now: float, served: float = 0) -> None:
        """Slows down. `gap` is the time between requests now, and `served` a rate that worked."""
        if started < self.slowed_at:  # It left at the old pace, which has been lowered already.
            return
        self.refusals_in_a_row += 1
        if self.is_flaky:
            self._review_flakiness()
        elif self.rate < inf and self.answers:
            self._look_for_flakiness(gap, now)
        if not self.is_flaky:
            self._slow_down(gap, served, now)

    def undo_run(self) -> None:
        """Keeps only the first slowdown of refusals that have turned out to be an outage."""
        if self.refusals_in_a_row and self.rate < inf:
            self.rate = self.rate_before_run

    def forget_overload(self) -> None:
        """Restores the pace, since the refusals have turned out to be those of bad pages."""
        self.rate, self.is_flaky, self.refusals_in_a_row = inf, False, 0

    def end_flakiness(self) -> None:
        """Takes refusals for overload again, and asks for more evidence the next time."""
        if self.is_flaky:
            self.is_flaky, self.refusals_in_a_row = False, 1
            self.flaky_margin *= 2

    def _look_for_flakiness(self, gap: float, now: float) -> None:
        if self.best_served_rate * gap >= self.flaky_margin:
            self.is_flaky, self.rate, self.refusal_share = True, inf, 0.25
        elif now > self.slowed_at:
            served_rate = self.answers / (now - self.slowed_at)
            self.best_served_rate = max(self.best_served_rate, served_rate)

    def _review_flakiness(self) -> None:
        self.refusal_share += _SHARE_SMOOTHING * (1 - self.refusal_share)
        if self.refusal_share > _MOST_FLAKY_SHARE or self.refusals_in_a_row >= _MOST_FLAKY_RUN:
            self.end_flakiness()

    def _slow_down(self, gap: float, served: float, now: float) -> None:
        rate = 1 / max(gap, 1e-9)
        if self.rate == inf:
            rate = min(rate, max(served, _FIRST_RATE))
            self.best_served_rate = rate / 4  # This holds until the host has served more.
        self.rate = rate / 2
        self.answers, self.slowed_at = 0, now
        if self.refusals_in_a_row == 1:
            self.rate_before_run = self.rate
