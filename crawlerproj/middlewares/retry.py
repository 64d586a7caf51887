"""What follows an attempt: `decide` says, and the middleware carries it out.

A retry counts as an attempt, and waits for a backoff with jitter. A resend does not count, because
the failure was not the URL's. Both wait in the frontier, so they hold no slot and keep the limits.

Two other files act on failures. frontier/breaker.py holds back a host that has stopped working,
and frontier/second_look.py holds a URL's last result while it is in doubt.
"""

import logging
from collections.abc import Container
from enum import Enum, auto
from random import Random
from typing import NamedTuple, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import default_settings
from scrapy.utils.misc import load_object

from crawlerproj.config.hosts import AcceptedStatuses
from crawlerproj.config.limits import limits_from
from crawlerproj.engine.attempts import ResultReader
from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.frontier.limits import Backoff
from crawlerproj.model.fetch import META_KEY, Fetch, HostCondition
from crawlerproj.model.masking import mask_password
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import Cause
from crawlerproj.model.statuses import long_wait_fault, status_fault
from crawlerproj.transport.errors import FetchError, fault_of

logger = logging.getLogger(__name__)

_MOST_REMEDIES, _MOST_FLAKY_RESENDS, _MOST_RESENDS = 8, 4, 120
_SHORTAGE_PAUSE = 0.5
_QUOTA_SPENT = Fault("throttled", "The server answered 403, and asked us to come back later.")


class Policy(NamedTuple):
    """The settings that decide what follows one request."""

    retries: int = 0
    statuses: Container[int] = ()  # RETRY_HTTP_CODES
    accepted: Container[int] = ()  # ACCEPT_STATUS
    longest_wait: float = 300  # RETRY_AFTER_MAX
    may_resume: bool = True  # RETRY_ENABLED


class Step(Enum):
    DONE = auto()
    RETRY = auto()
    RESEND = auto()  # It goes with the transport's remedy, if there is one.
    RESEND_OVER_HTTP = auto()
    RESEND_UNCONDITIONALLY = auto()
    RESUME = auto()  # A download broke, and saving/drafts.py asks for the rest.


class Decision(NamedTuple):
    step: Step
    fault: Fault | None = None  # DONE has one only if the status or the error would not say enough.
    pause: float = 0


_DONE = Decision(Step.DONE)


def decide(result: AttemptResult, fetch: Fetch, policy: Policy) -> Decision:
    """Returns what follows an attempt. It changes nothing."""
    fault, status = result.fault, result.status or 0
    if fault:
        if fault.made_progress and fault.retryable and policy.may_resume:
            return Decision(Step.RESUME)
        if fault.cause is Cause.THIS_PROCESS and fetch.resends < _MOST_RESENDS:
            return Decision(Step.RESEND, pause=_SHORTAGE_PAUSE)
        if result.remedy and not result.remedy.is_guess and fetch.resends < _MOST_REMEDIES:
            return Decision(Step.RESEND)
        # robots.txt does not fall back. Its pages do, and then ask for it anew.
        if fetch.may_fall_back(fault):
            is_robots = fetch.target.purpose == "robots"
            return _DONE if is_robots else Decision(Step.RESEND_OVER_HTTP, fault)
        if not fault.retryable or (fault.cause is Cause.NO_SUCH_NAME and fetch.retries):
            return _DONE
        return _after_transient_fault(fault, fetch, policy) or _DONE
    if result.is_stale:
        return Decision(Step.RESEND_UNCONDITIONALLY)
    if result.is_wall or status in policy.accepted:
        return _DONE
    if result.asks_too_much(policy.longest_wait):
        asked = result.wait or 0
        fault = long_wait_fault(status, result.retry_after, asked, policy.longest_wait)
        return Decision(Step.DONE, fault)
    if status == 403 and result.is_refusal:
        return _after_transient_fault(_QUOTA_SPENT, fetch, policy) or Decision(
            Step.DONE, _QUOTA_SPENT
        )
    is_away = fetch.host_condition is HostCondition.AWAY and not result.is_refusal
    if status in policy.statuses or is_away:
        return _after_transient_fault(status_fault(status), fetch, policy) or _DONE
    return _DONE


def _after_transient_fault(fault: Fault, fetch: Fetch, policy: Policy) -> Decision | None:
    """Returns how to try again after a fault that may pass, or None if no attempt is left."""
    if not policy.retries:
        return None
    if fetch.host_condition is HostCondition.AWAY and fetch.resends < _MOST_RESENDS:
        return Decision(Step.RESEND, fault)  # The breaker holds it until the host is back.
    if fetch.retries < policy.retries:
        return Decision(Step.RETRY, fault)
    if fetch.host_condition is HostCondition.FLAKY and fetch.resends < _MOST_FLAKY_RESENDS:
        # Otherwise some of its URLs would fail by chance alone.
        return Decision(Step.RESEND, fault)
    return None


def carry_out(
    decision: Decision,
    result: AttemptResult,
    fetch: Fetch,
    backoff: Backoff,
    random: Random,
    now: float,
) -> bool:
    """Prepares the fetch for its next request. Returns False if there is none."""
    step, fault = decision.step, decision.fault
    fetch.remedy = result.remedy
    if step is Step.DONE:
        fetch.fault = fault
    elif step is Step.RETRY and fault:
        fetch.retry_at(now + backoff.delay(fetch.retries + 1, random), fault, now)
    elif step is Step.RESUME:
        fetch.due, fetch.resends = now, 0
    elif step is Step.RESEND_OVER_HTTP and fault:
        fetch.fall_back_to_http(fault)
    else:
        fetch.resend_at(now + decision.pause, fault)
        if step is Step.RESEND_UNCONDITIONALLY:
            fetch.validators = None
    return step is not Step.DONE


class RetryMiddleware:
    """Returns a new request wherever `decide` wants one. It reads Scrapy's RETRY_* settings."""

    def __init__(self, crawler: Crawler) -> None:
        settings, self._stats = crawler.settings, crawler.stats
        self._frontier, self._reader = FrontierService.of(crawler), ResultReader(crawler)
        self._limits, self._random = limits_from(settings), Random()
        self._statuses = set(settings["RETRY_HTTP_CODES"])
        self._accepted = AcceptedStatuses(settings)
        self._exceptions = settings.getlist("RETRY_EXCEPTIONS")
        self._are_exceptions_chosen = self._exceptions != default_settings.RETRY_EXCEPTIONS
        self._is_enabled = settings.getbool("RETRY_ENABLED")
        self._give_up_level = settings["RETRY_GIVE_UP_LOG_LEVEL"]

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_response(self, request: Request, response: Response) -> Request | Response:
        if response.status < 304 and response.status not in self._statuses:
            return response
        result = self._reader.read(request.meta[META_KEY], response)
        return self._follow_up(request, result) or response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        fault = fault_of(exception)
        if fault is None and self._is_listed(exception):
            fault = Fault("protocol", str(exception), retryable=True)
        if fault is None:
            return None
        if self._are_exceptions_chosen and not self._is_listed(exception):
            fault = fault._replace(retryable=False)
        remedy = exception.remedy if isinstance(exception, FetchError) else None
        return self._follow_up(request, AttemptResult(None, fault, remedy=remedy))

    def _follow_up(self, request: Request, result: AttemptResult) -> Request | None:
        fetch: Fetch = request.meta[META_KEY]
        if fetch.target.purpose == "trial":  # The breaker sends another if it needs one.
            return None
        policy, now = self._policy_for(request, fetch), self._frontier.now()
        decision = decide(result, fetch, policy)
        if not carry_out(decision, result, fetch, self._limits.backoff, self._random, now):
            self._note_giving_up(request, result, policy)
            return None
        if decision.step is Step.RESEND_OVER_HTTP:
            return request.replace(url=fetch.url)
        if decision.step is not Step.RETRY:
            self._stats.inc_value("retry/resend_count")
            return request.replace(dont_filter=True)
        reason = result.fault.error if result.fault else result.status
        logger.debug("Retrying %s in %.1f s: %s", fetch.url, fetch.due - now, reason)
        self._stats.inc_value("retry/count")
        self._stats.inc_value(f"retry/reason_count/{reason}")
        return request.replace(dont_filter=True, meta=request.meta | {"retry_times": fetch.retries})

    def _policy_for(self, request: Request, fetch: Fetch) -> Policy:
        retries = request.meta.get("max_retry_times", self._limits.retries)
        if request.meta.get("dont_retry") or fetch.target.has_one_attempt:
            retries = 0
        accepted = self._accepted.of(fetch.host)
        may_resume = self._is_enabled and not request.meta.get("dont_retry")
        return Policy(retries, self._statuses, accepted, self._limits.max_retry_after, may_resume)

    def _is_listed(self, exception: Exception) -> bool:
        return isinstance(exception, tuple(map(load_object, self._exceptions)))

    def _note_giving_up(self, request: Request, result: AttemptResult, policy: Policy) -> None:
        """Counts and logs a failure that has used up its retries, as Scrapy does."""
        fetch: Fetch = request.meta[META_KEY]
        fault = result.fault
        is_transient = fault.retryable if fault else result.status in self._statuses
        if not is_transient or fetch.retries < policy.retries or request.meta.get("dont_retry"):
            return
        self._stats.inc_value("retry/max_reached")
        if fetch.target.purpose == "request":  # Any other request has a row that says so.
            level = request.meta.get("give_up_log_level") or self._give_up_level
            logger.log(
                logging.getLevelNamesMapping().get(level, level),
                "Gave up retrying %s (failed %d times): %s",
                mask_password(request.url),
                fetch.retries + 1,
                (fault or status_fault(result.status or 0)).detail,
            )
