"""Takes a request through the downloader, the spider and the pipeline without Scrapy's engine.

The engine and its scraper cost a fifth of a small page's time, in Deferreds and tasks. They are
needed only when a user's spider middleware, pipeline or signal handler may wait for an item.
"""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.logformatter import LogFormatterResult
from scrapy.utils.log import logformatter_adapter
from twisted.python.failure import Failure

from crawlerproj.engine.frontier_service import FetchOwner
from crawlerproj.engine.scrapy_internals import EngineSlot, has_receivers, only_pipeline
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.outputs.logs import log_level
from crawlerproj.transport.errors import Stopped

_Download = asyncio.Task[Response | Request]


class Shortcut:
    """Does what the engine would, in the same order and with the same signals, stats and log."""

    def __init__(self, crawler: Crawler, owner: FetchOwner, pipeline: Any) -> None:
        self._crawler, self._owner, self._pipeline = crawler, owner, pipeline
        self._slot, self._shutdown = EngineSlot(crawler), Shutdown.of(crawler)
        self._logs = log_level(crawler.settings) <= logging.DEBUG

    @classmethod
    def if_possible(cls, crawler: Crawler, owner: FetchOwner) -> "Shortcut | None":
        """Returns None if the crawl needs Scrapy's engine. This is the one place that decides."""
        pipeline = only_pipeline(crawler)
        if pipeline is None or has_receivers(crawler, signals.item_scraped):
            return None
        return cls(crawler, owner, pipeline)

    def start(self, request: Request, download: Callable[[Request], _Download]) -> None:
        self._slot.add(request)
        download(request).add_done_callback(partial(self._take_download, request))

    def deliver(self, item: Any, response: Response | None = None) -> None:
        """Passes an item to the pipeline, unless the spider holds it back."""
        if item is None or not self._owner.admit_item(item):
            return
        crawler, spider = self._crawler, self._crawler.spider
        self._pipeline.process_item(item)
        if self._logs and spider:
            self._log("scrapy.core.scraper", crawler.logformatter.scraped(item, response, spider))
        crawler.signals.send_catch_log(
            signals.item_scraped, item=item, response=response, spider=spider
        )

    def _take_download(self, request: Request, download: _Download) -> None:
        is_done = True
        try:
            result = (
                Stopped() if download.cancelled() else download.exception() or download.result()
            )
            if isinstance(result, Request):
                self._crawler.engine.crawl(result)
            elif not isinstance(result, Response):
                self.deliver(_call_errback(request, result))
            elif inspect.iscoroutine(item := self._call_callback(request, result)):
                task = self._shutdown.scraper_tasks.start(self._deliver_later(item, result))
                task.add_done_callback(lambda _: self._slot.remove(request))
                is_done = False
            else:
                self.deliver(item, result)
        except Exception as error:
            self._shutdown.fail(error)
        finally:
            if is_done:
                self._slot.remove(request)

    async def _deliver_later(self, item: Awaitable[Any], response: Response) -> None:
        try:
            self.deliver(await item, response)
        except Exception as error:
            self._shutdown.fail(error)

    def _call_callback(self, request: Request, response: Response) -> Any:
        crawler, spider = self._crawler, self._crawler.spider
        assert request.callback and spider
        callback, request = request.callback, response.request or request
        response.request = request
        if self._logs:
            self._log("scrapy.core.engine", crawler.logformatter.crawled(request, response, spider))
        crawler.signals.send_catch_log(
            signals.response_received, response=response, request=request, spider=spider
        )
        return callback(response)

    def _log(self, name: str, line: LogFormatterResult | None) -> None:
        if line is not None:
            extra = {"spider": self._crawler.spider}
            logging.getLogger(name).log(*logformatter_adapter(line), extra=extra)


def _call_errback(request: Request, error: BaseException) -> Any:
    assert request.errback
    failure = Failure(error)
    failure.request = request  # type: ignore[attr-defined]
    return request.errback(failure)
