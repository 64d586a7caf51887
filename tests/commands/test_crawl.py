"""What a person sees, and what happens on bad use."""

import os
import pty
import re
from contextlib import suppress

import pytest

from crawlerproj.commands.tools import plainly_spelt
from crawlerproj.model.exits import UsageError
from tests.support.crawling import ROOT, SCRAPY
from tests.support.forked import run_forked


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fiel": "x"}, "no argument fiel. Did you mean file"),
        ({"jobdir": "x"}, "JOBDIR is a setting"),
        ({"follow": "all"}, "follow must be one of none, path, site, domain"),
        ({"exclude": "("}, "exclude must be a regular expression"),
        ({"fields": "ip,colour"}, "fields must be some of verdict, replacement, ip"),
        ({"shard": "2/2"}, "shard must be i/n"),
        ({"url": "http://127.0.0.1/"}, "not file and url"),
        ({"RATE_LIMT": 5}, "Did you mean RATE_LIMIT"),
        ({"RATE_LIMIT": "fast"}, "RATE_LIMIT must be a number"),
        ({"RATE_LIMIT": "nan"}, "RATE_LIMIT must be a number"),
        ({"CONCURRENT_REQUESTS_PER_DOMAIN": 0}, "whole number from 1"),
        ({"CLOSESPIDER_TIMEOUT": "soon"}, "such as 90s"),
        ({"FAIL_ON": "200%"}, "FAIL_ON must be"),
        ({"BLOCKED_NETWORKS": "10.0.0.0/99"}, "BLOCKED_NETWORKS must be networks"),
        ({"USER_AGENT": "a\r\nX: y"}, "on one line"),
        ({"HTTPAUTH_USER": "me"}, "HTTPAUTH_USER needs HTTPAUTH_DOMAIN"),
        ({"SCHEDULER": "scrapy.core.scheduler.Scheduler"}, "SCHEDULER cannot be replaced"),
        ({"ITEM_PROCESSOR": "builtins.dict"}, "must be a subclass of Scrapy's"),
        ({"STATS_CLASS": "no.Such"}, "STATS_CLASS: no.Such cannot be loaded"),
        ({"CONCURRENT_ITEMS": "0"}, "CONCURRENT_ITEMS must be a whole number from 1"),
        ({"HTTPCACHE_ENABLED": 1, "HTTPCACHE_DIR": "/dev/null/cache"}, "cannot be made"),
        ({"ITEM_PIPELINES": {"no.Such": 1}}, "no.Such cannot be loaded"),
    ],
)
async def test_a_wrong_argument_or_setting_is_named(crawl, options, message):
    with pytest.raises(UsageError, match=message):
        await crawl(["http://127.0.0.1/"], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"REPORT_FILE": "/dev/null/report.html"}, "REPORT_FILE /dev/null/report.html cannot be"),
        ({"JOBDIR": "/dev/null/job"}, "JOBDIR /dev/null/job cannot be made"),
        ({"out": None, "FEEDS": {"/dev/null/x.csv": {}}}, "cannot be written"),
        ({"out": None, "FEEDS": {"nowhere://x.csv": {}}}, "no storage for nowhere://"),
        ({"out": None, "FEEDS": {"%(colour)s.csv": {}}}, "no parameter 'colour'"),
    ],
)
async def test_an_output_that_cannot_be_written_is_refused_first(serve, crawl, options, message):
    web = serve()
    run = await crawl([web.url()], **options)
    assert (run.code, web.log) == (2, []) and message in run.reason


async def test_the_list_is_never_overwritten(crawl, tmp_path):
    path = tmp_path / "list.csv"
    path.write_text("http://127.0.0.1/\n")
    run = await crawl(path, out=None, FEEDS={str(path): {"overwrite": True}})
    assert (run.code, path.read_text()) == (2, "http://127.0.0.1/\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-a", "file=missing.txt"], "missing.txt"),
        (["-a", "file=/dev/null"], "/dev/null"),
        (["-a", "file"], "NAME=VALUE"),
        (["urls.txt"], "arguments go after -a"),
        (["-s", "ITEM_PIPELINES=my.Pipeline"], "ITEM_PIPELINES must be a table"),
        (["-s", "COOKIES_ENABLED=maybe"], "COOKIES_ENABLED must be 1 or 0"),
        ([], "Say what to crawl"),
    ],
)
def test_bad_use_is_one_line_and_the_old_output_stays(tmp_path, flags, message):
    out = tmp_path / "out.csv"
    out.write_text("old")
    run = run_forked(["scrapy", "crawl", "urls", *flags, "-O", out], ROOT)
    assert (run.code, out.read_text(), run.stdout) == (2, "old", "")
    assert message in run.stderr and run.stderr.count("\n") == 1


def test_it_runs_with_its_standard_streams_closed(serve, launch):
    closed = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "-", SCRAPY, "crawl", "urls"]
    run = launch([serve().url()], command=closed, COOKIES_ENABLED="off").wait()
    assert (run.code, run.column("outcome")) == (0, ["ok"])


def test_a_misspelt_spider_is_one_line_too():
    run = run_forked(["scrapy", "crawl", "url"], ROOT)
    assert (run.code, run.stderr) == (
        2,
        "crawlerproj: There is no spider url. Did you mean urls?\n",
    )


def test_with_no_feed_there_is_a_line_for_each_url_and_a_short_summary(serve, launch):
    web = serve()
    run = launch([web.url("/"), web.url("/status/404"), "\x1b[2Jboo"], out=None).wait()
    assert sorted(line.split()[:3] for line in run.stdout.splitlines()) == [
        ["failed", "-", "\\u001b[2Jboo"],
        ["failed", "404", web.url("/status/404")],
        ["ok", "200", web.url("/")],
    ]
    assert re.match(r"3 rows in .*\n +ok +1\n +failed +2 +http 1, invalid_url 1\n", run.stderr)


def test_for_cron_it_is_silent_unless_the_exit_code_is_not_0(serve, launch):
    urls = [(web := serve()).url("/"), web.url("/status/404")]
    quiet, loud = launch(urls, "-L", "ERROR", popen={}), launch(urls, "-L", "ERROR", FAIL_ON="any")
    assert (quiet.wait().code, quiet.stdout, quiet.stderr) == (0, "", "")
    assert loud.wait().code == 3 and "FAIL_ON=any" in loud.stderr and "http 1" in loud.stderr


def test_a_terminal_gets_a_progress_bar(serve, launch):
    web, (screen, terminal) = serve(), pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    urls = [web.url(f"/wait/0.3/{i}") for i in range(12)]
    run = launch(urls, popen={"stderr": terminal, "env": environment})
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):
        while chunk := reader.read(4096):
            shown += chunk
    assert re.search(rb"\d+/12 .*\d+ ok.*/s ETA", shown) and b"12 rows in" in shown
    assert run.wait().code == 0


def test_help_explains_arguments_settings_and_exit_codes():
    run = run_forked(["scrapy", "crawl", "--help"], ROOT)
    assert all(word in run.stdout for word in ("sitemap", "RATE_LIMIT_BURST", "holds JOBDIR"))


@pytest.mark.parametrize(
    "pair", ["MEMUSAGE_LIMIT_MB=lots", "DOWNLOAD_WARNSIZE=1e6", "LOG_ENCODING=latin-99"]
)
def test_a_wrong_value_for_one_of_scrapys_settings_is_refused_before_scrapy_reads_it(pair):
    with pytest.raises(UsageError, match=pair.partition("=")[0] + " must be"):
        plainly_spelt(pair)


def test_a_switch_of_scrapys_takes_any_spelling():
    assert plainly_spelt("TELNETCONSOLE_ENABLED=off") == "TELNETCONSOLE_ENABLED=False"
