"""Checks, refreshes and 304s in whole crawls."""

import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from tests.support.web import HTML, links, page, redirect

FOR_SALE = "<title>Welcome</title><h1>This domain is for sale</h1>"
NOT_MODIFIED = 304


def refresh(content, status=200, **headers):
    return page(f'<meta http-equiv=refresh content="{content}">', status, headers)


def revalidating(body, headers):
    """Its 304s carry the ETag alone, as Apache's do."""

    def site(seen):
        if "if-none-match" in seen.headers:
            return page("", NOT_MODIFIED, {"ETag": '"1"'})
        return page(body, headers={"ETag": '"1"', **headers})

    return site


async def test_which_refreshes_are_hops(serve, crawl):
    cases = {
        "/soon": (refresh("5;/end"), (None, 200, 1)),
        "/header": (page("", headers={"Refresh": "0;url=/gone"}), ("http", 404, 1)),
        "/late": (refresh("6;/gone"), (None, 200, 0)),
        "/self": (refresh("0;/self#x"), (None, 200, 0)),
        "/app": (refresh("0;myapp://open"), (None, 200, 0)),
        "/missing": (refresh("0;/end", 404), ("http", 404, 0)),
        "/wall": (refresh("0;/gone", 202, **{"SG-Captcha": "challenge"}), ("bot_wall", 202, 0)),
        "/ping": (refresh("0;/pong"), ("redirect_loop", 200, 3)),
        "/pong": (refresh("0;/ping"), ("redirect_loop", 200, 3)),
        "/slide1": (refresh("4;/slide2"), (None, 200, 1)),
        "/slide2": (refresh("4;/slide1"), (None, 200, 1)),
    }
    web = serve({"/end": page()} | {path: answer for path, (answer, _) in cases.items()})
    run = await crawl(map(web.url, cases), REDIRECT_MAX_TIMES=3)
    assert run.column("error", "status", "redirects") == [row for _, row in cases.values()]


@pytest.mark.parametrize(
    "off", [{"METAREFRESH_ENABLED": 0}, {"REDIRECT_ENABLED": 0}, {"METAREFRESH_MAXDELAY": 1}]
)
async def test_a_refresh_that_was_not_followed_is_not_kept_by_a_304(serve, crawl, tmp_path, off):
    stub = revalidating('<meta http-equiv=refresh content="2;/gone">', {})
    web = serve(lambda seen: stub(seen) if seen.path == "/" else page(status=404))
    assert (await crawl([web.url()], JOBDIR=tmp_path / "job", **off)).column("status") == [200]
    assert (await crawl([web.url()], JOBDIR=tmp_path / "job")).column("status") == [404]


async def test_a_hops_fragment_replaces_the_links(serve, crawl):
    site = {
        "/moved": redirect("/new#here"),
        "/stub": refresh("0;/new#here"),
        "/wrong": redirect("/new#absent"),
        "/plain": redirect("/new"),
        "/new": page("<h1 id=here>New</h1>"),
    }
    web = serve(site)
    listed = ["/moved#old", "/stub#old", "/wrong#here", "/plain#old"]
    run = await crawl(map(web.url, listed), checks="missing_anchor")
    assert run.column("error") == [None, None, "missing_anchor", "missing_anchor"]


async def test_policies_judge_only_pages_that_are_otherwise_ok(serve, crawl):
    cases = {
        "/one": (redirect("/own", 308), None),
        "/two": (redirect("/one", 301), "long_chain"),
        "/found": (redirect("/own"), "temporary_redirect"),
        "/stub": (refresh("0;/own"), "temporary_redirect"),
        "/dead": (redirect("/gone"), "http"),
        "/tag": (page("<meta name=robots content=noindex>"), "noindex"),
        "/header": (page(headers={"X-Robots-Tag": "noindex"}), "noindex"),
        "/copy": (page("<link rel=canonical href=/own>"), "canonical"),
        "/own": (page("<link rel=canonical href=own#top>"), None),
    }
    web = serve({path: answer for path, (answer, _) in cases.items()})
    run = await crawl(map(web.url, cases), checks="long_chain,temporary_redirect,noindex,canonical")
    assert run.column("error") == [error for _, error in cases.values()]
    assert "noindex" not in run.rows[0]


@pytest.mark.parametrize(("days", "error"), [(None, "cert_expiry"), (9, None)])
async def test_a_certificate_that_ends_in_ten_days(serve, crawl, days, error):
    context, ends = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), datetime.now(UTC) + timedelta(10)
    trustme.CA().issue_cert("a.test", not_after=ends).configure_cert(context)
    urls = [*map(serve(tls=context).url, ("/a", "/b")), serve().url()]
    options = {"CERT_MIN_DAYS": days} if days else {}
    run = await crawl(urls, checks="cert_expiry", DOWNLOAD_VERIFY_CERTIFICATES=0, **options)
    assert run.column("error") == [error, error, None]


async def test_a_seeds_refresh_moves_the_scope_and_meets_expectations(serve, crawl):
    site = {"/old/": refresh("0;/new/"), "/new/": links("a", "/outside"), "/new/a": page()}
    web = serve(site)
    run = await crawl([web.url("/old/")], follow="path", expect_url="/new/")
    assert (run.column("error"), web.paths) == ([None, None], list(site))


async def test_a_wall_is_asked_once_unless_the_user_says_otherwise(serve, crawl):
    wall = page("", 503, {"cf-mitigated": "challenge"})
    web = serve(lambda seen: wall)
    rows = [
        (await crawl([web.url()], RETRY_TIMES=1, **options)).column("error", "status", "attempts")
        for options in ({}, {"checks": "-bot_wall"}, {"ACCEPT_STATUS": 503})
    ]
    assert rows == [[("bot_wall", 503, 1)], [("http", 503, 2)], [(None, 503, 1)]]


@pytest.mark.parametrize(("status", "paths"), [(429, ["/"]), (503, [])])
async def test_a_wall_on_robots_txt_is_not_retried(serve, crawl, status, paths):
    wall = page("", status, {"x-vercel-mitigated": "challenge"})
    web = serve(lambda seen: wall, robots=lambda seen: wall)
    run = await crawl([web.url()])
    assert run.column("error") == ["bot_wall"]
    assert [seen.path for seen in web.log] == ["/robots.txt", *paths]


async def test_the_links_of_a_parked_page_are_not_followed(serve, crawl):
    web = serve({"/": links("/old"), "/old": page(FOR_SALE + "<a href=/ad>Shoes</a>")})
    run = await crawl([web.url()], follow="site")
    assert run.column("error") == [None, "parked"]


@pytest.mark.parametrize(
    ("body", "nights", "errors"),
    [
        (FOR_SALE, ["", "", "none", ""], ["parked", "parked", None, "parked"]),
        ("<meta name=robots content=none>", ["", "noindex", "noindex"], [None, *["noindex"] * 2]),
    ],
    ids=["parked", "noindex"],
)
async def test_a_304_hides_no_failed_check(serve, crawl, tmp_path, body, nights, errors):
    web = serve(revalidating(body, {}))
    runs = [await crawl([web.url()], JOBDIR=tmp_path / "job", checks=names) for names in nights]
    assert [run.column("error")[0] for run in runs] == errors


@pytest.mark.parametrize(
    ("field", "header", "values"),
    [
        ("header:content-security-policy", {"Content-Security-Policy": "x"}, ["x", None]),
        ("noindex", {"X-Robots-Tag": "noindex"}, [True, False]),
    ],
)
async def test_a_header_that_is_gone_leaves_the_row(serve, crawl, tmp_path, field, header, values):
    web, found = serve(), []
    for headers in (header, {}):
        web.site = revalidating(HTML, headers)
        found += (await crawl([web.url()], JOBDIR=tmp_path / "job", fields=field)).column(field)
    assert found == values


async def test_a_304s_headers_replace_the_stored_ones(serve, crawl, tmp_path):
    options = {"JOBDIR": tmp_path / "job", "fields": "etag,noindex,canonical"}
    web = serve(revalidating(HTML, {}))
    await crawl([web.url()], **options)
    renewed = {"ETag": '"2"'}
    web.site = lambda seen: (
        page("", NOT_MODIFIED, renewed)
        if "if-none-match" in seen.headers
        else page(HTML, 200, renewed)
    )
    run = await crawl([web.url()], **options)
    assert ["if-none-match" in seen.headers for seen in web.pages] == [False, True, False]
    assert run.column("status", "attempts") == [(200, 1)], "another ETag proves no sameness"
    added = {"X-Robots-Tag": "noindex", "Link": "</b>; rel=canonical"}
    web.site = lambda seen: page("", NOT_MODIFIED, added)
    run = await crawl([web.url()], **options)
    assert web.pages[-1].headers["if-none-match"] == '"2"'
    assert run.column("status", "etag", "noindex", "canonical") == [
        (200, '"2"', True, web.url("/b"))
    ]
