"""A worker's frontier, which runs on the hosts and the shares of the batches that it is given."""

import pickle
from collections.abc import Iterable
from dataclasses import replace
from math import inf

from crawlerproj.cluster.batch import BatchHost, HostSummary, ReturnedHost
from crawlerproj.cluster.shares import SharedBucket
from crawlerproj.frontier.backlog import LOOK_MARK, Backlog, queue_key
from crawlerproj.frontier.frontier import Frontier
from crawlerproj.frontier.host import Host, OriginQueue
from crawlerproj.frontier.limits import Limits
from crawlerproj.model.fetch import Fetch

_QUEUE_SIZE = 1 << 16  # The driver bounds what comes here, so none of it need go to disk.


class WorkerFrontier(Frontier):
    """A host comes in by `admit`, stops starting requests at `withdraw`, and goes by `release`."""

    def __init__(self, limits: Limits, backlog: Backlog) -> None:
        super().__init__(replace(limits, queue_size=_QUEUE_SIZE), backlog)
        self._shared_bucket = SharedBucket(limits.rate, limits.burst) if limits.rate else None
        self.bucket = self._shared_bucket or self.bucket
        self.set_slots(0)

    def set_slots(self, slots: int) -> None:
        self.limits = replace(self.limits, concurrency=slots)

    def set_rate_parts(self, parts: Iterable[int], now: float) -> None:
        if self._shared_bucket:
            self._shared_bucket.hold(parts, now)

    def next(self, now: float) -> Fetch | None:
        if self._shared_bucket:
            self._shared_bucket.expire(now)
        return super().next(now)

    def try_start(self, fetch: Fetch, now: float) -> bool:
        if self._shared_bucket:
            self._shared_bucket.expire(now)
        return super().try_start(fetch, now)

    def is_connecting(self, fetch: Fetch) -> bool:
        """Returns True if the fetch is open, but has lent out its slot."""
        return fetch in self._leases and not self._leases[fetch].has_slot

    def admit(self, given: BatchHost, now: float) -> None:
        host = self.host(given.name, now)
        waiting = self.withdraw(host, now)
        if given.summary.state:
            host.state = pickle.loads(given.summary.state)
        if given.quiet_until > -inf:  # It may have been asked until then.
            state = host.state
            state.last_start = max(state.last_start, min(given.quiet_until, now))
            host.wait(given.quiet_until - now, now)
            state.bucket.empty(state.last_start)
        for address, result in given.robots:
            host.set_robots(address.origin, result, now)
        host.own = self.limits.hosts.get(host.name, self.limits.host)
        if given.open_elsewhere > host.open:  # Those that are open here count already.
            free = host.own.concurrency - given.open_elsewhere + host.open
            host.own = replace(host.own, concurrency=max(free, 1))
        host.to_come = given.to_come
        self.queue(host, waiting + given.fetches, now)

    def queue(self, host: Host, fetches: list[Fetch], now: float) -> None:
        for fetch in fetches:
            host.queue(queue_key(fetch)).head.append(fetch)
        host.waiting += len(fetches)
        self._pool.buffered += len(fetches)
        self._pool.refile(host, now)

    def withdraw(self, host: Host, now: float) -> list[Fetch]:
        """Removes and returns the host's waiting fetches."""
        fetches: list[Fetch] = []
        for queue in host.queues.values():
            fetches += queue.head
            self._pool.buffered -= len(queue.head)
            if queue.has_more:
                fetches += self._backlog.take(host.name, queue.key, host.waiting)[0]
        host.queues, host.waiting = {}, 0
        self._pool.refile(host, now)
        return fetches

    def release(
        self, given: BatchHost, leftovers: list[Fetch], is_skipped: bool, left_open: int, now: float
    ) -> ReturnedHost:
        host = self.host(given.name, now)
        own_queues, host.queues = host.queues, {}
        if leftovers or given.to_come:
            for key in {
                *(key for key in given.queues if not key.startswith(LOOK_MARK)),
                *map(queue_key, leftovers),
            }:
                host.queue(key)
        wake = host.next_queue(now)[0] if host.queues else 0
        if host.free_at == inf:  # Middlewares' requests have filled it, and no report follows.
            wake = now + 1
        trial_positions = {
            key: queue.origin.breaker.trial_position
            for key, queue in host.queues.items()
            if queue.origin and _needs_untried(queue)
        }
        host.queues, state = own_queues, host.state
        summary = HostSummary(
            pickle.dumps(state), state.throttle.latency, host.gap, is_skipped, trial_positions
        )
        return ReturnedHost(host.name, summary, leftovers, wake, host.waits_until, left_open)

    def forget(self, host: Host) -> None:
        if not host.waiting and not host.open:
            self._pool.forget(host)

    def needs_trial_from_driver(self, host: Host) -> bool:
        """Returns True if the driver must choose a trial, since it has the rest of the queue."""
        return bool(host.to_come) and any(map(_needs_untried, host.queues.values()))


def _needs_untried(queue: OriginQueue) -> bool:
    breaker = queue.origin and queue.origin.breaker
    return bool(breaker and breaker.needs_trial and not breaker.page_to_try and not queue.is_look)
