"""Builds the parts of a run."""

import asyncio
import time
from dataclasses import asdict
from pathlib import Path

from scrapy import Spider
from scrapy.settings import BaseSettings

from crawlerproj.columns import field_named, names_in
from crawlerproj.config.arguments import Arguments
from crawlerproj.downloader import downloader_of
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.extensions.closespider import CloseSpider
from crawlerproj.follow.follower import Follower
from crawlerproj.follow.graph import Graph
from crawlerproj.follow.sitemaps import FetchedSitemap, SitemapSource
from crawlerproj.items import UrlItem
from crawlerproj.ledger.lines import Lines
from crawlerproj.ledger.queues import StreamQueue
from crawlerproj.ledger.results import Stage
from crawlerproj.ledger.store import Ledger
from crawlerproj.model.caller import CALLER_SETTING
from crawlerproj.model.exits import UsageError
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.masking import mask_password
from crawlerproj.model.outcomes import CANCELLED
from crawlerproj.outputs.console import Console
from crawlerproj.run.caller_source import CallerSource
from crawlerproj.run.list_source import ListSource, Source
from crawlerproj.run.proving import Prover
from crawlerproj.run.publishing import Publisher
from crawlerproj.run.recorder import Recorder
from crawlerproj.run.reuse import ResultReuse, columns_that_need_a_fetch
from crawlerproj.run.seeder import Seeder
from crawlerproj.run.streaming import Streamer
from crawlerproj.scheduler import scheduler_of
from crawlerproj.verdicts.checks.table import DEFAULT_CHECKS
from crawlerproj.verdicts.rules import RowRules


class Run:
    """The parts of one run, wired together. `RunLoop` drives them, and `finish_run` ends them.

    Making one checks the outputs and opens the ledger, so bad use shows before any request.
    """

    def __init__(self, spider: Spider, arguments: Arguments, console: Console) -> None:
        self.started = time.monotonic()
        self.crawler, self.settings = spider.crawler, spider.settings
        self.arguments, self.console = arguments, console
        self.scheduler, self.shutdown = scheduler_of(self.crawler), Shutdown.of(self.crawler)
        self.has_news = asyncio.Event()  # Setting it wakes the loop.
        settings = self.settings

        self.publisher = Publisher(self.crawler, spider, arguments.file)
        ledger = self.ledger = _open_ledger(arguments, settings)
        lines = self.lines = Lines(ledger)
        graph = self.graph = Graph(ledger, lines) if arguments.reads_links else None
        stream_queue = StreamQueue(ledger, lines) if self.publisher.stream else None
        self.streamer = self._streamer(stream_queue)
        self.recorder = Recorder(ledger, arguments, settings, graph, stream_queue, self._on_result)
        self.prover = Prover(self.crawler, ledger, self.recorder, self.streamer is not None)

        scheduler = None if settings["DRY_RUN"] else self.scheduler
        self.reuse = ResultReuse(ledger, arguments, settings)
        seeder = self.seeder = Seeder(
            ledger,
            lines,
            arguments,
            self.recorder,
            graph,
            stream_queue,
            scheduler,
            downloader_of(self.crawler).client.headers,
            self.reuse,
            self.prover.note_known,
        )
        self.follower = Follower(graph, seeder, arguments, settings) if graph else None
        self._sitemaps = None
        if arguments.sitemap:
            self.recorder.note_columns([])
            push = scheduler.push if scheduler else None
            self._sitemaps = SitemapSource(arguments, seeder, lines, push)
        self.source: Source = self._sitemaps or self._list_source()
        self.shutdown.on_stop.append(self.has_news.set)

    def take_sitemap(self, sitemap: FetchedSitemap) -> None:
        assert self._sitemaps
        self._sitemaps.take(sitemap)
        if sitemap.fault and sitemap.fault.columns["outcome"] == "failed":
            CloseSpider.of(self.crawler).count("errorcount")
        self.has_news.set()

    def leave_unfinished(self, fetch: Fetch) -> None:
        """Keeps what a fetch had seen when the crawl stopped."""
        if fetch.target.purpose == "sitemap":
            self.take_sitemap(FetchedSitemap(fetch, CANCELLED))
        elif fetch.target.id > 0 and fetch.tried:
            item = UrlItem.of(fetch, CANCELLED)
            self.recorder.record(item.result, item, Stage.UNFINISHED)

    def _list_source(self) -> ListSource:
        caller = self.settings[CALLER_SETTING]
        if caller and caller.list_descriptor is not None and self.streamer:
            return CallerSource(
                self.arguments, self.seeder, self.crawler, self.streamer, self.prover, caller
            )
        return ListSource(self.arguments, self.seeder, self.settings["QUEUE_SIZE"])

    def _streamer(self, queue: StreamQueue | None) -> Streamer | None:
        feed, output = self.publisher.stream, self.publisher.output
        if feed is None or queue is None:
            return None
        self.console.share_terminal(output)
        return Streamer(feed, output, self.ledger, queue, self.settings["QUEUE_SIZE"])

    def _on_result(self) -> None:
        if not len(self.scheduler):  # Its links, or the end, should not wait for the next commit.
            self.has_news.set()


def _open_ledger(arguments: Arguments, settings: BaseSettings) -> Ledger:
    if arguments.rows in ("changed", "last_ok") and not settings["JOBDIR"]:
        raise UsageError(f"rows={arguments.rows} needs earlier runs, so give -s JOBDIR=FOLDER too.")
    job = None if settings["DRY_RUN"] else settings["JOBDIR"]
    ledger = Ledger.for_job(Path(job)) if job else Ledger.temporary()
    fingerprint = _fingerprint(arguments, settings)
    if secrets := arguments.url_secrets:
        ledger.keep_out(secrets)
        # Other values make other URLs, though the ledger has the same markers for them.
        fingerprint += f" secrets={secrets.digest(ledger.state.salt)}"
    ledger.begin(fingerprint, settings["RESUME_MAX_AGE"])
    ledger.state.columns = _columns(arguments, compares=bool(settings["JOBDIR"]))
    ledger.state.label = arguments.label
    ledger.state.rules = asdict(_row_rules(arguments, settings))
    return ledger


def _row_rules(arguments: Arguments, settings: BaseSettings) -> RowRules:
    return RowRules(
        expect_url=arguments.expect_url and mask_password(arguments.expect_url),
        expect_status=arguments.expect_status,
        expect_text=arguments.expect_text,
        base=arguments.base and mask_password(arguments.base),
        fail_after=settings["FAIL_AFTER"] if settings["JOBDIR"] else 1,
        derived_columns=[name for name in arguments.field_columns if field_named(name).derive],
        rows="all" if settings["DRY_RUN"] and arguments.rows == "last_ok" else arguments.rows,
        counts_missing_anchors="missing_anchor" in arguments.checks,
        exclusions=[pattern.pattern for pattern in arguments.exclusions if arguments.anchors],
    )


def _columns(arguments: Arguments, compares: bool) -> list[str]:
    columns = list(names_in("always"))
    if arguments.reads_links or arguments.sitemap:
        columns += names_in("links")
    if compares:
        columns += names_in("history")
    if arguments.render != "never":
        columns += names_in("render")
    return [*columns, *arguments.field_columns, *arguments.extract, *arguments.save_columns]


def _fingerprint(arguments: Arguments, settings: BaseSettings) -> str:
    """Returns the options that a stored result must share with this run. JOBDIR stores the text."""
    links = arguments.reads_links, arguments.assets, arguments.anchors
    fields, extract = columns_that_need_a_fetch(arguments)
    max_size = settings["DOWNLOAD_MAXSIZE"]
    fingerprint = repr((fields, extract, arguments.render, links, max_size))
    if arguments.checks != DEFAULT_CHECKS:  # A run from before there were checks resumes too.
        fingerprint += f" checks={sorted(arguments.checks)}"
    if "cert_expiry" in arguments.checks:
        fingerprint += f" days={settings['CERT_MIN_DAYS']:g}"
    if arguments.save:
        fingerprint += " save"
    return fingerprint
