"""Ends a run: gives every line its row, writes the outputs, and decides the exit code."""

import asyncio
import sqlite3
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from scrapy import signals

from crawlerproj.engine.shutdown import FINISHED, OFFLINE
from crawlerproj.extensions.closespider import DEADLINE
from crawlerproj.follow.dead_ends import dead_ends, has_only_seeds, production_links
from crawlerproj.ledger.links import broken_links, note_missing_anchors
from crawlerproj.ledger.store import mark_reported
from crawlerproj.model.exits import CrawlError
from crawlerproj.model.sightings import REDIRECT
from crawlerproj.outputs.logs import log_failure
from crawlerproj.outputs.summary import Summary
from crawlerproj.outputs.wording import clip, duration_text
from crawlerproj.run.ending import exit_status, explain
from crawlerproj.run.loop import COMMIT_INTERVAL, RunLoop
from crawlerproj.run.notices import how_to_resume
from crawlerproj.run.setup import Run

_PIPE_WAIT, _PIPE_RATE = 0.3, 10_000  # After a stop, a pipe is read while it keeps this pace.
_STOPPED_BY = {DEADLINE: "deadline", FINISHED: "finished", OFFLINE: "offline"}


async def finish_run(run: Run, loop: RunLoop) -> Summary:
    summary, error = Summary(), run.shutdown.error
    try:
        if error and not isinstance(error, CrawlError):
            raise error
        run.prover.close()
        loop.save_waits()
        _leave_waiting_fetches(run)
        await _read_the_rest(run, loop)
        await _publish(run, loop, summary)
    except Exception as error:
        summary.code, summary.reason = explain(error)
        # After a failed write, the batch may hold a page without its links.
        if loop.has_begun and not isinstance(error, sqlite3.Error):
            with suppress(Exception):  # What has been fetched can still be resumed from.
                run.recorder.flush()
                run.ledger.commit()
    finally:
        run.console.end_progress()
        run.source.close()
        run.ledger.close()
    summary.seconds = time.monotonic() - run.started
    return summary


def _leave_waiting_fetches(run: Run) -> None:
    for count, fetch in enumerate(run.scheduler.unfinished()):
        run.leave_unfinished(fetch)
        if count % 1000 == 0:
            run.recorder.flush()


async def _read_the_rest(run: Run, loop: RunLoop) -> None:
    """Gives a line to all that a stop left unread."""
    source, ledger = run.source, run.ledger
    source.stop()
    run.seeder.stop()
    if run.graph:
        run.graph.seeds.stop_waiting()
    stopped_at, read_before = time.monotonic(), source.count
    while loop.work(time.monotonic() + COMMIT_INTERVAL) or not loop.is_seeded:
        ledger.commit()
        allowed = _PIPE_WAIT + (source.count - read_before) / _PIPE_RATE
        if source.may_block and not source.is_done and time.monotonic() - stopped_at > allowed:
            break
        await asyncio.sleep(0.001)
    # A resumed run keeps the lines that its pipe has yet to give again.
    while not loop.is_seeded and not ledger.resumed and run.lines.trim():
        pass
    if run.settings["DRY_RUN"]:
        ledger.state.stopped_by = "dry_run"
    else:
        ledger.state.stopped_by = _STOPPED_BY.get(run.shutdown.reason or "", "cancelled")
    ledger.commit()


async def _publish(run: Run, loop: RunLoop, summary: Summary) -> None:
    ledger, publisher, settings = run.ledger, run.publisher, run.settings
    if settings["JOBDIR"] and "missing_anchor" in run.arguments.checks:
        note_missing_anchors(ledger)
        ledger.commit()
    tally = summary.tally = await publisher.publish(ledger, ledger.commit)
    if run.streamer:
        await run.streamer.finish()
        if run.streamer.error and not run.shutdown.signal:
            publisher.errors.append(run.streamer.error)
    if failure := log_failure():
        publisher.errors.append(failure)
    await run.crawler.signals.send_catch_log_async(signals.feed_exporter_closed)
    summary.is_complete = loop.is_seeded and not tally.of("unfinished")
    summary.findings, summary.notes = publisher.findings, _notes(run, loop)
    if run.graph and (ends := dead_ends(ledger)):
        summary.notes += ends
        summary.warnings = ends if run.arguments.follow != "none" and has_only_seeds(ledger) else []
    if not summary.is_complete and not settings["DRY_RUN"]:
        summary.notes.append(how_to_resume(run))
    fail_on = "never" if settings["DRY_RUN"] else settings["FAIL_ON"]
    facts = run.shutdown, publisher.errors, tally, summary.is_complete, fail_on
    summary.code, summary.reason = exit_status(*facts)
    if publisher.report:
        summary.seconds = time.monotonic() - run.started
        with publisher.writing("REPORT_FILE") as path:
            publisher.report.write(path, summary, run.arguments.label)
            summary.report_path = str(path.absolute())
        summary.code, summary.reason = exit_status(*facts)
    if summary.is_complete and not publisher.errors:
        ledger.state.finished = True
        ledger.commit()
        if settings["JOBDIR"] and not settings["DRY_RUN"]:
            folder = Path(settings["JOBDIR"])
            summary.on_delivered = partial(mark_reported, folder, ledger.state.session)
    if loop.is_seeded and run.source.is_whole and not (publisher.errors or run.shutdown.error):
        ledger.forget_the_absent()


def _notes(run: Run, loop: RunLoop) -> list[str]:
    notes = run.recorder.expectations.doubts()
    if not loop.is_seeded:
        notes.append("The list had not ended; lines that were still to come have no row.")
    if resumed := run.seeder.resumed - run.reuse.kept:
        notes.append(f"URLs answered before the resume: {resumed:,}.")
    if run.crawler.stats.get_value("outage/count"):
        waited = duration_text(run.crawler.stats.get_value("outage/seconds"))
        notes.append(f"Waited {waited} for this machine's network, resolver or proxy.")
    for kind, shown in sorted(run.prover.portals)[:3]:
        page = shown if kind == REDIRECT else f'the page "{clip(shown, 100)}"'
        notes.append(
            f"Hosts that used to differ now all lead to {page}, as behind a captive portal."
            " If the next run finds the same, it is believed."
        )
    if run.reuse.kept:
        notes.append(f"Results kept, as they are younger than REFETCH_AFTER: {run.reuse.kept:,}.")
    for limit, count in (run.graph.trapped() if run.graph else {}).items():
        notes.append(f"Links not followed, as they look like a trap ({limit}): {count:,}.")
    if run.graph and run.arguments.external == "skip" and (note := production_links(run.ledger)):
        notes.append(note)
    if run.arguments.anchors:
        missing = sum(link.error == "missing_anchor" for link in broken_links(run.ledger))
        if missing:
            notes.append(f"Links to a missing anchor: {missing:,}.")
    return notes
