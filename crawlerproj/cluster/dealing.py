"""Takes batches from the driver's backlog, and puts back what they return."""

import pickle
from collections import Counter
from collections.abc import Iterable

from crawlerproj.cluster.batch import Harvest, Share
from crawlerproj.core.backlog import ParkedHost
from crawlerproj.core.host import HostMemory
from crawlerproj.core.limits import Limits
from crawlerproj.core.trip import FREE_LANE, Trip
from crawlerproj.ledger.backlog import DiskBacklog

TRIPS_PER_BATCH = 5000
HOSTS_PER_BATCH = 1000


def deal_hosts(backlog: DiskBacklog, hands: int, now: float) -> list[list[ParkedHost]]:
    """The largest first, dealt back and forth so that the hands come out even."""
    hosts = backlog.check_out(hands * HOSTS_PER_BATCH, now)
    dealt: list[list[ParkedHost]] = [[] for _ in range(min(hands, len(hosts)))]
    for place, host in enumerate(hosts):
        lap, seat = divmod(place, len(dealt))
        dealt[-1 - seat if lap % 2 else seat].append(host)
    return dealt


def take_trips(backlog: DiskBacklog, hosts: list[ParkedHost]) -> tuple[list[Trip], dict[str, int]]:
    """Even parts of a batch for each host, and how many trips each has left."""
    trips: list[Trip] = []
    left = {}
    for place, host in enumerate(sorted(hosts, key=lambda host: host.waiting)):
        before = len(trips)
        lanes = backlog.lanes(host.name)
        quota = (TRIPS_PER_BATCH - before) // (len(hosts) - place)
        for lane in lanes:
            count = quota if lane == FREE_LANE else quota // len(lanes)
            trips += backlog.take(host.name, lane, max(count, 1))[0]
        left[host.name] = host.waiting - (len(trips) - before)
    return trips, left


def share_of(limits: Limits, running: Iterable[Share], new: int) -> Share | None:
    """Equal parts of the totals, as far as running batches leave them free."""
    shares = list(running)
    parts = len(shares) + new
    free = limits.concurrency - sum(share.concurrency for share in shares)
    free_rate = limits.rate - sum(share.rate for share in shares)
    concurrency = min(free // new, limits.concurrency // parts)
    rate = min(free_rate / new, limits.rate / parts)
    if concurrency < 1 or rate < limits.rate / parts / 2:
        return None
    return Share(concurrency, rate, max(limits.burst // parts, 1))


def put_trips(backlog: DiskBacklog, trips: list[Trip], now: float) -> None:
    ready = []
    for trip in trips:
        if trip.due > now:
            backlog.delay(trip)
        else:
            ready.append(trip)
    backlog.put(ready)
    backlog.credit(Counter(trip.host for trip in ready))


def put_back(backlog: DiskBacklog, harvest: Harvest, left: dict[str, int], now: float) -> None:
    """Every wait is put off by the time that the child's clock missed, so none ends early."""
    lag = max(now - harvest.now, 0)
    counts: Counter[str] = Counter(left)
    ready = []
    for trip in harvest.trips:
        if trip.due > harvest.now:
            trip.due += lag
            backlog.delay(trip)
        else:
            ready.append(trip)
    backlog.put(ready)
    counts.update(trip.host for trip in ready if trip.host in left)
    backlog.park(
        ParkedHost(name, counts[name], _postponed(memory, lag), wake and wake + lag)
        for name, _, memory, wake in harvest.hosts
    )
    backlog.credit(Counter(trip.host for trip in ready if trip.host not in left))


def _postponed(packed: bytes | None, lag: float) -> bytes | None:
    if packed is None:
        return None
    memory: HostMemory = pickle.loads(packed)
    memory.postpone(lag)
    return pickle.dumps(memory)
