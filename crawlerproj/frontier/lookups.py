"""Paces name look-ups to what the resolver bears.

A name that fails and later resolves shows that the resolver, not the name, was at fault. When that
happens often, look-ups are held a little under the rate at which they were being answered. That
rate then grows by a tenth each second.
"""

from collections import deque
from math import inf

_WINDOW = 3.0
_LEAST_DROPS, _LEAST_DROP_SHARE = 3, 0.05  # fewer are flaky name servers, which no pace would mend
_LEAST_RATE, _UNPACED_RATE = 5.0, 2000.0
_MARGIN, _GROWTH = 0.7, 1.1
_REMEMBERED = 4096


class LookupPace:
    def __init__(self) -> None:
        self._answers: deque[float] = deque(maxlen=_REMEMBERED)
        self._drops: deque[float] = deque(maxlen=_REMEMBERED)
        self._rate = inf
        self._last_start = self._first_answer = -inf
        self.slowed_at = -inf

    @property
    def is_on(self) -> bool:
        """Whether the resolver has ever been found overloaded."""
        return self._rate < inf

    def rate(self, now: float) -> float:
        if self.is_on:
            rate = self._rate * _GROWTH ** min(now - self.slowed_at, 100)
            return float(rate) if rate < _UNPACED_RATE else inf
        return inf

    def ready_at(self, now: float) -> float:
        return self._last_start + 1 / self.rate(now)

    def take(self, now: float) -> None:
        """Timers fire late, which is made good as in the token bucket."""
        self._last_start = max(min(self.ready_at(now), now), now - 0.01)

    def note_answer(self, now: float) -> None:
        if not self._answers:
            self._first_answer = now
        self._answers.append(now)

    def note_drop(self, started: float, now: float) -> None:
        """A look-up that set out at `started` went unanswered, though its name is fine."""
        if started < self.slowed_at:  # it left at the old pace, which has been answered for
            return
        self._drops.append(started)
        drops, answers = (_near(times, started) for times in (self._drops, self._answers))
        if answers and drops >= max(_LEAST_DROPS, _LEAST_DROP_SHARE * answers):
            span = min(started + _WINDOW / 2, now) - max(started - _WINDOW / 2, self._first_answer)
            answered_rate = min(answers / max(span, 1.0), self.rate(now))
            self._rate, self.slowed_at = max(_MARGIN * answered_rate, _LEAST_RATE), now
            self._drops.clear()


def _near(times: deque[float], moment: float) -> int:
    return sum(abs(time - moment) <= _WINDOW / 2 for time in times)
