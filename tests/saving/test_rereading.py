"""A new column is read from the saved bodies, by `export` and by a crawl."""

import json
import sqlite3
from contextlib import closing
from functools import partial
from zlib import crc32

import pytest

from crawlerproj.ledger import schema
from tests.support.crawling import SCRAPY
from tests.support.web import page, wait_until

SHOP = "<title>Shop</title><h1>Чайник</h1><b>12</b><i>n/a</i><p>" + "Words to read. " * 20
PAGES = {
    "/shop": (SHOP.encode("koi8-r"), {"Content-Type": "text/html; charset=koi8-r"}),
    "/api": ('{"price": 3}', {"Content-Type": "application/json", "X-Robots-Tag": "noindex"}),
    "/zip": (b"PK" + bytes(100_000), {"Content-Type": "application/zip"}),
}


def site(seen):
    if seen.path not in PAGES:
        return page("", 404)
    body, headers = PAGES[seen.path]
    if seen.headers.get("if-none-match"):
        return page("", 304)
    return page(body, headers={"ETag": '"1"', **headers})


class Doubling:
    def process_item(self, item):
        item["twice"] = 2 * (item.get("n") or 0)
        return item


@pytest.fixture
def web(serve):
    return serve(site)


@pytest.fixture
def night(crawl, web, tmp_path):
    options = {"save": tmp_path / "files", "JOBDIR": tmp_path / "state"}
    return partial(crawl, list(map(web.url, PAGES)), **options)


@pytest.fixture
def export(forked, tmp_path):
    return partial(forked, command=[SCRAPY, "export", str(tmp_path / "state")])


def extract(**table):
    return json.dumps(table)


async def test_export_gives_what_a_crawl_would_and_changes_nothing(
    web, crawl, export, job, tmp_path
):
    urls = [*map(web.url, [*PAGES, "/gone", "/shop"]), "no url"]
    options = {"save": tmp_path / "files", "JOBDIR": tmp_path / "state"}
    await crawl(urls, extract=extract(n="h1::text"), **options)
    path = job('n = { css = "b::text", type = "int" }', 'price = { jmespath = "price" }')
    path.write_text(path.read_text() + '\n[hosts."a.test"]\nheaders = { A = "${UNSET}" }')
    fields, asked = "h1,noindex,verdict,body", len(web.log)
    (tmp_path / "files").rename(tmp_path / "moved")
    stored = (tmp_path / "state/ledger.sqlite").read_bytes()
    lost, done = export(job=path), export(job=path, fields=fields, save=tmp_path / "moved")
    assert lost.code == 2 and "No such file" in lost.stderr and not lost.out.exists()
    assert done.code == 0 and "job.toml: hosts." in done.stderr
    assert (len(web.log), (tmp_path / "state/ledger.sqlite").read_bytes()) == (asked, stored)
    path = job(*path.read_text().splitlines()[1:3])
    fresh = await crawl(urls, job=path, fields=fields, save=tmp_path / "a", JOBDIR=tmp_path / "b")
    assert list(done.rows[0]) == list(fresh.rows[0])
    names = ("h1", "noindex", "verdict", "body", "n", "price", "detail")
    assert done.column(*names)[:3] == fresh.column(*names)[:3]
    assert done.column("h1", "n") == [
        ("Чайник", 12),
        *[(None, None)] * 3,
        ("Чайник", 12),
        (None,) * 2,
    ]


async def test_export_refuses_what_it_cannot_act_on(web, crawl, export, tmp_path):
    await crawl([web.url("/shop")], extract=extract(n="b::text"), JOBDIR=tmp_path / "state")
    typed = export(extract=extract(n={"css": "b::text", "type": "float"}))
    cases = {"fields": "ip", "extract": extract(m="b"), "follow": "site", "RATE_LIMIT": 1}
    causes = ("store ip", "saved no bodies", "act on follow", "RATE_LIMIT is a setting")
    for (name, value), cause in zip(cases.items(), causes, strict=True):
        run = export(**{name: value})
        assert (run.code, run.out.exists()) == (2, False) and cause in run.stderr
    assert repr(typed.column("n")) == "[12.0]"


def test_export_says_whether_the_run_is_still_going(serve, launch, export, tmp_path):
    web = serve()
    run = launch([web.url("/hang")], JOBDIR=tmp_path / "state")
    wait_until(lambda: web.pages)
    wait_until(lambda: "still going" in str(export().column("detail")))
    run.kill_group()
    assert "The run stopped" in export().column("detail")[0]


async def test_a_crawl_reads_new_columns_under_refetch_after_and_after_a_304(web, night, tmp_path):
    await night(extract=extract(old="b::text"))
    misfit = {"css": "i::text", "type": "int"}
    young = await night(extract=extract(n=misfit), fields="h1", REFETCH_AFTER="1d")
    assert len(web.pages) == 3 and "old" not in young.rows[0]
    assert young.column("h1", "n")[0] == ("Чайник", None) and "n/a" in young.rows[0]["detail"]
    unchanged = await night(extract=extract(n=misfit, price={"jmespath": "price"}))
    assert all("if-none-match" in seen.headers for seen in web.pages[3:])
    assert unchanged.column("status", "price") == [(200, None), (200, 3), (200, None)]
    assert unchanged.column("detail") == young.column("detail")
    # A file that was altered gives no column: its URL alone is fetched again.
    (tmp_path / "files" / young.rows[1]["path"]).write_text('{"price": 9}')
    mended = await night(extract=extract(n="i::text", p={"jmespath": "price"}), REFETCH_AFTER="1d")
    assert mended.column("n", "p", "detail")[:2] == [("n/a", None, None), (None, 3, None)]
    assert web.paths[6:] == ["/api"]


async def test_pipelines_see_a_new_column(web, night):
    options = {"ITEM_PIPELINES": {Doubling: 1}, "REFETCH_AFTER": "1d", "out": "out.csv"}
    await night(**options)
    for _ in range(2):
        run = await night(extract=extract(n={"css": "b::text", "type": "int"}), **options)
        assert run.column("twice") == ["24", "0", "0"]
    assert ["if-none-match" in seen.headers for seen in web.pages] == [False] * 3 + [True] * 3


async def test_a_stopped_run_resumes_with_a_new_column(web, night):
    await night(CLOSESPIDER_ITEMCOUNT=1, CONCURRENT_REQUESTS=1, DOWNLOAD_DELAY=1)
    run = await night(fields="h1")
    assert (run.column("h1")[0], web.paths.count("/shop")) == ("Чайник", 1)


async def test_bodies_that_format_2_saved_are_kept(web, night, tmp_path):
    await night(extract=extract(n="b::text"), fields="h1")
    with closing(sqlite3.connect(tmp_path / "state/ledger.sqlite")) as db:
        state = json.loads(db.execute("SELECT json FROM state").fetchone()[0])
        state = {key: value for key, value in state.items() if "definitions" not in key}
        columns = "(['h1'], [('n', 'css', 'b::text', False)]"
        old = state["fingerprint"] = state["fingerprint"].replace("([], []", columns)
        db.execute("UPDATE state SET json = ?", (json.dumps(state),))
        db.execute(
            "UPDATE results SET notes = json_set(json_remove(notes, '$.headers'), '$.recipe', ?)",
            (crc32(f"{old} refresh=5".encode()),),
        )
        db.commit()
        schema._renumber_saved_results(db)
        db.execute("UPDATE state SET json = ?", (json.dumps(schema.upgrade_state(state)),))
        db.commit()
    run = await night(extract=extract(n="b::text", m="i::text"), fields="h1")
    assert run.column("h1", "n", "m")[0] == ("Чайник", "12", "n/a")
    assert all("if-none-match" in seen.headers for seen in web.pages[3:])
