"""Lets users' spider middlewares replace a URL's item with another object."""

from collections.abc import AsyncIterator
from typing import Any

from itemadapter import is_item
from scrapy import Request
from scrapy.http import Response

from crawlerproj.engine.ordinary import CONTINUES_KEY
from crawlerproj.items import ITEM_KEY, UrlItem
from crawlerproj.model.fetch import META_KEY, Fetch


class ItemMatchMiddleware:
    """The outermost spider middleware. It is on only when there are others.

    If the spider's own item is not among their output, a copy of its request counts as one more
    try for the row. Without that, their first item becomes the row. Any other item or request
    has no row.
    """

    async def process_spider_output(
        self, response: Response, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        held, is_matched = [], False
        async for output in result:
            is_matched = is_matched or isinstance(output, UrlItem)
            if is_matched:
                yield output
            else:
                held.append(output)
        own: UrlItem | None = response.meta.pop(ITEM_KEY, None)
        if own is not None and not is_matched:
            _match_to_row(own, held, response.meta[META_KEY])
        for output in held:
            yield output


def _match_to_row(own: UrlItem, outputs: list[Any], fetch: Fetch) -> None:
    for output in outputs:
        is_copy = isinstance(output, Request) and output.meta.get(META_KEY) is fetch
        if is_copy and output.url == fetch.url:
            output.meta[CONTINUES_KEY] = fetch
            return
    for index, output in enumerate(outputs):
        if is_item(output):
            outputs[index] = own.replaced_by(output)
            return
