"""Shows how far a run has come: on the progress bar, in the log and in METRICS_FILE."""

import logging
import time
from collections import deque
from math import inf
from pathlib import Path

from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.outputs.console import Progress
from crawlerproj.run.setup import Run

logger = logging.getLogger(__name__)

_INTERVAL = 0.2  # between two estimates
_RATE_MARKS = 1500  # the rate is that of the last five minutes, so that the ETA follows the run


class ProgressWatch:
    """Updates the bar five times a second, and the log and metrics each LOGSTATS_INTERVAL."""

    def __init__(self, run: Run) -> None:
        self._run, settings, now = run, run.settings, time.monotonic()
        self._interval = settings["LOGSTATS_INTERVAL"] or inf
        self._due = now + self._interval
        self._marks = deque([(now, 0)], maxlen=_RATE_MARKS)
        self._frontier = FrontierService.of(run.crawler).frontier
        self._metrics = None
        run.console.log(f"Started on {run.arguments.label}.")
        if settings["METRICS_FILE"] and not settings["DRY_RUN"] and self._interval < inf:
            from crawlerproj.outputs.metrics import LiveMetrics

            self._metrics = LiveMetrics(Path(settings["METRICS_FILE"]))
            self._write_metrics(run.seeder.urls - run.seeder.resumed, has_counts=False)

    def update(self, is_total_known: bool) -> None:
        run, now = self._run, time.monotonic()
        if now < min(self._due, self._marks[-1][0] + _INTERVAL):
            return
        outcomes, total = run.recorder.outcomes, run.seeder.urls - run.seeder.resumed
        done, (since, done_before) = outcomes.total(), self._marks[0]
        self._marks.append((now, done))
        rate = (done - done_before) / (now - since)
        left = self._seconds_left(total - done, rate, now) if is_total_known else None
        progress = Progress(outcomes, total, is_total_known, rate, left)
        run.console.show_progress(progress)
        if now >= self._due:
            self._due = now + self._interval
            run.console.log_progress(progress.line())
            self._write_metrics(total, has_counts=True)

    def _seconds_left(self, urls: int, rate: float, now: float) -> float | None:
        """Returns the time for the URLs that flow at this rate, and then for the slowest.

        It is None while there is no rate to go by, and while the crawl waits out an outage.
        """
        stragglers, stalled = self._run.scheduler.stragglers, self._frontier.stalled(now)
        flowing = max(urls - len(stragglers) - bool(stalled), 0)
        if self._frontier.is_paused or (flowing and not rate):
            return None
        seconds = stragglers.seconds_left(now, stalled)
        if self._run.prover.is_busy:  # a second look may ask for the slowest failures again
            seconds += stragglers.slowest_attempt
        return seconds + (flowing / rate if flowing else 0)

    def _write_metrics(self, total: int, has_counts: bool) -> None:
        if not self._metrics:
            return
        run = self._run
        tally = run.recorder.tally if has_counts else None
        try:
            self._metrics.write(total, tally, time.monotonic() - run.started)
        except OSError as error:  # the crawl goes on; if the last write fails too, it exits 1
            logger.info("METRICS_FILE could not be rewritten: %s.", error.strerror)
