"""From a fetch's last response to its item, with the steps that the arguments ask for."""

import logging
from typing import TYPE_CHECKING

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawlerproj.columns import any_needs
from crawlerproj.config.arguments import Arguments
from crawlerproj.downloader import downloader_of
from crawlerproj.engine.gc_tuning import BodyCollector
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.items import UrlItem
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.outcomes import internal_fault
from crawlerproj.pages.inspector import Inspector
from crawlerproj.pages.reader import PageReader
from crawlerproj.run.probing import Prober, needs_probes
from crawlerproj.saving.drafts import Drafts, SavePlan
from crawlerproj.saving.rereading import headers_to_store
from crawlerproj.transport.errors import Stopped
from crawlerproj.transport.exchange import BodyOptions

if TYPE_CHECKING:
    from crawlerproj.render.renderer import Renderer

logger = logging.getLogger(__name__)


class ItemMaker:
    """Makes each URL's item, and implements `PageSteps`. Making one may raise UsageError."""

    def __init__(
        self, crawler: Crawler, arguments: Arguments, may_render: bool, save_plan: SavePlan | None
    ) -> None:
        self._crawler, self._arguments = crawler, arguments
        self._bodies, self._reader = BodyCollector(), PageReader(arguments, crawler.settings)
        crawler.signals.connect(self._reader.close, signals.spider_closed)
        self._inspector = Inspector(arguments, crawler.settings, self._reader)
        self._prober = Prober(crawler, arguments)
        self._drafts = self._new_drafts(save_plan) if save_plan else None
        self._renderer = (
            self._new_renderer() if may_render and arguments.render != "never" else None
        )
        wants_expiry = (
            any_needs(arguments.fields, "certificate") or "cert_expiry" in arguments.checks
        )
        self._body_options = BodyOptions(None, not arguments.needs_bodies, wants_expiry)

    @property
    def pages_being_read(self) -> int:
        return self._reader.pages

    def is_reader_full(self) -> bool:
        return self._reader.is_full()

    def is_full(self) -> bool:
        return self._reader.is_full() or (self._renderer is not None and self._renderer.is_full())

    def body_options(self, request: Request) -> BodyOptions:
        fetch: Fetch = request.meta[META_KEY]
        options = self._body_options
        if fetch.target.purpose != "page" or fetch.target.is_direct:
            return BodyOptions()
        if fetch.wants_text:
            options = options._replace(status_suffices=False)
        if self._drafts and not fetch.target.is_look:
            options = options._replace(sink=self._drafts.sink_for(request))
        return options

    async def render(self, request: Request, response: Response, spent: float) -> Response:
        return await self._renderer.render(request, response, spent) if self._renderer else response

    async def read(self, fetch: Fetch, response: Response) -> None:
        if self._reader.must_read(fetch, response):
            await self._reader.read(fetch, response)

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
        self._bodies.note(response)
        try:
            item = self._inspector.inspect(fetch, response)
        except Exception as error:
            logger.exception("Could not read %s", fetch.url)
            item = UrlItem.of(fetch, internal_fault(error))
        item.result.server = response.ip_address
        if self._drafts and not fetch.target.is_look:
            self._drafts.describe(item, fetch, response)
            if item.result.draft:
                item.result.saved_headers = headers_to_store(response)
        return item

    def _new_renderer(self) -> "Renderer":
        from crawlerproj.render.renderer import Renderer

        send = downloader_of(self._crawler).send_own
        renderer = Renderer(self._crawler, self._arguments, send, self._reader)
        self._crawler.signals.connect(renderer.close, signals.spider_closed)
        return renderer

    def _new_drafts(self, plan: SavePlan) -> Drafts:
        crawler = self._crawler
        drafts = Drafts(plan, self._arguments, crawler.settings, Shutdown.of(crawler).fail)
        crawler.signals.connect(drafts.close, signals.spider_closed)
        return drafts
