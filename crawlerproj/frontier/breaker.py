"""Tells a dead origin from a few bad pages, and from one that will be back.

Strikes in a row open the breaker. While it is open, one URL at a time goes out as a probe, each
after a backoff. Any answer closes it. One retry goes out before the untried probes, in case the
origin only turns each URL away the first time. When every probe has failed, the origin is dead,
unless it has given a page in this run: then the probes go on until `waits_until`.
"""

from dataclasses import dataclass
from math import inf

from crawlerproj.model.pickling import pickled_by_position

STRIKES = 5
_PROBE_PLACES = (1.0, 0.5, 0.25, 0.75)  # bad pages come in runs, so probes lie far apart


@pickled_by_position
@dataclass(slots=True)
class Breaker:
    strikes: int = 0
    struck_urls: frozenset[str] = frozenset()
    failed_probes: int = 0
    paused_until: float = -inf
    waits_until: float | None = None
    probe_out: bool = False
    has_retried: bool = False
    is_barred: bool = False  # robots.txt disallowed the last URL chosen as a probe

    @property
    def is_open(self) -> bool:
        return self.strikes >= STRIKES

    @property
    def is_waiting(self) -> bool:
        return self.waits_until is not None

    @property
    def probe_place(self) -> float:
        """How far along the queue the next probe is taken from. The front is quick to reach."""
        return 0 if self.is_barred else _PROBE_PLACES[self.failed_probes % len(_PROBE_PLACES)]

    def close(self) -> None:
        self.strikes, self.failed_probes, self.struck_urls = 0, 0, frozenset()
        self.paused_until, self.waits_until, self.has_retried = -inf, None, False

    def begin_waiting(self, until: float) -> None:
        self.strikes, self.waits_until = STRIKES, until

    def lack_probe(self) -> None:
        """Retries prove nothing about other URLs, so they go on until a new URL fails."""
        self.strikes = STRIKES - 1

    def strike(self, is_probe: bool) -> bool:
        """Says whether a new pause begins."""
        if self.is_open:
            self.failed_probes += is_probe
            return is_probe
        self.strikes += 1
        return self.is_open
