"""A site on a stock CrawlSpider. Nothing but the site's own origin is asked."""

import re
from collections.abc import AsyncIterator
from typing import Any, ClassVar

from scrapy import Request
from scrapy.http import Response
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule


class SiteSpider(CrawlSpider):
    name = "site"
    custom_settings: ClassVar = {"HTTPERROR_ALLOWED_CODES": [404]}

    def __init__(self, url: str, **arguments: Any) -> None:
        self.url = url
        within = LinkExtractor("^" + re.escape(url.rpartition("/")[0]) + "/", deny_extensions=())
        self.rules = [Rule(within, "describe", follow=True)]
        super().__init__(**arguments)

    async def start(self) -> AsyncIterator[Request]:
        yield Request(self.url)

    def describe(self, response: Response) -> dict[str, object]:
        return {"url": response.url, "status": response.status}
