"""Groups the rows that need attention, for the summary and the report alike.

An incident is the rows of one host that have one cause. Where there are many incidents, the small
ones of each cause are merged into one group. There may be millions, so this is done on disk.
"""

import sqlite3
from typing import NamedTuple

from crawlerproj.items import Row
from crawlerproj.outputs.wording import CAUSES, advice_for, cause_of, host_of
from crawlerproj.verdicts.line import FailureState, RowFacts
from crawlerproj.verdicts.verdict import verdict_of

MOST_NAMED = 100  # Past this many incidents, groups are counted and no longer spelled out.

# A kind is the verdict of a failed row, or an `Alert.kind`. The most serious is first.
_KINDS = ("dead", "replaced", "barred", "alive", "unknown", "failed earlier", "changed")
_FEW = 10  # Up to this many incidents are never merged.
_IN_MEMORY = 2000
_MOST_CAUSES = 60
# For these, the host to name is the listed one, wherever it sent us.
_OF_THE_LISTED_HOST = frozenset(
    {
        "login_wall",
        "parked",
        "soft_404",
        "redirect_loop",
        "long_chain",
        "temporary_redirect",
        "unexpected_status",
        "unexpected_url",
    }
)
_NO_ANSWER = tuple(CAUSES[error] for error in ("dns", "connect", "tls", "timeout", "protocol"))
# URLs that were not tried, because their host was dead, belong to the incident that showed it.
_MERGE_HOST_DOWN = """
WITH shown AS MATERIALIZED (
    SELECT host, cause, max(rows) FROM (
        SELECT host, cause, count(*) AS rows FROM entries
        WHERE cause IN (?2, ?3, ?4, ?5, ?6) GROUP BY host, cause
    ) GROUP BY host
)
UPDATE entries SET cause = shown.cause FROM shown
WHERE entries.host = shown.host AND entries.cause = ?1
"""
_INCIDENTS = """
CREATE TABLE incidents AS
SELECT kind, cause, host, count(*) AS rows, sum(NOT is_old) AS new, sum(NOT is_due) AS waiting,
       min(line) AS first, 0 AS is_alone
FROM entries GROUP BY kind, cause, host
"""
_SET_APART = """
UPDATE incidents SET is_alone = 1 WHERE rowid IN (
    SELECT rowid FROM incidents WHERE rows >= ? ORDER BY new > 0 DESC, rows DESC, first LIMIT ?
)
"""
_GROUPS = """
SELECT kind, cause, min(host), count(*), sum(rows), sum(new), sum(new > 0), sum(waiting)
FROM incidents GROUP BY kind, cause, iif(is_alone, host, NULL)
ORDER BY {}, sum(waiting) = sum(rows), sum(rows) DESC, min(first)
"""
_LINES_OF_HOST = """
SELECT line FROM entries WHERE kind = ? AND cause = ? AND host = ? ORDER BY is_old, line LIMIT ?
"""
# Every host gets its first row before any gets a second.
_LINES_OF_MERGED = """
SELECT line FROM entries WHERE kind = ?1 AND cause = ?2 AND host IN (
    SELECT host FROM incidents WHERE kind = ?1 AND cause = ?2 AND NOT is_alone
    ORDER BY new > 0 DESC, first LIMIT ?3
)
ORDER BY is_old, row_number() OVER (PARTITION BY host ORDER BY is_old, line), line LIMIT ?3
"""


class Group(NamedTuple):
    """One incident, or the smaller incidents of one cause."""

    kind: str
    cause: str
    advice: str
    host: str  # It is set for a group with one host, unless its lines are no URLs.
    hosts: int
    rows: int
    new: int  # No summary has reported these rows yet.
    new_hosts: int  # This many hosts have such rows.
    waiting: int  # These rows have not yet lasted FAIL_AFTER runs.

    def status(self, has_history: bool) -> str:
        """Returns a label that says whether the rows are new. It is empty on a first run."""
        if self.new and has_history:
            return "new" if self.new == self.rows else f"{self.new:,} new"
        return "not counted yet" if self.waiting == self.rows else ""


class Incidents:
    """Groups rows on disk. Add the failures and alerts, call `group`, and then read the groups."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("PRAGMA journal_mode = OFF")
        self._db.execute("PRAGMA temp_store = FILE")
        self._db.execute("CREATE TABLE entries (kind, cause, host, is_old, line, is_due)")
        self._batch: list[tuple[int, str, str, bool, int, bool]] = []
        self._advice: dict[str, str] = {}  # The key is the cause.

    def add_failure(self, row: Row, facts: RowFacts) -> None:
        error, verdict = str(row["error"]), verdict_of(row)
        url = row["url"] if error in _OF_THE_LISTED_HOST else row["final_url"] or row["url"]
        host = "" if error == "invalid_url" else host_of(url)
        if error == "unexpected_status" and verdict == "dead":
            error = "http"
        self._add(verdict, error, row["status"], host, facts.id, facts.failure_state)

    def add_alert(self, row: Row, facts: RowFacts) -> None:
        assert facts.alert
        kind, failure_state = facts.alert.kind, FailureState(is_due=True, is_new=True)
        self._add(kind, kind, None, host_of(row["url"]), facts.id, failure_state)

    def group(self) -> None:
        db = self._db
        self._flush()
        db.execute("CREATE INDEX by_incident ON entries (kind, cause, host, is_old, line, is_due)")
        if CAUSES["host_down"] in self._advice:
            db.execute(_MERGE_HOST_DOWN, (CAUSES["host_down"], *_NO_ANSWER))
        db.execute(_INCIDENTS)
        total, large = db.execute("SELECT count(*), total(rows > 1) FROM incidents").fetchone()
        least_rows = 1 if total <= _FEW else 2
        db.execute(_SET_APART, (least_rows, MOST_NAMED if large <= MOST_NAMED else _FEW))

    def groups(self, new_first: bool = False) -> list[Group]:
        """Returns the groups: the most serious first, then the new, the due and the largest."""
        order = "sum(new) > 0 DESC, kind" if new_first else "kind, sum(new) > 0 DESC"
        return [
            Group(_KINDS[kind], cause, self._advice[cause], *counts)
            for kind, cause, *counts in self._db.execute(_GROUPS.format(order))
        ]

    def lines_of(self, group: Group, most: int) -> list[int]:
        """Returns the ids of the group's first lines, with the new ones before the others."""
        key = _KINDS.index(group.kind), group.cause
        if group.hosts == 1:
            found = self._db.execute(_LINES_OF_HOST, (*key, group.host, most))
        else:
            found = self._db.execute(_LINES_OF_MERGED, (*key, most))
        return [line for (line,) in found]

    def close(self) -> None:
        self._db.close()

    def _add(
        self,
        kind: str,
        error: str,
        status: object,
        host: str,
        line: int,
        failure_state: FailureState,
    ) -> None:
        cause = cause_of(error, status)
        if cause not in self._advice:
            if len(self._advice) >= _MOST_CAUSES and error not in _KINDS:
                cause, error = "Other", "other"
            self._advice[cause] = advice_for(error, status)
        is_due, is_new = failure_state
        self._batch.append((_KINDS.index(kind), cause, host, not is_new, line, is_due))
        if len(self._batch) >= _IN_MEMORY:
            self._flush()

    def _flush(self) -> None:
        self._db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", self._batch)
        self._batch = []
