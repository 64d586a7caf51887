"""Lines that are read only after a stop take a shorter way, which must lose nothing."""

import sqlite3
from contextlib import closing
from functools import partial

import pytest

from crawlerproj.run.list_source import ListSource
from tests.support.crawling import deadline_after
from tests.support.web import page


@pytest.fixture
def night(crawl, tmp_path):
    return partial(crawl, JOBDIR=tmp_path / "job", RETRY_TIMES=0)


@pytest.fixture
def stopped_night(night, monkeypatch):
    """Runs a crawl whose whole list is still unread at its deadline."""
    step, stop = ListSource.step, ListSource.stop

    def stop_and_read(source):
        source.step = partial(step, source)
        stop(source)

    async def run(urls, **options):
        with monkeypatch.context() as patch:
            patch.setattr(ListSource, "step", lambda source: False)
            patch.setattr(ListSource, "stop", stop_and_read)
            return await night(urls, before=deadline_after(), **options)

    return run


async def test_every_line_gets_its_row_and_is_fetched_by_the_resume(
    serve, night, stopped_night, tmp_path
):
    web, table = serve(), tmp_path / "list.csv"
    urls = [web.url(f"/{number % 55}") for number in range(60)]
    urls += ["no url", "no url", f"<{web.url('/0')}>", web.url("/é").replace("//", "//a:secret@")]
    table.write_text("url,note\n" + "".join(f"{url},{n}\n" for n, url in enumerate(urls)), "utf-8")
    stopped = await stopped_night(table)
    assert stopped.column("error") == ["deadline"] * 60 + ["invalid_url"] * 2 + ["deadline"] * 2
    assert stopped.summary.tally.counts["unfinished", "deadline"] == 62
    resumed = await night(table)
    assert resumed.column("line", "url", "note") == stopped.column("line", "url", "note")
    assert resumed.column("outcome").count("ok") == 62
    assert len(web.paths) == 56
    assert b"secret" not in (tmp_path / "job/ledger.sqlite").read_bytes()


async def test_results_that_still_stand_are_found(serve, night, stopped_night):
    web = serve()
    urls = [web.url("/a"), web.url("/b").removeprefix("http://"), web.url("/status/404")]
    await night(urls)
    listed = [web.url("/new"), *urls, urls[0]]
    kept = await stopped_night(listed, REFETCH_AFTER="1h")
    assert kept.column("outcome")[:3] == ["unfinished", "ok", "ok"]
    resumed = await stopped_night(listed)
    assert resumed.rows == kept.rows
    answered = len({row["url"] for row in kept.rows if row["status"]})
    assert f"URLs answered before the resume: {answered}." in resumed.summary.notes


async def test_runs_without_a_check_are_counted(serve, night, stopped_night):
    web = serve()
    urls, counts = [web.url("/a"), web.url("/status/404"), web.url("/status/429")], []
    await night(urls)
    for number in range(4):
        urls.append(web.url(f"/new/{number}"))
        run = await stopped_night(urls, RESUME_MAX_AGE=0)
        counts.append(run.summary.tally.long_unchecked)
    assert counts == [0, 1, 4, 5]
    run = await night(urls, RESUME_MAX_AGE=0)
    assert run.column("change") == ["same", "same", None, *["new"] * 4]


async def test_a_shard_keeps_its_own_lines(serve, crawl, stopped_night):
    web = serve(hosts=8)
    urls = [web.url("/", host) for host in range(8)]
    stopped, whole = await stopped_night(urls, shard="1/2"), await crawl(urls, shard="1/2")
    assert stopped.column("url") == whole.column("url")
    assert 0 < len(whole.rows) < 8


@pytest.mark.parametrize("resume_max_age", [0, "1h"])
async def test_a_job_whose_runs_never_finish_forgets_what_left_the_list(
    serve, stopped_night, night, tmp_path, resume_max_age
):
    web = serve({"/": page('<a href="/child">c</a>')})
    options = {"follow": "site", "RESUME_MAX_AGE": resume_max_age}
    await night([web.url("/"), web.url("/gone")], **options)
    stored = []
    for number in range(4):  # A line that is no URL gets its result even after the stop.
        await stopped_night([web.url("/"), f"no url {number}"], **options)
        with closing(sqlite3.connect(tmp_path / "job/ledger.sqlite")) as db:
            keys = db.execute("SELECT key FROM fetches JOIN results ON fetch = id")
            stored.append({key for (key,) in keys})
    unfinished = {web.url("/"), web.url("/child")}
    assert stored[0] == {*unfinished, web.url("/gone"), "!no url 0"}
    assert stored[3] - {web.url("/gone")} == {*unfinished, "!no url 2", "!no url 3"}
    assert (web.url("/gone") in stored[3]) == bool(resume_max_age)  # It has missed only one run.


async def test_a_site_crawl_that_is_resumed_many_times_forgets_no_page(serve, night):
    web = serve({f"/{n}": page(f'<a href="/{n + 1}">next</a>') for n in range(7)} | {"/7": page()})
    options = {"follow": "site", "CONDITIONAL_REQUESTS": False}
    await night([web.url("/0")], **options)
    runs = [await night([web.url("/0")], CLOSESPIDER_ITEMCOUNT=2, **options) for _ in range(3)]
    assert not any(run.summary.is_complete for run in runs)
    last = await night([web.url("/0")], **options)
    assert last.column("change") == ["same"] * 8
    assert web.paths.count("/1") == 2
