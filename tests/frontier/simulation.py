"""Drives a frontier and the retry policy with a fake clock, as the engine would."""

import heapq
from collections import Counter, defaultdict, deque
from itertools import count
from math import inf
from random import Random

from crawlerproj.frontier import robots
from crawlerproj.frontier.attempts import AttemptResult, Sightings
from crawlerproj.frontier.backlog import Queued
from crawlerproj.frontier.frontier import Frontier
from crawlerproj.ledger.backlog import DiskBacklog
from crawlerproj.middlewares.retry import Policy, carry_out, decide
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import Cause
from crawlerproj.model.statuses import status_fault
from crawlerproj.model.urls import address_of

START = 1000.0
REFUSED = Fault("connect", "Refused.", True, cause=Cause.REFUSED)
TIMED_OUT = Fault("timeout", "Timed out.", True)
NO_SUCH_NAME = Fault("dns", "No address.", True, cause=Cause.NO_SUCH_NAME)
RETRIED = {408, 429, 500, 502, 503, 504}


def url_of(host, page=0):
    return f"http://host{host}.test/{page}"


class Simulation:
    """`server(fetch, now)` gives an AttemptResult, or that and the URL it redirects to."""

    def __init__(self, limits, server, rules=lambda fetch: robots.ALLOW_ALL, seed=0):
        self.limits, self._server, self._rules = limits, server, rules
        self._random = Random(seed)
        self._sightings = Sightings(limits, "", lambda sighting: self.on_sighting(sighting))
        self.backlog = DiskBacklog()
        self.frontier = Frontier(limits, self.backlog, Random(seed))
        self.now = START
        self.starts = []  # (time, host, url)
        self.ends = {}  # by id: "ok", or an error
        self.open = Counter()
        self.paused_until = defaultdict(lambda: -inf)
        self.waiting = {}  # by id: (host, due)
        self.on_start = self.on_rest = self.on_sighting = self.on_redirect = lambda *_: None
        self.address_of = lambda fetch: None
        self.connect_time = lambda fetch: 0  # spent with no slot
        self._at_server, self._slotless = deque(), []
        self._events, self._order, self._ids = [], count(), count(1)

    def add(self, urls, at=START):
        self.schedule(at, self._add, list(urls))
        return self

    def pause(self, at, seconds):
        self.schedule(at, setattr, self.frontier, "is_paused", True)
        self.schedule(at + seconds, setattr, self.frontier, "is_paused", False)

    def schedule(self, at, action, *arguments):
        heapq.heappush(self._events, (at, next(self._order), action, arguments))

    def run(self, until=inf):
        self.until = until
        while True:
            for fetch in list(filter(self.frontier.take_slot, self._slotless)):
                self._slotless.remove(fetch)
                self._send(fetch, self.address_of(fetch))
            while self._server_ready_at() <= self.now:
                self._set_out(self._at_server.popleft())
            while fetch := self.frontier.next(self.now):
                self._take(fetch)
            if self._slotless and self.frontier.take_slot(self._slotless[0]):
                continue
            self.on_rest()
            wake_at = self.frontier.wake_at
            assert wake_at > self.now, "the frontier asks to be woken, but has nothing to give"
            next_event = min(self._events[0][0] if self._events else inf, self._server_ready_at())
            if min(wake_at, next_event) >= self.until:
                return self
            self.now = min(wake_at, next_event)
            while self._events and self._events[0][0] <= self.now:
                _, _, action, arguments = heapq.heappop(self._events)
                action(*arguments)

    def stop(self):
        """Aborts what is open. Returns the ids of every fetch that has not ended."""
        left = [*self._at_server, *self._slotless]
        for _, _, action, arguments in self._events:
            if action in (self._finish, self._set_out):
                left.append(arguments[0])
        for fetch in left:
            self.frontier.finish(fetch, None, self.now)
        self.frontier.park(self.now)
        left += self.backlog.release(inf, 1 << 30)
        for parked in self.backlog.check_out(1 << 30, inf):
            for queue in self.backlog.queues(parked.name):
                left += self.backlog.take(parked.name, queue, 1 << 30)[0]
        return [fetch.target.id for fetch in left if fetch.target.id]

    @property
    def seconds(self):
        return self.now - START

    def times_on(self, host):
        return [time for time, name, _ in self.starts if name == f"host{host}.test"]

    def end_page(self, fetch, fault):
        assert fetch.target.id not in self.ends, "a URL ended twice"
        self.ends[fetch.target.id] = fault.error if fault else "ok"

    def _server_ready_at(self):
        if not self._at_server or self._slotless:  # the first in line waits for its slot
            return inf
        return max(self.frontier.servers.ready_at(self.address_of(self._at_server[0])), self.now)

    def _add(self, urls):
        entries = []
        for address in map(address_of, urls):
            entries.append(Queued(address.host, address.origin, 0, next(self._ids), address.url))
            self.waiting[entries[-1].id] = address.host, -inf
        self.frontier.add(entries, self.now)

    def _take(self, fetch):
        assert fetch.target.is_look or not self.frontier.is_paused
        self.waiting.pop(fetch.target.id, None)
        if fetch.skip_reason:
            self._end(fetch, fetch.skip_reason)
            return
        self._sightings.note_start(fetch, self.now, self.frontier.slots_in_use)
        if seconds := self.connect_time(fetch):
            self.frontier.lend_slot(fetch)
            self.schedule(self.now + seconds, self._set_out, fetch)
        else:
            self._set_out(fetch)

    def _set_out(self, fetch):
        """Waits for the pace of a shared server, as a permit does."""
        frontier, address = self.frontier, self.address_of(fetch)
        if address and not frontier.try_server(fetch, address, self.now):
            frontier.lend_slot(fetch)
            self._at_server.insert(0 if fetch.retries else len(self._at_server), fetch)
        elif frontier.take_slot(fetch):
            self._send(fetch, address)
        else:
            self._slotless.append(fetch)

    def _send(self, fetch, address):
        self.on_start(fetch)
        fetch.begin_attempt()
        self.starts.append((self.now, fetch.host, fetch.url))
        self.open[fetch.host] += 1
        reply = self._server(fetch, self.now)
        result, target = (reply, None) if isinstance(reply, AttemptResult) else reply
        result = result._replace(address=address)
        self.schedule(self.now + result.latency, self._finish, fetch, result, target)

    def _finish(self, fetch, result, target):
        self.open[fetch.host] -= 1
        fetch.note_sent(result.status)
        fetch.refusals += result.is_refusal
        self._sightings.note_end(fetch, result)
        self.frontier.finish(fetch, result, self.now)
        if result.retry_after is not None and result.retry_after <= self.limits.max_retry_after:
            until = max(self.paused_until[fetch.host], self.now + result.retry_after)
            self.paused_until[fetch.host] = until
        if fetch.target.purpose == "trial":
            return
        if target and len(fetch.chain) < 3:
            self.on_redirect(fetch, address_of(target))
            fetch.redirect(302, address_of(target), False)
        elif not self._follow_up(fetch, result):
            is_error = (result.status or 0) >= 400
            fault = result.fault or fetch.fault or (is_error and status_fault(result.status))
            self._end(fetch, fault or None)
            return
        if fetch.target.id:
            self.waiting[fetch.target.id] = fetch.host, fetch.due
        self.frontier.push(fetch, self.now)

    def _follow_up(self, fetch, result):
        limits = self.limits
        retries = 0 if fetch.target.has_one_attempt else limits.retries
        decision = decide(result, fetch, Policy(retries, RETRIED, (), limits.max_retry_after))
        return carry_out(decision, result, fetch, limits.backoff, self._random, self.now)

    def _end(self, fetch, fault):
        if fetch.target.purpose != "robots":
            self.end_page(fetch, fault)
            return
        if fault and fault.error == "http":
            fault = None if fetch.status < 500 else Fault("robots_unavailable", "It is down.")
        rules = fault._replace(sighting=fetch.sighting) if fault else self._rules(fetch)
        self.frontier.set_robots(fetch.target.address, rules, self.now)
