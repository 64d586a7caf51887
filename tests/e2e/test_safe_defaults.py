"""Under the defaults, nothing is lost and nothing fails in silence."""

import sys

import pytest

from crawlerproj.model.exits import UsageError

PROGRAM = [sys.executable, "-m", "crawlerproj"]
COMPONENTS = """
from pathlib import Path

class Addon:
    def update_settings(self, settings):
        settings.set("USER_AGENT", "from-addon", "cmdline")

class Pipeline:
    def open_spider(self):
        Path("own.txt").write_text("")
"""
ORDINARY = """
from scrapy import Spider

class Ordinary(Spider):
    name = "ordinary"
    start_urls = [{url!r}]
    custom_settings = {settings!r}

    def parse(self, response):
        yield {{"scheduler": self.settings["SCHEDULER"]}}
"""


@pytest.fixture
def run_here(launch, tmp_path):
    """Runs the command in a folder that has the module `mine`, with the default settings."""
    (tmp_path / "mine.py").write_text(COMPONENTS)

    def run(*words, **options):
        return launch(command=[*PROGRAM, *words], popen={"cwd": tmp_path}, **options).wait()

    return run


def test_a_dry_run_writes_only_what_the_command_line_names(serve, run_here, tmp_path):
    web, kept = serve(), ["out.csv", "more.csv", "run.log", "own.txt", "r.html", "m.prom"]
    for name in kept:
        (tmp_path / name).write_text("real")
    (tmp_path / "job.toml").write_text(f"""
        url = "{web.url()}"
        feeds = ["out.csv", "new/out.csv"]
        [settings]
        FEED_URI = "more.csv"
        LOG_FILE = "run.log"
        LOG_FILE_APPEND = false
        REPORT_FILE = "r.html"
        METRICS_FILE = "m.prom"
        ITEM_PIPELINES = {{ "mine.Pipeline" = 1 }}
    """)
    shown = run_here("crawl", "urls", job="job.toml", DRY_RUN=1, out=None)
    assert (shown.code, shown.stdout.split()) == (0, ["skipped", "-", web.url()])
    assert "leaves out FEEDS, ITEM_PIPELINES" in shown.stderr
    assert run_here("crawl", "urls", job="job.toml", DRY_RUN=1).column("error") == ["dry_run"]
    assert {(tmp_path / name).read_text() for name in kept} == {"real"}
    assert (web.log, (tmp_path / "new").exists()) == ([], False)


async def test_another_addon_leaves_ours_in_place(serve, crawl, run_here, tmp_path):
    web, addons = serve(), {"mine.Addon": 10}
    assert run_here("crawl", "urls", url=web.url(), ADDONS=addons).column("outcome") == ["ok"]
    spider = tmp_path / "ordinary.py"
    spider.write_text(ORDINARY.format(url=web.url(), settings={"ADDONS": addons}))
    assert run_here("runspider", spider).rows == [{"scheduler": "crawlerproj.scheduler.Scheduler"}]
    assert [seen.headers["user-agent"] for seen in web.pages] == ["from-addon"] * 2
    with pytest.raises(UsageError, match="needs its add-on"):
        await crawl([web.url()], ADDONS={"crawlerproj.addon.Addon": None})


def test_a_subclass_with_its_own_parse_is_told_the_supported_way(serve, run_here, tmp_path):
    web, spider = serve(), tmp_path / "sub.py"
    head = "from crawlerproj.spiders import urls\nclass Sub(urls.UrlsSpider):\n    name = 'sub'\n"
    spider.write_text(head + "    def parse(self, response):\n        yield {'a': 1}\n")
    run = run_here("runspider", spider, url=web.url())
    assert (run.code, web.log, "Traceback" in run.stderr) == (2, [], False)
    assert "Sub cannot have its own parse()" in run.stderr
    spider.write_text(head)
    assert run_here("runspider", spider, url=web.url()).column("outcome") == ["ok"]
