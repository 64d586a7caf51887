"""One origin of a host: its robots.txt, whether it speaks TLS, and whether it is alive."""

from dataclasses import dataclass, field
from math import inf
from random import Random

from crawlerproj.frontier import robots
from crawlerproj.frontier.breaker import STRIKES, Breaker
from crawlerproj.frontier.feedback import HostFeedback
from crawlerproj.frontier.limits import Limits
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.pickling import pickled_by_position

# A reason to skip lapses, so that a long run gives URLs that come much later a new chance.
SKIP_LIFETIME = 600

_SILENCE = frozenset({"connect", "timeout", "protocol"})
_GATEWAY_ERRORS = frozenset({502, 504, 521, 522, 523, 524})  # as during a deploy
_PAGES_OF_A_QUOTA = 10
_MOST_FALSE_ALARMS = 3
_LONGEST_BACKOFF_STEP = 4  # while waiting, so that the origin's return is soon noticed


@pickled_by_position
@dataclass(slots=True)
class Origin:
    rules: robots.Rules = robots.ALLOW_ALL
    rules_until: float = -inf
    awaits_robots: bool = False
    breaker: Breaker = field(default_factory=Breaker)
    skip_reason: Fault | None = None
    skip_until: float = -inf
    pages: int = 0  # that it has given since it was last given up
    refused_urls: int = 0
    false_alarms: int = 0  # times that it seemed away, and answered at once
    has_answered: bool = False
    no_tls: bool = False
    has_been_slow_to_connect: bool = False

    @property
    def refuses_at_random(self) -> bool:
        return min(self.pages, self.refused_urls) >= STRIKES

    def skip_urls(self, reason: Fault, until: float) -> None:
        self.skip_reason, self.skip_until = reason, until

    def note_contact(self, fetch: Fetch, feedback: HostFeedback) -> None:
        fault = feedback.fault
        if fault and fault.no_tls:
            self.no_tls = not self.has_answered
            self.has_been_slow_to_connect |= feedback.is_timeout
        elif feedback.status or (fault and fault.error == "tls"):
            self.has_answered, self.no_tls = True, False
        if self.has_answered:
            fetch.confirm_https()

    def is_strike(self, feedback: HostFeedback) -> bool:
        if feedback.status is None:
            return feedback.fault is not None and feedback.fault.error in _SILENCE
        return feedback.is_refusal or (self.pages > 0 and feedback.status in _GATEWAY_ERRORS)

    def note_life(self, status: int | None) -> None:
        if self.breaker.is_waiting and not self.breaker.failed_probes:
            self.false_alarms += 1
        if self.breaker.strikes or self.breaker.struck_urls:
            self.breaker.close()
        if status:
            self.skip_until = -inf
            self.pages += status < 400

    def note_strike(
        self,
        fetch: Fetch,
        feedback: HostFeedback,
        was_probe: bool,
        limits: Limits,
        random: Random,
        now: float,
    ) -> None:
        breaker = self.breaker
        self.refused_urls += feedback.is_refusal and not fetch.retries
        if feedback.speaks_for_host(fetch) and len(breaker.struck_urls) < STRIKES:
            breaker.struck_urls |= {fetch.url}
        if not breaker.is_waiting and limits.outage_max and self._seems_away(feedback):
            breaker.begin_waiting(now + limits.outage_max)
            breaker.paused_until = now + limits.backoff.delay(1, random)
        elif breaker.waits_until is not None:
            if was_probe and now >= breaker.waits_until:
                self._give_up(fetch, feedback, now)
            elif was_probe:
                breaker.strike(is_probe=True)
                breaker.has_retried = breaker.failed_probes % 2 == 1
                step = min(breaker.failed_probes + 1, _LONGEST_BACKOFF_STEP)
                pause = limits.backoff.delay(step, random)
                breaker.paused_until = min(now + pause, breaker.waits_until)
        elif feedback.speaks_for_host(fetch) and breaker.strike(was_probe and not fetch.retries):
            if breaker.failed_probes < limits.probes:
                breaker.paused_until = now + limits.backoff.delay(breaker.failed_probes + 1, random)
            else:
                self._give_up(fetch, feedback, now)

    def _seems_away(self, feedback: HostFeedback) -> bool:
        """It was working, and has stopped for reasons that no single page could have."""
        if not self.pages:
            return False
        if feedback.fault and feedback.fault.is_before_request:
            return True
        urls = len(self.breaker.struck_urls)
        may_have_quota = self.pages >= _PAGES_OF_A_QUOTA and self.false_alarms < _MOST_FALSE_ALARMS
        if feedback.blames_our_pace and may_have_quota:
            return urls >= 2
        return urls >= (3 if self.breaker.is_open else STRIKES)

    def _give_up(self, fetch: Fetch, feedback: HostFeedback, now: float) -> None:
        self.pages, self.breaker.waits_until = 0, None
        if feedback.status in _GATEWAY_ERRORS:  # it answers, so each URL gets its own row
            self.breaker.close()
            return
        if feedback.fault:
            error, symptom = "host_down", f"stayed dead ({feedback.fault.error})"
        else:
            error, symptom = "throttled", "answered only 429 or 503"
        reason = Fault(error, f"Not tried, because {fetch.origin} {symptom}.")
        self.skip_urls(reason, now + SKIP_LIFETIME)
