"""The progress bar. Imported only on a terminal."""

import time
from collections import Counter
from contextlib import suppress

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

_REFRESH = 0.2


class ProgressBar:
    def __init__(self) -> None:
        self._progress = Progress(
            BarColumn(bar_width=20),
            TextColumn("{task.fields[counts]}"),
            TextColumn("ETA"),
            TimeRemainingColumn(),
            console=Console(stderr=True, highlight=False),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._progress.add_task("", total=None, counts="")
        self._shown_at = 0.0
        self._progress.start()

    def update(self, outcomes: Counter[str], total: int, is_total_known: bool) -> None:
        if time.monotonic() - self._shown_at < _REFRESH:
            return
        self._shown_at, done = time.monotonic(), outcomes.total()
        rate = self._progress.tasks[0].speed or 0
        counts = (
            f"{done:,}/{total:,}{'' if is_total_known else '+'}  [green]{outcomes['ok']:,} ok[/]"
            f"  [red]{outcomes['failed']:,} failed[/]  {rate:,.{0 if rate >= 10 else 1}f}/s"
        )
        known = total if is_total_known else None
        with suppress(OSError):  # the terminal has hung up
            self._progress.update(
                self._task, completed=done, total=known, counts=counts, refresh=True
            )

    def print_above(self, text: str) -> None:
        self._progress.console.out(text.removesuffix("\n"))

    def close(self) -> None:
        self._progress.stop()
