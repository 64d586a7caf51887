"""Tells a dead origin from a few bad pages, and from one that will be back.

A strike is an attempt that got no answer, a refusal or, once the origin has worked, a 5xx. Any
other answer leads to UP from every state. Outside UP only one request, the trial, is out at a time.

    UP        Strikes in a row lead to CHECKING if the origin has worked, and else to TRYING.
    CHECKING  A page that has worked is asked for again. If it works, the origin is UP, and its
              failing pages are their own. If it fails: WAITING.
    WAITING   A trial is sent at intervals, and no URL spends an attempt. After OUTAGE_MAX: DOWN,
              or UP if the origin still answers, so that each URL gets its own status.
    TRYING    Untried URLs from far apart in the list are the trials. If RETRY_TIMES of them fail:
              DOWN. If none is left: UP, and the others have their retries.
    DOWN      The origin's URLs end with no request. A robots.txt that fails leads here too. After
              ten minutes, or when a second look finds that the trouble was ours: UP.
"""

from dataclasses import dataclass
from enum import Enum, auto
from math import inf
from random import Random

from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.frontier.limits import Limits
from crawlerproj.model.fetch import Fetch, HostCondition, Target
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.pickling import pickled_by_position
from crawlerproj.model.sightings import Cause
from crawlerproj.model.statuses import long_wait_fault

DOWN_FOR = 600  # After this many seconds, URLs that come later in a long run get a new chance.
_STRIKES, _STRUCK_URLS = 5, 3
_TRIAL_POSITIONS = (1.0, 0.5, 0.25, 0.75)  # Bad pages come in runs, so trials lie far apart.
# The backoff stops growing here, so that the origin's return is soon noticed.
_LONGEST_BACKOFF_STEP = 4
# One trial in this many asks for a known page. The others give a row if they work.
_KNOWN_PAGE_EVERY = 4
_MOST_DOUBLINGS = 4
_CURES_OF_A_FLAKY_HOST = 3
_SILENCE = frozenset({"dns", "connect", "timeout", "protocol"})


class State(Enum):
    UP = auto()
    CHECKING = auto()
    WAITING = auto()
    TRYING = auto()
    DOWN = auto()


@pickled_by_position
@dataclass(slots=True)
class Breaker:
    """The state of one origin. Only its own methods change it."""

    state: State = State.UP
    ends_at: float = inf  # WAITING or DOWN ends at this time.
    reason: Fault | None = None  # Its URLs get this fault while it is DOWN.
    strikes: int = 0
    struck_urls: frozenset[str] = frozenset()

    trial_at: float = -inf  # The next trial may start then. It is inf while one is open.
    failed_trials: int = 0
    # The next trial is a retry, in case the origin turns each URL away only once.
    is_retry_next: bool = True
    was_trial_barred: bool = False  # robots.txt has barred the URL of the last trial.

    worked_at: float = -inf  # The latest request that gave a page started then.
    known_page: Target | None = None
    false_alarms: int = 0
    # Refused URLs that a retry cured, and those that were refused again after another had worked.
    cured: int = 0
    refused_again: int = 0
    has_refused_known_page: bool = False

    def is_down(self, now: float) -> bool:
        if self.state is State.DOWN and now >= self.ends_at:
            self._come_up()
        return self.state is State.DOWN

    @property
    def has_worked(self) -> bool:
        return self.worked_at > -inf

    @property
    def needs_trial(self) -> bool:
        return self.state in (State.CHECKING, State.WAITING, State.TRYING)

    @property
    def page_to_try(self) -> Target | None:
        """Returns the page for the next trial, or None if that is a URL from the queue."""
        is_due = self.state is State.CHECKING or self.failed_trials % _KNOWN_PAGE_EVERY == 0
        return self.known_page if is_due and self.state is not State.TRYING else None

    @property
    def trial_position(self) -> float:
        """Returns how far along the queue the next trial is taken from."""
        if self.was_trial_barred:  # The front is quick to reach, and many more may be barred.
            return 0
        return _TRIAL_POSITIONS[self.failed_trials % len(_TRIAL_POSITIONS)]

    @property
    def are_refusals_the_pages_own(self) -> bool:
        """Returns True if the same pages get a 503 again and again, while the known one works."""
        is_plausible = self.known_page is not None and not self.has_refused_known_page
        return is_plausible and self.refused_again >= max(2, 2 * self.cured + 1)

    def begin_trial(self, is_retry: bool = False) -> None:
        self.trial_at, self.was_trial_barred = inf, False
        self.is_retry_next = self.is_retry_next and not is_retry

    def note_trial_barred(self) -> None:
        self.was_trial_barred = True

    def note_trial_ended(self) -> None:
        self.trial_at = -inf

    def note_no_trial_left(self) -> None:
        """Retries prove nothing about other URLs, so they go on until a new URL fails."""
        self.state, self.strikes = State.UP, _STRIKES - 1

    def go_down(self, reason: Fault, until: float) -> None:
        self.state, self.reason, self.ends_at = State.DOWN, reason, until

    def forget_being_down(self) -> None:
        if self.state is State.DOWN:
            self._come_up()

    def is_strike(self, result: AttemptResult) -> bool:
        fault, has_worked = result.fault, self.has_worked
        if fault and fault.cause is Cause.PROXY and not fault.retryable:
            return False
        if fault and (result.status is None or fault.retryable):
            is_silence = fault.error in _SILENCE or result.is_dropped
            return is_silence and (result.status is None or has_worked)
        is_5xx = 500 <= (result.status or 0) < 600 and not result.is_wall
        return result.is_refusal or (has_worked and is_5xx)

    def note_answer(self, fetch: Fetch, result: AttemptResult, started: float) -> None:
        """Takes an attempt that was no strike."""
        if self.state in (State.CHECKING, State.WAITING):
            was_away = self.failed_trials > 1
            self.false_alarms = 0 if was_away else min(self.false_alarms + 1, _MOST_DOUBLINGS)
            self.has_refused_known_page &= not was_away
        if self.strikes or (self.state is not State.UP and result.status):
            self._come_up()
        if result.status and result.status < 400 and not result.fault:
            self.worked_at = max(self.worked_at, started)
            self.cured += bool(fetch.refusals and fetch.retries)
            target = fetch.target
            is_listed_page = target.purpose == "page" and target.id > 0 and not fetch.chain
            if is_listed_page and result.status in (200, 304) and fetch.url == target.address.url:
                self.known_page = target

    def note_strike(
        self,
        fetch: Fetch,
        result: AttemptResult,
        is_trial: bool,
        limits: Limits,
        random: Random,
        now: float,
    ) -> HostCondition:
        """Takes an attempt that was a strike. Returns what that says of the origin."""
        if self.state is State.UP:
            self._count_strike(fetch, result, limits, random, now)
        elif is_trial and self.state is not State.DOWN:
            self._note_failed_trial(fetch, result, limits, random, now)
        is_last_attempt = fetch.retries >= limits.retries and fetch.first_failed_at > self.worked_at
        if self.state is State.WAITING or (self.state is State.CHECKING and is_last_attempt):
            return HostCondition.AWAY
        is_flaky = self.cured >= _CURES_OF_A_FLAKY_HOST and not self.are_refusals_the_pages_own
        return HostCondition.FLAKY if is_flaky and result.is_refusal else HostCondition.UP

    def _count_strike(
        self, fetch: Fetch, result: AttemptResult, limits: Limits, random: Random, now: float
    ) -> None:
        may_wait = bool(self.has_worked and limits.retries and limits.outage_max)
        may_wait = may_wait and not result.asks_too_much(limits.max_retry_after)
        would_hit_any_page = result.blames_our_pace or (
            result.fault and result.fault.is_before_request
        )
        if fetch.first_failed_at < self.worked_at and not would_hit_any_page:
            # Another page has worked since this one first failed, so the failure is its own.
            self.refused_again += result.is_refusal
            # The origin is checked each time that this count doubles.
            is_due = self.refused_again >= 4 and self.refused_again.bit_count() == 1
            if result.is_refusal and may_wait and is_due and self.are_refusals_the_pages_own:
                self._begin_checking(limits, now)  # An overloaded host would look the same.
            return
        if not (may_wait or result.speaks_for_host(fetch)):
            return
        self.strikes += 1
        if len(self.struck_urls) < _STRUCK_URLS:
            self.struck_urls |= {fetch.url}
        if may_wait:
            if self._seems_away(fetch, result, limits):
                self._begin_checking(limits, now)
        elif self.strikes >= _STRIKES or (result.fault and result.fault.error == "dns"):
            self.state = State.TRYING
            self._schedule_trial(result, limits, random, now)

    def _seems_away(self, fetch: Fetch, result: AttemptResult, limits: Limits) -> bool:
        """Returns True if it has stopped working in a way that no single page would explain."""
        if result.fault and result.fault.is_before_request:
            return True
        urls, strikes = (2, 2) if result.blames_our_pace else (_STRUCK_URLS, _STRIKES)
        if fetch.retries < limits.retries:  # No row depends on it yet.
            strikes <<= self.false_alarms
        return len(self.struck_urls) >= urls and self.strikes >= strikes

    def _begin_checking(self, limits: Limits, now: float) -> None:
        self.state, self.ends_at = State.CHECKING, now + limits.outage_max

    def _note_failed_trial(
        self, fetch: Fetch, result: AttemptResult, limits: Limits, random: Random, now: float
    ) -> None:
        fault = result.fault
        if self.state is State.TRYING:
            # A retry that fails again may be a bad page, but no page can fail a look-up.
            self.failed_trials += not fetch.retries or bool(fault and fault.error == "dns")
            is_absent = fault and fault.cause is Cause.NO_SUCH_NAME
            gives_up = self.failed_trials >= (1 if is_absent else max(limits.retries, 1))
        elif result.asks_too_much(limits.max_retry_after):  # This may be one route's quota.
            self.state, gives_up = State.TRYING, False
        else:
            self.state, self.failed_trials = State.WAITING, self.failed_trials + 1
            self.has_refused_known_page |= result.is_refusal
            gives_up = now >= self.ends_at
        if gives_up:
            self._give_up(fetch, result, limits, now)
        else:
            self._schedule_trial(result, limits, random, now)

    def _schedule_trial(
        self, result: AttemptResult, limits: Limits, random: Random, now: float
    ) -> None:
        if result.asks_too_much(limits.max_retry_after):  # A short pause would change nothing.
            self.trial_at = now
        elif self.state is State.WAITING:
            step = min(self.failed_trials, _LONGEST_BACKOFF_STEP)
            self.trial_at = min(now + limits.backoff.delay(step, random), self.ends_at)
        else:
            self.trial_at = now + limits.backoff.delay(self.failed_trials + 1, random)

    def _give_up(self, fetch: Fetch, result: AttemptResult, limits: Limits, now: float) -> None:
        fault, lasts = result.fault, float(DOWN_FOR)
        self.worked_at, self.known_page = -inf, None
        if result.status and not result.is_refusal:
            self._come_up()
            return
        if result.asks_too_much(limits.max_retry_after):
            lasts = result.wait or lasts
            reason = long_wait_fault(
                result.status, result.retry_after, lasts, limits.max_retry_after
            )
        elif fault and fault.error == "dns":
            reason = fault
        elif fault:
            detail = f"Not tried, because {fetch.origin} stayed dead ({fault.error})."
            reason = Fault("host_down", detail, cause=fault.cause)
        else:
            detail = f"Not tried, because {fetch.origin} answered only 429 or 503."
            reason = Fault("throttled", detail)
        self.go_down(reason._replace(sighting=fetch.sighting), now + lasts)

    def _come_up(self) -> None:
        self.state, self.ends_at, self.reason = State.UP, inf, None
        self.strikes, self.struck_urls, self.failed_trials = 0, frozenset(), 0
        self.trial_at, self.is_retry_next = -inf, True
