"""The queues of the hosts that are in memory, and which fetch leaves one next."""

from typing import NamedTuple

from crawlerproj.frontier.backlog import Backlog, origin_in, queue_key
from crawlerproj.frontier.breaker import State
from crawlerproj.frontier.host import Host, Origin, OriginQueue, RobotsRequest
from crawlerproj.frontier.limits import Limits
from crawlerproj.frontier.pool import HostPool
from crawlerproj.model.fetch import Fetch, Target
from crawlerproj.model.outcomes import DISALLOWED, Fault
from crawlerproj.model.urls import Address


class Choice(NamedTuple):
    fetch: Fetch  # It is to be requested, unless it has a `skip_reason`.
    is_trial: bool = False


class Queues:
    """Puts fetches into a host's queues, and chooses the next: a page, a trial or robots.txt.

    The head of each queue is in memory, and the rest in the backlog.
    """

    def __init__(self, limits: Limits, backlog: Backlog, pool: HostPool) -> None:
        self._limits, self._backlog, self._pool = limits, backlog, pool

    def put(self, host: Host, fetch: Fetch) -> None:
        queue = host.queue(queue_key(fetch))
        host.waiting += 1
        has_room = self._pool.buffered < self._limits.queue_size or host.waiting == 1
        if queue.is_look or (fetch.tried and has_room):
            queue.head.appendleft(fetch)
            self._pool.buffered += 1
        else:
            self._backlog.put([fetch])
            queue.has_more = True

    def choose(self, host: Host, now: float) -> Choice | None:
        """Makes one move on a ready host. Returns None for a move that yields no fetch."""
        ready_at, queue = host.next_queue(now)
        if queue is None or ready_at > now:  # A reason to skip has lapsed since it was filed.
            return None
        origin = queue.origin
        if now < host.state.skip_until:
            return _skipped(self._pop(host, queue), host.state.skip_reason)
        if origin is None:
            return Choice(self._pop(host, queue))
        first = self._peek(host, queue)
        if first.target.refetch:
            origin.forget_failures(first.target.refetch, now)
            if host.next_queue(now)[0] > now:  # It needs a request after all, and so must wait.
                return None
        if queue.scheme_inferred and origin.https_fault:  # An earlier attempt has decided this.
            self._pop(host, queue).fall_back_to_http(origin.https_fault)
            self.put(host, first)
            return None
        if origin.breaker.is_down(now):
            choice = _skipped(self._pop(host, queue), first.fault or origin.breaker.reason)
            if queue.is_look:  # Its one attempt at robots.txt must not decide other URLs' rows.
                origin.breaker.forget_being_down()
            return choice
        if host.free_at > now:
            return None
        if self._limits.obey_robots and _lacks_robots(origin, first, now):
            return Choice(_robots_fetch(host, queue, origin, first))
        if origin.breaker.needs_trial and not queue.is_look:
            return self._choose_trial(host, queue, origin)
        fetch = self._pop_page(host, queue, origin)
        return Choice(fetch) if origin.rules.allow(fetch.url) else _skipped(fetch, DISALLOWED)

    def _choose_trial(self, host: Host, queue: OriginQueue, origin: Origin) -> Choice | None:
        breaker = origin.breaker
        if (page := breaker.page_to_try) and origin.rules.allow(page.address.url):
            breaker.begin_trial()
            return Choice(Fetch.of(page._replace(id=0, purpose="trial", refetch=None)), True)
        is_trying = breaker.state is State.TRYING
        is_retry = is_trying and breaker.is_retry_next and self._peek(host, queue).is_retry_pending
        fetch = None if is_retry else self._pop_untried(host, queue, breaker.trial_position)
        if fetch is None and is_trying and not is_retry:
            breaker.note_no_trial_left()
            return None
        fetch = fetch or self._pop(host, queue)
        if not origin.rules.allow(fetch.url):
            breaker.note_trial_barred()
            return _skipped(fetch, DISALLOWED)
        breaker.begin_trial(is_retry)
        return Choice(fetch, is_trial=True)

    def _pop_page(self, host: Host, queue: OriginQueue, origin: Origin) -> Fetch:
        """While a working origin falters, a new URL goes before a retry, which would show less."""
        is_faltering = origin.breaker.strikes and origin.breaker.has_worked
        if is_faltering and self._peek(host, queue).is_retry_pending:
            return self._pop_untried(host, queue, 0) or self._pop(host, queue)
        return self._pop(host, queue)

    def _peek(self, host: Host, queue: OriginQueue) -> Fetch:
        if not queue.head:
            pool, size = self._pool, self._limits.queue_size
            count = min(self._limits.read_ahead, size // pool.working, size - pool.buffered)
            fetches, queue.has_more = self._backlog.take(host.name, queue.key, max(count, 1))
            queue.head.extend(fetches)
            pool.buffered += len(fetches)
        return queue.head[0]

    def _pop(self, host: Host, queue: OriginQueue) -> Fetch:
        self._peek(host, queue)
        fetch = queue.head.popleft()
        self._pool.buffered -= 1
        host.count_out(queue)
        return fetch

    def _pop_untried(self, host: Host, queue: OriginQueue, position: float) -> Fetch | None:
        """Returns a fetch that is no retry, from that share of the way along the queue."""
        if position and host.to_come:  # The driver has the whole queue, and sends its choice last.
            position = 1
        self._backlog.put(queue.head)
        self._pool.buffered -= len(queue.head)
        queue.head.clear()
        fetch = self._backlog.take_untried(host.name, queue.key, position)
        queue.has_more = self._backlog.take(host.name, queue.key, 0)[1]
        if fetch:
            host.count_out(queue)
        return fetch


def _lacks_robots(origin: Origin, first: Fetch, now: float) -> bool:
    return now >= origin.rules_until or (origin.rules.is_unread and not first.from_public)


def _robots_fetch(host: Host, queue: OriginQueue, origin: Origin, first: Fetch) -> Fetch:
    origin.robots_request = RobotsRequest.LOOK if queue.is_look else RobotsRequest.CRAWL
    name = origin_in(queue.key)
    address = Address(f"{name}/robots.txt", host.name, name, None, queue.scheme_inferred)
    target = Target(address, from_public=first.from_public, purpose="robots", obeys_robots=False)
    fetch = Fetch.of(target._replace(refetch=first.target.refetch) if queue.is_look else target)
    if first.https_fault:
        fetch.continue_sighting(first.https_fault.sighting)
    return fetch


def _skipped(fetch: Fetch, reason: Fault | None) -> Choice:
    assert reason
    fetch.skip_reason = reason
    return Choice(fetch)
