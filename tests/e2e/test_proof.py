"""A failure counts only if it holds while all else is well. test_worlds.py has the rule itself."""

import json
import signal
import time
from collections import Counter

import pytest

from tests.support.web import never, page, redirect, wait_until

SITES = 60
PORTAL = page("<title>Guest network</title>" + "Please sign in. " * 20)


class Troubled:
    """Every tenth site is a 404. From the 20th request on, `trouble` answers for them all."""

    def __init__(self, serve, trouble, seconds):
        self._trouble, self.seconds = trouble, seconds
        self.web = serve(self._answer, hosts=SITES + 1, robots=self._answer)
        self.urls = [self.web.url("/", host) for host in range(SITES)]
        self.verdicts = ["dead" if host % 10 == 9 else "alive" for host in range(SITES)]

    def _answer(self, seen):
        log = self.web.log
        if seen.host == SITES:
            return PORTAL
        if len(log) > 20 and time.monotonic() < log[20].began + self.seconds:
            return self._trouble(self.web)
        return page(status=404) if seen.host % 10 == 9 or seen.path != "/" else page()


def to_portal(web):
    return redirect(web.url("/", SITES))


@pytest.mark.parametrize(
    ("trouble", "options"),
    [(to_portal, {}), (lambda _: page(status=410), {"PROCESSES": 2})],
    ids=["portal", "410 in two processes"],
)
async def test_a_passing_trouble_changes_no_verdict(serve, crawl, trouble, options):
    sites = Troubled(serve, trouble, 2)
    run = await crawl(sites.urls, fields="verdict", RATE_LIMIT=60, **options)
    assert run.column("verdict") == sites.verdicts
    assert set(run.column("redirects", "attempts")) == {(0, 1)}
    assert run.crawler.stats.get_value("second_look/refetched") > 5


def test_a_stream_gets_each_row_once_and_only_when_it_is_settled(serve, launch):
    sites = Troubled(serve, lambda _: page(status=404), 2)
    run = launch(sites.urls, "-o", "-:jsonl", out=None, fields="verdict", RATE_LIMIT=60)
    rows = list(map(json.loads, run.wait().stdout.splitlines()))
    assert [row["verdict"] for row in sorted(rows, key=lambda row: row["line"])] == sites.verdicts


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_rows_in_doubt_at_a_stop_are_fetched_again_on_resuming(serve, launch, tmp_path, stop):
    sites = Troubled(serve, lambda _: page(status=404), 600)
    options = {"fields": "verdict", "JOBDIR": tmp_path / "job", "RATE_LIMIT": 60}
    run = launch(sites.urls, **options)
    wait_until(lambda: "has stopped working" in run.stderr)
    run.process.send_signal(stop)
    run.wait()
    if stop == signal.SIGTERM:
        assert Counter(run.column("verdict"))["dead"] <= 1 < Counter(run.column("verdict"))["alive"]
    sites.seconds = 0
    assert launch(sites.urls, **options).wait().column("verdict") == sites.verdicts


async def test_a_night_behind_a_portal_changes_nothing(serve, crawl, tmp_path):
    sites, changes = Troubled(serve, to_portal, 0), []
    options = {"JOBDIR": tmp_path / "job", "OUTAGE_MAX": 1, "RESUME_MAX_AGE": 0.001}
    for is_behind_portal in (False, True, False):
        sites.seconds = 600 * is_behind_portal
        changes.append(set((await crawl(sites.urls, **options)).column("change")))
    assert changes == [{"new"}, {None}, {"same"}]


async def test_a_firms_domains_that_all_lead_to_its_site_are_alive(serve, crawl):
    web = serve(lambda seen: redirect(web.url("/", 0)) if seen.host else page(), hosts=20)
    run = await crawl([web.url("/", host) for host in range(1, 20)], fields="verdict")
    assert (run.code, set(run.column("verdict"))) == (0, {"alive"})


async def test_a_new_failure_is_asked_again_before_it_counts_as_broke(serve, crawl, tmp_path):
    def site(seen):
        is_gone = seen.attempt == 2 or (seen.attempt > 2 and seen.path == "/0")
        return page(status=404) if is_gone else page()

    web = serve(site)
    urls, options = [web.url(f"/{n}") for n in range(4)], {"JOBDIR": tmp_path / "job"}
    await crawl(urls, **options)
    run = await crawl(urls, CONFIRM_AFTER=1, **options)
    assert run.column("change") == ["broke", "same", "same", "same"]
    first, second = (seen.began for seen in web.pages[4:] if seen.path == "/0")
    assert second - first >= 1


async def test_what_we_could_not_see_is_unknown(serve, crawl, names, tmp_path):
    site = {"/": page(), "/app": redirect("zoommtg://join?id=1")}
    web = serve(site, hosts=2, robots=lambda seen: never() if seen.host else page(status=404))
    names["filtered.test"] = "0.0.0.0"
    urls = [web.url(), web.url("/app"), web.url("/", 1), f"http://filtered.test:{web.port}/", ""]
    table = tmp_path / "list.csv"
    table.write_text("name,url\n" + "".join(f"x,{url}\n" for url in urls))
    run = await crawl(table, fields="verdict", DOWNLOAD_TIMEOUT=1, RETRY_TIMES=0)
    assert run.column("verdict") == ["alive"] + ["unknown"] * 4
    assert "robots.txt" in run.rows[2]["detail"]


async def test_a_dead_hosts_detail_does_not_blame_robots_txt(serve, crawl):
    web = serve()
    web.close()
    [row] = (
        await crawl(
            [
                web.url(),
            ],
            fields="verdict",
        )
    ).rows
    assert row["verdict"] == "dead" and "robots" not in row["detail"]


async def test_a_robots_txt_that_a_redirect_led_to_is_not_fetched_again(serve, crawl):
    def moved(answer):
        return lambda seen: answer if seen.host else redirect(web.url(seen.path, 1))

    web = serve(moved(page()), hosts=2, robots=moved(page("User-agent: *\nDisallow: /private")))
    run = await crawl([web.url(), web.url("/private")])
    assert run.column("outcome") == ["ok", "skipped"]
    assert [seen.path for seen in web.log if seen.host] == ["/robots.txt", "/"]


@pytest.mark.parametrize(
    ("wait", "stop", "options"),
    [(6, signal.SIGKILL, {}), (8, signal.SIGTERM, {"PROCESSES": 2}), (3600, signal.SIGTERM, {})],
)
def test_a_resumed_run_keeps_a_retry_after(serve, launch, tmp_path, wait, stop, options):
    def site(seen):
        if seen.host:
            return page() if seen.attempt > 1 else never()
        return page() if web.on(0)[1:] else page(status=429, headers={"Retry-After": wait})

    web = serve(site, hosts=2)
    urls = [web.url("/"), web.url("/", 1)]
    options = options | {"JOBDIR": tmp_path / "job"}
    run = launch(urls, **options)
    wait_until(lambda: len(web.pages) == 2)
    time.sleep(1)
    run.process.send_signal(stop)
    run.wait()
    errors = launch([*urls, web.url("/new")], **options).wait().column("error")
    first, *later = web.on(0)
    assert errors == (["throttled", None, "throttled"] if wait > 300 else [None] * 3)
    assert all(seen.began >= first.began + wait for seen in later)
