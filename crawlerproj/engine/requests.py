"""Between fetches and Scrapy's requests: our own requests, and what users' middlewares add."""

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from crawlerproj.frontier import robots
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.outcomes import Fault, internal_fault
from crawlerproj.model.sightings import Cause
from crawlerproj.model.urls import address_of
from crawlerproj.pages.checking import wall_in
from crawlerproj.transport.errors import Stopped, fault_of

_META = {
    "verbatim_url": True,
    "download_maxsize": robots.MAX_BYTES,
    "allow_offsite": True,
    "dont_redirect": True,
    "dont_merge_cookies": True,
}
_OUR_META = frozenset({META_KEY, "verbatim_url", "download_latency", "retry_times"})


def own_request(fetch: Fetch) -> Request:
    """Returns the request for robots.txt, or for a breaker's trial. No spider sees its answer."""
    meta = {**_META, META_KEY: fetch}
    if fetch.target.purpose == "trial" or fetch.target.is_look:
        meta["dont_cache"] = True
    return with_overrides(Request(fetch.url, NO_CALLBACK, meta=meta, dont_filter=True), fetch)


def keep_overrides(fetch: Fetch, request: Request) -> None:
    """Notes on a fetch what middlewares put on its request, since it waits on disk without it."""
    if request.url != fetch.url:
        fetch.go_to(address_of(request.url))
    meta = {key: value for key, value in request.meta.items() if key not in _OUR_META}
    fetch.request_overrides = None
    if meta or request.headers or request.method != "GET":
        headers, method = dict(request.headers.items()), request.method
        fetch.request_overrides = {
            "meta": meta,
            "headers": headers,
            "method": method,
            "body": request.body,
        }


def with_overrides(request: Request, fetch: Fetch) -> Request:
    overrides = fetch.request_overrides
    if not overrides:
        return request
    return request.replace(cls=Request, **overrides | {"meta": overrides["meta"] | request.meta})


def robots_result(
    fetch: Fetch, result: Response | BaseException, agent: str, knows_walls: bool
) -> robots.RobotsResult:
    """Returns the rules, the fault for the origin's URLs, or None if it must be asked again."""
    if isinstance(result, Response):
        rules = _rules_in(fetch, result, agent, knows_walls)
    else:
        rules = _rules_without_answer(fetch, result)
    return rules._replace(sighting=fetch.sighting) if isinstance(rules, Fault) else rules


def _rules_in(
    fetch: Fetch, response: Response, agent: str, knows_walls: bool
) -> robots.RobotsResult:
    if fetch.fault:  # The retry middleware has found that the server asks for too long a wait.
        return fetch.fault
    # RFC 9309 lets nothing be fetched after a 5xx, and anything after a 4xx. So a wall changes the
    # result only of a 5xx, and of a 429, which would else be tried again.
    may_matter = response.status >= 500 or response.status == 429
    if knows_walls and may_matter and (wall := wall_in(response, fetch.chain)):
        if response.status // 100 != 5:
            return robots.ALLOW_ALL
        return Fault("bot_wall", f"{wall.rstrip('.')} (in place of robots.txt).")
    return robots.rules_from(response.status, response.body, agent)


def _rules_without_answer(fetch: Fetch, error: BaseException) -> robots.RobotsResult:
    fault = fault_of(error)
    if isinstance(error, Stopped) or (fault and fetch.may_fall_back(fault)):
        return None
    if fault is None:
        is_ignored = isinstance(error, IgnoreRequest)
        return robots.ALLOW_ALL if is_ignored else internal_fault(error, "Fetching robots.txt")
    if fault.error == "blocked" and fetch.from_public and not fetch.chain:
        return robots.Rules(is_unread=True)
    if fault.error in ("redirect_loop", "bad_redirect", "blocked", "excluded"):
        # There is no file to be had. A page that is blocked too fails by itself.
        return robots.ALLOW_ALL
    if fault.error in ("timeout", "protocol") and fault.retryable and not fault.cause:
        detail = f"robots.txt got no answer, so the page was not asked for. {fault.detail}"
        return fault._replace(detail=detail, cause=Cause.ROBOTS_UNANSWERED)
    return fault
