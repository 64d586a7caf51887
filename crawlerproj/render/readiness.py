"""Decides when a page has finished filling itself in. It does no I/O."""

from typing import NamedTuple

_QUIET_SNAPSHOTS = 5  # This is a count and not a time, so that a busy machine waits longer.
_BLANK_WAIT = 1  # A blank page may be doing work that we cannot see, as in a web worker.
_MAX_TIMER_WAIT = 3
_MAX_WAIT = 5  # Some pages never settle.
_MAX_WAIT_IF_BARE = 10
_BARE = 200  # A page with fewer visible characters is still waiting for its content.
_MAX_SHARE = 0.8  # This is a share of the page's time.


class Snapshot(NamedTuple):
    """The state of the page at one moment."""

    is_loaded: bool
    changes: int  # The document has changed this often so far.
    visible: int  # characters
    next_timer: float | None  # It is due in this many seconds.


class Traffic(NamedTuple):
    """How many of the page's subrequests are in each state."""

    queued: int = 0
    open: int = 0
    ended: int = 0


class Readiness:
    """Takes a snapshot of the page every 50 ms, and says when its markup is ready to be read."""

    def __init__(self, now: float, seconds: float, heeds_timers: bool = True) -> None:
        self._take_by = now + _MAX_SHARE * seconds
        self._heeds_timers = heeds_timers
        self._seen: object = None
        self._quiet_snapshots = 0
        self._active_at = now
        self._loaded_at: float | None = None

    def is_ready(self, snapshot: Snapshot, traffic: Traffic, now: float) -> bool:
        seen = snapshot.is_loaded, snapshot.changes, traffic
        is_fetching = bool(traffic.queued or traffic.open)
        if seen != self._seen or is_fetching:
            self._seen, self._quiet_snapshots, self._active_at = seen, 0, now
        elif self._awaits_timer(snapshot, now):
            self._quiet_snapshots = 0  # What the timer starts takes a few snapshots to show.
        else:
            self._quiet_snapshots += 1
        if snapshot.is_loaded and self._loaded_at is None:
            self._loaded_at = now
        if self._is_still(snapshot, now):
            return True
        # A page that is still held up at the end of its time is left to time out.
        if traffic.queued or (is_fetching and not snapshot.is_loaded):
            return False
        most = _MAX_WAIT_IF_BARE if is_fetching and snapshot.visible < _BARE else _MAX_WAIT
        return self.shown_for(now) > most or (snapshot.is_loaded and now > self._take_by)

    def shown_for(self, now: float) -> float:
        return 0 if self._loaded_at is None else now - self._loaded_at

    def _awaits_timer(self, snapshot: Snapshot, now: float) -> bool:
        if not self._heeds_timers or snapshot.next_timer is None:
            return False
        return now + snapshot.next_timer - self._active_at <= _MAX_TIMER_WAIT

    def _is_still(self, snapshot: Snapshot, now: float) -> bool:
        is_blank = not (snapshot.is_loaded and snapshot.visible)
        if is_blank and now - self._active_at < _BLANK_WAIT:
            return False
        return self._quiet_snapshots >= _QUIET_SNAPSHOTS
