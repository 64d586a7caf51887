"""The `urls` spider: one row for each line of a list."""

import logging
from collections.abc import AsyncIterator, Callable
from functools import cached_property
from typing import Any, Self

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from twisted.python.failure import Failure

from crawlerproj.config.arguments import Arguments
from crawlerproj.engine.frontier_service import PageSteps
from crawlerproj.engine.scrapy_internals import after_crawl, skip_unheard_signals
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.follow.sitemaps import FetchedSitemap, sitemap_from
from crawlerproj.inputs import sitemaps
from crawlerproj.items import ITEM_KEY, UrlItem
from crawlerproj.model.exits import UsageError
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.outcomes import Fault, internal_fault
from crawlerproj.model.sightings import Sighting
from crawlerproj.outputs.console import Console
from crawlerproj.outputs.summary import PRINTS_SUMMARY, Summary
from crawlerproj.run.configure import configure
from crawlerproj.run.ending import explain, raise_if_broken, record_ending
from crawlerproj.run.finish import finish_run
from crawlerproj.run.item_maker import ItemMaker
from crawlerproj.run.loop import RunLoop
from crawlerproj.run.setup import Run
from crawlerproj.saving.drafts import SavePlan
from crawlerproj.saving.folder import SaveFolder, size_limit
from crawlerproj.scheduler import scheduler_of
from crawlerproj.settings import DOWNLOAD_MAXSIZE
from crawlerproj.transport.errors import Stopped, fault_of, ignored_fault

logger = logging.getLogger(__name__)


class UrlsSpider(Spider):
    """Seeds the crawl from its list, and yields one `UrlItem` for each distinct URL.

    The methods are in the order of a URL's way: `start` queues it, the scheduler calls
    `request_for_fetch` when the limits allow it, and `parse` or `parse_failure` makes its item.
    `admit_item` holds that back while it is in doubt, `LedgerPipeline` stores it, and `closed`
    writes the rows.
    """

    name = "urls"

    arguments: Arguments
    console: Console
    secrets: frozenset[str] = frozenset()
    summary: Summary | None = None
    run: Run
    page_steps: PageSteps | None = None
    _loop: RunLoop | None = None
    _folder: SaveFolder | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **typed: Any) -> Self:
        """Returns the spider, with its arguments and settings checked. Raises UsageError."""
        check_subclass(cls)
        arguments, given, secrets, notices = configure(crawler.settings, typed)
        spider = super().from_crawler(crawler)
        spider.arguments, spider.secrets = arguments, secrets
        spider.console = Console(crawler.settings, secrets)
        for notice in notices:
            spider.console.notice(notice)
        # As attributes, arguments can be named in a feed's URI.
        vars(spider).update({name: str(value) for name, value in given.items()})
        crawler.signals.connect(spider._open, signals.spider_opened)
        return spider

    def _open(self) -> None:
        after_crawl(self.crawler, lambda: raise_if_broken(self.summary))
        settings, sends = self.settings, not self.settings["DRY_RUN"]
        try:
            if self.arguments.save and sends:
                max_size = size_limit(settings, DOWNLOAD_MAXSIZE)
                self._folder = SaveFolder(self.arguments.save, max_size, self.shutdown.fail)
            self.prepare(may_render=sends and not settings["CLUSTER"], save_plan=self.save_plan)
            self.run = Run(self, self.arguments, self.console)
            self._loop = RunLoop(self.run)
        except Exception as error:
            self.shutdown.fail(error)

    def prepare(self, may_render: bool, save_plan: SavePlan | None) -> None:
        skip_unheard_signals(self.crawler)
        self._is_cached = self.settings.getbool("HTTPCACHE_ENABLED")
        self._items = self.page_steps = ItemMaker(
            self.crawler, self.arguments, may_render, save_plan
        )

    @cached_property
    def shutdown(self) -> Shutdown:
        return Shutdown.of(self.crawler)

    @property
    def save_plan(self) -> SavePlan | None:
        return self._folder.plan if self._folder else None

    async def start(self) -> AsyncIterator[Any]:
        """Seeds the ledger and the frontier. It yields nothing, as requests would fill memory."""
        try:
            if self._loop:
                await self._loop.crawl()
        except Exception as error:
            self.shutdown.fail(error)
        return
        yield

    def is_congested(self) -> bool:
        return self._loop is None or self._loop.is_congested

    def excludes_url(self, url: str) -> bool:
        return self.arguments.excludes(url)

    def request_for_fetch(self, fetch: Fetch) -> Request:
        self.before_request(fetch)
        meta = {"verbatim_url": True, META_KEY: fetch}
        # A saved page's response may hold only its start, and a second look needs the network.
        if self._is_cached and (self.arguments.save or fetch.target.refetch):
            meta["dont_cache"] = True
        callback: Callable[[Response], Any] = self.parse
        if fetch.target.purpose == "sitemap":
            meta["download_maxsize"] = sitemaps.MAX_BYTES
        elif self._items.needs_probes(fetch) and not fetch.target.is_look:
            callback = self.probe_and_parse
        return Request(fetch.url, callback, errback=self.parse_failure, meta=meta, dont_filter=True)

    async def probe_and_parse(self, response: Response) -> UrlItem | None:
        """Gets a response that `soft_404` must compare with probes, and waits for those first."""
        if fetch := response.meta.get(META_KEY):
            try:
                await self._items.probe(fetch, response)
            except Stopped:
                self.leave_unfinished(fetch)
                return None
        return self.parse(response)

    def parse(self, response: Response) -> UrlItem | None:
        """Gets a fetch's last response, after any retries and redirects."""
        fetch: Fetch | None = response.meta.get(META_KEY)
        if fetch is None:  # A user's component made the request, and it has no line.
            return None
        if fetch.target.purpose == "sitemap":
            self.take_sitemap(sitemap_from(fetch, response))
            return None
        try:
            item = response.meta[ITEM_KEY] = self._items.make(fetch, response)
        except Stopped:
            self.leave_unfinished(fetch)
            return None
        if fetch.target.is_look:  # It gives no row, so spider middlewares must not see it.
            scheduler_of(self.crawler).deliver(item)
            return None
        self.complete(item)
        return item

    def parse_failure(self, failure: Failure) -> UrlItem | None:
        """Gets the error of a fetch's last attempt."""
        fetch: Fetch | None = failure.request.meta.get(META_KEY)  # type: ignore[attr-defined]
        if fetch is None:  # A user's component made the request, so Scrapy logs the error.
            failure.raiseException()
        error = failure.value
        assert error is not None
        if isinstance(error, Stopped):
            self.leave_unfinished(fetch)
            return None
        fault = fault_of(error)
        if fault is None and isinstance(error, IgnoreRequest):
            fault = ignored_fault(error)
        elif fault is None:
            logger.error("Could not fetch %s", fetch.url, exc_info=error)
            fault = internal_fault(error, "The download")
        return self._fail(fetch, fault)

    def skip_fetch(self, fetch: Fetch, reason: Fault) -> None:
        if item := self._fail(fetch, reason):
            scheduler_of(self.crawler).deliver(item)

    def _fail(self, fetch: Fetch, fault: Fault) -> UrlItem | None:
        fault = fetch.last_fault(fault)
        if fetch.target.purpose == "sitemap":
            self.take_sitemap(FetchedSitemap(fetch, fault))
            return None
        return UrlItem.of(fetch, fault)

    async def closed(self, reason: str) -> None:
        if self._folder:
            self._folder.close()
        if self._loop:
            self.summary = await finish_run(self.run, self._loop)
        elif self.shutdown.error:
            self.summary = Summary(*explain(self.shutdown.error))
        if self.summary:
            record_ending(self.settings, self.console, self.summary)
            if not self.settings[PRINTS_SUMMARY]:
                self.summary.on_delivered()

    # The steps that need the ledger. A worker process has none, and overrides them.

    def before_request(self, fetch: Fetch) -> None:
        self.run.recorder.prepare(fetch)

    def complete(self, item: UrlItem) -> None:
        if item.result.not_modified:
            self.run.recorder.fill_in(item)

    def note_sighting(self, sighting: Sighting) -> None:
        self.run.prover.note_sighting(sighting)

    def admit_item(self, item: object) -> bool:
        if not isinstance(item, UrlItem):
            return True
        if target := item.result.target:
            self.run.scheduler.stragglers.forget(target.id, target.address.host)
        is_admitted = self.run.prover.admit(item)
        if is_admitted and self._folder:
            self._folder.commit(item)
        return is_admitted

    def take_sitemap(self, sitemap: FetchedSitemap) -> None:
        self.run.take_sitemap(sitemap)

    def leave_unfinished(self, fetch: Fetch) -> None:
        self.run.leave_unfinished(fetch)


def check_subclass(spider: type[UrlsSpider]) -> None:
    """Raises UsageError if a subclass replaces one of the Scrapy methods that make the rows."""
    for name in ("start", "parse", "closed"):
        if getattr(spider, name) is not getattr(UrlsSpider, name):
            raise UsageError(
                f"{spider.__name__} cannot have its own {name}(): the urls spider needs that method"
                " to make its rows. Add columns with [extract], a pipeline or a spider middleware,"
                " or subclass scrapy.Spider, which gets the same limits. See docs/extending.md."
            )
