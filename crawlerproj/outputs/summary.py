"""Holds how a run ended, and writes the summary of it that is printed and that cron mails."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from crawlerproj.items import BrokenLink, Row
from crawlerproj.model.outcomes import OUTCOMES
from crawlerproj.model.sightings import Cause
from crawlerproj.outputs.incidents import MOST_NAMED, Group
from crawlerproj.outputs.wording import clip, counted, duration_text
from crawlerproj.verdicts.line import RowFacts
from crawlerproj.verdicts.tally import SEVERAL_RUNS, Tally
from crawlerproj.verdicts.verdict import VERDICTS

# A command sets this if it prints the summary, and then calls `Summary.on_delivered` itself.
PRINTS_SUMMARY = "CRAWLERPROJ_PRINTS_SUMMARY"
CHANGES = ("broke", "replaced", "fixed", "changed", "new")
OLD_NAMED = 5  # This many groups or anchors that were reported before are named.

# A `GroupReader` returns the first rows of a group, up to the given number.
GroupReader = Callable[[Group, int], Iterable[tuple[Row, RowFacts]]]

_FEW_URLS = 3
_URLS_IN_AN_ALERT = 300  # An alert's new incidents share these.
_OLD_COUNTED = 25  # This many old groups get at least a line.
_LONGEST_URL = 500
_OUR_TROUBLES = {
    Cause.RESOLVER: "This machine's name resolver does not answer; check the network and DNS.",
    Cause.NO_ROUTE: "This machine has no route to those addresses; check the network and IPv6.",
    Cause.PROXY: "The proxy is down or refuses; check its address, login and rules.",
    Cause.NETWORK: "Many hosts failed alike; check the network and firewall of this machine.",
    Cause.CERTIFICATES: (
        "No host's certificate was accepted; check this machine's clock, and whether a firewall"
        " inspects TLS. If one does, add its root to the system's store or to SSL_CERT_FILE."
    ),
}
_ADVICE_FOR_SKIPPED = {
    "robots": "robots.txt disallows them; if the site is yours, -s ROBOTSTXT_OBEY=0 checks them.",
    "blocked": "The network rules bar them; see BLOCKED_NETWORKS and ALLOW_PRIVATE_REDIRECTS.",
    "excluded": "They are excluded; narrow exclude or exclude_file, or see your middlewares.",
    "unsupported_scheme": "They are not http or https; in a table, -a column= chooses the URLs.",
}


@dataclass
class Findings:
    """The failures and alerts that the summary names."""

    incident_lines: list[str] = field(default_factory=list)
    # Only the check missing_anchor gives these.
    anchors: list[BrokenLink] = field(default_factory=list)
    anchor_count: int = 0
    fail_after: int = 1


@dataclass
class Summary:
    code: int = 0
    reason: str | None = None
    tally: Tally | None = None
    seconds: float | None = None
    is_complete: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # Even a quiet run prints these.
    findings: Findings = field(default_factory=Findings)
    report_path: str | None = None
    on_delivered: Callable[[], None] = lambda: None  # It marks the alerts as reported.

    def lines(self) -> list[str]:
        if self.tally is None:
            return []
        took = "" if self.seconds is None else f" in {duration_text(self.seconds)}"
        lines = [counted(self.tally.rows, "row") + took, *_count_lines(self.tally)]
        lines += self.findings.incident_lines
        lines += _anchor_lines(self.findings)
        lines += self.remarks()
        if self.report_path:
            lines.append(f"Report: {self.report_path}")
        return lines

    def remarks(self) -> list[str]:
        """Returns sentences on what the counts do not tell. The report shows these too."""
        tally, remarks = self.tally or Tally(), []
        if tally.waiting:
            remarks.append(
                "Failures that do not count yet, as they have not lasted"
                f" FAIL_AFTER={self.findings.fail_after} runs: {tally.waiting:,}."
            )
        if tally.long_unchecked:
            remarks.append(
                f"URLs unchecked for {SEVERAL_RUNS} runs or more: {tally.long_unchecked:,}."
            )
        remarks += [
            f"{counted(count, 'failure')} may not be the URLs' own, so the verdict is unknown."
            f" {_OUR_TROUBLES[Cause(cause)]}"
            for cause, count in tally.our_causes.most_common()
        ]
        if tally.is_all_skipped and not tally.counts["skipped", "dry_run"]:
            remarks += [
                f"{counted(count, 'URL')} skipped. {_ADVICE_FOR_SKIPPED[error]}"
                for (_, error), count in tally.counts.most_common()
                if error in _ADVICE_FOR_SKIPPED
            ]
        if tally.dropped:
            remarks.append(f"{tally.dropped:,} more dropped by a pipeline.")
        return remarks + self.notes


def _count_lines(tally: Tally) -> list[str]:
    lines, width = [], len(f"{tally.rows:,}")
    for outcome in dict.fromkeys([*OUTCOMES, *(kind for kind, _ in tally.counts)]):
        causes = ", ".join(
            f"{error} {count:,}"
            for (kind, error), count in tally.counts.most_common()
            if kind == outcome and error
        )
        if count := tally.of(outcome):
            lines.append(f"  {outcome:<10} {count:>{width},}  {causes}".rstrip())
    verdicts = ", ".join(f"{tally.verdicts[name]:,} {name}" for name in VERDICTS)
    lines.append(f"Verdicts: {verdicts}.")
    changes = [f"{tally.changes[name]:,} {name}" for name in CHANGES if tally.changes[name]]
    if changes and tally.has_history:
        lines.append(f"Since the last run: {', '.join(changes)}.")
    return lines


def incident_lines(
    groups: list[Group], read: GroupReader, has_history: bool, is_alert: bool
) -> list[str]:
    """Returns the lines that name every new incident, and some of the old ones.

    `is_alert` says that someone waits to hear of each new row, and not only of each incident.
    """
    if not groups:
        return []
    if all(group.hosts == 1 for group in groups):
        lines = [f"{counted(len(groups), 'incident')}:"]
    else:
        lines = [f"{counted(sum(group.rows for group in groups), 'row')} to look at, by cause:"]
    new_incidents = sum(group.new_hosts for group in groups)
    urls_each = max(_URLS_IN_AN_ALERT // (new_incidents or 1), _FEW_URLS) if is_alert else _FEW_URLS
    old_groups = rows_left_out = 0
    for group in groups:
        old_groups += not group.new
        if group.new:
            most = urls_each * group.new_hosts if new_incidents <= MOST_NAMED else _FEW_URLS
            lines += _group_lines(group, read, min(most, group.new), has_history)
        elif old_groups <= _OLD_COUNTED:
            most = _FEW_URLS if old_groups <= OLD_NAMED else 0
            lines += _group_lines(group, read, most, has_history)
        else:
            rows_left_out += group.rows
    if rows_left_out:
        lines.append(f"  and {counted(rows_left_out, 'more row')}, none of them new")
    return lines


def _group_lines(group: Group, read: GroupReader, most: int, has_history: bool) -> Iterator[str]:
    is_merged, is_failure = group.hosts > 1, group.kind in VERDICTS
    size = counted(group.rows, "row") + (f" on {group.hosts:,} hosts" if is_merged else "")
    facts = filter(None, [size, group.kind if is_failure else "", group.status(has_history)])
    host = f"{group.host}: " if group.host and not is_merged else ""
    yield f"  {host}{group.cause} ({', '.join(facts)})"
    for number, (row, row_facts) in enumerate(read(group, most)):
        details: Iterable[str] = ()
        if not is_failure and row_facts.alert:
            details = row_facts.alert.details
        elif row["detail"] and row["error"] != "http" and (not number or group.kind == "alive"):
            details = [row["detail"]]
        yield from _row_lines(row, details)
    if group.new > most:
        yield f"    and {group.new - most:,} more"


def _row_lines(row: Row, details: Iterable[str]) -> list[str]:
    first = clip(row["url"], _LONGEST_URL)
    if row["error"] == "invalid_url" and row["line"]:
        first = f"line {row['line']}: {first}"
    if row["redirects"] and row["error"] != "unexpected_url":
        first += f" -> {clip(row['final_url'], _LONGEST_URL)}"
    lines = [f"    {first}", *(f"      {clip(detail, _LONGEST_URL)}" for detail in details)]
    if page := row.get("found_on"):
        others = row["inlinks"] - 1 if isinstance(row.get("inlinks"), int) else 0
        more = f" and {counted(others, 'other page')}" if others > 0 else ""
        lines.append(f"      linked from {clip(page, _LONGEST_URL)}{more}")
    return lines


def _anchor_lines(findings: Findings) -> list[str]:
    if not findings.anchors:
        return []
    lines = [f"{counted(findings.anchor_count, 'missing anchor')}:"]
    for link in findings.anchors:
        lines.append(f"    {clip(link.target, _LONGEST_URL)}")
        lines.append(f"      linked from {clip(link.source, _LONGEST_URL)}")
    if more := findings.anchor_count - len(findings.anchors):
        lines.append(f"  and {more:,} more")
    return lines
