"""Three ways to run the crawler: in this process, in a fork, and as its users do."""

import asyncio
import csv
import json
import os
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

from scrapy import signals
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.settings import Settings

from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.extensions.closespider import DEADLINE, CloseSpider
from crawlerproj.model.exits import RunError
from tests.support.forked import Fork, run_forked
from tests.support.web import PATIENCE, until

ROOT = Path(__file__).parents[2]
SCRAPY = str(Path(sys.executable).with_name("scrapy"))
# Only the waits after a failure are cut. AutoThrottle and robots.txt stay on, as for users.
QUICK = {"RETRY_BACKOFF_BASE": 0.02, "CONFIRM_AFTER": 0}

_numbers = count()


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        if str(path).endswith(".csv"):
            return list(csv.DictReader(file))
        return json.load(file) if str(path).endswith(".json") else list(map(json.loads, file))


def write_list(folder, urls):
    """Lines are written to a new file; a path is taken as it is."""
    if isinstance(urls, Path):
        return urls
    path = folder / f"urls-{next(_numbers)}.txt"
    path.write_text("".join(f"{url}\n" for url in urls), encoding="utf-8")
    return path


def project_settings(**overrides):
    settings = Settings()
    settings.setmodule("crawlerproj.settings", "project")
    settings.set("ASYNCIO_EVENT_LOOP", None, "project")  # pytest-twisted has made the loop
    settings.setdict({"LOG_LEVEL": "ERROR", **overrides}, "cmdline")
    return settings


def deadline_after(rows=0, retries=0, when=lambda: True):
    """Returns a `before` that brings the deadline once the crawl has made so many rows and retries,
    and `when()` holds. With CLOSESPIDER_TIMEOUT, a busy machine might not have come so far."""

    async def watch(crawler):
        def has_come():
            count = crawler.stats.get_value
            made = count("item_scraped_count", 0) >= rows and count("retry/count", 0) >= retries
            return made and when()

        try:
            await until(has_come)
        except TimeoutError:
            Shutdown.of(crawler).fail(AssertionError("the moment for the deadline did not come"))
        else:
            CloseSpider.of(crawler).deadline = time.monotonic()
            Shutdown.of(crawler).stop(DEADLINE)

    def before(crawler):
        def start():
            task = asyncio.create_task(watch(crawler))
            crawler.signals.connect(lambda: task.cancel(), signals.spider_closed, weak=False)

        crawler.signals.connect(start, signals.spider_opened, weak=False)

    return before


class CrawlResult:
    out = error = None

    @property
    def rows(self):
        return read_rows(self.out)

    def column(self, *names):
        """The values of one column, or tuples of several."""
        return [tuple(map(row.get, names)) if names[1:] else row[names[0]] for row in self.rows]


async def crawl_here(folder, urls=None, out="out.jsonl", before=None, **options):
    """Upper-case options are settings, the others arguments. QUICK applies unless overridden.
    `before(crawler)` may connect signals."""
    outcome = CrawlResult()
    settings = QUICK | {name: value for name, value in options.items() if name.isupper()}
    arguments = {name: str(value) for name, value in options.items() if not name.isupper()}
    if urls is not None:
        arguments["file"] = str(write_list(folder, urls))
    if out:
        outcome.out = folder / f"{next(_numbers)}-{out}"
        settings["FEEDS"] = {str(outcome.out): {"overwrite": True}}
    runner = AsyncCrawlerRunner(project_settings(**settings))
    crawler = outcome.crawler = runner.create_crawler("urls")
    if before:
        before(crawler)
    try:
        await runner.crawl(crawler, **arguments)
    except RunError as error:
        outcome.error = error
        if not getattr(crawler.spider, "summary", None):  # refused before the spider was opened
            raise
    summary = outcome.summary = crawler.spider.summary
    outcome.code, outcome.reason = summary.code, summary.reason
    return outcome


def _command_line(folder, urls=None, *flags, out="out.jsonl", command=None, **options):
    """Returns the words of `scrapy crawl urls`, or of `command`, and the path of its output."""
    argv = [*(command or [SCRAPY, "crawl", "urls"]), *map(str, flags)]
    if urls is not None:
        options["file"] = write_list(folder, urls)
    if out:
        out = out if isinstance(out, Path) else folder / f"{next(_numbers)}-{out}"
        argv += ["-O", str(out)]
    for name, value in (options if command else QUICK | options).items():
        value = json.dumps(value) if isinstance(value, dict) else value
        argv += ["-s" if name.isupper() else "-a", f"{name}={value}"]
    return argv, out


def crawl_forked(folder, *args, cwd=ROOT, **options):
    """As `Process(...).wait()`, but in a fork even with `command`."""
    outcome = CrawlResult()
    argv, outcome.out = _command_line(folder, *args, **options)
    outcome.code, outcome.stdout, outcome.stderr = run_forked(argv, cwd)
    return outcome


class Process(CrawlResult):
    """`scrapy crawl urls`, or `command`. Options as for `crawl_here`.

    With `command` or `popen`, which goes to Popen, it gets a new interpreter. If not, it forks.
    """

    def __init__(self, folder, *args, popen=None, **options):
        argv, self.out = _command_line(folder, *args, **options)
        self._stdout, self._stderr = (folder / f"{next(_numbers)}.log" for _ in range(2))
        if popen is None and "command" not in options:
            self.process = Fork(argv, ROOT, os.environ, [self._stdout, self._stderr])
            return
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            defaults = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            self.process = subprocess.Popen(
                argv, **{"cwd": ROOT, "start_new_session": True, **defaults, **(popen or {})}
            )

    def wait(self, seconds=PATIENCE):
        self.code = self.process.wait(seconds)
        return self

    def kill_group(self):
        try:
            os.killpg(self.process.pid, 9)
        except ProcessLookupError:
            return
        self.process.wait()

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")
