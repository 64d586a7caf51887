"""`crawl` and `acrawl`. Each call starts a process, so a test checks several things."""

import asyncio
import itertools
import re
import subprocess
import sys
import threading
import time
from collections import namedtuple
from datetime import date, timedelta
from decimal import Decimal

import pytest

import crawlerproj
from crawlerproj import CrawlError, UsageError
from tests.support.crawling import QUICK, ROOT, read_rows
from tests.support.processes import descendants, is_gone
from tests.support.web import wait_until


def crawlers(parent=None):
    return descendants(parent, "crawlerproj.api.child")


class Noisy:
    def process_item(self, item):
        print("not a row")
        item["heard"] = True
        return item


def test_every_item_gets_one_row_and_failures_raise_nothing(serve, tmp_path):
    web = serve()
    items = ["url", "", "# note", "a b\nc d", None, web.url(), {"id": 7, "url": web.url()}]
    items += [{"note": "x"}, namedtuple("Page", "id url")(9, web.url())]
    settings = QUICK | {
        "FAIL_ON": "any",
        "ITEM_PIPELINES": {Noisy: 1},
        "FEEDS": {tmp_path / "out.csv": {}},
    }
    rows = sorted(
        crawlerproj.crawl(items, fields=["ip"], settings=settings), key=lambda r: r["line"]
    )
    assert [row["line"] for row in rows] == list(range(1, 10))
    assert [row["error"] for row in rows] == [*["invalid_url"] * 5, None, None, "invalid_url", None]
    assert (rows[6]["id"], rows[6]["ip"], rows[6]["heard"]) == (7, web.address(), True)
    assert len(read_rows(tmp_path / "out.csv")) == 9 and not crawlers()
    assert rows[8]["id"] == 9


@pytest.mark.parametrize("in_memory", [100, 1])
def test_values_come_back_as_they_went_in_beside_extracted_ones(serve, monkeypatch, in_memory):
    monkeypatch.setattr("crawlerproj.api.process._ITEMS_IN_MEMORY", in_memory)
    web = serve()
    given = {"id": 7, "price": Decimal("1.50"), "day": date(2026, 1, 2), "none": None, "no": ""}
    given |= {"tags": {(1, 2): {b"x"}}, "login": "http://ann:secret@a.test/"}
    lock = threading.Lock()  # It cannot be pickled.
    items = [{"url": web.url(), **given}, {"url": "a b", "status": lock, "id": "007"}, {"url": 1}]
    extract = {"words": {"xpath": "count(//p)", "type": "float"}, "price": "title::text"}
    rows = sorted(crawlerproj.crawl(items, extract=extract), key=lambda row: row["line"])
    given["input_price"] = given.pop("price")
    assert repr({name: rows[0][name] for name in given}) == repr(given)
    assert repr((rows[0]["words"], rows[0]["price"])) == "(1.0, 'Page')"
    assert (rows[1]["input_status"], rows[1]["id"], rows[1]["day"]) == (lock, "007", None)


def test_an_endless_generator_is_held_back_and_leaving_stops_the_crawl(serve):
    web, taken, secret = serve(), [time.monotonic()], "s3cret-token"

    def endless():
        for number in itertools.count():
            taken.append(time.monotonic())
            yield web.url(f"/{number}")

    settings = QUICK | {"QUEUE_SIZE": 20, "USER_AGENT": secret}
    for _ in crawlerproj.crawl(endless(), settings=settings):
        wait_until(lambda: time.monotonic() - max(taken[-1], web.log[-1].began) > 1)
        (child,) = crawlers()
        assert secret not in str([child.cmdline(), child.environ()])
        break
    assert len(taken) < 3000 and not child.is_running()


def test_rows_do_not_wait_for_a_slow_generator_whose_error_comes_last(serve, tmp_path):
    web, has_row, rows, out = serve(), threading.Event(), [], tmp_path / "out.csv"
    out.write_text("old")

    def slow():
        yield {"Link": web.url()}
        assert has_row.wait(20)
        yield {"Link": "/wait/0.1"}
        raise OSError("the database has gone")

    settings = QUICK | {"FEEDS": {out: {"overwrite": True}}}
    with pytest.raises(OSError, match="the database has gone"):
        for row in crawlerproj.crawl(slow(), base=web.url(), settings=settings):
            rows.append(row["status"])
            has_row.set()
    assert (rows, out.read_text()) == ([200, 200], "old")


async def test_a_run_that_stops_early_raises_after_its_last_row(serve):
    web, rows = serve(), []

    async def endless():
        while True:
            yield (1, web.url("/hang"))  # as a cursor gives

    settings = QUICK | {"CLOSESPIDER_TIMEOUT": timedelta(seconds=2), "QUEUE_SIZE": 10}
    with pytest.raises(CrawlError, match="deadline"):
        async for row in crawlerproj.acrawl(endless(), settings=settings):
            rows.append((row["line"], row["error"]))
    assert sorted(rows) == [(line, "deadline") for line in range(1, len(rows) + 1)]
    assert 0 < len(rows) < 2500


async def test_leaving_an_async_loop_stops_the_crawl_at_once(serve, tmp_path):
    web, path = serve(), tmp_path / "urls.txt"
    path.write_text(f"{web.url()}\n{web.url('/hang')}\n")
    async for row in crawlerproj.acrawl(path, settings=QUICK):
        assert row["status"] == 200
        break
    wait_until(lambda: not crawlers())  # with the event loop blocked
    await asyncio.sleep(0.05)


def test_bad_use_is_raised_and_takes_nothing_from_a_generator():
    urls = iter(["http://127.0.0.1:1/"])
    with pytest.raises(UsageError, match="follow must be"):
        next(crawlerproj.crawl(urls, follow="sideways"))
    assert list(urls) == ["http://127.0.0.1:1/"]


def test_an_empty_iterable_gives_no_rows():
    assert list(crawlerproj.crawl([])) == []


@pytest.mark.parametrize(
    "urls, keywords, message",
    [
        ("http://127.0.0.1/", {}, r"pass \[url\]"),
        (type("Frame", (list,), {"columns": ["url"]})(), {}, "is a table"),
        (None, {}, "Say what to crawl"),
        ([], {"sitemap": "http://127.0.0.1/"}, "not both"),
        ([], {"RATE_LIMIT": 1}, "is a setting"),
        ([], {"settings": {"X": lambda: 1}}, "cannot go to the crawler"),
    ],
)
def test_a_wrong_call_is_refused_at_once(urls, keywords, message):
    with pytest.raises(UsageError, match=message):
        crawlerproj.crawl(urls, **keywords)


def test_a_killed_caller_leaves_nothing_running(serve):
    web = serve()
    program = f"import crawlerproj; list(crawlerproj.crawl([{web.url('/hang')!r}]))"
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT) as caller:
        wait_until(lambda: web.pages)
        (child,) = crawlers(caller.pid)
        caller.kill()
    wait_until(lambda: is_gone(child))


def test_the_import_is_light():
    program = (
        "import sys, crawlerproj; assert not {'scrapy', 'asyncio'} & set(sys.modules);"
        "crawlerproj.crawl; assert 'scrapy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


async def test_an_error_reaches_the_user_of_a_scrapy_runner(crawl, tmp_path):
    missing = await crawl(tmp_path / "missing.txt")
    assert type(missing.error) is UsageError and "missing.txt" in str(missing.error)
    full = await crawl(["a b"], out=None, FEEDS={"/dev/full": {"format": "csv"}})
    assert type(full.error) is CrawlError and "No space left" in str(full.error)
    assert (await crawl(["a b"])).error is None


def test_the_examples_of_the_docs(serve, tmp_path):
    web, page = serve(), (ROOT / "docs/recipes/python.md").read_text()
    (tmp_path / "urls.txt").write_text(web.url())
    printed = [
        subprocess.check_output(
            [sys.executable, "-c", code.replace("https://example.org", web.url(""))],
            cwd=tmp_path,
            text=True,
        )
        for code in re.findall(r"```python\n(.*?)```", page, re.S)
    ]
    assert sorted(printed[0].splitlines()) == [f"{n} 200 Page None" for n in (1, 2, 3)]
    assert read_rows(tmp_path / "rows.csv")[0]["status"] == "200"
