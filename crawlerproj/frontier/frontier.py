"""Decides which request may start now.

Invariants, each held by a property test:

- No fetch starts unless every limit allows it: the totals here, and the host's own in `Host`.
- When `next` gives nothing, `wake_at` is no later than the first moment that a fetch may start.
- Every fetch handed in comes out of `next` once: to be requested, or with a reason to skip it.

Memory holds a bounded number of hosts and fetches. The rest wait in the backlog.
"""

from collections import Counter
from collections.abc import Sequence
from math import inf
from random import Random
from typing import NamedTuple

from crawlerproj.frontier.backlog import Backlog, Queued
from crawlerproj.frontier.bucket import TokenBucket
from crawlerproj.frontier.feedback import HostFeedback
from crawlerproj.frontier.host import Host, Lease
from crawlerproj.frontier.limits import Limits
from crawlerproj.frontier.pool import HostPool
from crawlerproj.frontier.queues import Queues
from crawlerproj.frontier.robots import RobotsResult
from crawlerproj.frontier.servers import SharedServers
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.statuses import REDIRECTS
from crawlerproj.model.urls import Address

_RELEASED_AT_ONCE = 256
_MOVES_AT_ONCE = 256  # that yield no fetch; then the event loop has its turn
_HOST_LAG, _TOTAL_LAG = 0.02, 0.25  # the latter spares an ordinary look-up a second token
# A host is critical when its work would take this share of the time that all the rest needs.
_CRITICAL_SHARE = 0.7
# Closing a finished host's connection saves 7% of its cost, and a redirect then pays a handshake.
_FEW_REDIRECTS = 0.05


class ConnectOutlook(NamedTuple):
    """What is known of a host that bears on how to connect to it."""

    is_proven: bool = True  # it has answered, and has not failed since
    is_doubtful: bool = False  # its last connection did not come
    needs_whole_timeout: bool = False  # it is slow, or more than one URL's fate hangs on this
    may_close: bool = False  # the connection will most likely not be wanted again
    is_brief: bool = False  # a new host with one URL among many: its TLS session is of no use


class Frontier:
    """Fetches go in by `add` and `push`, come out of `next`, and are closed by `finish`."""

    def __init__(self, limits: Limits, backlog: Backlog, random: Random | None = None) -> None:
        self.limits, self._backlog = limits, backlog
        self.bucket = TokenBucket(limits.rate, limits.burst)
        self.servers = SharedServers(limits)
        self.is_paused = False  # while our own side is down
        self._leases: dict[Fetch, Lease] = {}
        self._pool = HostPool(limits, backlog, random or Random())
        self._queues = Queues(limits, backlog, self._pool)
        self._mean_latency = self._redirect_share = 0.0

    @property
    def open(self) -> int:
        return len(self._leases)

    @property
    def is_full(self) -> bool:
        """Every worker is taken."""
        return len(self._leases) - self._pool.off_wire >= self.limits.concurrency

    @property
    def waiting(self) -> int:
        return self._backlog.size + self._pool.buffered

    @property
    def has_ready(self) -> bool:
        """Whether some host could take a request, if the totals allowed one."""
        return self._pool.has_ready

    @property
    def wake_at(self) -> float:
        """When `next` is worth asking again, unless a request finishes first."""
        if self.is_full or self.is_paused or not self.waiting:
            return inf
        work_at = -inf if self.has_ready else min(self._pool.next_wake, self._backlog.next_due)
        return max(work_at, self.bucket.ready_at)

    def has_room(self, now: float) -> bool:
        """Whether a worker is free and nothing that waits can use it."""
        return not (self.is_full or self.has_ready) and self._backlog.next_wake > now

    def host(self, name: str, now: float) -> Host:
        """For reading only."""
        return self._pool.get(name, now)

    def is_open(self, fetch: Fetch) -> bool:
        return fetch in self._leases

    def started_at(self, fetch: Fetch) -> float:
        return self._leases[fetch].started

    def add(self, entries: Sequence[Queued], now: float) -> None:
        self._backlog.add(entries)
        parked: Counter[str] = Counter()
        for (name, key), count in Counter(entry[:2] for entry in entries).items():
            if host := self._pool.hosts.get(name):
                host.queue(key).has_more = True
                host.waiting += count
                self._pool.place(host, now)
            else:
                parked[name] += count
        self._backlog.credit(parked)

    def push(self, fetch: Fetch, now: float) -> None:
        """Takes in a single fetch: new, redirected, or to be retried at `fetch.due`."""
        pool = self._pool
        if fetch.due > now:
            self._backlog.delay(fetch)
        elif fetch.host not in pool.hosts and pool.working >= 2 * pool.capacity:
            self._backlog.put([fetch])
            self._backlog.credit({fetch.host: 1})
        else:
            host = pool.get(fetch.host, now)
            self._queues.put(host, fetch)
            pool.place(host, now)

    def set_robots(self, address: Address, result: RobotsResult, now: float) -> None:
        """Takes in how the fetch of an origin's robots.txt ended, which lets its pages go on."""
        host = self._pool.get(address.host, now)
        host.set_robots(address.origin, result, now)
        self._pool.place(host, now)

    def next(self, now: float) -> Fetch | None:
        """A fetch that is now open and must be finished, or one that carries a `skip_reason`."""
        if self.is_full or self.is_paused or self.bucket.ready_at > now:
            return None
        for _ in range(_MOVES_AT_ONCE):
            if self._backlog.next_due <= now:
                for released in self._backlog.release(now, _RELEASED_AT_ONCE):
                    self.push(released, now)
            self._pool.wake(now)
            if host := self._pool.pick(_CRITICAL_SHARE * self._time_left()):
                choice = self._queues.choose(host, now)
                if choice and not choice.fetch.skip_reason:
                    self._start(host, choice.fetch, now, choice.is_probe)
                self._pool.place(host, now)
                if choice:
                    return choice.fetch
            elif self._backlog.next_due > now:
                break
        return None

    def may_lag(self, fetch: Fetch) -> float:
        """How late an open fetch may reach the wire without crowding those that follow it."""
        if fetch not in self._leases:
            return inf
        if self._leases[fetch].host.is_paced:
            return _HOST_LAG
        return _TOTAL_LAG if self.limits.rate else inf

    def try_start(self, fetch: Fetch, now: float) -> bool:
        """Opens a fetch that did not queue, if the limits allow it now."""
        if self.is_full or self.is_paused or max(self.bucket.ready_at, fetch.due) > now:
            return False
        host = self._pool.get(fetch.host, now)
        if host.free_at > now:
            return False
        self._start(host, fetch, now)
        self._pool.place(host, now)
        return True

    def release_worker(self, fetch: Fetch) -> None:
        """For an open fetch that has yet to send anything, and may wait long before it does."""
        lease = self._leases.get(fetch)
        if lease and lease.has_worker and self._pool.off_wire < self.limits.off_wire:
            lease.has_worker = False
            self._pool.off_wire += 1

    def take_worker(self, fetch: Fetch) -> bool:
        """Says whether a fetch that has released its worker may send now."""
        lease = self._leases.get(fetch)
        if lease and not lease.has_worker:
            if self.is_full:
                return False
            lease.has_worker = True
            self._pool.off_wire -= 1
        return True

    def take_server_turn(self, fetch: Fetch, address: str, now: float) -> bool:
        """Says whether the pace of a shared server lets an open fetch go on now."""
        if self.servers.ready_at(address) > now:
            return False
        self.servers.take(address, now)
        if lease := self._leases.get(fetch):
            lease.started = now
        return True

    def connect_outlook(self, fetch: Fetch) -> ConnectOutlook:
        lease = self._leases.get(fetch)
        if lease is None:
            return ConnectOutlook()
        host, origin = lease.host, lease.origin
        is_nearly_done = host.waiting <= 1 and host.open == 1
        is_one_of_many = is_nearly_done and self.waiting >= self.limits.concurrency
        is_last = is_one_of_many and not host.waiting and not fetch.target.is_direct
        is_slow = origin.has_been_slow_to_connect and origin.has_answered
        return ConnectOutlook(
            is_proven=origin.has_answered and not origin.breaker.strikes,
            is_doubtful=host.state.is_silent,
            needs_whole_timeout=is_slow or lease.is_probe or fetch.scheme_inferred,
            may_close=is_last and self._redirect_share < _FEW_REDIRECTS,
            is_brief=is_one_of_many and not origin.has_answered,
        )

    def finish(self, fetch: Fetch, feedback: HostFeedback | None, now: float) -> None:
        """Frees the place of an open fetch. `feedback` is None if it never reached the wire."""
        lease = self._leases.pop(fetch)
        host = lease.host
        if not lease.has_worker:
            self._pool.off_wire -= 1
        host.finish(lease, fetch, feedback, now)
        self._pool.place(host, now)
        if feedback is None:
            return
        is_accepted = feedback.status in host.own.accepted
        if feedback.address and self.limits.autothrottle and not is_accepted:
            self.servers.note(feedback.address, fetch, feedback, lease.started, now)
        if feedback.status and feedback.latency is not None:
            known = self._mean_latency or feedback.latency
            self._mean_latency = known + 0.02 * (feedback.latency - known)
            self._redirect_share += 0.02 * ((feedback.status in REDIRECTS) - self._redirect_share)

    def park(self, now: float) -> None:
        """Leaves every waiting fetch in the backlog."""
        self._pool.park_waiting(now)

    def bottleneck(self, now: float) -> str | None:
        """The limit that keeps waiting fetches from starting, in the user's words."""
        if self.is_paused:
            return None
        if self.has_ready:
            if self.is_full:
                return "CONCURRENT_REQUESTS"
            return "RATE_LIMIT" if self.bucket.ready_at > now else None
        host = max(self._pool.hosts.values(), key=lambda host: host.waiting, default=None)
        return host.bottleneck(now) if host and host.waiting else None

    def _time_left(self) -> float:
        limits = self.limits
        per_url = self._mean_latency / limits.concurrency
        return self.waiting * (max(per_url, 1 / limits.rate) if limits.rate else per_url)

    def _start(self, host: Host, fetch: Fetch, now: float, is_probe: bool = False) -> None:
        self._leases[fetch] = Lease(host, host.origin(fetch.origin), now, is_probe)
        self.bucket.take(now)
        host.start(now)
