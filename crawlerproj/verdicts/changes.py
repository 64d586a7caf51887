"""Keeps a URL's history, and compares its new result with the last known one."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from zlib import crc32

from crawlerproj.model.sightings import OUR_CAUSES
from crawlerproj.verdicts.evidence import Evidence
from crawlerproj.verdicts.replacement import PageFingerprint, how_replaced, is_restored
from crawlerproj.verdicts.verdict import UNPROVEN, verdict_of

_TITLE_KEPT = 100
_VALUE_KEPT = 2000  # This many characters of a watched value are kept, to show what it was.
_VALUE_SHOWN, _CONTEXT_SHOWN = 200, 60
# These errors mean that the host refused the crawler, and say nothing about the URL.
_REFUSALS = ("throttled", "bot_wall")


class WatchedContent(NamedTuple):
    """What `change` compares beside status, URL and title: the fingerprint and some columns."""

    page: list[Any] | None = None  # It holds a `PageFingerprint`.
    watched: Mapping[str, str] = {}  # This has each column's definition, such as its selector.


NO_CONTENT = WatchedContent()


class PreviousResult(NamedTuple):
    """A URL's last conclusive result, as far as comparisons need it. It is stored as a list."""

    outcome: str | None = None  # None while no run has had a conclusive result
    error: str | None = None
    status: int | None = None
    first_status: int | None = None
    final_url: str | None = None
    title_crc: int = 0
    failing_since: str | None = None
    # First status, target and evidence have been the same since then.
    steady_since: str | None = None
    # Ledger format 1 stored none of the following.
    title: str | None = None  # Only its beginning is kept.
    runs: int = 1  # This many conclusive runs in a row had this result.
    unchecked_runs: int = 0  # This many runs have followed, none of them conclusive.
    refused_runs: int = 0  # This many of those were throttled or met a bot wall.
    evidence: Evidence | None = None
    earlier: list[list[Any]] | None = None  # These other results came before it, latest first.
    # Ledger format 2 stored none of the following.
    alive_at: str | None = None
    is_barred: bool = False  # robots.txt has barred the URL since this result.
    # These three are of the last `ok` result, so they outlast failures.
    page: list[Any] | None = None  # It holds a `PageFingerprint`.
    displaced: list[Any] | None = None  # This is the fingerprint of the page that `page` replaced.
    # Each has checksums of definition and value, and the value's start.
    values: dict[str, list[Any]] | None = None
    # The history as the last summary knew it, if a run has stopped since without printing its own.
    reported: list[Any] | None = None

    @property
    def last_alive(self) -> str | None:
        """A time at which the URL was alive, and the latest one that is known."""
        return self.alive_at or (self.steady_since if self.outcome == "ok" else None)

    @property
    def as_reported(self) -> "PreviousResult":
        """The history as it was when the last summary was printed."""
        return PreviousResult(*self.reported) if self.reported else self

    def as_row(self) -> dict[str, Any]:
        """Returns enough of a row to judge an expectation by."""
        redirected = self.first_status != self.status
        return {
            "outcome": self.outcome,
            "error": self.error,
            "status": self.status,
            "final_url": self.final_url,
            "redirect_chain": [{"status": self.first_status}] if redirected else None,
        }

    def with_earlier(self) -> Iterator["PreviousResult"]:
        """Yields the conclusive results that are known, latest first."""
        if self.outcome:
            yield self
        for outcome, error, status, first, target, evidence, runs in self.earlier or ():
            yield PreviousResult(
                outcome, error, status, first, target, evidence=evidence, runs=runs
            )


NO_HISTORY = PreviousResult()


def first_hop(row: dict[str, Any]) -> dict[str, Any]:
    """Returns the status and URL of the row's first answer. A pipeline may have removed them."""
    chain = row.get("redirect_chain")
    if isinstance(chain, list) and chain and isinstance(chain[0], dict):
        return chain[0]
    return {"status": row.get("status"), "url": row.get("final_url")}


def is_refused(row: dict[str, Any]) -> bool:
    """Returns True if the host refused the crawler, or our own network failed."""
    return row.get("error") in _REFUSALS or row.get(UNPROVEN) in OUR_CAUSES


def is_conclusive(row: dict[str, Any]) -> bool:
    """Returns True if the row shows whether the URL works."""
    return row.get("outcome") in ("ok", "failed") and not is_refused(row)


def remember(
    row: dict[str, Any],
    before: PreviousResult,
    evidence: Evidence | None = None,
    keep: int = 0,
    content: WatchedContent = NO_CONTENT,
) -> PreviousResult:
    """Returns the history after one more run. It holds up to `keep` results beside the last."""
    if not is_conclusive(row):
        return before._replace(
            unchecked_runs=before.unchecked_runs + 1,
            refused_runs=before.refused_runs + is_refused(row),
            is_barred=before.is_barred or row.get("error") == "robots",
        )
    first, status, target = first_hop(row).get("status"), row.get("status"), row.get("final_url")
    failing_since = before.failing_since or row.get("checked_at")
    is_steady = (before.first_status, before.final_url, before.evidence) == (
        first,
        target,
        evidence,
    )
    deciding = [row["outcome"], row.get("error"), status, first, target, evidence]
    runs, earlier = 1, before.earlier or []
    if deciding == _deciding_fields(before):
        runs += before.runs
    elif before.outcome:
        earlier = [[*_deciding_fields(before), before.runs], *earlier]
    title, page, displaced, values = row.get("title"), before.page, before.displaced, before.values
    if row["outcome"] == "ok":
        page, values = content.page, _watched_values(row, content.watched)
        if is_back(before, page):
            displaced = None
        elif replacement_of(before, page):
            displaced = before.page
    return PreviousResult(
        row["outcome"],
        row.get("error"),
        status,
        first,
        target,
        title_crc=_crc(title),
        failing_since=failing_since if row["outcome"] == "failed" else None,
        steady_since=before.steady_since if is_steady and before.outcome else row.get("checked_at"),
        title=str(title)[:_TITLE_KEPT] if title else None,
        runs=runs,
        evidence=evidence,
        earlier=earlier[:keep] or None,
        alive_at=row.get("checked_at") if verdict_of(row) == "alive" else before.last_alive,
        page=page,
        displaced=displaced,
        values=values,
        reported=before.reported,
    )


def compare(now: PreviousResult, before: PreviousResult, outcome: str, was: str | None) -> str:
    """Returns `change`. `outcome` and `was` are the line's, after its expectations."""
    if before.outcome is None:
        return "new"
    if outcome == "ok" and replacement_of(before, now.page):
        return "replaced"
    if outcome != was:
        return "fixed" if outcome == "ok" else "broke"
    if outcome == "ok" and before.displaced and not now.displaced:
        return "fixed"
    return "changed" if answer_changes(now, before) or value_changes(now, before) else "same"


def replacement_of(before: PreviousResult, page: list[Any] | None) -> str | None:
    """Returns a sentence on how `page` has replaced the last good one, or None if it has not."""
    if not (before.page and page) or page == before.page or is_back(before, page):
        return None
    return how_replaced(PageFingerprint(*before.page), PageFingerprint(*page))


def is_back(before: PreviousResult, page: list[Any] | None) -> bool:
    """Returns True if `page` is the one that was there before a replacement."""
    if not (before.displaced and page) or page == before.page:
        return False
    return is_restored(PageFingerprint(*before.displaced), PageFingerprint(*page))


def answer_changes(now: PreviousResult, before: PreviousResult) -> list[str]:
    """Returns a line for each of status, target and title that differs, with both values."""
    lines = []
    if (before.first_status, before.status) != (now.first_status, now.status):
        lines.append(f"status: {_statuses(before)} -> {_statuses(now)}")
    if before.final_url != now.final_url:
        lines.append(f"final_url: {before.final_url} -> {now.final_url}")
    if before.title_crc != now.title_crc:
        lines.append(f"title: {_before_and_after(before.title, now.title, _TITLE_KEPT)}")
    return lines


def value_changes(now: PreviousResult, before: PreviousResult) -> list[str]:
    """Returns a line for each watched column with a new value and the same definition."""
    if not (now.values and before.values):
        return []
    return [
        f"{name}: {_before_and_after(old[2], text, _VALUE_KEPT)}"
        for name, (definition, checksum, text) in now.values.items()
        if (old := before.values.get(name)) and old[0] == definition and old[1] != checksum
    ]


def _watched_values(row: dict[str, Any], watched: Mapping[str, str]) -> dict[str, list[Any]] | None:
    values = {}
    for name, definition in watched.items():
        value = row.get(name)
        is_text = value is None or isinstance(value, str)
        text = value if is_text else json.dumps(value, ensure_ascii=False, sort_keys=True)
        values[name] = [_crc(definition), _crc(text), text and text[:_VALUE_KEPT]]
    return values or None


def _statuses(result: PreviousResult) -> str:
    is_direct = result.first_status == result.status
    return f"{result.status}" if is_direct else f"{result.status} after a {result.first_status}"


def _before_and_after(old: str | None, new: str | None, kept: int) -> str:
    """Returns both values. Long ones are shown from just before their first difference."""
    if old == new:
        return f"differs after its first {kept:,} characters"
    start = 0
    if old and new and max(len(old), len(new)) > _VALUE_SHOWN:
        differing = (
            at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]
        )
        start = max(next(differing, min(len(old), len(new))) - _CONTEXT_SHOWN, 0)
    return f"{_excerpt(old, start)} -> {_excerpt(new, start)}"


def _excerpt(text: str | None, start: int) -> str:
    if text is None:
        return "nothing"
    end = start + _VALUE_SHOWN
    return f'"{"…" * bool(start)}{" ".join(text[start:end].split())}{"…" * (len(text) > end)}"'


def leads_the_same_way(row: dict[str, Any], before: PreviousResult) -> bool:
    """Returns True if the first status and the final URL are the same as before."""
    way = first_hop(row).get("status"), row.get("final_url")
    return way == (before.first_status, before.final_url)


def has_same_title(row: dict[str, Any], before: PreviousResult) -> bool:
    return _crc(row.get("title")) == before.title_crc


def _deciding_fields(result: PreviousResult) -> list[Any]:
    """Returns the fields that decide whether a line fails."""
    return [*result[:5], result.evidence]


def _crc(value: object) -> int:
    return crc32(str(value).encode(errors="replace"))
