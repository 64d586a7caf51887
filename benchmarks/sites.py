"""Named sites and their resolver, in a network namespace from which no packet can leave."""

import json
import re
import resource
import socket
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from enum import IntEnum
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue

from benchmarks.contenders import OURS, contenders, flags
from benchmarks.measuring import Table, Usage, measure, require
from tests.support.web import Web

# The name of each tool on the command line, and in tables.
TOOLS = {"ours": OURS, "lychee": "lychee", "scrapy": "plain Scrapy"}
REFUSING_ADDRESS = "127.3.0.1"

_OPTIONS = {
    OURS: flags(fields="verdict"),
    "lychee": ["--verbose"],  # Its report then lists the URLs that worked.
    "plain Scrapy": flags(ROBOTSTXT_OBEY=1, DOWNLOAD_TIMEOUT=30, REACTOR_THREADPOOL_MAXSIZE=100),
}
_RESOLVER = "127.0.0.53"
_LOOK_UP_SECONDS = 0.03
_SITE = re.compile(r"\bsite(\d+)\.\w+\.internal\b")
_TYPE_A = b"\0\1"


class DnsError(IntEnum):
    SERVFAIL = 2
    NXDOMAIN = 3


def isolated(case: Callable[..., Table], folder: Path, *arguments: object) -> Table:
    """Yields the rows of `case(folder, *arguments)`, which runs in namespaces of its own."""
    (folder / "resolv.conf").write_text(f"nameserver {_RESOLVER}\n")
    set_up = 'mount --bind "$0/resolv.conf" /etc/resolv.conf && ip link set lo up && exec "$@"'
    command = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", set_up, str(folder)]
    call = json.dumps([case.__module__, case.__name__, str(folder), *arguments])
    with subprocess.Popen(
        [*command, sys.executable, "-c", f"import {__name__}; {__name__}.run_case()", call],
        stdout=subprocess.PIPE,
    ) as child:
        yield from map(json.loads, child.stdout)
    require(child.returncode == 0, "The case failed. It needs unshare, ip and user namespaces.")


def run_case() -> None:
    """Runs inside the namespaces, and prints the rows that `isolated` reads."""
    module, name, folder, *arguments = json.loads(sys.argv[1])
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 60_000), most))
    for row in getattr(import_module(module), name)(Path(folder), *arguments):
        print(json.dumps(row), flush=True)


def site_number(text: str) -> int | None:
    """Returns 7 for a name or URL with site7.web.internal in it, and None if it has no site."""
    found = _SITE.search(text)
    return int(found[1]) if found else None


def unlogged_web(answer: Callable, hosts: int, tls: object = None) -> Web:
    web = Web(answer, hosts, answer, tls)
    web.log = deque(maxlen=0)  # A log would keep every connection's buffers.
    return web


def installed(tools: list[str]) -> list[str]:
    names = [TOOLS[tool] for tool in tools]
    for name in set(names) - set(contenders()):
        print(f"{name} is not installed, and is left out.", file=sys.stderr)
    return [name for name in names if name in contenders()]


def check_sites(
    tool: str, urls: Path, count: int, at_once: int, **our_settings: object
) -> tuple[list[str], Usage]:
    """Runs a tool on a list, and returns its verdict on each site and what it used.

    The other tools have no `unknown`, so whatever they do not report as working is `dead`.
    """
    folder = urls.parent
    command = [*contenders(**our_settings)[tool](urls, at_once, 4), *_OPTIONS[tool]]
    usage = measure(command, folder, verdicts=(0, 2, 3, 4) if tool == "lychee" else (0, 3, 4))
    verdicts = ["dead"] * count
    output = folder / ("lychee.json" if tool == "lychee" else "out.jsonl")
    with output.open() as file:
        if tool == OURS:
            verdicts = [json.loads(line)["verdict"] for line in file]
            checked = len(verdicts)
        elif tool == "lychee":
            report = json.load(file)
            for link in (link for links in report["success_map"].values() for link in links):
                verdicts[site_number(link["url"])] = "alive"
            checked = report["total"]
        else:
            for row in map(json.loads, file):
                verdicts[site_number(row["url"])] = "alive"
            checked = count  # It writes nothing for a failure.
    require(checked == count, f"{tool} checked {checked} URLs instead of {count}")
    disk = max(usage.disk_megabytes, output.stat().st_size / (1 << 20))
    output.unlink()
    return verdicts, usage._replace(disk_megabytes=disk)


class Resolver:
    """The namespace's DNS server. `answer(name)` returns an IPv4 address or an error.

    It packs its own replies, since a DNS library would take much of the CPU that the tools need.
    """

    def __init__(self) -> None:
        self.answer: Callable[[str], str | DnsError] = lambda name: DnsError.NXDOMAIN
        self._replies: SimpleQueue[tuple[float, bytes, object]] = SimpleQueue()
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        self._socket.bind((_RESOLVER, 53))
        threading.Thread(target=self._receive, daemon=True).start()
        threading.Thread(target=self._send, daemon=True).start()

    def _receive(self) -> None:
        while True:
            query, client = self._socket.recvfrom(2048)
            self._replies.put((time.monotonic() + _LOOK_UP_SECONDS, self._reply(query), client))

    def _send(self) -> None:
        while True:
            due, reply, client = self._replies.get()
            if (wait := due - time.monotonic()) > 0:
                time.sleep(wait)
            self._socket.sendto(reply, client)

    def _reply(self, query: bytes) -> bytes:
        labels, end = [], 12
        while size := query[end]:
            labels.append(query[end + 1 : end + 1 + size].decode().lower())
            end += 1 + size
        found, record = self.answer(".".join(labels)), b""
        code = found if isinstance(found, DnsError) else 0
        if not code and query[end + 1 : end + 3] == _TYPE_A:
            record = struct.pack("!HHHIH", 0xC00C, 1, 1, 300, 4) + socket.inet_aton(found)
        header = query[:2] + struct.pack("!5H", 0x8180 | code, 1, bool(record), 0, 0)
        return header + query[12 : end + 5] + record
