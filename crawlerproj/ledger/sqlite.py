"""Opens SQLite connections, tuned so that memory stays flat however large the file grows."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from crawlerproj.model.url_secrets import UrlSecrets

_CACHE_KIB = 6000
_MAX_VARIABLES = 900
_ROWS_IN_A_STATEMENT = 50


class Connection(sqlite3.Connection):
    """A connection that can store markers in place of secrets, and put them back on reading."""

    def keep_out(self, secrets: UrlSecrets) -> None:
        """From now on, encodes every text that is passed in, and decodes every one that is read."""

        def encode(values: Any) -> Any:
            if isinstance(values, Mapping):
                return dict(zip(values, encode(values.values()), strict=True))
            return [secrets.encode(value) if isinstance(value, str) else value for value in values]

        def execute(statement: str, values: Any = ()) -> sqlite3.Cursor:
            return self.cursor().execute(statement, encode(values))

        def executemany(statement: str, rows: Iterable[Any]) -> sqlite3.Cursor:
            return self.cursor().executemany(statement, map(encode, rows))

        # They are replaced on the instance, so that a run without secrets pays nothing.
        vars(self).update(execute=execute, executemany=executemany)
        self.text_factory = lambda stored: secrets.decode(stored.decode())


def connect(target: str = "", is_shared: bool = True) -> Connection:
    """Returns a connection. With no target it is to a temporary file, which no kill can leave."""
    # `scrapy shell` builds the crawl in one thread, and then runs it in another.
    db = sqlite3.connect(
        target,
        isolation_level=None,
        uri=target.startswith("file:"),
        check_same_thread=False,
        factory=Connection,
    )
    if not is_shared:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
    db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
    db.execute("PRAGMA temp_store = FILE")
    if not target:
        db.execute("PRAGMA journal_mode = OFF")
    return db


def connect_to_read(path: Path, is_frozen: bool) -> Connection:
    """Returns a read-only connection.

    To read beside a writer, SQLite makes two more files. With `is_frozen`, it makes none.
    """
    uri = path.absolute().as_uri()
    if is_frozen and not Path(f"{path}-wal").exists():
        return connect(f"{uri}?immutable=1")
    # It may be a killed run's folder, copied in part.
    if is_frozen and not Path(f"{path}-shm").exists():
        # With no locks and no sharing, the log's index is built in memory.
        return connect(f"{uri}?mode=ro&vfs=unix-none", is_shared=False)
    return connect(f"{uri}?mode=ro")


def select_in(db: sqlite3.Connection, query: str, values: Sequence[Any]) -> Iterator[Any]:
    """Runs a query that holds `IN ({})` over any number of values."""
    for start in range(0, len(values), _MAX_VARIABLES):
        chunk = list(values[start : start + _MAX_VARIABLES])
        # Padding keeps the number of distinct statements, each prepared and cached, small.
        chunk += chunk[-1:] * (-len(chunk) % 30)
        yield from db.execute(query.format(",".join("?" * len(chunk))), chunk).fetchall()


def insert_many(db: sqlite3.Connection, statement: str, rows: Sequence[Sequence[Any]]) -> None:
    """Runs a statement that holds `VALUES {}` for all rows, in half the time of `executemany`."""
    if not rows:
        return
    one = f"({','.join('?' * len(rows[0]))})"
    in_bulk = len(rows) - len(rows) % _ROWS_IN_A_STATEMENT
    groups = (
        rows[at : at + _ROWS_IN_A_STATEMENT] for at in range(0, in_bulk, _ROWS_IN_A_STATEMENT)
    )
    db.executemany(
        statement.format(",".join([one] * _ROWS_IN_A_STATEMENT)),
        (list(chain.from_iterable(group)) for group in groups),
    )
    db.executemany(statement.format(one), rows[in_bulk:])


def take_first(db: sqlite3.Connection, table: str, count: int) -> list[tuple[Any, ...]]:
    """Removes and returns the oldest rows of a table that is used as a queue."""
    rows = db.execute(f"SELECT rowid, * FROM {table} ORDER BY rowid LIMIT ?", (count,)).fetchall()
    if rows:
        db.execute(f"DELETE FROM {table} WHERE rowid <= ?", rows[-1][:1])
    return [row[1:] for row in rows]
