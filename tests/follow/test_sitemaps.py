"""-a sitemap=URL"""

import gzip

from tests.support.crawling import deadline_after
from tests.support.web import links, never, page, span


def sitemap(kind, entry, urls):
    entries = "".join(f"<{entry}><loc> {url} </loc></{entry}>" for url in urls)
    return f'<{kind} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{kind}>'


def index_of(*urls):
    return page(sitemap("sitemapindex", "sitemap", urls), headers={"Content-Type": "text/xml"})


def pages(*urls):
    return sitemap("urlset", "url", urls)


async def test_robots_txt_indexes_gzip_text_cycles_and_a_broken_child(serve, crawl):
    web = serve(robots=lambda _: page(f"Sitemap: {web.url('/index.xml')}\n"))
    web.site = {
        "/index.xml": index_of(
            *map(web.url, ["/nested.xml", "/missing.xml", "/junk.xml", "/list.txt"])
        ),
        "/nested.xml": index_of(web.url("/index.xml"), web.url("/pages.xml.gz")),
        "/pages.xml.gz": page(
            gzip.compress(pages(web.url("/a?x=1&amp;y=2"), web.url("/b")).encode())
        ),
        "/list.txt": page(f"{web.url('/b')}\r\n{web.url('/c')}\r\n"),
        "/junk.xml": page("<html><body>Not found</body></html>"),
        **dict.fromkeys(["/a?x=1&y=2", "/b", "/c"], page()),
    }
    run = await crawl(sitemap=web.url("/robots.txt"), RATE_LIMIT=40)
    assert sorted(run.column("url", "outcome")) == [
        (web.url("/a?x=1&y=2"), "ok"),
        (web.url("/b"), "ok"),
        (web.url("/c"), "ok"),
        (web.url("/junk.xml"), "failed"),
        (web.url("/missing.xml"), "failed"),
    ]
    assert len(web.pages) == 9 and span(web.log) >= 10 / 40 - 0.06


async def test_a_sitemap_that_is_missing_is_a_failed_row_and_exit_3(serve, crawl):
    run = await crawl(sitemap=serve({}).url("/sitemap.xml"))
    assert (run.column("error", "status"), run.code) == ([("http", 404)], 3)


async def test_a_sitemap_may_be_larger_than_a_page_but_not_over_50_mib(serve, crawl):
    def padded(megabytes):
        text = pages(web.url("/a")).replace(
            "<url>", ("<!--" + " " * 999 + "-->") * (megabytes << 10) + "<url>"
        )
        return page(gzip.compress(text.encode(), 1), headers={"Content-Encoding": "gzip"})

    web = serve()
    web.site = {
        "/": index_of(web.url("/big"), web.url("/huge")),
        "/big": padded(12),
        "/huge": padded(54),
    }
    run = await crawl(sitemap=web.url())
    assert sorted(run.column("url", "error")) == [
        (web.url("/a"), "http"),
        (web.url("/huge"), "protocol"),
    ]


async def test_a_sitemap_cut_off_by_the_deadline_is_resumed(serve, crawl, tmp_path):
    def site(seen):
        if seen.path == "/":
            return index_of(web.url("/1.xml"), web.url("/2.xml"))
        if (seen.path, seen.attempt) == ("/2.xml", 1):
            return never()
        return page(pages(web.url(f"/page{seen.path[1]}"))) if ".xml" in seen.path else page()

    web = serve(site)
    options = {"sitemap": web.url(), "JOBDIR": tmp_path / "job"}
    stuck = deadline_after(rows=1, when=lambda: "/2.xml" in web.paths)
    stopped = await crawl(before=stuck, **options)
    assert (stopped.column("error"), stopped.code) == ([None, "deadline"], 4)
    resumed = await crawl(**options)
    assert sorted(resumed.column("url", "error")) == [(web.url(f"/page{n}"), None) for n in (1, 2)]
    assert web.paths.count("/page1") == 1


async def test_a_resumed_run_keeps_the_urls_of_a_sitemap_that_has_gone(serve, crawl, tmp_path):
    def site(seen):
        if seen.path == "/map":
            listed = page(pages(web.url("/a"), web.url("/late")))
            return listed if seen.attempt == 1 else page(status=404)
        return never() if (seen.path, seen.attempt) == ("/late", 1) else page()

    web = serve(site)
    options = {"sitemap": web.url("/map"), "JOBDIR": tmp_path / "job"}
    await crawl(before=deadline_after(rows=1, when=lambda: "/late" in web.paths), **options)
    assert (await crawl(**options)).column("url", "error") == [
        (web.url("/map"), "http"),
        (web.url("/a"), None),
        (web.url("/late"), None),
    ]


async def test_a_sitemaps_pages_are_seeds_for_following(serve, crawl):
    web = serve()
    web.site = {"/map": page(pages(web.url("/a"))), "/a": links("/b")}
    run = await crawl(sitemap=web.url("/map"), follow="site")
    assert run.column("url", "found_on") == [
        (web.url("/a"), web.url("/map")),
        (web.url("/b"), web.url("/a")),
    ]
