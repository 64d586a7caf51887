"""What works in one process works in several."""

import json
import os
import subprocess
import sys

import pytest

from crawlerproj.model.exits import UsageError
from crawlerproj.render.locate_browser import find_browser
from tests.cluster.support import spread
from tests.support.crawling import read_rows
from tests.support.web import after, links, page, redirect

_COMPONENTS = "tests.cluster.components"
_OF_THE_MOMENT = ("checked_at", "elapsed_ms")


def lasting(rows):
    kept = [{name: row[name] for name in row if name not in _OF_THE_MOMENT} for row in rows]
    return sorted(kept, key=lambda row: row["url"])


async def test_a_sitemap_and_its_links_give_the_rows_of_one_process(serve, crawl, tmp_path):
    def listing(root, entry, *urls):
        entries = "".join(f"<{entry}><loc>{url}</loc></{entry}>" for url in urls)
        return page(f"<{root}>{entries}</{root}>", headers={"Content-Type": "text/xml"})

    def site(request):
        return {
            "/index.xml": listing(
                "sitemapindex", "sitemap", web.url("/map.xml", 1), web.url("/gone.xml")
            ),
            "/map.xml": listing("urlset", "url", web.url("/"), web.url("/", 1), web.url("/secret")),
            "/": links("/a", "/moved", "/missing"),
            "/a": links("/", web.url(f"/from/{request.host}", 2)),
            "/moved": redirect(web.url(f"/to/{request.host}", 2)),
        }.get(request.path, page(status=200 if request.host == 2 else 404))

    web = serve(site, hosts=3)
    options = {"follow": "site", "external": "check", "exclude": "secret", "fields": "sha256"}
    runs = [
        await crawl(
            sitemap=web.url("/index.xml"),
            PROCESSES=count,
            LINKS_FILE=str(tmp_path / f"{count}.csv"),
            **options,
        )
        for count in (1, 2)
    ]
    assert len(runs[0].rows) == 12
    assert lasting(runs[1].rows) == lasting(runs[0].rows)
    broken = [sorted(map(str, read_rows(tmp_path / f"{count}.csv"))) for count in (1, 2)]
    assert broken[0] and broken[1] == broken[0]


async def test_a_job_file_s_headers_extraction_and_comparison(serve, crawl, tmp_path, monkeypatch):
    def site(request):
        if request.headers.get("if-none-match") and request.host == 0:
            return page("", 304)
        return page("<h1>Name</h1>", 200 if request.attempt == 1 else 404, {"ETag": '"1"'})

    web = serve(site, hosts=2)
    monkeypatch.setenv("TOKEN", "sesame")
    job = tmp_path / "job.toml"
    job.write_text(
        f'[hosts."{web.address(1)}"]\nheaders = {{ X-Token = "${{TOKEN}}" }}\n'
        '[extract]\nname = "h1::text"\n'
    )
    urls = [web.url("/", 0), web.url("/", 1)]
    await crawl(urls, job=job, JOBDIR=str(tmp_path / "state"))
    run = await crawl(urls, job=job, JOBDIR=str(tmp_path / "state"), PROCESSES=2)
    assert run.column("status", "change") == [(200, "same"), (404, "broke")]
    assert run.rows[0]["name"] == "Name"
    assert run.crawler.stats.get_value("item_scraped_count") == 2
    assert [web.on(host)[1].headers.get("x-token") for host in (0, 1)] == [None, "sesame"]


async def test_middlewares_run_in_workers_and_pipelines_in_the_driver(
    serve, crawl, tmp_path, caplog
):
    web = serve()
    (closed := tmp_path / "closed").mkdir()
    run = await crawl(
        [web.url(path) for path in ("/", "/drop", "/swallow", "/status/500")],
        PROCESSES=2,
        RETRY_TIMES=1,
        CHATTY_FOLDER=str(closed),
        DOWNLOADER_MIDDLEWARES={f"{_COMPONENTS}.Chatty": 100},
        SPIDER_MIDDLEWARES={f"{_COMPONENTS}.Swallows": 100},
        ITEM_PIPELINES={f"{_COMPONENTS}.Stamps": 100},
    )
    assert run.column("line", "error", "pid") == [
        (1, None, os.getpid()), (3, "internal", None), (4, "http", os.getpid()),
    ]  # fmt: skip
    stats = run.crawler.stats.get_stats()  # They count robots.txt too.
    assert (stats["chatty/requests"], stats["downloader/request_count"]) == (6, 6)
    assert (stats["item_scraped_count"], stats["response_received_count"]) == (2, 4)
    assert f"Asking for {web.url('/drop')}" in caplog.messages
    assert {path.name for path in closed.iterdir()} - {str(os.getpid())}


async def test_a_pipeline_may_download_from_a_host_that_a_worker_holds(serve, crawl):
    urls = spread(serve(hosts=6), 6, 5)
    pipelines = {f"{_COMPONENTS}.Downloads": 100}
    options = {"QUEUE_SIZE": 1, "CONCURRENT_REQUESTS": 1, "ITEM_PIPELINES": pipelines}
    run = await crawl(urls, PROCESSES=2, **options)
    assert run.column("outcome", "image") == [("ok", 200)] * 30


def test_rows_stream_while_another_request_hangs(serve, launch):
    web = serve()
    urls = [web.url("/hang"), web.url("/quick")]
    run = launch(urls, "-o", "-:jsonl", out=None, PROCESSES=2, popen={"stdout": subprocess.PIPE})
    with run.process.stdout as rows:
        assert json.loads(rows.readline())["url"] == urls[1]
        assert [seen.ended for seen in web.pages if seen.path == "/hang"] in ([], [None])


async def test_the_http_cache_answers_without_waiting_for_the_limits(serve, crawl, tmp_path):
    web = serve()
    urls = [web.url(f"/hops/{number}") for number in range(6)]
    cache = {"HTTPCACHE_ENABLED": 1, "HTTPCACHE_DIR": str(tmp_path / "cache")}
    await crawl(urls, **cache)
    web.log.clear()
    run = await crawl(urls, PROCESSES=2, DOWNLOAD_DELAY=60, CLOSESPIDER_TIMEOUT=30, **cache)
    assert (run.column("outcome", "redirects"), web.log) == ([("ok", n) for n in range(6)], [])


def test_a_script_with_no_main_guard_runs_once(serve, launch, tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from scrapy.cmdline import execute\nprint('started', flush=True)\nexecute()\n"
    )
    command = [sys.executable, script, "crawl", "urls"]
    run = launch([serve().url()], PROCESSES=2, command=command).wait()
    assert (run.column("outcome"), (run.stdout + run.stderr).count("started")) == (["ok"], 1)


async def test_pages_are_rendered_in_workers(serve, crawl):
    try:
        find_browser(None)
    except UsageError:
        pytest.skip("no browser is installed")
    # The script is asked for after the page's task has returned, and needs a share of the rate.
    site = {
        "/": after(1, page("<script src=/s></script>")),
        "/s": page("document.title='By script'"),
    }
    run = await crawl([serve(site).url()], render="always", PROCESSES=2, RATE_LIMIT=20)
    assert run.column("title", "rendered") == [("By script", True)]
