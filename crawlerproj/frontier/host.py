"""One host: when it may next be asked, and how its answers change that."""

from collections import deque
from dataclasses import dataclass, field
from math import inf
from random import Random

from crawlerproj.frontier import robots
from crawlerproj.frontier.backlog import FREE_QUEUE, INFERRED_MARK, NO_HOST
from crawlerproj.frontier.bucket import TokenBucket
from crawlerproj.frontier.feedback import HostFeedback, excuse_last_attempt
from crawlerproj.frontier.limits import Limits
from crawlerproj.frontier.origin import SKIP_LIFETIME, Origin
from crawlerproj.frontier.quota import Quota, QuotaState
from crawlerproj.frontier.throttle import Throttle
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.outcomes import EXCLUDED, Fault
from crawlerproj.model.pickling import pickled_by_position
from crawlerproj.model.statuses import wait_too_long_fault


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
    is_silent: bool = False  # it has never answered, and has let a request time out
    failed_lookups: int = 0  # in a row
    failed_lookup_at: float | None = None
    skip_reason: Fault | None = None
    skip_until: float = -inf

    def skip_urls(self, reason: Fault, until: float) -> None:
        self.skip_reason, self.skip_until = reason, until


class OriginQueue:
    """The queue of one origin. Its head is here and the rest in the backlog."""

    __slots__ = ("has_more", "head", "key", "origin", "scheme_inferred")

    def __init__(self, key: str, origin: Origin | None) -> None:
        self.key = key
        self.origin = origin  # None in the free queue
        self.scheme_inferred = key.endswith(INFERRED_MARK)
        self.head: deque[Fetch] = deque()
        self.has_more = False

    def ready_at(self, now: float) -> float | None:
        """None when its fetches leave without a request, and so wait for nothing."""
        origin = self.origin
        if origin is None:
            return -inf
        if now < origin.skip_until or (self.scheme_inferred and origin.no_tls):
            return None
        if origin.awaits_robots or origin.breaker.probe_out:
            return inf
        return origin.breaker.paused_until


@dataclass(slots=True)
class Lease:
    """The place that an open request holds. A cached redirect may move its fetch on meanwhile."""

    host: "Host"
    origin: Origin
    started: float
    is_probe: bool = False
    has_worker: bool = True  # it counts against CONCURRENT_REQUESTS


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
        self.to_come = 0  # fetches that wait with the driver, when this is a child process
        self.ticket = self.arrival = 0  # the pool's
        self._delay = self.own.delay
        if name == NO_HOST:
            self.state.skip_urls(EXCLUDED, inf)

    def origin(self, name: str) -> Origin:
        origins = self.state.origins
        return origins.get(name) or origins.setdefault(name, Origin())

    def queue(self, key: str) -> OriginQueue:
        if key not in self.queues:
            origin = None if key == FREE_QUEUE else self.origin(key.removesuffix(INFERRED_MARK))
            self.queues[key] = OriginQueue(key, origin)
        return self.queues[key]

    def count_out(self, queue: OriginQueue) -> None:
        """A fetch has been taken from the queue."""
        self.waiting -= 1
        if not queue.head and not queue.has_more:
            del self.queues[queue.key]

    @property
    def gap(self) -> float:
        """The least time from one request to the next, the rate limit aside."""
        gap = max(self._delay, self.state.crawl_delay)
        rule = self.limits.autothrottle
        return max(gap, self.state.throttle.delay(rule)) if rule else gap

    @property
    def is_paced(self) -> bool:
        """By a limit that someone has set, as AutoThrottle's is not."""
        return bool(self.own.rate or self.own.delay or self.state.crawl_delay)

    @property
    def time_per_url(self) -> float:
        own = self.own
        busy = (self.state.throttle.latency or 0) / own.concurrency
        return max(busy, self.gap, 1 / own.rate if own.rate else 0)

    @property
    def free_at(self) -> float:
        """When its own limits allow the next request."""
        if self.open >= self.own.concurrency:
            return inf
        state = self.state
        free_at = max(state.paused_until, state.last_start + self.gap, state.bucket.ready_at)
        return max(free_at, state.quota.ready_at) if state.quota else free_at

    def bottleneck(self, now: float) -> str | None:
        """The limit of its own that holds it back, in the user's words."""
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
        """The queue that can move first, and when."""
        soonest, first = inf, None
        for queue in self.queues.values():
            ready_at = queue.ready_at(now)
            if ready_at is None or now < self.state.skip_until:
                return -inf, queue
            if ready_at < soonest:
                soonest, first = ready_at, queue
        return max(soonest, self.free_at), first

    def start(self, now: float) -> None:
        self.open += 1
        self.state.last_start = now
        self.state.bucket.take(now)
        if self.state.quota:
            self.state.quota.take(now)
        if self.own.jitter:
            self._delay = self.own.delay * (1 + self.own.jitter * self._random.uniform(-1, 1))

    def finish(self, lease: Lease, fetch: Fetch, feedback: HostFeedback | None, now: float) -> None:
        """`feedback` is None when the request showed nothing of the host."""
        self.open -= 1
        origin, state = lease.origin, self.state
        if lease.is_probe:
            origin.breaker.probe_out = False
        if feedback is None:
            return
        origin.note_contact(fetch, feedback)
        state.is_silent = feedback.is_timeout and not origin.has_answered
        if feedback.status:
            state.failed_lookup_at = None
        if feedback.quota:
            self._note_quota(feedback.quota, lease.started, now)
        if feedback.retry_after is not None:
            self._pause("Retry-After", feedback.retry_after, now)
        if feedback.fault and feedback.fault.error == "dns":
            self._note_failed_lookup(lease, feedback.fault, now)
        elif not (fetch.scheme_inferred and origin.no_tls):
            self._adapt_pace(lease, fetch, feedback, now)
            if fetch.target.purpose != "robots":
                self._watch_origin(lease, fetch, feedback, now)

    def set_robots(self, name: str, rules: robots.RobotsResult, now: float) -> None:
        origin = self.origin(name)
        origin.awaits_robots = False
        if isinstance(rules, Fault):
            origin.skip_urls(rules, now + SKIP_LIFETIME)
        elif rules and rules.delay > self.limits.max_retry_after:
            fault = wait_too_long_fault("Crawl-delay", rules.delay, self.limits.max_retry_after)
            origin.skip_urls(fault, now + robots.LIFETIME)
        elif rules:
            origin.rules, origin.rules_until = rules, now + robots.LIFETIME
            self.state.crawl_delay = max(self.state.crawl_delay, rules.delay)

    def _pause(self, source: str, seconds: float, now: float) -> None:
        if seconds > self.limits.max_retry_after:
            fault = wait_too_long_fault(source, seconds, self.limits.max_retry_after)
            self.state.skip_urls(fault, now + seconds)
        else:
            self.state.paused_until = max(self.state.paused_until, now + seconds)

    def _note_quota(self, quota: Quota, started: float, now: float) -> None:
        if not quota.remaining:
            self._pause("rate limit", quota.resets_in, now)
        state = self.state.quota = self.state.quota or QuotaState()
        bearable = quota._replace(resets_in=min(quota.resets_in, self.limits.max_retry_after))
        state.update(bearable, started, self.open, now)

    def _note_failed_lookup(self, lease: Lease, fault: Fault, now: float) -> None:
        """The host's URLs wait for the retries of its first, and share the last one's fate."""
        state, limits = self.state, self.limits
        if state.failed_lookup_at is not None and lease.started < state.failed_lookup_at:
            return
        state.failed_lookups = 1 if state.failed_lookup_at is None else state.failed_lookups + 1
        state.failed_lookup_at = now
        if state.failed_lookups > (1 if fault.no_such_name else limits.probes):
            state.skip_urls(fault, now + SKIP_LIFETIME)
            state.failed_lookup_at = None
        else:
            pause = limits.backoff.delay(state.failed_lookups, self._random)
            state.paused_until = max(state.paused_until, now + pause)

    def _adapt_pace(self, lease: Lease, fetch: Fetch, feedback: HostFeedback, now: float) -> None:
        throttle = self.state.throttle
        if feedback.is_timeout or feedback.is_refusal:
            is_news = feedback.speaks_for_host(fetch) and not lease.origin.breaker.is_waiting
            if self.limits.autothrottle and is_news:
                throttle.note_overload(lease.started, self.time_per_url, now)
        elif feedback.status:
            throttle.note_answer(lease.started)
            # A static file says little about the pages.
            if fetch.target.purpose != "robots" and feedback.latency is not None:
                throttle.measure(feedback.latency)

    def _watch_origin(self, lease: Lease, fetch: Fetch, feedback: HostFeedback, now: float) -> None:
        origin = lease.origin
        if feedback.status in self.own.accepted or not origin.is_strike(feedback):
            origin.note_life(feedback.status)
            return
        origin.note_strike(fetch, feedback, lease.is_probe, self.limits, self._random, now)
        if origin.breaker.is_waiting:
            self.state.throttle.undo_run()
            fetch.excuse()
        elif feedback.is_refusal and origin.refuses_at_random:
            excuse_last_attempt(fetch, self.limits)
