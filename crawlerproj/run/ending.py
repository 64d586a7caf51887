"""How a run ended: its exit code, and the reason in words."""

import errno
import logging
import signal
import sqlite3
from pathlib import Path

from scrapy.settings import BaseSettings

from crawlerproj.engine.shutdown import OFFLINE, Shutdown
from crawlerproj.extensions.closespider import DEADLINE, ERROR_COUNT
from crawlerproj.model.exits import SIGNAL_BASE, CrawlError, Exit, RunError, UsageError
from crawlerproj.outputs.console import Console
from crawlerproj.outputs.logs import log_failure
from crawlerproj.outputs.summary import Summary
from crawlerproj.verdicts.tally import Tally, reaches

logger = logging.getLogger(__name__)

_CAUSES = {DEADLINE: "the deadline", "memusage_exceeded": "MEMUSAGE_LIMIT_MB"}
_OFFLINE = "Stopped, because this machine's network, resolver or proxy was down for OUTAGE_MAX."


def explain(error: BaseException) -> tuple[int, str]:
    """Returns the exit code and the message for an error that has ended the run."""
    if isinstance(error, RunError):
        return error.code, str(error)
    if isinstance(error, sqlite3.OperationalError):
        reason = f"The ledger could not be written to JOBDIR or TMPDIR: {error}."
        return Exit.BROKEN, f"{reason} Is the disk full?"
    if type(error) is sqlite3.DatabaseError:
        return Exit.BROKEN, f"The ledger is damaged ({error}); move it away to start afresh."
    if isinstance(error, OSError) and error.strerror:
        where = f" ({error.filename})" if error.filename else ""
        if error.errno == errno.ENOSPC and not where:
            where = "; see the disks of JOBDIR and TMPDIR"
        return Exit.BROKEN, f"The run broke: {error.strerror}{where}."
    logger.error("Unexpected error", exc_info=error)
    return Exit.BROKEN, f"The run broke: {type(error).__name__}: {error}"


def stop_status(shutdown: Shutdown, is_complete: bool) -> tuple[int, str] | None:
    """Returns the exit code and the reason of an early stop, or None if the run is complete."""
    reason = shutdown.reason or ""
    if shutdown.signal:
        return SIGNAL_BASE + shutdown.signal, f"Stopped by {signal.Signals(shutdown.signal).name}."
    if reason == ERROR_COUNT:
        return Exit.FAILURES, "Stopped, because failures reached CLOSESPIDER_ERRORCOUNT."
    if is_complete:
        return None
    if reason == OFFLINE:
        return Exit.UNFINISHED, _OFFLINE
    cause = reason.upper() if reason.startswith("closespider_") else reason
    return Exit.UNFINISHED, f"Stopped by {_CAUSES.get(reason, cause)}."


def record_ending(settings: BaseSettings, console: Console, summary: Summary) -> None:
    """Writes the summary to METRICS_FILE and LOG_FILE. If that fails, it changes the summary."""
    publish_metrics(settings, summary)
    console.log_summary(summary)
    failure = log_failure()
    if failure and str(failure) not in (summary.reason or ""):
        summary.reason = f"{summary.reason or ''} {failure}".lstrip()
        if summary.code in (Exit.OK, Exit.FAILURES):
            summary.code = Exit.BROKEN
            publish_metrics(settings, summary)


def raise_if_broken(summary: Summary | None) -> None:
    """Raises the error of a broken run, since a caller in Python gets no exit code."""
    if summary and summary.code == Exit.BAD_USE:
        raise UsageError(summary.reason)
    if summary and summary.code in (Exit.BROKEN, Exit.LOCKED):
        raise CrawlError(summary.reason)


def publish_metrics(settings: BaseSettings, summary: Summary) -> None:
    """Writes METRICS_FILE, unless another run holds the lock on JOBDIR and so owns the file."""
    if not settings["METRICS_FILE"] or settings["DRY_RUN"] or summary.code == Exit.LOCKED:
        return
    from crawlerproj.outputs.metrics import write_metrics

    path = Path(settings["METRICS_FILE"])
    try:
        write_metrics(path, summary)
    except OSError as error:
        if summary.code != Exit.BAD_USE:
            summary.code = Exit.BROKEN
            summary.reason = f"{path} could not be written: {error.strerror}."


def exit_status(
    shutdown: Shutdown, errors: list[RunError], tally: Tally, is_complete: bool, fail_on: str
) -> tuple[int, str | None]:
    if errors:
        return Exit.BROKEN, " ".join(map(str, errors))
    if shutdown.error:
        return explain(shutdown.error)
    if not shutdown.signal and (internal := tally.counts["failed", "internal"]):
        return Exit.BROKEN, f"{internal:,} rows have the error internal; see their detail."
    if stopped := stop_status(shutdown, is_complete):
        return stopped
    if reaches(fail_on, tally):
        if tally.is_all_skipped:
            return Exit.FAILURES, "Nothing was checked: every URL was skipped."
        if tally.is_mostly_unchecked:
            return Exit.FAILURES, "Most URLs could not be checked from this machine."
        return Exit.FAILURES, f"Failures reached FAIL_ON={fail_on}."
    return Exit.OK, None
