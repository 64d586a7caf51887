"""One row for each line, with the right verdict."""

import pytest

from crawlerproj.columns import names_in
from tests.support.web import free_port, page, redirect


async def test_every_line_gets_its_row_in_order(serve, crawl):
    web = serve()
    lines = [
        web.url("/wait/0.1"),
        "",
        "# a comment",
        web.url("/status/404"),
        "no url",
        "ftp://127.0.0.1/file",
        f"http://127.0.0.1:{free_port()}/",
    ]
    run = await crawl(lines)
    assert run.column("line", "outcome", "status", "error", "attempts") == [
        (1, "ok", 200, None, 1),
        (4, "failed", 404, "http", 1),
        (5, "failed", None, "invalid_url", 0),
        (6, "skipped", None, "unsupported_scheme", 0),
        (7, "failed", None, "connect", 0),  # Its robots.txt had the attempts.
    ]
    assert all(list(row) == list(names_in("always")) for row in run.rows)
    assert run.rows[0]["elapsed_ms"] >= 100
    assert run.code == 0


async def test_lines_that_differ_only_in_spelling_share_one_fetch(serve, crawl):
    web = serve()
    url = web.url("/a")
    lines = [url, url + "#top", url.replace("http", "HTTP"), web.url("/b/../a"), web.url("/A")]
    run = await crawl(lines)
    assert run.column("url", "outcome") == [(line, "ok") for line in lines]
    assert sorted(web.paths) == ["/A", "/a"]


async def test_path_and_query_go_out_untouched(serve, crawl):
    web = serve()
    paths = [
        "/a%2fb%2Fc?z=1&a=%7e&a=[2]|x",
        "/100%",
        "//double//",
        "/semi;colon?",
        "/" + "x" * 9000,
    ]
    await crawl(map(web.url, paths))
    assert sorted(web.paths) == sorted(paths)


async def test_one_url_as_an_argument(serve, crawl):
    run = await crawl(url=serve().url())
    assert run.column("line", "title") == [(1, "Page")]


async def test_redirects_are_recorded_hop_by_hop(serve, crawl):
    web = serve()
    (row,) = (await crawl([web.url("/hops/2")])).rows
    assert (row["final_url"], row["redirects"], row["attempts"]) == (web.url("/hops/0"), 2, 1)
    assert row["redirect_chain"] == [
        {"status": 301, "url": web.url("/hops/2")},
        {"status": 301, "url": web.url("/hops/1")},
    ]


async def test_excluded_urls_are_not_requested_on_any_hop(serve, crawl):
    web = serve({"/in": redirect("/logout"), "/": page()}, hosts=2)
    urls = [web.url("/logout", 1), web.url("/in"), web.url("/")]
    run = await crawl(urls, exclude="logout")
    assert run.column("error", "status") == [("excluded", None), ("excluded", 302), (None, 200)]
    assert sorted((seen.host, seen.path) for seen in web.log) == [
        (0, "/"),
        (0, "/in"),
        (0, "/robots.txt"),
    ]


async def test_accepted_statuses_are_ok_and_not_retried(serve, crawl):
    web = serve()
    urls = [web.url(f"/status/{status}") for status in (403, 503, 404)]
    run = await crawl(urls, ACCEPT_STATUS="403,503")
    assert run.column("outcome", "attempts") == [("ok", 1), ("ok", 1), ("failed", 1)]


@pytest.mark.parametrize("obeys_robots", [0, 1])
async def test_a_line_without_a_scheme_falls_back_to_http(serve, crawl, obeys_robots):
    web = serve()
    urls = [web.url(f"/{i}") for i in range(12)]
    run = await crawl([url.removeprefix("http://") for url in urls], ROBOTSTXT_OBEY=obeys_robots)
    assert run.column("final_url", "attempts", "redirects") == [(url, 1, 0) for url in urls]


async def test_a_host_with_headers_of_its_own_never_falls_back(serve, crawl):
    web = serve()
    slots = {web.address(): {"headers": {"X-Key": "secret"}}}
    run = await crawl([web.url().removeprefix("http://")], DOWNLOAD_SLOTS=slots)
    assert (run.column("error"), web.log) == (["tls"], [])


async def test_a_dry_run_sends_nothing_and_leaves_the_job_alone(crawl, names, tmp_path):
    asked = []
    names["example.test"] = lambda: asked.append(1)
    run = await crawl(["Example.test/é", "N/A"], DRY_RUN=1, JOBDIR=tmp_path / "job")
    assert run.column("error", "final_url") == [
        ("dry_run", "https://example.test/%C3%A9"),
        ("invalid_url", None),
    ]
    assert (run.code, asked, (tmp_path / "job").exists()) == (0, [], False)


@pytest.mark.parametrize(
    ("fail_on", "code"),
    [("all", 0), ("never", 0), ("any", 3), ("2", 3), ("3", 0), ("50%", 3), ("51%", 0), ("new", 3)],
)
async def test_fail_on(serve, crawl, fail_on, code):
    web = serve()
    urls = [web.url("/a"), web.url("/b"), web.url("/status/404"), "no url"]
    assert (await crawl(urls, FAIL_ON=fail_on)).code == code


async def test_a_run_with_no_ok_row_fails(serve, crawl):
    assert (await crawl([serve().url("/status/404")])).code == 3
