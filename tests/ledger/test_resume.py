"""JOBDIR: the same command finishes the job, whatever stopped it."""

import os
import sqlite3
import subprocess
import time
from contextlib import closing
from random import Random

import pytest

from crawlerproj.ledger.store import Ledger
from tests.support.crawling import SCRAPY, deadline_after, read_rows
from tests.support.web import after, links, never, page, wait_until


@pytest.fixture
def job(tmp_path):
    return tmp_path / "job"


@pytest.fixture
def web(serve):
    """Paths under /late hang until `web.is_awake` is set."""
    web = serve(lambda seen: page() if web.is_awake or "late" not in seen.path else never())
    web.is_awake = False
    return web


async def stop_half_way(web, crawl, job, **options):
    urls = [web.url("/a"), web.url("/late"), web.url("/b")]
    half_way = deadline_after(rows=2, when=lambda: "/late" in web.paths)
    assert (await crawl(urls, JOBDIR=job, before=half_way, **options)).code == 4
    web.is_awake = True
    web.log.clear()
    return urls


async def test_a_resumed_run_fetches_only_what_is_missing_from_an_edited_list(web, crawl, job):
    await stop_half_way(web, crawl, job)
    edited = [web.url("/new"), web.url("/late"), web.url("/a")]
    run = await crawl(edited, JOBDIR=job)
    assert run.column("line", "url", "outcome") == [(n + 1, edited[n], "ok") for n in range(3)]
    assert (sorted(web.paths), run.code) == (["/late", "/new"], 0)


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.jsonl"])
async def test_adding_to_a_feed_across_a_resume_gives_each_line_once(web, crawl, job, name):
    path = job.parent / name
    feed = {"out": None, "FEEDS": {str(path): {}}}
    await crawl([web.url("/yesterday")], **feed)
    urls = await stop_half_way(web, crawl, job, **feed)
    await crawl(urls, JOBDIR=job, **feed)
    rows = [(row["url"], row["outcome"]) for row in read_rows(path)]
    assert rows == [(url, "ok") for url in [web.url("/yesterday"), *urls]]


async def test_an_old_run_starts_afresh_with_what_it_missed(web, crawl, job):
    urls = await stop_half_way(web, crawl, job)
    await crawl(urls, JOBDIR=job, RESUME_MAX_AGE=0, CONCURRENT_REQUESTS=1)
    assert web.paths == ["/late", "/a", "/b"]


async def test_asking_for_more_columns_starts_afresh(web, crawl, job):
    urls = await stop_half_way(web, crawl, job)
    assert (await crawl(urls, JOBDIR=job, fields="ip")).column("ip") == [web.address()] * 3


async def test_a_list_that_cannot_be_read_costs_no_progress(web, crawl, job):
    urls = await stop_half_way(web, crawl, job)
    assert (await crawl(job / "missing.txt", JOBDIR=job)).code == 2
    await crawl(urls, JOBDIR=job)
    assert web.paths == ["/late"]


def test_a_resumed_run_whose_pipe_stays_silent_keeps_its_rows(web, launch, job):
    options = {"file": "-", "JOBDIR": job, "popen": {"stdin": subprocess.PIPE}}
    for lines in (f"{web.url('/a')}\n{web.url('/late')}\n", ""):
        run = launch(CLOSESPIDER_TIMEOUT=3, **options)
        with run.process.stdin as pipe:
            pipe.write(lines.encode())
            pipe.flush()
            assert run.wait().column("error") == [None, "deadline"]


def test_kills_at_random_moments_lose_nothing(serve, launch, job, tmp_path):
    web, random = serve(hosts=4), Random(7)
    urls = [web.url(f"/{i % 2000}", i % 4) for i in range(12_000)]
    out, scratch = tmp_path / "out" / "rows.csv", tmp_path / "scratch"
    scratch.mkdir()
    options = {"out": out, "JOBDIR": job, "popen": {"env": os.environ | {"TMPDIR": str(scratch)}}}
    moments = [
        lambda: (job / "ledger.sqlite-wal").exists(),  # reading the list
        lambda: len(web.pages) > 500,
        lambda: len(web.pages) > 1200,
        lambda: len(web.pages) >= 2000 and any(p.stat().st_size for p in out.parent.iterdir()),
    ]
    for has_come in moments:
        run = launch(urls, **options)
        wait_until(has_come)
        time.sleep(random.uniform(0, 0.05))
        run.kill_group()
    run = launch(urls, **options).wait()
    assert run.column("url", "outcome") == [(url, "ok") for url in urls]
    assert len(web.pages) - 2000 < 800
    assert (os.listdir(out.parent), os.listdir(scratch)) == (["rows.csv"], [])


def test_a_full_disk_is_exit_1_and_can_be_resumed(serve, launch, forked, job):
    web = serve(hosts=4)
    urls = [web.url(f"/{i}", i % 4) for i in range(3000)]
    cramped = ["sh", "-c", 'ulimit -f 1600; exec "$@"', "-", SCRAPY, "crawl", "urls"]
    run = launch(urls, command=cramped, JOBDIR=job).wait()
    assert (run.code, run.out.exists()) == (1, False)
    assert "disk full?" in run.stderr and "Traceback" not in run.stderr
    assert 0 < len(web.pages) < 3000
    assert forked(urls, JOBDIR=job).column("outcome") == ["ok"] * 3000
    assert len(web.pages) < 3500


async def test_a_commit_that_fails_leaves_no_page_without_its_links(serve, crawl, job, monkeypatch):
    def site(seen):
        number = int(seen.path[1:])
        return links(*(f"/{n}" for n in (2 * number, 2 * number + 1) if n < 300))

    def commit_until_full(ledger):
        if len(web.pages) < 60:
            return commit(ledger)
        ledger.db.execute("ROLLBACK")  # as SQLite does
        raise sqlite3.OperationalError("database or disk is full")

    web, commit = serve(lambda seen: after(0.005, site(seen))), Ledger.commit
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "commit", commit_until_full)
        assert (await crawl([web.url("/1")], follow="site", JOBDIR=job)).code == 1
    assert len((await crawl([web.url("/1")], follow="site", JOBDIR=job)).rows) == 299


def from_the_future(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (from_the_future, "newer format 99"),
        (lambda path: path.write_bytes(b"not a database" * 99), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
    ],
    ids=["newer", "overwritten", "cut short"],
)
async def test_a_ledger_that_cannot_be_used_is_left_untouched(web, crawl, job, spoil, message):
    await crawl([web.url()], JOBDIR=job)
    spoil(ledger := job / "ledger.sqlite")
    before = ledger.read_bytes()
    run = await crawl([web.url()], JOBDIR=job)
    assert (run.code, ledger.read_bytes(), len(web.pages)) == (2, before, 1)
    assert message in run.reason


def test_export_reads_a_job_that_is_running_or_was_killed(web, launch, forked, job):
    run = launch([web.url("/a"), web.url("/late")], JOBDIR=job)
    wait_until(lambda: len(web.pages) == 2)
    export = [SCRAPY, "export", job]
    wait_until(lambda: forked(command=export).column("outcome") == ["ok", "unfinished"])
    run.kill_group()
    exported = forked(command=export, out="out.csv")
    assert (exported.code, exported.column("outcome")) == (0, ["ok", "unfinished"])
    assert len(web.pages) == 2
    assert forked(command=[SCRAPY, "export", job.parent]).code == 2
