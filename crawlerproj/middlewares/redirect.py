"""Redirects and refreshes, with the chain recorded. Every hop goes back through the frontier.

Ordinary spiders' requests are left to Scrapy's own middleware.
"""

from typing import Self
from urllib.parse import quote_from_bytes

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawlerproj.engine.frontier_service import FetchOwner
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.masking import mask_password
from crawlerproj.model.outcomes import EXCLUDED, Fault
from crawlerproj.model.sightings import PLAIN, Cause, redirect_signature
from crawlerproj.model.statuses import REDIRECTS
from crawlerproj.model.urls import MAX_LINE, Address, has_other_scheme, resolve, split
from crawlerproj.pages.checking import looks_for_walls, wall_in
from crawlerproj.pages.inspector import came_from_public
from crawlerproj.pages.refresh import Refresh, refresh_of
from crawlerproj.transport.cookies import store_cookies
from crawlerproj.transport.errors import error_for

_ASCII = bytes(range(0x20, 0x7F))
_ROBOTS_HOPS = 10  # RFC 9309 asks for at least five


class RedirectMiddleware:
    """Returns the request for a redirect's next hop."""

    def __init__(self, crawler: Crawler) -> None:
        self._is_enabled = crawler.settings["REDIRECT_ENABLED"]
        self._most_hops = crawler.settings["REDIRECT_MAX_TIMES"]
        self._follows_refreshes = crawler.settings["METAREFRESH_ENABLED"]
        self._longest_delay = crawler.settings["METAREFRESH_MAXDELAY"]
        self._stops_at_walls = looks_for_walls(crawler.spider)
        self._keeps_cookies = crawler.settings.getbool("COOKIES_ENABLED")
        self._owner = crawler.spider if isinstance(crawler.spider, FetchOwner) else None
        self._excludes = getattr(crawler.spider, "excludes_url", lambda url: False)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_response(self, request: Request, response: Response) -> Request | Response:
        fetch: Fetch = request.meta[META_KEY]
        purpose = fetch.target.purpose
        if purpose in ("request", "trial") or not (self._is_enabled or purpose == "robots"):
            return response
        location = self.location_of(fetch, response)
        if location is None or (self._stops_at_walls and wall_in(response)):
            return response
        fetch.note_sent(response.status)
        target = _target(fetch, location)
        most = _ROBOTS_HOPS if purpose == "robots" else self._most_hops
        if len(fetch.chain) >= most:
            raise error_for(Fault("redirect_loop", f"Still redirecting after {most} hops."))
        if self._keeps_cookies and (cookies := response.headers.getlist(b"Set-Cookie")):
            store_cookies(fetch, [cookie.decode("latin-1") for cookie in cookies])
        self._note_if_elsewhere(fetch, target)
        fetch.redirect(response.status, target, came_from_public(response, fetch))
        if "#" in location:
            fetch.fragment = location.partition("#")[2].strip()
        elif fetch.route and response.status not in REDIRECTS:
            fetch.fragment = ""  # A script or a refresh does not pass the fragment on.
        if self._excludes(target.url):
            raise error_for(EXCLUDED)
        return request.replace(url=fetch.url, headers=None, method="GET", body=None)

    def _note_if_elsewhere(self, fetch: Fetch, target: Address) -> None:
        """Reports a redirect to another site, since many of those at once may be a portal's."""
        sighting, signature = fetch.sighting, redirect_signature(fetch.host, target.host)
        if self._owner and sighting and sighting.series and signature != PLAIN:
            self._owner.note_sighting(sighting._replace(signature=signature))

    def location_of(self, fetch: Fetch, response: Response) -> str | None:
        """Returns where the response leads: None if nowhere, and "" if it fails to say."""
        status = response.status
        if status in REDIRECTS or "navigated" in response.flags:
            return _location(response)
        # An error page that goes on to the home page is an error all the same.
        has_page = status in (200, 202, 203, 304) and fetch.target.purpose == "page"
        refresh = refresh_of(response) if has_page and self._follows_refreshes else None
        if refresh and refresh.delay <= self._longest_delay and _leaves(fetch, refresh):
            return refresh.url
        return None


def _leaves(fetch: Fetch, refresh: Refresh) -> bool:
    """Returns False if it reloads, opens an app, or is one of several pages that show in turn."""
    try:
        url = split(refresh.url).url
    except ValueError:
        return False
    is_rotation = refresh.delay > 0 and any(hop.url == url for hop in fetch.chain)
    return url != fetch.url and not is_rotation


def _location(response: Response) -> str:
    given = next(iter(response.headers.getlist(b"Location")), b"")
    try:
        return given.decode()
    except UnicodeDecodeError:  # Browsers send such bytes back as they came.
        return quote_from_bytes(given, _ASCII)


def _target(fetch: Fetch, location: str) -> Address:
    if not location:
        raise error_for(Fault("bad_redirect", "The redirect has no Location."))
    try:
        if len(location) <= MAX_LINE:
            return resolve(fetch.url, location)
    except ValueError:
        pass
    shown = mask_password(location)[:200]
    cause = Cause.OTHER_SCHEME if has_other_scheme(location) else None
    raise error_for(
        Fault("bad_redirect", f"The Location {shown!r} is no http(s) URL.", cause=cause)
    )
