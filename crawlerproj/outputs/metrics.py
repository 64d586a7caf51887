"""Writes METRICS_FILE, which is Prometheus text for node_exporter's textfile collector."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from crawlerproj.model.exits import Exit
from crawlerproj.model.outcomes import OUTCOME_OF
from crawlerproj.outputs.atomic import is_special, replacing
from crawlerproj.outputs.summary import Summary
from crawlerproj.verdicts.tally import Tally
from crawlerproj.verdicts.verdict import VERDICTS

_LAST_COMPLETE = "crawlerproj_last_complete_run_timestamp_seconds"
_MOST_READ = 1 << 20


class _Gauges(Collector):
    """The content of one file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # node_exporter rejects a series that is in two files, so each has its file's name as label.
        self._crawl = path.stem
        self.families: dict[str, Metric] = {}

    def collect(self) -> Iterator[Metric]:
        return iter(self.families.values())

    def set(self, name: str, meaning: str, value: float) -> None:
        self._family(name, meaning).add_metric([self._crawl], value)

    def set_counts(self, tally: Tally) -> None:
        rows = self._family("crawlerproj_rows", "Rows of the latest run.", "outcome", "error")
        every = [("ok", None), *((outcome, error) for error, outcome in OUTCOME_OF.items())]
        for outcome, error in dict.fromkeys([*every, *tally.counts]):
            rows.add_metric([self._crawl, outcome, error or ""], tally.counts[outcome, error])
        verdicts = self._family("crawlerproj_verdicts", "The same rows by verdict.", "verdict")
        for verdict in VERDICTS:
            verdicts.add_metric([self._crawl, verdict], tally.verdicts[verdict])

    def set_duration(self, seconds: float) -> None:
        self.set("crawlerproj_duration_seconds", "How long the latest run took.", seconds)

    def set_running(self, is_running: bool) -> None:
        self.set("crawlerproj_running", "1 while a run is going on.", int(is_running))

    def write(self) -> None:
        with replacing(self._path) as file:
            file.write(generate_latest(self))

    def _family(self, name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        family = self.families[name] = GaugeMetricFamily(name, meaning, labels=["crawl", *labels])
        return family


class LiveMetrics:
    """Rewrites the file during a run. The exit code and the times are still the last run's."""

    def __init__(self, path: Path) -> None:
        self._is_file = not is_special(path)  # A pipe gets the metrics only at the end.
        self._gauges = _Gauges(path)
        self._gauges.families = _read(path)

    def write(self, total: int, tally: Tally | None, seconds: float) -> None:
        """Rewrites the file. With no `tally`, it keeps the last run's counts too."""
        gauges = self._gauges
        gauges.set_running(True)
        gauges.set("crawlerproj_urls", "URLs that the run going on has to settle.", total)
        if tally is not None:
            gauges.set_counts(tally)
            gauges.set_duration(seconds)
        if self._is_file:
            gauges.write()


def write_metrics(path: Path, summary: Summary) -> None:
    old, gauges, now = _read(path), _Gauges(path), time.time()
    if summary.code == Exit.BAD_USE and not old and path.is_file() and path.stat().st_size:
        return  # The mistake may be that METRICS_FILE names the list or a feed.
    last = old[_LAST_COMPLETE].samples[0].value if _LAST_COMPLETE in old else 0
    is_complete = summary.is_complete and summary.code != Exit.BROKEN
    gauges.set_counts(summary.tally or Tally())
    gauges.set_duration(summary.seconds or 0)
    gauges.set("crawlerproj_exit_code", "Exit code of the last run.", summary.code)
    gauges.set("crawlerproj_last_run_timestamp_seconds", "When the last run ended.", now)
    gauges.set(_LAST_COMPLETE, "When a run last answered every line.", now if is_complete else last)
    gauges.set_running(False)
    gauges.write()


def _read(path: Path) -> dict[str, Metric]:
    with suppress(OSError, ValueError, IndexError):
        if not is_special(path) and path.stat().st_size < _MOST_READ:
            families = text_string_to_metric_families(path.read_text("utf-8"))
            return {f.name: f for f in families if f.name.startswith("crawlerproj_") and f.samples}
    return {}
