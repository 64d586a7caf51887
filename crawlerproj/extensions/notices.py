"""Says, once each, which of the user's settings and `meta` keys have no effect."""

import logging

from scrapy import Request, signals
from scrapy.crawler import Crawler

from crawlerproj.config import ignored
from crawlerproj.config.components import own_components
from crawlerproj.engine.frontier_service import FetchOwner
from crawlerproj.engine.scrapy_internals import Service
from crawlerproj.model.fetch import META_KEY

logger = logging.getLogger(__name__)


class Notices(Service):
    """Logs the notices. The `urls` spider gives those on settings itself, once for all workers."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        is_list = isinstance(crawler.spider, FetchOwner)
        self._for_any = ignored.META | ignored.LIST_META if is_list else ignored.META
        self._for_rows = self._for_any | ignored.ROW_META
        self._said: set[str] = set()
        if not is_list:
            for notice in ignored.notices_for(crawler.settings, is_list=False):
                logger.warning(notice)
            if crawler.settings["DRY_RUN"]:
                logger.warning(
                    "DRY_RUN is on, so no request is sent and JOBDIR is left alone."
                    " Only outputs that are named on the command line are written."
                )
        if not is_list or any(own_components(crawler.settings)):
            crawler.signals.connect(self._check_meta, signals.request_reached_downloader)

    def _check_meta(self, request: Request) -> None:
        purpose = request.meta[META_KEY].target.purpose
        reasons = self._for_rows if purpose == "page" else self._for_any
        for key in sorted((reasons.keys() & request.meta.keys()) - self._said):
            self._said.add(key)
            logger.warning("The meta key %s has no effect here: %s.", key, reasons[key])
