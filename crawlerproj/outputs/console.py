"""Writes to standard error: notices, the progress bar and the summary."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from scrapy.settings import BaseSettings

from crawlerproj.outputs.escaping import escape_controls
from crawlerproj.outputs.logs import hide, log_at_any_level, log_level
from crawlerproj.outputs.stdout import StandardOutput
from crawlerproj.outputs.summary import Summary
from crawlerproj.outputs.wording import duration_text

logger = logging.getLogger("crawlerproj")


class Progress(NamedTuple):
    """How far a run has come, for the bar and the log."""

    outcomes: Counter[str]
    total: int
    is_total_known: bool
    rate: float
    seconds_left: float | None

    @property
    def total_text(self) -> str:
        return f"{self.total:,}{'' if self.is_total_known else '+'}"

    @property
    def rate_text(self) -> str:
        return f"{self.rate:,.{0 if self.rate >= 10 else 1}f}/s"

    @property
    def eta_text(self) -> str:
        return "unknown" if self.seconds_left is None else duration_text(self.seconds_left)

    def line(self) -> str:
        return (
            f"Progress: {self.outcomes.total():,} of {self.total_text} URLs,"
            f" {self.outcomes['failed']:,} failed, {self.rate_text}, ETA {self.eta_text}"
        )


class Console:
    """Sends each message to the terminal, to the log or to both, as the settings ask."""

    def __init__(self, settings: BaseSettings, secrets: Collection[str] = ()) -> None:
        level, self.secrets = log_level(settings), secrets
        self.is_quiet = level >= logging.ERROR
        self._has_log_file = bool(settings["LOG_FILE"])
        self._log_is_shown = level <= logging.INFO and not self._has_log_file
        self._wants_bar = os.isatty(2) and not self.is_quiet and not self._log_is_shown
        self._bar: ProgressBar | None = None
        self._output: StandardOutput | None = None

    def share_terminal(self, output: StandardOutput) -> None:
        self._output = output

    def notice(self, message: str) -> None:
        if self._has_log_file:
            self.log(message)
        else:
            logger.info(escape_controls(message))
        if not self.is_quiet and not self._log_is_shown:
            self._print(message)

    def show_progress(self, progress: Progress) -> None:
        if not self._wants_bar:
            return
        if self._bar is None:
            self._bar = ProgressBar()
            if self._output:
                self._output.printer = self._bar.print_above
        self._bar.update(progress)

    def end_progress(self) -> None:
        bar, self._bar, self._wants_bar = self._bar, None, False
        if bar:
            with suppress(OSError):
                bar.close()

    def log(self, message: str) -> None:
        """Writes a message to LOG_FILE, if there is one, and not to the terminal."""
        if self._has_log_file and not self.is_quiet:
            log_at_any_level(logging.INFO, escape_controls(message))

    def log_progress(self, line: str) -> None:
        if not self.is_quiet and (self._has_log_file or not self._wants_bar):
            log_at_any_level(logging.INFO, line)

    def log_summary(self, summary: Summary) -> None:
        """Writes the summary to LOG_FILE at any log level: a quiet job has no other record."""
        if self._has_log_file and (lines := _lines_of(summary)):
            level = logging.ERROR if summary.code else logging.INFO
            log_at_any_level(level, "\n".join(map(escape_controls, lines)))

    def conclude(self, summary: Summary) -> None:
        shows_all = summary.code or not self.is_quiet
        for line in _lines_of(summary) if shows_all else summary.warnings:
            self._print(line)

    def _print(self, line: str) -> None:
        line = escape_controls(hide(line, self.secrets))
        with suppress(OSError):  # The terminal may have closed.
            if self._bar:
                self._bar.print_above(line + "\n")
            else:
                os.write(2, f"{line}\n".encode(sys.getfilesystemencoding(), "backslashreplace"))


def _lines_of(summary: Summary) -> list[str]:
    reason = [f"crawlerproj: {summary.reason}"] if summary.reason else []
    return [*summary.lines(), *reason]


def restore_cursor() -> None:
    if os.isatty(2):
        with suppress(OSError):
            os.write(2, b"\x1b[?25h\n")


class ProgressBar:
    def __init__(self) -> None:
        # Rich is slow to import, and a run with no terminal does not need it.
        from rich.console import Console as RichConsole
        from rich.progress import BarColumn, TextColumn
        from rich.progress import Progress as RichProgress

        self._progress = RichProgress(
            BarColumn(bar_width=20),
            TextColumn("{task.fields[counts]}"),
            console=RichConsole(stderr=True, highlight=False),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._progress.add_task("", total=None, counts="")
        self._progress.start()

    def update(self, progress: Progress) -> None:
        outcomes, done = progress.outcomes, progress.outcomes.total()
        counts = (
            f"{done:,}/{progress.total_text}  [green]{outcomes['ok']:,} ok[/]"
            f"  [red]{outcomes['failed']:,} failed[/]  {progress.rate_text} ETA {progress.eta_text}"
        )
        known = progress.total if progress.is_total_known else None
        with suppress(OSError):  # The terminal may have closed.
            self._progress.update(
                self._task, completed=done, total=known, counts=counts, refresh=True
            )

    def print_above(self, text: str) -> None:
        self._progress.console.out(text.removesuffix("\n"))

    def close(self) -> None:
        self._progress.stop()
