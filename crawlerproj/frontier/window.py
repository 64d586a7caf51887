"""A congestion window for the total of open connections, as TCP has one for packets."""

from math import inf

from crawlerproj.model.sightings import RECOVERED, Sighting, Signature

_FAST_GROWTH, _SLOW_GROWTH = 0.2, 0.02  # Each URL that works adds this many connections.
_LOSSES = 4  # The window is halved after this many losses since its last change.


class Window:
    """Stays at CONCURRENT_REQUESTS until a second look succeeds where crowded attempts failed.

    It then restarts small, and grows with each URL that works: fast up to half of the crowd that
    failed, and slowly from there. Each new surge of the same failures halves it. If they surge
    even at the size that it restarted from, load was not their cause, and it opens fully.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._size = self._fast_until = self._least = float(most)
        self._signatures: set[Signature] = set()
        self._changed_at, self._losses = -inf, 0

    @property
    def size(self) -> int:
        return int(self._size)

    def restart(self, size: int, crowd: int, signatures: set[Signature], now: float) -> None:
        self._size = self._least = min(size, self._most)
        self._fast_until, self._changed_at, self._losses = crowd / 2, now, 0
        self._signatures = signatures | {RECOVERED}

    def grow(self) -> bool:
        """Returns True if the size has changed."""
        if self._size >= self._most:
            return False
        before = self.size
        growth = _FAST_GROWTH if self._size < self._fast_until else _SLOW_GROWTH
        self._size = min(self._size + growth, self._most)
        return self.size != before

    def note_surge(self, sighting: Sighting, now: float) -> bool:
        """Takes a sighting that is part of a surge. Returns True if the size has changed."""
        is_loss = sighting.signature in self._signatures and sighting.at > self._changed_at
        if self._size >= self._most or not is_loss:
            return False
        self._losses += 1
        if self._losses < _LOSSES:
            return False
        is_load = self._size >= self._least + 1
        self._size = self._fast_until = max(self._size / 2, self._least) if is_load else self._most
        self._changed_at, self._losses = now, 0
        return True
