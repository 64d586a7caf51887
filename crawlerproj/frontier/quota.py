"""What a host asks of our pace: `Retry-After`, and quotas in `RateLimit` headers."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from heapq import nlargest
from math import inf
from operator import itemgetter
from typing import NamedTuple

from crawlerproj.model.statuses import http_timestamp

_PREFIXES = ("Ratelimit", "X-Ratelimit", "X-Rate-Limit")
# These are in title case, as a response's headers are.
QUOTA_MARKS = ("Ratelimit", *(f"{prefix}-Remaining" for prefix in _PREFIXES))

_NUMBER = r"[0-9]{1,16}(?:\.[0-9]+)?"
_RETRY_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
_SECONDS = re.compile(rf"({_NUMBER})s?")
# Drafts of the IETF's header have `remaining=5, reset=30`, and later `"name";r=5;t=30`.
_LIMIT = re.compile(rf"(?:^|[;,])\s*limit=(-?{_NUMBER})")
_REMAINING = re.compile(rf"(?:^|[;,])\s*(?:r|remaining)=({_NUMBER})")
_RESET = re.compile(rf"(?:^|[;,])\s*(?:t|reset)=({_NUMBER})")
_FIRST_EPOCH, _FIRST_EPOCH_MS = 1e9, 1e12  # A larger reset is a moment, not a duration.
_LEAST_WAIT = 1.0  # Servers round the time down.
_WAITS_KEPT = 1000


class Quota(NamedTuple):
    remaining: int
    resets_in: float


def parse_retry_after(value: str, date: str | None, now: float) -> float | None:
    """Returns the seconds to wait. A date is measured from the server's, whose clock may be off."""
    value = value.strip()
    if _RETRY_SECONDS.fullmatch(value):
        return float(value)
    until = http_timestamp(value)
    if until is None:
        return None
    return max(0.0, until - (http_timestamp(date or "") or now))


def parse_quota(headers: Mapping[str, str], now: float) -> Quota | None:
    """Returns the tightest quota that is named. `now` stands in for a missing `Date`.

    Headers from a cache are those of someone else's request. A negative count, or a limit of 0,
    means that there is no limit.
    """
    if headers.get("Age", "").strip().lstrip("0"):
        return None
    now = http_timestamp(headers.get("Date", "")) or now
    named = []  # This gets the limit, what remains of it, and the reset.
    combined = headers.get("Ratelimit", "")
    for policy in combined.split(",") if ";" in combined else [combined]:
        limit, remaining, reset = (one.search(policy) for one in (_LIMIT, _REMAINING, _RESET))
        if remaining and reset:
            named.append((limit[1] if limit else "", remaining[1], reset[1]))
    for prefix in _PREFIXES:
        when = headers.get(f"{prefix}-Reset-After") or headers.get(f"{prefix}-Reset", "")
        count = headers.get(f"{prefix}-Remaining", "")
        named.append((headers.get(f"{prefix}-Limit", "").strip(), count.strip(), when.strip()))
    quotas = [
        Quota(int(float(count)), max(seconds, _LEAST_WAIT))
        for most, count, when in named
        if re.fullmatch(_NUMBER, count)
        and not re.fullmatch(r"-.*|0+(\.0*)?", most)
        and (seconds := _wait(when, now)) is not None
    ]
    return min(quotas, key=lambda quota: (quota.remaining, -quota.resets_in), default=None)


def _wait(reset: str, now: float) -> float | None:
    if number := _SECONDS.fullmatch(reset):
        value = float(number[1])
        if value >= _FIRST_EPOCH_MS:
            value /= 1000
        return value - now if value >= _FIRST_EPOCH else value
    with suppress(ValueError):
        moment = datetime.fromisoformat(reset)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now
    until = http_timestamp(reset)
    return None if until is None else until - now


@dataclass(slots=True)
class QuotaState:
    """How many more requests may start before the host's quota is renewed."""

    remaining: float = inf
    resets_at: float = -inf
    told_at: float = -inf

    @property
    def ready_at(self) -> float:
        return self.resets_at if self.remaining <= 0 else -inf

    def take(self, now: float) -> None:
        self.remaining = self.remaining - 1 if now < self.resets_at else inf

    def update(self, quota: Quota, started: float, still_open: int, now: float) -> None:
        """Takes a quota from an answer. The host may not have counted requests still open."""
        if started >= self.told_at:
            self.remaining, self.told_at = quota.remaining - still_open, now
            self.resets_at = now + quota.resets_in
        else:  # An answer that may be older than what we know can only tighten it.
            self.remaining = min(self.remaining, quota.remaining)


class Waits:
    """Until when hosts have asked to be left alone, so that a resumed run can keep to it."""

    def __init__(self) -> None:
        self._until: dict[str, float] = {}
        self.has_changed = False

    def note(self, host: str, until: float, now: float) -> None:
        if until > max(now, self._until.get(host, -inf)):
            self._until[host], self.has_changed = until, True
            if len(self._until) > 2 * _WAITS_KEPT:
                self._until = dict(nlargest(_WAITS_KEPT, self._until.items(), key=itemgetter(1)))

    def take_seconds_left(self, now: float) -> dict[str, float]:
        """Returns the waits that have not ended, by host, and resets `has_changed`."""
        self._until = {host: until for host, until in self._until.items() if until > now}
        self.has_changed = False
        return {host: until - now for host, until in self._until.items()}
