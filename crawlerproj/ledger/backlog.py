"""The frontier's backlog, in a temporary database. A resumed run rebuilds it from the ledger."""

import pickle
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count as serials
from math import inf
from typing import Any

from crawlerproj.frontier.backlog import ParkedHost, Queued, queue_key
from crawlerproj.ledger.sqlite import connect
from crawlerproj.model.fetch import Fetch

_SCHEMA = """
CREATE TABLE queue (
    host, origin_key, rank, id, url, from_public, external, auth, fetch,
    PRIMARY KEY (host, origin_key, rank, id)
) WITHOUT ROWID;
CREATE TABLE delayed (due, id, fetch, PRIMARY KEY (due, id)) WITHOUT ROWID;
-- wake: 0 when awake, NULL when checked out
CREATE TABLE hosts (name UNIQUE, waiting, wake, state);
CREATE INDEX awake ON hosts (waiting DESC) WHERE wake = 0 AND waiting > 0;
CREATE INDEX asleep ON hosts (wake) WHERE wake > 0;
"""
_FETCH = "rank, id, url, from_public, external, auth, fetch"
_QUEUE = "host = ? AND origin_key = ?"
_TRIAL_REACH = 50_000  # A trial is chosen among this many of a queue's first fetches.
_RETRY_RANK = -(1 << 40)  # Retries go first, then redirects, then the fetches not yet tried.
_NO_FETCH = 1 << 50  # Fetches with no id in the ledger are numbered from here.


class DiskBacklog:
    """Implements `frontier.backlog.Backlog`."""

    def __init__(self) -> None:
        self._db = connect()
        self._db.executescript(_SCHEMA)
        # This is never committed, so SQLite writes to disk only when its cache is full.
        self._db.execute("BEGIN")
        self._serials = serials(_NO_FETCH)
        self._in_memory: dict[int, Fetch] = {}  # These fetches cannot be pickled.
        self.size = 0
        self.next_due = self.next_wake = inf

    def close(self) -> None:
        self._db.close()

    def add(self, entries: Sequence[Queued]) -> None:
        self._db.executemany("INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)", entries)
        self.size += len(entries)

    def put(self, fetches: Iterable[Fetch]) -> None:
        rows = [
            (fetch.host, queue_key(fetch), _rank(fetch), *self._pack(fetch)) for fetch in fetches
        ]
        self._db.executemany(
            "INSERT INTO queue (host, origin_key, rank, id, fetch) VALUES (?, ?, ?, ?, ?)", rows
        )
        self.size += len(rows)

    def credit(self, counts: Mapping[str, int]) -> None:
        # The new fetches may be for an origin that need not wait, so the host is woken.
        self._db.executemany(
            "INSERT INTO hosts VALUES (?, ?, 0, NULL) ON CONFLICT (name) DO UPDATE"
            " SET waiting = waiting + excluded.waiting, wake = iif(wake IS NULL, NULL, 0)",
            counts.items(),
        )
        if counts:
            self._find_next_wake()

    def take(self, host: str, queue: str, count: int) -> tuple[list[Fetch], bool]:
        rows = self._db.execute(
            f"SELECT {_FETCH} FROM queue WHERE {_QUEUE} ORDER BY rank, id LIMIT ?",
            (host, queue, count + 1),
        ).fetchall()
        taken = rows[:count]
        if taken:
            self._db.execute(
                f"DELETE FROM queue WHERE {_QUEUE} AND (rank, id) <= (?, ?)",
                (host, queue, *taken[-1][:2]),
            )
            self.size -= len(taken)
        return [self._fetch(host, queue, row) for row in taken], len(rows) > count

    def take_untried(self, host: str, queue: str, position: float) -> Fetch | None:
        untried = f"FROM queue WHERE {_QUEUE} AND rank > {_RETRY_RANK} ORDER BY rank, id"
        (reach,) = self._db.execute(
            f"SELECT count(*) FROM (SELECT 1 {untried} LIMIT ?)",
            (host, queue, _TRIAL_REACH if position else 1),
        ).fetchone()
        if not reach:
            return None
        row = self._db.execute(
            f"SELECT {_FETCH} {untried} LIMIT 1 OFFSET ?",
            (host, queue, int(position * (reach - 1))),
        ).fetchone()
        self._db.execute(
            f"DELETE FROM queue WHERE {_QUEUE} AND rank = ? AND id = ?", (host, queue, *row[:2])
        )
        self.size -= 1
        return self._fetch(host, queue, row)

    def queues(self, host: str) -> list[str]:
        query = "SELECT min(origin_key) FROM queue WHERE host = ? AND origin_key > ?"
        queues = [""]
        while key := self._db.execute(query, (host, queues[-1])).fetchone()[0]:
            queues.append(key)
        return queues[1:]

    def delay(self, fetch: Fetch) -> None:
        self._db.execute("INSERT INTO delayed VALUES (?, ?, ?)", (fetch.due, *self._pack(fetch)))
        self.size += 1
        self.next_due = min(self.next_due, fetch.due)

    def release(self, now: float, count: int) -> list[Fetch]:
        rows = self._db.execute(
            "SELECT due, id, fetch FROM delayed WHERE due <= ? ORDER BY due, id LIMIT ?",
            (now, count),
        ).fetchall()
        if rows:
            self._db.execute("DELETE FROM delayed WHERE (due, id) <= (?, ?)", rows[-1][:2])
            self.size -= len(rows)
        (first,) = self._db.execute("SELECT min(due) FROM delayed").fetchone()
        self.next_due = inf if first is None else first
        return [self._unpack(number, packed) for _, number, packed in rows]

    def check_out(self, count: int, now: float) -> list[ParkedHost]:
        self._db.execute("UPDATE hosts SET wake = 0 WHERE wake > 0 AND wake <= ?", (now,))
        rows = self._db.execute(
            "SELECT rowid, name, waiting, state FROM hosts WHERE wake = 0 AND waiting > 0"
            " ORDER BY waiting DESC LIMIT ?",
            (count,),
        ).fetchall()
        self._db.executemany(
            "UPDATE hosts SET wake = NULL, waiting = 0 WHERE rowid = ?", [row[:1] for row in rows]
        )
        self._find_next_wake()
        return [ParkedHost(*row[1:]) for row in rows]

    def check_out_among(self, names: Collection[str], now: float) -> list[ParkedHost]:
        query = "SELECT 1 FROM hosts WHERE name = ? AND wake <= ? AND waiting > 0"
        awake = [name for name in names if self._db.execute(query, (name, now)).fetchone()]
        return list(map(self.check_out_named, awake))

    def check_out_named(self, name: str) -> ParkedHost:
        query = "SELECT waiting, state FROM hosts WHERE name = ?"
        waiting, state = self._db.execute(query, (name,)).fetchone() or (0, None)
        self._db.execute("UPDATE hosts SET wake = NULL, waiting = 0 WHERE name = ?", (name,))
        if waiting:
            self._find_next_wake()
        return ParkedHost(name, waiting, state)

    def park(self, hosts: Iterable[ParkedHost]) -> None:
        # A host that got new fetches while it was checked out is woken: its wake time ignored them.
        self._db.executemany(
            "INSERT INTO hosts (name, waiting, state, wake) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (name) DO UPDATE SET state = excluded.state,"
            " waiting = waiting + excluded.waiting, wake = iif(waiting, 0, excluded.wake)",
            hosts,
        )
        self._find_next_wake()

    def whole_fetches(self) -> Iterator[Fetch]:
        """Yields every fetch that came by `put` or `delay`, once the crawl has stopped."""
        for number, packed in self._db.execute(
            "SELECT id, fetch FROM queue WHERE url IS NULL UNION ALL SELECT id, fetch FROM delayed"
        ):
            yield self._in_memory[number] if packed is None else pickle.loads(packed)

    def _find_next_wake(self) -> None:
        awake, first = self._db.execute(
            "SELECT EXISTS (SELECT 1 FROM hosts WHERE wake = 0 AND waiting > 0),"
            " (SELECT min(wake) FROM hosts WHERE wake > 0)"
        ).fetchone()
        self.next_wake = -inf if awake else inf if first is None else first

    def _pack(self, fetch: Fetch) -> tuple[int, bytes | None]:
        number = fetch.target.id or next(self._serials)
        with suppress(pickle.PicklingError, TypeError, AttributeError):
            return number, pickle.dumps(fetch)
        self._in_memory[number] = fetch
        return number, None

    def _unpack(self, number: int, packed: bytes | None) -> Fetch:
        fetch: Fetch = self._in_memory.pop(number) if packed is None else pickle.loads(packed)
        return fetch

    def _fetch(self, host: str, queue: str, row: tuple[Any, ...]) -> Fetch:
        rank, number, url, from_public, external, auth, packed = row
        if url is None:
            return self._unpack(number, packed)
        return Queued(host, queue, rank, number, url, from_public, external, auth).to_fetch()


def _rank(fetch: Fetch) -> int:
    if not fetch.tried:
        return fetch.target.rank
    return _RETRY_RANK if fetch.is_retry_pending else _RETRY_RANK + 1
