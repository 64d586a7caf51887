"""Trips kept back until those that the last run missed have had their turn."""

from collections.abc import Sequence

from crawlerproj.core.backlog import Queued
from crawlerproj.ledger.store import Ledger


class Reserve:
    def __init__(self, ledger: Ledger) -> None:
        self._db = ledger.db
        self._db.execute(f"CREATE TEMP TABLE reserve ({', '.join(Queued._fields)})")
        self.size = 0

    def add(self, entries: Sequence[Queued]) -> None:
        marks = ", ".join("?" * len(Queued._fields))
        self._db.executemany(f"INSERT INTO reserve VALUES ({marks})", entries)
        self.size += len(entries)

    def take(self, count: int) -> list[Queued]:
        query = "SELECT rowid, * FROM reserve ORDER BY rowid LIMIT ?"
        rows = self._db.execute(query, (count,)).fetchall()
        if rows:
            self._db.execute("DELETE FROM reserve WHERE rowid <= ?", rows[-1][:1])
        self.size -= len(rows)
        return [Queued(*row[1:]) for row in rows]
