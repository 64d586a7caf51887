"""Scrapy's stock components, for the requests that users' components make under `urls`.

They leave the list's own URLs alone, whose redirects, cookies and statuses the crawler handles.
"""

from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import cookies, redirect
from scrapy.dupefilters import RFPDupeFilter
from scrapy.http import Response
from scrapy.spidermiddlewares import httperror

from crawlerproj.engine.ordinary import OrdinaryFetch
from crawlerproj.model.fetch import META_KEY


def _is_users(request: Request) -> bool:
    return isinstance(request.meta[META_KEY], OrdinaryFetch)


class UsersRedirectMiddleware(redirect.RedirectMiddleware):
    def process_response(self, request: Request, response: Response) -> Any:  # type: ignore[override]
        return super().process_response(request, response) if _is_users(request) else response

    def _engine_started(self) -> None:
        """Does nothing. Scrapy's method would warn that no middleware sets a Referer."""


class UsersCookiesMiddleware(cookies.CookiesMiddleware):
    def process_request(self, request: Request) -> Any:  # type: ignore[override]
        return super().process_request(request) if _is_users(request) else None

    def process_response(self, request: Request, response: Response) -> Any:  # type: ignore[override]
        return super().process_response(request, response) if _is_users(request) else response


class UsersHttpErrorMiddleware(httperror.HttpErrorMiddleware):
    def process_spider_input(self, response: Response) -> None:  # type: ignore[override]
        if META_KEY not in response.meta:
            super().process_spider_input(response)


class UsersDupeFilter(RFPDupeFilter):
    """Keeps nothing in JOBDIR, or the next run would send none of these requests."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        is_loud = crawler.settings.getbool("DUPEFILTER_DEBUG")
        return cls(None, is_loud, fingerprinter=crawler.request_fingerprinter)
