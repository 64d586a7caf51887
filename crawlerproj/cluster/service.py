"""Runs batches on a worker's frontier."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from itertools import chain
from math import inf

from scrapy.crawler import Crawler

from crawlerproj.cluster.batch import Batch, BatchReport, ReturnedHost, can_pickle, key_of
from crawlerproj.cluster.frontier import WorkerFrontier
from crawlerproj.downloader import downloader_of
from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.engine.ordinary import OrdinaryFetch
from crawlerproj.engine.scrapy_internals import requests_in_engine, wake_engine
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.frontier.host import Host
from crawlerproj.frontier.robots import RobotsResult
from crawlerproj.model.fetch import META_KEY, Fetch

_MOST_BYTES = 16 << 20  # A report holds roughly this much at most.
# A request that has outlasted its batch by this much no longer keeps its host from the next.
_SLOW_SECONDS, _SLOW_LATENCIES = 0.25, 3
_STALL = 0.25  # A batch ends early if it starts nothing for this share of its time.
_QUICK_ANSWER = 0.05
# Slots that are passed on wait this long for the next batch. After so many batches in a row they
# all go back to the driver, which shares them out anew.
_NEXT_BATCH_WITHIN, _MOST_PASSED_ON = 1.5, 8


class LiveBatch:
    """A batch in a worker, from its arrival to its last report."""

    def __init__(self, batch: Batch, worker: str) -> None:
        self.batch, self.report = batch, BatchReport(batch.number, worker)
        # These have not yet been returned for good.
        self.hosts = {host.name: host for host in batch.hosts}
        self.unreported = {key_of(f): host.name for host in batch.hosts for f in host.fetches}
        self.leftovers: defaultdict[str, list[Fetch]] = defaultdict(list)
        self.left_open: set[str] = set()  # These hosts were returned with requests open.
        self.own_requests: set[Fetch] = set()
        self.skipped: Counter[str] = Counter()
        self.closed_at: float | None = None  # From then on, it starts nothing.
        self.slots = batch.slots  # New requests may use these. The driver counts the batch's own.
        self.last_start = -inf
        self.has_returned = False
        # If so, later batches in this process get them for as long as they use them.
        self.passes_slots_on = False
        self.failures = self.size = 0

    @property
    def is_full(self) -> bool:
        return self.failures >= self.batch.most_failures or self.size > _MOST_BYTES


class BatchService(FrontierService):
    """The frontier service of a worker. It knows which batch each host and fetch belongs to.

    Requests that middlewares make belong to none, and never leave the process.
    """

    frontier: WorkerFrontier

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.frontier = WorkerFrontier(self.frontier.limits, self.backlog)
        self.clock_offset = 0.0
        # Tells whether a fetch goes on asking its host after its page has come, as in rendering.
        self.asks_again: Callable[[Fetch], bool] = lambda _: False
        self.batches: list[LiveBatch] = []
        self._times_passed_on, self._passed_on_at = 0, -inf
        self._holders: dict[str, LiveBatch] = {}

    def now(self) -> float:
        return time.monotonic() + self.clock_offset

    @property
    def needs_share(self) -> bool:
        is_waiting = bool(self._direct or self._slotless or self.frontier.waiting)
        return is_waiting and all(live.has_returned for live in self.batches)

    def begin(self, live: LiveBatch) -> None:
        now = self.now()
        self.batches.append(live)
        for host in live.hosts.values():
            self._holders[host.name] = live
            self.frontier.admit(host, now)
        downloader = downloader_of(self._crawler)
        for name, origin in live.batch.listed:
            downloader.client.headers.note_listed(name, origin)
        downloader.client.wire.limit_connections(live.batch.most_connections)
        self._apply_shares()

    def has_work(self, live: LiveBatch, until: float) -> bool:
        """Returns True if the batch is likely to start another request by `until`."""
        now = self.now()
        hosts = (self.frontier.host(name, now) for name in live.hosts)
        waiting = (host for host in hosts if host.waiting)
        is_moving = now < live.last_start + _STALL * live.batch.seconds
        if any((host.open and is_moving) or host.next_queue(now)[0] < until for host in waiting):
            return True
        # An answer that has just been asked for may be a redirect, or robots.txt.
        is_asking = now < live.last_start + _QUICK_ANSWER and self.unfinished_of(live)
        return bool(is_asking or self._direct or self._slotless)

    def close(self, live: LiveBatch) -> None:
        """Lets the batch start no more requests, and decides whether its slots stay here.

        A running batch cannot be sent more slots. So the next must either wait until this one's
        requests have ended, or use their slots as they become free.
        """
        now = live.closed_at = self.now()
        hosts = [self.frontier.host(name, now) for name in live.hosts]
        may_pass_on = self._times_passed_on < _MOST_PASSED_ON and not live.is_full
        live.passes_slots_on = (
            may_pass_on and self.frontier.has_ready and _are_interchangeable(hosts)
        )
        if live.passes_slots_on:
            live.slots -= 1  # The driver needs a free one to send the next batch.
            self._times_passed_on, self._passed_on_at = self._times_passed_on + 1, now
        else:
            self._times_passed_on = 0
        for host in hosts:
            self._withdraw(live, host)

    def unfinished_of(self, live: LiveBatch) -> list[Fetch]:
        """Returns the batch's fetches that are anywhere from the downloader to the pipeline."""
        if not live.unreported:
            return []
        requests = requests_in_engine(self._crawler) | downloader_of(self._crawler).active
        fetches = {request.meta.get(META_KEY) for request in requests} | live.own_requests
        return [fetch for fetch in fetches if fetch and key_of(fetch) in live.unreported]

    def slots_needed(self, live: LiveBatch) -> int:
        return sum(not self.frontier.is_connecting(fetch) for fetch in self.unfinished_of(live))

    def make_report(self, live: LiveBatch) -> BatchReport:
        """Returns all that has ended since the last report, with the hosts and slots now free."""
        now, unfinished, report = self.now(), self.unfinished_of(live), live.report
        by_host = Counter(live.unreported[key_of(fetch)] for fetch in unfinished)
        needed = {live.unreported[key_of(fetch)] for fetch in filter(self.asks_again, unfinished)}
        for name in list(live.hosts):
            host = self.frontier.host(name, now)
            if name in needed:
                continue
            if not by_host[name] or self._may_be_reassigned(live, host, by_host[name]):
                report.hosts.append(self._return(live, host, by_host[name]))
        others = [other for other in self.batches if other is not live]
        # Other batches' requests may be using its slots.
        lent = self.frontier.slots_in_use - sum(other.batch.slots for other in others)
        has_connecting = any(map(self.frontier.is_connecting, unfinished))  # They share one.
        needs = sum(not self.frontier.is_connecting(fetch) for fetch in unfinished) + has_connecting
        keeps_slots = live.passes_slots_on and self._has_use_for_slots(now)
        if not keeps_slots:
            live.slots = min(live.slots, max(needs, 1))
        report.passes_slots_on = live.passes_slots_on
        report.slots = live.batch.slots = min(live.batch.slots, max(live.slots, lent))
        # The last batch stays for the middlewares' own requests.
        is_spent = not live.hosts and not (keeps_slots and live.slots)
        report.is_final = is_spent and (lent <= 0 if others else self._is_idle())
        live.report, live.has_returned = BatchReport(report.number, report.worker), True
        if others and is_spent:
            live.slots = 0
        if report.is_final:
            self.batches.remove(live)
        self._apply_shares()
        return report

    def mark_reported(self, key: Hashable) -> LiveBatch | None:
        """Marks a fetch as reported, and returns the batch whose report must hold its result."""
        for live in self.batches:
            if live.unreported.pop(key, None) is not None:
                return live
        return None

    def hand_back(self, fetch: Fetch) -> None:
        if live := self.mark_reported(key_of(fetch)):
            live.own_requests.discard(fetch)
            live.report.fetches.append(_picklable(fetch))

    def next(self) -> Fetch | None:
        fetch = super().next()
        if fetch and (live := self._holders.get(fetch.host)):
            live.last_start = self.now()
            if fetch.skip_reason:
                live.skipped[fetch.host] += 1
            elif fetch.target.purpose in ("robots", "trial"):
                live.unreported[key_of(fetch)] = fetch.host
                live.own_requests.add(fetch)
        return fetch

    def push(self, fetch: Fetch) -> None:
        """Queues a fetch here, or hands it to the driver if it must wait or has changed host."""
        live = self._batch_of(fetch)
        if live is None:
            super().push(fetch)
            return
        has_moved = live.unreported[key_of(fetch)] != fetch.host
        if live.closed_at or has_moved or fetch.due > self.now():
            self.hand_back(fetch)
        else:
            live.own_requests.discard(fetch)
            super().push(fetch)

    def set_robots(self, fetch: Fetch, result: RobotsResult) -> None:
        live = self._batch_of(fetch)
        if live is None:
            super().set_robots(fetch, result)
            return
        live.own_requests.discard(fetch)
        if live.unreported.pop(key_of(fetch)) == fetch.target.address.host:
            super().set_robots(fetch, result)
        else:  # A redirect has led it to this batch's host.
            live.report.robots.append((_picklable(fetch), result))

    def end_trial(self, fetch: Fetch) -> None:
        if live := self.mark_reported(key_of(fetch)):
            live.own_requests.discard(fetch)
        super().end_trial(fetch)

    def finish(self, fetch: Fetch, result: AttemptResult | None) -> None:
        super().finish(fetch, result)
        if result and (live := self._holders.get(fetch.host)):
            host = self.host(fetch.host)
            if self.frontier.needs_trial_from_driver(host):
                self._withdraw(live, host)

    def _has_use_for_slots(self, now: float) -> bool:
        """Returns True if a batch can use the slots that were passed on, or one is on its way."""
        if not self._times_passed_on or Shutdown.of(self._crawler).reason:
            return False
        if any(live.closed_at is None for live in self.batches):
            return self.frontier.has_ready
        return now < self._passed_on_at + _NEXT_BATCH_WITHIN

    def _batch_of(self, fetch: Fetch) -> LiveBatch | None:
        key = None if isinstance(fetch, OrdinaryFetch) else key_of(fetch)
        return next((live for live in self.batches if key in live.unreported), None)

    def _withdraw(self, live: LiveBatch, host: Host) -> None:
        now, staying = self.now(), []
        for fetch in self.frontier.withdraw(host, now):
            if live.unreported.pop(key_of(fetch), None) is None:
                staying.append(fetch)
            else:
                live.leftovers[host.name].append(_picklable(fetch))
        if staying:
            self.frontier.queue(host, staying, now)

    def _may_be_reassigned(self, live: LiveBatch, host: Host, unfinished: int) -> bool:
        """Returns True if the host can be reassigned while some of its requests are still open."""
        if host.name in live.left_open or not live.closed_at:
            return False
        patience = max(_SLOW_SECONDS, _SLOW_LATENCIES * (host.state.throttle.latency or 0))
        if self.now() < live.closed_at + patience:
            return False
        origins = host.state.origins.values()
        is_undecided = any(origin.awaits_answer for origin in origins)
        return max(unfinished, host.open) < host.own.concurrency and not is_undecided

    def _return(self, live: LiveBatch, host: Host, unfinished: int) -> ReturnedHost:
        name, given = host.name, live.hosts[host.name]
        is_skipped = 2 * live.skipped[name] > len(given.fetches)
        leftovers = live.leftovers.pop(name, [])
        returned = self.frontier.release(given, leftovers, is_skipped, unfinished, self.now())
        if self._holders.get(name) is live:
            del self._holders[name]
        if unfinished:
            live.left_open.add(name)
        else:
            del live.hosts[name]
            if not any(name in other.hosts for other in self.batches):
                self.frontier.forget(host)
        return returned

    def _apply_shares(self) -> None:
        """Sets the frontier's limits to the sum of the shares of this worker's batches."""
        self.frontier.set_slots(sum(live.slots for live in self.batches))
        running = [live.batch for live in self.batches if not live.has_returned]
        self.frontier.set_rate_parts(chain(*(batch.rate_parts for batch in running)), self.now())
        self._serve_slotless()
        wake_engine(self._crawler)

    def _is_idle(self) -> bool:
        is_fetching = requests_in_engine(self._crawler) or downloader_of(self._crawler).active
        return not (is_fetching or self.frontier.waiting)


def _picklable(fetch: Fetch) -> Fetch:
    """Returns the fetch without any meta, left by a middleware, that cannot be pickled."""
    if overrides := fetch.request_overrides:
        meta = {key: value for key, value in overrides["meta"].items() if can_pickle(value)}
        fetch.request_overrides = overrides | {"meta": meta}
    return fetch


def _are_interchangeable(hosts: list[Host]) -> bool:
    """Returns True if the next batch will not miss the hosts that still have requests open.

    That is so on a list of domains, where each has little left and many others have not begun.
    """
    busy = [host for host in hosts if host.open]
    spare = sum(1 for host in hosts if host.waiting and not host.open)
    have_little = all(host.waiting + host.to_come <= host.own.concurrency for host in busy)
    return have_little and 2 * spare >= len(busy) > 0
