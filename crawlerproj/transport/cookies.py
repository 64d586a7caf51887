"""Cookies for one redirect chain.

A fetch holds them as a tuple, since it is pickled while it waits and a jar cannot be.
"""

import re
from collections.abc import Iterable
from email.message import Message
from email.utils import formatdate
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.request import Request

from crawlerproj.model.fetch import Fetch, StoredCookie
from crawlerproj.model.networks import parse_ip
from crawlerproj.model.statuses import http_timestamp
from crawlerproj.model.urls import endpoint, public_suffixes

_MOST = 100
_LONGEST = 4096 + 1024  # Browsers allow this much for name and value, and then for attributes.
_FAR_OFF = 1e11  # This moment can still be written as a date.
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_ATTRIBUTE = re.compile(
    r"(?i)domain\s*=\s*\S+|path\s*=\s*/.*|max-age\s*=\s*-?[0-9]{1,18}|(secure|httponly|samesite)\b.*"
)
_POLICY = DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)


class _SetCookies:
    """The part of urllib's response that a cookie jar reads."""

    def __init__(self, headers: Iterable[str]) -> None:
        self._message = Message()
        for header in headers:
            if len(header) <= _LONGEST and not _CONTROL.search(header):
                self._message["Set-Cookie"] = _without_bad_attributes(header)

    def info(self) -> Message:
        return self._message


def store_cookies(fetch: Fetch, headers: Iterable[str]) -> None:
    """Takes the Set-Cookie headers of an answer from the fetch's present URL."""
    earlier = {stored.cookie: stored.origin for stored in fetch.cookies}
    jar, request = _jar(earlier), Request(fetch.url)
    response: Any = _SetCookies(headers)
    name = endpoint(fetch.origin)[0]
    for cookie in jar.make_cookies(response, request):  # This also drops those that it expires.
        domain = cookie.domain.lstrip(".")
        if cookie.domain_specified and (parse_ip(name) or not _may_be_shared(domain)):
            if domain != name:
                continue
            cookie.domain, cookie.domain_specified = _as_in_jar(name), False
        elif cookie.domain_specified and not f".{name}".endswith(cookie.domain):
            continue
        jar.set_cookie(cookie)
    kept = [StoredCookie(cookie, earlier.get(cookie, fetch.origin)) for cookie in jar]
    fetch.cookies = tuple(kept[:_MOST])


def cookie_header(fetch: Fetch) -> str:
    if not fetch.cookies:
        return ""
    request = Request(fetch.url)
    _jar(cookies_of_host(fetch)).add_cookie_header(request)
    return request.get_header("Cookie", "")


def cookies_of_host(fetch: Fetch) -> list[Cookie]:
    """Returns the cookies that may go to the fetch's present origin, on any path."""
    return [stored.cookie for stored in fetch.cookies if _may_go_to(stored, fetch.origin)]


def forget_cookies_of_host(fetch: Fetch) -> None:
    fetch.cookies = tuple(s for s in fetch.cookies if not _may_go_to(s, fetch.origin))


def _without_bad_attributes(header: str) -> str:
    """Returns the header without malformed attributes, for which a jar would drop the cookie."""
    kept, *attributes = map(str.strip, header.split(";"))
    for attribute in attributes:
        name, _, value = attribute.partition("=")
        if _ATTRIBUTE.fullmatch(attribute):
            kept += f"; {attribute}"
        elif name.strip().lower() == "expires" and (end := http_timestamp(value)) is not None:
            kept += f"; expires={formatdate(min(end, _FAR_OFF), usegmt=True)}"
    return kept


def _may_go_to(stored: StoredCookie, origin: str) -> bool:
    """Returns True if the cookie may be sent to the origin.

    Without `Domain`, it does not go to other ports, as they may be other people's servers.
    """
    name, port = endpoint(origin)
    if stored.cookie.domain_specified:
        return f".{name}".endswith(stored.cookie.domain)
    own_name, own_port = endpoint(stored.origin)
    is_upgrade = stored.origin.startswith("http:") and origin.startswith("https:")
    return name == own_name and (port == own_port or is_upgrade or {port, own_port} == {80, 443})


def _jar(cookies: Iterable[Cookie]) -> CookieJar:
    jar = CookieJar(_POLICY)
    for cookie in cookies:
        jar.set_cookie(cookie)
    return jar


def _as_in_jar(name: str) -> str:
    return name if "." in name else f"{name}.local"


def _may_be_shared(domain: str) -> bool:
    """Returns False for a public suffix, such as co.uk or github.io."""
    return "." in domain and public_suffixes()(domain).suffix != domain
