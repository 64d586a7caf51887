"""The interface through which the follower and the sitemap reader hand URLs to the seeder."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from crawlerproj.inputs.listing import Entry
from crawlerproj.items import Row
from crawlerproj.ledger.lines import Line
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import Address


class Candidate(NamedTuple):
    """A line, with the address to fetch for it or the reason why there is none."""

    line: Line
    target: Address | Fault
    from_public: bool = False
    external: bool = False
    item: Row | None = None  # More columns for the row, when `target` is a fault.


class CandidateSink(Protocol):
    """Implemented by the run's seeder."""

    def candidate(self, entry: Entry, found_on: str | None = None) -> Candidate: ...

    def is_signed_in(self, address: Address) -> bool:
        """Returns True if a request for this address may carry the user's credentials."""

    def admit(self, candidates: Sequence[Candidate]) -> None:
        """Adds a line for each candidate, and queues those that have no result yet."""

    def admit_seeds(self, candidates: list[Candidate]) -> None:
        """Admits URLs that count as listed, so they are sharded and they set the scope."""
