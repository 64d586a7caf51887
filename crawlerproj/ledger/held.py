"""The results that are in doubt. They wait on disk, so memory stays flat however many they are.

They are in a temporary database, because their URLs may hold credentials. A held URL has no result
in the ledger, so a resumed run fetches it again.
"""

import pickle
from functools import cached_property
from sqlite3 import Connection

from crawlerproj.frontier.second_look import Result
from crawlerproj.ledger.sqlite import connect, take_first
from crawlerproj.model.sightings import Signature


class HeldOnDisk:
    """Implements `frontier.second_look.HeldResults`."""

    def __init__(self) -> None:
        self.size = 0

    def add(self, result: Result) -> None:
        row = _key(result.sighting.signature), pickle.dumps(result)
        self._db.execute("INSERT INTO held VALUES (?, ?)", row)
        self.size += 1

    def take(self, count: int) -> list[Result]:
        rows = take_first(self._db, "held", count)
        self.size -= len(rows)
        return [pickle.loads(packed) for _, packed in rows]

    def sample(self, signature: Signature | None, count: int) -> list[Result]:
        where, values = ("signature = ?", [_key(signature)]) if signature else ("1", [])
        # A list often has one host's URLs together, so the sample is spread evenly.
        (total,) = self._db.execute(f"SELECT count(*) FROM held WHERE {where}", values).fetchone()
        query = f"SELECT result FROM held WHERE {where} ORDER BY rowid LIMIT 1 OFFSET ?"
        offsets = {(2 * nth + 1) * total // (2 * count) for nth in range(count)} if total else ()
        return [
            pickle.loads(self._db.execute(query, [*values, offset]).fetchone()[0])
            for offset in sorted(offsets)
        ]

    def close(self) -> None:
        if "_db" in vars(self):
            self._db.close()

    @cached_property
    def _db(self) -> Connection:
        db = connect()
        db.executescript(
            "CREATE TABLE held (signature, result); CREATE INDEX by_signature ON held (signature);"
        )
        # This is never committed, so SQLite writes to disk only when its cache is full.
        db.execute("BEGIN")
        return db


def _key(signature: Signature) -> str:
    return ascii(tuple(map(str, signature)))
