"""From a fetch's last response to its item, with the steps that the arguments ask for."""

import logging
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawlerproj.columns import any_needs
from crawlerproj.config.arguments import Arguments
from crawlerproj.downloader import downloader_of
from crawlerproj.engine.gc_tuning import BodyCollector
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.items import UrlItem
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.outcomes import internal_fault
from crawlerproj.pages.inspector import Inspector
from crawlerproj.pages.reader import PageReader
from crawlerproj.run.probing import Prober, needs_probes
from crawlerproj.saving.drafts import Drafts, SavePlan
from crawlerproj.saving.rereading import headers_to_store
from crawlerproj.transport.errors import Stopped
from crawlerproj.transport.responses import STATUS_SUFFICES_KEY

logger = logging.getLogger(__name__)


class ItemMaker:
    """Makes each URL's item. Making one hooks parsing, rendering and saving into the downloader.

    `meta` is what every request must carry for that. Raises UsageError.
    """

    def __init__(
        self, crawler: Crawler, arguments: Arguments, may_render: bool, save_plan: SavePlan | None
    ) -> None:
        self._crawler, self._arguments = crawler, arguments
        self._downloader, self._bodies = downloader_of(crawler), BodyCollector()
        self._reader = self._downloader.reader = PageReader(arguments, crawler.settings)
        crawler.signals.connect(self._reader.close, signals.spider_closed)
        self._inspector = Inspector(arguments, crawler.settings, self._reader)
        self._prober = Prober(crawler, arguments)
        self._drafts = self._enable_saving(save_plan) if save_plan else None
        if may_render and arguments.render != "never":
            self._enable_rendering()
        self.meta = self._request_meta()

    def needs_probes(self, fetch: Fetch) -> bool:
        return needs_probes(fetch, self._arguments.checks)

    async def probe(self, fetch: Fetch, response: Response) -> None:
        """Waits for the probes of `soft_404` beside the page. Raises Stopped."""
        try:
            await self._prober.add_samples(fetch, response)
        except Stopped:
            raise
        except Exception:
            logger.exception("Could not probe beside %s", fetch.url)

    def make(self, fetch: Fetch, response: Response) -> UrlItem:
        """Raises Stopped if the body could not be saved."""
        self._bodies.count(len(response.body))
        try:
            item = self._inspector.inspect(fetch, response)
        except Exception as error:
            logger.exception("Could not read %s", fetch.url)
            item = UrlItem.of(fetch, internal_fault(error))
        if self._drafts:
            self._drafts.describe(item, fetch, response)
            if item.result.draft:
                item.result.saved_headers = headers_to_store(response)
        return item

    def _enable_rendering(self) -> None:
        from crawlerproj.render.renderer import Renderer

        renderer = Renderer(self._crawler, self._arguments, self._downloader.curl, self._reader)
        self._downloader.renderer = renderer
        self._crawler.signals.connect(renderer.close, signals.spider_closed)

    def _enable_saving(self, plan: SavePlan) -> Drafts:
        crawler = self._crawler
        drafts = Drafts(plan, self._arguments, crawler.settings, Shutdown.of(crawler).fail)
        self._downloader.curl.sink_for = drafts.sink_for
        crawler.signals.connect(drafts.close, signals.spider_closed)
        return drafts

    def _request_meta(self) -> dict[str, Any]:
        arguments, meta = self._arguments, {"verbatim_url": True}
        if any_needs(arguments.fields, "certificate") or "cert_expiry" in arguments.checks:
            meta["wants_certificate"] = True
        if not arguments.needs_bodies:
            meta[STATUS_SUFFICES_KEY] = True
        if self._drafts and self._crawler.settings.getbool("HTTPCACHE_ENABLED"):
            meta["dont_cache"] = True  # a response may hold only its body's start
        return meta
