"""Tells trouble on our side from a URL's own.

A failure to resolve or to connect counts against its URL only if something else works at the time.
Other traffic usually shows that. If not, names and origins that have worked are tried as controls.
"""

from collections import deque
from collections.abc import Sequence
from enum import Enum, auto
from math import inf
from typing import Literal, NamedTuple

Cause = Literal["network", "resolver", "proxy"]

_KEPT = 4  # of the first controls, and of the latest
_ENOUGH = 3  # this many failing alike are no coincidence
_ASLEEP_AFTER = 1.5


class Finding(Enum):
    WORKS = auto()  # a host's refusal of the connection too: it came over the network
    NO_NAME = auto()
    NO_RESOLVER = auto()
    NO_ROUTE = auto()
    NO_PROXY = auto()
    SILENT = auto()


class ControlResult(NamedTuple):
    finding: Finding
    peer: str  # the address that was tried, or else the name
    is_from_this_run: bool = True


def outage_cause(results: Sequence[ControlResult]) -> Cause | None:
    """None if our side works, or if the controls are too few to say that it does not."""
    findings = {result.finding for result in results}
    if Finding.WORKS in findings:
        return None
    if Finding.NO_PROXY in findings:
        return "proxy"
    if Finding.NO_ROUTE in findings:
        return "network"
    if findings == {Finding.NO_RESOLVER}:
        return "resolver"
    if len({result.peer for result in results if result.finding is Finding.SILENT}) >= _ENOUGH:
        return "network"
    # A name may lapse overnight, but several do not within one run.
    vanished = [r for r in results if r.finding is Finding.NO_NAME and r.is_from_this_run]
    return "resolver" if len(vanished) >= _ENOUGH else None


class Controls:
    """A few names or origins that have worked, and when one last did.

    Local ones work even with the cable out, so they count only while there are no others.
    """

    def __init__(self) -> None:
        self.worked_at = -inf
        self._first: list[str] = []
        self._latest: deque[str] = deque(maxlen=_KEPT)
        self._of_last_run: list[str] = []
        self._are_local = True

    @property
    def are_many(self) -> bool:
        return len(self._latest) == _KEPT and not self._are_local

    def add_from_last_run(self, control: str, is_local: bool) -> None:
        if self._admits(is_local) and control not in self._of_last_run:
            self._of_last_run.append(control)

    def is_of_last_run(self, control: str) -> bool:
        return control in self._of_last_run

    def note_success(self, control: str, is_local: bool, at: float) -> None:
        if not self._admits(is_local):
            return
        self.worked_at = max(self.worked_at, at)
        if control not in self._first and control not in self._latest:
            (self._first if len(self._first) < _KEPT else self._latest).append(control)

    def all(self) -> dict[str, bool]:
        """Each with whether it has worked in this run."""
        fresh = dict.fromkeys([*reversed(self._latest), *self._first], True)
        return fresh | {control: False for control in self._of_last_run if control not in fresh}

    def _admits(self, is_local: bool) -> bool:
        if self._are_local and not is_local:
            self._are_local, self._first, self._of_last_run = False, [], []
            self._latest.clear()
        return self._are_local == is_local


class Downtime:
    """When our side was down or the machine stood still. Failures from then are nobody's."""

    def __init__(self, now: float) -> None:
        self.cause: Cause | None = None  # of the present outage
        self.began_at = self.ended_at = -inf
        self._awake_at = now

    def begin(self, cause: Cause, now: float) -> None:
        self.cause, self.began_at = cause, now

    def end(self, now: float) -> float:
        """Gives how long it has lasted."""
        self.cause, self.ended_at = None, now
        return now - self.began_at

    def note_awake(self, wall: float, now: float) -> None:
        """Call several times a second. `wall` is by a clock that runs on during a suspend."""
        if wall - self._awake_at > _ASLEEP_AFTER:
            self.ended_at = now
        self._awake_at = wall

    def overlaps(self, started: float) -> bool:
        """For a request that has just ended."""
        return self.cause is not None or started < self.ended_at
