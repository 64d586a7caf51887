"""How many verdicts stay right while our own side of the network has passing trouble."""

import asyncio
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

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
from tests.support.web import Seen, Web, page, redirect

_PERCENT = {"live": 80, "no name": 10, "404": 6, "500": 2, "refuses": 2}
_TROUBLES = (
    "lying resolver",
    "failing resolver",
    "hang-ups",
    "502 from a middlebox",
    "cut answers",
    "portal",
    "thin link",
)
_SITES, _AT_ONCE, _LATENCY = 600, 64, 0.2
_PORTAL = "login.portal.internal"
_PAGE = page(page_of(30_000))
_THIN_LINK = "tbf rate 500kbit burst 8kb limit 32kb"


class _Trouble(NamedTuple):
    kind: str
    first_site: int  # It begins when a tool has reached this many sites, so no tool outruns it.
    seconds: float
    share: float  # of the look-ups or requests that it spoils


def right_verdicts(folder: Path, rounds: int, tools: list[str]) -> Table:
    """600 sites, a fifth of them dead, under one to three random troubles in each round."""
    return isolated(_compare, folder, rounds, tools)


def _compare(folder: Path, rounds: int, tools: list[str]) -> Table:
    # With loopback's 64 KB packets, a thin link would pass nothing at all.
    subprocess.run(["ip", "link", "set", "lo", "mtu", "1500"], check=True)
    resolver, totals = Resolver(), {tool: Counter() for tool in installed(tools)}
    for seed in range(rounds):
        for tool, total in totals.items():
            network = _Network(seed)
            resolver.answer = network.look_up
            urls = write_list(folder, map(network.url, range(_SITES)))
            verdicts, usage = check_sites(tool, urls, _SITES, _AT_ONCE)
            network.close()
            truths = ("alive" if kind == "live" else "dead" for kind in network.kinds)
            counts = Counter(zip(truths, verdicts, strict=True))
            total.update(counts, seconds=usage.seconds)
            mix = ", ".join(
                f"{one.kind} ({one.share:.0%}, {one.seconds:.0f} s)" for one in network.troubles
            )
            yield _row(mix, tool, counts, _SITES, usage.seconds)
    for tool, total in totals.items():
        yield _row(f"All {rounds} rounds", tool, total, rounds * _SITES, total["seconds"])


def _row(mix: str, tool: str, counts: Counter, sites: int, seconds: float) -> dict[str, str]:
    return {
        "Trouble": mix,
        "Tool": tool,
        "Right": f"{(counts['alive', 'alive'] + counts['dead', 'dead']) / sites:.1%}",
        "Live, called dead": f"{counts['alive', 'dead']:,}",
        "Dead, called alive": f"{counts['dead', 'alive']:,}",
        "Unknown": f"{counts['alive', 'unknown'] + counts['dead', 'unknown']:,}",
        "Time": f"{seconds:.0f} s",
    }


class _Network:
    """The sites of one round, behind its troubles. A seed gives every tool the same of both."""

    def __init__(self, seed: int) -> None:
        chance = self._chance = Random(seed)
        self.kinds = chance.choices(list(_PERCENT), list(_PERCENT.values()), k=_SITES)
        # The first trouble goes by turns, so that seven rounds have every kind.
        kinds = [_TROUBLES[seed % len(_TROUBLES)], *chance.sample(_TROUBLES, chance.randint(0, 2))]
        self.troubles = [
            _Trouble(
                kind,
                first_site=chance.randint(_SITES // 10, _SITES * 8 // 10),
                seconds=chance.uniform(3, 20),
                share=1 if kind in ("portal", "thin link") else chance.choice((0.5, 1, 1)),
            )
            for kind in dict.fromkeys(kinds)
        ]
        self._reached: set[int] = set()
        self._ends_at: dict[str, float] = {}
        self._is_closed = threading.Event()
        self._thin_link = threading.Thread(target=self._keep_the_link_thin)
        self._web = unlogged_web(self._answer, _SITES + 1)  # The last host is the portal.

    def url(self, number: int) -> str:
        return f"http://site{number}.web.internal:{self._web.port}/"

    def close(self) -> None:
        self._is_closed.set()
        if self._thin_link.is_alive():
            self._thin_link.join()
        self._web.close()

    def look_up(self, name: str) -> str | DnsError:
        number = site_number(name)
        if number is not None:
            self._reached.add(number)
            self._begin_troubles()
        if self._spoils("failing resolver"):
            return DnsError.SERVFAIL
        if self._spoils("lying resolver"):
            return DnsError.NXDOMAIN
        if name == _PORTAL:
            return Web.address(_SITES)
        if number is None or self.kinds[number] == "no name":
            return DnsError.NXDOMAIN
        return REFUSING_ADDRESS if self.kinds[number] == "refuses" else Web.address(number)

    async def _answer(self, seen: Seen) -> bytes | None:
        await asyncio.sleep(_LATENCY)
        if seen.host == _SITES:
            is_robots = seen.path == "/robots.txt"
            return page("<title>Guest network</title><p>Welcome.", 404 if is_robots else 200)
        if self._spoils("portal"):
            return redirect(f"http://{_PORTAL}:{self._web.port}/")
        if self._spoils("hang-ups"):
            return None
        if self._spoils("502 from a middlebox"):
            return page("<h1>Bad Gateway</h1>", 502)
        kind = self.kinds[seen.host]
        if seen.path == "/robots.txt":
            answer = page(status=404)
        else:
            answer = _PAGE if kind == "live" else page(status=int(kind))
        if self._spoils("cut answers"):
            seen.writer.write(answer[: len(answer) // 2])
            return None
        return answer

    def _begin_troubles(self) -> None:
        for trouble in self.troubles:
            if trouble.kind not in self._ends_at and len(self._reached) >= trouble.first_site:
                self._ends_at[trouble.kind] = time.monotonic() + trouble.seconds
                if trouble.kind == "thin link":
                    self._thin_link.start()

    def _spoils(self, kind: str) -> bool:
        if time.monotonic() >= self._ends_at.get(kind, 0):
            return False
        return self._chance.random() < next(one.share for one in self.troubles if one.kind == kind)

    def _keep_the_link_thin(self) -> None:
        subprocess.run(f"tc qdisc add dev lo root {_THIN_LINK}".split(), check=True)
        self._is_closed.wait(self._ends_at["thin link"] - time.monotonic())
        subprocess.run(["tc", "qdisc", "del", "dev", "lo", "root"], check=True)
