"""Tries what has worked before: a look-up or a bare connection, and never a request."""

import asyncio
import errno
from contextlib import closing

import pycurl

from crawlerproj.frontier.outage import Finding
from crawlerproj.model.networks import parse_ip
from crawlerproj.model.urls import endpoint
from crawlerproj.transport.curl_options import authority
from crawlerproj.transport.proxies import Proxy
from crawlerproj.transport.proxy_faults import SOCKS_ERROR
from crawlerproj.transport.resolver import Addresses, Pins, is_no_such_name
from crawlerproj.transport.routes import Router

_CONNECT_TIME = 5
_SILENT_BEHIND_PROXY = (pycurl.E_OPERATION_TIMEDOUT, SOCKS_ERROR)
_PROXY_GONE = (pycurl.E_COULDNT_CONNECT, pycurl.E_RECV_ERROR, pycurl.E_SEND_ERROR)
_NO_ROUTE = frozenset(
    {errno.ENETUNREACH, errno.ENETDOWN, errno.EADDRNOTAVAIL}
    | {errno.EACCES, errno.EPERM, errno.EINVAL}  # by this machine's firewall or routes
)


async def try_name(router: Router, name: str) -> tuple[Finding, str]:
    answer = await router.resolver.ask(name)
    return _finding_of(answer) if isinstance(answer, Exception) else Finding.WORKS, name


async def try_uncached_name(router: Router, name: str) -> tuple[Finding, str]:
    """A cache goes on answering for the names that it knows when the resolver behind it fails."""
    finding, _ = await try_name(router, name)
    # A few names may all come from the hosts file, on a machine with no resolver.
    if finding is Finding.WORKS and router.resolver.controls.are_many:
        answer = await router.resolver.ask_below(name)
        if isinstance(answer, Exception) and not is_no_such_name(answer):
            finding = Finding.NO_RESOLVER
    return finding, name


async def try_origin(router: Router, origin: str) -> tuple[Finding, str]:
    """Also gives the peer that was tried."""
    proxy, name, port = router.peer_of(origin)
    addresses = router.resolver.known(name) or await router.resolver.ask(name)
    if isinstance(addresses, Exception):
        return Finding.NO_PROXY if proxy else _finding_of(addresses), name
    if proxy:
        return await _try_through(proxy, addresses, origin)
    if any(router.rules.objection(ip, False) for ip in filter(None, map(parse_ip, addresses))):
        return Finding.NO_NAME, name
    errors = await asyncio.gather(*(_connect(address, port) for address in addresses[:4]))
    if None in errors or errno.ECONNREFUSED in errors:
        return Finding.WORKS, addresses[0]
    if _NO_ROUTE.issuperset(errors):
        return Finding.NO_ROUTE, addresses[0]
    # One silent host proves nothing, unless the resolver has gone with it.
    if not parse_ip(name) and (await try_name(router, name))[0] is Finding.NO_RESOLVER:
        return Finding.NO_ROUTE, addresses[0]
    return Finding.SILENT, addresses[0]


async def _try_through(proxy: Proxy, addresses: Addresses, origin: str) -> tuple[Finding, str]:
    """Asks the proxy for a tunnel. A refusal of its own, as of the port, shows that it works."""
    name, port = endpoint(origin)
    async with pycurl.AsyncCurlMulti() as multi:
        with closing(pycurl.Curl()) as curl:
            options = {
                pycurl.URL: f"http://{authority(name, port)}",
                pycurl.PROXY: proxy.url,
                pycurl.NOPROXY: "",
                pycurl.RESOLVE: Pins(1).entries(proxy.name, proxy.port, addresses),
                pycurl.HTTPPROXYTUNNEL: 1,
                pycurl.CONNECT_ONLY: 1,
                pycurl.NOSIGNAL: 1,
                pycurl.TIMEOUT: _CONNECT_TIME,
            }
            for option, value in options.items():
                curl.setopt(option, value)
            try:
                await multi.perform(curl)
            except pycurl.error as error:
                status, code = curl.getinfo(pycurl.HTTP_CONNECTCODE), error.args[0]
                if status >= 500 or (not status and code in _SILENT_BEHIND_PROXY):
                    is_reached = curl.getinfo(pycurl.NUM_CONNECTS) or status
                    return Finding.SILENT if is_reached else Finding.NO_PROXY, name
                if not status and code in _PROXY_GONE:
                    return Finding.NO_PROXY, name
    return Finding.WORKS, name


def _finding_of(error: Exception) -> Finding:
    return Finding.NO_NAME if is_no_such_name(error) else Finding.NO_RESOLVER


async def _connect(address: str, port: int) -> int | None:
    """The number of the error, if there is one."""
    try:
        async with asyncio.timeout(_CONNECT_TIME):
            loop = asyncio.get_running_loop()
            connection, _ = await loop.create_connection(asyncio.Protocol, address, port)
    except OSError as error:
        return error.errno or errno.ETIMEDOUT
    connection.close()
    return None
