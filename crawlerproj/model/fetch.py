"""What is to be fetched, and how far its fetch has come."""

from dataclasses import dataclass
from enum import Enum, auto
from http.cookiejar import Cookie
from math import inf
from typing import Any, Literal, NamedTuple, Self

from crawlerproj.model.networks import IP
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.pickling import pickled_by_position
from crawlerproj.model.sightings import PLAIN, Cause, Sighting, Signature
from crawlerproj.model.urls import Address, address_of, as_route, endpoint

META_KEY = "crawlerproj_fetch"  # A Scrapy request carries its fetch under this key.
# A response whose body was decoded has its Content-Encoding under this name.
ORIGINAL_ENCODING = b"X-Original-Content-Encoding"

# "trial" asks again for a page that has worked, to see whether its origin is up. "issuer" fetches
# a missing certificate. "request" is one that an ordinary spider or a user's component made.
Purpose = Literal["page", "sitemap", "robots", "trial", "issuer", "request"]


class Hop(NamedTuple):
    status: int
    url: str


class Validators(NamedTuple):
    url: str
    etag: str | None
    last_modified: str | None


class StoredCookie(NamedTuple):
    cookie: Cookie
    origin: str  # This origin has set it.


class AssetUse(NamedTuple):
    """How a page uses the asset that is being fetched."""

    page: str
    referrer_policy: str
    must_be_file: bool


class Refetch(NamedTuple):
    """Why a URL that has had a result is asked for again.

    "look" is a sample or a reference of a second look, and gives no row. "spoiled" replaces a
    result from a time of trouble. "confirm" checks a failure that would count as `broke`.
    """

    reason: Literal["look", "spoiled", "confirm"]
    at: float  # Failures of its hosts from before this time are forgotten.
    signature: Signature = PLAIN  # This is how the earlier result ended.
    times: int = 0  # Its results have been spoiled this many times.
    attempts: int = 0  # The earlier result had these, and a confirmation adds none.


class Remedy(NamedTuple):
    """What the transport would do differently if a failed request were sent again."""

    http1: bool = False
    sloppy: bool = False
    old_tls: bool = False
    keeps_slot: bool = False  # Its connection came when no slot was free, and was dropped.
    is_guess: bool = False  # The failure is most likely real, so this earns no request of its own.
    first_fault: Fault | None = None  # It stands if the other way gets no answer either.


class HostCondition(Enum):
    """What the frontier knew of the host when an attempt ended."""

    UP = auto()
    AWAY = auto()  # It has stopped working, and its requests wait until it is back.
    FLAKY = auto()  # It serves URLs that it has turned away.


class Target(NamedTuple):
    """What was asked for. Redirects and retries do not change it."""

    address: Address
    id: int = 0  # This is its id in the ledger, if it has a row. A second look's is negative.
    rank: int = 0  # Within an origin, the lowest rank goes first.
    from_public: bool = False  # A public address pointed here.
    external: bool = False  # A link out of scope is checked, but never followed.
    purpose: Purpose = "page"
    obeys_robots: bool = True
    is_direct: bool = False  # It came to the downloader without queueing.
    nesting: int = 0  # This many sitemap indexes stand above it.
    is_anonymous: bool = False  # Another host's page asks, so the user's secrets stay behind.
    refetch: Refetch | None = None
    # This is a fragment such as "/cart", which selects the page that a browser shows.
    route: str = ""

    @property
    def is_look(self) -> bool:
        return self.refetch is not None and self.refetch.reason == "look"

    @property
    def has_one_attempt(self) -> bool:
        return self.refetch is not None and self.refetch.reason != "spoiled"


@pickled_by_position
@dataclass(slots=True, eq=False)
class Fetch:
    """The progress of one target towards an answer, through every retry and redirect."""

    target: Target

    # The present hop.
    url: str
    host: str
    origin: str
    scheme_inferred: bool
    from_public: bool
    auth: tuple[str, str] | None  # It pairs an origin with its Authorization header.
    chain: tuple[Hop, ...] = ()
    fragment: str | None = None  # The last hop that names one replaces the link's own.
    # It is set if this machine can resolve the server's name.
    address_behind_proxy: IP | None = None
    https_fault: Fault | None = None  # This is why a name with no scheme is being tried over http.
    sighting: Sighting | None = None
    remedy: Remedy | None = None

    # What its requests send along, and what is wanted of their answers.
    cookies: tuple[StoredCookie, ...] = ()
    validators: Validators | None = None
    used_by: AssetUse | None = None
    # Users' middlewares have put these on its requests.
    request_overrides: dict[str, Any] | None = None
    wants_text: bool = False  # A line may expect some visible text of it.
    cache: Literal["unasked", "expected", "missed"] = "unasked"  # Scrapy's HTTP cache

    # Its attempts.
    tried: bool = False
    began_at: float = inf
    retries: int = 0
    resends: int = 0  # These requests, since its last retry or hop, do not count as attempts.
    is_retry_pending: bool = False
    host_condition: HostCondition = HostCondition.UP
    due: float = 0  # It may not start before this time.
    first_failed_at: float = inf
    refusals: int = 0  # This counts the answers of 429 or 503.
    elapsed: float = 0
    status: int | None = None
    fault: Fault | None = None  # The last attempt ended with this.
    remark: str | None = None  # This describes a server's fault that did not keep us from the page.
    cert_expires: str | None = None
    skip_reason: Fault | None = None  # This is why it ends without another request.

    @classmethod
    def of(cls, target: Target) -> Self:
        url, host, origin, auth, scheme_inferred = target.address
        login = (origin, auth) if auth else None
        return cls(target, url, host, origin, scheme_inferred, target.from_public, login)

    @property
    def first_url(self) -> str:
        return self.chain[0].url if self.chain else self.url

    @property
    def route(self) -> str:
        """Returns the route for the browser. A redirect's fragment replaces the listed one."""
        return self.target.route if self.fragment is None else as_route(self.fragment)

    @property
    def attempts(self) -> int:
        if not self.tried:
            return 0
        refetch = self.target.refetch
        if refetch and refetch.attempts and self.sighting and self.sighting.signature.is_failure:
            return refetch.attempts
        return self.retries if self.is_retry_pending else self.retries + 1

    def rules_out_https(self, fault: Fault) -> bool:
        """Returns True if a browser would try http after this fault, for a name with no scheme.

        A port that has shown a bad certificate speaks TLS, so that counts only for the usual ports.
        """
        is_bad_tls = fault.error == "tls" and fault.cause is not Cause.CLIENT_CERTIFICATE
        return fault.no_tls or (is_bad_tls and endpoint(self.origin)[1] == 443)

    def may_fall_back(self, fault: Fault) -> bool:
        return self.scheme_inferred and self.rules_out_https(fault)

    def begin_attempt(self) -> None:
        if self.is_retry_pending or self.fault:
            self.is_retry_pending, self.elapsed, self.fault = False, 0, None
        self.host_condition = HostCondition.UP

    def note_sent(self, status: int | None = None) -> None:
        """Notes that a request went out, whether or not it got as far as a status."""
        self.tried, self.status = True, status or self.status

    def note_remark(self, remark: str) -> None:
        if remark not in (self.remark or ""):
            self.remark = f"{self.remark} {remark}" if self.remark else remark

    def retry_at(self, due: float, fault: Fault, now: float) -> None:
        self.retries, self.resends = self.retries + 1, 0
        self.due, self.fault, self.is_retry_pending = due, fault, True
        self.first_failed_at = min(self.first_failed_at, now)

    def resend_at(self, due: float, fault: Fault | None) -> None:
        """Prepares another request that does not count as an attempt."""
        self.resends += 1
        self.due, self.fault = due, fault

    def redirect(self, status: int, address: Address, from_public: bool) -> None:
        self.chain += (Hop(status, self.url),)
        self.from_public = self.from_public or from_public
        self.go_to(address)

    def go_to(self, address: Address) -> None:
        self.url, self.host, self.origin = address[:3]
        self.scheme_inferred, self.resends = False, 0
        self.fault = self.https_fault = self.address_behind_proxy = None
        self.sighting = self.remedy = None
        if address.auth:
            self.auth = address.origin, address.auth

    def fall_back_to_http(self, https_fault: Fault) -> None:
        sighting = self.sighting
        self.go_to(address_of("http" + self.url.removeprefix("https")))
        self.continue_sighting(sighting)
        self.https_fault, self.elapsed = https_fault, 0
        if https_fault.sighting:
            self.began_at = min(self.began_at, https_fault.sighting.at)

    def continue_sighting(self, over_https: Sighting | None) -> None:
        """Counts the attempt over http as part of the one over https that has failed.

        Dead hosts come to http late and together, which would look like a surge of new failures.
        """
        self.sighting = over_https and over_https._replace(signature=PLAIN)

    def last_fault(self, fault: Fault) -> Fault:
        """Returns the fault for its row: that of https, if http had nothing to add."""
        https, is_unanswered = self.https_fault, Signature(fault.error).is_unanswered
        if not (https and not https.no_tls and is_unanswered and not self.status):
            return fault
        self.url = "https" + self.url.removeprefix("http")
        return https._replace(sighting=fault.sighting)

    def continue_from(self, earlier: "Fetch") -> None:
        """Takes over the attempts of the fetch whose request a middleware has replaced."""
        self.tried, self.due, self.fault = True, earlier.due, earlier.fault
        self.retries, self.is_retry_pending = earlier.retries, earlier.is_retry_pending
        self.first_failed_at, self.refusals = earlier.first_failed_at, earlier.refusals
        if self.url == earlier.url:
            self.resends, self.remedy = earlier.resends, earlier.remedy
            self.cache = "missed" if earlier.cache == "missed" else "unasked"

    def subrequest(self, address: Address, from_public: bool, is_anonymous: bool) -> "Fetch":
        """Returns a fetch that is a hop from this page, so credentials go as in a redirect."""
        target = Target(address, from_public=from_public, is_direct=True, is_anonymous=is_anonymous)
        fetch = Fetch.of(target)
        fetch.chain = (Hop(200, self.first_url),)
        if not is_anonymous:
            fetch.auth = fetch.auth or self.auth
        return fetch
