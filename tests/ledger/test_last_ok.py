"""`rows=last_ok`: a bad night costs no content."""

import json
from functools import partial

import pytest
from scrapy.exceptions import DropItem

from tests.support.crawling import SCRAPY
from tests.support.web import links, never, page


class Scoring:
    def process_item(self, item):
        if item["title"] == "Junk":
            raise DropItem
        return item | {"score": 1} if item["outcome"] == "ok" else item


def story(title):
    return page(f"<title>{title}</title><h1>{title}</h1><p>In stock, with some words to read.")


@pytest.fixture
def night(crawl, tmp_path):
    return partial(crawl, JOBDIR=tmp_path / "state", RETRY_TIMES=0)


async def test_each_line_has_its_newest_good_row(serve, night, forked, tmp_path):
    paths = ("/steady", "/refused", "/quota", "/dropped", "/hangs")
    site = {path: story(f"First {path}") for path in paths}
    web = serve(lambda seen: site.get(seen.path, page(status=404)) or never())
    urls = [web.url(path) for path in (*paths, "/never")]
    options = {"expect_text": "In stock", "ITEM_PIPELINES": {Scoring: 1}, "save": tmp_path / "f"}
    first = await night(urls, fields="h1", **options)
    site |= {"/steady": story("Second"), "/refused": page(status=401), "/dropped": story("Junk")}
    site["/quota"] = page("<title>Over quota</title>")
    await night(urls, fields="h1", **options)  # The good results are kept without `rows`.
    site |= {"/steady": page(status=401), "/hangs": None}
    run = await night(urls, rows="last_ok", CLOSESPIDER_ITEMCOUNT=4, out="out.csv", **options)
    titles = ["Second", *(f"First {path}" for path in paths[1:])]
    assert run.column("title", "outcome", "score") == [(title, "ok", "1") for title in titles]
    assert run.column("change")[0] == "broke" and run.summary.tally.of("ok") == 0
    assert run.column("checked_at")[1] == first.column("checked_at")[1]
    assert [bool(path) for path in run.column("path")] == [True, True, False, False, True]
    assert (await night(urls, rows="last_ok", DRY_RUN=1)).column("url") == urls
    export = [SCRAPY, "export", str(tmp_path / "state")]
    streamed = forked(None, "-o", "-:jsonl", out=None, command=export, rows="last_ok")
    rows = list(map(json.loads, streamed.stdout.splitlines()))
    assert [row["title"] for row in rows] == titles and "h1" not in rows[0]


async def test_pages_behind_a_failed_one_stay_and_unlinked_ones_go(serve, night, forked, tmp_path):
    site = {"/": links("/hub", "/old"), "/hub": links("/a"), "/a": links("/b")}
    site |= {"/b": story("Deep"), "/old": story("Old")}
    web = serve(site)
    options = {"url": web.url(), "follow": "site", "rows": "last_ok", "save": tmp_path / "files"}
    await night(**options)
    site |= {"/": links("/hub"), "/hub": page(status=401)}
    for _ in range(3):  # URLs with no row are forgotten after two runs.
        run = await night(**options)
        assert run.column("url") == [web.url(path) for path in ("/", "/hub", "/a", "/b")]
    export = [SCRAPY, "export", str(tmp_path / "state")]
    exported = forked(command=export, rows="last_ok", fields="h1")
    assert exported.column("h1") == [None, None, None, "Deep"]
    streamed = forked(None, "-o", "-:jsonl", out=None, JOBDIR=tmp_path / "state", **options)
    assert streamed.stdout.count("\n") == 4


async def test_the_pages_of_a_sitemap_that_fails_stay(serve, night):
    web = serve(site := {"/a": story("Listed")})
    urlset = f"<urlset><url><loc>{web.url('/a')}</loc></url></urlset>"
    for answer in (page(urlset, headers={"Content-Type": "text/xml"}), page(status=401)):
        site["/sitemap.xml"] = answer
        run = await night(sitemap=web.url("/sitemap.xml"), rows="last_ok")
        assert run.column("title") == ["Listed"]
