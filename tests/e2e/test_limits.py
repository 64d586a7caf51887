"""The limits as the server sees them: kept, and also reached."""

import time
from itertools import pairwise

import pytest

from tests.support.crawling import SCRAPY
from tests.support.web import after, most_at_once, page, redirect, span, until

# A request may leave a little after its turn has come.
LATE = 0.06


def crowded(count, arrived):
    """Returns a site that answers nothing until `arrived()` has `count` requests, and a while
    longer. The limits are then reached however slow the machine is, and one more would be seen."""

    async def site(seen):
        if len(arrived()) <= count:
            await until(lambda: len(arrived()) >= count)
            return await after(0.2)
        return await after(0.02)

    return site


async def test_the_total_is_kept_and_reached(serve, crawl):
    web = serve(crowded(10, lambda: web.pages), hosts=6)
    await crawl([web.url(f"/{i}", i % 6) for i in range(30)], CONCURRENT_REQUESTS=10)
    assert most_at_once(web.log) == 10


async def test_a_host_is_one_name_in_any_case_on_any_port(serve, crawl, names):
    site = crowded(3, lambda: webs[0].pages + webs[1].pages)
    webs = serve(site), serve(site)
    names["site.test"] = webs[0].address()
    spellings = [f"http://{name}:{web.port}" for web in webs for name in ("site.test", "SITE.test")]
    urls = [f"{spellings[i % 4]}/{i}" for i in range(12)]
    await crawl(urls, CONCURRENT_REQUESTS_PER_DOMAIN=3)
    assert most_at_once(webs[0].log + webs[1].log) == 3


async def test_download_slots_override_the_limit_of_a_host(serve, crawl):
    web = serve(crowded(1 + 6 + 4, lambda: web.pages), hosts=3)
    slots = {web.address(0): {"concurrency": 1}, web.address(1): {"concurrency": 6}}
    await crawl([web.url(f"/{i}", i % 3) for i in range(21)], DOWNLOAD_SLOTS=slots)
    assert [most_at_once(web.on(host)) for host in range(3)] == [1, 6, 4]


async def test_a_redirect_counts_against_the_host_that_it_leads_to(serve, crawl):
    target = crowded(2, lambda: web.on(0))
    web = serve(lambda seen: redirect(web.url(seen.path)) if seen.host else target(seen), hosts=5)
    urls = [web.url(f"/{i}", 1 + i % 4) for i in range(12)]
    run = await crawl(urls, CONCURRENT_REQUESTS_PER_DOMAIN=2)
    assert (set(run.column("outcome")), most_at_once(web.on(0))) == ({"ok"}, 2)


async def test_retries_hops_and_robots_txt_all_take_a_token(serve, crawl):
    web = serve(hosts=3)
    urls = [web.url("/status/500"), web.url("/hops/3", 1), web.url("/", 2)]
    await crawl(urls, RATE_LIMIT=20)
    assert len(web.log) == 12 and span(web.log) >= 11 / 20 - LATE


async def test_a_burst_goes_out_at_once(serve, crawl):
    web = serve(hosts=3)
    await crawl([web.url("/", host) for host in range(3)], RATE_LIMIT=1, RATE_LIMIT_BURST=4)
    assert span(web.log[:4]) < 1 and span(web.log[:5]) > 0.5 and span(web.log) > 1.5


@pytest.mark.parametrize("limit", [{"RATE_LIMIT_PER_HOST": 10}, {"DOWNLOAD_DELAY": "100ms"}])
async def test_hosts_are_paced_each_by_itself(serve, crawl, limit):
    web = serve(hosts=2)
    await crawl([web.url(f"/{i}", host) for host in (0, 1) for i in range(6)], **limit)
    assert min(span(web.on(0)), span(web.on(1))) >= 0.5 - LATE
    assert web.on(1)[0].began < web.on(0)[-1].began


async def test_requests_that_waited_for_a_name_do_not_leave_together(serve, crawl, names):
    web = serve()
    names["slow.test"] = lambda: time.sleep(0.8) or web.address()
    await crawl([f"http://slow.test:{web.port}/{i}" for i in range(4)], RATE_LIMIT_PER_HOST=5)
    assert span(web.log) >= 4 / 5 - LATE


async def test_a_request_that_is_sent_again_on_a_new_connection_takes_a_token(serve, crawl):
    web = serve(lambda seen: None if (seen.path, seen.attempt) == ("/b", 1) else page())
    run = await crawl([web.url("/a"), web.url("/b")], RATE_LIMIT=4, RETRY_TIMES=0)
    assert (web.paths, run.column("outcome")) == (["/a", "/b", "/b"], ["ok", "ok"])
    assert span(web.log) >= 3 / 4 - LATE


async def test_autothrottle_slows_a_host_that_refuses(serve, crawl):
    web = serve(lambda seen: page(status=429 if len(web.pages) == 5 else 200))
    await crawl([web.url(f"/{i}") for i in range(15)])
    assert span(web.log[-6:]) >= 0.3


async def test_the_limit_that_holds_the_crawl_back_is_named_once(serve, crawl, capfd):
    web = serve()
    # At a whole number a second, every sample could fall on the moment that a request starts.
    await crawl([web.url(f"/{i}") for i in range(14)], RATE_LIMIT=2.3, LOG_LEVEL="WARNING")
    assert capfd.readouterr().err.count("held back by RATE_LIMIT.") == 1


async def test_retries_back_off_exponentially(serve, crawl):
    web = serve()
    run = await crawl([web.url("/status/500")], RETRY_BACKOFF_BASE=0.08)
    gaps = [later.began - earlier.ended for earlier, later in pairwise(web.pages)]
    assert all(gap >= least for gap, least in zip(gaps, (0.08, 0.16, 0.32), strict=True))
    assert run.column("error", "status", "attempts") == [("http", 500, 4)]


async def test_a_waiting_retry_holds_no_worker(serve, crawl):
    web = serve(lambda seen: page(status=500 if (seen.path, seen.attempt) == ("/0", 1) else 200))
    urls = [web.url(f"/{i}") for i in range(4)]
    run = await crawl(urls, CONCURRENT_REQUESTS=1, RETRY_BACKOFF_BASE=2)
    assert (web.paths, run.column("attempts")) == (["/0", "/1", "/2", "/3", "/0"], [2, 1, 1, 1])


async def test_retry_after_pauses_the_whole_host_and_no_other(serve, crawl):
    def site(seen):
        return page(status=429, headers={"Retry-After": 2}) if seen is web.on(0)[0] else page()

    web = serve(lambda seen: page() if seen.host else site(seen), hosts=2)
    urls = [web.url(f"/{i}", host) for host in (0, 1) for i in range(4)]
    run = await crawl(urls, CONCURRENT_REQUESTS_PER_DOMAIN=1)
    refused, following, *_ = web.on(0)
    assert following.began - refused.ended >= 2 and web.on(1)[-1].began < following.began
    assert set(run.column("outcome")) == {"ok"}


async def test_a_wait_beyond_our_patience_fails_the_hosts_urls(serve, crawl):
    web = serve(lambda _: page(status=429, headers={"Retry-After": 3600}))
    run = await crawl([web.url(f"/{i}") for i in range(3)], CONCURRENT_REQUESTS_PER_DOMAIN=1)
    assert run.column("error", "status") == [("throttled", 429), *[("throttled", None)] * 2]
    assert len(web.pages) == 1


async def test_time_in_a_queue_does_not_count_as_a_timeout(serve, crawl):
    web = serve()
    urls = [web.url("/hang"), *(web.url(f"/wait/0.1/{i}") for i in range(4))]
    run = await crawl(urls, DOWNLOAD_TIMEOUT=2, CONCURRENT_REQUESTS=1, RETRY_TIMES=0)
    assert run.column("error") == ["timeout", None, None, None, None]


async def test_a_dead_host_costs_few_requests(serve, crawl):
    web = serve(lambda seen: page() if seen.host else None, hosts=2)
    run = await crawl([web.url(f"/{i}", host) for host in (0, 1) for i in range(200)])
    errors = run.column("error")
    assert set(errors[:200]) == {"protocol", "host_down"} and set(errors[200:]) == {None}
    assert len(web.on(0)) < 30


def test_many_hosts_need_few_descriptors(serve, launch):
    web = serve(hosts=300)
    command = ["sh", "-c", 'ulimit -n 100; exec "$@"', "-", SCRAPY, "crawl", "urls"]
    run = launch([web.url("/", host) for host in range(300)], command=command).wait()
    assert run.column("outcome", "attempts") == [("ok", 1)] * 300
