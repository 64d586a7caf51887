"""The fetches that will outlast the rest of a crawl, for the estimate of its end."""

from math import inf

from crawlerproj.frontier.limits import Limits
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.sightings import Cause

_KEPT = 10_000  # Only the latest are kept, since those end last.


class Stragglers:
    """Keeps when each retry or confirmation will have ended, if it goes on failing as it has."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # The key is a fetch's id, or the host of a robots.txt.
        self._ends_at: dict[int | str, float] = {}
        self.slowest_attempt = 0.0  # Only attempts that have failed count.

    def __len__(self) -> int:
        return len(self._ends_at)

    def note(self, fetch: Fetch, starts_at: float) -> None:
        """Takes a fetch that must wait before it is asked for again."""
        limits, fault, refetch = self._limits, fetch.fault, fetch.target.refetch
        if refetch and not fault:
            seconds = limits.timeout if refetch.signature.kind == "timeout" else 0
        elif fault and fault.cause is Cause.NO_SUCH_NAME:  # It is retried only once.
            seconds = fetch.elapsed
        else:
            is_timeout = fault is not None and fault.error == "timeout"
            seconds = self._attempts_time(fetch, fetch.elapsed, is_timeout)
            attempt = limits.timeout if is_timeout else fetch.elapsed
            self.slowest_attempt = max(self.slowest_attempt, attempt)
        key = fetch.target.id or fetch.target.address.host
        self._ends_at.pop(key, None)
        self._ends_at[key] = starts_at + seconds
        if len(self._ends_at) > _KEPT:
            del self._ends_at[next(iter(self._ends_at))]

    def forget(self, fetch_id: int, host: str) -> None:
        """Notes that a URL has its result, and so that its host's robots.txt has ended too."""
        if self._ends_at:
            self._ends_at.pop(fetch_id, None)
            self._ends_at.pop(host, None)

    def seconds_left(self, now: float, stalled: tuple[Fetch, float] | None = None) -> float:
        """Returns the time until the last has ended.

        `stalled` is a request that looks as if it will time out, and when it started.
        """
        ends_at = max(self._ends_at.values(), default=-inf)
        if stalled:
            fetch, started = stalled
            ends_at = max(ends_at, started + self._attempts_time(fetch, self._limits.timeout, True))
        return max(ends_at - now, 0)

    def _attempts_time(self, fetch: Fetch, each: float, is_timeout: bool) -> float:
        """Returns the time for its attempts to come. The last may wait for the whole timeout."""
        limits = self._limits
        retries = 0 if fetch.target.has_one_attempt else limits.retries
        later = range(fetch.retries + 1, retries + 1)
        waits = sum(1.5 * limits.backoff.least(retry) for retry in later)
        return waits + len(later) * each + (limits.timeout if is_timeout else each)
