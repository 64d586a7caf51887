"""Notices when unrelated hosts begin to fail, or to redirect, in the same way.

It knows nothing of what the trouble is. It compares how dense a signature is among neighbouring
first attempts with how common it was before. A surge opens a period of doubt, which a second look
settles (see second_look.py). A hit is a sighting of the signature that is being counted.
"""

from bisect import bisect
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf, log

from crawlerproj.model.sightings import (
    ANY_FAILURE,
    PAGE,
    RECOVERED,
    REDIRECT,
    TIMEOUT,
    Sighting,
    Signature,
)

UNRELATED_HOSTS = 3  # Fewer hosts can fail alike by coincidence.

# A surge is some hits in a row that are e ** _THRESHOLD times likelier at their own share than at
# the usual one. Their share must also stand clear of it, because real lists drift.
_SURGE_SIZES = (3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)
_THRESHOLD, _CLEAR_RISE = 11.5, 0.15
# Until the run has shown otherwise, the usual share is that of the web at large.
_FIRST_SHARES = {ANY_FAILURE.kind: 0.4, RECOVERED.kind: 0.02, REDIRECT: 0.03}
_FIRST_SHARE, _FIRST_WEIGHT = 0.15, 20
# Where most attempts fail alike, an outage would not stand out, so that is never taken as usual.
_LEAST_SHARE, _MOST_SHARE = 0.02, 0.5
_NEIGHBOURS = 10  # Attempts this close count as being made at the same time.
_HITS_KEPT, _SIGNATURES_KEPT, _PERIODS_KEPT, _NAMES_KEPT = 128, 4096, 200, 32
_FIRST_TITLES, _USUAL_AFTER = 8, 16
_JOINS_WITHIN = 5  # Two surges within this many seconds make one period.


class Finding(Enum):
    """What is known of the results of a period."""

    IN_DOUBT = auto()
    STANDS = auto()  # The sample failed again while known URLs worked.
    MIXED = auto()  # The sample failed again, but retries had cured many such failures.
    SPOILED = auto()  # The sample changed, or known URLs failed too and then came back.
    IMPAIRED = auto()  # Some known URLs failed too and did not come back, or no sample ended.
    UNTESTED = auto()  # Nothing was known to work, or nothing may be asked again.


@dataclass(slots=True, eq=False)
class Period:
    """A stretch of time in which some signatures surged, by when the attempts started."""

    since: float
    until: float
    signatures: set[Signature] = field(default_factory=set)
    # These are some of the addresses, or else names, that were hit.
    servers: set[str] = field(default_factory=set)
    crowd: int = 0  # This is the most requests that were open at once.
    unanswered: int = 0  # This counts the hits with no status since the last test.
    is_sealed: bool = False  # A second look has taken it up, so a new surge opens a new period.
    finding: Finding = Finding.IN_DOUBT
    was_total: bool = False  # No reference worked for a while.
    settled_at: float = inf
    # Enough results with these signatures were asked again.
    sampled: frozenset[Signature] = frozenset()
    asked_ids: frozenset[int] = frozenset()  # These fetches were asked again.

    def add(self, sighting: Sighting, signature: Signature) -> None:
        self.since, self.until = min(self.since, sighting.at), max(self.until, sighting.at)
        self.signatures.add(signature)
        self.crowd = max(self.crowd, sighting.crowd)
        if len(self.servers) < _NAMES_KEPT:
            self.servers.add(sighting.server or sighting.host)

    def has_surge_of(self, signature: Signature) -> bool:
        is_pooled = signature.is_failure and ANY_FAILURE in self.signatures
        return is_pooled or signature in self.signatures


@dataclass(slots=True)
class _Series:
    """The first attempts of one process, either for pages or for robots.txt."""

    first: Sighting
    latest: Sighting
    counted_from: int  # The usual shares are counted from this serial on.


@dataclass(slots=True)
class _Hits:
    """The sightings of one signature in one series."""

    recent: list[Sighting] = field(default_factory=list)  # These are in the order of their serials.
    total: int = 0
    is_in_doubt: bool = False


class Health:
    """Takes the sightings of first attempts, and says which periods are in doubt."""

    def __init__(self) -> None:
        self._series: dict[str, _Series] = {}
        self._hits: OrderedDict[tuple[str, Signature], _Hits] = OrderedDict()
        self._periods: deque[Period] = deque(maxlen=_PERIODS_KEPT)
        # Only the last few hosts that had a hit are kept.
        self._latest_by_host: dict[str, Sighting] = {}
        self._worked_at = self._ignored_before = -inf
        self._first_hosts: set[str] = set()
        self.has_many_hosts = False
        # A portal would bring a title that is not among these.
        self._usual_titles: set[Signature] = set()
        self._titles_seen = 0

    def note_progress(self, sighting: Sighting) -> None:
        """Notes how far a series has come, from any attempt of it."""
        if not self.has_many_hosts:
            self._first_hosts.add(sighting.host)
            self.has_many_hosts = len(self._first_hosts) >= UNRELATED_HOSTS
        series = self._series.get(sighting.series)
        if series is None:
            self._series[sighting.series] = _Series(sighting, sighting, 0)
        elif sighting.serial > series.latest.serial:
            series.latest = sighting

    def note_working(self, sighting: Sighting) -> None:
        self._worked_at = max(self._worked_at, sighting.at)

    def note(self, sighting: Sighting) -> bool:
        """Counts a sighting that has a signature. Returns True if it is part of a surge."""
        self.note_progress(sighting)
        signature = sighting.signature
        if sighting.at < self._ignored_before or signature in self._usual_titles:
            return False
        if signature.kind == PAGE and self._learn_if_usual(sighting):
            return False
        is_surge = self._count(sighting, signature)
        if signature.kind not in (PAGE, RECOVERED.kind):
            self._latest_by_host.pop(sighting.host, None)
            self._latest_by_host[sighting.host] = sighting
            if len(self._latest_by_host) > _NAMES_KEPT:
                del self._latest_by_host[next(iter(self._latest_by_host))]
        if signature.is_failure:
            is_surge = self._count(sighting, ANY_FAILURE) or is_surge
        if is_surge and signature.is_unanswered:
            self._periods[-1].unanswered += 1
        return is_surge

    def doubt_if_nothing_worked_since(self, sighting: Sighting) -> None:
        """Opens a period if several hosts have had hits, and no attempt has worked since.

        This covers short lists and the end of a list, where there are too few attempts for a surge.
        """
        if sighting.at < max(self._worked_at, self._ignored_before):
            return
        hits = [hit for hit in self._latest_by_host.values() if hit.at > self._worked_at]
        if not sighting.signature.is_unanswered:
            hits = [hit for hit in hits if hit.signature == sighting.signature]
        if len(hits) >= UNRELATED_HOSTS:
            self.doubt([sighting, *hits])

    def doubt(self, hits: list[Sighting], signature: Signature | None = None) -> None:
        """Opens or extends a period that holds these sightings."""
        period = self._periods[-1] if self._periods else None
        since = min(hit.at for hit in hits)
        if period is None or period.is_sealed or since > period.until + _JOINS_WITHIN:
            self._periods.append(period := Period(since, since))
        for hit in hits:
            period.add(hit, signature or hit.signature)

    def periods_over(self, since: float, until: float, sighting: Sighting) -> list[Period]:
        """Returns the periods of that time, and any of the same signature that began just after."""
        soon = until + _NEIGHBOURS * self.seconds_per_attempt(sighting)
        return [
            period
            for period in self._periods
            if period.until >= since
            and period.settled_at > since
            and period.since <= (soon if sighting.signature in period.signatures else until)
        ]

    def periods_in_doubt(self) -> list[Period]:
        return [period for period in self._periods if period.finding is Finding.IN_DOUBT]

    def seal(self) -> list[Period]:
        """Returns the periods in doubt, for a second look. The last stays open until `settle`."""
        periods = self.periods_in_doubt()
        for period in periods:
            period.is_sealed, period.unanswered = True, 0
        if periods:
            periods[-1].until = inf
        self._latest_by_host.clear()
        for hits in self._hits.values():
            hits.recent.clear()
        return periods

    def settle(self, periods: list[Period], finding: Finding, now: float) -> None:
        if finding is Finding.SPOILED:  # What was counted meanwhile was not usual.
            periods = self.periods_in_doubt()
            self._hits.clear()
            self._latest_by_host.clear()
            self._ignored_before = now
            for series in self._series.values():
                series.counted_from = series.latest.serial
        for hits in self._hits.values():
            hits.is_in_doubt = hits.is_in_doubt and finding is Finding.IN_DOUBT
        for period in periods:
            period.finding, period.settled_at, period.is_sealed = finding, now, True
            period.until = min(period.until, now)

    def attempts_since(self, sighting: Sighting) -> int:
        return self._series[sighting.series].latest.serial - sighting.serial

    def seconds_per_attempt(self, sighting: Sighting) -> float:
        series = self._series[sighting.series]
        first, latest = series.first, series.latest
        return abs(latest.at - first.at) / max(latest.serial - first.serial, 1)

    def has_neighbour(self, sighting: Sighting) -> bool:
        """Returns True if another host had the same signature at about the same time."""
        hits = self._hits.get((sighting.series, sighting.signature))
        nearby = []
        if hits:
            index = bisect(hits.recent, sighting)
            nearby = hits.recent[max(index - 3, 0) : index + 2]
        if any(
            hit.host != sighting.host and abs(hit.serial - sighting.serial) <= _NEIGHBOURS
            for hit in nearby
        ):
            return True
        # A trouble hits pages and robots.txt alike, and those are counted apart.
        seconds = _NEIGHBOURS * self.seconds_per_attempt(sighting)
        return sighting.signature.is_failure and any(
            hit.signature == sighting.signature
            and hit.series != sighting.series
            and abs(hit.at - sighting.at) <= seconds
            for hit in self._latest_by_host.values()
        )

    def may_be_surging(self, sighting: Sighting) -> bool:
        """Returns True if its signature is in doubt, or is new and has just been seen twice."""
        if sighting.signature in self._usual_titles:
            return False
        hits = self._hits.get((sighting.series, sighting.signature))
        return hits is not None and (hits.is_in_doubt or self.has_neighbour(sighting))

    def _learn_if_usual(self, sighting: Sighting) -> bool:
        """Returns True if a title was among the run's first, or has come often with no surge."""
        hits = self._hits.get((sighting.series, sighting.signature))
        self._titles_seen += 1
        is_frequent = hits and hits.total >= _USUAL_AFTER and not hits.is_in_doubt
        if not (is_frequent or self._titles_seen <= _FIRST_TITLES):
            return False
        if len(self._usual_titles) < _SIGNATURES_KEPT:
            self._usual_titles.add(sighting.signature)
        return True

    def _count(self, sighting: Sighting, signature: Signature) -> bool:
        key = sighting.series, signature
        hits = self._hits.get(key)
        if hits is None:
            self._hits[key] = _Hits([sighting], 1)
            if len(self._hits) > _SIGNATURES_KEPT:
                self._hits.popitem(last=False)
            return False
        self._hits.move_to_end(key)
        recent, index = hits.recent, bisect(hits.recent, sighting)
        recent.insert(index, sighting)
        hits.total += 1
        start = self._start_of_surge(hits, index, signature)
        if start is not None:
            hits.is_in_doubt = True
            # The first victims of a trouble may be too sparse to be part of the surge itself.
            earliest = max(start - _NEIGHBOURS, 0)
            while start > earliest and _gap_before(recent, start) <= _NEIGHBOURS:
                start -= 1
            self.doubt([*recent[start : start + _NEIGHBOURS], sighting], signature)
        if len(recent) > _HITS_KEPT:
            del recent[0]
        return start is not None

    def _start_of_surge(self, hits: _Hits, index: int, signature: Signature) -> int | None:
        """Returns where a surge that holds the hit at `index` starts, if there is one."""
        recent = hits.recent
        for size in _SURGE_SIZES:
            if size > len(recent):
                break
            for start in {max(index - size + 1, 0), min(index, len(recent) - size)}:
                attempts = max(recent[start + size - 1].serial - recent[start].serial + 1, size)
                usual = self._usual_share(hits, start, signature)
                if not _is_surge(size, attempts, usual, signature):
                    continue
                hosts = len({hit.host for hit in recent[start : start + size]})
                # A host's many URLs count as one, unless they may be crowding each other out.
                counted = size if signature == TIMEOUT else hosts
                is_wide = _is_surge(counted, counted + attempts - size, usual, signature)
                if hosts >= UNRELATED_HOSTS and is_wide:
                    return start
        return None

    def _usual_share(self, hits: _Hits, start: int, signature: Signature) -> float:
        """Returns the signature's share of the attempts before the recent hit at `start`."""
        first = hits.recent[start]
        earlier_hits = hits.total - (len(hits.recent) - start)
        earlier = max(first.serial - self._series[first.series].counted_from, earlier_hits)
        assumed = _FIRST_SHARES.get(signature.kind, _FIRST_SHARE) * _FIRST_WEIGHT
        share = max((earlier_hits + assumed) / (earlier + _FIRST_WEIGHT), _LEAST_SHARE)
        return min(share, _MOST_SHARE)


def _gap_before(hits: list[Sighting], index: int) -> int:
    return hits[index].serial - hits[index - 1].serial


def _is_surge(hits: int, attempts: int, usual: float, signature: Signature) -> bool:
    share = hits / attempts
    rise = 0 if signature == RECOVERED else _CLEAR_RISE
    if share <= usual + rise * (1 - usual):
        return False
    evidence = hits * log(share / usual)
    if hits < attempts:
        evidence += (attempts - hits) * log((1 - share) / (1 - usual))
    return evidence >= _THRESHOLD
