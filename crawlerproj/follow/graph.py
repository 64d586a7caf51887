"""The graph of links, and the pages whose links have yet to be followed."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from crawlerproj.follow.scope import Seeds
from crawlerproj.items import FetchResult, Link
from crawlerproj.ledger.keys import key_of_text, url_in
from crawlerproj.ledger.lines import Lines
from crawlerproj.ledger.links import ASKED_URL
from crawlerproj.ledger.store import Ledger

STORED_AT_ONCE = 2000  # links or anchors

_WORKING_TABLES = (
    "CREATE TEMP TABLE unexpanded (depth, page, PRIMARY KEY (depth, page)) WITHOUT ROWID",
    "CREATE TEMP TABLE queries (path PRIMARY KEY, count) WITHOUT ROWID",
    "CREATE TEMP TABLE trapped (fetch INTEGER PRIMARY KEY, reason)",
)


class Page(NamedTuple):
    id: int
    key: str
    url: str
    depth: int
    final_url: str | None
    is_public: bool
    is_stylesheet: bool


class LinkTarget(NamedTuple):
    id: int
    key: str
    is_asset: bool
    has_row: bool


class Graph:
    """Stores each page's links and anchors in the ledger, and queues pages for the follower."""

    def __init__(self, ledger: Ledger, lines: Lines) -> None:
        self._db, self._state, self._lines = ledger.db, ledger.state, lines
        self.seeds = Seeds(ledger)
        for statement in _WORKING_TABLES:
            self._db.execute(statement)

    def store(self, result: FetchResult) -> None:
        """Stores a page's links and anchors, in place of those that it had before."""
        for _ in self.store_in_steps(result):
            pass

    def store_in_steps(self, result: FetchResult) -> Iterator[None]:
        """Does what `store` does, and yields now and then so that the caller can pause."""
        db, page = self._db, result.id
        links, anchors = result.links or [], result.anchors or []
        if self._state.session > 1:
            db.execute("DELETE FROM links WHERE source = ?", (page,))
            db.execute("DELETE FROM anchors WHERE page = ?", (page,))
        for start in range(0, len(links), STORED_AT_ONCE):
            some = links[start : start + STORED_AT_ONCE]
            ids = self._lines.fetch_ids(map(_key, some))
            db.executemany(
                "INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?, ?, ?)",
                [(page, ids[_key(link)], *link[2:]) for link in some],
            )
            yield
        for start in range(0, len(anchors), STORED_AT_ONCE):
            db.executemany(
                "INSERT OR IGNORE INTO anchors VALUES (?, ?)",
                [(page, name) for name in anchors[start : start + STORED_AT_ONCE]],
            )
            yield

    def mark_unexpanded(self, pages: list[int]) -> None:
        self._db.executemany(
            "INSERT OR IGNORE INTO unexpanded SELECT depth, id FROM fetches WHERE id = ?",
            [(page,) for page in pages],
        )

    def pop_unexpanded(self) -> Page | None:
        """Removes and returns the shallowest page whose links are still to be followed."""
        first = self._db.execute("SELECT * FROM unexpanded ORDER BY 1, 2 LIMIT 1").fetchone()
        if not first:
            return None
        self._db.execute("DELETE FROM unexpanded WHERE depth = ? AND page = ?", first)
        key, asked, depth, notes = self._db.execute(
            f"SELECT key, {ASKED_URL.format('fetches', 'results')}, depth, notes"
            " FROM fetches LEFT JOIN results ON fetch = id WHERE id = ?",
            first[1:],
        ).fetchone()
        notes = json.loads(notes or "{}")
        searched, is_public = notes.get("searched"), notes.get("is_public", False)
        is_stylesheet = notes.get("is_stylesheet", False)
        return Page(first[1], key, url_in(asked), depth, searched, is_public, is_stylesheet)

    def targets(self, page: Page, after: int, most: int) -> list[LinkTarget]:
        """Returns the page's link targets that have no row yet, or one at a greater depth."""
        rows = self._db.execute(
            "SELECT id, key, max(is_asset), session = ?2 FROM links JOIN fetches ON id = target"
            " WHERE source = ?1 AND target > ?4 AND (session != ?2 OR depth > ?3)"
            " GROUP BY target ORDER BY target LIMIT ?5",
            (page.id, self._state.session, page.depth + 1, after, most),
        )
        return [LinkTarget(*row) for row in rows]

    def bring_nearer(self, fetch: int, depth: int, found_on: str) -> None:
        """Records a shorter way to a URL, and queues its page to pass the new depth on."""
        db = self._db
        db.execute(
            "UPDATE fetches SET depth = ?, found_on = ? WHERE id = ?", (depth, found_on, fetch)
        )
        db.execute(
            "INSERT OR IGNORE INTO unexpanded SELECT ?, fetch FROM results"
            " WHERE fetch = ? AND session >= ? AND state",
            (depth, fetch, self._state.run_start),
        )

    def repoint(self, page: int, target: int, other: int) -> None:
        """Makes the page's links to `target` point to the fetch `other`."""
        query = "UPDATE OR IGNORE links SET target = ? WHERE source = ? AND target = ?"
        self._db.execute(query, (other, page, target))

    def count_query(self, path: str) -> int:
        """Counts one more query string for this path, and returns how many it has had."""
        query = (
            "INSERT INTO queries VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1"
            " RETURNING count"
        )
        return int(self._db.execute(query, (path,)).fetchall()[0][0])

    def trap(self, fetch: int, reason: str) -> None:
        self._db.execute("REPLACE INTO trapped VALUES (?, ?)", (fetch, reason))

    def trapped(self) -> dict[str, int]:
        """Returns how many URLs each limit kept out."""
        query = (
            "SELECT reason, count(*) FROM trapped JOIN fetches ON id = fetch"
            " WHERE session != ? GROUP BY reason"
        )
        return dict(self._db.execute(query, (self._state.session,)))


def needs_steps(result: FetchResult) -> bool:
    """Returns True if storing the page's links at once would block the event loop."""
    return len(result.links or ()) + len(result.anchors or ()) > STORED_AT_ONCE


def _key(link: Link) -> str:
    return link.target if link.is_valid else key_of_text(link.target)
