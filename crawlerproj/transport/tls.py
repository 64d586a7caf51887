"""TLS: the versions and ciphers allowed, whom we trust, and the certificates that hosts showed."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import certifi
import pycurl
from cachetools import LRUCache
from scrapy.settings import BaseSettings

from crawlerproj.items import iso_time
from crawlerproj.model.exits import UsageError
from crawlerproj.transport.quirks import Quirks

_REMEMBERED = 4096
_PEM = re.compile(rb"-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]+-----END [A-Z ]+-----")
_HASHED_NAME = "????????.[0-9]"  # OpenSSL reads no other file in a folder of certificates
_LEGACY_SERVER_CONNECT = 0x4  # Python names this ssl.OP_LEGACY_SERVER_CONNECT only from 3.12 on.
# Chromium takes 1024-bit keys, and has no finite-field DH.
_AS_CHROMIUM = "DEFAULT:!kDHE:@SECLEVEL=1"


class _Version(NamedTuple):
    python: ssl.TLSVersion
    curl_least: int
    curl_most: int


_VERSIONS = {
    "TLSv1.0": _Version(
        ssl.TLSVersion.TLSv1, pycurl.SSLVERSION_TLSv1_0, pycurl.SSLVERSION_MAX_TLSv1_0
    ),
    "TLSv1.1": _Version(
        ssl.TLSVersion.TLSv1_1, pycurl.SSLVERSION_TLSv1_1, pycurl.SSLVERSION_MAX_TLSv1_1
    ),
    "TLSv1.2": _Version(
        ssl.TLSVersion.TLSv1_2, pycurl.SSLVERSION_TLSv1_2, pycurl.SSLVERSION_MAX_TLSv1_2
    ),
    "TLSv1.3": _Version(
        ssl.TLSVersion.TLSv1_3, pycurl.SSLVERSION_TLSv1_3, pycurl.SSLVERSION_MAX_TLSv1_3
    ),
}


class TlsPolicy:
    """Scrapy's TLS settings, as options for libcurl and as a context for the tolerant client."""

    def __init__(self, settings: BaseSettings) -> None:
        self.verifies: bool = settings["DOWNLOAD_VERIFY_CERTIFICATES"]
        self.authorities = Authorities()
        self._least, self._most = (_VERSIONS[name] for name in _version_range(settings))
        self._own_ciphers = settings["DOWNLOADER_CLIENT_TLS_CIPHERS"] or "DEFAULT"
        # OpenSSL has the signatures of TLS 1.0 and 1.1 only at its lowest level.
        self._level = ":@SECLEVEL=0" if self._least.python < ssl.TLSVersion.TLSv1_2 else ""
        self._contexts: LRUCache[tuple[bool, tuple[bytes, ...], bool], ssl.SSLContext] = LRUCache(8)

    def fixed_options(self) -> dict[int, Any]:
        verifies, path = int(self.verifies), self.authorities.path
        return {
            pycurl.SSLVERSION: self._least.curl_least | self._most.curl_most,
            pycurl.CAINFO: path,
            pycurl.CAPATH: None,
            pycurl.PROXY_CAINFO: path,
            pycurl.SSL_VERIFYPEER: verifies,
            pycurl.SSL_VERIFYHOST: 2 * verifies,
            pycurl.PROXY_SSL_VERIFYPEER: verifies,
            pycurl.PROXY_SSL_VERIFYHOST: 2 * verifies,
        }

    def options_for(self, quirks: Quirks) -> dict[int, Any]:
        ciphers = self._own_ciphers + self._level
        if quirks.pool:
            # libcurl cannot be told to drop an HTTP/2 connection, but it reuses none that has
            # another cipher list. OpenSSL ignores a name that it does not know.
            ciphers += f":!pool{quirks.pool}"
        return {
            pycurl.SSL_CIPHER_LIST: None if ciphers == "DEFAULT" else ciphers,
            pycurl.CAINFO_BLOB: b"".join(quirks.chain) or None,
            # Or libcurl would trust a fetched intermediate as it does a root.
            pycurl.SSL_OPTIONS: pycurl.SSLOPT_NO_PARTIALCHAIN if quirks.chain else 0,
        }

    def context_for(self, quirks: Quirks, verifies: bool) -> ssl.SSLContext:
        key = quirks.old_tls, quirks.chain, verifies
        if key not in self._contexts:
            self._contexts[key] = self._new_context(quirks, verifies)
        return self._contexts[key]

    def _new_context(self, quirks: Quirks, verifies: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version, context.maximum_version = self._least.python, self._most.python
        context.options |= _LEGACY_SERVER_CONNECT
        context.set_alpn_protocols(["http/1.1"])
        is_lowered = quirks.old_tls and self._own_ciphers == "DEFAULT"
        context.set_ciphers((_AS_CHROMIUM if is_lowered else self._own_ciphers) + self._level)
        if not verifies:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif quirks.chain:
            context.load_verify_locations(cadata=b"".join(quirks.chain).decode())
        else:
            context.load_verify_locations(self.authorities.path)
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # libcurl does the same.
        return context


def _version_range(settings: BaseSettings) -> tuple[str, str]:
    least, most = settings["DOWNLOAD_TLS_MIN_VERSION"], settings["DOWNLOAD_TLS_MAX_VERSION"]
    only = settings["DOWNLOADER_CLIENT_TLS_METHOD"]
    if not (least or most) and only in _VERSIONS:
        return only, only
    most = most or "TLSv1.3"
    if least and least > most:
        raise UsageError("DOWNLOAD_TLS_MIN_VERSION is above DOWNLOAD_TLS_MAX_VERSION.")
    return least or min(most, "TLSv1.2"), most


class Authorities:
    """The roots of certifi, of the machine's own store and of SSL_CERT_FILE, each once.

    They go into one file, because libcurl parses a lone file once, and a folder for every
    connection. Only the few that certifi lacks are parsed here.
    """

    def __init__(self) -> None:
        self.path = certifi.where()
        self._file: IO[bytes] | None = None
        self._checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._roots = {
            _without_spaces(pem): pem for pem in _PEM.findall(Path(self.path).read_bytes())
        }
        bundled = len(self._roots)
        if given := os.environ.get("SSL_CERT_FILE"):
            try:
                reason = None if self._add(Path(given)) else "it holds no certificate"
            except OSError as error:
                reason = error.strerror
            if reason:
                raise UsageError(f"SSL_CERT_FILE {given} cannot be used: {reason}.")
        for path in _system_store():
            with suppress(OSError):
                self._add(path)
        if len(self._roots) > bundled:
            self._file = TemporaryFile(buffering=0)
            self._file.write(b"\n".join(self._roots.values()) + b"\n")
            self._file.seek(0)
            self.path = f"/dev/fd/{self._file.fileno()}"
        self._roots.clear()

    def _add(self, path: Path) -> bool:
        """Adds a file's roots, and returns True if it has any. A damaged one is left out."""
        has_any = False
        for pem in _PEM.findall(path.read_bytes()):
            with suppress(ssl.SSLError, ValueError):
                if (key := _without_spaces(pem)) not in self._roots:
                    self._checker.load_verify_locations(
                        cadata=pem.replace(b"TRUSTED ", b"").decode()
                    )
                    self._roots[key] = pem
                has_any = True
        return has_any

    def close(self) -> None:
        if self._file:
            self._file.close()


def _system_store() -> Iterator[Path]:
    """Yields the files that OpenSSL trusts by default, and those in SSL_CERT_DIR."""
    defaults = ssl.get_default_verify_paths()
    yield Path(defaults.openssl_cafile)
    folders = [defaults.openssl_capath, *os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)]
    for folder in {Path(folder).resolve() for folder in folders if folder}:
        with suppress(OSError):
            yield from folder.glob(_HASHED_NAME)


def _without_spaces(pem: bytes) -> bytes:
    return pem.translate(None, b" \t\r\n")


class Leaves:
    """Origins' own certificates. libcurl shows one only to the transfer that made the handshake."""

    def __init__(self) -> None:
        self._by_origin: LRUCache[str, bytes] = LRUCache(_REMEMBERED)

    def knows(self, origin: str) -> bool:
        return origin in self._by_origin

    def latest(self, origin: str, shown: list[bytes]) -> bytes | None:
        if shown:
            self._by_origin[origin] = shown[0]
        return self._by_origin.get(origin)


def shown_to(curl: pycurl.Curl) -> list[bytes]:
    """Returns the certificates of the handshake in PEM, the server's own first."""
    return [dict(fields)[b"Cert"] for fields in curl.getinfo_raw(pycurl.INFO_CERTINFO)]


@lru_cache(maxsize=256)
def expiry_of(pem: bytes) -> str:
    from OpenSSL import crypto  # It reads the sloppy certificates that `cryptography` refuses.

    end = crypto.load_certificate(crypto.FILETYPE_PEM, pem).get_notAfter() or b""
    return iso_time(int(datetime.strptime(end.decode(), "%Y%m%d%H%M%S%z").timestamp()))
