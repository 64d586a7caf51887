"""Peak memory of a short list and a long one, and the time of a stop, with every default on."""

import csv
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks.contenders import ours
from benchmarks.measuring import Table, measure, require, write_list
from benchmarks.nginx import Nginx, page_of
from benchmarks.sites import Resolver, isolated, unlogged_web
from tests.support.web import Web, never

_SHORT = 50_000
_LINKS_ON_A_PAGE = 1_000
_LARGE_PRIME = 2_147_483_647


def lines(folder: Path, lines: int, seconds: int) -> Table:
    """A list sorted by host, 500 URLs on each."""
    return _grow(folder, lines, seconds, lambda server, n: server.url(f"/page/{n}", n // 500))


def hosts(folder: Path, lines: int, seconds: int) -> Table:
    """Another host on every line."""
    return _grow(folder, lines, seconds, lambda server, n: server.url("/page/", n))


def features(folder: Path, lines: int, seconds: int) -> Table:
    """As `lines`, with a JOBDIR, the policy checks, saving, text to expect and a report."""
    options = {
        # Not soft_404: the server gives one page for every path, so every row would fail.
        "checks": "long_chain,temporary_redirect,noindex,canonical,cert_expiry",
        "fields": "verdict,h1",
        "expect_text": "heading",
        "save": "bodies",
        "JOBDIR": "state",
        "RESUME_MAX_AGE": 0,
        "REPORT_FILE": "report.html",
    }
    return _grow(
        folder, lines, seconds, lambda server, n: server.url(f"/page/{n}", n // 500), **options
    )


def retries(folder: Path, lines: int, seconds: int) -> Table:
    """Every URL answers 500, and then waits to be retried until the deadline."""
    patient = {"RETRY_BACKOFF_BASE": "10h", "RETRY_BACKOFF_MAX": "20h"}
    return _grow(
        folder, lines, seconds, lambda server, n: server.url(f"/failing/{n}", n // 500), **patient
    )


def links(folder: Path, lines: int, seconds: int) -> Table:
    """Pages of 1,000 new links each. The crawl stops when all the seeds have answered."""
    page = "".join(f'<a href="{n}">Link {n}</a>' for n in range(_LINKS_ON_A_PAGE))
    (folder / "page.html").write_text(page)
    with Nginx(folder) as server:
        for size in (_SHORT, lines):
            seeds = size // _LINKS_ON_A_PAGE
            write_list(folder, (server.url(f"/page/{n}/") for n in range(seeds)))
            options = {"follow": "site", "DEPTH_LIMIT": 1, "CLOSESPIDER_PAGECOUNT": seeds + 4}
            yield _run(folder, size + seeds, options)


def stop(folder: Path, lines: int, seconds: int) -> Table:
    """The time from SIGTERM to the exit, beside a copy of the rows by the csv module."""
    return isolated(_stop_each_list, folder, lines, seconds)


def _stop_each_list(folder: Path, count: int, seconds: int) -> Table:
    web = unlogged_web(lambda seen: never(), hosts=50)
    Resolver().answer = lambda name: Web.address(hash(name) % 50)
    lists: dict[str, Callable[[int], str]] = {
        "Pages on 50 hosts": lambda n: web.url(f"/page/{n}", n % 50),
        "Bare domains, unsorted": lambda n: f"d{n * 48271**2 % _LARGE_PRIME:x}.internal:{web.port}",
    }
    for name, url in lists.items():
        write_list(folder, map(url, range(count)))
        yield {"List": name, **_stop(folder, count, seconds)}
        shutil.rmtree(folder / "state")


def _stop(folder: Path, count: int, seconds: int) -> dict[str, str]:
    signalled_at = []

    def terminate_once(child: subprocess.Popen, elapsed: float) -> None:
        if elapsed >= seconds and not signalled_at:
            signalled_at.append((elapsed, sum(psutil.Process(child.pid).cpu_times()[:2])))
            child.terminate()

    command = ours("out.csv", file="urls.txt", JOBDIR="state")
    usage = measure(command, folder, verdicts=(143,), on_tick=terminate_once)
    ((elapsed, cpu_before),) = signalled_at
    took, started = usage.seconds - elapsed, time.monotonic()
    out, copy = folder / "out.csv", folder / "copy.csv"
    with out.open(newline="") as source, copy.open("w", newline="") as target:
        csv.writer(target).writerows(reader := csv.reader(source))
    copying = time.monotonic() - started
    require(reader.line_num == count + 1, f"{reader.line_num - 1} rows instead of {count}")
    copy.unlink()
    out.unlink()
    return {
        "Rows": f"{count:,}",
        "Stop": f"{took:.0f} s",
        "Its CPU": f"{usage.cpu - cpu_before:.0f} s",
        "Over the copy": f"{took / copying:.1f} ×",
        "Peak memory": f"{usage.megabytes:.0f} MB",
        "Peak disk": f"{usage.disk_megabytes:,.0f} MB",
    }


def _grow(
    folder: Path, count: int, seconds: int, url: Callable[[Nginx, int], str], **settings: object
) -> Table:
    (folder / "page.html").write_text(page_of(2_000))
    with Nginx(folder) as server:
        for size in (_SHORT, count):
            write_list(folder, (url(server, n) for n in range(size)))
            deadline = seconds if size == count else min(seconds, 60)
            yield _run(folder, size, {"CLOSESPIDER_TIMEOUT": deadline, **settings})


def _run(folder: Path, rows: int, options: dict[str, object]) -> dict[str, str]:
    usage = measure(ours("out.csv", file="urls.txt", **options), folder)
    with (folder / "out.csv").open(newline="") as file:
        tally = Counter((row["outcome"], row["attempts"] != "0") for row in csv.DictReader(file))
    require(tally.total() == rows, f"{tally.total()} rows instead of {rows}")
    return {
        "Rows": f"{rows:,}",
        "Requested": f"{sum(count for (_, tried), count in tally.items() if tried):,}",
        "ok": f"{tally['ok', True]:,}",
        "Peak memory": f"{usage.megabytes:.0f} MB",
        "Time": f"{usage.seconds:.0f} s",
    }
