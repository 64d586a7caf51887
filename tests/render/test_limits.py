"""Subrequests wait their turn, and the page's time stands still meanwhile."""

from itertools import pairwise

from crawlerproj.render.subrequests import PageClock
from tests.render.sites import app, site
from tests.support.web import after, most_at_once, page


def test_the_clock_stands_while_any_request_waits():
    real = 0
    clock = PageClock(lambda: real)
    real = 1
    with clock.stopped():
        real = 3
        with clock.stopped():
            real = 7
        real = 8
        assert clock.now() == 1
    real = 10
    assert clock.now() == 3


async def test_waiting_for_the_limits_costs_the_page_no_time(serve, render):
    script = "Promise.all([...'123456'].map(n => fetch('/' + n))).then(() => show('Ready'))"
    web = serve(lambda seen: app(script) if seen.path == "/" else after(0.02))
    run = await render([web.url()], CONCURRENT_REQUESTS=1, DOWNLOAD_DELAY=0.4, DOWNLOAD_TIMEOUT=2)
    assert run.column("title", "detail") == [("Ready", None)]
    assert most_at_once(web.log) == 1
    assert min(b.began - a.began for a, b in pairwise(web.log)) > 0.3


async def test_retry_after_holds_subrequests_back_and_the_row_names_what_was_refused(serve, render):
    script = """(async () => {
        for (const path of ['/logout', '/soon', '/next', '/tomorrow', '/never'])
            await fetch(path).catch(() => {});
        show('Ready')})()"""
    pages = {
        "/": app(script),
        "/soon": page(status=429, headers={"Retry-After": 1}),
        "/next": page(status=500),
        "/tomorrow": page(status=429, headers={"Retry-After": 86400}),
    }
    web = serve(site(pages))
    [row] = (await render([web.url()], exclude="logout")).rows
    assert web.paths == ["/", "/soon", "/next", "/tomorrow"]
    assert web.pages[2].began - web.pages[1].began >= 1
    assert (row["outcome"], row["title"]) == ("ok", "Ready")
    causes = "excluded (1), status 429 (2), status 500 (1), throttled (1)"
    assert row["detail"].endswith(f": {causes}.")
