"""Proxies: which one the environment names for a request, and whose fault a failure is."""

import re
from contextlib import suppress
from ipaddress import ip_network
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

import pycurl
from scrapy.http import Headers

from crawlerproj.model.exits import UsageError
from crawlerproj.model.networks import Network, parse_ip
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import Cause
from crawlerproj.model.urls import address_of

_PORTS = {"http": 80, "https": 443} | dict.fromkeys(
    ("socks4", "socks4a", "socks5", "socks5h"), 1080
)

GATEWAY_STATUSES = (500, 502, 503, 504)
_LOGIN_STATUSES = (401, 407)

_SOCKS_ERROR = 97  # CURLE_PROXY
# CURLproxycode
_SOCKS_LOGIN = (7, 8, 12, 33)
_SOCKS_BARRED = 23
_SOCKS_NO_ADDRESS = 27
_SOCKS_HOST = {
    19: "connection refused",
    20: "general failure",
    21: "host unreachable",
    22: "network unreachable",
    24: "timed out",
    26: "request failed",
}
_NO_ADDRESS = Fault(
    "dns", "No address was found for the host behind the proxy.", True, cause=Cause.BEHIND_PROXY
)
# What Squid, and proxies that follow RFC 9209, put on error pages of their own.
_OWN_DNS_ERROR = re.compile(rb"ERR_DNS_FAIL|error=dns_")
_OWN_CONNECT_ERROR = re.compile(
    rb"ERR_CONNECT_FAIL|error=(connection_(refused|timeout)|destination_(not_found|ip_unroutable))"
)
_WRONG_LOGIN = "The proxy refused its user name and password, or wants them"


class Proxy(NamedTuple):
    url: str
    name: str
    port: int

    @property
    def speaks_http(self) -> bool:
        return self.url.startswith("http")

    @property
    def login(self) -> bytes | None:
        """Returns its user name and password as a Proxy-Authorization header."""
        auth = address_of(self.url).auth
        return auth.encode() if auth else None


def parse_proxy(text: str) -> Proxy:
    """Returns the proxy that a URL names. Raises ValueError."""
    parts = urlsplit(text if "://" in text else f"http://{text}")
    if parts.scheme not in _PORTS or not parts.hostname:
        raise ValueError("not a proxy's URL")
    port = parts.port or _PORTS[parts.scheme]
    authority = parts.netloc if parts.port else f"{parts.netloc}:{port}"
    return Proxy(f"{parts.scheme}://{authority}", parts.hostname, port)


class Proxies:
    """Reads http_proxy, https_proxy, all_proxy and no_proxy, in either case."""

    def __init__(self, enabled: bool) -> None:
        variables = getproxies_environment() if enabled else {}
        self._by_scheme: dict[str, Proxy] = {}
        for scheme in ("http", "https"):
            source = scheme if scheme in variables else "all"
            try:
                if source in variables:
                    self._by_scheme[scheme] = parse_proxy(variables[source])
            except ValueError:
                raise UsageError(f"{source}_proxy is not the URL of a proxy.") from None
        self._bypassed = variables.get("no", "").lower().replace(",", " ").split()
        self._networks: list[Network] = []
        for entry in self._bypassed:
            with suppress(ValueError):
                self._networks.append(ip_network(entry.strip("[]"), strict=False))

    def choose(self, origin: str, name: str, port: int) -> Proxy | None:
        proxy = self._by_scheme.get(origin.partition(":")[0])
        return None if proxy is None or self._bypasses(name, port) else proxy

    def _bypasses(self, name: str, port: int) -> bool:
        address = parse_ip(name)
        if address and any(address in network for network in self._networks):
            return True
        return any(
            entry == "*" or f".{host}".endswith("." + entry.lstrip("*."))
            for entry in self._bypassed
            for host in (name, f"{name}:{port}")
        )


def tunnel_fault(curl: pycurl.Curl, code: int, message: str) -> Fault | None:
    """Returns None if the transfer did not fail on asking a proxy to connect."""
    if (status := curl.getinfo(pycurl.HTTP_CONNECTCODE)) >= 300:
        return refusal(status)
    if code == pycurl.E_COULDNT_RESOLVE_HOST:  # With socks4 and socks5, libcurl looks names up.
        return _NO_ADDRESS
    if code != _SOCKS_ERROR:
        return None
    cause = curl.getinfo(pycurl.PROXY_ERROR)
    if cause in _SOCKS_LOGIN:
        return _own_fault(f"{_WRONG_LOGIN}.")
    if cause in _SOCKS_HOST:
        return _dead_host(_SOCKS_HOST[cause])
    if cause == _SOCKS_NO_ADDRESS:
        return _NO_ADDRESS
    if cause == _SOCKS_BARRED:
        return _own_fault("The proxy does not allow a connection to the host.")
    return _own_fault(f"The proxy failed: {message.rstrip('. ')}.", True)


def own_page_fault(status: int, headers: Headers) -> Fault | None:
    """Returns the fault of a relayed answer that says that the proxy has made it."""
    server = headers.get(b"Server") or b""
    is_tinyproxys = server.startswith(b"tinyproxy") and b"Via" not in headers
    if status == 407 or (status == 401 and (is_tinyproxys or b"Proxy-Authenticate" in headers)):
        return refusal(status)
    if status not in GATEWAY_STATUSES:
        return None
    marks = b" ".join([*headers.getlist(b"X-Squid-Error"), *headers.getlist(b"Proxy-Status")])
    if _OWN_DNS_ERROR.search(marks):
        return _NO_ADDRESS
    return refusal(status) if is_tinyproxys or _OWN_CONNECT_ERROR.search(marks) else None


def refusal(status: int) -> Fault:
    if status in _LOGIN_STATUSES:
        return _own_fault(f"{_WRONG_LOGIN} ({status}).")
    if status in GATEWAY_STATUSES:
        return _dead_host(f"it answered {status}")
    return _own_fault(f"The proxy answered {status} when asked to connect.", status == 429)


def _dead_host(reason: str) -> Fault:
    return Fault(
        "connect",
        f"The proxy could not connect to the host: {reason}.",
        True,
        True,
        Cause.BEHIND_PROXY,
    )


def _own_fault(detail: str, retryable: bool = False) -> Fault:
    return Fault("connect", detail, retryable, cause=Cause.PROXY)
