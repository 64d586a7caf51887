"""The shortcut past Scrapy's engine must be invisible."""

import pytest
from scrapy import signals

from crawlerproj.engine.shortcut import Shortcut
from tests.support.web import by_path, free_port, links, page

SIGNALS = ("request_scheduled", "request_reached_downloader", "response_received", "spider_error")
TIMES = ("elapsed_ms", "checked_at")


def site(seen):
    if seen.path == "/links":
        return links("/hops/1", "/status/410", "/more")
    return None if seen.path == "/hang-up" else by_path(seen)


@pytest.mark.parametrize("options", [{}, {"follow": "site"}, {"fields": "verdict,h1"}])
async def test_the_shortcut_and_the_engine_give_the_same_crawl(serve, crawl, monkeypatch, options):
    web = serve(site, robots=lambda _: page("User-agent: *\nDisallow: /private"))
    paths = ["/", "/", "/links", "/hops/3", "/status/404", "/status/500", "/hang-up", "/private"]
    urls = [*map(web.url, paths), f"http://127.2.0.1:{free_port()}/", "no url", "ftp://a.test/"]
    choose, chosen = Shortcut.if_possible, []

    async def observe(has_shortcut):
        def if_possible(*parts):
            chosen.append(choose(*parts) if has_shortcut else None)
            return chosen[-1]

        def listen(crawler):
            for name, receiver in receivers.items():
                crawler.signals.connect(receiver, getattr(signals, name))

        heard = []
        receivers = {
            name: lambda name=name, request=None: heard.append((name, request and request.url))
            for name in SIGNALS
        }
        monkeypatch.setattr(Shortcut, "if_possible", if_possible)
        defaults = {"AUTOTHROTTLE_ENABLED": 1, "ROBOTSTXT_OBEY": 1}
        run = await crawl(urls, before=listen, **defaults, **options)
        rows = [{name: row[name] for name in row if name not in TIMES} for row in run.rows]
        stats = run.crawler.stats.get_stats()
        counts = {name: stats[name] for name in stats if name.endswith(("_count", "queued"))}
        return run.code, rows, counts, sorted(heard)

    for ours, scrapys in zip(await observe(True), await observe(False), strict=True):
        assert ours == scrapys
    assert chosen[0] and not chosen[1]
