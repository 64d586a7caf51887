"""Feeds: in order, atomic, valid when added to, and streamed."""

import csv
import gzip
import json
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from xml.etree import ElementTree

import pytest

from crawlerproj.ledger.sqlite import connect, connect_to_read
from crawlerproj.outputs.storage import AtomicStorage
from tests.support.crawling import SCRAPY, read_rows
from tests.support.web import page, wait_until


def feed(path, **options):
    return {"out": None, "FEEDS": {str(path): options}}


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.jsonl"])
async def test_adding_leaves_a_valid_file(serve, crawl, tmp_path, name):
    web, path = serve(), tmp_path / name
    for url in ("/a", "/b", "/c"):
        await crawl([web.url(url)], **feed(path))
    assert [row["url"] for row in read_rows(path)] == [web.url(url) for url in ("/a", "/b", "/c")]


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.jsonl"])
async def test_adding_to_a_gzip_file_leaves_a_valid_one(serve, crawl, tmp_path, name):
    web, plain, packed = serve(), tmp_path / name, tmp_path / f"{name}.gz"
    await crawl([web.url("/a")], **feed(plain))
    packed.write_bytes(gzip.compress(plain.read_bytes().rstrip()))
    resumed = {"JOBDIR": tmp_path / "job", "fields": "ip", **feed(packed)}
    urls = [web.url("/b"), web.url("/wait/0.1")]
    assert (await crawl(urls, CLOSESPIDER_ITEMCOUNT=1, **resumed)).code == 4
    assert (await crawl(urls, **resumed)).code == 0
    plain.write_bytes(gzip.decompress(packed.read_bytes()))
    rows = [(row["url"], row["outcome"]) for row in read_rows(plain)]
    assert rows == [(url, "ok") for url in (web.url("/a"), *urls)]


@pytest.mark.parametrize("name", ["out.jsonl.gz", "out.xlsx", "out.parquet", "out.xml.gz"])
async def test_what_cannot_be_added_to_is_refused_before_any_request(serve, crawl, tmp_path, name):
    web, old = serve(), gzip.compress(b"{}\n")[:-3]
    (tmp_path / name).write_bytes(old)
    run = await crawl([web.url()], **feed(tmp_path / name))
    assert (run.code, web.log, (tmp_path / name).read_bytes()) == (2, [], old)
    assert "use -O" in run.reason


async def test_batches_of_a_longer_run_do_not_survive(crawl, tmp_path):
    folder = tmp_path / "parts"
    parts = feed(folder / "%(batch_id)02d.csv.gz", batch_item_count=1, overwrite=True)
    await crawl(["a b"] * 4, **parts)
    (folder / "2024.csv.gz").touch()
    await crawl(["a b"] * 2, **parts)
    assert sorted(os.listdir(folder)) == ["01.csv.gz", "02.csv.gz", "2024.csv.gz"]


async def test_the_older_feed_uri_works(crawl, tmp_path):
    await crawl(["a b"], out=None, FEED_URI=tmp_path / "out", FEED_FORMAT="json")
    await crawl(["a b"], out=None, FEED_URI=tmp_path / "out.csv")
    assert json.loads((tmp_path / "out").read_text())[0]["url"] == "a b"
    assert read_rows(tmp_path / "out.csv")[0]["url"] == "a b"


async def test_a_terminal_named_as_a_file_gets_escapes(crawl):
    screen, terminal = os.openpty()
    await crawl(["a \x1b[2J b"], **feed(f"/dev/fd/{terminal}", format="csv", fields=["url"]))
    os.close(terminal)
    shown = b""
    while not shown.endswith(b"b\r\n"):
        shown += os.read(screen, 1000)
    os.close(screen)
    assert shown == b"url\r\na \\u001b[2J b\r\n"


async def test_adding_other_columns_to_a_csv_widens_it(serve, crawl, tmp_path):
    web, path = serve(), tmp_path / "out.csv"
    await crawl([web.url()], **feed(path))
    await crawl([web.url()], fields="ip", **feed(path))
    assert [(row["title"], row["ip"]) for row in read_rows(path)] == [
        ("Page", ""),
        ("Page", web.address()),
    ]


async def test_text_stays_text_in_a_spreadsheet(serve, crawl):
    web = serve(lambda _: page("<title>=cmd|' /C calc'!A0</title>"))
    run = await crawl([web.url(), "@SUM(1)", "+49 30 1234"], out="out.csv")
    assert run.column("url")[1:] == ["'@SUM(1)", "'+49 30 1234"]
    assert run.column("title", "error")[0] == ("'=cmd|' /C calc'!A0", "")


async def test_half_a_surrogate_pair_costs_no_feed(serve, crawl, tmp_path):
    path = tmp_path / "list.jsonl"
    path.write_text(json.dumps({"url": serve().url(), "\ud800": "\udc00 😀 \\ud800"}))
    assert (await crawl(path)).column("?") == ["\ufffd 😀 \\ud800"]


async def test_scrapys_feed_options_work(serve, crawl, tmp_path):
    web = serve()
    feeds = {
        f"{tmp_path}/%(name)s-%(batch_id)d.csv": {"batch_item_count": 2, "fields": {"url": "Link"}},
        f"file://{tmp_path}/new/out.xml": {"format": "xml"},
        f"{tmp_path}/out.gz": {
            "format": "jsonlines",
            "postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"],
        },
    }
    urls = [web.url(f"/{i}") for i in range(3)]
    await crawl(urls, out=None, FEEDS=feeds, FEED_EXPORT_FIELDS="status,url")
    assert read_rows(tmp_path / "urls-2.csv") == [{"Link": urls[2]}]
    assert [url.text for url in ElementTree.parse(tmp_path / "new/out.xml").iter("url")] == urls
    first = gzip.decompress((tmp_path / "out.gz").read_bytes()).splitlines()[0]
    assert list(json.loads(first).items()) == [("status", 200), ("url", urls[0])]


async def test_xml_is_well_formed_whatever_the_list_holds(crawl, tmp_path):
    path = tmp_path / "list.csv"
    path.write_text("url,2nd note\nhttp://127.0.0.1/,a\x07b\n")
    run = await crawl(path, out="out.xml", DRY_RUN=1)
    assert ElementTree.parse(run.out).findtext("item/_2nd_note") == "a\ufffdb"


async def test_a_stream_keeps_an_input_column_that_a_pipeline_also_sets(
    serve, crawl, tmp_path, capfd
):
    class Owner:
        def process_item(self, item):
            return item | {"owner": "pipeline"}

    path = tmp_path / "list.csv"
    path.write_text(f"url,owner\nN/A,ann\n{serve().url('/wait/0.2')},bob\n")
    await crawl(path, ITEM_PIPELINES={Owner: 1}, **feed("stdout:", format="csv"))
    rows = csv.DictReader(capfd.readouterr().out.splitlines())
    assert [row["owner"] for row in rows] == ["ann", "bob"]


async def test_a_feed_that_fails_stays_as_it_was_and_the_others_are_written(serve, crawl, tmp_path):
    web = serve(lambda _: page("<title>☃</title>"))
    folder = tmp_path / "feeds"
    folder.mkdir()
    (folder / "old.csv").write_text("old")
    narrow = {"overwrite": True, "encoding": "ascii", "item_export_kwargs": {"errors": "strict"}}
    feeds = {str(folder / "old.csv"): narrow, str(folder / "new.json"): {}}
    run = await crawl([web.url()], out=None, FEEDS=feeds)
    assert (run.code, (folder / "old.csv").read_text()) == (1, "old")
    assert sorted(os.listdir(folder)) == ["new.json", "old.csv"] and "old.csv" in run.reason


async def test_a_full_disk_is_exit_1(serve, crawl):
    run = await crawl([serve().url()], **feed("/dev/full", format="csv", overwrite=True))
    assert run.code == 1 and "No space left" in run.reason


def test_rows_stream_as_they_finish(serve, launch):
    web = serve()
    urls = [web.url("/hang"), web.url("/a"), web.url("/a#again")]
    run = launch(urls, "-o", "-:csv", out=None)
    wait_until(lambda: run.stdout.count("\n") == 3)
    run.process.terminate()
    rows = list(csv.DictReader(run.wait().stdout.splitlines()))
    assert [(row["line"], row["error"]) for row in rows] == [
        ("2", ""),
        ("3", ""),
        ("1", "cancelled"),
    ]


def test_a_slow_reader_holds_the_crawl_back_and_a_closed_pipe_stops_it(serve, launch):
    web = serve()
    urls = [web.url(f"/{i}") for i in range(5000)]
    run = launch(urls, "-o", "-:jsonl", out=None, QUEUE_SIZE=50, popen={"stdout": subprocess.PIPE})
    wait_until(lambda: web.pages)
    wait_until(lambda: time.monotonic() - web.log[-1].began > 1)
    assert len(web.log) < 1500
    run.process.stdout.close()
    assert run.wait(10).code == 1 and len(web.log) < 1500
    assert "closed by its reader" in run.stderr and "Traceback" not in run.stderr


@pytest.mark.parametrize("left", [(), ("-wal",), ("-wal", "-shm")])
def test_a_ledger_is_read_without_making_a_file_beside_it(tmp_path, left):
    live, copy = tmp_path / "live", tmp_path / "copy"
    with closing(connect(str(live))) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 7")
        if not left:
            db.execute("PRAGMA wal_checkpoint")
        for suffix in ("", *left):
            shutil.copy(f"{live}{suffix}", f"{copy}{suffix}")
    before = os.listdir(tmp_path)
    with closing(connect_to_read(copy, is_frozen=True)) as db:
        assert db.execute("SELECT * FROM t").fetchall() == [(7,)]
        assert os.listdir(tmp_path) == before


async def test_export_writes_every_format(serve, crawl, forked, tmp_path):
    await crawl([serve().url()], JOBDIR=tmp_path / "job")
    paths = [tmp_path / name for name in ("a.csv.gz", "a.xlsx", "a.parquet")]
    flags = [word for path in paths for word in ("-O", path)]
    run = forked(None, tmp_path / "job", *flags, out=None, command=[SCRAPY, "export"])
    assert run.code == 0, run.stderr
    for path in paths:
        assert (await crawl(path, DRY_RUN=1)).column("input_status") == ["200"]


def test_runs_that_add_to_the_same_new_file_all_keep_their_rows(tmp_path):
    path, writers = tmp_path / "out.jsonl", 8
    # Each writer pauses just before its rename, so without a lock all would find no file.
    pause, together = partial(time.sleep, 0.02), threading.Barrier(writers)

    def add(number):
        storage = AtomicStorage(path, {"format": "jsonl", "item_export_kwargs": {}}, {}, pause)
        file = storage.open(None)
        file.write(b"%d\n" % number)
        together.wait()
        storage.store(file)

    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(add, range(writers)))
    assert (sorted(read_rows(path)), os.listdir(tmp_path)) == (list(range(writers)), [path.name])


async def test_an_empty_file_can_be_added_to_in_any_format(crawl, tmp_path):
    (path := tmp_path / "out.xlsx").touch()
    run = await crawl(["a b"], FAIL_ON="never", **feed(path))
    assert (run.code, path.read_bytes()[:2]) == (0, b"PK")
