"""Looks at every row of a run, and gathers what the summary and the report say."""

from collections.abc import Iterator

from crawlerproj.items import BrokenLink, Row
from crawlerproj.ledger.links import anchor_failures, broken_links
from crawlerproj.ledger.rows import Rows
from crawlerproj.ledger.store import Ledger
from crawlerproj.outputs.incidents import MOST_NAMED, Group, Incidents
from crawlerproj.outputs.report.page import Report
from crawlerproj.outputs.summary import OLD_NAMED, Findings, incident_lines
from crawlerproj.verdicts.line import RowFacts
from crawlerproj.verdicts.tally import Tally


class Review:
    """Pass `add` to `rows.in_batches`, and call `finish` after the last batch."""

    def __init__(self, ledger: Ledger, rows: Rows, fail_on: str, has_report: bool) -> None:
        self._ledger, self._rows, self._fail_on = ledger, rows, fail_on
        self._incidents = Incidents()
        self.tally = Tally()
        self.findings = Findings(fail_after=rows.rules.fail_after)
        own_columns = [*ledger.state.pipeline_columns, *rows.input_columns]
        self.report = Report(own_columns, ledger.state.run_began_at) if has_report else None

    def add(self, alike: list[Row]) -> None:
        """Takes one row, or several unanswered ones that share their facts."""
        row, facts = alike[0], self._rows.facts
        if self.report:
            for one in alike:
                self.report.add(one, facts)
        if len(alike) > 1:
            self.tally.count_unanswered(row, facts.unchecked_runs, len(alike))
            return
        self.tally.count(row, facts.failure_state, facts.unchecked_runs)
        if row["outcome"] == "failed":
            self._incidents.add_failure(row, facts)
        if facts.alert:
            self.tally.alerts[facts.alert.kind] += 1
            if facts.alert.kind != "changed" or self._fail_on == "changed":
                self._incidents.add_alert(row, facts)

    def finish(self) -> None:
        incidents, has_history = self._incidents, self.tally.has_history
        self.tally.dropped = self._rows.dropped
        incidents.group()
        wants_news = self._fail_on in ("new", "changed")
        self.findings.incident_lines = incident_lines(
            incidents.groups(new_first=wants_news),
            self._read_group,
            has_history,
            is_alert=wants_news or has_history,
        )
        if self._rows.rules.counts_missing_anchors:
            self._count_missing_anchors()
        if self.report:
            self.report.add_groups(incidents.groups(), self._read_group)
        if self.report and "depth" in self._rows.columns:
            self.report.add_links(broken_links(self._ledger))
        incidents.close()

    def _count_missing_anchors(self) -> None:
        new: list[BrokenLink] = []
        old: list[BrokenLink] = []
        for link, failure_state in anchor_failures(self._ledger, self.findings.fail_after):
            self.tally.count_failure(failure_state)
            self.findings.anchor_count += 1
            named, most = (new, MOST_NAMED) if failure_state.is_new else (old, OLD_NAMED)
            if len(named) < most:
                named.append(link)
        self.findings.anchors = new + old

    def _read_group(self, group: Group, most: int) -> Iterator[tuple[Row, RowFacts]]:
        """Yields one row at a time, since a row may hold a whole page."""
        for line in self._incidents.lines_of(group, most):
            for row in self._rows.of_lines([line]):
                yield row, self._rows.facts
