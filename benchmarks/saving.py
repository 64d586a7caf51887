"""`-a save=DIR` beside curl, and `scrapy export` from saved bodies."""

import hashlib
import shutil
from pathlib import Path
from random import Random
from statistics import median

from benchmarks.contenders import OURS, ours, take_rows
from benchmarks.measuring import Table, Usage, measure, require, write_list
from benchmarks.nginx import Nginx

_SETS = {"2,000 of 50 KB": (2000, 50_000), "3 of 500 MB": (3, 500_000_000)}
_CURL, _AT_ONCE, _HOSTS, _RUNS = "curl --parallel", 32, 8, 3
_BLOCK = 50_000


def save(folder: Path) -> Table:
    """Files from nginx to disk, 32 at once. curl computes no checksums."""
    require(bool(shutil.which("curl")), "This case needs curl.")
    with Nginx(folder) as server:
        for name, (count, size) in _SETS.items():
            digest = _write_file(folder / f"{size}.bin", size)
            urls = [server.url(f"/{size}.bin?{n}", n % _HOSTS) for n in range(count)]
            usages: dict[str, list[Usage]] = {OURS: [], _CURL: []}
            for _ in range(_RUNS):
                usages[OURS].append(_with_ours(folder, urls, digest))
                _check_and_clear(folder / "store", count, size)
                usages[_CURL].append(_with_curl(folder, urls))
                _check_and_clear(folder / "store", count, size)
            seconds = {tool: median(run.seconds for run in runs) for tool, runs in usages.items()}
            for tool, runs in usages.items():
                yield {
                    "Files": name,
                    "Tool": tool,
                    "Time, start-up included": f"{seconds[tool]:.2f} s",
                    "Over curl's": f"{seconds[tool] / seconds[_CURL]:.2f}",
                    "CPU": f"{median(run.cpu for run in runs):.2f} s",
                    "Peak memory": f"{max(run.megabytes for run in runs):.0f} MB",
                }


def export(folder: Path) -> Table:
    """One new column from saved pages of 50 KB, with `scrapy export`."""
    words = "<div><p>Some words, and <a href=/next>a link</a> to follow.</p></div>"
    (folder / "page.html").write_text("<h1>Heading</h1>" + words * 720)
    scrapy, *_ = ours()
    with Nginx(folder) as server:
        for count in (1000, 10_000):
            urls = (server.url(f"/page.html?{n}", n % _HOSTS) for n in range(count))
            options = {"save": "store", "JOBDIR": f"state-{count}"}
            measure(ours(file=write_list(folder, urls), **options), folder)
            extract = 'extract={"heading": "h1::text"}'
            command = [scrapy, "export", options["JOBDIR"], "-a", extract, "-O", "new.csv"]
            usage = measure(command, folder, verdicts=(0,))
            found = (folder / "new.csv").read_text().count(",Heading,")
            require(found == count, "Headings are missing.")
            yield {
                "Pages": f"{count:,}",
                "Time": f"{usage.seconds:.1f} s",
                "Cores in use": f"{usage.cpu / usage.seconds:.1f}",
                "Main process's share of the CPU": f"{usage.own_cpu / usage.cpu:.0%}",
                "Its peak memory": f"{usage.megabytes:.0f} MB",
            }


def _write_file(path: Path, size: int) -> str:
    block, digest = Random(1).randbytes(_BLOCK), hashlib.sha256()
    with path.open("wb") as file:
        for _ in range(size // _BLOCK):
            file.write(block)
            digest.update(block)
    return digest.hexdigest()


def _with_ours(folder: Path, urls: list[str], digest: str) -> Usage:
    command = ours(file=write_list(folder, urls), save="store", CONCURRENT_REQUESTS=_AT_ONCE)
    usage = measure(command, folder)
    require({row["sha256"] for row in take_rows(folder)} == {digest}, "A checksum is wrong.")
    return usage


def _with_curl(folder: Path, urls: list[str]) -> Usage:
    lines = [f'url = "{url}"\noutput = "store/{number}"\n' for number, url in enumerate(urls)]
    (folder / "curl.txt").write_text("".join(lines))
    options = f"--parallel --parallel-immediate --parallel-max {_AT_ONCE} --create-dirs --silent"
    return measure(["curl", *options.split(), "--config", "curl.txt"], folder)


def _check_and_clear(store: Path, count: int, size: int) -> None:
    sizes = [path.stat().st_size for path in store.rglob("*") if path.is_file()]
    require(sizes == [size] * count, "Files are missing or cut.")
    shutil.rmtree(store)
