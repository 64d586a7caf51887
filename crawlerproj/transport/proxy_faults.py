"""Tells a proxy's own trouble from that of the host behind it."""

import re

import pycurl
from scrapy.http import Headers

from crawlerproj.model.outcomes import WRONG_PROXY_LOGIN, Fault

GATEWAY_STATUSES = (500, 502, 503, 504)
LOGIN_STATUSES = (401, 407)

SOCKS_ERROR = 97  # CURLE_PROXY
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
_NO_ADDRESS = Fault("dns", "No address was found for the host behind the proxy.", True)
# What Squid, and proxies that follow RFC 9209, put on error pages of their own.
_OWN_DNS_ERROR = re.compile(rb"ERR_DNS_FAIL|error=dns_")
_OWN_CONNECT_ERROR = re.compile(
    rb"ERR_CONNECT_FAIL|error=(connection_(refused|timeout)|destination_(not_found|ip_unroutable))"
)


def tunnel_fault(curl: pycurl.Curl, code: int, message: str) -> Fault | None:
    """None if the transfer did not fail on asking a proxy to connect."""
    if (status := curl.getinfo(pycurl.HTTP_CONNECTCODE)) >= 300:
        return refusal(status)
    if code == pycurl.E_COULDNT_RESOLVE_HOST:  # with socks4 and socks5, libcurl looks names up
        return _NO_ADDRESS
    if code != SOCKS_ERROR:
        return None
    cause = curl.getinfo(pycurl.PROXY_ERROR)
    if cause in _SOCKS_LOGIN:
        return Fault("connect", f"{WRONG_PROXY_LOGIN}.")
    if cause in _SOCKS_HOST:
        return _dead_host(_SOCKS_HOST[cause])
    if cause == _SOCKS_NO_ADDRESS:
        return _NO_ADDRESS
    if cause == _SOCKS_BARRED:
        return Fault("connect", "The proxy does not allow a connection to the host.")
    return Fault("connect", f"The proxy failed: {message.rstrip('. ')}.", True)


def own_page_fault(status: int, headers: Headers) -> Fault | None:
    """For a relayed answer that says that the proxy, not the host, has made it."""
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
    if status in LOGIN_STATUSES:
        return Fault("connect", f"{WRONG_PROXY_LOGIN} ({status}).")
    if status in GATEWAY_STATUSES:
        return _dead_host(f"it answered {status}")
    return Fault("connect", f"The proxy answered {status} when asked to connect.", status == 429)


def _dead_host(reason: str) -> Fault:
    return Fault("connect", f"The proxy could not connect to the host: {reason}.", True, True)
