"""Users' own pipelines, middlewares and signal handlers, under the `urls` spider."""

import asyncio
import weakref
from collections import Counter
from dataclasses import dataclass

import pytest
from itemadapter import ItemAdapter
from pydispatch import dispatcher
from scrapy import Request, signals
from scrapy.exceptions import DropItem, IgnoreRequest
from scrapy.http import HtmlResponse
from scrapy.pipelines import ItemPipelineManager

from tests.support.crawling import deadline_after
from tests.support.web import by_path, most_at_once, page, redirect


async def test_a_pipeline_sees_each_url_once_and_may_change_or_drop_it(serve, crawl):
    seen = []

    class Editor:
        def process_item(self, item):
            adapter = ItemAdapter(item)
            seen.append(adapter["url"])
            if adapter["status"] == 404:
                raise DropItem("gone")
            adapter["title"], adapter["owner"] = adapter["title"].upper(), "web team"
            return item

    web = serve()
    urls = [web.url("/a"), web.url("/status/404"), web.url("/a#again"), "no url"]
    run = await crawl(urls, out="out.csv", ITEM_PIPELINES={Editor: 300})
    assert sorted(seen) == urls[:2]
    assert run.column("line", "title", "owner") == [
        ("1", "PAGE", "web team"),
        ("3", "PAGE", "web team"),
        ("4", "", ""),
    ]
    assert "1 more dropped by a pipeline." in run.summary.lines()


async def test_a_projects_own_item_processor_runs_and_costs_no_row(serve, crawl):
    class Stamping(ItemPipelineManager):
        async def process_item_async(self, item):
            item["stamp"] = "seen"
            return await super().process_item_async(item)

    class Fragile:
        def process_item(self, item):
            return item if item["status"] == 200 else 1 / 0

    urls = map(serve().url, ["/", "/status/404"])
    run = await crawl(urls, ITEM_PROCESSOR=Stamping, ITEM_PIPELINES={Fragile: 1})
    assert run.column("error", "stamp") == [(None, "seen"), ("internal", None)]


async def test_a_pipeline_may_return_another_kind_of_item(serve, crawl):
    @dataclass
    class Brief:
        outcome: str
        size: int

    class Shortener:
        def process_item(self, item):
            return Brief(item["outcome"], item["bytes"])

    web = serve(lambda _: page("abc"))
    run = await crawl([web.url()], ITEM_PIPELINES={Shortener: 1})
    assert run.column("url", "outcome", "size") == [(web.url(), "ok", 3)]


async def test_a_pipeline_that_breaks_costs_no_row_and_is_exit_1(serve, crawl):
    class Fragile:
        def process_item(self, item):
            return item if item["status"] == 200 else 1 / 0

    web = serve()
    run = await crawl([web.url("/status/404"), web.url()], ITEM_PIPELINES={Fragile: 1})
    assert (run.column("error", "status"), run.code) == ([("internal", 404), (None, 200)], 1)
    assert "ZeroDivisionError" in run.rows[0]["detail"]


async def test_a_pipeline_may_reshape_any_column_of_a_job(serve, crawl, tmp_path):
    class Reshaper:
        def process_item(self, item):
            return {
                "redirect_chain": [hop["url"] for hop in item["redirect_chain"]],
                "final_url": 1,
            }

    url = serve().url("/hops/1")
    for change in ("new", "same"):
        run = await crawl([url], ITEM_PIPELINES={Reshaper: 1}, JOBDIR=tmp_path / "job")
        assert run.column("outcome", "redirect_chain", "change") == [("ok", [url], change)]


@pytest.mark.parametrize("hangs", [False, True])
async def test_a_pipeline_that_cannot_close_costs_no_row(serve, crawl, monkeypatch, hangs):
    closing = []

    class Saver:
        async def close_spider(self):
            closing.append(True)
            await asyncio.Event().wait() if hangs else 1 / 0

    monkeypatch.setattr("crawlerproj.pipelines.HOOK_TIMEOUT", 1)
    deadline = deadline_after(when=lambda: hangs and closing)
    run = await crawl([serve().url()], ITEM_PIPELINES={Saver: 1}, before=deadline)
    assert (run.column("outcome"), run.code) == (["ok"], 1) and "close_spider" in run.reason


async def test_the_bodies_of_dropped_items_are_let_go(serve, crawl):
    bodies, held = [], []

    class Dropper:
        def process_item(self, item):
            held.append(sum(body() is not None for body in bodies))
            raise DropItem("all of them")

    def note(response):
        bodies.append(weakref.ref(response))

    def connect(crawler):
        crawler.signals.connect(note, signals.response_received)

    web = serve(lambda _: page(bytes(5_000_000)))
    urls = [web.url(f"/{i}") for i in range(25)]
    await crawl(urls, ITEM_PIPELINES={Dropper: 1}, before=connect, CONCURRENT_REQUESTS=1)
    assert len(held) == 25 and max(held) < 10


async def test_a_slow_pipeline_holds_the_fetching_back(serve, crawl):
    web, ahead = serve(), []

    class Slow:
        turn = asyncio.Lock()

        async def process_item(self, item):
            async with self.turn:
                await asyncio.sleep(0.004)
                ahead.append(len(web.pages) - len(ahead))
            return item

    await crawl([web.url(f"/{i}") for i in range(150)], ITEM_PIPELINES={Slow: 1}, QUEUE_SIZE=10)
    assert len(ahead) == 150 and max(ahead) <= 25


async def test_a_downloader_middleware_may_change_answer_or_ignore_a_request(serve, crawl):
    class Meddler:
        def process_request(self, request):
            if request.url.endswith("/ignored"):
                raise IgnoreRequest("not today")
            if request.url.endswith("/canned"):
                return HtmlResponse(request.url, body=b"<title>Canned</title>")
            request.headers["X-Trace"] = "1"
            return None

    web = serve()
    urls = [web.url("/ignored"), web.url("/canned"), web.url("/hops/1")]
    run = await crawl(urls, DOWNLOADER_MIDDLEWARES={Meddler: 100}, CONCURRENT_REQUESTS=1)
    assert run.column("error", "title") == [("excluded", None), (None, "Canned"), (None, "Page")]
    assert [seen.headers["x-trace"] for seen in web.pages] == ["1", "1"]


async def test_scrapys_http_cache_replays_redirects_and_errors(serve, crawl, tmp_path):
    web = serve(lambda s: by_path(s) if s.host else redirect(web.url(s.path, 1)), hosts=2)
    urls = [web.url(f"/{i}") for i in range(6)] + [web.url("/status/500")]
    cache = {"HTTPCACHE_ENABLED": 1, "HTTPCACHE_DIR": str(tmp_path / "cache")}
    await crawl(urls, **cache)
    web.log.clear()
    run = await crawl(urls, **cache)
    assert run.column("status", "redirects", "attempts") == [(200, 1, 1)] * 6 + [(500, 1, 4)]
    assert web.log == []


async def test_a_components_own_requests_keep_the_limits(serve, crawl):
    web = serve()

    class Fetcher:
        @classmethod
        def from_crawler(cls, crawler):
            cls.crawler = crawler
            return cls()

        async def process_item(self, item):
            response = await self.crawler.engine.download_async(Request(item["url"] + "/more"))
            return item | {"more": response.status}

    urls = [web.url(f"/wait/0.03/{i}") for i in range(8)]
    run = await crawl(urls, ITEM_PIPELINES={Fetcher: 1}, CONCURRENT_REQUESTS_PER_DOMAIN=2)
    assert (run.column("more"), len(web.pages), most_at_once(web.log)) == ([200] * 8, 16, 2)


async def test_a_result_that_a_spider_middleware_swallows_still_has_a_row(serve, crawl):
    class Swallower:
        async def process_spider_output(self, response, result):
            async for item in result:
                if item["status"] == 200:
                    yield item

    web = serve()
    run = await crawl([web.url("/status/404"), web.url()], SPIDER_MIDDLEWARES={Swallower: 1})
    assert (run.column("error"), run.code) == (["internal", None], 1)


async def test_a_spider_middlewares_own_items_and_requests_leave_the_row_alone(serve, crawl):
    class Auditor:
        async def process_spider_output(self, response, result):
            if response.url.endswith("/page"):
                yield {"note": "before"}
                yield Request(response.url + "/more")
            async for item in result:
                yield item
                yield {**item, "status": 1}

    web = serve()
    run = await crawl([web.url("/page")], SPIDER_MIDDLEWARES={Auditor: 1})
    assert (run.column("outcome", "status"), run.code, len(web.pages)) == ([("ok", 200)], 0, 2)


async def test_a_spider_middleware_may_replace_the_item(serve, crawl):
    class Labeller:
        async def process_spider_output(self, response, result):
            async for item in result:
                yield {**item, "label": "seen"}

    run = await crawl([serve().url()], SPIDER_MIDDLEWARES={Labeller: 1})
    assert run.column("status", "label") == [(200, "seen")]


async def test_a_handler_connected_through_pydispatch_is_heard(serve, crawl):
    statuses = []

    def note(item):
        statuses.append(item["status"])

    dispatcher.connect(note, signals.item_scraped)
    await crawl([serve().url()])
    dispatcher.disconnect(note, signals.item_scraped)
    assert statuses == [200]


async def test_a_signal_handler_may_ignore_a_request(serve, crawl):
    def refuse(request):
        if request.url.endswith("/0"):
            raise IgnoreRequest

    def connect(crawler):
        crawler.signals.connect(refuse, signals.request_scheduled)

    web = serve()
    run = await crawl([web.url("/0"), web.url("/1")], before=connect, CONCURRENT_REQUESTS=1)
    assert (run.column("error"), web.paths) == (["excluded", None], ["/1"])


async def test_scrapys_signals_and_stats_keys(serve, crawl):
    once = ["spider_opened", "spider_idle", "spider_closed", "feed_slot_closed", "item_scraped"]
    once += ["response_received", "feed_exporter_closed", "engine_stopped"]
    # The three requests are robots.txt, the page and its retry.
    thrice = ["request_reached_downloader", "request_left_downloader", "response_downloaded"]
    thrice += ["headers_received", "bytes_received"]
    times = dict.fromkeys(once, 1) | dict.fromkeys(thrice, 3) | {"request_scheduled": 2}
    fired = Counter()
    receivers = {name: lambda name=name: fired.update([name]) for name in times}

    def connect(crawler):
        for name, receiver in receivers.items():
            crawler.signals.connect(receiver, getattr(signals, name))

    web = serve(lambda seen: page(status=500 if seen.attempt == 1 else 200))
    stats = (await crawl([web.url()], before=connect)).crawler.stats.get_stats()
    assert fired == times
    expected = {
        "downloader/request_count": 3,
        "downloader/response_status_count/200": 1,
        "retry/count": 1,
        "response_received_count": 1,
        "item_scraped_count": 1,
        "scheduler/enqueued": 2,
        "scheduler/dequeued": 2,
        "feedexport/success_count/FileFeedStorage": 1,
        "finish_reason": "finished",
    }
    assert {key: stats.get(key) for key in expected} == expected
    assert stats["downloader/request_bytes"] > 100 < stats["downloader/response_bytes"]
