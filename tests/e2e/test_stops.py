"""Stop means now, and every line still gets its row."""

import asyncio
import os
import signal
import subprocess

import psutil
import pytest
from scrapy.exporters import CsvItemExporter

from tests.support.crawling import SCRAPY, deadline_after
from tests.support.web import page, wait_until

# Left to themselves, the crawls here would take minutes.
PATIENT = {"DOWNLOAD_TIMEOUT": 600, "RETRY_BACKOFF_BASE": 100, "RETRY_BACKOFF_MAX": 600}


def stuck_list(web):
    """One done, one in a backoff, four in flight and the rest queued."""
    return [web.url("/", 1), web.url("/status/500", 1), *(web.url(f"/hang/{i}") for i in range(9))]


def stuck_rows(error):
    return [(None, 200, 1), (error, 500, 1), *[(error, None, 1)] * 4, *[(error, None, 0)] * 5]


def client_sockets(web):
    return [c for c in psutil.Process().net_connections() if c.raddr and c.raddr.port == web.port]


async def test_the_deadline_aborts_transfers_and_backoffs_and_leaves_nothing(serve, crawl):
    web, tasks = serve(hosts=2), asyncio.all_tasks()
    stuck = deadline_after(rows=1, retries=1, when=lambda: len(web.pages) == 6)
    run = await crawl(stuck_list(web), before=stuck, FAIL_ON="any", **PATIENT)
    assert run.column("error", "status", "attempts") == stuck_rows("deadline")
    assert run.code == 4
    await asyncio.sleep(0.05)
    assert (asyncio.all_tasks() - tasks, client_sockets(web)) == (set(), [])


async def test_the_deadline_ends_a_wait_for_a_token(serve, crawl):
    web = serve()
    two_tokens = {"RATE_LIMIT": 0.001, "RATE_LIMIT_BURST": 2}  # for robots.txt and /a
    run = await crawl([web.url("/a"), web.url("/b")], before=deadline_after(rows=1), **two_tokens)
    assert run.column("error") == [None, "deadline"]


async def test_the_deadline_ends_a_pipeline_that_never_returns(serve, crawl):
    held = []

    class Stuck:
        async def process_item(self, item):
            held.append(item)
            await asyncio.Event().wait()

    stuck = deadline_after(when=lambda: held)
    run = await crawl([serve().url()], ITEM_PIPELINES={Stuck: 1}, before=stuck)
    assert (run.column("error", "status"), run.code) == ([("deadline", 200)], 4)


async def test_a_deadline_that_is_not_reached_changes_nothing(serve, crawl):
    assert (await crawl([serve().url()], CLOSESPIDER_TIMEOUT="2h")).code == 0


async def test_fail_fast(serve, crawl):
    web = serve(hosts=2)
    urls = [web.url("/hang"), web.url("/status/404", 1), web.url("/hang/2")]
    run = await crawl(urls, CLOSESPIDER_ERRORCOUNT=1, **PATIENT)
    assert (run.column("error"), run.code) == (["cancelled", "http", "cancelled"], 3)


async def test_a_retry_that_succeeds_is_no_error(serve, crawl):
    web = serve(lambda seen: page(status=500 if seen.attempt == 1 else 200))
    assert (await crawl([web.url()], CLOSESPIDER_ERRORCOUNT=1)).code == 0


@pytest.mark.parametrize("limit", ["CLOSESPIDER_PAGECOUNT", "CLOSESPIDER_ITEMCOUNT"])
async def test_count_limits(serve, crawl, limit):
    web = serve()
    urls = [web.url(f"/{i}") for i in range(3)] + [web.url(f"/hang/{i}") for i in range(5)]
    run = await crawl(urls, **{limit: 3}, **PATIENT)
    assert (run.column("error"), run.code) == ([None] * 3 + ["cancelled"] * 5, 4)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_crawl_with_its_output_complete(serve, launch, number):
    web = serve(hosts=2)
    # Host 1 gets one request at a time, so its third shows that two answers have been read.
    urls, slots = [*stuck_list(web), web.url("/hang", 1)], {web.address(1): {"concurrency": 1}}
    run = launch(urls, popen={}, DOWNLOAD_SLOTS=slots, **PATIENT)
    wait_until(lambda: len(web.pages) == 7)
    run.process.send_signal(number)
    assert run.wait(10).code == 128 + number
    assert run.column("error", "status", "attempts") == [
        *stuck_rows("cancelled"),
        ("cancelled", None, 1),
    ]
    assert number.name in run.stderr and "Traceback" not in run.stderr


class Interrupted(CsvItemExporter):
    """Gets a SIGINT while it writes a row."""

    def export_item(self, item):
        super().export_item(item)
        signal.raise_signal(signal.SIGINT)


def test_a_second_sigint_leaves_the_old_output(serve, launch, tmp_path):
    web, out = serve(), tmp_path / "old" / "out.csv"
    out.parent.mkdir()
    out.write_text("old")
    exporters = {"csv": f"{__name__}.Interrupted"}
    run = launch([web.url("/hang")], out=out, FEED_EXPORTERS=exporters, **PATIENT)
    wait_until(lambda: web.pages)
    run.process.send_signal(signal.SIGINT)
    assert (run.wait(10).code, out.read_text(), os.listdir(out.parent)) == (130, "old", ["out.csv"])


def test_a_signal_that_was_ignored_at_launch_stays_ignored(serve, launch):
    web = serve()
    run = launch([web.url("/wait/0.5")], command=["nohup", SCRAPY, "crawl", "urls"])
    wait_until(lambda: web.pages)
    run.process.send_signal(signal.SIGHUP)
    assert (run.wait().code, run.column("outcome")) == (0, ["ok"])


def test_a_silent_pipe_is_crawled_as_it_comes_and_does_not_delay_a_stop(serve, launch):
    web = serve()
    run = launch(file="-", popen={"stdin": subprocess.PIPE})
    with run.process.stdin as pipe:
        pipe.write(f"{web.url('/hang')}\n".encode())
        pipe.flush()
        wait_until(lambda: web.pages)
        run.process.terminate()
        assert (run.wait(10).code, run.column("error")) == (143, ["cancelled"])


def test_no_port_is_opened(serve, launch):
    web = serve()
    run = launch([web.url("/hang")], popen={})
    wait_until(lambda: web.pages)
    connections = psutil.Process(run.process.pid).net_connections()
    assert [connection.status for connection in connections] == ["ESTABLISHED"]
