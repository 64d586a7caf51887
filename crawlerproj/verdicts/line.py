"""Turns a URL's result into one line's row, and decides whether that row raises an alert.

`change` compares a result with the last known one. Alerts also compare it with what the last
summary knew (`PreviousResult.as_reported`), so a run that is killed or stopped loses none.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from crawlerproj.verdicts.changes import (
    NO_CONTENT,
    NO_HISTORY,
    PreviousResult,
    WatchedContent,
    answer_changes,
    compare,
    is_conclusive,
    is_refused,
    leads_the_same_way,
    remember,
    replacement_of,
    value_changes,
)
from crawlerproj.verdicts.evidence import Evidence, lacks_anchor, shows
from crawlerproj.verdicts.expectations import Expected, judge
from crawlerproj.verdicts.verdict import verdict_of

# Waiting for another run would tell nothing more about these, so FAIL_AFTER does not delay them.
_COUNT_AT_ONCE = ("soft_404", "parked", "cert_expiry")
_NEVER_REPORTED = "This was seen by a run that stopped before it could report it."


class FailureState(NamedTuple):
    """How a failure counts for FAIL_ON."""

    is_due: bool  # It has lasted FAIL_AFTER runs, or counts at once.
    is_new: bool  # It is due, and no summary has reported it yet.


NOT_DUE = FailureState(is_due=False, is_new=False)


class Alert(NamedTuple):
    """News about a row, other than that it fails now."""

    kind: Literal["replaced", "barred", "failed earlier", "changed"]
    details: Sequence[str] = ()


class RowFacts(NamedTuple):
    """What the summary and the report know of a row beside its columns."""

    id: int = 0  # This is its line's id in the ledger.
    refusals: int = 0  # This counts the answers of 429 or 503.
    before: PreviousResult = NO_HISTORY
    failure_state: FailureState = NOT_DUE
    unchecked_runs: int = 0  # These are runs in a row, this one included.
    alert: Alert | None = None


class _Streak(NamedTuple):
    """Runs in a row in which a line had one and the same failure."""

    runs: int
    verdict: str
    counts_at_once: bool = False

    @classmethod
    def of(cls, row: Mapping[str, Any], runs: int = 1) -> "_Streak":
        error = row.get("error")
        is_gone = error in ("http", "unexpected_status") and row.get("status") in (404, 410)
        return cls(runs, verdict_of(row), is_gone or error in _COUNT_AT_ONCE)


class LineJudge:
    """Judges the results of a URL, present and past, by what one line expects today."""

    __slots__ = ("_expected", "_url")

    def __init__(self, url: str, expected: Expected | None) -> None:
        self._url, self._expected = url, expected

    def judge(self, row: dict[str, Any], evidence: Evidence | None) -> None:
        if self._expected:
            row.update(judge(row, self._url, self._expected, evidence))

    def judge_and_compare(
        self,
        row: dict[str, Any],
        evidence: Evidence | None,
        before: PreviousResult,
        content: WatchedContent = NO_CONTENT,
        fail_after: int = 1,
    ) -> Alert | None:
        """Judges the row, fills in its columns of history, and returns its alert or None."""
        has_own_fault, was_conclusive = row["outcome"] == "failed", is_conclusive(row)
        now = remember(row, before, content=content) if before.outcome else NO_HISTORY
        self.judge(row, evidence)
        row["previous_status"] = before.status
        if was_conclusive and is_conclusive(row):
            was = self._judged(before)["outcome"] if self._expected else before.outcome
            row["change"] = compare(now, before, row["outcome"], was)
            if row["outcome"] == "failed":
                since = before.failing_since if has_own_fault else None
                if not has_own_fault and was == "failed" and leads_the_same_way(row, before):
                    since = before.steady_since
                row["failing_since"] = since or row.get("checked_at")
        change = row.get("change")
        alert = None if change in ("same", "broke") else _alert(now, before, change == "changed")
        if before.reported and (not alert or alert.kind == "changed"):
            return self._unreported_alert(row, now, before, fail_after) or alert
        return alert

    def failure_state(
        self, row: dict[str, Any], before: PreviousResult, fail_after: int
    ) -> FailureState:
        """Returns how a row that has been judged counts for FAIL_ON."""
        if row["outcome"] != "failed":
            return NOT_DUE
        if is_refused(row):
            lasted = 1 + before.refused_runs + sum(one.runs for one in self._streaks(before))
            return FailureState(is_due=lasted >= fail_after, is_new=False)
        reported = list(self._streaks(before.as_reported)) if before.reported else None
        return _failure_state(_Streak.of(row), list(self._streaks(before)), reported, fail_after)

    def _unreported_alert(
        self, row: dict[str, Any], now: PreviousResult, before: PreviousResult, fail_after: int
    ) -> Alert | None:
        """Returns the alert that a stopped run did not print, even if its cause has gone since."""
        reported = before.as_reported
        fails_now = row["outcome"] == "failed" and is_conclusive(row)
        had_counted = _has_counted(list(self._streaks(before)), fail_after)
        was_told = _has_counted(list(self._streaks(reported)), fail_after)
        if had_counted and not was_told and not fails_now:
            failure = self._judged(before)
            cause = failure["status"] if failure["error"] == "http" else failure["error"]
            return Alert("failed earlier", [f"It failed with {cause}. {_NEVER_REPORTED}"])
        if alert := _alert(now, reported, now.outcome == reported.outcome):
            return alert
        if alert := _alert(before, reported, before.outcome == reported.outcome):
            return alert._replace(details=[*alert.details, _NEVER_REPORTED])
        return None

    def _streaks(self, before: PreviousResult) -> Iterator[_Streak]:
        """Yields the line's failures since it was last ok, latest first."""
        for result in before.with_earlier():
            row = self._judged(result)
            if row["outcome"] != "failed":
                return
            yield _Streak.of(row, result.runs)

    def _judged(self, result: PreviousResult) -> dict[str, Any]:
        row, expected = result.as_row(), self._expected
        if not expected or not result.outcome:
            return row
        if expected.text and shows(result.evidence, expected.text) is None:
            expected = expected._replace(text="")  # No line asked for that text at the time.
        return row | judge(row, self._url, expected, result.evidence)


def anchor_failure_state(name: str, before: PreviousResult, fail_after: int) -> FailureState:
    """Returns how a missing anchor counts for FAIL_ON, given its page's history."""

    def streaks(history: PreviousResult) -> list[_Streak]:
        lacking = takewhile(lambda one: lacks_anchor(one.evidence, name), history.with_earlier())
        return [_Streak(result.runs, "alive") for result in lacking]

    reported = streaks(before.as_reported) if before.reported else None
    return _failure_state(_Streak(1, "alive"), streaks(before), reported, fail_after)


def _alert(now: PreviousResult, before: PreviousResult, is_same_outcome: bool) -> Alert | None:
    if not before.outcome:
        return None
    if now.is_barred and not before.is_barred:
        return Alert("barred")
    if how := replacement_of(before, now.page):
        return Alert("replaced", [how, *answer_changes(now, before)])
    # A value that changed while the page was down is news too, though `change` says "fixed".
    changes = (answer_changes(now, before) if is_same_outcome else []) + value_changes(now, before)
    return Alert("changed", changes) if changes else None


def _failure_state(
    now: _Streak, earlier: list[_Streak], reported: list[_Streak] | None, fail_after: int
) -> FailureState:
    """Returns how a failure counts. `reported` is `earlier` as of the last summary, or None."""
    is_due = now.counts_at_once or _runs_in([now, *earlier]) >= fail_after
    if _has_just_died(now, earlier, fail_after):
        return FailureState(is_due=True, is_new=True)
    is_news = not _has_counted(earlier, fail_after)
    if reported is not None:
        has_died = now.verdict == "dead" and bool(reported) and reported[0].verdict == "alive"
        is_news = is_news or has_died or not _has_counted(reported, fail_after)
    return FailureState(is_due, is_new=is_due and is_news)


def _has_just_died(now: _Streak, earlier: list[_Streak], fail_after: int) -> bool:
    """Returns True if a page that failed a check while alive now counts as dead.

    That raises a second alert.
    """
    dead = list(takewhile(lambda streak: streak.verdict == "dead", earlier))
    was_alive = len(earlier) > len(dead) and earlier[len(dead)].verdict == "alive"
    if now.verdict != "dead" or not was_alive:
        return False
    return _has_counted([now, *dead], fail_after) and not _has_counted(dead, fail_after)


def _has_counted(streaks: Sequence[_Streak], fail_after: int) -> bool:
    return _runs_in(streaks) >= fail_after or any(streak.counts_at_once for streak in streaks)


def _runs_in(streaks: Iterable[_Streak]) -> int:
    return sum(streak.runs for streak in streaks)
