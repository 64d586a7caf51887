"""A list of domains as the web has them: names, TLS, latency, and many that are dead.

The shares follow Crawlora's Dead Web Index (9,992,781 domains, June 2026, CC BY 4.0). The
latencies, the pages, the redirects to www and the split of its timeouts are assumptions.
"""

import gzip
import os
import socket
import ssl
import time
from pathlib import Path
from random import Random

import trustme

from benchmarks.contenders import OURS
from benchmarks.measuring import Table, write_list
from benchmarks.nginx import page_of
from benchmarks.sites import (
    REFUSING_ADDRESS,
    DnsError,
    Resolver,
    check_sites,
    installed,
    isolated,
    site_number,
    unlogged_web,
)
from tests.support.web import Seen, Web, after, never, page, redirect

_PERCENT = {
    "live": 43.6,
    "live at www": 29.1,
    "no name": 10.3,
    "403": 4.4,
    "drops connections": 4.0,
    "404": 3.7,
    "wrong certificate": 1.9,
    "500": 1.3,
    "parked": 0.8,
    "never answers": 0.4,
    "refuses": 0.2,
    "redirect loop": 0.1,
}
_LIVE = ("live", "live at www")
_AT_ONCE = 1000
_SERVERS, _DROPPING_SERVERS = 2000, 200
_ROBOTS = page("User-agent: *\nDisallow: /private/\n", headers={"Content-Type": "text/plain"})


def census(folder: Path, domains: int, processes: list[int], tools: list[str]) -> Table:
    """Domains in the shares of a published census, over HTTPS, with 1,000 requests at once."""
    return isolated(_compare, folder, domains, processes, tools)


def _compare(folder: Path, count: int, processes: list[int], tools: list[str]) -> Table:
    resolver, domains = Resolver(), _Domains(count, _trusted_tls(folder))
    resolver.answer = domains.look_up
    urls = write_list(folder, map(domains.url, range(count)))
    live = sum(kind in _LIVE for kind in domains.kinds)
    for tool in installed(tools):
        for number in processes if tool == OURS else [1]:
            domains.served_at.clear()
            started, cpu_before = time.monotonic(), time.process_time()
            verdicts, usage = check_sites(tool, urls, count, _AT_ONCE, PROCESSES=number)
            servers_cpu = time.process_time() - cpu_before
            pairs = zip(domains.kinds, verdicts, strict=True)
            passed = [kind in _LIVE for kind, verdict in pairs if verdict == "alive"]
            last_served = max(domains.served_at.values(), default=started)
            yield {
                "Tool": f"{tool}, PROCESSES={number}" if number > 1 else tool,
                "CPU for a domain": f"{1000 * usage.cpu / count:.2f} ms",
                "Live sites done in": f"{last_served - started:.0f} s",
                "Whole run": f"{usage.seconds:.0f} s",
                "Live sites failed": f"{live - sum(passed):,} of {live:,}",
                "Others passed": f"{len(passed) - sum(passed):,} of {count - live:,}",
                "Peak memory": f"{usage.tree_megabytes:.0f} MB",
                "Peak disk": f"{usage.disk_megabytes:.0f} MB",
                "Servers' CPU for a domain": f"{1000 * servers_cpu / count:.2f} ms",
            }


def _trusted_tls(folder: Path) -> ssl.SSLContext:
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("*.web.internal").configure_cert(tls)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    os.environ["SSL_CERT_FILE"] = str(folder / "authority.pem")
    return tls


def _home_page(chance: Random) -> bytes:
    """Returns a response of about 100 KB of HTML, which gzip brings down to about 25 KB."""
    data = ",".join(str(chance.randrange(100_000)) for _ in range(9000))
    html = page_of(50_000).replace("</body>", f"<script>var data=[{data}]</script></body>")
    return page(gzip.compress(html.encode()), headers={"Content-Encoding": "gzip"})


class _Domains:
    """Serves the domains. `served_at` has the time at which each live one first sent its page."""

    def __init__(self, count: int, tls: ssl.SSLContext) -> None:
        chance = Random(1)
        self.kinds = chance.choices(list(_PERCENT), list(_PERCENT.values()), k=count)
        self.served_at: dict[int, float] = {}
        self._latencies = [min(chance.lognormvariate(-1.5, 0.8), 8) for _ in range(count)]
        self._home = _home_page(chance)
        self._port = unlogged_web(self._answer, _SERVERS, tls).port
        # A listener whose queue is full drops every further attempt to connect.
        self._full_listeners = [
            (socket.create_server(place, backlog=0), socket.create_connection(place))
            for place in ((f"127.2.0.{1 + n}", self._port) for n in range(_DROPPING_SERVERS))
        ]

    def url(self, number: int) -> str:
        zone = "uncertified" if self.kinds[number] == "wrong certificate" else "web"
        return f"https://site{number}.{zone}.internal:{self._port}/"

    def look_up(self, name: str) -> str | DnsError:
        number = site_number(name)
        if number is None or self.kinds[number] == "no name":
            return DnsError.NXDOMAIN
        if self.kinds[number] == "drops connections":
            return f"127.2.0.{1 + number % _DROPPING_SERVERS}"
        is_refusing = self.kinds[number] == "refuses"
        return REFUSING_ADDRESS if is_refusing else Web.address(number % _SERVERS)

    async def _answer(self, seen: Seen) -> bytes:
        host = seen.headers["host"]
        number = site_number(host)
        kind = self.kinds[number]
        await (never() if kind == "never answers" else after(self._latencies[number]))
        # One wildcard certificate covers "www-site1", and would not cover "www.site1".
        if kind == "live at www" and not host.startswith("www-"):
            return redirect(f"https://www-{host}{seen.path}", 301)
        if kind.isdigit():
            return page(status=int(kind))
        if seen.path == "/robots.txt":
            return _ROBOTS
        if kind == "redirect loop":
            return redirect("/")
        if kind == "parked":
            return page(f"<title>{host}</title><h1>This domain is for sale</h1><p>Make an offer.")
        if kind in _LIVE:
            self.served_at.setdefault(number, time.monotonic())
        return self._home
