"""Following links: scope, depth, traps and the fix list."""

from random import Random

import pytest

from tests.support.crawling import deadline_after, read_rows
from tests.support.web import after, links, never, page, redirect, wait_until


def paths(run, web):
    return sorted(url.removeprefix(web.url("")) for url in run.column("url"))


@pytest.mark.parametrize(
    ("follow", "reached"),
    [("none", 0), ("path", 2), ("site", 3), ("domain", 4)],
)
async def test_scopes(serve, crawl, names, follow, reached):
    places = ["site.test/docs/a", "www.site.test/docs/b", "site.test/docs2", "sub.site.test/"]
    places += ["othersite.test/docs/c"]
    web = serve(lambda _: links(*urls))
    urls = ["http://" + place.replace("/", f":{web.port}/", 1) for place in places]
    names.update({place.partition("/")[0]: web.address() for place in places})
    run = await crawl([f"http://site.test:{web.port}/docs/index.html"], follow=follow)
    assert run.column("url")[1:] == urls[:reached]
    assert len(web.pages) == 1 + reached


async def test_rows_are_breadth_first_with_depth_source_and_inlinks(serve, crawl):
    site = {
        "/": links("a", "b", "a#x"),
        "/a": links("c", "b", "a"),
        "/b": links("/"),
        "/c": links("d"),
    }
    web = serve(site)
    run = await crawl([web.url()], follow="site", DEPTH_LIMIT=2, CONCURRENT_REQUESTS=1)
    assert web.paths == ["/", "/a", "/b", "/c"]
    assert run.column("line", "depth", "found_on", "inlinks") == [
        (1, 0, None, 1),
        (None, 1, web.url("/"), 1),
        (None, 1, web.url("/"), 2),
        (None, 2, web.url("/a"), 1),
    ]


async def test_a_seed_takes_its_scope_through_a_redirect_and_a_link_does_not(serve, crawl):
    def site(seen):
        return {
            (0, "/"): redirect(web.url("/", 1)),
            (1, "/"): links("/away", "/stay"),
            (1, "/away"): redirect(web.url("/", 2)),
            (2, "/"): links("/never"),
        }.get((seen.host, seen.path), page())

    web = serve(site, hosts=3)
    run = await crawl([web.url()], follow="site")
    assert run.column("url") == [web.url(), web.url("/away", 1), web.url("/stay", 1)]


@pytest.mark.parametrize("start", ["", "http://me:secret@"])
async def test_a_link_to_a_seed_is_that_seed_however_it_was_typed(serve, crawl, tmp_path, start):
    web = serve(lambda s: after(0.1, page(status=404)) if s.path == "/b" else links("/", "/b"))
    seeds = [web.url(path).replace("http://", start) for path in ("/", "/b")]
    run = await crawl(seeds, follow="site", LINKS_FILE=tmp_path / "links.csv")
    assert (run.column("inlinks"), sorted(web.paths)) == ([0, 1], ["/", "/b"])
    broken = [(row["source"], row["target"]) for row in read_rows(tmp_path / "links.csv")]
    assert broken == [(web.url("/"), web.url("/b"))]


async def test_a_seed_that_answers_late_still_has_its_whole_scope(serve, crawl):
    def site(seen):
        if seen.path == "/docs":
            return after(0.2, redirect("/docs/"))
        return {"/a/": links(web.url("/docs/x", 1)), "/docs/x": links("deep")}.get(
            seen.path, page()
        )

    web = serve(site, hosts=2)
    run = await crawl([web.url("/a/"), web.url("/docs", 1)], follow="path", external="check")
    assert run.column("url")[2:] == [web.url("/docs/x", 1), web.url("/docs/deep", 1)]


@pytest.mark.parametrize("external", ["skip", "check"])
async def test_a_link_into_a_scope_that_a_redirect_adds_later(serve, crawl, external):
    def site(seen):
        if seen.host == 1:
            return after(0.2, redirect(web.url("/", 2)))
        if seen.host == 0:
            return links(web.url("/deep", 2))
        return links("/deeper") if seen.path == "/deep" else page()

    web = serve(site, hosts=3)
    run = await crawl([web.url("/", 0), web.url("/", 1)], follow="site", external=external)
    assert {web.url("/deep", 2), web.url("/deeper", 2)} <= set(run.column("url"))


async def test_links_that_wait_for_a_seed_get_their_rows_at_a_stop(serve, crawl):
    web = serve(lambda seen: never() if seen.host else links(web.url("/out", 2)), hosts=2)
    options = {"follow": "site", "external": "check", "before": deadline_after(rows=1)}
    run = await crawl([web.url("/", 0), web.url("/", 1)], **options)
    assert run.column("url", "error")[2:] == [(web.url("/out", 2), "deadline")]


async def test_assets_of_listed_pages(serve, crawl):
    body = f'<img srcset="s.png 1x,l,1.png 2x{"," * 5000}"><img src=x><a href=x></a><a href=other>'
    web = serve({"/": page(body)})
    assert paths(await crawl([web.url()], assets=1), web) == ["/", "/l,1.png", "/s.png", "/x"]


async def test_a_page_without_an_answer_tonight_has_no_links(serve, crawl, tmp_path):
    web = serve(lambda s: never() if (s.path, s.attempt) == ("/", 2) else links("/b"))
    options = {"follow": "site", "JOBDIR": tmp_path / "job"}
    urls, stuck = (
        [web.url(), web.url("/b")],
        deadline_after(rows=1, when=lambda: len(web.pages) == 4),
    )
    runs = [await crawl(urls, before=before, **options) for before in (None, stuck)]
    assert [run.rows[1]["inlinks"] for run in runs] == [1, 0]


async def test_external_links_are_checked_but_not_followed(serve, crawl):
    web = serve(lambda seen: links(web.url(f"/from{seen.host}", 1)), hosts=2)
    run = await crawl([web.url()], follow="site", external="check")
    assert run.column("url") == [web.url(), web.url("/from0", 1)]


async def test_links_are_resolved_as_browsers_do(serve, crawl):
    body = """<meta charset=windows-1252><base href="/base/">
        <meta http-equiv=Refresh content="9; URL='r'"><a href=" two words "></a>
        <A HREF=q?a=1&amp;b=2&copy=3></A><a href="é?é"></a><a href="..\\up"></a>
        <a href="mailto:a@b.test"></a><a href="javascript:go()"></a><a href="http://[bad"></a>
        <!-- <a href=comment> --><script>"<a href=script>"</script>
        <img src=image><iframe src=frame></iframe>"""
    text = page("<a href=/unparsed>", headers={"Content-Type": "text/plain"})
    web = serve(lambda seen: page(body.encode("cp1252")) if seen.path == "/" else text)
    run = await crawl([web.url()], follow="site")
    assert paths(run, web) == [
        "/",
        "/base/%C3%A9?%E9",
        "/base/frame",
        "/base/q?a=1&b=2&copy=3",
        "/base/r",
        "/base/two%20words",
        "/up",
        "http://[bad",
    ]
    assert [row["url"] for row in run.rows if row["error"] == "invalid_url"] == ["http://[bad"]


@pytest.mark.parametrize(("obeys", "count"), [(1, 1), (0, 2)])
async def test_meta_nofollow_goes_with_robots_txt(serve, crawl, obeys, count):
    web = serve(lambda _: page('<meta name=ROBOTS content="noindex, NOFOLLOW"><a href=/a>'))
    assert len((await crawl([web.url()], follow="site", ROBOTSTXT_OBEY=obeys)).rows) == count


@pytest.mark.parametrize(
    ("next_link", "limit"),
    [
        (lambda n: "deeper/", "repeated path segments"),
        (lambda n: f"{n}/", "path depth"),
        (lambda n: f"/calendar?day={n}", "TRAP_MAX_QUERIES"),
        (lambda n: f"/day-{n}", "TRAP_MAX_DEPTH"),
        (lambda n: "/" + "x" * 500 * n, "URLLENGTH_LIMIT"),
    ],
)
async def test_traps_end_and_the_summary_says_so(serve, crawl, next_link, limit):
    web = serve(lambda _: links(next_link(len(web.log))))
    run = await crawl([web.url()], follow="site", TRAP_MAX_QUERIES=10, TRAP_MAX_DEPTH=50)
    assert run.code == 0 and len(run.rows) <= 51
    assert limit in run.summary.lines()[-1]


async def test_the_fix_list_has_each_page_and_broken_target_once(serve, crawl, tmp_path):
    home = '<a href=gone>=Old</a><a href="gone#a">again</a>'
    home += '<a href="b#there"></a><a href="b#absent">B</a>'
    other = '<h2 id=there></h2><a href=/gone>Gone</a><a href="#top"></a><img src=lost.png alt=Logo>'
    web, path = serve({"/": page(home), "/b": page(other)}), tmp_path / "links.csv"
    run = await crawl([web.url()], follow="site", assets=1, anchors=1, LINKS_FILE=path)
    assert run.summary.notes == ["Links to a missing anchor: 1."]
    assert [tuple(row.values()) for row in read_rows(path)] == [
        (web.url("/"), web.url("/gone"), "'=Old", "2", "404", "http"),
        (web.url("/b"), web.url("/gone"), "Gone", "1", "404", "http"),
        (web.url("/"), web.url("/b#absent"), "B", "1", "200", "missing_anchor"),
        (web.url("/b"), web.url("/lost.png"), "Logo", "1", "404", "http"),
    ]


async def test_a_304_hides_no_links_and_a_page_that_changed_loses_its_old_ones(
    serve, crawl, tmp_path
):
    def site(seen):
        if "if-none-match" in seen.headers:
            return b"HTTP/1.1 304 Not Modified\r\n\r\n"
        if seen.path == "/":
            return page("<a href=a></a>", headers={"ETag": '"1"'})
        return links(f"night{seen.attempt}") if seen.path == "/a" else page()

    web = serve(site)
    for _ in range(3):
        run = await crawl([web.url()], follow="site", JOBDIR=tmp_path / "job")
    assert paths(run, web) == ["/", "/a", "/night3"]
    assert "if-none-match" in web.log[-3].headers


def test_a_crawl_that_is_killed_and_resumed_finds_the_same_urls(serve, launch, forked, tmp_path):
    def site(seen):
        number = int(seen.path[1:])
        return links(*(f"/{n}" for n in (2 * number, 2 * number + 1, number // 3 + 1) if n < 300))

    web, random = serve(site), Random(3)
    options = {"url": web.url("/1"), "follow": "site", "JOBDIR": tmp_path / "job"}
    for count in sorted(random.sample(range(10, 230), 2)):
        run = launch(**options)
        wait_until(lambda count=count: len(web.log) >= count)
        run.kill_group()
    run = forked(**options)
    assert paths(run, web) == sorted(f"/{n}" for n in range(1, 300))
    assert all(
        row["depth"] == int(row["url"].rpartition("/")[2]).bit_length() - 1 for row in run.rows
    )
