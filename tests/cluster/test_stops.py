"""Stops and faults with local processes: always one row per line, and no orphan."""

import os
import signal
import time
from collections import Counter

from tests.cluster.support import SIGNED, Sluice, pids, spread
from tests.support.crawling import crawl_here, deadline_after
from tests.support.processes import is_gone
from tests.support.web import after, most_at_once, never, page, wait_until

ONE_BY_ONE = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "PROCESSES": 2, **SIGNED}


def test_a_signal_to_every_process_keeps_what_was_seen(serve, launch):
    def site(request):
        if request.path == "/1":
            return page(status=500)
        return page() if request.path == "/0" else never()

    web = serve(site, hosts=2)
    run = launch(spread(web, 2, 4), RETRY_BACKOFF_BASE=20, **ONE_BY_ONE)
    wait_until(lambda: len(web.pages) == 6)
    for pid in (*pids(web.pages), run.process.pid):
        os.kill(pid, signal.SIGTERM)
    assert run.wait().code == 143
    assert run.column("error", "status")[::2] == [
        (None, 200), ("cancelled", 500), ("cancelled", None), ("cancelled", None),
    ]  # fmt: skip
    assert len(web.pages) == 6 and all(map(is_gone, pids(web.pages)))


def test_a_stop_does_not_wait_for_a_frozen_worker(serve, launch, tmp_path):
    web = serve(sluice := Sluice(), hosts=2)
    urls, options = spread(web, 2, 4), {"JOBDIR": tmp_path / "job", **ONE_BY_ONE}
    stopped = launch(urls, **options)
    wait_until(lambda: len(web.pages) == 6)
    for pid in pids(web.pages):
        os.kill(pid, signal.SIGSTOP)
    stopped.process.terminate()
    assert (stopped.wait().code, stopped.column("url")) == (143, urls)
    assert stopped.column("error")[4:] == ["cancelled"] * 4 and all(map(is_gone, pids(web.pages)))
    sluice.is_open = True
    assert launch(urls, **options).wait().column("outcome") == ["ok"] * 8


async def test_the_deadline_does_not_wait_for_workers_to_start(serve, tmp_path):
    run = await crawl_here(tmp_path, [serve().url("/hang")], PROCESSES=2, before=deadline_after())
    assert (run.code, run.column("error")) == (4, ["deadline"])


async def test_fail_fast_stops_the_other_process(serve, crawl):
    web = serve(hosts=2)
    urls = [web.url("/hang", 1), web.url("/wait/0.1"), web.url("/status/404"), web.url("/hang")]
    run = await crawl(urls, CLOSESPIDER_ERRORCOUNT=1, **ONE_BY_ONE)
    assert (run.code, run.column("error")) == (3, ["cancelled", None, "http", "cancelled"])


async def test_a_count_limit_is_not_passed(serve, crawl):
    web = serve(hosts=2)
    run = await crawl(spread(web, 2, 100), CLOSESPIDER_ITEMCOUNT=10, **ONE_BY_ONE)
    assert (run.code, len(run.rows)) == (4, 200)
    assert run.column("outcome").count("ok") == len(web.pages) == 10


def test_a_killed_worker_s_work_is_done_by_another(serve, launch):
    web = serve(sluice := Sluice(), hosts=4)
    run = launch(urls := spread(web, 4, 6), **ONE_BY_ONE)
    wait_until(lambda: len(web.pages) == 12)
    os.kill(min(pids(web.pages)), signal.SIGKILL)
    wait_until(lambda: len(web.pages) > 12)
    sluice.is_open = True
    assert (run.wait().code, run.column("url", "outcome")) == (0, [(url, "ok") for url in urls])
    assert [most_at_once(web.on(host)) for host in range(4)] == [1] * 4


async def test_a_url_that_kills_every_worker_ends_the_run(serve, crawl):
    crashes = {"tests.cluster.components.Crashes": 100}
    run = await crawl([serve().url("/poison")], PROCESSES=2, DOWNLOADER_MIDDLEWARES=crashes)
    assert (run.code, run.column("outcome")) == (1, ["unfinished"])
    assert "keep dying" in run.reason


def test_a_killed_driver_leaves_no_orphan_and_is_resumed(serve, launch, tmp_path):
    web = serve(sluice := Sluice(), hosts=4)
    urls, job = spread(web, 4, 6), tmp_path / "job"
    first = launch(urls, "-o", "-:jsonl", out=None, JOBDIR=job, **ONE_BY_ONE)
    wait_until(lambda: first.stdout.count("\n") == 8 and len(web.pages) == 12)
    first.process.kill()
    wait_until(lambda: all(map(is_gone, pids(web.pages))) and not web.connections)
    sluice.is_open = True
    second = launch(urls, JOBDIR=job, **ONE_BY_ONE).wait()
    assert (second.code, second.column("url", "outcome")) == (0, [(url, "ok") for url in urls])


async def test_an_outage_that_every_process_waits_out_counts_once(serve, crawl, monkeypatch):
    failed = []

    def relay(request):
        requests = [seen for seen in proxy.pages if "x-pid" in seen.headers]
        by_process = Counter(seen.headers["x-pid"] for seen in requests)
        has_begun = len(by_process) == 2 and min(by_process.values()) > 8
        if has_begun and (not failed or time.monotonic() < failed[0] + 7):
            failed.append(time.monotonic())
            return page(status=502, headers={"Proxy-Status": "relay; error=connection_refused"})
        return after(0 if failed else 0.2)

    proxy = serve(relay)
    monkeypatch.setenv("http_proxy", proxy.url(""))
    urls = [f"http://s{host}.test/" for host in range(200)]
    run = await crawl(urls, RETRY_TIMES=1, **ONE_BY_ONE)
    assert set(run.column("outcome")) == {"ok"}
    assert run.crawler.stats.get_value("outage/count") == 1
