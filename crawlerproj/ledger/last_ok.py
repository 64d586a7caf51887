"""Keeps each line's newest good result when a later one is worse, for `rows=last_ok`.

The table `results` has only the latest result of a fetch. Before a worse one replaces it, it is
copied to the table `last_ok`, and it leaves that table when a newer result is good. Lines that
share a fetch may expect different things of it, so a fetch can have several results there.
"""

import json
from collections.abc import Iterator, Sequence

from crawlerproj.items import Row
from crawlerproj.ledger.history import expectations_of, expected_by_lines, is_ok_for
from crawlerproj.ledger.keys import url_in
from crawlerproj.ledger.sqlite import select_in
from crawlerproj.ledger.store import Ledger

# State 2 is a result that a user's pipeline dropped.
_NEWEST_FIRST = """
    SELECT session, item, notes FROM results WHERE fetch = :fetch AND state != 2
    UNION ALL SELECT session, item, notes FROM last_ok WHERE fetch = :fetch
    ORDER BY session DESC
"""


def keep_last_ok(ledger: Ledger, new: Sequence[tuple[int, str, str | None]]) -> None:
    """Copies to `last_ok` the good results that the new ones are about to replace.

    `new` has the fetch, item and notes of each. The item of a result that is unfinished or dropped
    must be empty.
    """
    db, fetches = ledger.db, [fetch for fetch, _, _ in new]
    expected, urls = {}, {}
    if expectations_of(ledger.state).has_any:
        expected = expected_by_lines(ledger, fetches)
        keys = select_in(db, "SELECT id, key FROM fetches WHERE id IN ({})", fetches)
        urls = {fetch: url_in(key) for fetch, key in keys}
    kept = []
    for fetch, item, notes in new:
        # The empty list stands for a line that expects nothing, as a later run's lines may.
        unmet, url = [[], *([line] for line in expected.get(fetch, ()))], urls.get(fetch, "")
        latest = json.loads(item), json.loads(notes or "{}") if expected else {}
        if not (unmet := [lines for lines in unmet if not is_ok_for(*latest, url, lines)]):
            continue
        for session, *stored in db.execute(_NEWEST_FIRST, {"fetch": fetch}).fetchall():
            older = json.loads(stored[0]), json.loads(stored[1] or "{}")
            still_unmet = [lines for lines in unmet if not is_ok_for(*older, url, lines)]
            if len(still_unmet) < len(unmet):
                kept.append((fetch, session, *stored))
            unmet = still_unmet
    db.executemany("DELETE FROM last_ok WHERE fetch = ?", zip(fetches))
    db.executemany("REPLACE INTO last_ok VALUES (?, ?, ?, ?)", kept)


def stored_results(ledger: Ledger, fetch: int) -> Iterator[tuple[Row, Row]]:
    """Yields the item and the notes of each result that the fetch has, newest first."""
    for _, item, notes in ledger.db.execute(_NEWEST_FIRST, {"fetch": fetch}).fetchall():
        yield json.loads(item), json.loads(notes or "{}")
