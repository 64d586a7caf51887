"""Makes batches from the driver's backlog, and takes back what their tasks report. No I/O.

Every fetch is in the backlog or in one batch. Every host is parked or in one batch.
"""

import pickle
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import ceil, inf
from statistics import fmean
from typing import NamedTuple

from crawlerproj.cluster.batch import (
    REST_AFTER_LOSS,
    Batch,
    BatchHost,
    BatchReport,
    HostSummary,
    ReturnedHost,
    key_of,
)
from crawlerproj.cluster.shares import RATE_PARTS, fair_share, spread
from crawlerproj.frontier.backlog import LOOK_MARK, Backlog, ParkedHost, Queued
from crawlerproj.frontier.limits import Limits
from crawlerproj.frontier.robots import RobotsResult
from crawlerproj.items import UrlItem
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.urls import Address

# A host waits about one latency between two batches, so a batch lasts many of them.
_LATENCIES, _LEAST_SECONDS, _MOST_SECONDS = 12, 1.0, 5.0
_LEAST_TIME_SHARE = 0.25
_FIRST_LATENCY = 0.1
_HEAD_START = 0.2  # A paused host joins a batch this early.
_SURPLUS = 2  # A batch holds this many times the work that it is expected to do.
_GROWTH = 1.3


class _Candidate(NamedTuple):
    """A host that has work, and what it is expected to do in one batch."""

    parked: ParkedHost
    summary: HostSummary
    left_open: int  # Earlier batches have left this many requests open.
    urls: int
    slots: float  # It needs this many at its busiest.
    rate: float
    load: float  # It needs this many slots on average.
    seconds_left: float


@dataclass(eq=False)
class Task:
    """The driver's record of a batch that is out."""

    batch: Batch
    hosts: dict[str, BatchHost] = field(default_factory=dict)  # These have not yet been returned.
    # These are the keys of the fetches that were reported.
    done: set[Hashable] = field(default_factory=set)
    # This counts open requests on hosts that it has returned.
    left_open: dict[str, int] = field(default_factory=dict)
    worker: str | None = None  # It is known once the task has returned.
    frees_slots_until: float = -inf
    urls: int = 0
    slots: float = 0  # This is what it wants, as are the rate and the load.
    rate: float = 0
    load: float = 0


class Planner:
    """Decides which hosts, and what share of the limits, each new batch gets."""

    def __init__(self, backlog: Backlog, limits: Limits) -> None:
        self._backlog, self._limits = backlog, limits
        self._most_hosts = max(limits.queue_size, 2 * limits.concurrency)
        self._most_urls = _SURPLUS * self._most_hosts  # One batch holds at most this many.
        self._numbers, self._latency = count(), _FIRST_LATENCY
        self.tasks: dict[int, Task] = {}
        # A second look sets these two, as it does on a frontier.
        self.window: float = inf
        self.is_paused = False
        self._hosts_with_looks: set[str] = set()
        # By host, for its next batch.
        self._robots: defaultdict[str, list[tuple[Address, RobotsResult]]] = defaultdict(list)
        self._quiet_until: dict[str, float] = {}
        self._returned_early: dict[str, Task] = {}  # These hosts have been in no batch since.

    @property
    def running(self) -> list[Task]:
        return [task for task in self.tasks.values() if task.worker is None]

    def add(self, entries: Sequence[Queued]) -> None:
        self._backlog.add(entries)
        self._backlog.credit(Counter(entry.host for entry in entries))

    def put(self, fetches: Iterable[Fetch], now: float) -> None:
        queued = []
        for fetch in fetches:
            if fetch.due > now:
                self._backlog.delay(fetch)
            else:
                queued.append(fetch)
        self._queue(queued)
        self._backlog.credit(Counter(fetch.host for fetch in queued))

    def plan(
        self, most_tasks: int, now: float, most_urls: float = inf, even_empty: bool = False
    ) -> list[Batch]:
        """Returns new batches, so that up to `most_tasks` tasks are running."""
        if self._backlog.next_due <= now:
            self.put(self._backlog.release(now, self._most_hosts), now)
        running = self.running
        if len(running) >= most_tasks or not (even_empty or self._backlog.next_wake <= now):
            return []
        window = inf if self._hosts_with_looks else self.window
        slots = int(min(self._limits.concurrency, window)) - sum(
            t.batch.slots for t in self.tasks.values()
        )
        parts = self._free_rate_parts(running)
        wanted = min(most_tasks - len(running), slots, len(parts))
        if wanted <= 0:
            return []
        seconds = max(_LATENCIES * self._latency, _LEAST_SECONDS)
        if self._limits.rate:  # The starts that fall between two batches are lost for good.
            seconds *= 2
        seconds = min(seconds, _MOST_SECONDS)
        new = [Task(Batch(next(self._numbers), seconds)) for _ in range(wanted)]
        self._fill(new, running, now, most_urls - sum(task.urls for task in running))
        new = [task for task in new if task.hosts or even_empty]
        self._share(new, running, most_tasks, slots, parts)
        for task in new:
            if self.is_paused or self.window < inf:
                task.batch.most_connections = 1 if self.is_paused else task.batch.slots
            task.batch.seconds *= self._time_share(task.batch, now)
        self.tasks |= {task.batch.number: task for task in new}
        return [task.batch for task in new]

    def take(self, report: BatchReport, now: float) -> None:
        task = self.tasks[report.number]
        if task.worker is None:
            task.frees_slots_until = now if report.passes_slots_on else now + _LEAST_SECONDS
            self._fit_size(report)
        task.worker, task.batch.slots, task.batch.hosts = report.worker, report.slots, []
        task.done.update(item.result.id for item in report.items if isinstance(item, UrlItem))
        task.done.update(key_of(sitemap.fetch) for sitemap in report.sitemaps)
        task.done.update(map(key_of, report.fetches))
        self._backlog.park([p for host in report.hosts if (p := self._receive(task, host, now))])
        self.put(report.fetches, now)
        for fetch, result in report.robots:
            task.done.add(key_of(fetch))
            self._robots[fetch.target.address.host].append((fetch.target.address, result))
            self._backlog.credit({fetch.target.address.host: 0})  # This wakes the host.
        if latencies := [host.summary.latency for host in report.hosts if host.summary.latency]:
            weight = len(latencies) / (len(latencies) + 1 + len(task.hosts))
            self._latency += weight * (fmean(latencies) - self._latency)
        if report.is_final:
            self.take_back(task, now)

    def make_wait(self, name: str, until: float) -> None:
        self._quiet_until[name] = until

    def take_back(self, task: Task, now: float) -> None:
        """Ends a task. Whatever it has not reported on is queued again, as it was sent."""
        del self.tasks[task.batch.number]
        for name, host in task.hosts.items():
            if name not in task.left_open:
                self._backlog.park([ParkedHost(name, host.to_come, _pack(host.summary))])
                self._quiet_until[name] = max(now + REST_AFTER_LOSS, host.quiet_until)
                self._robots[name] += host.robots
            elif self._returned_early.get(name) is task:
                del self._returned_early[name]
            self.put((fetch for fetch in host.fetches if key_of(fetch) not in task.done), now)

    def _queue(self, fetches: list[Fetch]) -> None:
        self._backlog.put(fetches)
        self._hosts_with_looks.update(fetch.host for fetch in fetches if fetch.target.is_look)

    def _fit_size(self, report: BatchReport) -> None:
        """Fits batches to a CPU-bound worker, since each unfetched URL costs the driver time."""
        most = _SURPLUS * self._most_hosts
        if report.is_cpu_bound:
            done = len(report.items) + len(report.fetches)
            self._most_urls = min(max(int(_GROWTH * done), self._limits.concurrency), most)
        else:
            self._most_urls = min(_SURPLUS * self._most_urls, most)

    def _time_share(self, batch: Batch, now: float) -> float:
        """Returns a factor that shortens a batch if more slots are about to become free."""
        recent = (task for task in self.tasks.values() if now < task.frees_slots_until)
        coming = sum(task.batch.slots for task in recent)
        return max(batch.slots / (batch.slots + coming), _LEAST_TIME_SHARE)

    def _free_rate_parts(self, running: list[Task]) -> list[int]:
        held = {part for task in running for part in task.batch.rate_parts}
        return [part for part in range(RATE_PARTS) if part not in held]

    def _fill(self, new: list[Task], running: list[Task], now: float, urls_left: float) -> None:
        """Gives out the hosts with the most work first, each to the task with the fewest URLs."""
        awake = self._backlog.check_out_among(self._hosts_with_looks, now)
        if not (self.is_paused or (self._hosts_with_looks and self.window < inf)):
            awake += self._backlog.check_out(self._most_hosts * len(new), now)
        left_open = sum((Counter(task.left_open) for task in self.tasks.values()), Counter[str]())
        seconds = new[0].batch.seconds
        candidates = [self._estimate(host, left_open[host.name], seconds) for host in awake]
        candidates.sort(
            key=lambda one: (one.parked.name not in self._hosts_with_looks, -one.seconds_left)
        )
        tasks, unsent, with_room = len(new) + len(running), [], list(new)
        hosts_out = sum(len(task.hosts) for task in running)
        most_hosts = ceil(1.2 * (len(awake) + hosts_out) / tasks)
        for candidate in candidates:
            if not with_room or urls_left < 1:
                unsent.append(candidate.parked)
                continue
            task = min(with_room, key=lambda task: task.urls)
            urls = min(candidate.urls, urls_left, self._most_urls - task.urls)
            urls_left -= self._add_host(task, candidate, int(urls))
            if len(task.hosts) >= most_hosts or self._is_full(task, tasks):
                with_room.remove(task)
        self._backlog.park(unsent)

    def _is_full(self, task: Task, tasks: int) -> bool:
        limits = self._limits
        return (
            task.urls >= self._most_urls
            or task.load >= _SURPLUS * limits.concurrency / tasks
            or task.rate >= _SURPLUS * (limits.rate or inf) / tasks
        )

    def _estimate(self, parked: ParkedHost, left_open: int, seconds: float) -> _Candidate:
        summary = HostSummary(*pickle.loads(parked.state)) if parked.state else HostSummary()
        own = self._limits.hosts.get(parked.name, self._limits.host)
        latency = summary.latency or self._latency
        gap = max(summary.gap, own.delay, 1 / (own.rate or inf), 1 / (self._limits.rate or inf))
        at_once = max(own.concurrency - left_open, 1)
        pace = max(latency / at_once, gap)
        rate = min(parked.waiting / seconds, 1 / pace)
        enough = inf if summary.is_skipped else _SURPLUS * seconds / pace + at_once
        urls = int(min(parked.waiting, enough, self._most_urls))
        slots = min(latency / pace, urls)
        return _Candidate(
            parked, summary, left_open, urls, slots, rate, rate * latency, parked.waiting * pace
        )

    def _add_host(self, task: Task, candidate: _Candidate, urls: int) -> int:
        """Adds a host and about `urls` of its fetches to a task. Returns how many it added."""
        name, summary = candidate.parked.name, candidate.summary
        queues = self._backlog.queues(name)
        fetches: list[Fetch] = []
        self._hosts_with_looks.discard(name)
        for queue in queues:
            if queue.startswith(LOOK_MARK):
                fetches += self._backlog.take(name, queue, candidate.parked.waiting)[0]
            elif not self.is_paused:
                fetches += self._backlog.take(name, queue, ceil(urls / len(queues)))[0]
                position = summary.trial_positions.get(queue)
                if position and (trial := self._backlog.take_untried(name, queue, position)):
                    fetches.append(trial)
        host = task.hosts[name] = BatchHost(
            name,
            summary,
            fetches,
            to_come=candidate.parked.waiting - len(fetches),
            queues=queues,
            robots=self._robots.pop(name, ()),
            open_elsewhere=candidate.left_open,
            quiet_until=self._quiet_until.pop(name, -inf),
        )
        self._returned_early.pop(name, None)
        task.batch.hosts.append(host)
        task.urls += len(fetches)
        task.slots += candidate.slots
        task.rate += candidate.rate
        task.load += candidate.load
        return len(fetches)

    def _share(
        self, new: list[Task], running: list[Task], most_tasks: int, slots: int, parts: list[int]
    ) -> None:
        """Divides the free slots and rate among the new batches, so that each gets some."""
        rate, everyone = self._limits.rate, new + running
        all_slots = sum(task.slots for task in everyone)
        all_rates = sum(task.rate for task in everyone)
        total = slots + sum(task.batch.slots for task in running)
        for position, task in enumerate(new, 1):
            batch, following = task.batch, len(new) - position
            fair = fair_share(total, task.slots, all_slots, most_tasks)
            batch.slots = max(min(fair, slots - following), 1)
            slots -= batch.slots
            if rate:
                scale = RATE_PARTS / rate
                fair = fair_share(RATE_PARTS, task.rate * scale, all_rates * scale, len(everyone))
                batch.rate_parts = spread(parts, max(min(fair, len(parts) - following), 1))
                parts = sorted(set(parts).difference(batch.rate_parts))

    def _receive(self, task: Task, host: ReturnedHost, now: float) -> ParkedHost | None:
        """Returns the host to park, or None if a later batch has it.

        A host that is returned with requests open is returned once more, when they have ended.
        """
        name, waiting = host.name, len(host.leftovers)
        is_first_return = name not in task.left_open
        task.left_open[name] = host.open
        if is_first_return:
            self._queue(host.leftovers)
            task.done.update(map(key_of, host.leftovers))
            waiting += task.hosts[name].to_come
        if host.open:  # Its fetches stay on record, in case the worker is lost.
            self._returned_early[name] = task
        else:
            del task.hosts[name], task.left_open[name]
        if not is_first_return:
            if self._returned_early.get(name) is not task:  # A later batch has newer state.
                if host.paused_until > now:
                    self._quiet_until[name] = host.paused_until
                return None
            del self._returned_early[name]
            waiting = self._backlog.check_out_named(name).waiting
        wake = host.wake - _HEAD_START
        return ParkedHost(name, waiting, _pack(host.summary), wake if wake > now else 0)


def _pack(summary: HostSummary) -> bytes:
    return pickle.dumps(tuple(summary))
