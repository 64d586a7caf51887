"""Under the defaults, nothing is lost and nothing fails in silence."""

import sys

import pytest

from crawlerproj.commands.crawl import repeat_notices
from crawlerproj.model.exits import UsageError
from tests.support.web import links, page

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


def test_a_dry_run_of_an_ordinary_spider_leaves_its_feed(serve, run_here, tmp_path):
    (feed := tmp_path / "real.json").write_text("real")
    settings = {"FEEDS": {feed.name: {"format": "json", "overwrite": True}}}
    (tmp_path / "s.py").write_text(ORDINARY.format(url=serve().url(), settings=settings))
    assert (run_here("runspider", "s.py", DRY_RUN=1, out=None).code, feed.read_text()) == (
        0,
        "real",
    )


async def test_a_signed_in_crawl_skips_links_that_name_an_action(serve, crawl):
    actions = [
        "/logout",
        "/users/sign_out",
        "/Account/LogOff",
        "/log-out/",
        "/posts/7/delete",
        "/cart/remove/3",
        "/wp-login.php?action=logout&n=1",
        "/?logout",
        "/deletePost.php?id=7",
        "/delete-account",
        "/delete-item?id=2",
        "/wiki/Special:UserLogout",
        "/logout;x=1",
        "/i.php?r=user%2Flogout",
    ]
    harmless = [
        "/blog/how-to-log-out",
        "/blog/remove-stains",
        "/search?q=delete",
        "/icons/delete.png",
        "/deleted",
        "/catalog-outlet",
        "/blog-outlet",
        "/listed/delete",
    ]
    web = serve(lambda seen: links(*actions, *harmless) if seen.path == "/" else page())
    seeds = [web.url(), web.url("/listed/delete")]
    cookie = {"Cookie": "id=1"}
    for signed_in in (
        {"urls": seeds, "DOWNLOAD_SLOTS": {web.address(): {"headers": cookie}}},
        {"urls": seeds, "DEFAULT_REQUEST_HEADERS": cookie},
        {"urls": [url.replace("//", "//ann:secret@") for url in seeds]},
    ):
        web.log.clear()
        run = await crawl(follow="site", **signed_in)
        assert sorted(web.paths) == sorted(["/", *harmless])
        assert run.column("error").count("excluded") == len(actions)
        assert f"and {len(actions) - 1} more. The crawl is signed in" in str(run.summary.notes)
    anonymous = {web.address(): {"headers": {"Accept-Language": "de"}}}
    assert set((await crawl(seeds, follow="site", DOWNLOAD_SLOTS=anonymous)).column("error")) == {
        None
    }


def test_a_repeated_argument_is_said():
    [notice] = repeat_notices(["file=a", "column=x", "file=b"])
    assert notice.startswith("-a file= is given 2 times, and the last one wins.")
