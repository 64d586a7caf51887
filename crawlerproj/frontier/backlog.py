"""What the frontier needs from the store of everything that does not fit in memory."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from crawlerproj.model.fetch import Fetch, Target
from crawlerproj.model.urls import Address

FREE_QUEUE = "free"  # Neither robots.txt nor the breaker holds up this queue.
INFERRED_MARK = "?"  # A queue's key ends with this if its URLs were typed with no scheme.
LOOK_MARK = "!"  # A queue's key begins with this if it serves a second look.
NO_HOST = ""  # Excluded URLs queue here, so that their real host is never contacted.


def origin_key(origin: str, scheme_inferred: bool) -> str:
    return origin + INFERRED_MARK if scheme_inferred else origin


def queue_key(fetch: Fetch) -> str:
    """Returns which of its host's queues a fetch waits in."""
    target = fetch.target
    key = origin_key(fetch.origin, fetch.scheme_inferred) if target.obeys_robots else FREE_QUEUE
    return LOOK_MARK + key if target.is_look else key


def origin_in(key: str) -> str:
    """Returns the origin of a queue, or "" for the free queue."""
    name = key.removeprefix(LOOK_MARK).removesuffix(INFERRED_MARK)
    return "" if name == FREE_QUEUE else name


class Queued(NamedTuple):
    """A fetch that has not begun, in its cheapest form."""

    host: str
    queue: str
    rank: int
    id: int
    url: str
    from_public: bool = False
    external: bool = False
    auth: str | None = None

    def to_fetch(self) -> Fetch:
        host, queue, rank, number, url, from_public, external, auth = self
        origin = queue.removesuffix(INFERRED_MARK)
        address = Address(url, host, origin, auth, scheme_inferred=origin != queue)
        return Fetch.of(Target(address, number, rank, from_public, external))


class ParkedHost(NamedTuple):
    name: str
    waiting: int
    state: bytes | None
    wake: float = 0


class Backlog(Protocol):
    """Fetches queue by host and queue. A host is parked here, or checked out by whoever runs it."""

    size: int  # This counts all fetches, queued or delayed.
    next_due: float  # The first delayed fetch is due at this time.
    next_wake: float  # A parked host with work may first be checked out at this time.

    def add(self, entries: Sequence[Queued]) -> None: ...

    def put(self, fetches: Iterable[Fetch]) -> None: ...

    def credit(self, counts: Mapping[str, int]) -> None:
        """Adds to the counts of waiting fetches of hosts that are not in memory, and wakes them."""

    def take(self, host: str, queue: str, count: int) -> tuple[list[Fetch], bool]:
        """Removes and returns the first fetches of a queue, and says whether more are left."""

    def take_untried(self, host: str, queue: str, position: float) -> Fetch | None:
        """Removes and returns a fetch that is no retry, from that share of the way along."""

    def queues(self, host: str) -> list[str]: ...

    def delay(self, fetch: Fetch) -> None: ...

    def release(self, now: float, count: int) -> list[Fetch]: ...

    def check_out(self, count: int, now: float) -> list[ParkedHost]:
        """Checks out hosts that are awake, those with the most fetches first."""

    def check_out_among(self, names: Collection[str], now: float) -> list[ParkedHost]:
        """Checks out those of these hosts that are parked, awake and have fetches."""

    def check_out_named(self, name: str) -> ParkedHost: ...

    def park(self, hosts: Iterable[ParkedHost]) -> None: ...
