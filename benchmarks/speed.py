"""The same list through each tool."""

import os
from pathlib import Path
from statistics import median
from unittest.mock import patch

import trustme

from benchmarks.contenders import OURS, Contender, contenders, take_successes
from benchmarks.measuring import Table, Usage, measure, require, write_list
from benchmarks.nginx import Nginx, address, page_of
from tests.support.web import Web, after, most_at_once

_ROUNDS = 3
_SLOW_TOOLS = ("plain Scrapy", "tuned Scrapy", "Crawlee")


def small_pages(folder: Path) -> Table:
    """2 KB pages on 100 hosts, 64 at once and 4 on a host."""
    return _pages(folder, 2_000, 20_000)


def large_pages(folder: Path) -> Table:
    """200 KB pages on 100 hosts."""
    return _pages(folder, 200_000, 8_000)


def https_hosts(folder: Path) -> Table:
    """HTTPS, with another host and certificate for each URL."""
    (folder / "page.html").write_text(page_of(2_000))
    authority, count = trustme.CA(), 3_000
    authority.cert_pem.write_to_path(folder / "authority.pem")
    for name in map(address, range(count)):
        pem = authority.issue_cert(name).private_key_and_cert_chain_pem
        pem.write_to_path(folder / f"{name}.pem")
    trusting = patch.dict(os.environ, SSL_CERT_FILE=str(folder / "authority.pem"))
    with Nginx(folder, tls=True) as server, trusting:
        tools = contenders()
        tools.pop("Crawlee", None)  # its client takes no private authority
        tools = {f"{OURS}, no robots.txt": contenders(ROBOTSTXT_OBEY=0)[OURS], **tools}
        yield from _race(folder, [server.url("/page/", host) for host in range(count)], tools)


def schedule(folder: Path) -> Table:
    """A list sorted by host with its longest host last; 32 at once and 2 on a host."""
    work = [(10 + host % 7, 0.1 + host % 5 * 0.05) for host in range(100)] + [(100, 0.15)]
    busy = [size * latency for size, latency in work]
    least = max(sum(busy) / 32, max(busy) / 2)
    for name, tool in contenders(AUTOTHROTTLE_ENABLED=0, ROBOTSTXT_OBEY=0).items():
        web = Web(lambda seen: after(work[seen.host][1]), hosts=len(work))
        urls = [web.url(f"/{n}", host) for host, (size, _) in enumerate(work) for n in range(size)]
        measure(tool(write_list(folder, urls), 32, 2), folder)
        web.close()
        require(take_successes(folder) == len(urls), f"{name} lost URLs")
        seconds = max(seen.ended for seen in web.log) - web.log[0].began
        most = max(most_at_once(web.on(host)) for host in range(len(work)))
        yield {
            "Tool": name,
            "Time over the bound": f"{seconds / least:.2f} ×",
            "Most at once on a host": str(most),
            "Kept the limit": "yes" if most <= 2 else "no",
        }


def _pages(folder: Path, size: int, count: int) -> Table:
    (folder / "page.html").write_text(page_of(size))
    with Nginx(folder) as server:
        urls = [server.url(f"/page/{n}", n % 100) for n in range(count)]
        yield from _race(folder, urls, contenders())


def _race(folder: Path, urls: list[str], tools: dict[str, Contender]) -> Table:
    """Tools take turns, so that a change in the machine's speed falls on all of them."""

    def run(name: str, count: int) -> Usage:
        usage = measure(tools[name](write_list(folder, urls[:count]), 64, 4), folder)
        require(take_successes(folder) == count, f"{name} lost URLs")
        return usage

    results: dict[str, list[tuple[float, float, float]]] = {name: [] for name in tools}
    for _ in range(_ROUNDS):
        for name in tools:
            count = min(len(urls), 3_000) if name in _SLOW_TOOLS else len(urls)
            idle, busy = run(name, 1), run(name, count)
            cpu, seconds = busy.cpu - idle.cpu, busy.seconds - idle.seconds
            results[name].append((1000 * cpu / count, count / seconds, busy.megabytes))
    medians = {name: list(map(median, zip(*rows, strict=True))) for name, rows in results.items()}
    for name, (cpu, rate, megabytes) in medians.items():
        yield {
            "Tool": name,
            "CPU per URL": f"{cpu:.2f} ms",
            "Against plain Scrapy": f"{medians['plain Scrapy'][0] / cpu:.1f} ×",
            "URLs a second": f"{rate:,.0f}",
            "Peak memory": f"{megabytes:.0f} MB",
        }
