"""Shows how far a run has come, and which limit is holding it back."""

import logging
import os
import re
import shlex
import sys
import time
from collections import deque
from collections.abc import Collection
from math import inf
from pathlib import Path

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawlerproj.config.limits import socket_budget
from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.frontier.frontier import Frontier
from crawlerproj.model.masking import mask_password
from crawlerproj.outputs.console import Console, Progress
from crawlerproj.outputs.logs import hide
from crawlerproj.run.setup import Run

logger = logging.getLogger(__name__)

_ESTIMATE_INTERVAL = 0.2  # This many seconds lie between two estimates.
_RATE_MARKS = 1500  # The rate is that of the last five minutes, so that the ETA follows the run.
_SAMPLE_INTERVAL = 0.5
_SAMPLES = 3
_CPU_BOUND = 0.8  # Above this load, the processor holds the crawl back, and no limit does.
_LONG_LIST = 1000  # URLs that wait
_AT_ONCE_FOR_MANY_HOSTS = 1000
_DESCRIPTORS_FOR_MANY_HOSTS = 4500
# Workers need about twice the CPU for a domain that one process does, so two gain nothing.
_LEAST_PROCESSES, _MOST_PROCESSES = 4, 8
_SECRET_SETTING = re.compile(r"\w*(?:PASS|HEADERS|SLOTS|SECRET|TOKEN|KEY)\w*=")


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
        if now < min(self._due, self._marks[-1][0] + _ESTIMATE_INTERVAL):
            return
        outcomes, total = run.recorder.outcomes, run.seeder.urls - run.seeder.resumed
        done, (since, done_before) = outcomes.total() + run.prover.held, self._marks[0]
        self._marks.append((now, done))
        rate = max(done - done_before, 0) / (now - since)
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
        if self._run.prover.is_busy:  # A second look may ask for the slowest failures again.
            seconds += stragglers.slowest_attempt
        return seconds + (flowing / rate if flowing else 0)

    def _write_metrics(self, total: int, has_counts: bool) -> None:
        if not self._metrics:
            return
        run = self._run
        tally = run.recorder.tally if has_counts else None
        try:
            self._metrics.write(total, tally, time.monotonic() - run.started)
        except OSError as error:  # The crawl goes on; if the last write fails too, it exits 1.
            logger.info("METRICS_FILE could not be rewritten: %s.", error.strerror)


class BottleneckWatch:
    """Names each limit once, when several samples in a row agree on it.

    `faster_command` is offered if the default CONCURRENT_REQUESTS holds back a long list of hosts.
    """

    def __init__(self, console: Console, faster_command: str | None = None) -> None:
        self._console, self._faster_command = console, faster_command
        self._told: set[str | None] = {None}
        self._suspect: str | None = None
        self._samples = 0
        self._sampled_at, self._cpu = time.monotonic() - _SAMPLE_INTERVAL, time.process_time()

    def sample(self, frontier: Frontier, clock_offset: float = 0) -> None:
        """`clock_offset` is how far the frontier's clock is ahead of this machine's."""
        now = time.monotonic()
        if now - self._sampled_at < _SAMPLE_INTERVAL:
            return
        load = (time.process_time() - self._cpu) / (now - self._sampled_at)
        self._sampled_at, self._cpu = now, time.process_time()
        suspect = frontier.bottleneck(now + clock_offset) if load < _CPU_BOUND else None
        is_crowded = suspect == "CONCURRENT_REQUESTS" or (load >= _CPU_BOUND and frontier.is_full)
        has_many_hosts = frontier.hosts_with_work >= 2 * frontier.limits.concurrency
        advice = ""
        if self._faster_command and is_crowded and has_many_hosts and frontier.waiting > _LONG_LIST:
            suspect = "CONCURRENT_REQUESTS"
            advice = f" With so many hosts, this command would not be: {self._faster_command}"
        self._samples = self._samples + 1 if suspect == self._suspect else 1
        self._suspect = suspect
        if self._samples >= _SAMPLES and suspect not in self._told:
            self._told.add(suspect)
            self._console.notice(f"The crawl is being held back by {suspect}.{advice}")


def command_for_many_hosts(settings: BaseSettings, secrets: Collection[str]) -> str | None:
    """Returns this run's command, with the settings that suit a long list of hosts.

    Returns None if the user has chosen CONCURRENT_REQUESTS, or the run has no command line.
    """
    program, *words = sys.argv or [""]
    is_chosen = (settings.getpriority("CONCURRENT_REQUESTS") or 0) > SETTINGS_PRIORITIES["project"]
    name = Path(program.removesuffix("__main__.py")).name
    if is_chosen or name not in ("scrapy", "crawlerproj"):
        return None
    if words[:1] != ["crawl"]:  # Scrapy takes the name of the command out of sys.argv.
        words.insert(0, "crawl")
    words += ["-s", f"CONCURRENT_REQUESTS={_AT_ONCE_FOR_MANY_HOSTS}"]
    if (cores := os.cpu_count() or 1) >= _LEAST_PROCESSES:
        words += ["-s", f"PROCESSES={'auto' if cores <= _MOST_PROCESSES else _MOST_PROCESSES}"]
    command = shlex.join([name, *(_masked(word, secrets) for word in words)])
    if socket_budget() < _DESCRIPTORS_FOR_MANY_HOSTS:
        return f"{command}  # once the hard limit on open files (ulimit -Hn) is 8192 or more"
    return command


def _masked(word: str, secrets: Collection[str]) -> str:
    if setting := _SECRET_SETTING.search(word):
        return word[: setting.end()] + "***"
    return mask_password(hide(word, secrets))
