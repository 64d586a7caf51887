"""What is to be fetched, and how far its fetch has come. Only `Fetch`'s own methods change it."""

from dataclasses import dataclass
from http.cookiejar import Cookie
from typing import Any, Literal, NamedTuple, Self

from crawlerproj.model.networks import IP
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.pickling import pickled_by_position
from crawlerproj.model.urls import Address, address_of

META_KEY = "crawlerproj_fetch"  # where a Scrapy request carries its fetch
# A response whose body was decoded has its Content-Encoding under this name.
ORIGINAL_ENCODING = b"X-Original-Content-Encoding"

# "request" is one that an ordinary spider or a user's component made.
Purpose = Literal["page", "sitemap", "robots", "request"]


class Hop(NamedTuple):
    status: int
    url: str


class Validators(NamedTuple):
    url: str
    etag: str | None
    last_modified: str | None


class StoredCookie(NamedTuple):
    cookie: Cookie
    origin: str  # that set it


class Target(NamedTuple):
    """What was asked for. Redirects and retries do not change it."""

    address: Address
    id: int = 0  # in the ledger, if it has a row
    rank: int = 0  # lowest first, within an origin
    from_public: bool = False  # a public address pointed here
    external: bool = False  # a link out of scope: checked, never followed
    purpose: Purpose = "page"
    obeys_robots: bool = True
    is_direct: bool = False  # it came to the downloader without queueing
    nesting: int = 0  # sitemap indexes above it
    is_anonymous: bool = False  # another host's page asks, so the user's secrets stay behind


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
    auth: tuple[str, str] | None  # an origin and its Authorization header
    chain: tuple[Hop, ...] = ()
    fragment: str | None = None  # of the last hop that named one; it replaces the link's
    address_behind_proxy: IP | None = None  # the server's, if this machine can resolve its name

    # What its requests send along.
    cookies: tuple[StoredCookie, ...] = ()
    validators: Validators | None = None
    request_overrides: dict[str, Any] | None = None  # what users' middlewares put on them
    wants_text: bool = False  # a line may expect some visible text of it

    # Its attempts.
    tried: bool = False
    retries: int = 0
    free_retries: int = 0  # after trouble that was not the URL's
    is_retry_pending: bool = False
    is_excused: bool = False  # the last attempt failed through no fault of the URL
    due: float = 0  # it may not start before
    refusals: int = 0  # answers of 429 or 503
    elapsed: float = 0
    status: int | None = None
    fault: Fault | None = None  # of the last attempt
    remark: str | None = None  # a fault of a server that did not keep us from the page
    skip_reason: Fault | None = None  # why it ends without another request

    @classmethod
    def of(cls, target: Target) -> Self:
        url, host, origin, auth, scheme_inferred = target.address
        login = (origin, auth) if auth else None
        return cls(target, url, host, origin, scheme_inferred, target.from_public, login)

    @property
    def first_url(self) -> str:
        return self.chain[0].url if self.chain else self.url

    @property
    def attempts(self) -> int:
        if not self.tried:
            return 0
        return self.retries if self.is_retry_pending else self.retries + 1

    def begin_attempt(self) -> None:
        if self.is_retry_pending or self.is_excused:
            self.is_retry_pending = self.is_excused = False
            self.elapsed, self.fault = 0, None

    def note_sent(self, status: int | None = None) -> None:
        """A request went out, whether or not it got as far as a status."""
        self.tried, self.status = True, status or self.status

    def note_response(self, status: int, is_refusal: bool) -> None:
        self.note_sent(status)
        if is_refusal:
            self.refusals += 1

    def note_remark(self, remark: str) -> None:
        if remark not in (self.remark or ""):
            self.remark = f"{self.remark} {remark}" if self.remark else remark

    def note_address_behind_proxy(self, address: IP | None) -> None:
        self.address_behind_proxy = address

    def add_elapsed(self, seconds: float) -> None:
        self.elapsed += seconds

    def retry_at(self, due: float, fault: Fault) -> None:
        self.retries += 1
        self.due, self.fault, self.is_retry_pending = due, fault, True

    def excuse(self) -> None:
        self.is_excused = True

    def retry_free_at(self, due: float, fault: Fault | None = None) -> None:
        """Spends none of its attempts."""
        self.free_retries += 1
        self.due, self.fault = due, fault

    def give_up(self, fault: Fault) -> None:
        """For a response whose status alone would not say why it is the last."""
        self.fault = fault

    def skip(self, reason: Fault) -> None:
        self.skip_reason = reason

    def redirect(self, status: int, address: Address, from_public: bool) -> None:
        self.chain += (Hop(status, self.url),)
        self.from_public = self.from_public or from_public
        self.go_to(address)

    def replace_fragment(self, fragment: str) -> None:
        self.fragment = fragment

    def go_to(self, address: Address) -> None:
        self.url, self.host, self.origin = address[:3]
        self.scheme_inferred, self.fault, self.address_behind_proxy = False, None, None
        if address.auth:
            self.auth = address.origin, address.auth

    def confirm_https(self) -> None:
        self.scheme_inferred = False

    def fall_back_to_http(self) -> None:
        self.go_to(address_of("http" + self.url.removeprefix("https")))
        self.elapsed = 0

    def keep_cookies(self, cookies: tuple[StoredCookie, ...]) -> None:
        self.cookies = cookies

    def use_validators(self, validators: Validators | None) -> None:
        self.validators = validators

    def ask_for_text(self) -> None:
        self.wants_text = True

    def keep_overrides(self, overrides: dict[str, Any] | None) -> None:
        self.request_overrides = overrides

    def continue_from(self, earlier: "Fetch") -> None:
        """Takes over the attempts of the fetch whose request a middleware has replaced."""
        self.tried, self.due, self.fault = True, earlier.due, earlier.fault
        self.retries, self.free_retries = earlier.retries, earlier.free_retries
        self.is_retry_pending = earlier.is_retry_pending

    def subrequest(self, address: Address, from_public: bool, is_anonymous: bool) -> "Fetch":
        """As a hop from this page, so that credentials go where a redirect's would."""
        target = Target(address, from_public=from_public, is_direct=True, is_anonymous=is_anonymous)
        fetch = Fetch.of(target)
        fetch.chain = (Hop(200, self.first_url),)
        if not is_anonymous:
            fetch.auth = fetch.auth or self.auth
        return fetch
