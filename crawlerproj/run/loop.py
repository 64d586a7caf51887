"""The loop that runs beside the fetching."""

import asyncio
import time

from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.engine.gc_tuning import tune_gc
from crawlerproj.engine.scrapy_internals import wake_engine
from crawlerproj.engine.shutdown import OFFLINE
from crawlerproj.run.notices import opening_notices
from crawlerproj.run.setup import Run
from crawlerproj.run.watching import BottleneckWatch, ProgressWatch, command_for_many_hosts

COMMIT_INTERVAL = 0.05

_HEARTBEAT = 5  # RESUME_MAX_AGE counts from the last commit
_HEAD_START = 0.25  # Reading starts this long before fetching, so most lists are scheduled whole.
_WORK_TIME, _REST_TIME = 0.008, 0.004  # Reading alternates with fetching.
_SHORT_WAIT = 0.002
_SILENT_PIPE = 0.25


class RunLoop:
    """Seeds the list, follows links, commits the ledger and streams rows, until all is fetched."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._frontier = FrontierService.of(run.crawler).frontier
        self._committed_at, self._committed_changes = 0.0, -1
        self._lines_seen, self._line_seen_at = 0, 0.0
        self.has_begun = False  # It is True once fetching has begun.
        self.is_seeded = False  # It is True once the whole list is queued.

    @property
    def is_congested(self) -> bool:
        streamer = self._run.streamer
        if not self.has_begun or self._run.recorder.is_behind:
            return True
        return streamer is not None and streamer.is_behind

    async def crawl(self) -> None:
        """Returns when there is nothing left to do, or the crawl is stopped."""
        run = self._run
        for host, until in run.ledger.state.waits.items():
            if until > time.time():
                run.scheduler.make_wait(host, until - time.time())
        await run.reuse.read_new_columns(run.shutdown, run.console)
        await self._read_ahead()
        self._begin()
        faster_command = command_for_many_hosts(run.settings, run.console.secrets)
        watch, progress = BottleneckWatch(run.console, faster_command), ProgressWatch(run)
        while not run.shutdown.reason:
            is_busy = self.work(time.monotonic() + _WORK_TIME)
            run.prover.step(is_idle=not is_busy and self._is_idle())
            self._commit_if_due()
            self._stream()
            progress.update(self.is_seeded)
            watch.sample(self._frontier)
            if is_busy:
                await asyncio.sleep(_REST_TIME if len(run.scheduler) else 0)
            elif self._is_done():
                if run.prover.portals:  # The URLs that led to one have no result.
                    run.shutdown.stop(OFFLINE)
                return
            else:
                await self._wait_for_news()

    def work(self, until: float) -> bool:
        """Seeds lines and follows links. Returns True if the time ran out with more to do."""
        self._run.recorder.flush()
        while self._step():
            if time.monotonic() > until:
                return True
        self._run.recorder.flush()
        return False

    async def _read_ahead(self) -> None:
        source, head_start_ends = self._run.source, time.monotonic() + _HEAD_START
        while not (source.needs_requests or source.is_done or self._run.shutdown.reason):
            if source.count and time.monotonic() > head_start_ends:
                break
            await asyncio.sleep(0 if source.step() else 0.001)

    def _begin(self) -> None:
        run = self._run
        self.has_begun = True
        self._say_how_the_list_is_read()
        for notice in opening_notices(run):
            run.console.notice(notice)
        if run.ledger.resumed:
            run.console.notice(f"Resuming the unfinished run in {run.settings['JOBDIR']}.")
        tune_gc()
        wake_engine(run.crawler)

    def _step(self) -> bool:
        """Does one piece of work. Returns False if there was none.

        Links wait for the whole list, so that a listed URL is never taken for a found one.
        """
        run = self._run
        if run.recorder.step():
            wake_engine(run.crawler)
            return True
        if self.is_seeded:
            return bool(run.follower and run.follower.step()) or run.seeder.release_deferred()
        if run.source.step():
            return True
        if not run.source.is_done:
            return False
        self.is_seeded = not run.lines.trim()
        self._say_how_the_list_is_read()
        return True

    def _say_how_the_list_is_read(self) -> None:
        run, listing = self._run, self._run.source.listing
        if listing and (notice := listing.notice(is_wanted=run.settings["DRY_RUN"])):
            run.console.notice(notice)

    def save_waits(self) -> None:
        """Puts hosts' Retry-After into the ledger's state, by the calendar's clock."""
        if self._frontier.waits.has_changed:
            left = self._frontier.waits.take_seconds_left(time.monotonic())
            self._run.ledger.state.waits = {host: time.time() + left[host] for host in left}

    def _commit_if_due(self) -> None:
        ledger, now = self._run.ledger, time.monotonic()
        has_changed = ledger.db.total_changes != self._committed_changes
        has_changed = has_changed or self._frontier.waits.has_changed
        if now - self._committed_at >= (COMMIT_INTERVAL if has_changed else _HEARTBEAT):
            self.save_waits()
            ledger.commit()
            self._committed_at, self._committed_changes = now, ledger.db.total_changes

    def _stream(self) -> None:
        run = self._run
        if run.streamer:
            run.streamer.step(run.has_news.set)
            wake_engine(run.crawler)
            if run.streamer.error:
                run.shutdown.stop("closed_output")

    def _is_idle(self) -> bool:
        """Returns True if nothing is being fetched, and no line is about to come."""
        run, now = self._run, time.monotonic()
        if run.source.count != self._lines_seen:
            self._lines_seen, self._line_seen_at = run.source.count, now
        is_silent = run.source.may_block and now > self._line_seen_at + _SILENT_PIPE
        if not (self.is_seeded or is_silent or run.source.needs_requests):
            return False
        is_fetching = run.scheduler.has_pending_requests()
        return not (is_fetching or run.shutdown.scraper_tasks.running or run.seeder.deferred)

    def _is_done(self) -> bool:
        if not (self.is_seeded and self._is_idle()) or self._run.prover.is_busy:
            return False
        return not self.work(time.monotonic())

    async def _wait_for_news(self) -> None:
        run = self._run
        if self.is_seeded:
            is_imminent = not len(run.scheduler) and not self._frontier.open  # The end may be near.
        else:
            # More lines may be near.
            is_imminent = not (run.source.needs_requests or run.source.may_block)
        wait = _SHORT_WAIT if is_imminent else COMMIT_INTERVAL
        timer = asyncio.get_running_loop().call_later(wait, run.has_news.set)
        await run.has_news.wait()
        timer.cancel()
        run.has_news.clear()
