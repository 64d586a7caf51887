"""A spider with its own callbacks gets the limits, the backoff and the deadline."""

import asyncio
import json
import time

import pytest
from scrapy import FormRequest, Request, Spider
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.exceptions import CloseSpider, DownloadTimeoutError, IgnoreRequest
from scrapy.pipelines.files import FilesPipeline
from scrapy.settings import Settings
from scrapy.spidermiddlewares.httperror import HttpError

from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.model.exits import CrawlError
from tests.support.crawling import QUICK, deadline_after, project_settings, read_rows
from tests.support.web import after, by_path, most_at_once, never, page, redirect, span


class Recording(Spider):
    name = "recording"

    async def start(self):
        self.results = []
        for request in self.requests:
            yield request.replace(errback=self.fail)

    def parse(self, response):
        self.results.append(response)

    def fail(self, failure):
        self.results.append(failure.value)


class Plain(Recording):
    """Its requests are as they were given."""

    async def start(self):
        self.results = []
        for request in self.requests:
            yield request


class Collector(Plain):
    def parse(self, response):
        yield {"file_urls": [response.url + "/file"]}


@pytest.fixture(params=["this project", "the add-on alone"])
def run(request):
    async def crawl(requests, spider=Recording, before=None, **overrides):
        overrides = QUICK | overrides
        settings = project_settings(**overrides)
        if request.param == "the add-on alone":
            closed = {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
            settings = Settings({"ADDONS": {"crawlerproj.addon.Addon": 0}, **closed, **overrides})
        runner = AsyncCrawlerRunner(settings)
        crawler = runner.create_crawler(spider)
        if before:
            before(crawler)
        await runner.crawl(crawler, requests=requests)
        return crawler.spider

    return crawl


async def test_limits_hold_across_redirects_and_retries(serve, run):
    def site(seen):
        if seen.host:
            return redirect(web.url(seen.path))
        return page(status=500) if seen.attempt == 1 else by_path(seen)

    web = serve(site, hosts=4)
    requests = [Request(web.url(f"/wait/0.1/{i}", 1 + i % 3)) for i in range(6)]
    spider = await run(requests, CONCURRENT_REQUESTS_PER_DOMAIN=2, RATE_LIMIT=60)
    assert [response.meta["retry_times"] for response in spider.results] == [1] * 6
    assert most_at_once(web.on(0)) == 2 and span(web.log) >= (len(web.log) - 1) / 60 - 0.06


async def test_posts_cookies_and_methods_on_one_connection(serve, run):
    class Shopper(Recording):
        def parse(self, response):
            if response.url.endswith("/home"):
                for method in ("HEAD", "PUT", "GET"):
                    body = json.dumps([1]) if method == "PUT" else None
                    yield response.follow("/cart", method=method, body=body, priority=-len(method))

    def site(seen):
        if seen.path == "/login":
            return redirect("/home", **{"Set-Cookie": "id=7"})
        return page("")

    web = serve(site)
    login = FormRequest(web.url("/login"), formdata={"user": "é"})
    await run([login], Shopper, CONCURRENT_REQUESTS=1)
    sent = [(seen.method, seen.body, seen.headers.get("cookie")) for seen in web.pages]
    assert sent[:2] == [("POST", b"user=%C3%A9", None), ("GET", b"", "id=7")]
    assert sorted(sent[2:]) == [
        ("GET", b"", "id=7"),
        ("HEAD", b"", "id=7"),
        ("PUT", b"[1]", "id=7"),
    ]


async def test_errbacks_get_scrapys_exceptions_and_duplicates_are_filtered(serve, run):
    web = serve(robots=lambda _: page("User-agent: *\nDisallow: /private"))
    requests = [
        Request(web.url(path)) for path in ("/private", "/status/404", "/status/404", "/hang")
    ]
    spider = await run(requests, ROBOTSTXT_OBEY=1, DOWNLOAD_TIMEOUT=2, RETRY_TIMES=0)
    kinds = (IgnoreRequest, HttpError, DownloadTimeoutError)
    assert all(isinstance(error, kind) for error, kind in zip(spider.results, kinds, strict=True))


async def test_the_deadline_is_hard_and_jobdir_keeps_what_was_left(serve, run, tmp_path):
    web = serve(lambda seen: never() if seen.path == "/1" and seen.attempt == 1 else page())
    options = {"JOBDIR": str(tmp_path), "CONCURRENT_REQUESTS": 1, "DOWNLOAD_TIMEOUT": 600}
    requests = [Request(web.url(f"/{i}")) for i in range(4)]
    stuck = deadline_after(when=lambda: "/1" in web.paths)
    stopped = await run(requests, Plain, stuck, **options)
    assert stopped.crawler.stats.get_value("finish_reason") == "closespider_timeout"
    resumed = await run(requests, Plain, **options)
    assert sorted(r.url for r in stopped.results + resumed.results) == [r.url for r in requests]


async def test_the_deadline_ends_callbacks_that_never_return(serve, run):
    class Stuck(Recording):
        async def parse(self, response):
            yield response.follow("/next", self.wait)
            await asyncio.Event().wait()

        async def wait(self, response):
            waiting.append(response)
            await asyncio.Event().wait()

    web, tasks, waiting = serve(), asyncio.all_tasks(), []
    spider = await run([Request(web.url())], Stuck, deadline_after(when=lambda: waiting))
    await asyncio.sleep(0.05)
    assert asyncio.all_tasks() <= tasks
    assert spider.crawler.stats.get_value("finish_reason") == "closespider_timeout"
    assert web.paths == ["/", "/next"]


async def test_items_of_one_callback_pass_the_pipelines_side_by_side(serve, run):
    class Prolific(Recording):
        def parse(self, response):
            yield from [{}] * 3
            raise ValueError("after three items")

    class Meeting:
        barrier = asyncio.Barrier(3)

        async def process_item(self, item):
            await self.barrier.wait()
            return item

    spider = await run([Request(serve().url())], Prolific, ITEM_PIPELINES={Meeting: 1})
    stats = spider.crawler.stats.get_stats()
    assert (stats["item_scraped_count"], stats["spider_exceptions/ValueError"]) == (3, 1)


async def test_a_callback_may_close_the_spider(serve, run):
    class Impatient(Recording):
        def parse(self, response):
            raise CloseSpider("enough")

    web = serve()
    spider = await run(
        [Request(web.url("/hang")), Request(web.url())], Impatient, DOWNLOAD_TIMEOUT=600
    )
    assert spider.crawler.stats.get_value("finish_reason") == "enough"


async def test_a_request_that_jobdir_cannot_save_or_load_costs_no_other(serve, run, tmp_path):
    class Renamed(Plain):
        async def start(self):
            self.results = []
            yield Request(web.url("/odd"), lambda response: None)
            yield Request(web.url("/renamed"), self.old_name)
            yield Request(web.url("/plain"))
            Shutdown.of(self.crawler).stop("shutdown")

        def old_name(self, response):
            pass

    web, options = serve(lambda _: never()), {"JOBDIR": str(tmp_path)}
    stopped = await run([], Renamed, **options)
    assert stopped.crawler.stats.get_value("scheduler/unserializable") == 1
    web.site = by_path
    await run([], Plain, DRY_RUN=1, **options)
    assert [r.url for r in (await run([], Plain, **options)).results] == [web.url("/plain")]
    web.log.clear()
    await run([], type("Restored", (Plain,), {"old_name": Renamed.old_name}), **options)
    assert web.paths == ["/renamed"]


async def test_a_saved_queue_that_cannot_be_read_is_kept(run, tmp_path):
    (saved := tmp_path / "requests.pickle").write_bytes(b"damaged")
    with pytest.raises(CrawlError, match="cannot be read"):
        await run([], Plain, JOBDIR=str(tmp_path))
    assert saved.read_bytes() == b"damaged"


@pytest.fixture
def files(tmp_path):
    feeds = {str(tmp_path / "out.jsonl"): {"format": "jsonl"}}
    return {"ITEM_PIPELINES": {FilesPipeline: 1}, "FILES_STORE": str(tmp_path), "FEEDS": feeds}


async def test_a_count_limit_lets_items_finish_their_downloads(serve, run, files, tmp_path):
    web = serve(lambda seen: after(0.5) if seen.path == "/slow/file" else after(0.05))
    requests = [Request(web.url(path)) for path in ("/quick", "/slow")]
    await run(requests, Collector, CLOSESPIDER_ITEMCOUNT=1, **files)
    assert [len(row["files"]) for row in read_rows(tmp_path / "out.jsonl")] == [1, 1]


async def test_the_deadline_exports_no_item_without_its_files(serve, run, files, tmp_path):
    web = serve(lambda seen: never() if seen.path == "/a/file" and seen.attempt == 1 else page())
    options = {"JOBDIR": str(tmp_path / "job"), "CLOSESPIDER_PAGECOUNT": 1, **files}
    stuck = deadline_after(when=lambda: "/a/file" in web.paths)
    await run([Request(web.url("/a"))], Collector, stuck, **options)
    assert read_rows(tmp_path / "out.jsonl") == []
    await run([], Collector, **options)
    assert [len(row["files"]) for row in read_rows(tmp_path / "out.jsonl")] == [1]


async def test_a_dry_run_sends_nothing_and_waits_for_nothing(serve, run):
    web, started = serve(), time.monotonic()
    requests = [Request(web.url(f"/{i}")) for i in range(3)]
    spider = await run(requests, DRY_RUN=1, ROBOTSTXT_OBEY=1, DOWNLOAD_DELAY=30)
    assert (web.connections, list(map(type, spider.results))) == (0, [IgnoreRequest] * 3)
    assert time.monotonic() - started < 30


async def test_an_error_of_ours_reaches_whoever_awaits_the_crawl(serve, run, monkeypatch, caplog):
    monkeypatch.setattr("crawlerproj.frontier.frontier.Frontier.next", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await run([Request(serve().url())])
    assert "The crawl broke: ZeroDivisionError" in caplog.text


async def test_a_projects_own_scheduler_and_choice_on_retries_stand(serve, run):
    web = serve(robots=lambda _: page("User-agent: *\nDisallow: /private"))
    await run(
        [Request(web.url(path)) for path in ("/private", "/status/500")],
        ROBOTSTXT_OBEY=1,
        SCHEDULER="scrapy.core.scheduler.Scheduler",
        DOWNLOADER_MIDDLEWARES={"scrapy.downloadermiddlewares.retry.RetryMiddleware": None},
    )
    assert web.paths == ["/status/500"]


async def test_a_request_to_a_blocked_network_is_logged_once(serve, run, caplog):
    web = serve()
    await run([Request(web.url())], BLOCKED_NETWORKS=f"{web.address()}/32", LOG_LEVEL="WARNING")
    assert not web.log and caplog.text.count(f"Not sent: {web.url()}") == 1
