"""The command line of each tool, for a list and two concurrency limits. All write out.jsonl."""

import json
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measuring import Command

BIN = Path(sys.executable).parent
PEERS = Path(__file__).with_name("peers")
OURS = "crawlerproj"

Contender = Callable[[Path, int, int], Command]

_TUNED = {
    "CONCURRENT_ITEMS": 1,
    "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
    "COOKIES_ENABLED": 0,
    "REFERER_ENABLED": 0,
    "METAREFRESH_ENABLED": 0,
    "DOWNLOADER_STATS": 0,
    "WARN_ON_GENERATOR_RETURN_VALUE": 0,
}


def flags(**options: object) -> list[str]:
    """Upper-case options are settings, the others arguments."""
    pairs = [("-s" if name.isupper() else "-a", f"{name}={v}") for name, v in options.items()]
    return [word for pair in pairs for word in pair]


def ours(out: str = "out.jsonl", **options: object) -> Command:
    return [BIN / "crawlerproj", "crawl", "urls", "-O", out, *flags(**options)]


def stock_scrapy(spider: str, **options: object) -> Command:
    closed = flags(TELNETCONSOLE_ENABLED=0, REMOTE_CONTROL_ENABLED=0, LOG_LEVEL="WARNING")
    command = [BIN / "scrapy", "runspider", PEERS / spider, "-O", "out.jsonl"]
    return [*command, *closed, *flags(**options)]


def contenders(**our_settings: object) -> dict[str, Contender]:
    def limits(urls: Path, total: int, per_host: int) -> dict[str, object]:
        settings = {"CONCURRENT_REQUESTS": total, "CONCURRENT_REQUESTS_PER_DOMAIN": per_host}
        return {"file": urls, **settings}

    def script(name: str) -> Contender:
        return lambda *given: [sys.executable, PEERS / name, *map(str, given)]

    def lychee(urls: Path, total: int, per_host: int) -> Command:
        options = f"--max-concurrency {total} --host-concurrency {per_host}"
        options += " --host-request-interval 0ms --no-progress --format json --output lychee.json"
        return [BIN / "lychee", *options.split(), urls]

    tools: dict[str, Contender] = {
        OURS: lambda *given: ours(**limits(*given), **our_settings),
        "plain Scrapy": lambda *given: stock_scrapy("list_spider.py", **limits(*given)),
        "tuned Scrapy": lambda *given: stock_scrapy("list_spider.py", **limits(*given), **_TUNED),
        "aiohttp pool": script("aiohttp_pool.py"),
    }
    if find_spec("crawlee"):
        tools["Crawlee"] = script("crawlee_list.py")
    if (BIN / "lychee").exists():
        tools["lychee"] = lychee
    return tools


def take_rows(folder: Path) -> list[dict[str, object]]:
    path = folder / "out.jsonl"
    rows = list(map(json.loads, path.read_bytes().splitlines()))
    path.unlink()
    return rows


def take_successes(folder: Path) -> int:
    if (summary := folder / "lychee.json").exists():
        count = json.loads(summary.read_text())["successful"]
        summary.unlink()
        return count
    return sum(row.get("status") == 200 for row in take_rows(folder))
