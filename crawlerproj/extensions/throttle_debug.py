"""AUTOTHROTTLE_DEBUG: a line for each response, with its host's pace."""

import logging

from cachetools import LRUCache
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.engine.scrapy_internals import Service
from crawlerproj.model.fetch import META_KEY

logger = logging.getLogger(__name__)


class ThrottleDebug(Service):
    """Logs lines in Scrapy's form. With the `urls` spider they show without `-L INFO`."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        if not (settings["AUTOTHROTTLE_ENABLED"] and settings.getbool("AUTOTHROTTLE_DEBUG")):
            raise NotConfigured
        self._delays: LRUCache[str, int] = LRUCache(settings["QUEUE_SIZE"])
        crawler.signals.connect(self._show, signals.response_downloaded)

    def _show(self, request: Request, response: Response) -> None:
        host = FrontierService.of(self._crawler).host(request.meta[META_KEY].host)
        delay, latency = round(host.gap * 1000), request.meta.get("download_latency", 0) * 1000
        change, self._delays[host.name] = delay - self._delays.get(host.name, 0), delay
        console = getattr(self._crawler.spider, "console", None)
        say = getattr(console, "notice", logger.info)
        say(
            f"slot: {host.name} | conc:{host.open + 1:2d} | delay:{delay:5d} ms ({change:+d}) | "
            f"latency:{latency:5.0f} ms | size:{len(response.body):6d} bytes"
        )
