"""Decides which request may start now.

Invariants, each held by a property test:

- No fetch starts unless every limit allows it: the totals here, and the host's own in `Host`.
- When `next` gives nothing, `wake_at` is no later than the first moment that a fetch may start.
- Every fetch handed in comes out of `next` once: to be requested, or with a reason to skip it.

A slot is one of CONCURRENT_REQUESTS. An open request holds one, unless it has lent it out while
it waits for a name, a connection or a shared server.

Memory holds a bounded number of hosts and fetches. The rest wait in the backlog.
"""

from collections import Counter
from collections.abc import Sequence
from math import inf
from random import Random
from typing import NamedTuple

from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.frontier.backlog import Backlog, Queued
from crawlerproj.frontier.host import Host, Lease
from crawlerproj.frontier.limits import Limits, TokenBucket
from crawlerproj.frontier.pool import HostPool
from crawlerproj.frontier.queues import Queues
from crawlerproj.frontier.quota import Waits
from crawlerproj.frontier.robots import RobotsResult
from crawlerproj.frontier.servers import SharedServers
from crawlerproj.model.fetch import Fetch, HostCondition
from crawlerproj.model.urls import Address

_RELEASED_AT_ONCE = 256
_MOVES_AT_ONCE = 256  # After this many moves that yield no fetch, other work may run.
_OFF_WIRE_PER_SLOT = 8
# The second is long, so that an ordinary look-up need not take another token.
_HOST_LAG, _TOTAL_LAG = 0.02, 0.25
# A host is critical when its work would take this share of the time that all the rest needs.
_CRITICAL_SHARE = 0.7
# A request looks stalled once it has been open for this long, and for this many usual latencies.
_STALLED_SECONDS, _STALLED_LATENCIES = 3, 10


class ConnectOutlook(NamedTuple):
    """What is known of a host that bears on how to connect to it."""

    is_proven: bool = True  # It has answered, and has not failed since.
    is_doubtful: bool = False  # Its last connection did not come.
    needs_whole_timeout: bool = False  # The host is slow, or several URLs depend on this attempt.
    # It is a new host with one URL, so its TLS session is not worth keeping.
    is_brief: bool = False


class Frontier:
    """Fetches go in by `add` and `push`, come out of `next`, and are closed by `finish`."""

    def __init__(self, limits: Limits, backlog: Backlog, random: Random | None = None) -> None:
        self.limits, self._backlog = limits, backlog
        self.bucket = TokenBucket(limits.rate, limits.burst)
        self.servers, self.waits = SharedServers(limits), Waits()
        # A second look sets these two. Neither holds up its own requests.
        self.window: float = inf  # No more slots than this may be used.
        self.is_paused = False
        self._leases: dict[Fetch, Lease] = {}
        self._pool = HostPool(limits, backlog, random or Random())
        self._queues = Queues(limits, backlog, self._pool)
        self._mean_latency = 0.0

    @property
    def open(self) -> int:
        return len(self._leases)

    @property
    def slots_in_use(self) -> int:
        return len(self._leases) - self._pool.off_wire

    @property
    def is_full(self) -> bool:
        """Returns True if no slot is free, even for a second look."""
        return self.slots_in_use >= self.limits.concurrency

    @property
    def waiting(self) -> int:
        return self._backlog.size + self._pool.buffered

    @property
    def hosts_with_work(self) -> int:
        """Returns how many hosts in memory have work. A long list has more in the backlog."""
        return self._pool.working

    @property
    def has_ready(self) -> bool:
        """Returns True if some host could take a request, were the totals to allow one."""
        return self._pool.has_ready

    @property
    def wake_at(self) -> float:
        """Returns when `next` is worth asking again, unless a request finishes first."""
        pool = self._pool
        if self.is_full or not self.waiting:
            return inf
        if self._starts_only_looks():
            work_at = -inf if pool.has_ready_look else pool.snoozed_until
        else:
            work_at = -inf if pool.has_ready else pool.next_wake
        return max(min(work_at, self._backlog.next_due), self.bucket.ready_at)

    def has_room(self, now: float) -> bool:
        """Returns True if a slot is free and nothing that waits can use it."""
        if self.is_full or self._starts_only_looks():
            return False
        return not self.has_ready and self._backlog.next_wake > now

    def host(self, name: str, now: float) -> Host:
        """Returns a host, which the caller must not change."""
        return self._pool.get(name, now)

    def paused_until(self, name: str) -> float:
        """Returns when a host's Retry-After ends, if the host is in memory."""
        host = self._pool.hosts.get(name)
        return host.state.paused_until if host else -inf

    def make_wait(self, name: str, seconds: float, now: float) -> None:
        """Holds a host back for what is left of a wait that it asked for in an earlier session."""
        host = self._pool.get(name, now)
        host.wait(seconds, now)
        self.waits.note(name, host.waits_until, now)
        self._pool.refile(host, now)

    def is_open(self, fetch: Fetch) -> bool:
        return fetch in self._leases

    def add(self, entries: Sequence[Queued], now: float) -> None:
        self._backlog.add(entries)
        parked: Counter[str] = Counter()
        for (name, key), count in Counter(entry[:2] for entry in entries).items():
            if host := self._pool.hosts.get(name):
                host.queue(key).has_more = True
                host.waiting += count
                self._pool.refile(host, now)
            else:
                parked[name] += count
        self._backlog.credit(parked)

    def push(self, fetch: Fetch, now: float) -> None:
        """Takes in a single fetch: new, redirected, or to be retried at `fetch.due`."""
        pool = self._pool
        is_crowded = fetch.host not in pool.hosts and pool.working >= 2 * pool.capacity
        if fetch.due > now:
            self._backlog.delay(fetch)
        elif is_crowded and not fetch.target.is_look:
            self._backlog.put([fetch])
            self._backlog.credit({fetch.host: 1})
        else:
            host = pool.get(fetch.host, now)
            self._queues.put(host, fetch)
            pool.refile(host, now)

    def set_robots(self, address: Address, result: RobotsResult, now: float) -> None:
        """Takes in how the fetch of an origin's robots.txt ended, which lets its pages go on."""
        host = self._pool.get(address.host, now)
        host.set_robots(address.origin, result, now)
        self._pool.refile(host, now)

    def next(self, now: float) -> Fetch | None:
        """Returns a fetch that is now open and must be finished, or one with a `skip_reason`."""
        if self.is_full or self.bucket.ready_at > now:
            return None
        pool, only_looks = self._pool, self._starts_only_looks()
        for _ in range(_MOVES_AT_ONCE):
            if self._backlog.next_due <= now:
                for released in self._backlog.release(now, _RELEASED_AT_ONCE):
                    self.push(released, now)
            pool.wake(now)
            host = pool.pick_look()
            if host is None and not only_looks:
                host = pool.pick(_CRITICAL_SHARE * self._time_left())
            if host:
                choice = self._queues.choose(host, now)
                if choice and not choice.fetch.skip_reason:
                    self._start(host, choice.fetch, now, choice.is_trial)
                pool.refile(host, now)
                if choice:
                    return choice.fetch
            elif self._backlog.next_due > now:
                break
        return None

    def may_lag(self, fetch: Fetch) -> float:
        """Returns how late an open fetch may reach the wire without crowding those after it."""
        if fetch not in self._leases:
            return inf
        if self._leases[fetch].host.is_paced:
            return _HOST_LAG
        return _TOTAL_LAG if self.limits.rate else inf

    def try_start(self, fetch: Fetch, now: float) -> bool:
        """Opens a fetch that did not queue, if the limits allow it now. Returns True if so."""
        if self.is_full or max(self.bucket.ready_at, fetch.due) > now:
            return False
        host = self._pool.get(fetch.host, now)
        if host.free_at > now:
            return False
        self._start(host, fetch, now)
        self._pool.refile(host, now)
        return True

    def lend_slot(self, fetch: Fetch) -> None:
        """Frees the slot of an open fetch that has sent nothing, and may not for a long time."""
        lease = self._leases.get(fetch)
        most = min(self.limits.off_wire, _OFF_WIRE_PER_SLOT * (self.window + 4))
        if lease and lease.has_slot and self._pool.off_wire < most:
            lease.has_slot = False
            self._pool.off_wire += 1

    def take_slot(self, fetch: Fetch) -> bool:
        """Returns True if the fetch has a slot, or could take one again, and so may send now."""
        lease = self._leases.get(fetch)
        if lease and not lease.has_slot:
            if self.is_full or (self.slots_in_use >= self.window and not fetch.target.is_look):
                return False
            lease.has_slot = True
            self._pool.off_wire -= 1
        return True

    def try_server(self, fetch: Fetch, address: str, now: float) -> bool:
        """Returns True if the pace of a shared server lets an open fetch go on now."""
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
        is_slow = origin.has_been_slow_to_connect and origin.has_answered
        return ConnectOutlook(
            is_proven=origin.has_answered and not origin.breaker.strikes,
            is_doubtful=host.state.is_silent,
            needs_whole_timeout=is_slow or lease.is_trial or fetch.scheme_inferred,
            is_brief=not origin.has_answered and self._is_nearly_done(host, waiting=1),
        )

    def is_hosts_last(self, fetch: Fetch) -> bool:
        """Returns True if an open fetch is all that its host has left, while many others wait."""
        lease = self._leases.get(fetch)
        return lease is not None and self._is_nearly_done(lease.host, waiting=0)

    def finish(self, fetch: Fetch, result: AttemptResult | None, now: float) -> None:
        """Closes an open fetch, and notes on it what is known of its host.

        `result` is None if the request showed nothing of the host.
        """
        lease = self._leases.pop(fetch)
        host = lease.host
        if not lease.has_slot:
            self._pool.off_wire -= 1
        fetch.host_condition = host.finish(lease, fetch, result, now)
        self._pool.refile(host, now)
        if result is None:
            return
        if result.wait is not None:
            self.waits.note(host.name, host.waits_until, now)
        if result.address and self.limits.autothrottle and result.status not in host.own.accepted:
            is_overloaded = self.servers.note(result.address, fetch, result, lease.started, now)
            if is_overloaded and fetch.host_condition is HostCondition.UP:
                fetch.host_condition = HostCondition.FLAKY
        if result.status:
            known = self._mean_latency or result.latency
            self._mean_latency = known + 0.02 * (result.latency - known)

    def park(self, now: float) -> None:
        """Leaves every waiting fetch in the backlog."""
        self._pool.park_waiting(now)

    def stalled(self, now: float) -> tuple[Fetch, float] | None:
        """Returns the latest request that looks as if it will time out, and when it started."""
        since = now - max(_STALLED_SECONDS, _STALLED_LATENCIES * self._mean_latency)
        started = ((fetch, lease.started) for fetch, lease in reversed(self._leases.items()))
        return next((one for one in started if one[1] < since and not one[0].retries), None)

    def bottleneck(self, now: float) -> str | None:
        """Returns the limit that keeps waiting fetches from starting, in the user's words."""
        if self.is_paused:
            return None
        if self.has_ready:
            if self.is_full:
                return "CONCURRENT_REQUESTS"
            if self.slots_in_use >= self.window:
                return "this machine's connection, which failed with more requests at once"
            return "RATE_LIMIT" if self.bucket.ready_at > now else None
        host = max(self._pool.hosts.values(), key=lambda host: host.waiting, default=None)
        return host.bottleneck(now) if host and host.waiting else None

    def _is_nearly_done(self, host: Host, waiting: int) -> bool:
        has_few = host.open == 1 and host.waiting + host.to_come <= waiting
        return has_few and self.waiting >= self.limits.concurrency

    def _starts_only_looks(self) -> bool:
        return self.is_paused or self.slots_in_use >= self.window

    def _time_left(self) -> float:
        limits = self.limits
        per_url = self._mean_latency / limits.concurrency
        return self.waiting * (max(per_url, 1 / limits.rate) if limits.rate else per_url)

    def _start(self, host: Host, fetch: Fetch, now: float, is_trial: bool = False) -> None:
        self._leases[fetch] = Lease(host, host.origin(fetch.origin), now, is_trial)
        fetch.began_at = min(fetch.began_at, now)
        self.bucket.take(now)
        host.start(now)
