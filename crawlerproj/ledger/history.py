"""Carries results of earlier runs into the present one: as history, or kept as they are."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from crawlerproj.columns import COLUMNS
from crawlerproj.items import Row, iso_time
from crawlerproj.ledger.definitions import Definitions, definitions_of
from crawlerproj.ledger.keys import url_in
from crawlerproj.ledger.sqlite import select_in
from crawlerproj.ledger.store import Ledger, State
from crawlerproj.verdicts.changes import (
    NO_HISTORY,
    PreviousResult,
    WatchedContent,
    is_conclusive,
    remember,
)
from crawlerproj.verdicts.evidence import condense, evidence_in
from crawlerproj.verdicts.expectation_sources import ExpectationSources
from crawlerproj.verdicts.expectations import Expected, judge
from crawlerproj.verdicts.rules import RowRules

_encode = json.JSONEncoder(separators=(",", ":")).encode
_scan = json.JSONDecoder().raw_decode


def from_json(stored: str) -> Any:
    """Returns the value of JSON that we stored. This is quicker than `json.loads`."""
    return _scan(stored)[0]


def parse_previous(stored: str | None) -> PreviousResult:
    return PreviousResult(*from_json(stored)) if stored else NO_HISTORY


def expectations_of(state: State) -> ExpectationSources:
    return ExpectationSources(state.input_columns, RowRules(**state.rules))


def watched_in(item: Row, definitions: Definitions) -> dict[str, str]:
    """Returns the definition of each of the item's columns whose change makes it `changed`."""
    watched = {
        name: repr(extractor and tuple(extractor))
        for name, extractor in definitions.items()
        if extractor or COLUMNS[name].is_watched
    }
    return watched | {"sha256": ""} if item.get("sha256") else watched


def runs_missed(state: State, fetch: int, session: int | None) -> int:
    """Returns how many recent runs stored nothing for a fetch since its result of `session`."""
    if session is None:  # Ids rise, so an id tells which runs had the URL already.
        return sum(fetch <= last_fetch for _, last_fetch in state.recent_runs[1:])
    return sum(start > session for start, _ in state.recent_runs[:-1])


def runs_missed_in_sql(state: State) -> str:
    """Returns `runs_missed` as an expression, for a row of `lines` with no result in this run.

    It is NULL if the last result was not plainly ok, since more runs may then have left the line
    unchecked. There must have been an earlier run.
    """
    earlier, later = state.recent_runs[:-1], state.recent_runs[1:]
    since_result = " + ".join(f"(session < {start:d})" for start, _ in earlier)
    # The lower bound is for a line that has no fetch; see ledger/lines.py.
    since_listed = " + ".join(
        f"(lines.fetch BETWEEN {1 - start:d} AND {last_fetch:d})" for start, last_fetch in later
    )
    return f"""iif(state IS NULL, nullif(coalesce((
        SELECT iif(item GLOB '?"outcome":"ok"*', {since_result}, -1)
        FROM results WHERE fetch = lines.fetch
    ), {since_listed}), -1), 0)"""


def last_known(ledger: Ledger, fetches: Sequence[int]) -> dict[int, str | None]:
    """Returns the history to store beside a new result of each fetch."""
    state = ledger.state
    keep = RowRules(**state.rules).fail_after - 1
    sources = expectations_of(state)
    expected = expected_by_lines(ledger, fetches) if sources.wants_text else {}
    query = "SELECT fetch, session, item, notes, known FROM results WHERE fetch IN ({})"
    known = {}
    for fetch, session, stored_item, stored_notes, stored_history in select_in(
        ledger.db, query, fetches
    ):
        if session >= state.run_start:
            known[fetch] = stored_history
            continue
        item, notes = json.loads(stored_item), json.loads(stored_notes or "{}")
        before, texts = (
            parse_previous(stored_history),
            [one.text for one in expected.get(fetch, ())],
        )
        evidence = condense(evidence_in(notes), texts)
        content = WatchedContent(notes.get("page"), watched_in(item, definitions_of(state, notes)))
        history = remember(item, before, evidence, keep, content)
        is_reported = session <= state.reported_session
        history = history._replace(reported=None if is_reported else list(before.as_reported))
        if session < state.last_run_start:
            missed = runs_missed(state, fetch, session)
            history = history._replace(unchecked_runs=history.unchecked_runs + missed)
        known[fetch] = _encode(history)
    for fetch in set(fetches) - known.keys():
        if missed := runs_missed(state, fetch, None):
            known[fetch] = _encode(PreviousResult(unchecked_runs=missed))
    return known


def previous_result(ledger: Ledger, fetch: int) -> PreviousResult:
    """Returns the history of a fetch that has no result in this run yet."""
    return parse_previous(last_known(ledger, [fetch]).get(fetch))


def is_as_stored(ledger: Ledger, fetch: int, item: Row) -> bool:
    """Returns True if the item ends where the stored one did, with the same title."""
    query = "SELECT json_extract(item, '$.final_url', '$.title') FROM results WHERE fetch = ?"
    stored = ledger.db.execute(query, (fetch,)).fetchone()
    return bool(stored) and json.loads(stored[0]) == [item.get("final_url"), item.get("title")]


def where_last_ok(ledger: Ledger, fetches: Sequence[int]) -> dict[int, str]:
    """Returns the final URL of each of these fetches whose last conclusive result was ok."""
    query, ends = "SELECT fetch, item, known FROM results WHERE fetch IN ({})", {}
    for fetch, item, known in select_in(ledger.db, query, fetches):
        row = json.loads(item)
        row = row if is_conclusive(row) else parse_previous(known).as_row()
        if row["outcome"] == "ok" and isinstance(row.get("final_url"), str):
            ends[fetch] = row["final_url"]
    return ends


def would_break(ledger: Ledger, fetch: int, item: Row, evidence: Row, may_expect: bool) -> bool:
    """Returns True if this result fails a line that was ok in its last conclusive run."""
    lines = expected_by_lines(ledger, [fetch])[fetch] if may_expect else []
    url = str(item.get("url"))
    if is_ok_for(item, evidence, url, lines):
        return False
    before = previous_result(ledger, fetch)
    return bool(before.outcome) and is_ok_for(before.as_row(), before.evidence or {}, url, lines)


def keep_young_results(
    ledger: Ledger,
    fetches: Sequence[int],
    max_age: float,
    is_still_good: Callable[[int, Row, Row], bool],
) -> set[int]:
    """Makes ok results younger than `max_age` part of this run, and returns their fetch ids.

    This is REFETCH_AFTER. A result is kept only if `is_still_good` returns True for its fetch, item
    and notes.
    """
    state, now = ledger.state, time.time()
    oldest, newest = iso_time(int(max(now - max_age, 0))), iso_time(int(now))
    expected = expected_by_lines(ledger, fetches) if expectations_of(state).has_any else {}
    query = (
        "SELECT fetch, key, item, notes FROM results JOIN fetches ON id = fetch"
        f" WHERE state = 1 AND results.session >= {state.fingerprint_since:d} AND fetch IN ({{}})"
    )
    kept = []
    for fetch, key, stored_item, stored_notes in select_in(ledger.db, query, fetches):
        item, notes = json.loads(stored_item), json.loads(stored_notes or "{}")
        if (
            oldest < str(item.get("checked_at")) <= newest
            and is_ok_for(item, notes, url_in(key), expected.get(fetch, ()))
            and is_still_good(fetch, item, notes)
        ):
            kept.append(fetch)
    ledger.db.executemany(
        "UPDATE results SET session = ?, refusals = 0, known = ? WHERE fetch = ?",
        [(state.session, known, fetch) for fetch, known in last_known(ledger, kept).items()],
    )
    return set(kept)


def is_ok_for(item: Row, notes: Row, url: str, lines: Sequence[Expected]) -> bool:
    """Returns True if a stored result is `ok` for lines that expect these things."""
    if "outcome" not in item:
        return False
    changes: list[dict[str, Any]] = [judge(item, url, line, evidence_in(notes)) for line in lines]
    return all((item | change)["outcome"] == "ok" for change in changes or [{}])


def expected_by_lines(ledger: Ledger, fetches: Sequence[int]) -> dict[int, list[Expected]]:
    """Returns, for each fetch, what each of its lines expects."""
    sources, expected = expectations_of(ledger.state), defaultdict(list)
    query = (
        "SELECT DISTINCT fetch, cells, depth FROM lines JOIN fetches ON fetches.id = fetch"
        " WHERE fetch IN ({})"
    )
    for fetch, cells, depth in select_in(ledger.db, query, fetches):
        expected[fetch].append(sources.of_line(json.loads(cells or "[]"), is_listed=not depth))
    return expected
