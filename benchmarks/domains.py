"""A list of domains as the web has them: names, TLS, latency, and many that are dead."""

import json
import os
import re
import resource
import socket
import ssl
import sys
import time
from pathlib import Path
from random import Random

import dns.rcode
import trustme

from benchmarks.contenders import OURS, contenders, flags, ours, take_rows, take_successes
from benchmarks.measuring import Table, measure, require, write_list
from benchmarks.names import Resolver, isolated
from tests.support.web import Seen, Web, after, never, page

_SHARES = {"live": 71, "no name": 15, "drops connections": 8, "refuses": 5, "never answers": 1}
_LOOK_UP, _ROBOTS, _PAGE = 0.03, 0.3, 0.5
_AT_ONCE = 128
_SHORT_AND_LONG = ((50_000, 120), (200_000, 400))  # lines, and seconds until the deadline
_OPTIONS = {
    OURS: [],
    "plain Scrapy": flags(ROBOTSTXT_OBEY=1, DOWNLOAD_TIMEOUT=30),
    "lychee": [],
}


def dead_domains(folder: Path) -> Table:
    """3,000 domains, of which 29% are dead in four ways; 128 requests at once."""
    return isolated(__name__, "dead", folder)


def failing_resolver(folder: Path) -> Table:
    """1,500 live domains, and a resolver that fails for six seconds."""
    return isolated(__name__, "resolver", folder)


def many_domains(folder: Path) -> Table:
    """Peak memory of a short list of such domains and a long one, each up to a deadline."""
    return isolated(__name__, "memory", folder)


def _trusted_tls(folder: Path) -> ssl.SSLContext:
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("*.bench.internal").configure_cert(tls)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    os.environ["SSL_CERT_FILE"] = str(folder / "authority.pem")
    return tls


def _grow(folder: Path, kinds: list[str]) -> Table:
    resolver, domains = Resolver(_LOOK_UP), _Domains(kinds, _trusted_tls(folder), outage=0)
    resolver.answer = domains.look_up
    for size, deadline in _SHORT_AND_LONG:
        urls = write_list(folder, domains.urls(size))
        usage = measure(ours(file=urls, CLOSESPIDER_TIMEOUT=deadline), folder)
        rows = take_rows(folder)
        require(len(rows) == size, f"{len(rows)} rows instead of {size}")
        yield {
            "Rows": f"{size:,}",
            "Settled": f"{sum(row['outcome'] != 'unfinished' for row in rows):,}",
            "Time": f"{usage.seconds:.0f} s",
            "Peak memory": f"{usage.megabytes:.0f} MB",
        }


def _race(folder: Path, kinds: list[str], outage: float) -> Table:
    resolver, tools, tls = Resolver(_LOOK_UP), contenders(), _trusted_tls(folder)
    for name in [name for name in _OPTIONS if name in tools]:
        domains = _Domains(kinds, tls, outage)
        resolver.answer = domains.look_up
        command = tools[name](write_list(folder, domains.urls(len(kinds))), _AT_ONCE, 4)
        usage = measure([*command, *_OPTIONS[name]], folder, verdicts=(0, 2, 3, 4))
        domains.web.close()
        live = kinds.count("live")
        pages = [seen for seen in domains.web.pages if kinds[seen.host] == "live"]
        seconds = max(seen.ended for seen in pages) - domains.began
        robots = _ROBOTS if len(domains.web.log) > len(domains.web.pages) else 0
        bound = len(pages) * (_LOOK_UP + robots + _PAGE) / _AT_ONCE
        yield {
            "Tool": name,
            "Live sites wrongly failed": f"{live - take_successes(folder):,} of {live:,}",
            "Live sites done in": f"{seconds:.0f} s",
            "Over the bound": f"{seconds / bound:.1f} ×",
            "Whole run": f"{usage.seconds:.0f} s",
            "Peak memory": f"{usage.megabytes:.0f} MB",
        }


class _Domains:
    """Domain n is sn.bench.internal. The resolver fails from its first second on, for `outage`.

    Beyond the last of `kinds`, new names lead to the same servers again.
    """

    def __init__(self, kinds: list[str], tls: ssl.SSLContext, outage: float) -> None:
        self._kinds, self._outage, self.began = kinds, outage, 0.0
        self.web = Web(self._answer, len(kinds), self._answer, tls)
        self._held = []
        for number, kind in enumerate(kinds):
            if kind == "drops connections":  # as its queue is full
                place = self._address(number), self.web.port
                self._held += (
                    socket.create_server(place, backlog=0),
                    socket.create_connection(place),
                )

    def urls(self, count: int) -> list[str]:
        return [f"https://s{n}.bench.internal:{self.web.port}/" for n in range(count)]

    def look_up(self, name: str) -> str | int:
        self.began = self.began or time.monotonic()
        if 1 < time.monotonic() - self.began < 1 + self._outage:
            return dns.rcode.SERVFAIL
        listed = re.match(r"s(\d+)\.", name)
        if not listed:  # such as the names that crawlerproj makes up to test a resolver
            return dns.rcode.NXDOMAIN
        number = int(listed[1]) % len(self._kinds)
        return dns.rcode.NXDOMAIN if self._kinds[number] == "no name" else self._address(number)

    def _address(self, number: int) -> str:
        is_served = self._kinds[number] in ("live", "never answers")
        return Web.address(number).replace("127.1.", "127.1." if is_served else "127.2.")

    def _answer(self, seen: Seen) -> object:
        if self._kinds[seen.host] != "live":
            return never()
        return after(_ROBOTS, page(status=404)) if seen.path == "/robots.txt" else after(_PAGE)


def _main(case: str, folder: str) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 20_000), most))
    mixed = Random(1).choices(list(_SHARES), list(_SHARES.values()), k=3000)
    if case == "dead":
        rows = _race(Path(folder), mixed, outage=0)
    elif case == "resolver":
        rows = _race(Path(folder), ["live"] * 1500, outage=6)
    else:
        rows = _grow(Path(folder), mixed)
    for row in rows:
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])
