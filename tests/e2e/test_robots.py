"""robots.txt on the wire."""

import pytest

from tests.support.web import after, free_port, page, redirect, span

RULES = page("User-agent: *\nDisallow: /private\n", headers={"Content-Type": "text/plain"})


async def test_urls_wait_for_one_slow_robots_txt(serve, crawl):
    web = serve(robots=lambda _: after(0.2, RULES))
    run = await crawl([web.url(f"/private/{i}") for i in range(8)] + [web.url("/public")])
    assert run.column("error") == ["robots"] * 8 + [None]
    assert [seen.path for seen in web.log] == ["/robots.txt", "/public"]


async def test_every_hop_is_checked_against_its_own_origin(serve, crawl):
    strict = serve(robots=lambda _: RULES)
    lenient = serve({"/private": redirect(strict.url("/private"))})
    run = await crawl([lenient.url("/private")])
    assert run.column("outcome", "error", "status") == [("skipped", "robots", 302)]
    assert strict.paths == []


@pytest.mark.parametrize(
    ("answer", "error", "tries"),
    [
        (page(status=404), None, 1),
        (page(status=403), None, 1),
        (page(status=500), "robots_unavailable", 4),
        (page(status=429), "throttled", 4),
        (redirect("/robots.txt"), None, 11),
    ],
    ids=["404", "403", "500", "429", "loop"],
)
async def test_what_the_status_of_robots_txt_means(serve, crawl, answer, error, tries):
    web = serve(robots=lambda _: answer)
    run = await crawl([web.url("/a"), web.url("/b")])
    assert run.column("error") == [error, error]
    assert len(web.log) == tries + (0 if error else 2)


async def test_an_unreachable_robots_txt_gives_every_row_the_real_error(crawl):
    port = free_port()
    run = await crawl([f"http://127.0.0.1:{port}/{i}" for i in range(20)])
    assert set(run.column("error")) == {"connect"}


async def test_a_robots_txt_on_another_host_rules_the_one_that_pointed_there(serve, crawl):
    def robots(seen):
        return RULES if seen.host else redirect(web.url("/robots.txt", 1))

    web = serve(robots=robots, hosts=2)
    assert (await crawl([web.url("/private"), web.url()])).column("error") == ["robots", None]


async def test_crawl_delay_spaces_requests_unless_it_is_too_long(serve, crawl):
    web = serve(hosts=2, robots=lambda s: page(f"User-agent: *\nCrawl-delay: {s.host * 900 + 0.2}"))
    run = await crawl([web.url(f"/{i}", host) for host in (0, 1) for i in range(3)])
    assert run.column("error") == [None] * 3 + ["throttled"] * 3
    assert span(web.on(0)) >= 0.35
