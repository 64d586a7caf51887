"""What an attempt showed, in a form that can be compared between hosts."""

from enum import StrEnum, auto
from typing import NamedTuple


class Cause(StrEnum):
    """What lies behind a fault, where its error alone does not say. The ledger stores these."""

    NO_SUCH_NAME = auto()  # The resolver said so.
    NO_ADDRESS = auto()  # The resolver knows the name, and has no address for it.
    RESOLVER = auto()  # It gave no answer.
    NO_ROUTE = auto()  # This machine has none to the address, as when it lacks IPv6.
    REFUSED = auto()  # Something at the address refused the connection.
    NO_CONNECTION = auto()  # The time ran out before there was one.
    PROXY = auto()  # It is down, wants a login, or forbids the connection.
    BEHIND_PROXY = auto()  # It says that it cannot reach the host.
    NETWORK = auto()  # Many hosts failed alike, and nothing showed that the fault was theirs.
    # Every host's certificate failed alike, and nothing showed that the fault was theirs.
    CERTIFICATES = auto()
    CLIENT_CERTIFICATE = auto()  # The server wants one.
    ROBOTS_UNANSWERED = auto()  # The server took the connection, and only robots.txt was asked for.
    OTHER_SCHEME = auto()  # A redirect leads to an app, say.
    THIS_PROCESS = auto()  # It ran out of descriptors, or was suspended during the attempt.


# A failure with one of these says nothing about the URL, so its row has no `change`.
OUR_CAUSES = frozenset(
    {Cause.RESOLVER, Cause.NO_ROUTE, Cause.PROXY, Cause.NETWORK, Cause.CERTIFICATES}
)
# A failure with one of these never proves that the URL is dead, whatever else works.
NEVER_PROOF = frozenset(
    {
        Cause.NO_ROUTE,
        Cause.PROXY,
        Cause.CLIENT_CERTIFICATE,
        Cause.ROBOTS_UNANSWERED,
        Cause.OTHER_SCHEME,
    }
)

# Kinds of signature, beside the errors of faults.
STATUS, REDIRECT = "status", "redirect"
PAGE, ODD_PAGE = "page", "odd page"  # An odd page failed a check, or differs from the last run's.

_UNANSWERED = frozenset({"dns", "connect", "timeout", "tls", "protocol"})
_REPLIES = frozenset(
    {Cause.NO_SUCH_NAME, Cause.NO_ADDRESS, Cause.REFUSED, Cause.CLIENT_CERTIFICATE}
)
_LOCAL = frozenset({Cause.RESOLVER, Cause.NO_ROUTE, Cause.PROXY, Cause.BEHIND_PROXY})


class Signature(NamedTuple):
    """How an attempt ended: an error and its cause, a status, a redirect's host or a title."""

    kind: str
    detail: str = ""

    @property
    def is_unanswered(self) -> bool:
        """Returns True if no whole answer came."""
        return self.kind in _UNANSWERED

    @property
    def is_failure(self) -> bool:
        return self.kind in _UNANSWERED or self.kind in (STATUS, ODD_PAGE)

    @property
    def is_local(self) -> bool:
        """Returns True if this machine, its resolver or its proxy gave the failure."""
        return self.is_unanswered and self.detail in _LOCAL

    @property
    def may_be_ours(self) -> bool:
        """Returns True unless a working resolver, or something at the host's address, replied."""
        if self.kind == STATUS:
            return self.detail in ("502", "504")
        return self.is_unanswered and self.detail not in _REPLIES

    def matches(self, other: "Signature") -> bool:
        are_pages = self.kind in (PAGE, ODD_PAGE) and other.kind in (PAGE, ODD_PAGE)
        return self.detail == other.detail and (are_pages or self.kind == other.kind)


PLAIN = Signature("")  # Such an answer gives no reason for doubt.
RECOVERED = Signature("recovered")  # The first attempt failed, and a retry was answered.
ANY_FAILURE = Signature("any failure")
TIMEOUT = Signature("timeout")  # There was a connection, and then too little of an answer.


class Sighting(NamedTuple):
    """The first attempt at one address, with how it or its latest retry ended."""

    series: str  # It names the process, and whether that asked for a page or for robots.txt.
    serial: int  # It counts the first attempts of its series, so gaps show those that worked.
    at: float  # The attempt started then.
    host: str
    crowd: int  # This many requests were open then, itself included.
    server: str = ""  # This is the address, if the attempt got as far as having one.
    signature: Signature = PLAIN


def redirect_signature(from_host: str, to_host: str) -> Signature:
    """Returns PLAIN for a redirect within one site, such as to its `www` name."""
    start, end = from_host.removeprefix("www."), to_host.removeprefix("www.")
    is_same_site = f".{end}".endswith(f".{start}") or start.endswith(f".{end}")
    return PLAIN if is_same_site else Signature(REDIRECT, end)
