"""Counts rows, and decides whether their failures reach FAIL_ON."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from crawlerproj.model.sightings import OUR_CAUSES
from crawlerproj.verdicts.changes import is_refused
from crawlerproj.verdicts.line import FailureState
from crawlerproj.verdicts.verdict import UNPROVEN, verdict_of

SEVERAL_RUNS = 3

_NOT_MEANT_TO_BE_CHECKED = ("excluded", "unsupported_scheme", "dry_run")


@dataclass(slots=True)
class Tally:
    """Counts each row that it is given, by outcome, verdict, change and state for FAIL_ON."""

    counts: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    alerts: Counter[str] = field(default_factory=Counter)  # They are counted by `Alert.kind`.
    dropped: int = 0
    long_unchecked: int = 0  # These rows have had no conclusive result in SEVERAL_RUNS or more.
    # These are the causes of failures that prove nothing.
    our_causes: Counter[str] = field(default_factory=Counter)
    # Failures, of rows and of links' anchors, by how they count for FAIL_ON.
    due: int = 0
    due_and_dead: int = 0
    newly_failing: int = 0
    waiting: int = 0  # These rows have not yet lasted FAIL_AFTER runs.

    def count(
        self,
        row: dict[str, Any],
        failure_state: FailureState | None = None,
        unchecked_runs: int = 0,
    ) -> None:
        """Counts one row. With no `failure_state`, a failure is taken to have no history."""
        outcome, error, verdict = row["outcome"], row["error"], verdict_of(row)
        self.counts[str(outcome), error and str(error)] += 1
        self.verdicts[verdict] += 1
        if change := row.get("change"):
            self.changes[change] += 1
        if outcome == "failed":
            failure_state = failure_state or FailureState(is_due=True, is_new=not is_refused(row))
            self.count_failure(failure_state, is_dead=verdict == "dead")
            if (cause := row.get(UNPROVEN)) in OUR_CAUSES:
                self.our_causes[str(cause)] += 1
        if is_long_unchecked(row, unchecked_runs):
            self.long_unchecked += 1

    def count_unanswered(self, row: dict[str, Any], unchecked_runs: int, times: int) -> None:
        """Does what `times` calls of `count` would, for a row with no failure and no `change`."""
        self.counts[row["outcome"], row["error"]] += times
        self.verdicts[verdict_of(row)] += times
        self.long_unchecked += times * is_long_unchecked(row, unchecked_runs)

    def count_failure(self, failure_state: FailureState, is_dead: bool = False) -> None:
        if not failure_state.is_due:
            self.waiting += 1
            return
        self.due += 1
        self.due_and_dead += is_dead
        self.newly_failing += failure_state.is_new

    @property
    def rows(self) -> int:
        return self.counts.total()

    @property
    def has_history(self) -> bool:
        """False on a first run, where every row is new."""
        return self.changes.total() > self.changes["new"] or bool(self.alerts)

    @property
    def is_all_skipped(self) -> bool:
        """True if every URL was skipped. Lines that hold no URL do not count."""
        return 0 < self.of("skipped") == self.rows - self.counts["failed", "invalid_url"]

    @property
    def is_mostly_unchecked(self) -> bool:
        """True if trouble on our side has left most rows without a verdict."""
        return 2 * self.our_causes.total() > self.rows

    def of(self, outcome: str) -> int:
        return sum(count for (kind, _), count in self.counts.items() if kind == outcome)


def is_long_unchecked(row: dict[str, Any], unchecked_runs: int) -> bool:
    return unchecked_runs >= SEVERAL_RUNS and row["error"] not in _NOT_MEANT_TO_BE_CHECKED


def parse_fail_on(value: object) -> str:
    text = str(value).strip().lower().replace(" ", "")
    share = re.fullmatch(r"(\d+(?:\.\d+)?)%", text)
    if text in ("all", "never", "any", "new", "changed", "dead") or re.fullmatch(r"[1-9]\d*", text):
        return text
    if share and 0 < float(share[1]) <= 100:
        return text
    raise ValueError(
        "all, never, any, new, changed, dead, a count such as 10 or a share such as 5%"
    )


def reaches(fail_on: str, tally: Tally) -> bool:
    """Returns True if the rows make the run exit 3 under this value of FAIL_ON."""
    if fail_on == "never":
        return False
    if tally.is_all_skipped or tally.is_mostly_unchecked:
        return True
    match fail_on:
        case "all":
            return tally.rows > 0 and not tally.of("ok") and not tally.waiting
        case "any":
            return tally.due > 0
        case "new":
            return tally.newly_failing > 0 or tally.alerts.total() > tally.alerts["changed"]
        case "changed":
            return tally.newly_failing > 0 or tally.alerts.total() > 0
        case "dead":
            return tally.due_and_dead > 0
    if fail_on.endswith("%"):
        return tally.due > 0 and 100 * tally.due >= float(fail_on[:-1]) * tally.rows
    return tally.due >= int(fail_on)
