"""The limits hold on the wire when several processes fetch."""

import asyncio
from itertools import pairwise

from tests.cluster.support import SIGNED, pids, spread
from tests.support.web import after, most_at_once, page, redirect, span


async def test_a_host_keeps_its_limit_when_other_processes_redirect_to_it(serve, crawl):
    def site(request):
        return after(0.01, request.host and redirect(web.url(f"/{request.host}{request.path}")))

    web = serve(site, hosts=5)
    # With retries, a second look would ask for some of the redirects again if the run is slow.
    limits = {"CONCURRENT_REQUESTS_PER_DOMAIN": 2, "RETRY_TIMES": 0}
    run = await crawl(spread(web, 5, 20), PROCESSES=2, **limits, **SIGNED)
    assert run.column("outcome", "redirects") == [("ok", min(n % 5, 1)) for n in range(100)]
    assert (most_at_once(web.on(0)), len(web.on(0)), len(pids(web.pages))) == (2, 100, 2)


async def test_concurrency_is_a_total_that_one_process_may_take_whole(serve, crawl):
    async def site(request):
        if request.host == 0 and int(request.path[1:]) >= 33:
            while len(web.on(0)) < 40:  # only if the last seven are all open at once
                await asyncio.sleep(0.01)
        return await after(0.03)

    web = serve(site, hosts=2)
    urls = spread(web, 2, 10) + [web.url(f"/{number}") for number in range(10, 40)]
    limits = {"CONCURRENT_REQUESTS": 7, "CONCURRENT_REQUESTS_PER_DOMAIN": 20}
    run = await crawl(urls, PROCESSES=2, RETRY_TIMES=0, **limits, **SIGNED)
    assert run.column("outcome") == ["ok"] * 50
    assert (most_at_once(web.pages), len(pids(web.pages))) == (7, 2)


async def test_slots_that_pass_from_batch_to_batch_keep_the_total(serve, crawl):
    web = serve(lambda _: after(0.1), hosts=300)
    run = await crawl(spread(web, 300, 1), PROCESSES=2, CONCURRENT_REQUESTS=8, **SIGNED)
    assert (run.column("outcome"), len(web.pages)) == (["ok"] * 300, 300)
    assert most_at_once(web.log) == 8


async def test_the_rate_is_a_total_and_robots_txt_may_redirect_to_another_host(serve, crawl):
    def robots(request):
        if request.host:
            return redirect(web.url("/robots.txt"))
        return page("User-agent: *\nDisallow: /1")

    web = serve(hosts=6, robots=robots)
    run = await crawl(spread(web, 6, 5), PROCESSES=2, RATE_LIMIT=40, **SIGNED)
    assert run.column("error") == [None] * 6 + ["robots"] * 6 + [None] * 18
    assert (len(web.log), len(pids(web.log))) == (6 + 5 + 24, 2)
    assert span(web.log) > 0.8


async def test_waits_and_rules_outlast_a_host_s_stay_in_a_process(serve, crawl):
    def site(request):
        if request.host == 0 and len(web.on(0)) == 1:
            return page(status=429, headers={"Retry-After": 2})
        return page(status=500 if request.host == 1 else 200)

    def robots(request):
        rules = "Crawl-delay: 1.2" if request.host == 2 else "Disallow: /1"
        return page(f"User-agent: *\n{rules}")

    web = serve(site, hosts=3, robots=robots)
    urls = [web.url("/0"), web.url("/1"), web.url("/2"), web.url("/0", 1), web.url("/0", 2)]
    settings = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "RETRY_BACKOFF_BASE": 0.3, "RETRY_TIMES": 2}
    run = await crawl(urls, PROCESSES=2, **settings)
    assert run.column("error", "attempts") == [
        (None, 2), ("robots", 0), (None, 1), ("http", 3), (None, 1),
    ]  # fmt: skip

    def gaps(requests):
        return [late.began - early.began for early, late in pairwise(requests)]

    assert gaps(web.on(0))[0] >= 2
    assert all(gap >= least for gap, least in zip(gaps(web.on(1)), (0.3, 0.6), strict=True))
    assert gaps([seen for seen in web.log if seen.host == 2])[0] >= 1
    assert len(web.log) - len(web.pages) == 3


async def test_a_dead_origin_is_given_up_but_a_run_of_bad_pages_is_not(serve, crawl):
    dead = serve(lambda request: None)
    alive = serve(lambda request: page() if int(request.path[1:]) >= 24 else None, hosts=2)
    urls = spread(dead, 1, 300) + [alive.url(f"/{number}", 1) for number in range(100)]
    settings = {"RETRY_TIMES": 2, "RETRY_BACKOFF_BASE": 0.05, "OUTAGE_MAX": 0}
    settings |= {"QUEUE_SIZE": 1, "CONCURRENT_REQUESTS": 4}  # so a batch is within the bad pages
    errors = (await crawl(urls, PROCESSES=2, **settings)).column("error")
    assert errors[:300].count("host_down") > 270
    assert errors[324:] == [None] * 76


async def test_hanging_requests_hold_up_nothing_else(serve, crawl):
    async def site(request):
        while request.path == "/0" and len(web.pages) < 400:
            await asyncio.sleep(0.01)
        return page()

    web = serve(site, hosts=4)
    run = await crawl(spread(web, 4, 100), PROCESSES=2, RETRY_TIMES=0)
    assert run.column("outcome") == ["ok"] * 400
    assert max(most_at_once(web.on(host)) for host in range(4)) <= 4


async def test_a_worker_keeps_a_host_while_its_page_waits_for_probes(serve, crawl):
    """Otherwise another worker would get the host, and each would pace it by itself."""

    def site(request):
        if request.path == "/":
            return after(3 if request.attempt == 1 else 0)  # The first answer outlasts its batch.
        return page() if web.url(request.path) in urls[1:] else redirect("/")

    web = serve(site)
    urls = [web.url("/old"), *spread(web, 1, 8)]
    run = await crawl(urls, PROCESSES=2, DOWNLOAD_DELAY=0.5)
    assert run.column("error") == ["soft_404"] + [None] * 8
    assert min(late.began - early.began for early, late in pairwise(web.log)) > 0.25
