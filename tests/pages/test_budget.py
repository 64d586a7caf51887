"""No page holds up the crawl, and one that was not read whole says so."""

import asyncio
import signal

import pytest

from crawlerproj.config.arguments import Arguments
from crawlerproj.config.extract import parse_extract
from crawlerproj.pages import extraction, links, outline
from crawlerproj.pages.content import Parts, parse_unless_deep
from crawlerproj.pages.reader import PageReader
from tests.pages.support import content, response
from tests.support.crawling import deadline_after
from tests.support.processes import descendants, is_gone
from tests.support.web import after, page, wait_until

ENDLESS = "<font size=2>text</b><br>" * 160_000  # about a minute of parsing
HEADING = parse_extract({"name": "h1::text"}, "")


def workers(parent=None):
    return descendants(parent, "crawlerproj.pages.worker")


async def test_a_page_over_its_budget_says_so_and_keeps_what_was_read(serve, crawl):
    bad = page("<title>Old</title><a href=/first></a>" + ENDLESS)
    web = serve({"/": bad, "/first": page()})
    run = await crawl([web.url()], follow="site", PARSE_TIMEOUT=1)
    over = "It was not read to its end: parsing took over 1 s (PARSE_TIMEOUT)."
    assert run.column("outcome", "title", "detail") == [("ok", "Old", over), ("ok", "Page", None)]
    assert workers() == []


async def test_other_urls_and_the_deadline_do_not_wait_for_a_page(serve, crawl):
    web = serve(lambda seen: page(ENDLESS) if seen.path == "/" else after(0.2))
    parsing = deadline_after(rows=1, when=workers)
    run = await crawl([web.url(), web.url("/later")], follow="site", before=parsing)
    assert run.column("status", "error") == [(200, "deadline"), (200, None)]
    assert workers() == []


def test_a_busy_worker_dies_with_the_crawler(serve, launch):
    run = launch([serve({"/": page(ENDLESS)}).url()], follow="site", PARSE_TIMEOUT=600)
    wait_until(lambda: workers(run.process.pid))
    (worker,) = workers(run.process.pid)
    wait_until(lambda: worker.io_counters().read_chars > len(ENDLESS))
    run.process.kill()
    wait_until(lambda: is_gone(worker), 10)


async def test_waiting_pages_hold_the_fetching_back_and_a_dead_worker_costs_one_page():
    reader = PageReader(Arguments(), {"PARSE_TIMEOUT": 600, "PROCESSES": 1000})
    heavy, wanted = (
        response("<title>Old</title>" + ENDLESS),
        Parts(links=True, extract=HEADING),
    )
    tasks = [asyncio.create_task(reader.parse(heavy, wanted)) for _ in range(7)]
    async with asyncio.timeout(30):
        while len(workers()) < 2:
            await asyncio.sleep(0.01)
    assert reader.is_full() and len(workers()) == 2
    workers()[0].send_signal(signal.SIGKILL)
    (done,), waiting = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    assert done.result().shortfalls == ["It was not read: its parser was ended by signal 9."]
    assert (done.result().title, done.result().columns) == ("Old", {"name": None})
    for task in waiting:
        task.cancel()
    await asyncio.wait(waiting)
    assert not reader.is_full() and workers() == []


async def test_small_pages_need_no_process(serve, crawl, job, monkeypatch):
    monkeypatch.setattr("subprocess.Popen", None)
    run = await crawl([serve().url()], follow="site", assets=1, job=job('name = "title::text"'))
    assert run.column("outcome", "name") == [("ok", "Page")]


async def test_a_page_that_was_cut_short_is_read_again_on_the_next_run(serve, crawl, job, tmp_path):
    web = serve({"/": page("{", headers={"Content-Type": "application/json", "ETag": '"1"'})})
    for _ in range(2):
        run = await crawl([web.url()], job=job('a = { jmespath = "a" }'), JOBDIR=tmp_path / "job")
    assert run.column("detail") == ["Its JSON is malformed, and was not read."]
    assert "if-none-match" not in web.log[-1].headers


@pytest.mark.parametrize(
    ("body", "kind", "said"),
    [
        ("<div>\n" * 2100 + "<h1>Total</h1>", "text/html", "nested too deeply at line 2047"),
        ("<a>" * 2100 + "<h1>Total</h1>", "text/xml", "nested too deeply"),
        ("<a/>\n<h1>Total</h1>", "text/xml", "malformed at line 2"),
        ("[" * 100_000, "application/json", "JSON is nested too deeply"),
    ],
    ids=range(4),
)
def test_a_parser_that_stops_early_says_so(body, kind, said):
    extract = HEADING | parse_extract({"other": {"jmespath": "h1"}}, "")
    read = content(body, kind, extract=extract)
    assert read.columns["name"] is None
    assert len(read.shortfalls) == 1 and said in read.shortfalls[0]


def test_untidy_html_is_read_whole():
    read = content("</b><p a=1 a=2>&#0;" * 200 + "<div>" * 1500 + "<h1>Total", extract=HEADING)
    assert (read.columns, read.shortfalls) == ({"name": "Total"}, [])


def test_too_many_references(monkeypatch):
    monkeypatch.setattr(outline, "MOST_REFERENCES", 2)
    assert not content("<a href=a></a><a href=b></a><img src=c>", links=True).shortfalls
    read = content("<a href=a></a><a href=b></a><a href=c>", links=True)
    assert len(read.links) == 2 and "references were read" in read.shortfalls[0]


def test_what_is_read_cannot_be_far_larger_than_its_page(monkeypatch):
    monkeypatch.setattr(links, "_MOST_CHARACTERS", 150)
    monkeypatch.setattr(extraction, "_MOST_CHARACTERS", 1)
    body = f"<base href=/{'a' * 100}/>" + "".join(f"<a href={n}>x</a>" for n in range(9))
    read = content(
        body, links=True, extract=parse_extract({"a": {"css": "a::text", "all": True}}, "")
    )
    assert (len(read.links), read.columns) == (2, {"a": ["x", "x"]})
    assert read.shortfalls == [
        "Only the first 2 values of a were kept.",
        "Only its first 2 references were read.",
    ]


def test_selectors_on_a_small_but_deep_page_need_a_budget():
    wanted = Parts(extract=HEADING)
    assert parse_unless_deep(response("<div>" * 30 + "<h1>a"), wanted).columns == {"name": "a"}
    assert parse_unless_deep(response("<div>" * 60 + "<h1>a"), wanted) is None


@pytest.mark.parametrize("tags", [100, 3000])
async def test_the_fetching_does_not_run_ahead_of_a_count_limit(serve, crawl, tags):
    web = serve(lambda _: page("<br>" * tags))
    urls = [web.url(f"/{number}") for number in range(100)]
    run = await crawl(urls, fields="h1", CLOSESPIDER_PAGECOUNT=20)
    assert run.column("outcome").count("ok") >= 20 and len(web.pages) <= 28


async def test_a_burst_of_small_pages_lets_the_loop_turn(monkeypatch):
    monkeypatch.setattr("crawlerproj.pages.reader._SLICE", 0)
    reader = PageReader(Arguments(), {"PARSE_TIMEOUT": 1, "PROCESSES": 1})
    parses = (reader.parse(response(f"<h1>{n}"), Parts(outline=True)) for n in range(5))
    burst = asyncio.gather(*parses)
    await asyncio.sleep(0)
    assert reader.is_full() and reader.pages == 4
    assert [read.h1 for read in await burst] == list("01234") and not reader.is_full()
