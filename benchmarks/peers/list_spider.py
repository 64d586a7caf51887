"""A list of URLs on stock Scrapy, as its tutorial would have it."""

from collections.abc import AsyncIterator
from pathlib import Path

from scrapy import Request, Spider
from scrapy.http import Response


class ListSpider(Spider):
    name = "list"
    file: str

    async def start(self) -> AsyncIterator[Request]:
        with Path(self.file).open() as urls:
            for url in urls:
                yield Request(url.strip(), dont_filter=True)

    def parse(self, response: Response) -> dict[str, object]:
        listed = response.meta.get("redirect_urls", [response.url])[0]
        return {"url": listed, "status": response.status}
