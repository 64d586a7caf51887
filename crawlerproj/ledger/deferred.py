"""Holds fetches back on disk, so that the URLs that the last run missed are fetched first."""

from collections.abc import Sequence

from crawlerproj.frontier.backlog import Queued
from crawlerproj.ledger.sqlite import take_first
from crawlerproj.ledger.store import Ledger


class DeferredUrls:
    def __init__(self, ledger: Ledger) -> None:
        self._db = ledger.db
        self._db.execute(f"CREATE TEMP TABLE deferred ({', '.join(Queued._fields)})")
        self.size = 0

    def add(self, entries: Sequence[Queued]) -> None:
        marks = ", ".join("?" * len(Queued._fields))
        self._db.executemany(f"INSERT INTO deferred VALUES ({marks})", entries)
        self.size += len(entries)

    def take(self, count: int) -> list[Queued]:
        rows = take_first(self._db, "deferred", count)
        self.size -= len(rows)
        return [Queued(*row) for row in rows]
