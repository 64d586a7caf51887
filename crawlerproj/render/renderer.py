"""Decides which responses go to the browser.

Every page is fetched plainly first, and the browser is handed that response. So the limits,
robots.txt, retries and redirects are those of any other URL, and no page is requested twice.
"""

import asyncio
import re
from importlib import import_module
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawlerproj.config.arguments import Arguments
from crawlerproj.config.extract import check_query
from crawlerproj.engine.attempts import SendOwn
from crawlerproj.model.exits import UsageError
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.pages.checking import wall_in
from crawlerproj.pages.extraction import has_selectors, is_empty
from crawlerproj.pages.reader import PageReader
from crawlerproj.pages.text import header, is_html
from crawlerproj.render.locate_browser import find_browser

if TYPE_CHECKING:
    from crawlerproj.render.browser import Browser

_WAITING_PER_TAB = 3


class Renderer:
    """Returns each response either unchanged or as the browser renders it."""

    def __init__(
        self, crawler: Crawler, arguments: Arguments, send: SendOwn, reader: PageReader
    ) -> None:
        self._reader = reader
        self._crawler, self._arguments, self._send = crawler, arguments, send
        if selector := crawler.settings["RENDER_WAIT_FOR"]:
            check_wait_for(selector)
        self._executable = find_browser(crawler.settings["RENDER_BROWSER"])
        self._browser: Browser | None = None
        self._pages = 0  # These are in the browser, or wait for a tab with their bodies in memory.
        self._most_pages: int = _WAITING_PER_TAB * crawler.settings["RENDER_MAX_PAGES"]

    def is_full(self) -> bool:
        return self._pages >= self._most_pages

    async def render(self, request: Request, response: Response, spent: float) -> Response:
        if not await self._is_wanted(request.meta[META_KEY], response):
            return response
        self._pages += 1
        try:
            browser = self._browser or await self._load_browser()
            return await browser.render(request, response, spent)
        finally:
            self._pages -= 1

    async def close(self) -> None:
        if self._browser:
            await self._browser.close()

    async def _load_browser(self) -> "Browser":
        await asyncio.to_thread(import_module, "playwright.async_api")  # The import is slow.
        from crawlerproj.render.browser import Browser

        if self._browser is None:
            self._browser = Browser(self._crawler, self._executable, self._send, self._arguments)
        return self._browser

    async def _is_wanted(self, fetch: Fetch, response: Response) -> bool:
        status, arguments = response.status, self._arguments
        if fetch.target.purpose != "page" or fetch.target.external:
            return False
        is_download = (header(response, b"Content-Disposition") or "").lower().startswith("attach")
        has_page = status not in (204, 205) and not 300 <= status < 400
        if is_download or not has_page or "truncated" in response.flags or not is_html(response):
            return False
        if "bot_wall" in arguments.checks and wall_in(response, fetch.chain):
            return False  # A wall is reported, and its challenge is never run.
        if arguments.render == "always":
            return True
        content = await self._reader.read(fetch, response)
        if content.shortfalls:  # The page is too heavy to parse, and so to render.
            return False
        if content.is_shell:
            return True
        return has_selectors(arguments.extract) and status < 300 and is_empty(content.columns)


def check_wait_for(selector: str) -> None:
    check_query("css", selector, "RENDER_WAIT_FOR")
    if scrapys := re.search(r"::\w+|:contains\b", re.sub(r"\[[^\]]*\]", "", selector)):
        raise UsageError(f"RENDER_WAIT_FOR is read by the browser, which knows no {scrapys[0]}.")
