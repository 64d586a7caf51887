"""The lines of this session, and the fetches that they share.

A new URL that is read after a stop will not be requested, so it gets no fetch, which saves a write
to a random position in the index of keys. Its line has a negative number in place of a fetch: minus
the `run_start` of the first run that left it so.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from crawlerproj.ledger.keys import NO_URL, is_url, url_in
from crawlerproj.ledger.sqlite import insert_many, select_in
from crawlerproj.ledger.store import Ledger
from crawlerproj.verdicts.changes import PreviousResult

_TRIMMED_AT_ONCE = 5000
_AT = PreviousResult._fields.index
# This counts the runs in a row that gave up on a URL's host, and so did not check the URL itself.
_RUNS_PASSED_OVER = f"""CASE json_extract(item, '$.error')
    WHEN 'throttled' THEN 1 + coalesce(json_extract(known, '$[{_AT("unchecked_runs")}]'), 0)
    WHEN 'host_down' THEN 1 + iif(
        json_extract(known, '$[{_AT("error")}]') = 'host_down',
        coalesce(json_extract(known, '$[{_AT("runs")}]'), 1),
        0
    )
    ELSE 0
END"""

_NEW_FETCH = "iif(max(fetch, excluded.fetch) < 0 AND url = excluded.url, fetch, excluded.fetch)"
_OR_OVERWRITE = f"""ON CONFLICT DO UPDATE SET
    (fetch, line, url, cells) = ({_NEW_FETCH}, excluded.line, excluded.url, excluded.cells)
    WHERE (fetch, line, url, cells)
    IS NOT ({_NEW_FETCH}, excluded.line, excluded.url, excluded.cells)
"""
# A + keeps SQLite from choosing the index of fetches over the range of lines.
_FETCHES_IN_BATCH = "SELECT fetch FROM lines WHERE id BETWEEN :first AND :last AND +fetch > 0"
_WANTED_AFTER_STOP = f"""
SELECT min(lines.id) - :first, fetches.id, iif(state, results.session, 0) AS settled_in, 0
FROM lines CROSS JOIN fetches ON fetches.id = lines.fetch LEFT JOIN results USING (fetch)
WHERE lines.id BETWEEN :first AND :last AND +lines.fetch > 0 AND fetches.session != :session
AND (settled_in >= :stands_from OR key GLOB '{NO_URL}*') GROUP BY +fetches.id
"""

# These are the first four fields of a `Line`.
UnrequestedLine = tuple[str, int | None, str, str | None]


class Line(NamedTuple):
    key: str
    number: int | None  # None for a URL that was discovered
    text: str
    cells: str | None = None
    depth: int = 0
    found_on: str | None = None


class Wanted(NamedTuple):
    """A fetch that this session meets for the first time."""

    position: int  # This is the index of its line in the batch.
    id: int
    settled_in: int  # This is the session of its last result, or 0.
    answered_in: int  # This is roughly the last session in which the URL itself was checked.


class Lines:
    def __init__(self, ledger: Ledger) -> None:
        self._db, self._session = ledger.db, ledger.state.session
        self._run_start = ledger.state.run_start
        self._last_fetch: int = self._db.execute("SELECT max(id) FROM fetches").fetchone()[0] or 0
        self.count = 0

    def append(self, lines: Sequence[Line]) -> list[Wanted]:
        """Stores the lines, and returns the fetches that this session had not met before.

        It overwrites the last session's lines in place, so a kill never leaves the list short.
        """
        session = self._session
        known = {
            row[0]: row[1:]
            for row in select_in(
                self._db,
                "SELECT key, id, fetches.session, iif(state, results.session, 0),"
                f" {_RUNS_PASSED_OVER} FROM fetches"
                " LEFT JOIN results ON fetch = id WHERE key IN ({})",
                [line[0] for line in lines],
            )
        }
        new, renewed, rows, wanted = [], [], [], []
        for index, (key, number, text, cells, depth, found_on) in enumerate(lines):
            fetch, seen_in, settled_in, passed_over = known.get(key) or (0, 0, 0, 0)
            if seen_in != session:
                if fetch:
                    renewed.append((session, depth, found_on, fetch))
                else:
                    fetch = self._last_fetch = self._last_fetch + 1
                    new.append((fetch, key, session, depth, found_on))
                known[key] = fetch, session, settled_in, passed_over
                wanted.append(Wanted(index, fetch, settled_in, max(settled_in - passed_over, 0)))
            elif number is None:
                continue
            self.count += 1
            rows.append((self.count, fetch, number, text, cells))
        insert_many(self._db, "INSERT INTO fetches VALUES {}", new)
        self._db.executemany(
            "UPDATE fetches SET session = ?, depth = ?, found_on = ? WHERE id = ?", renewed
        )
        insert_many(self._db, f"INSERT INTO lines VALUES {{}} {_OR_OVERWRITE}", rows)
        return wanted

    def append_after_stop(self, lines: Sequence[UnrequestedLine], stands_from: int) -> list[Wanted]:
        """Stores lines of the list that will not be requested, with little work for each.

        Returns only the new fetches that have a result without a request: those of a line that is
        no URL, and those with a result from the session `stands_from` or later.
        """
        self.fetch_ids([line[0] for line in lines if not is_url(line[0])])
        first, self.count = self.count + 1, self.count + len(lines)
        fetch = f"coalesce((SELECT id FROM fetches WHERE key = column2), {-self._run_start:d})"
        insert_many(
            self._db,
            f"INSERT INTO lines SELECT column1, {fetch}, column3, column4, column5"
            f" FROM (VALUES {{}}) WHERE true {_OR_OVERWRITE}",
            [(number, *line) for number, line in enumerate(lines, first)],
        )
        batch = {"first": first, "last": self.count, "session": self._session}
        found = self._db.execute(_WANTED_AFTER_STOP, batch | {"stands_from": stands_from})
        wanted = list(map(Wanted._make, found))
        self._db.execute(
            "UPDATE fetches SET session = :session, depth = 0, found_on = NULL"
            f" WHERE id IN ({_FETCHES_IN_BATCH}) AND session != :session",
            batch,
        )
        return wanted

    def fetch_ids(self, keys: Iterable[str]) -> dict[str, int]:
        """Returns the fetch id of each key, and adds those that are new. They get no line."""
        ids = dict.fromkeys(keys, 0)
        ids.update(select_in(self._db, "SELECT key, id FROM fetches WHERE key IN ({})", list(ids)))
        new = []
        for key, fetch in ids.items():
            if not fetch:
                ids[key] = self._last_fetch = self._last_fetch + 1
                new.append((self._last_fetch, key))
        self._db.executemany("INSERT INTO fetches (id, key, session) VALUES (?, ?, 0)", new)
        return ids

    def earlier_seeds(self) -> Iterator[tuple[str, str]]:
        """Yields each URL, with its sitemap, that only an earlier session of this run has read."""
        last = 0
        while rows := self._db.execute(
            "SELECT id, key, found_on FROM fetches WHERE id > ? AND session >= ? AND session < ?"
            " AND depth = 0 AND found_on IS NOT NULL ORDER BY id LIMIT 500",
            (last, self._run_start, self._session),
        ).fetchall():
            last = rows[-1][0]
            for _, key, found_on in rows:
                yield url_in(key), found_on

    def forget(self, key: str) -> None:
        query = "DELETE FROM results WHERE fetch = (SELECT id FROM fetches WHERE key = ?)"
        self._db.execute(query, (key,))

    def trim(self) -> bool:
        """Removes some lines that a longer list left behind. Returns True if there were any."""
        removed = self._db.execute(
            "DELETE FROM lines WHERE id > max(?, (SELECT max(id) FROM lines) - ?)",
            (self.count, _TRIMMED_AT_ONCE),
        )
        return removed.rowcount > 0
