"""Request headers: the defaults, a host's own, a fetch's, and which of them may go where."""

import re
import sqlite3
from collections.abc import Callable, Mapping
from functools import cached_property

from scrapy import Request
from scrapy.settings import BaseSettings
from scrapy.spidermiddlewares import referer

from crawlerproj.model.fetch import AssetUse, Fetch
from crawlerproj.transport.cookies import cookie_header
from crawlerproj.transport.decoding import ACCEPT_ENCODING

# A default header with such a name is a credential, and goes only to the hosts that are listed.
_CREDENTIAL = re.compile(
    rb"^(?!proxy-).*(auth|cookie|key|token|session|secret|passw|credential|signature|jwt|bypass)",
    re.IGNORECASE,
)
# Any other header that the user gives to one host may be a key.
_NEVER_SECRET = (b"Accept", b"Accept-Encoding", b"Accept-Language", b"User-Agent")
_REFERRER_POLICIES: dict[str, Callable[[], referer.ReferrerPolicy]] = {
    "no-referrer": referer.NoReferrerPolicy,
    "never": referer.NoReferrerPolicy,
    "no-referrer-when-downgrade": referer.NoReferrerWhenDowngradePolicy,
    "same-origin": referer.SameOriginPolicy,
    "origin": referer.OriginPolicy,
    "strict-origin": referer.StrictOriginPolicy,
    "origin-when-cross-origin": referer.OriginWhenCrossOriginPolicy,
    "strict-origin-when-cross-origin": referer.StrictOriginWhenCrossOriginPolicy,
    "unsafe-url": referer.UnsafeUrlPolicy,
}
_Fields = dict[bytes, list[bytes]]


class RequestHeaders:
    """Builds each request's header lines, and keeps credentials to the origins meant for them.

    It must be told which origins the user listed, as against those that a link, a redirect or a
    sitemap named. Credentials go over http only to a listed origin. Those that name no host go
    only to listed hosts.
    """

    def __init__(self, settings: BaseSettings) -> None:
        defaults = {"User-Agent": settings["USER_AGENT"], **settings["DEFAULT_REQUEST_HEADERS"]}
        self._defaults = _encode(defaults)
        if settings.getbool("COMPRESSION_ENABLED"):
            self._defaults = {b"Accept-Encoding": [ACCEPT_ENCODING], **self._defaults}
        secret_names = list(filter(_CREDENTIAL.match, self._defaults))
        self._credentials = {name: self._defaults.pop(name) for name in secret_names}
        self._by_host = {
            host: _encode(own["headers"])
            for host, own in settings["DOWNLOAD_SLOTS"].items()
            if own.get("headers")
        }
        self._has_login = bool(settings["HTTPAUTH_USER"] or settings["HTTPAUTH_PASS"])
        self._login_domain = re.sub(r":\d+$", "", settings["HTTPAUTH_DOMAIN"] or "").lower()
        self._plain = _lines(self._defaults)

    def has_secrets_for(self, host: str) -> bool:
        return bool(self._credentials) or host in self._by_host or self._has_login_for(host)

    def signs_in_to(self, host: str) -> bool:
        """Returns True if requests for the host's pages may carry a login, a cookie or a key."""
        if self._has_login_for(host) or (self._credentials and self.listed_origins(host)):
            return True
        return any(name not in _NEVER_SECRET for name in self._by_host.get(host, ()))

    def note_listed(self, host: str, origin: str) -> None:
        if self.has_secrets_for(host):
            self._listed.execute("INSERT OR IGNORE INTO listed VALUES (?, ?)", (host, origin))

    def listed_origins(self, host: str) -> list[str]:
        """Returns the host's origins that the user listed, if there are credentials for it."""
        if not self.has_secrets_for(host):
            return []
        rows = self._listed.execute("SELECT origin FROM listed WHERE host = ?", (host,))
        return [origin for (origin,) in rows]

    def lines(
        self, request: Request, fetch: Fetch, for_range: Mapping[bytes, bytes] = {}
    ) -> list[bytes]:
        own = request.headers
        if not (
            own
            or for_range
            or fetch.auth
            or fetch.cookies
            or fetch.validators
            or fetch.used_by
            or self.has_secrets_for(fetch.host)
        ):
            return self._plain
        listed = self.listed_origins(fetch.host)
        may_send_secrets = fetch.origin.startswith("https:") or fetch.origin in listed
        fields = dict(self._defaults)
        if not fetch.target.is_anonymous:
            if listed and may_send_secrets and _is_own_page(fetch):
                fields |= self._credentials
            for name, values in self._by_host.get(fetch.host, {}).items():
                if may_send_secrets or name in _NEVER_SECRET:
                    fields[name] = values
        if fetch.auth and fetch.auth[0] == fetch.origin:
            fields[b"Authorization"] = [fetch.auth[1].encode()]
        if cookies := cookie_header(fetch):
            given = fields.get(b"Cookie", [])
            fields[b"Cookie"] = [b"; ".join([*given, cookies.encode("latin-1", "replace")])]
        if fetch.validators and fetch.validators.url == fetch.url:
            _, etag, date = fetch.validators
            fields |= _encode({"If-None-Match": etag, "If-Modified-Since": date}, "latin-1")
        if fetch.used_by and (page := _referer(fetch.used_by, fetch.url)):
            fields.setdefault(b"Referer", [page.encode()])
        added = dict(own.items())
        is_ours = fetch.target.purpose != "request"
        if is_ours and not may_send_secrets and self._has_login_for(fetch.host):
            added.pop(b"Authorization", None)  # Scrapy's middleware adds it over any scheme
        fields |= added | {name: [value] for name, value in for_range.items()}
        fields.pop(b"Proxy-Authorization", None)  # It goes to the proxy alone.
        return _lines(fields)

    def close(self) -> None:
        if "_listed" in vars(self):
            self._listed.close()

    def _has_login_for(self, host: str) -> bool:
        domain = self._login_domain
        return self._has_login and (not domain or f".{host}".endswith(f".{domain}"))

    @cached_property
    def _listed(self) -> sqlite3.Connection:
        """Returns a temporary database, because a list may have millions of hosts."""
        db = sqlite3.connect("", check_same_thread=False)
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("CREATE TABLE listed (host, origin, PRIMARY KEY (host, origin)) WITHOUT ROWID")
        return db


def _is_own_page(fetch: Fetch) -> bool:
    """Returns True for a page or sitemap in scope that no redirect took to another origin."""
    target = fetch.target
    has_stayed = fetch.first_url.startswith(fetch.origin + "/")
    return has_stayed and target.purpose in ("page", "sitemap", "trial") and not target.external


def _referer(use: AssetUse, url: str) -> str | None:
    """Returns what a browser would send for this hop of an asset's request."""
    named = (
        _REFERRER_POLICIES.get(name.strip()) for name in use.referrer_policy.lower().split(",")
    )
    policy = [referer.StrictOriginWhenCrossOriginPolicy, *filter(None, named)][-1]
    return policy().referrer(use.page, url)


def _encode(headers: Mapping[str, str | None], encoding: str = "utf-8") -> _Fields:
    return {
        name.title().encode(): [value.encode(encoding, "replace")]
        for name, value in headers.items()
        if value is not None
    }


def _lines(fields: _Fields) -> list[bytes]:
    """Returns the lines for libcurl, to which `Name;` is an empty header and `Name:` is none."""
    lines = [
        b"%b: %b" % (name, value) if value else name + b";"
        for name, values in fields.items()
        for value in values
    ]
    if b"Content-Type" not in fields:  # libcurl would call any body a form.
        lines.append(b"Content-Type:")
    return [*(line.translate(None, b"\r\n\0") for line in lines), b"Expect:"]
