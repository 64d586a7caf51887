"""Scrapy's own commands, here and in a project with the add-on."""

import os

import pytest

from tests.support.forked import run_forked

ADDON_ALONE = """ADDONS = {"crawlerproj.addon.Addon": 0}
TELNETCONSOLE_ENABLED = False
CLUSTER = {"name": "its own"}
"""


@pytest.fixture
def tool(tmp_path):
    return lambda *words, **variables: run_forked(words, tmp_path, **variables)


def test_the_shell_in_another_project(serve, tool, tmp_path):
    (tmp_path / "own.py").write_text(ADDON_ALONE)
    code = f"fetch('{serve().url('/hops/1')}'), response.status, dict(settings['CLUSTER'])"
    run = tool(
        "scrapy", "shell", "-c", code, SCRAPY_SETTINGS_MODULE="own", PYTHONPATH=str(tmp_path)
    )
    assert run.stdout == "(None, 200, {'name': 'its own'})\n"


def test_the_shell_here_opens_a_local_file(tool, tmp_path):
    (tmp_path / "page.html").write_text("<h1>Lamp</h1>")
    code = "response.css('h1::text').get()"
    assert (
        tool("crawlerproj", "shell", "--spider=urls", "./page.html", "-c", code).stdout == "Lamp\n"
    )


def test_parse_shows_a_jobs_row_and_leaves_its_files_alone(serve, tool, tmp_path):
    job = 'file = "urls.txt"\nrows = "last_ok"\ntemplate = "https://a.test/{id}"\n'
    job += 'feeds = ["out.csv"]\n[settings]\nJOBDIR = "state"\n[extract]\n'
    (tmp_path / "job.toml").write_text(job + 'name = "title::text"')
    run = tool("crawlerproj", "parse", "--spider", "urls", serve().url(), "-a", "job=job.toml")
    assert (run.code, "'name': 'Page'" in run.stdout) == (0, True)
    assert not {"out.csv", "state"} & set(os.listdir(tmp_path))


@pytest.mark.parametrize(
    ("name", "value"),
    [("HTTPAUTH_USER", "me"), ("DOWNLOADER", "scrapy.core.downloader.Downloader")],
)
def test_a_spiders_bad_setting_is_one_sentence(tool, tmp_path, name, value):
    spider = f"class S(scrapy.Spider): name, custom_settings = 's', {{{name!r}: {value!r}}}"
    (tmp_path / "s.py").write_text(f"import scrapy\n{spider}")
    run = tool("crawlerproj", "runspider", "s.py", "-L", "ERROR")
    assert (run.code, run.stderr.count("\n")) == (2, 1) and name in run.stderr


@pytest.mark.parametrize("words", [("fetch", "./page.html"), ("export", "state")])
def test_a_log_that_cannot_be_written_is_one_sentence(tool, words):
    run = tool("crawlerproj", *words, "-s", "LOG_FILE=/dev/null/log", "-s", "LOG_STDOUT=off")
    assert (run.code, run.stderr.count("\n")) == (2, 1) and "LOG_FILE" in run.stderr


def test_help_names_the_command_that_was_typed(tool):
    assert "crawlerproj settings [options]" in tool("crawlerproj", "settings", "-h").stdout
    shown = tool("crawlerproj", "--help").stdout
    assert "crawlerproj crawl [options]" in shown and "\n  export " in shown
    assert "DEBUG" not in shown and "scrapy crawl" not in shown


SPIDER = """import scrapy
class S(scrapy.Spider):
    name, start_urls = "s", [{url!r}]
    custom_settings = {{"DOWNLOAD_HANDLERS": {{"ftp": None}}}}
    def parse(self, response):
        print(response.url)
        yield scrapy.Request({link!r})
"""


def test_runspider_says_when_it_was_cut_short(serve, tool, tmp_path):
    web = serve()
    (tmp_path / "s.py").write_text(SPIDER.format(url=web.url(), link=web.url("/hang")))
    run = tool("crawlerproj", "runspider", "s.py", "-L", "ERROR", "-s", "CLOSESPIDER_PAGECOUNT=1")
    assert (run.code, "CLOSESPIDER_PAGECOUNT" in run.stderr) == (4, True)


def test_setting_download_handlers_does_not_open_local_files(serve, tool, tmp_path):
    web, spider = serve(), tmp_path / "s.py"
    spider.write_text(SPIDER.format(url=web.url(), link=spider.as_uri()))
    run = tool("crawlerproj", "runspider", "s.py", "-L", "ERROR")
    assert (run.code, run.stdout.split()) == (0, [web.url()])
