"""Trouble on our side, and hosts that do not answer, on real sockets."""

import asyncio
import gc
import signal
import socket
import time

import pytest
from scrapy import signals

from crawlerproj.model.fetch import Fetch
from tests.support.web import after, free_port, most_at_once, page, redirect, wait_until


@pytest.fixture
def black_hole():
    """Gives a listener to which no connection comes about, as its queue is full."""
    held = []

    def make(address="127.0.0.1"):
        listener = socket.create_server((address, 0), backlog=0)
        held.extend([listener, socket.create_connection(listener.getsockname())])
        return listener

    yield make
    for one in held:
        one.close()


def url_at(listener):
    return "http://{}:{}/".format(*listener.getsockname())


def named_sites(names, web, count, is_down):
    def look_up():
        if is_down():
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return web.address()

    names.update({f"s{number}.test": look_up for number in range(count)})
    return [f"http://s{number}.test:{web.port}/" for number in range(count)]


async def test_a_resolver_that_fails_for_a_while_costs_no_attempt(serve, crawl, names, caplog):
    web = serve()

    def is_down():
        return len(web.pages) >= 4 and time.monotonic() < web.pages[3].began + 2

    urls = named_sites(names, web, 20, is_down)
    run = await crawl(urls, CONCURRENT_REQUESTS=2, RETRY_TIMES=1, LOG_LEVEL="WARNING")
    assert run.column("outcome", "attempts") == [("ok", 1)] * 20
    assert caplog.text.count("The name resolver has stopped working") == 1
    assert any("Waited" in line for line in run.summary.lines())


async def test_a_cache_that_still_answers_does_not_hide_a_failing_resolver(
    serve, crawl, monkeypatch
):
    web, cached, look_up = serve(), set(), socket.getaddrinfo

    def through_cache(name, *args, **options):
        is_down = len(web.pages) >= 10 and time.monotonic() < web.pages[9].began + 3
        if is_down and name not in cached:
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        cached.add(name)
        return look_up(web.address(), *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", through_cache)
    urls = [f"http://s{number}.test:{web.port}/" for number in range(20)]
    run = await crawl(urls, CONCURRENT_REQUESTS=2, RETRY_TIMES=1, fields="verdict")
    assert run.column("verdict") == ["alive"] * 20


async def test_a_night_with_no_resolver_is_offline_and_resumes(serve, crawl, names, tmp_path):
    down = []
    urls = named_sites(names, serve(), 6, lambda: down)
    options = {"JOBDIR": tmp_path / "job", "OUTAGE_MAX": 1, "FAIL_ON": "new"}
    await crawl(urls, **options)
    down.append(True)
    run = await crawl(urls, **options)
    assert (run.code, set(run.column("error", "attempts"))) == (4, {("offline", 0)})
    assert "OUTAGE_MAX" in run.reason
    down.clear()
    assert (await crawl(urls, **options)).column("change") == ["same"] * 6


async def test_broken_and_missing_names_are_their_own_fault(serve, crawl, names):
    web = serve()
    urls = named_sites(names, web, 12, lambda: True)
    names.update({"s0.test": web.address(), "s1.test": web.address()})
    urls.append("http://gone.test/")
    run = await crawl(urls, CONCURRENT_REQUESTS=4)
    assert run.column("error") == [None] * 2 + ["dns"] * 11
    run = await crawl(urls, CONCURRENT_REQUESTS=4, ROBOTSTXT_OBEY=0)  # The pages have the attempts.
    assert run.column("error", "attempts") == [(None, 1)] * 2 + [("dns", 4)] * 10 + [("dns", 2)]


async def test_a_first_run_with_no_resolver_fails_and_says_what_to_check(
    serve, crawl, names, tmp_path
):
    urls = named_sites(names, serve(), 3, lambda: True)
    run = await crawl(urls, JOBDIR=tmp_path / "job", FAIL_ON="new", FAIL_AFTER=2)
    assert (run.code, run.column("error")) == (3, ["dns"] * 3)
    assert "check the network" in " ".join(run.summary.lines())


async def test_one_site_that_has_gone_overnight_alerts(serve, crawl, tmp_path):
    web, job = serve(), tmp_path / "job"
    urls = [web.url(f"/{number}") for number in range(8)]
    await crawl(urls, JOBDIR=job)
    web.close()
    run = await crawl(urls, JOBDIR=job, FAIL_ON="new")
    assert (run.code, set(run.column("change"))) == (3, {"broke"})


@pytest.mark.parametrize("fault", ["stops", "has no way out"])
async def test_a_proxy_that_stops_working_is_ours(serve, crawl, monkeypatch, fault):
    def relay(seen):
        if len(proxy.log) <= 8:  # four sites, each with its robots.txt
            return page()
        if fault == "stops":
            asyncio.get_running_loop().call_soon(proxy._closing.set)
            return None
        return page(status=502)

    proxy = serve(relay)
    monkeypatch.setenv("http_proxy", proxy.url(""))
    urls = [f"http://s{number}.test/" for number in range(10)]
    run = await crawl(urls, CONCURRENT_REQUESTS=1, OUTAGE_MAX=1)
    assert (run.code, run.column("error")) == (4, [None] * 4 + ["offline"] * 6)


def test_a_machine_that_slept_blames_nobody(serve, launch):
    web = serve(lambda seen: after(0 if seen.attempt > 1 else 60))
    run = launch([web.url()], DOWNLOAD_TIMEOUT=2, RETRY_TIMES=0)
    wait_until(lambda: web.pages)
    run.process.send_signal(signal.SIGSTOP)
    time.sleep(3.5)
    run.process.send_signal(signal.SIGCONT)
    assert run.wait().column("outcome", "attempts") == [("ok", 1)]


async def test_a_connection_that_does_not_come_holds_no_worker(serve, crawl, black_hole):
    web = serve(lambda _: after(0.02), hosts=6)
    dead = [url_at(black_hole(f"127.2.0.{number}")) for number in (1, 2)]
    urls = dead + [web.url("/", host) for host in range(6)]
    started = time.monotonic()
    run = await crawl(urls, CONCURRENT_REQUESTS=2, DOWNLOAD_TIMEOUT=3, RETRY_TIMES=0)
    assert run.column("error") == ["timeout"] * 2 + [None] * 6
    assert web.log[0].began < started + 3 and most_at_once(web.log) <= 2


async def test_only_the_last_attempt_may_take_all_its_time_to_connect(crawl, black_hole):
    options = {"CONNECT_TIMEOUT": 0.1, "DOWNLOAD_TIMEOUT": 2, "RETRY_TIMES": 3}
    options["ROBOTSTXT_OBEY"] = 0  # so that the row counts the attempts
    started = time.monotonic()
    [row] = (await crawl([url_at(black_hole())], **options)).rows
    assert (row["attempts"], row["detail"]) == (4, "Timed out after 2 s while connecting.")
    assert time.monotonic() - started < 4 * 2


async def test_a_slow_look_up_holds_no_worker_and_breaks_no_limit(serve, crawl, names):
    web = serve(lambda _: after(0.2), hosts=8)
    names["slow.test"] = lambda: wait_until(lambda: web.pages) or web.address()
    urls = [f"http://slow.test:{web.port}/slow", *(web.url("/", host) for host in range(1, 8))]
    run = await crawl(urls, CONCURRENT_REQUESTS=1)
    assert set(run.column("outcome")) == {"ok"} and most_at_once(web.log) == 1
    assert 0 < web.paths.index("/slow") < 7


async def test_a_403_with_retry_after_is_a_pause_and_a_plain_one_is_final(serve, crawl):
    def site(seen):
        if seen.path == "/private":
            return page(status=403)
        is_refused = seen.attempt == 1 or seen.path == "/never"
        return page(status=403, headers={"Retry-After": "0"}) if is_refused else page()

    web = serve(site)
    run = await crawl([web.url(path) for path in ("/later", "/private", "/never")])
    assert run.column("error", "attempts") == [(None, 2), ("http", 1), ("throttled", 4)]


async def test_urls_that_were_given_up_on_go_first_in_the_next_run(serve, crawl, tmp_path):
    answered = []

    def site(seen):
        if len(answered) % 4 == 0 and len(answered) > 4 * night:
            return page(status=429, headers={"Retry-After": "3600"})
        answered.append(seen.path)
        return page()

    web = serve(site)
    urls = [web.url(f"/{number}") for number in range(12)]
    for night in range(3):  # noqa: B007
        await crawl(urls, JOBDIR=tmp_path / "job", CONCURRENT_REQUESTS=1)
    assert answered == [f"/{number}" for number in range(12)]


async def test_a_finished_hosts_connection_is_closed_while_many_others_wait(serve, crawl):
    open_at_once = []
    web = serve(lambda _: open_at_once.append(web.connections) or page(), hosts=30)
    await crawl([web.url("/", host) for host in range(30)], CONCURRENT_REQUESTS=2)
    assert len(web.log) == 60 and open_at_once[20] < 15


async def test_redirects_reuse_connections_beside_hosts_that_never_connect(
    serve, crawl, black_hole, monkeypatch
):
    """Each site moves to another host, and then to another path there."""
    monkeypatch.setattr("crawlerproj.transport.client._IDLE_CONNECTIONS", 20)

    def site(seen):
        if seen.host < 30:
            return redirect(web.url(seen.path, seen.host + 30))
        return redirect("/home") if seen.path == "/" else page()

    web = serve(site, hosts=60)
    urls = [url_at(black_hole(f"127.3.0.{number}")) for number in range(1, 25)]
    urls += [web.url("/", host) for host in range(30)]
    await crawl(urls, CONCURRENT_REQUESTS=4, ROBOTSTXT_OBEY=1, DOWNLOAD_TIMEOUT=5, RETRY_TIMES=0)
    assert (len(web.log), len({id(seen.writer) for seen in web.log})) == (150, 60)


async def test_dead_and_live_hosts_leave_no_cycles_for_the_collector(serve, crawl, black_hole):
    """They would wait for a full collection, which is rare, and meanwhile fill memory."""
    web = serve(hosts=3)
    urls = [web.url("/", host) for host in range(3)]
    urls += [url_at(black_hole()), f"http://127.2.0.1:{free_port()}/", "http://gone.test/"]

    def note_garbage():
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        gc.set_debug(0)
        kept.extend(type(one) for one in gc.garbage if isinstance(one, Fetch | Exception))
        gc.garbage.clear()

    def watch(crawler):
        gc.collect()
        crawler.signals.connect(note_garbage, signals.feed_exporter_closed)

    kept = []
    gc.disable()
    try:
        run = await crawl(urls, before=watch, DOWNLOAD_TIMEOUT=2, RETRY_TIMES=1)
    finally:
        gc.enable()
    assert run.column("error") == [None] * 3 + ["timeout", "connect", "dns"]
    assert kept == []
