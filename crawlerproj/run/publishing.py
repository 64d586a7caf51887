"""Writes the files of a run from its ledger: feeds, broken links and the report."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from scrapy import Spider
from scrapy.crawler import Crawler

from crawlerproj.inputs.folders import check_not_input, input_files
from crawlerproj.items import BrokenLink, Row
from crawlerproj.ledger.links import broken_links
from crawlerproj.ledger.rows import LastOkRows, Rows, feed_rows, selected
from crawlerproj.ledger.store import Ledger
from crawlerproj.model.caller import CALLER_SETTING
from crawlerproj.model.exits import RunError, UsageError
from crawlerproj.outputs.atomic import check_writable, replacing
from crawlerproj.outputs.escaping import as_cell
from crawlerproj.outputs.feeds import Feed, feeds_from
from crawlerproj.outputs.report.page import Report
from crawlerproj.outputs.stdout import StandardOutput
from crawlerproj.outputs.summary import Findings
from crawlerproj.run.review import Review
from crawlerproj.verdicts.tally import Tally

_FILES = ("LINKS_FILE", "REPORT_FILE", "METRICS_FILE")


class Publisher:
    """Writes a run's files. Making one checks them all, so bad use shows before any request."""

    def __init__(self, crawler: Crawler, spider: Spider, source: str | None = None) -> None:
        self._settings = settings = crawler.settings
        caller = settings[CALLER_SETTING]
        self.output = StandardOutput(caller.rows_descriptor) if caller else StandardOutput()
        feeds = feeds_from(crawler, spider, self.output)
        self.stream = next((feed for feed in feeds if feed.is_stream), None)
        self.files = [feed for feed in feeds if not feed.is_stream]
        self.errors: list[RunError] = []
        self.report: Report | None = None
        self.findings = Findings()
        paths = [feed.path for feed in self.files if feed.path]
        for name in _FILES:
            if settings[name]:
                paths.append(Path(settings[name]))
                check_writable(paths[-1], name)
        _check_distinct(paths)
        if source:
            inputs = input_files(source)
            batches = [path for feed in self.files for path in feed.batches_named_like(inputs)]
            check_not_input(paths + batches, source)

    async def publish(self, ledger: Ledger, remember: Callable[[], None]) -> Tally:
        """Writes the files and returns the counts. A file that fails stays as it was."""
        rows, settings = Rows(ledger), self._settings
        is_real = ledger.state.stopped_by != "dry_run"
        has_report = bool(settings["REPORT_FILE"]) and is_real
        review = Review(ledger, rows, settings["FAIL_ON"], has_report)
        self.report, self.findings = review.report, review.findings
        for_feeds = feed_rows(ledger) if self.files else rows
        try:
            for feed in list(self.files):
                with self._storing(feed):
                    feed.declare_types(for_feeds.types)
                    feed.begin(for_feeds.columns, ledger.state.appended, remember)
            needs_second_pass = isinstance(for_feeds, LastOkRows)
            for batch in rows.in_batches(review.add):
                if not needs_second_pass:
                    self._write(selected(batch, rows.rules.rows))
            for batch in for_feeds.in_batches() if needs_second_pass else ():
                self._write(batch)
            for feed in list(self.files):
                with self._storing(feed):
                    feed.end()
                    await feed.stored()
        finally:
            for feed in self.files:
                feed.discard()
        review.finish()
        if settings["LINKS_FILE"] and is_real:
            with self.writing("LINKS_FILE") as path:
                _write_links(path, broken_links(ledger))
        return review.tally

    @contextmanager
    def writing(self, setting: str) -> Iterator[Path]:
        path = Path(self._settings[setting])
        try:
            yield path
        except OSError as error:
            self.errors.append(RunError(f"{path} could not be written: {error.strerror}."))

    def _write(self, rows: list[Row]) -> None:
        for feed in tuple(self.files):
            try:
                feed.write(rows)
            except Exception as error:
                self._give_up(feed, error)

    @contextmanager
    def _storing(self, feed: Feed) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._give_up(feed, error)

    def _give_up(self, feed: Feed, error: Exception) -> None:
        self.files.remove(feed)
        feed.discard(has_failed=True)
        reason = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        self.errors.append(RunError(f"The feed {feed.name} could not be stored: {reason}."))


def _check_distinct(paths: list[Path]) -> None:
    seen = set()
    for path in paths:
        real = path.resolve()
        if real.exists() and not real.is_file():
            continue
        if real in seen:
            raise UsageError(f"{path} is named for two outputs.")
        seen.add(real)


def _write_links(path: Path, links: Iterable[BrokenLink]) -> None:
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="", write_through=True)
        writer = csv.writer(text)
        writer.writerow(("source", "target", "text", "count", "status", "error"))
        for link in links:
            writer.writerow([as_cell(cell) if isinstance(cell, str) else cell for cell in link])
        text.detach()
