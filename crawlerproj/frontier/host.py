"""One host: its origins and queues, when it may next be asked, and how answers change that."""

from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf
from random import Random

from crawlerproj.frontier import robots
from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.frontier.backlog import INFERRED_MARK, LOOK_MARK, NO_HOST, origin_in
from crawlerproj.frontier.breaker import DOWN_FOR, Breaker, State
from crawlerproj.frontier.limits import Limits, TokenBucket
from crawlerproj.frontier.quota import QuotaState
from crawlerproj.frontier.throttle import Throttle
from crawlerproj.model.fetch import Fetch, HostCondition, Refetch
from crawlerproj.model.outcomes import EXCLUDED, Fault
from crawlerproj.model.pickling import pickled_by_position
from crawlerproj.model.statuses import wait_too_long_fault

_TRIALS_BY_CHANCE = 2  # A flaky host seldom fails more than these in a row.


class RobotsRequest(Enum):
    """Who has a request out for an origin's robots.txt."""

    NOBODY = auto()
    CRAWL = auto()
    LOOK = auto()  # A second look sends its own, because the crawl's may be paused.


@pickled_by_position
@dataclass(slots=True)
class Origin:
    """One scheme and port of a host: its robots.txt, whether it is up, and whether it has TLS."""

    rules: robots.Rules = robots.ALLOW_ALL
    rules_until: float = -inf
    robots_request: RobotsRequest = RobotsRequest.NOBODY
    breaker: Breaker = field(default_factory=Breaker)
    has_answered: bool = False
    https_fault: Fault | None = None  # If set, URLs that were typed with no scheme go to http.
    has_been_slow_to_connect: bool = False
    forgotten_at: float = -inf

    @property
    def awaits_answer(self) -> bool:
        """Returns True while its URLs wait for robots.txt or for a trial."""
        return self.robots_request is not RobotsRequest.NOBODY or self.breaker.trial_at == inf

    def note_contact(self, fetch: Fetch, result: AttemptResult) -> None:
        fault = result.fault
        if result.status:
            self.has_answered, self.https_fault = True, None
        elif fault and fetch.rules_out_https(fault):
            if not self.has_answered:
                self.https_fault = fault._replace(sighting=fetch.sighting)
            self.has_been_slow_to_connect |= result.is_timeout
        if self.has_answered:
            fetch.scheme_inferred = False

    def forget_failures(self, refetch: Refetch, now: float) -> None:
        """Drops what may have been learned in a time of trouble, once for each such time."""
        if refetch.at > self.forgotten_at:
            self.forgotten_at, self.https_fault = now, None
            self.breaker.forget_being_down()
            if refetch.reason == "spoiled":  # A portal's page would have passed for robots.txt.
                self.rules_until = -inf


@pickled_by_position
@dataclass(slots=True)
class HostState:
    """What must outlive a host's stay in memory."""

    bucket: TokenBucket
    throttle: Throttle = field(default_factory=Throttle)
    origins: dict[str, Origin] = field(default_factory=dict)
    last_start: float = -inf
    paused_until: float = -inf
    crawl_delay: float = 0
    quota: QuotaState | None = None
    is_silent: bool = False  # It has never answered, and has let a request time out.
    skip_reason: Fault | None = None
    skip_until: float = -inf


class OriginQueue:
    """The queue of one origin. Its head is here and the rest in the backlog."""

    __slots__ = ("has_more", "head", "is_look", "key", "origin", "scheme_inferred")

    def __init__(self, key: str, origin: Origin | None) -> None:
        self.key = key
        self.origin = origin  # None in the free queue
        self.scheme_inferred, self.is_look = key.endswith(INFERRED_MARK), key.startswith(LOOK_MARK)
        self.head: deque[Fetch] = deque()
        self.has_more = False

    def ready_at(self, now: float) -> float | None:
        """Returns when its origin may be asked, or None if its fetches leave with no request."""
        origin = self.origin
        if origin is None:
            return -inf
        if origin.breaker.is_down(now) or (self.scheme_inferred and origin.https_fault):
            return None
        if self.is_look:
            return inf if origin.robots_request is RobotsRequest.LOOK else -inf
        if origin.robots_request is not RobotsRequest.NOBODY:
            return inf
        return origin.breaker.trial_at


@dataclass(slots=True)
class Lease:
    """The frontier's record of an open request. A cached redirect may move its fetch meanwhile."""

    host: "Host"
    origin: Origin
    started: float
    is_trial: bool = False
    has_slot: bool = True  # It counts against CONCURRENT_REQUESTS.


class Host:
    """The queues and the state of one host name, while it is in memory."""

    def __init__(
        self, name: str, limits: Limits, random: Random, state: HostState | None = None
    ) -> None:
        self.name, self.limits, self._random = name, limits, random
        self.own = limits.hosts.get(name, limits.host)
        self.state = state or HostState(TokenBucket(self.own.rate))
        self.queues: dict[str, OriginQueue] = {}
        self.waiting = self.open = 0
        self.to_come = 0  # In a worker process, this many more fetches wait with the driver.
        self.ticket = self.arrival = 0  # The pool's heaps use these two.
        self._delay = self.own.delay
        if name == NO_HOST:
            self.state.skip_reason, self.state.skip_until = EXCLUDED, inf

    def origin(self, name: str) -> Origin:
        origins = self.state.origins
        return origins.get(name) or origins.setdefault(name, Origin())

    def queue(self, key: str) -> OriginQueue:
        if key not in self.queues:
            name = origin_in(key)
            self.queues[key] = OriginQueue(key, self.origin(name) if name else None)
        return self.queues[key]

    def count_out(self, queue: OriginQueue) -> None:
        """Notes that a fetch has been taken from the queue."""
        self.waiting -= 1
        if not queue.head and not queue.has_more:
            del self.queues[queue.key]

    @property
    def gap(self) -> float:
        """Returns the least time from one request to the next, the rate limit aside."""
        state, rule = self.state, self.limits.autothrottle
        return max(self._delay, state.crawl_delay, state.throttle.delay(rule) if rule else 0)

    @property
    def is_paced(self) -> bool:
        """Returns True if a user or robots.txt has set its pace. AutoThrottle does not count."""
        return bool(self.own.rate or self.own.delay or self.state.crawl_delay)

    @property
    def time_per_url(self) -> float:
        own = self.own
        busy = (self.state.throttle.latency or 0) / own.concurrency
        return max(busy, self.gap, 1 / own.rate if own.rate else 0)

    @property
    def free_at(self) -> float:
        """Returns when its own limits allow the next request."""
        if self.open >= self.own.concurrency:
            return inf
        state = self.state
        free_at = max(state.paused_until, state.last_start + self.gap)
        if state.bucket.rate:
            free_at = max(free_at, state.bucket.ready_at)
        return max(free_at, state.quota.ready_at) if state.quota else free_at

    def bottleneck(self, now: float) -> str | None:
        """Returns the limit of its own that holds it back, in the user's words."""
        state = self.state
        if self.open >= self.own.concurrency:
            return "CONCURRENT_REQUESTS_PER_DOMAIN"
        if self.free_at <= now or self.free_at == state.paused_until:
            return None
        if state.quota and self.free_at == state.quota.ready_at:
            return "a host's RateLimit headers"
        if state.bucket.ready_at > state.last_start + self.gap:
            return "RATE_LIMIT_PER_HOST"
        if self.gap == state.crawl_delay:
            return "Crawl-delay"
        return "DOWNLOAD_DELAY" if self.gap <= self.own.delay * 2 else "AutoThrottle"

    def next_queue(self, now: float) -> tuple[float, OriginQueue | None]:
        """Returns when a queue can next move, and which. A second look goes before all others."""
        soonest, first = inf, None
        for queue in self.queues.values():
            ready_at = queue.ready_at(now)
            if ready_at is None or now < self.state.skip_until:
                ready_at = -inf
            else:
                ready_at = max(ready_at, self.free_at)
            if first is None or (not queue.is_look, ready_at) < (not first.is_look, soonest):
                soonest, first = ready_at, queue
        return soonest, first

    def start(self, now: float) -> None:
        self.open += 1
        self.state.last_start = now
        self.state.bucket.take(now)
        if self.state.quota:
            self.state.quota.take(now)
        if self.own.jitter:
            self._delay = self.own.delay * (1 + self.own.jitter * self._random.uniform(-1, 1))

    def finish(
        self, lease: Lease, fetch: Fetch, result: AttemptResult | None, now: float
    ) -> HostCondition:
        """Takes in how a request ended. `result` is None if it showed nothing of the host."""
        self.open -= 1
        origin, breaker = lease.origin, lease.origin.breaker
        if lease.is_trial:
            breaker.note_trial_ended()
        if result is None:
            return HostCondition.UP
        origin.note_contact(fetch, result)
        self.state.is_silent = result.is_timeout and not origin.has_answered
        self._obey_waits(result, lease.started, now)
        if result.fault and fetch.may_fall_back(result.fault):
            return HostCondition.UP
        self._adapt_pace(lease, fetch, result, now)
        if fetch.target.purpose == "robots":
            return HostCondition.UP
        if result.status in self.own.accepted or not breaker.is_strike(result):
            breaker.note_answer(fetch, result, lease.started)
            return HostCondition.UP
        condition = breaker.note_strike(
            fetch, result, lease.is_trial, self.limits, self._random, now
        )
        if breaker.state is State.WAITING:
            self.state.throttle.undo_run()
            if breaker.failed_trials > _TRIALS_BY_CHANCE:
                self.state.throttle.end_flakiness()
        elif (
            breaker.are_refusals_the_pages_own and result.is_refusal and not result.blames_our_pace
        ):
            self.state.throttle.forget_overload()
        return condition

    def set_robots(self, name: str, rules: robots.RobotsResult, now: float) -> None:
        origin, longest = self.origin(name), self.limits.max_retry_after
        origin.robots_request = RobotsRequest.NOBODY
        if isinstance(rules, Fault):
            origin.breaker.go_down(rules, now + DOWN_FOR)
        elif rules and rules.delay > longest:
            fault = wait_too_long_fault("Crawl-delay", rules.delay, longest)
            origin.breaker.go_down(fault, now + robots.LIFETIME)
        elif rules:
            origin.rules, origin.rules_until = rules, now + robots.LIFETIME
            self.state.crawl_delay = max(self.state.crawl_delay, rules.delay)

    def wait(self, seconds: float, now: float) -> None:
        """Pauses the host. If that would take too long, its URLs are `throttled` meanwhile."""
        state, longest = self.state, self.limits.max_retry_after
        if seconds <= longest:
            state.paused_until = max(state.paused_until, now + seconds)
        else:
            state.skip_reason = wait_too_long_fault("Retry-After", seconds, longest)
            state.skip_until = now + seconds

    @property
    def waits_until(self) -> float:
        return max(self.state.paused_until, self.state.skip_until)

    def _obey_waits(self, result: AttemptResult, started: float, now: float) -> None:
        """Pauses the host for its Retry-After, and keeps to the quota that it announces."""
        state, longest, asked = self.state, self.limits.max_retry_after, result.retry_after
        # A 503 with too long a wait is the page's own state, and is left to the breaker.
        if asked is not None and (asked <= longest or result.status != 503):
            self.wait(asked, now)
            state.quota = None
        elif result.quota and result.quota.resets_in <= longest:
            # A later reset could only end the host's URLs, and that takes a refusal.
            state.quota = state.quota or QuotaState()
            state.quota.update(result.quota, started, self.open, now)
            if not result.quota.remaining:
                state.paused_until = max(state.paused_until, now + result.quota.resets_in)

    def _adapt_pace(self, lease: Lease, fetch: Fetch, result: AttemptResult, now: float) -> None:
        throttle, limits = self.state.throttle, self.limits
        if result.is_timeout or result.is_refusal:
            is_away = lease.origin.breaker.state is State.WAITING
            is_about_pace = not (is_away or result.asks_too_much(limits.max_retry_after))
            if limits.autothrottle and is_about_pace and result.speaks_for_host(fetch):
                throttle.note_overload(lease.started, self.time_per_url, now)
        elif result.status:
            throttle.note_answer(lease.started)
            if fetch.target.purpose != "robots":  # A static file says little about the pages.
                throttle.measure(result.latency)
