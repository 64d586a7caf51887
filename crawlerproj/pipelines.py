"""Item pipelines of the `urls` spider. Users' own run first, and the ledger's last."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from copy import deepcopy
from functools import cached_property
from typing import Any, Self, cast

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem
from scrapy.pipelines import ItemPipelineManager

from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.extensions.closespider import CloseSpider
from crawlerproj.items import FetchResult, Row, UrlItem
from crawlerproj.ledger.results import Stage
from crawlerproj.model.exits import CrawlError
from crawlerproj.model.outcomes import internal_fault
from crawlerproj.run.recorder import Recorder
from crawlerproj.spiders.urls import UrlsSpider

logger = logging.getLogger(__name__)

HOOK_TIMEOUT = 10  # `close_spider` gets longer than an item does, since it may save them all.

_SLICE = 0.02


class LedgerPipeline:
    """Collects the results: writes each URL's item to the ledger, from which the feeds are made."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._limits = CloseSpider.of(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    @cached_property
    def _recorder(self) -> Recorder:
        """Returns the run's recorder, which does not exist yet when the pipelines are made."""
        return cast(UrlsSpider, self._crawler.spider).run.recorder

    def process_item(self, item: Any) -> Any:
        if isinstance(item, UrlItem):  # Any other is a user's own, and has no row.
            result, columns = item.result, ItemAdapter(item)
            if result.untouched and not columns.get("outcome"):  # The exit code depends on it.
                columns["outcome"] = result.untouched["outcome"]
            self.write(result, item, Stage.SETTLED)
        return item

    def write(self, result: FetchResult, columns: Row, stage: Stage) -> None:
        try:
            self._recorder.record(result, columns, stage)
            counts_failures = stage == Stage.SETTLED and self._limits.left("errorcount")
            if counts_failures and self._recorder.has_failed(result, columns):
                self._limits.count("errorcount")
        except Exception as error:
            Shutdown.of(self._crawler).fail(error)


class Pipelines(ItemPipelineManager):
    """Runs the pipelines, and sees to it that a URL has its row whatever users' own do to it."""

    crawler: Crawler
    _slice_ends: float | None = None

    @cached_property
    def _ledger(self) -> LedgerPipeline:
        return next(step for step in self.middlewares if isinstance(step, LedgerPipeline))

    async def open_spider_async(self) -> None:
        await self._run_hooks("open_spider", super().open_spider_async())

    async def close_spider_async(self) -> None:
        try:
            await self._run_hooks("close_spider", super().close_spider_async())
        except CrawlError as error:
            Shutdown.of(self.crawler).fail(error)

    async def process_item_async(self, item: Any) -> Any:
        if len(self.middlewares) == 1 or not isinstance(item, UrlItem):
            return await super().process_item_async(item)
        untouched = item.result.untouched = deepcopy(dict(item))
        try:
            await self._give_way()
            processed = await super().process_item_async(item)
            if processed is None:
                raise TypeError("process_item must return the item or raise DropItem")
            if not isinstance(processed, UrlItem):  # The ledger could not tell whose it is.
                self._ledger.process_item(item.replaced_by(processed))
            return processed
        except DropItem:
            self._ledger.write(item.result, untouched, Stage.DROPPED)
            raise
        except asyncio.CancelledError:
            self._ledger.write(item.result, untouched, Stage.UNFINISHED)
            raise
        except Exception as error:
            broken = untouched | internal_fault(error, "A pipeline").columns
            self._ledger.write(item.result, broken, Stage.SETTLED)
            raise

    async def _run_hooks(self, name: str, hooks: Coroutine[Any, Any, None]) -> None:
        shutdown, deadline = Shutdown.of(self.crawler), CloseSpider.of(self.crawler).deadline
        task = asyncio.create_task(hooks)
        while not (await asyncio.wait([task], timeout=0.1))[0]:
            if time.monotonic() > min(deadline, shutdown.interrupted_at) + HOOK_TIMEOUT:
                task.cancel()
                raise CrawlError(
                    f"A pipeline's {name} was cut off {HOOK_TIMEOUT} s after the stop."
                )
        if error := task.exception():
            logger.error("A pipeline's %s failed", name, exc_info=error)
            raise CrawlError(internal_fault(error, f"A pipeline's {name}").detail)

    async def _give_way(self) -> None:
        """Yields to the event loop now and then, so that slow pipelines do not stall transfers."""
        while self._slice_ends is not None and time.monotonic() > self._slice_ends:
            await asyncio.sleep(0)
        if self._slice_ends is None:
            self._slice_ends = time.monotonic() + _SLICE
            asyncio.get_running_loop().call_later(0.001, self._end_slice)

    def _end_slice(self) -> None:
        self._slice_ends = None
