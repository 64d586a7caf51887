"""What a released version stored opens, whole, in this one."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from crawlerproj.config.arguments import parse_argument
from crawlerproj.ledger.schema import upgrade_state
from tests.support.crawling import SCRAPY, read_rows
from tests.support.web import page


def restore(name, folder, web):
    stored = Path(__file__).with_name(name).read_text()
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as db:
        db.executescript(stored.replace("ORIGIN", web.url("")))


async def test_a_job_of_format_1_is_resumed_and_then_compared_with(serve, crawl, tmp_path):
    home = page('<title>Home</title><h1>Hello</h1><a href="/gone"></a><a href="/late"></a>')
    web = serve({"/": home, "/late": page("<title>Late</title>")})
    restore("format-1.sql", tmp_path, web)
    job, links = tmp_path / "job.toml", tmp_path / "links.csv"
    job.write_text('follow = "site"\nfields = ["etag"]\n[extract]\nheading = "h1::text"\n')
    options = {"job": job, "url": web.url(), "JOBDIR": tmp_path, "RESUME_MAX_AGE": 1e12}

    resumed = await crawl(LINKS_FILE=links, **options)
    assert web.paths == ["/late"]
    assert resumed.column("status", "title", "heading", "change", "depth") == [
        (200, "Home", "Hello", "same", 0),
        (404, "Page", None, "broke", 1),
        (200, "Late", None, "same", 1),
    ]
    assert [(row["target"], row["text"]) for row in read_rows(links)] == [
        (web.url("/gone"), "Gone")
    ]
    following = await crawl(**options)
    assert following.column("status", "change") == [(200, "same"), (404, "same"), (200, "same")]
    assert "if-none-match" not in web.pages[1].headers  # what it stored had met no check
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (3,)


async def test_a_job_of_format_2_is_resumed_and_its_failures_go_on_counting(serve, crawl, tmp_path):
    late = '<a href="/late#end"></a>'

    def site(seen):
        if seen.path == "/late":
            return page("<title>Late</title><p id=end>")
        if seen.path == "/":
            return page('<title>Home</title>Hello <a href="/gone"></a><a href="/flaps"></a>' + late)
        return page("", {"/gone": 404, "/flaps": 500}[seen.path])

    web = serve(site)
    restore("format-2.sql", tmp_path, web)
    options = {"url": web.url(), "follow": "site", "anchors": 1, "expect_text": "hello"}
    options |= {"JOBDIR": tmp_path, "RESUME_MAX_AGE": 1e12, "RETRY_TIMES": 0}
    options |= {"FAIL_ON": "new", "FAIL_AFTER": 2}

    resumed = await crawl(**options)
    assert web.paths == ["/late"]
    expected = [(200, "same"), (404, "broke"), (500, "broke"), (200, "same")]
    assert resumed.column("status", "change") == expected
    following = await crawl(**options)
    assert following.column("error") == [None, "http", "http", None]
    assert following.code == 3  # the 500 has now lasted two runs
    # A 304 would leave the page without a fingerprint, and unchecked for being an error page.
    assert not any("if-none-match" in seen.headers for seen in web.log)


async def test_a_job_of_format_3_is_resumed_with_its_last_good_rows(serve, crawl, forked, tmp_path):
    def site(seen):
        if seen.path == "/late":
            return page("<title>Late</title><h1 id=end>At last</h1>")
        if seen.path == "/":
            return page("", 304 if seen.headers.get("if-none-match") == '"1"' else 400)
        return page("", {"/gone": 404, "/flaps": 500}[seen.path])

    web = serve(site)
    (job := tmp_path / "job").mkdir()
    restore("format-3.sql", job, web)
    options = {"url": web.url(), "follow": "site", "anchors": 1, "expect_text": "hello"}
    options |= {"fields": "h1,verdict", "JOBDIR": job, "RESUME_MAX_AGE": 1e12, "RETRY_TIMES": 0}
    options |= {"FAIL_ON": "new", "FAIL_AFTER": 2}

    resumed = await crawl(**options)
    assert web.paths == ["/late"]
    assert resumed.column("status", "h1", "verdict", "change", "inlinks") == [
        (200, "Hello", "alive", "same", 0),
        (404, None, "dead", "broke", 1),
        (500, None, "dead", "broke", 1),
        (200, "At last", "alive", "same", 1),
    ]
    last_good = forked(command=[SCRAPY, "export", job], rows="last_ok")
    assert last_good.column("h1") == ["Hello", "Still here", "Up", "At last"]
    following = await crawl(**options)
    assert following.column("error") == [None, "http", "http", None]
    assert following.rows[0]["h1"] == "Hello"  # The page's 304 has kept what was stored.
    assert following.code == 3  # The 500 has now lasted two runs.


def test_export_reads_an_older_format_and_leaves_it_as_it_is(serve, forked, tmp_path):
    (job := tmp_path / "job").mkdir()
    restore("format-2.sql", job, serve({}))
    stored = (job / "ledger.sqlite").read_bytes()
    exported = forked(command=[SCRAPY, "export", str(job)])
    assert exported.column("status", "change") == [
        (200, "same"),
        (404, "broke"),
        (500, "broke"),
        (None, None),
    ]
    assert (job / "ledger.sqlite").read_bytes() == stored


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("noindex", ["bot_wall", "login_wall", "noindex", "parked"]),
        ("soft_404,-parked", ["bot_wall", "login_wall", "soft_404"]),
        ("none,noindex", ["noindex"]),
    ],
)
def test_a_stopped_run_with_its_own_checks_still_matches_its_command(typed, stored):
    start = "([], [], 'never', (False, False, False), 10485760) checks="
    old = {"session": 3, "run_start": 2, "finished": False, "fingerprint": f"{start}{stored}"}
    state = upgrade_state(old)
    assert state["fingerprint"] == f"{start}{sorted(parse_argument('checks', typed))}"
    assert state["reported_session"] == 1
