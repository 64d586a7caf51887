"""Two queues in temporary tables of the ledger, so that they take no memory."""

from collections.abc import Iterable, Sequence

from crawlerproj.frontier.backlog import Queued
from crawlerproj.ledger.lines import Lines
from crawlerproj.ledger.sqlite import take_first
from crawlerproj.ledger.store import Ledger


class StreamQueue:
    """Holds the lines whose rows are ready to be streamed, until a slow reader takes them."""

    def __init__(self, ledger: Ledger, lines: Lines) -> None:
        self._db, self._state, self._lines = ledger.db, ledger.state, lines
        self._db.execute("CREATE TEMP TABLE stream_queue (line)")
        self._checked = 0
        self.size = 0

    def add_new_lines(self) -> None:
        """Queues the lines appended since the last call whose fetch has a result already."""
        self.size += self._db.execute(
            "INSERT INTO stream_queue SELECT id FROM lines CROSS JOIN results USING (fetch)"
            " WHERE id > ? AND id <= ? AND session >= ? AND state",
            (self._checked, self._lines.count, self._state.run_start),
        ).rowcount
        self._checked = self._lines.count

    def add_lines_of(self, fetches: Iterable[int]) -> None:
        added = self._db.executemany(
            "INSERT INTO stream_queue SELECT id FROM lines WHERE fetch = ? AND id <= ?",
            [(fetch, self._checked) for fetch in fetches],
        )
        self.size += max(added.rowcount, 0)

    def take(self, count: int) -> list[int]:
        rows = take_first(self._db, "stream_queue", count)
        self.size -= len(rows)
        return [line for (line,) in rows]


class DeferredUrls:
    """Holds fetches back, so that the URLs that the last run missed are fetched first."""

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
