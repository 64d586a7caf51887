"""Scrapy's HTTP cache, beside the limits and JOBDIR."""

from itertools import pairwise

import pytest

from tests.support.web import page


@pytest.fixture
def cache(tmp_path):
    return {"HTTPCACHE_ENABLED": 1, "HTTPCACHE_DIR": str(tmp_path / "cache")}


async def test_hits_wait_for_no_limit_and_spend_none(serve, crawl, cache):
    web = serve()
    urls = [web.url(f"/hops/1/{i}") for i in range(40)]
    await crawl(urls, **cache)
    web.log.clear()
    limits = {"DOWNLOAD_DELAY": 60, "RATE_LIMIT": 0.01, "CLOSESPIDER_TIMEOUT": 50}
    limits["ROBOTSTXT_OBEY"] = 0  # The limits let one request through, which must be for /new.
    run = await crawl([*urls[:20], web.url("/new"), *urls[20:]], **cache, **limits)
    assert (run.column("outcome"), web.paths) == (["ok"] * 41, ["/new"])


async def test_a_hit_that_fails_after_all_keeps_the_limits_and_robots_txt(serve, crawl, cache):
    class Bypass:
        def process_request(self, request):
            request.meta["dont_cache"] = True

    web = serve(robots=lambda _: page("User-agent: *\nDisallow: /0"))
    urls = [web.url(f"/{i}") for i in range(3)]
    await crawl(urls, ROBOTSTXT_OBEY=0, **cache)  # so that /0 is in the cache
    web.log.clear()
    options = {"DOWNLOAD_DELAY": 0.5, "DOWNLOADER_MIDDLEWARES": {Bypass: 1}}
    run = await crawl(urls, **cache, **options)
    assert run.column("outcome", "attempts") == [("skipped", 0), ("ok", 1), ("ok", 1)]
    assert min(b.began - a.began for a, b in pairwise(web.log)) > 0.3


async def test_it_stores_the_page_and_not_a_304(serve, crawl, cache, tmp_path):
    def site(seen):
        return page("", 304) if "if-none-match" in seen.headers else page(headers={"ETag": '"1"'})

    urls = [serve(site).url()]
    await crawl(urls, JOBDIR=tmp_path / "job")
    await crawl(urls, JOBDIR=tmp_path / "job", **cache)
    assert (await crawl(urls, **cache)).column("status", "title") == [(200, "Page")]


async def test_it_works_outside_a_project(serve, crawl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "crawlerproj.settings")
    web = serve()
    for _ in range(2):
        await crawl([web.url()], HTTPCACHE_ENABLED=1)
    assert web.paths == ["/"] and (tmp_path / ".scrapy/httpcache/urls").is_dir()
