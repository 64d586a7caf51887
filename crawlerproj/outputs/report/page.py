"""Gathers what the report shows from a stream of rows, and renders it."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from crawlerproj import __version__
from crawlerproj.items import BrokenLink, Row
from crawlerproj.outputs.atomic import replacing
from crawlerproj.outputs.incidents import Group
from crawlerproj.outputs.report.figures import Hosts, Latencies, Timeline
from crawlerproj.outputs.report.samples import Budget, RowList, bytes_on_page
from crawlerproj.outputs.summary import CHANGES, GroupReader, Summary
from crawlerproj.outputs.wording import advice_for, cause_of, clip, counted, duration_text, host_of
from crawlerproj.verdicts.changes import PreviousResult, has_same_title, leads_the_same_way
from crawlerproj.verdicts.line import RowFacts
from crawlerproj.verdicts.tally import is_long_unchecked
from crawlerproj.verdicts.verdict import VERDICTS

_MOST_CAUSES = 6  # This holds for skipped rows, and again for unfinished ones.
_HOSTS_SHOWN = 10
_NO_SITE = ("invalid_url", "unsupported_scheme")
_SOURCES_SHOWN = 200
_ROWS_IN_A_GROUP = 1000
_BYTES_OF_GROUPS = 700_000


@dataclass
class DeadTarget:
    url: str
    problem: str
    sources: list[tuple[str, str]] = field(default_factory=list)
    total: int = 0


class Report:
    """Takes every row, then the incidents and the broken links, and then writes the page."""

    def __init__(self, own_columns: Sequence[str] = (), run_began_at: float = 0) -> None:
        self._own_columns = own_columns
        # These budgets, and those of the incidents and the links, keep the page under 2 MB.
        self.broke, self.fixed = self._sample(130_000), self._sample(70_000)
        self.changed, self.redirects = self._sample(70_000), self._sample(130_000)
        self.remarked, self.unchecked = self._sample(40_000), self._sample(40_000)
        self.not_asked: dict[str, dict[str, RowList]] = {"skipped": {}, "unfinished": {}}
        self.groups: dict[str, list[tuple[Group, RowList]]] = {}  # The key is their kind.
        self.advice: dict[str, str] = {}  # The key is the cause of skipped or unfinished rows.
        self._sites: set[str] = set()  # These are the first two hosts of the list.
        self._targets: list[DeadTarget] = []
        self._target_count = 0
        self._hosts, self._latencies = Hosts(), Latencies()
        self._timeline = Timeline(since=int(run_began_at))

    def add(self, row: Row, facts: RowFacts) -> None:
        outcome = row["outcome"]
        if len(self._sites) < 2 and not row.get("depth") and row["error"] not in _NO_SITE:
            self._sites.add(host_of(row["url"]).removeprefix("www."))
        if is_long_unchecked(row, facts.unchecked_runs):
            self.unchecked.add(row, row["detail"], f"{facts.unchecked_runs} runs or more")
        if outcome in ("skipped", "unfinished"):
            self._add_not_asked(row)
        elif outcome in ("ok", "failed"):
            self._add_figures(row, facts.refusals)
            self._add_answered(row, facts)

    def add_groups(self, groups: list[Group], read: GroupReader) -> None:
        # The small groups choose first, and each may take an even share of the bytes that are left.
        left, samples = _BYTES_OF_GROUPS, {}
        for index, group in enumerate(sorted(groups, key=lambda group: group.rows)):
            share = left // (len(groups) - index)
            budget = Budget(share)
            sample = samples[group] = RowList(budget, self._own_columns, _ROWS_IN_A_GROUP)
            for row, facts in read(group, _ROWS_IN_A_GROUP):
                if not sample.has_room:
                    break
                note = (group.kind not in VERDICTS and _alert_text(facts)) or row["detail"]
                sample.add(row, note, clip(row.get("failing_since"))[:10])
            sample.total = group.rows
            left -= share - max(budget.left, 0)
        for group in groups:
            self.groups.setdefault(group.kind, []).append((group, samples[group]))

    def add_links(self, links: Iterable[BrokenLink]) -> None:
        budget = Budget(250_000)
        for url, group in groupby(links, key=lambda link: link.target):
            self._target_count += 1
            if not budget.spend(2 * bytes_on_page(clip(url))):
                continue
            target = DeadTarget(clip(url), "")
            self._targets.append(target)
            for link in group:
                target.total += 1
                target.problem = cause_of(link.error, link.status)
                source = clip(link.source), clip(link.text, 100)
                if target.total <= _SOURCES_SHOWN and budget.spend(bytes_on_page(*source)):
                    target.sources.append(source)

    def write(self, path: Path, summary: Summary, label: str) -> None:
        from jinja2 import Environment, PackageLoader

        environment = Environment(
            loader=PackageLoader(__package__, "."),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"n": "{:,}".format, "counted": counted}
        page = environment.get_template("page.html").render(
            report=self,
            title=clip(next(iter(self._sites)) if len(self._sites) == 1 else label, 100),
            label=clip(label, 100),
            changes=CHANGES,
            version=__version__,
            written=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
            summary=summary,
            took=None if summary.seconds is None else duration_text(summary.seconds),
            tally=summary.tally,
            targets=sorted(self._targets, key=lambda target: -target.total),
            target_count=self._target_count,
            slowest=self._hosts.slowest(_HOSTS_SHOWN),
            throttled=self._hosts.throttled(_HOSTS_SHOWN),
            latencies=self._latencies.bars(),
            timeline=self._timeline.bars(),
            step=self._timeline.step,
        )
        self._hosts.close()
        with replacing(path) as file:
            file.write(page.encode(errors="backslashreplace"))

    def _sample(self, budget: int) -> RowList:
        return RowList(Budget(budget), self._own_columns)

    def _add_not_asked(self, row: Row) -> None:
        samples, cause = self.not_asked[row["outcome"]], cause_of(row["error"], None)
        if cause not in samples and len(samples) >= _MOST_CAUSES:
            cause = "Other"
        if cause not in samples:
            samples[cause] = self._sample(50_000 // (1 + len(samples)))
            self.advice[cause] = advice_for(cause != "Other" and row["error"], None)
        samples[cause].add(row, row["detail"])

    def _add_figures(self, row: Row, refusals: int) -> None:
        elapsed = row["elapsed_ms"] if row["status"] and type(row["elapsed_ms"]) is int else None
        if elapsed is not None:
            self._latencies.add(elapsed)
        is_throttled = row["error"] == "throttled"
        if elapsed is not None or refusals or is_throttled:
            host = host_of(row["final_url"] or row["url"])
            self._hosts.add(host, elapsed, refusals, is_throttled)
        if type(row["attempts"]) is int and row["attempts"]:
            requests = row["attempts"] + (row["redirects"] if type(row["redirects"]) is int else 0)
            self._timeline.add(str(row["checked_at"]), requests, row["outcome"] == "failed")

    def _add_answered(self, row: Row, facts: RowFacts) -> None:
        change = row.get("change")
        if change == "broke":
            self.broke.add(row, row["detail"], _was(row, facts.before))
        elif change == "fixed":
            self.fixed.add(row, row["detail"] or row["title"], _was(row, facts.before))
        elif change == "changed":
            self.changed.add(row, _alert_text(facts))
        if row["outcome"] == "ok" and row["detail"]:
            self.remarked.add(row, row["detail"])
        if row["redirects"] and isinstance(chain := row["redirect_chain"], list):
            statuses = " → ".join(str(hop.get("status")) for hop in chain if isinstance(hop, dict))
            self.redirects.add(row, row["final_url"], statuses)


def _alert_text(facts: RowFacts) -> str:
    return "\n".join(facts.alert.details).replace(" -> ", " → ") if facts.alert else ""


def _was(row: Row, before: PreviousResult) -> str:
    """Returns the last known status or cause, with its target and title if they differ now."""
    if before.outcome is None:
        return "not checked"
    parts = [] if before.status is None else [str(before.status)]
    if before.error and before.error != "http":
        parts.append(cause_of(before.error, None))
    if before.first_status != before.status and not leads_the_same_way(row, before):
        parts.append(f"after a {before.first_status} to {clip(before.final_url, 200)}")
    if before.title and not has_same_title(row, before):
        parts.append(f"“{before.title}”")
    return " · ".join(parts)
