"""The hosts that are in memory, sorted by what they wait for.

Each is in one state: idle (no work), busy or resting (waiting for an answer), snoozed (waiting
for a time) or ready. Heap entries carry the host's ticket, and a new ticket voids the old entry.
When room is short, idle hosts and those with nothing open are parked in the backlog.
"""

import pickle
from heapq import heapify, heappop, heappush
from itertools import count, islice
from math import inf
from random import Random

from crawlerproj.frontier.backlog import Backlog, ParkedHost
from crawlerproj.frontier.host import Host
from crawlerproj.frontier.limits import Limits

_Entry = tuple[float, int, int, Host]  # An entry is a key, a tie-breaker, a ticket and a host.
_SWAP = 32  # This many hosts move to or from the backlog at once.


class HostPool:
    """Holds a bounded number of hosts, and picks the one that should move next."""

    def __init__(self, limits: Limits, backlog: Backlog, random: Random) -> None:
        self._limits, self._backlog, self._random = limits, backlog, random
        self._capacity = max(limits.queue_size, 2 * limits.concurrency)
        self.hosts: dict[str, Host] = {}
        self.off_wire = 0  # These open requests hold no slot, so their hosts need extra room.
        self.buffered = 0  # This counts the fetches in the heads of all queues.
        self._idle: dict[str, Host] = {}
        # These hosts have work, but are not ready and have nothing open.
        self._resting: dict[str, Host] = {}
        self._looking: list[_Entry] = []  # These hosts are ready with a fetch of a second look.
        self._ready: list[_Entry] = []
        self._unmeasured: list[_Entry] = []  # These are ready too, but their latency is not known.
        self._silent: list[_Entry] = []  # These are ready too, but most likely dead.
        self._snoozed: list[_Entry] = []
        self._tickets = count(1)

    @property
    def capacity(self) -> int:
        return self._capacity + self.off_wire

    @property
    def _most_hosts(self) -> int:
        """Returns the capacity with a margin, for the hosts that redirects lead to."""
        return self.capacity + self._capacity // 2

    @property
    def working(self) -> int:
        return len(self.hosts) - len(self._idle)

    @property
    def has_ready(self) -> bool:
        heaps = self._ready, self._unmeasured, self._silent, self._looking
        return any(map(_top, heaps))

    @property
    def has_ready_look(self) -> bool:
        return _top(self._looking) is not None

    @property
    def snoozed_until(self) -> float:
        entry = _top(self._snoozed)
        return entry[0] if entry else inf

    @property
    def next_wake(self) -> float:
        return min(self.snoozed_until, self._backlog.next_wake)

    def get(self, name: str, now: float) -> Host:
        if name not in self.hosts:
            self._make_room(1, self._most_hosts, now)
            self._admit(self._backlog.check_out_named(name), now)
        return self.hosts[name]

    def refile(self, host: Host, now: float) -> None:
        """Puts a host into the state and the heap that fit it, after any change to it."""
        name = host.name
        host.ticket = ticket = next(self._tickets)
        self._idle.pop(name, None)
        self._resting.pop(name, None)
        if not host.waiting:
            if not host.open:
                self._idle[name] = host
            return
        ready_at, queue = host.next_queue(now)
        is_look, order = queue is not None and queue.is_look, host.arrival
        if ready_at > now:
            if not (host.open or is_look):
                self._resting[name] = host
            if ready_at == inf:
                return
            heap, key = self._snoozed, ready_at
        elif is_look:
            heap, key = self._looking, now
        elif host.state.is_silent:
            heap, key = self._silent, now
        elif host.waiting == 1 and queue and queue.head and queue.head[0].chain:
            # A redirect goes before new hosts, while the connection that it needs is still open.
            heap, key, order = self._unmeasured, -1, 0
        elif host.state.throttle.latency is None:
            heap, key = self._unmeasured, -host.waiting - host.to_come - host.open
        else:
            heap, key = self._ready, -(host.waiting + host.to_come) * host.time_per_url
        heappush(heap, (key, order, ticket, host))
        if len(heap) > 4 * self.capacity:
            heap[:] = [entry for entry in heap if entry[2] == entry[3].ticket]
            heapify(heap)

    def wake(self, now: float) -> None:
        snoozed = self._snoozed
        while snoozed and snoozed[0][0] <= now:
            _, _, ticket, host = heappop(snoozed)
            if ticket == host.ticket:
                self.refile(host, now)
        while self._backlog.next_wake <= now:
            room = self.capacity - self.working
            if self.has_ready and room < min(_SWAP, self.capacity // 2):
                return
            room = room if room > 0 else min(_SWAP, len(self._resting))
            if not room:
                return
            arrivals = self._backlog.check_out(room, now)
            self._make_room(len(arrivals), self.capacity, now)
            for parked in arrivals:
                self._admit(parked, now)

    def pick_look(self) -> Host | None:
        return heappop(self._looking)[3] if self._looking and self.has_ready_look else None

    def pick(self, critical: float) -> Host | None:
        """Returns the ready host with the most work left.

        An unmeasured host may be the slowest of all, so it goes before any but those known to
        have `critical` seconds of work or more. Silent hosts go last, unless they crowd the pool.
        """
        ready, unmeasured = _top(self._ready), _top(self._unmeasured)
        if _top(self._silent) and (
            len(self._silent) > self.capacity // 2 or not (ready or unmeasured)
        ):
            return heappop(self._silent)[3]
        if ready and (not unmeasured or -ready[0] >= critical):
            return heappop(self._ready)[3]
        return heappop(self._unmeasured)[3] if unmeasured else None

    def park_waiting(self, now: float) -> None:
        self._park([host for host in self.hosts.values() if host.waiting], now)

    def forget(self, host: Host) -> None:
        """Drops a host that has nothing open, once its fetches and state are kept elsewhere."""
        host.ticket = 0
        del self.hosts[host.name]
        self._idle.pop(host.name, None)
        self._resting.pop(host.name, None)
        self.buffered -= sum(len(queue.head) for queue in host.queues.values())

    def _admit(self, parked: ParkedHost, now: float) -> None:
        state = pickle.loads(parked.state) if parked.state else None
        host = self.hosts[parked.name] = Host(parked.name, self._limits, self._random, state)
        host.waiting, host.arrival = parked.waiting, next(self._tickets)
        if host.waiting:
            for key in self._backlog.queues(host.name):
                host.queue(key).has_more = True
        self.refile(host, now)

    def _make_room(self, wanted: int, most_working: int, now: float) -> None:
        leaving = list(islice(self._resting.values(), max(self.working + wanted - most_working, 0)))
        if (excess := len(self.hosts) - len(leaving) + wanted - self._most_hosts) > 0:
            leaving += islice(self._idle.values(), max(excess, min(_SWAP, self._capacity // 8)))
        if leaving:
            self._park(leaving, now)

    def _park(self, hosts: list[Host], now: float) -> None:
        parked = []
        for host in hosts:
            self.forget(host)
            for queue in host.queues.values():
                self._backlog.put(queue.head)
            wake = host.next_queue(now)[0] if host.waiting else 0
            state = pickle.dumps(host.state)
            parked.append(ParkedHost(host.name, host.waiting, state, wake if wake > now else 0))
        self._backlog.park(parked)


def _top(heap: list[_Entry]) -> _Entry | None:
    while heap:
        entry = heap[0]
        if entry[2] == entry[3].ticket:
            return entry
        heappop(heap)
    return None
