"""What a server needs that libcurl does not do by default, and which failure shows it.

The request is sent again with a remedy, under the limits, and its origin then keeps that remedy:

- After a fault of HTTP/2, it uses HTTP/1.1.
- After old TLS, tolerant.py makes a connection for each request, and still checks the certificate.
- After a sloppy answer, tolerant.py reads the origin's answers as Chromium does, for a minute.
"""

import re
from typing import NamedTuple

import pycurl
from cachetools import LRUCache, TTLCache

from crawlerproj.model.fetch import Remedy

_REMEMBERED = 4096
_SLOPPY_FOR = 60  # One odd page should not cost its origin keep-alive for the whole run.

_HTTP2_ERRORS = (16, 92)  # CURLE_HTTP2, CURLE_HTTP2_STREAM
_TOO_LARGE = 100  # CURLE_TOO_LARGE
_REFUSED_HEAD = (
    pycurl.E_UNSUPPORTED_PROTOCOL,
    pycurl.E_FTP_WEIRD_SERVER_REPLY,  # This is the old name of CURLE_WEIRD_SERVER_REPLY.
    pycurl.E_BAD_CONTENT_ENCODING,
    _TOO_LARGE,
)
_BROKEN_OFF = (pycurl.E_GOT_NOTHING, pycurl.E_SEND_ERROR, pycurl.E_RECV_ERROR)
_OLD_TLS = re.compile("legacy renegotiation|key too (small|weak)")
_ENDED = re.compile(
    "alert handshake failure|unexpected (tls )?eof|ssl_error_syscall|reset by peer|broken pipe"
)
# OpenSSL's X509_V_ERR codes for an issuer that is absent, unknown or expired.
_MAYBE_INCOMPLETE = (2, 10, 19, 20, 21)


class Quirks(NamedTuple):
    http1: bool = False  # Its HTTP/2 is faulty.
    sloppy: bool = False  # libcurl refuses its answers.
    old_tls: bool = False  # libcurl refuses its handshake.
    chain: tuple[bytes, ...] = ()  # These verified certificates, in PEM, stand above its own.
    pool: int = 0  # Connections are shared only by requests with the same number.

    @property
    def needs_tolerance(self) -> bool:
        return self.sloppy or self.old_tls


NO_QUIRKS = Quirks()


class Breakage(NamedTuple):
    """How a transfer failed, in libcurl's terms."""

    code: int
    message: str = ""
    over_http2: bool = False  # This is known only once a status has come.
    verify_code: int = 0

    @property
    def may_lack_issuer(self) -> bool:
        is_refused = self.code == pycurl.E_PEER_FAILED_VERIFICATION
        return is_refused and self.verify_code in _MAYBE_INCOMPLETE

    @property
    def was_cut_off(self) -> bool:
        return bool(_ENDED.search(self.message.lower()))


def remedy_for(quirks: Quirks, breakage: Breakage, is_https: bool) -> Remedy | None:
    """Returns how to send the request again, if the failure shows that the server has a quirk."""
    code, message = breakage.code, breakage.message
    tried = Remedy(quirks.http1, quirks.sloppy, quirks.old_tls)
    if _OLD_TLS.search(message):
        return None if quirks.old_tls else tried._replace(old_tls=True)
    if quirks.needs_tolerance:
        return None
    if code in _HTTP2_ERRORS or (breakage.over_http2 and not quirks.http1):
        return None if quirks.http1 else tried._replace(http1=True)
    if code in _REFUSED_HEAD or (code == pycurl.E_RECV_ERROR and "chunk" in message):
        return tried._replace(sloppy=True)
    if code in _BROKEN_OFF and is_https and not quirks.http1:
        return tried._replace(http1=True, is_guess=True)
    if code == pycurl.E_PARTIAL_FILE and "outstanding read data" in message:
        # Only the line after the last chunk may be missing.
        return tried._replace(sloppy=True, is_guess=True)
    return None


def with_remedy(quirks: Quirks, remedy: Remedy | Quirks | None) -> Quirks:
    if remedy is None:
        return quirks
    return quirks._replace(
        http1=quirks.http1 or remedy.http1,
        sloppy=quirks.sloppy or remedy.sloppy,
        old_tls=quirks.old_tls or remedy.old_tls,
    )


class KnownQuirks:
    """The quirks of recent origins."""

    def __init__(self) -> None:
        self._by_origin: LRUCache[str, Quirks] = LRUCache(_REMEMBERED)
        self._sloppy: TTLCache[str, bool] = TTLCache(_REMEMBERED, _SLOPPY_FOR)

    def of(self, origin: str) -> Quirks:
        quirks = self._by_origin.get(origin, NO_QUIRKS)
        if quirks.sloppy and origin not in self._sloppy:
            quirks = self._by_origin[origin] = quirks._replace(sloppy=False)
        return quirks

    def confirm(self, origin: str, worked: Quirks) -> None:
        known = self.of(origin)
        if worked.sloppy and not known.sloppy:
            self._sloppy[origin] = True
        self._by_origin[origin] = with_remedy(known, worked)

    def set_chain(self, origin: str, chain: tuple[bytes, ...]) -> None:
        self._by_origin[origin] = self.of(origin)._replace(chain=chain)

    def retire_connections(self, origin: str, pool: int) -> None:
        """Keeps further requests off the connections of a pool, one of which went silent."""
        known = self.of(origin)
        if known.pool == pool:
            self._by_origin[origin] = known._replace(pool=pool + 1)
