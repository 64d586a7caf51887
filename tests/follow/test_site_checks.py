"""Anchors, stylesheets, exclusions, and crawls that cannot go on."""

import re

import pytest

from crawlerproj.config.arguments import combine
from crawlerproj.follow import follower, graph
from crawlerproj.model.exits import UsageError
from tests.support.crawling import read_rows
from tests.support.web import links, page, redirect


@pytest.fixture
def fix_list(crawl, tmp_path):
    async def run(web, *paths, **options):
        path = tmp_path / "links.csv"
        result = await crawl([*map(web.url, paths or ["/"])], LINKS_FILE=path, **options)
        rows = [(row["source"], row["target"]) for row in read_rows(path)]
        return result, sorted(tuple(url.removeprefix(web.url("")) for url in row) for row in rows)

    return run


def css(text):
    return page(text, headers={"Content-Type": "text/css"})


async def test_only_anchors_that_are_surely_absent_are_missing(serve, fix_list):
    readme = ("setup", "Setup", "L10-L20", "gid=0", "absent")
    site = {
        "/": links(*(f"/readme#{name}" for name in readme), "/app#a", "/file#a"),
        "/readme": page("<a id=user-content-setup></a>"),
        "/app": page("<script src=app.js></script>"),
        "/file": page("%PDF", headers={"Content-Type": "application/pdf"}),
    }
    _, broken = await fix_list(serve(site), follow="site", anchors=1)
    assert broken == [("/", "/readme#absent")]


async def test_a_redirects_fragment_replaces_the_links(serve, fix_list):
    site = {
        "/": links("/to-there#old", "/to-gone#there", "/plain#there", "/plain#gone", "/to-top#old"),
        "/to-there": redirect("/new#there"),
        "/to-gone": redirect("/new#gone"),
        "/to-top": redirect("/new#"),
        "/plain": redirect("/new"),
        "/new": page("<p id=there>"),
    }
    _, broken = await fix_list(serve(site), follow="site", anchors=1)
    assert broken == [("/", "/plain#gone"), ("/", "/to-gone#there")]


@pytest.mark.parametrize(
    ("options", "error"), [({"anchors": 1}, None), ({"checks": "missing_anchor"}, "missing_anchor")]
)
async def test_each_line_has_its_own_fragment_checked(serve, fix_list, options, error):
    web = serve({"/": page("<meta charset=utf-8><p id=café>")})
    run, broken = await fix_list(web, "/#caf%C3%A9", "/#gone", "/", "/#x", exclude="#x", **options)
    assert run.column("error") == [None, error, None, None]
    assert (broken, web.paths) == ([("", "/#gone")], ["/"])


async def test_an_exclude_file_beside_its_job_skips_urls_and_silences_anchors(
    serve, fix_list, tmp_path
):
    web = serve({"/": links("/api#op/get", "/api#gone", "/out", "/old"), "/api": page()})
    (tmp_path / "known.txt").write_text("\ufeff# (made by a script\r\n\r\n /api#op/ \r\n(?i)/OUT$")
    (tmp_path / "job.toml").write_text('exclude_file = "known.txt"')
    options = {"job": tmp_path / "job.toml", "exclude": "/old", "follow": "site", "anchors": 1}
    _, broken = await fix_list(web, **options)
    assert (broken, web.paths) == ([("/", "/api#gone")], ["/", "/api"])


@pytest.mark.parametrize(("text", "said"), [(None, "cannot be read"), ("a\n(", r"line 2: '\('")])
def test_a_bad_exclude_file_is_refused(tmp_path, text, said):
    if text:
        (tmp_path / "known.txt").write_text(text)
    with pytest.raises(UsageError, match=said):
        combine({"url": "http://site.test/", "exclude_file": str(tmp_path / "known.txt")}, {})


@pytest.mark.parametrize(
    "options", [{}, {"follow": "site"}, {"follow": "path", "external": "check"}]
)
async def test_stylesheets_lead_to_their_assets_in_any_scope(serve, fix_list, options):
    site = {
        "/docs/": page("<link rel=stylesheet href=/css/a.css>"),
        "/css/a.css": css("@import 'more/b.css'; @import 'a.css';"),
        "/css/more/b.css": css("p { background: url(../gone.png) }"),
    }
    _, broken = await fix_list(serve(site), "/docs/", assets=1, **options)
    assert broken == [("/css/more/b.css", "/css/gone.png")]


async def test_session_ids_do_not_make_a_site_endless(serve, crawl):
    web = serve(lambda _: links(*(f"{p}?PHPSESSID={len(web.log)}" for p in ("/", "/a", "/b"))))
    await crawl([web.url()], follow="site")
    assert sorted(web.paths) == ["/", "/a", "/b"]


async def test_a_page_with_very_many_links_is_stored_and_followed_in_steps(
    serve, fix_list, monkeypatch
):
    monkeypatch.setattr(graph, "STORED_AT_ONCE", 2)
    monkeypatch.setattr(follower, "_AT_ONCE", 2)
    body = "".join(f"<a id=a{n} href=/{n}></a><a href=#a{n + 1}></a>" for n in range(5))
    web = serve(lambda _: page(body))
    run, broken = await fix_list(web, follow="site", anchors=1)
    paths = ["/", *(f"/{n}" for n in range(5))]
    assert run.column("url", "outcome") == [(web.url(path), "ok") for path in paths]
    assert broken == [(path, f"{path}#a5") for path in paths]


@pytest.mark.parametrize(
    ("home", "way_out"),
    [
        (page("<meta name=robots content=none><a href=/a>"), "ROBOTSTXT_OBEY=0"),
        (page("<a href=/a>", headers={"X-Robots-Tag": "noindex, nofollow"}), "ROBOTSTXT_OBEY=0"),
        (redirect("/login?next=/"), "Cookie or Authorization"),
        (page("<input type=password>"), "Cookie or Authorization"),
        (page(status=401), "Cookie or Authorization"),
    ],
    ids=range(5),
)
async def test_a_crawl_that_goes_nowhere_says_why(serve, crawl, home, way_out):
    web = serve(lambda seen: home if seen.path == "/" else page("<input type=password><a href=/a>"))
    run = await crawl([web.url()], follow="site")
    (note,) = run.summary.notes
    assert len(run.rows) == 1 and web.url() in note and way_out in note
    assert run.summary.warnings == [note]


async def test_a_crawl_that_went_on_elsewhere_stays_quiet_about_a_nofollow_page(serve, crawl):
    web = serve({"/": links("/a"), "/a": page("<meta name=robots content=none><a href=/b>")})
    run = await crawl([web.url()], follow="site")
    assert (len(run.summary.notes), run.summary.warnings) == (1, [])


async def test_a_preview_is_told_how_to_check_its_links_to_production(serve, crawl):
    production = "http://www.shop.localhost"
    others = [f"http://forge.localhost/{number}" for number in range(3)]
    home = links("/a", f"{production}/a", f"{production}/gone", *others)
    web = serve(lambda seen: {"/": home, "/a": page()}.get(seen.path, page(status=404)))
    (note,) = (await crawl([web.url()], follow="site")).summary.notes
    assert f"Links to {production} that were not checked: 2." in note
    url, slots = re.search(r"url=(\S+) with -s DOWNLOAD_SLOTS='(.*)'", note).groups()
    run = await crawl([url], follow="site", DOWNLOAD_SLOTS=slots)
    assert (f"{production}/gone", 404) in run.column("url", "status")


async def test_the_way_out_of_nofollow_works_with_a_stored_job(serve, crawl, tmp_path):
    def site(seen):
        if "if-none-match" in seen.headers:
            return b"HTTP/1.1 304 Not Modified\r\n\r\n"
        return page("<a href=/a>", headers={"X-Robots-Tag": "nofollow", "ETag": '"1"'})

    options = {"url": serve(site).url(), "follow": "site", "JOBDIR": tmp_path / "job"}
    runs = [await crawl(ROBOTSTXT_OBEY=obeys, **options) for obeys in (1, 0)]
    assert [(len(run.rows), len(run.summary.notes)) for run in runs] == [(1, 1), (2, 0)]


async def test_assets_are_asked_for_as_a_browser_would_and_must_not_be_pages(
    serve, crawl, tmp_path
):
    def site(seen):
        referers[seen.path] = seen.headers.get("referer")
        return files.get(seen.path) or page("<!-- Any URL gets this. --><!DOCTYPE html><p>App")

    web, referers = serve(site, hosts=2), {}
    png = page(b"\x89PNG", headers={"Content-Type": "text/html"})
    home = """<script src=old.js></script><img src=a.png><img src=moved><link rel=stylesheet
        href=a.css><object data=player></object><a href=about></a><img src=about><a href=shy></a>"""
    files = {
        "/start?q=1": page(home),
        "/shy": page("<meta name=referrer content=no-referrer><img src=c.png>"),
        "/a.css": css("@font-face { src: url(font) }"),
        "/moved": redirect(web.url("/b.png", 1)),
        **dict.fromkeys(["/a.png", "/b.png", "/c.png"], png),
    }
    start = web.url("/start?q=1")
    run = await crawl([start], assets=1, follow="site")
    failed = {row["url"]: row["error"] for row in run.rows if row["error"]}
    assert failed == {web.url("/old.js"): "wrong_type", web.url("/font"): "wrong_type"}
    assert [referers[path] for path in ("/a.png", "/b.png", "/font", "/c.png", "/shy")] == [
        *(start, web.url(), web.url("/a.css")),
        *(None, None),
    ]
    urls = map(web.url, ["/data.zip", "/a.png", "/about", "/wiki/File:Map.png"])
    saved = await crawl(urls, save=tmp_path / "bodies")
    assert saved.column("error") == ["wrong_type", None, None, None]
    assert [bool(path) for path in saved.column("path")] == [False, True, True, True]
