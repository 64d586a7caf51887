"""The one rule for doubt: a failure is the URL's own only if it holds while all else is well.

1. A result that failed, or led to another site, waits a moment for the attempts around it.
2. If the health record found no surge at that time, the result is final. This costs no request.
3. Otherwise it is held on disk. A sample of the held results is asked again, beside references:
   URLs that are known to work.
4. If the sample stands and the references work, the held results are final. If the sample changes,
   they are all fetched again. If the references fail too, the crawl waits for them first.

There is no I/O here. The steps of a look are generators, which yield whenever they must wait.
"""

from collections import deque
from collections.abc import Generator, Sequence
from enum import Enum, auto
from itertools import chain, count, cycle, islice, zip_longest
from math import inf
from typing import Any, NamedTuple, Protocol, TypeVar

from crawlerproj.frontier.health import UNRELATED_HOSTS, Finding, Health, Period
from crawlerproj.frontier.limits import Limits
from crawlerproj.frontier.window import Window
from crawlerproj.model.fetch import Refetch, Target
from crawlerproj.model.networks import IP, is_public, parse_ip
from crawlerproj.model.sightings import (
    ANY_FAILURE,
    ODD_PAGE,
    PAGE,
    PLAIN,
    RECOVERED,
    STATUS,
    TIMEOUT,
    Cause,
    Sighting,
    Signature,
)
from crawlerproj.model.urls import registered_domain

_T = TypeVar("_T")
_Steps = Generator[None, None, _T]

# A result waits for this many later attempts. In a slow crawl it makes do with fewer: the more, the
# likelier it is to be the start of a surge.
_LATER_ATTEMPTS, _WITH_NEIGHBOUR, _WITH_MANY_HOSTS, _WITH_FEW_HOSTS = 40, 30, 14, 5
_LEAST_WAIT, _MOST_WAIT, _MOST_WAITING = 0.3, 60, 2000
_REFERENCES, _FIRST_KEPT, _LATEST_KEPT, _REFERENCE_INTERVAL = 4, 4, 8, 0.1
_SAMPLE, _LARGEST_SAMPLE, _ENOUGH_SAMPLED = 8, 64, 4
_SEVERE = 32  # After this many unanswered attempts, references are asked at once.
_CROWDED = 8  # Fewer open requests are not suspected of overloading the link.
_FIRST_SPACING, _LONGEST_SPACING, _LONGEST_RECHECK = 1.0, 60.0, 4.0
_PASSES, _MOST_PASSES = 8, 64  # This many references must work in a row to end a wait.
_MOST_REFETCHES = 6
_REVIEWED_AT_ONCE = 400


class Result(NamedTuple):
    """How one URL ended, as far as doubt is concerned."""

    target: Target
    sighting: Sighting
    began_at: float
    ended_at: float
    is_ok: bool
    has_status: bool
    final_host: str
    server: IP | None = None
    item: Any = None  # The caller keeps here whatever it needs to make the row.
    title: str = ""


class Reference(NamedTuple):
    """A URL that is known to work, the host at which it ends, and its title if this run saw it."""

    target: Target
    final_host: str
    title: str | None = None


class HeldResults(Protocol):
    """A queue of the results in doubt, on disk."""

    size: int

    def add(self, result: Result) -> None: ...

    def take(self, count: int) -> list[Result]:
        """Removes and returns the oldest."""

    def sample(self, signature: Signature | None, count: int) -> list[Result]:
        """Returns results with that signature, or with any, spread evenly over the queue."""


class Crawl(Protocol):
    """What a second look needs from the crawl."""

    @property
    def open_requests(self) -> int: ...

    def fetch(self, target: Target) -> None: ...

    def finish(self, result: Result, cause: Cause | None, is_shared: bool) -> None:
        """Makes a result final. A `cause` makes it no proof. A shared one was in a surge."""

    def set_pace(self, window: int, is_paused: bool) -> None:
        """Limits the open connections. While paused, only the fetches of a second look start."""

    def note_outage(self, signatures: set[Signature]) -> None: ...

    def note_outage_ended(self, seconds: float) -> None: ...

    def stop_offline(self, signatures: set[Signature]) -> None: ...


class _Next(Enum):
    FINAL = auto()
    HOLD = auto()
    REFETCH = auto()


class _Way(NamedTuple):
    """What it takes to reach a host."""

    needs_tls: bool
    needs_resolver: bool
    is_remote: bool


class References:
    """A few URLs that have worked: the first and the latest for each way of reaching a host.

    An intranet works with the cable out, an address with no resolver, and http behind a firewall
    that breaks https. So each of those ways is represented.
    """

    def __init__(self) -> None:
        self._by_way: dict[_Way, dict[str, Reference]] = {}
        self._earlier: list[Reference] = []
        self._full_until: dict[tuple[str, bool], float] = {}

    @property
    def has_worked(self) -> bool:
        """Returns True if anything has worked in this run."""
        return bool(self._by_way)

    def add(self, result: Result) -> None:
        address = result.target.address
        # A fast crawl has no need of every result, and would spend much of its time here.
        kind = address.origin[:5], address.host[-1].isdigit()
        if result.ended_at < self._full_until.get(kind, -inf):
            return
        if any(address.host in known for known in self._by_way.values()):
            return
        is_name = not address.host[-1].isdigit() and parse_ip(address.host.strip("[]")) is None
        is_remote = result.server is None or is_public(result.server)
        way = _Way(address.origin.startswith("https:"), is_name, is_remote)
        known = self._by_way.setdefault(way, {})
        known[address.host] = Reference(result.target, result.final_host, result.title)
        if len(known) > _FIRST_KEPT + _LATEST_KEPT:
            del known[next(islice(known, _FIRST_KEPT, None))]
            self._full_until[kind] = result.ended_at + _REFERENCE_INTERVAL

    def set_earlier(self, references: list[Reference]) -> None:
        """Takes URLs that worked in an earlier run. They serve until one works in this run."""
        self._earlier = references

    def remove(self, host: str) -> None:
        for known in self._by_way.values():
            known.pop(host, None)
        self._earlier = [one for one in self._earlier if one.target.address.host != host]

    def all(self) -> list[Reference]:
        """Returns them in an order whose first few have every way, and both old and new ones."""
        rows = []
        for known in self._by_way.values():
            ordered = list(known.values())
            rows.append(list(chain(*zip(ordered[::-1], ordered, strict=True)))[: len(ordered)])
        return [one for one in chain(*zip_longest(*rows)) if one] or self._earlier

    def can_vouch_for(self, signature: Signature) -> bool:
        """Returns False if TLS or a name failed, and nothing that has worked needed one."""
        if signature.kind == "tls":
            return any(way.needs_tls for way in self._by_way)
        return signature.kind != "dns" or any(way.needs_resolver for way in self._by_way)


class SecondLook:
    """Takes each URL's result, and passes it on to `Crawl.finish` once it is proved.

    `patience` is how long results are held while nothing is known to work. `lag` is how late
    sightings may come, as they do from other processes.
    """

    def __init__(
        self, limits: Limits, crawl: Crawl, held: HeldResults, patience: float, lag: float = 0
    ) -> None:
        self._limits, self._crawl, self._held = limits, crawl, held
        self._patience, self._lag = patience, lag
        self.health, self.references = Health(), References()
        self._window = Window(limits.concurrency)
        self._pace = limits.concurrency, False
        self._waiting: deque[Result] = deque()
        self._answers: dict[int, Result | None] = {}
        self._ids = count(-1, -1)  # No fetch of the ledger has a negative id.
        self._now = self._heard_at = self._answered_at = self._recovered_at = -inf
        self._first_doubt_at = self._next_look_at = inf
        self._spacing, self._passes = _FIRST_SPACING, _PASSES
        # These failures, seen during the present look, were not the URLs' own.
        self._spoiled_by: set[Signature] = set()
        self._is_idle = self._is_looking = self._is_impaired = False
        self._steps = self._look_when_due()

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting or self._held.size or self._is_looking)

    @property
    def waiting(self) -> int:
        """Returns how many results wait for the attempts around them, and are not in doubt."""
        return len(self._waiting)

    def note(self, sighting: Sighting, now: float) -> None:
        """Takes a first attempt that failed, led to another site or was cured by a retry."""
        if self.health.note(sighting) and self._window.note_surge(sighting, now):
            self._set_pace(self._pace[1])

    def take(self, result: Result, now: float) -> bool:
        """Returns True if the result is final at once. Otherwise the caller must leave it to us."""
        sighting, self._now = result.sighting, now
        if result.has_status:
            self._answered_at = now
        if result.target.id < 0:
            if result.target.id in self._answers:
                self._answers[result.target.id], self._heard_at = result, now
            return False
        self.health.note_progress(sighting)
        if self._is_plain(result):
            self._note_working(result)
            return True
        self._waiting.append(result)
        return False

    def step(
        self, now: float, is_idle: bool, is_hurried: bool = False, is_blocked: bool = False
    ) -> None:
        """Moves on as far as it can.

        `is_idle`: the crawl has nothing else to do. `is_hurried`: no result may wait for others.
        `is_blocked`: the crawl can take neither requests nor results for now.
        """
        self._now, self._is_idle = now, is_idle
        if is_blocked:
            self._heard_at = now
            return
        has_no_time = is_idle or is_hurried or len(self._waiting) > _MOST_WAITING
        for _ in range(len(self._waiting)):
            result = self._waiting.popleft()
            if has_no_time or self._has_waited(result):
                self._judge(result)
            else:
                self._waiting.append(result)
        next(self._steps)

    def stop(self, now: float) -> None:
        """Finishes the waiting results that are not in doubt. All others stay unfinished."""
        self._now, self._is_idle = now, False
        while self._waiting:
            result = self._waiting.popleft()
            if self._what_next(result, self._periods_of(result)) is _Next.FINAL:
                self._judge(result)

    # One result.

    def _is_plain(self, result: Result) -> bool:
        sighting = result.sighting
        if sighting.signature.kind == PAGE:
            return not self.health.may_be_surging(sighting)
        if not self._limits.retries and sighting.signature.is_failure:
            return not sighting.signature.may_be_ours  # It could not be asked again anyway.
        return not sighting.signature.kind

    def _has_waited(self, result: Result) -> bool:
        sighting, health = result.sighting, self.health
        waited = self._now - result.ended_at
        if waited < _LEAST_WAIT:
            return False
        if health.attempts_since(sighting) >= _LATER_ATTEMPTS:
            return True
        attempts = _WITH_MANY_HOSTS if health.has_many_hosts else _WITH_FEW_HOSTS
        if health.has_neighbour(sighting):
            attempts = _WITH_NEIGHBOUR
        return waited >= self._lag + min(
            attempts * health.seconds_per_attempt(sighting), _MOST_WAIT
        )

    def _judge(self, result: Result) -> None:
        if not self._periods_of(result):
            self._doubt_if_alone(result)
        self._route(result)

    def _doubt_if_alone(self, result: Result) -> None:
        """Doubts a result during which no other host was answering as usual."""
        sighting = result.sighting
        if sighting.signature.is_local and self._answered_at < result.began_at:
            self.health.doubt([sighting])
        elif sighting.signature.is_unanswered or self._is_idle or self.references.has_worked:
            self.health.doubt_if_nothing_worked_since(sighting)

    def _periods_of(self, result: Result) -> list[Period]:
        periods = self.health.periods_over(result.began_at, result.ended_at, result.sighting)
        signature = result.sighting.signature
        if result.is_ok and signature.kind in (PAGE, ODD_PAGE):
            return [period for period in periods if signature in period.signatures]
        return periods

    def _what_next(self, result: Result, periods: list[Period]) -> _Next:
        """Returns what becomes of a result, and reopens a period that has not tested its kind."""
        signature, earlier = result.sighting.signature, result.target.refetch
        findings = {period.finding for period in periods}
        is_repeat = earlier is not None and earlier.signature.matches(signature)
        if Finding.SPOILED in findings or (Finding.MIXED in findings and not is_repeat):
            return _Next.FINAL if earlier and earlier.times >= _MOST_REFETCHES else _Next.REFETCH
        for period in periods:
            # The look may have come before enough results of this kind were there to ask again.
            is_unsampled = signature in period.signatures and signature not in period.sampled
            was_asked = result.target.id in period.asked_ids
            needs_sample = period.finding is Finding.STANDS and is_unsampled and not was_asked
            if needs_sample or (period.finding is Finding.UNTESTED and self._may_ask()):
                period.finding = Finding.IN_DOUBT
                return _Next.HOLD
        return _Next.HOLD if Finding.IN_DOUBT in findings else _Next.FINAL

    def _route(self, result: Result) -> None:
        periods = self._periods_of(result)
        signature, earlier = result.sighting.signature, result.target.refetch
        match self._what_next(result, periods):
            case _Next.HOLD:
                self._held.add(result)
            case _Next.REFETCH:
                # An outage that stopped everything says nothing of how often this URL has failed.
                is_free = all(period.was_total for period in periods)
                times = (earlier.times if earlier else 0) + (not is_free)
                settled_at = max(p.settled_at for p in periods if p.finding is not Finding.IN_DOUBT)
                attempts = earlier.attempts if earlier else 0
                refetch = Refetch("spoiled", settled_at, signature, times, attempts)
                self._crawl.fetch(result.target._replace(refetch=refetch))
            case _Next.FINAL:
                periods = [period for period in periods if period.has_surge_of(signature)]
                cause = self._cause_of_doubt(signature, periods)
                if not periods:
                    self._note_working(result)
                self._crawl.finish(result, cause, is_shared=bool(periods))

    def _cause_of_doubt(self, signature: Signature, periods: list[Period]) -> Cause | None:
        """Returns the likely cause, if a final result from these periods proves nothing."""
        for period in periods:
            is_untested = period.finding is Finding.UNTESTED or (
                not self.references.can_vouch_for(signature)
            )
            is_widespread = signature.is_local or len(period.servers) >= UNRELATED_HOSTS
            if period.finding in (Finding.SPOILED, Finding.IMPAIRED) or (
                is_untested and is_widespread and signature.may_be_ours
            ):
                return likely_cause({signature})
        return None

    def _note_working(self, result: Result) -> None:
        if result.is_ok:
            self.health.note_working(result.sighting)
            self.references.add(result)
            if self._window.grow():
                self._set_pace(self._pace[1])

    # One look.

    def _look_when_due(self) -> _Steps[None]:
        while True:
            while not self._is_look_due():
                yield
            self._is_looking, periods, self._spoiled_by = True, self.health.seal(), set()
            finding = yield from self._test(periods)
            self.health.settle(periods, finding, self._now)
            self._set_pace(is_paused=False)
            left = self._held.size
            while left > 0:
                for result in self._held.take(min(left, _REVIEWED_AT_ONCE)):
                    self._route(result)
                left -= _REVIEWED_AT_ONCE
                yield
            # Looks that change nothing become rarer, so that a run of dead hosts costs little.
            longer = min(2 * self._spacing, _LONGEST_SPACING)
            self._spacing = _FIRST_SPACING if finding is Finding.SPOILED else longer
            self._is_looking, self._next_look_at = False, inf
            yield

    def _is_look_due(self) -> bool:
        periods = self.health.periods_in_doubt()
        may_ask = bool(periods) and self._may_ask()
        is_severe = may_ask and any(period.unanswered >= _SEVERE for period in periods)
        if not (self._held.size or is_severe):
            return False
        self._first_doubt_at = min(self._first_doubt_at, self._now)
        self._next_look_at = min(self._next_look_at, self._now + self._spacing)
        if self._is_idle or not self._limits.retries:
            return bool(self._held.size)
        if may_ask or self._may_be_overload(periods):
            return self._now >= self._next_look_at
        return self._now >= self._first_doubt_at + self._patience

    def _may_ask(self) -> bool:
        return bool(self._limits.retries and self.references.all())

    def _may_be_overload(self, periods: list[Period]) -> bool:
        """Returns True if crowded requests got connections, and then too little of an answer."""
        crowded = [period for period in periods if period.crowd > _CROWDED]
        return self._answered_at > -inf and self._needs_sample(TIMEOUT, crowded)

    def _needs_sample(self, signature: Signature, periods: list[Period]) -> bool:
        """Returns True if asking held results of this kind would tell a period something new.

        A kind that is too rare for a whole sample is done with once each of its results has been
        asked. Otherwise every look would choose it again, and the other kinds would wait for ever.
        """
        untested = [one for one in periods if signature in one.signatures - one.sampled]
        if not untested:
            return False
        ids = {result.target.id for result in self._held.sample(signature, _ENOUGH_SAMPLED)}
        return len(ids) == _ENOUGH_SAMPLED or any(ids - period.asked_ids for period in untested)

    def _test(self, periods: list[Period]) -> _Steps[Finding]:
        """Asks the references, and then a sample beside them. Returns what that has shown."""
        signatures = set[Signature]().union(*(period.signatures for period in periods))
        if is_crowded := self._may_be_overload(periods):
            # A larger sample could overload the link by itself. The other kinds get a later look.
            sample = self._held.sample(TIMEOUT, _ENOUGH_SAMPLED)
        else:
            sample = self._choose_sample(periods, signatures)
        if not (self._may_ask() or (self._limits.retries and is_crowded)):
            return Finding.UNTESTED
        if is_crowded:  # Small references might pass where the sample is still crowded out.
            yield from self._pause_until_quiet()
        failures: list[Reference] = []
        sample_answers: list[Result | None] = []
        # References go first as well, since a trouble may end between two answers of one round.
        size = max(self._window.size - _REFERENCES, _SAMPLE)
        for results in [[], *(sample[at : at + size] for at in range(0, len(sample), size))]:
            while True:
                references = self.references.all()[:_REFERENCES]
                targets = [one.target for one in references] + [one.target for one in results]
                answers = yield from self._ask(targets, signatures)
                failed = self._failed(references, answers, signatures)
                failures += failed
                if not failed:
                    break
                if self._is_impaired and len(failed) < len(references):
                    return Finding.IMPAIRED
                if len(failures) > 1 or len(references) == 1:
                    return (yield from self._wait_for_references(periods, signatures))
                self.references.remove(failed[0].target.address.host)  # It has broken by itself.
            sample_answers += answers[len(references) :]
            pairs = zip(sample, sample_answers, strict=False)
            if changed := {old.sighting.signature for old, new in pairs if _has_changed(old, new)}:
                self._spoiled_by |= changed
                self._is_impaired = False
                self._slow_down(periods, min(_SAMPLE, len(sample)))
                return Finding.SPOILED
        self._is_impaired = False
        if not sample:
            return Finding.IN_DOUBT
        return self._confirm(sample, sample_answers, periods)

    def _choose_sample(self, periods: list[Period], signatures: set[Signature]) -> list[Result]:
        # Among results that were fetched again the dead are many, and would hide new victims.
        has_refetches = any(one.target.refetch for one in self._held.sample(None, _SAMPLE))
        size = min(_SAMPLE * (4 if has_refetches else 1) + self._held.size // 200, _LARGEST_SAMPLE)
        untested = (one for one in sorted(signatures) if self._needs_sample(one, periods))
        surging = list(islice(untested, _LARGEST_SAMPLE // _ENOUGH_SAMPLED))
        each = max(size // max(len(surging), 1), _ENOUGH_SAMPLED)
        sample = [result for one in surging for result in self._held.sample(one, each)]
        if len(sample) < _ENOUGH_SAMPLED or ANY_FAILURE in signatures or RECOVERED in signatures:
            sample += self._held.sample(None, max(size - len(sample), _ENOUGH_SAMPLED))
        return list({result.target.id: result for result in sample}.values())

    def _confirm(
        self, sample: list[Result], answers: Sequence[Result | None], periods: list[Period]
    ) -> Finding:
        """Returns the finding for a sample in which nothing has changed."""
        if not any(answers):
            return Finding.IMPAIRED
        if not self.references.all():
            return Finding.UNTESTED
        self._passes = _PASSES
        asked = [result.sighting.signature for result in sample]
        for period in periods:
            period.sampled |= {one for one in asked if asked.count(one) >= _ENOUGH_SAMPLED}
            period.asked_ids |= {result.target.id for result in sample}
        is_mixed = any(RECOVERED in period.signatures for period in periods)
        return Finding.MIXED if is_mixed else Finding.STANDS

    def _wait_for_references(
        self, periods: list[Period], signatures: set[Signature]
    ) -> _Steps[Finding]:
        """Pauses the crawl, and asks one reference at a time until many in a row work."""
        self._set_pace(is_paused=True)
        began_at, passes, recheck = self._now, 0, _FIRST_SPACING
        recent: deque[bool] = deque(maxlen=_PASSES)
        has_failed_alone = is_total = False
        for reference in cycle(self.references.all()):
            answers = yield from self._ask([reference.target], signatures)
            recent.append(not self._failed([reference], answers, signatures))
            passes = passes + 1 if recent[-1] else 0
            if passes >= self._passes:
                break
            if recent[-1]:
                continue
            if not has_failed_alone and (not answers[0] or answers[0].sighting.crowd <= 2):
                has_failed_alone = True
                self._crawl.note_outage(signatures)
            is_total = is_total or (len(recent) > 2 and not any(recent))
            # Requests that are still open may be what the references suffer from.
            grace = 0 if has_failed_alone else self._limits.timeout
            gives_up_at = began_at + self._limits.outage_max + grace
            if self._now >= gives_up_at:
                return (yield from self._give_up(periods, signatures, any(recent)))
            yield from self._sleep(min(recheck, gives_up_at - self._now))
            recheck = min(1.2 * recheck, _LONGEST_RECHECK)
        if has_failed_alone:
            self._crawl.note_outage_ended(self._now - began_at)
        # An outage that comes back at once may be of our making, as with a resolver's quota.
        if not has_failed_alone or began_at < self._recovered_at + _LONGEST_SPACING:
            self._slow_down(periods, 2)
        self._recovered_at = self._now
        self._passes = _PASSES if is_total else min(2 * self._passes, _MOST_PASSES)
        for period in self.health.periods_in_doubt():
            period.was_total = is_total
        return Finding.SPOILED

    def _give_up(
        self, periods: list[Period], signatures: set[Signature], do_some_work: bool
    ) -> _Steps[Finding]:
        """Ends a wait that has lasted OUTAGE_MAX. If nothing works at all, the crawl stops."""
        if do_some_work:
            self._is_impaired = True
            return Finding.IMPAIRED
        servers = set[str]().union(*(period.servers for period in periods))
        if signatures - {ANY_FAILURE} == {Signature("dns", Cause.NO_SUCH_NAME)}:
            servers = (
                servers if self.references.has_worked else set(map(registered_domain, servers))
            )
        # A portal may give every name one address, so only failures to answer are compared so.
        are_own = all(
            not one.is_local and one.kind != "tls" and (one.is_unanswered or one.kind == STATUS)
            for one in signatures - {ANY_FAILURE, RECOVERED}
        )
        if are_own and len(servers) < UNRELATED_HOSTS:  # One server or domain has gone.
            for reference in self.references.all():
                self.references.remove(reference.target.address.host)
            for period in periods:
                period.sampled |= period.signatures
            return Finding.STANDS
        self._crawl.stop_offline(signatures)
        while True:
            yield

    def _failed(
        self,
        references: list[Reference],
        answers: Sequence[Result | None],
        signatures: set[Signature],
    ) -> list[Reference]:
        """Returns the references that no longer work. The others count as having worked now."""
        failed = []
        for reference, answer in zip(references, answers, strict=False):
            is_same = answer and answer.is_ok and answer.final_host == reference.final_host
            if answer and is_same and not _shows_page_in_doubt(reference, answer, signatures):
                self.references.add(answer._replace(target=reference.target))
            else:
                failed.append(reference)
                self._spoiled_by.add(answer.sighting.signature if answer else TIMEOUT)
        return failed

    def _ask(
        self, targets: list[Target], signatures: set[Signature]
    ) -> _Steps[list[Result | None]]:
        """Asks each URL once. None stands for one that the limits did not let start in time."""
        self._answers = {}
        in_doubt = next((one for one in signatures if one.detail == Cause.RESOLVER), PLAIN)
        for target in targets:
            look = target._replace(id=next(self._ids), refetch=Refetch("look", self._now, in_doubt))
            self._answers[look.id] = None
            self._crawl.fetch(look)
        self._heard_at, patience = self._now, self._lag + _MOST_WAIT + 2 * self._limits.timeout
        while None in self._answers.values() and self._now < self._heard_at + patience:
            yield
        return list(self._answers.values())

    def _pause_until_quiet(self) -> _Steps[None]:
        self._set_pace(is_paused=True)
        gives_up_at = self._now + self._limits.timeout
        while self._crawl.open_requests > 2 and self._now < gives_up_at:
            yield

    def _sleep(self, seconds: float) -> _Steps[None]:
        until = self._now + seconds
        while self._now < until:
            yield

    def _slow_down(self, periods: list[Period], proved: int) -> None:
        """Restarts the window at a number of connections that has just worked."""
        crowd = max((period.crowd for period in periods), default=0)
        if crowd > 2 * proved:
            self._window.restart(proved, crowd, self._spoiled_by, self._now)

    def _set_pace(self, is_paused: bool) -> None:
        pace = self._window.size, is_paused
        if pace != self._pace:
            self._pace = pace
            self._crawl.set_pace(*pace)


def likely_cause(signatures: set[Signature]) -> Cause:
    """Returns what on our side would best explain these signatures."""
    for signature in sorted(signatures):
        if signature.is_local:
            is_proxy = signature.detail == Cause.BEHIND_PROXY
            return Cause.PROXY if is_proxy else Cause(signature.detail)
    kinds = {signature.kind for signature in signatures - {ANY_FAILURE, RECOVERED}}
    if kinds == {"dns"}:
        return Cause.RESOLVER
    return Cause.CERTIFICATES if kinds == {"tls"} else Cause.NETWORK


def _shows_page_in_doubt(reference: Reference, answer: Result, signatures: set[Signature]) -> bool:
    """Returns True if a reference now shows a page that is in doubt, such as a portal's."""
    shown = answer.sighting.signature
    if reference.title is None:  # It may always have had a common title, such as "Home".
        return Signature(ODD_PAGE, shown.detail) in signatures
    is_new = shown.kind in (PAGE, ODD_PAGE) and answer.title != reference.title
    return is_new and any(map(shown.matches, signatures))


def _has_changed(old: Result, new: Result | None) -> bool:
    if new is None or old.sighting.signature.matches(new.sighting.signature):
        return False
    # A URL that is fetched again and again may fail in a new way each time.
    return new.is_ok or old.is_ok or old.target.refetch is None
