"""What the checks cost, and which real pages they fail."""

import os
import shutil
from pathlib import Path
from statistics import median

from scrapy.http import HtmlResponse

from benchmarks.contenders import ours, take_successes
from benchmarks.measuring import Table, measure, require, write_list
from benchmarks.nginx import Nginx, page_of
from crawlerproj.pages.checking import answer_for
from crawlerproj.verdicts.checks.table import DEFAULT_CHECKS, first_failure

_ROUNDS, _URLS = 5, 10_000


def cost(folder: Path) -> Table:
    """2 KB pages on 100 hosts, with fewer checks and with JOBDIR, which adds fingerprints."""
    variants = {
        "Defaults": {},
        "`checks=-error_page`": {"checks": "-error_page"},
        "`checks=none`": {"checks": "none"},
        "A new `JOBDIR`": {"JOBDIR": folder / "job"},
    }
    (folder / "page.html").write_text(page_of(2_000))

    def cpu_of(urls: list[str], options: dict) -> float:
        shutil.rmtree(folder / "job", ignore_errors=True)
        usage = measure(ours(file=write_list(folder, urls), **options), folder)
        require(take_successes(folder) == len(urls), "URLs were lost")
        return usage.cpu

    cpu: dict[str, list[float]] = {name: [] for name in variants}
    with Nginx(folder) as server:
        urls = [server.url(f"/page/{n}", n % 100) for n in range(_URLS)]
        start_up = min(cpu_of(urls[:1], {}) for _ in range(3))
        for _ in range(_ROUNDS):
            for name, options in variants.items():
                cpu[name].append(cpu_of(urls, options) - start_up)
    for name in variants:
        yield {
            "Run": name,
            "CPU per URL": f"{1000 * median(cpu[name]) / _URLS:.2f} ms",
            "Against the defaults": f"{median(cpu[name]) / median(cpu['Defaults']):.2f} ×",
        }


def false_alarms(_: Path) -> Table:
    """The HTML files under $PAGES, or /usr/share/doc, that fail a default check."""
    root = Path(os.environ.get("PAGES", "/usr/share/doc"))
    paths = sorted(path for path in root.rglob("*.html") if path.is_file())
    for path in paths:
        headers = {"Content-Type": "text/html"}
        response = HtmlResponse("http://site.test/page", body=path.read_bytes(), headers=headers)
        if fault := first_failure(answer_for(response, ()), DEFAULT_CHECKS):
            yield {"Page": str(path.relative_to(root)), "Finding": fault.detail}
    yield {"Page": f"{len(paths):,} in all", "Finding": ""}
