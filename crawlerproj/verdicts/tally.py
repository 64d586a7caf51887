"""Counts of rows, and whether they reach FAIL_ON."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from crawlerproj.verdicts.changes import is_refused
from crawlerproj.verdicts.line import Standing
from crawlerproj.verdicts.verdict import verdict_of

SEVERAL_RUNS = 3

# A row with one of these errors neither used the network nor shows that it works.
_NEVER_SENT = ("invalid_url", "unsupported_scheme", "excluded", "blocked", "deadline", "cancelled")
_NOT_CONNECTED = ("dns", "connect", "host_down", "offline")
_BEFORE_CONNECTING = re.compile("while (connecting|looking up)")
_NOT_MEANT_TO_BE_CHECKED = ("excluded", "unsupported_scheme", "dry_run")


@dataclass(slots=True)
class Tally:
    """Counts each row that it is given, by outcome, verdict, change and standing for FAIL_ON."""

    counts: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    alerts: Counter[str] = field(default_factory=Counter)  # by `Alert.kind`
    dropped: int = 0
    long_unchecked: int = 0  # rows with no conclusive result in SEVERAL_RUNS or more
    has_connected: bool = False
    has_failed_to_connect: bool = False
    # Failures, of rows and of links' anchors, by how they count for FAIL_ON.
    due: int = 0
    due_and_dead: int = 0
    newly_failing: int = 0
    waiting: int = 0  # for FAIL_AFTER

    def count(
        self, row: dict[str, Any], standing: Standing | None = None, unchecked_runs: int = 0
    ) -> None:
        """With no `standing`, a failure is taken to have no history."""
        outcome, error, verdict = row["outcome"], row["error"], verdict_of(row)
        self.counts[str(outcome), error and str(error)] += 1
        self.verdicts[verdict] += 1
        if change := row.get("change"):
            self.changes[change] += 1
        if outcome == "failed":
            standing = standing or Standing(is_due=True, is_new=not is_refused(row))
            self.count_failure(standing, is_dead=verdict == "dead")
        if is_long_unchecked(row, unchecked_runs):
            self.long_unchecked += 1
        if not self.has_connected:
            self._note_network(row)

    def count_failure(self, standing: Standing, is_dead: bool = False) -> None:
        if not standing.is_due:
            self.waiting += 1
            return
        self.due += 1
        self.due_and_dead += is_dead
        self.newly_failing += standing.is_new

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
    def never_connected(self) -> bool:
        return self.has_failed_to_connect and not self.has_connected

    def of(self, outcome: str) -> int:
        return sum(count for (kind, _), count in self.counts.items() if kind == outcome)

    def _note_network(self, row: dict[str, Any]) -> None:
        error = row["error"]
        is_silence = error == "timeout" and _BEFORE_CONNECTING.search(str(row.get("detail")))
        if row.get("status") is None and (error in _NOT_CONNECTED or is_silence):
            self.has_failed_to_connect = True
        elif row.get("status") is not None or error not in _NEVER_SENT:
            self.has_connected = True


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
    if fail_on == "never":
        return False
    if tally.is_all_skipped:
        return True
    if tally.waiting and tally.never_connected and set(tally.changes) == {"new"}:
        return True  # a first run with no network must not wait for FAIL_AFTER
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
