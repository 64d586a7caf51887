"""What goes to a child process, and what comes back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crawlerproj.config.arguments import Arguments
from crawlerproj.core.backlog import ParkedHost
from crawlerproj.core.trip import Trip
from crawlerproj.items import FetchedSitemap, Visit


class Job(NamedTuple):
    """The same for every batch of a run."""

    settings: dict[str, Any]
    arguments: Arguments
    secrets: frozenset[str]


class Share(NamedTuple):
    """A batch's part of the limits that are totals."""

    concurrency: int
    rate: float
    burst: int


class Batch(NamedTuple):
    """Its hosts are in no other batch until it returns, so their limits hold exactly."""

    hosts: list[ParkedHost]
    trips: list[Trip]
    share: Share
    now: float  # by the driver's clock
    most_failures: int | None  # it returns at once on reaching one, for the driver to decide
    most_visits: int | None


@dataclass
class Harvest:
    visits: list[Visit] = field(default_factory=list)
    sitemaps: list[FetchedSitemap] = field(default_factory=list)
    trips: list[Trip] = field(default_factory=list)  # not done, or redirected to another's host
    hosts: list[ParkedHost] = field(default_factory=list)
    stats: dict[str, int] = field(default_factory=dict)
    now: float = 0  # by a clock that stood still while the batch was on its way
