"""What the driver and its workers exchange. All times are on the driver's clock.

The driver is the process that has the list and the ledger. It sends a batch of hosts to a worker
as a task, and gets a report back. Requests that outlast the task follow in late reports.
"""

import pickle
from collections.abc import Awaitable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple, Protocol

from crawlerproj.follow.sitemaps import FetchedSitemap
from crawlerproj.frontier.robots import RobotsResult
from crawlerproj.model.exits import RunError
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.sightings import Sighting
from crawlerproj.model.urls import Address

# After a lost worker, its hosts rest this long, so that its requests have closed.
REST_AFTER_LOSS = 0.5


class HostSummary(NamedTuple):
    """A host's pickled state, with what the driver must know of it to plan a batch."""

    state: bytes | None = None
    latency: float | None = None
    gap: float = 0
    is_skipped: bool = False  # Most of its URLs end without a request.
    # This says, for each queue, where its breaker needs an untried URL.
    trial_positions: Mapping[str, float] = {}


class BatchHost(NamedTuple):
    name: str
    summary: HostSummary
    fetches: list[Fetch]
    to_come: int  # This many fetches stay with the driver.
    queues: list[str]
    # A redirect has fetched these from another host.
    robots: Sequence[tuple[Address, RobotsResult]]
    open_elsewhere: int  # Earlier batches have left this many slow requests open.
    quiet_until: float


@dataclass
class Batch:
    number: int
    seconds: float  # It starts requests for this long.
    hosts: list[BatchHost] = field(default_factory=list)
    slots: int = 0  # This is its share of CONCURRENT_REQUESTS.
    rate_parts: Sequence[int] = ()  # This is its share of RATE_LIMIT.
    most_failures: float = inf
    listed: Sequence[tuple[str, str]] = ()  # These hosts and origins may be sent credentials.
    most_connections: float = inf  # Idle connections count too.


class ReturnedHost(NamedTuple):
    name: str
    summary: HostSummary
    leftovers: list[Fetch]
    wake: float  # It may next be asked then.
    paused_until: float
    open: int  # If any are open, the host is returned once more when they have ended.


@dataclass
class BatchReport:
    """A task's result, or a late report on the same batch."""

    number: int  # This is its batch's number.
    worker: str
    items: list[Any] = field(default_factory=list)
    sitemaps: list[FetchedSitemap] = field(default_factory=list)
    # These are retries, and redirects to other hosts.
    fetches: list[Fetch] = field(default_factory=list)
    robots: list[tuple[Fetch, RobotsResult]] = field(default_factory=list)
    hosts: list[ReturnedHost] = field(default_factory=list)
    slots: int = 0  # The task still holds this many.
    passes_slots_on: bool = False  # Its worker's next batch will use them, so they will stay held.
    is_final: bool = True

    # Of the worker as a whole.
    stats: dict[str, int] = field(default_factory=dict)
    logs: list[tuple[str, int, str]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    is_cpu_bound: bool = False
    needs_share: bool = False  # Requests wait there, and it has no batch whose slots they can use.
    stop_reason: str | None = None
    error: str | None = None
    error_kind: type[RunError] = RunError  # It decides the exit code, and whether rows are written.


def key_of(fetch: Fetch) -> Hashable:
    """Returns a key that is the same in every process. Sitemaps and robots.txt have no id."""
    target = fetch.target
    return target.id or (target.purpose, target.address.url, target.refetch)


def can_pickle(value: object) -> bool:
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True


class TaskLost(Exception):
    """Raised when a task's worker has died, and the task will not be run again."""


class Workers(Protocol):
    """Runs tasks. It is made with the pickled job, and a callback for each pickled late report."""

    async def alive(self) -> Collection[str]:
        """Returns the workers' names. The first call starts them, or connects to them."""

    def submit(self, batch: bytes) -> Awaitable[bytes]:
        """Runs `fetch_batch` on any worker. Raises TaskLost, or a RunError that says why."""

    async def stop(self, reason: str) -> None:
        """Tells every crawler to abort its requests, report and close."""

    async def close(self, patience: float) -> None:
        """Waits that long at most for the crawlers to close, and leaves nothing behind."""
