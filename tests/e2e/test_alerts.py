"""What a nightly job keeps, fetches again, counts and says."""

import asyncio
import re
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from crawlerproj.engine.shutdown import Shutdown
from tests.support.crawling import SCRAPY
from tests.support.web import HTML, free_port, links, never, page, redirect


@pytest.fixture
def night(crawl, tmp_path):
    return partial(crawl, JOBDIR=tmp_path / "job", RETRY_TIMES=0)


@pytest.fixture
def table(tmp_path):
    def write(*lines):
        (tmp_path / "list.csv").write_text("\n".join(lines))
        return tmp_path / "list.csv"

    return write


@pytest.fixture
def shop(serve):
    """Every page shows `shop.text`, and answers 304 while that stays."""

    def site(seen):
        if seen.path == "/hang":
            return never()
        if seen.headers.get("if-none-match") == f'"{web.text}"':
            return b"HTTP/1.1 304 Not Modified\r\n\r\n"
        return page(f"<p>{web.text}<script>'Sold out'</script>", headers={"ETag": f'"{web.text}"'})

    web = serve(site)
    web.text = "In <b>stock</b> at 9 euros"
    return web


def stop_at(settled):
    """For `before`: stops the crawl once so many URLs have their result, in whichever session."""

    async def watch(crawler):
        while not (run := getattr(crawler.spider, "run", None)) or (
            not run.lines.count or run.seeder.resumed + run.recorder.outcomes.total() < settled
        ):
            await asyncio.sleep(0.002)
        Shutdown.of(crawler).stop("shutdown")

    return lambda crawler: asyncio.ensure_future(watch(crawler))


def mail(run):
    return "\n".join(run.summary.lines())


async def test_the_verdict_column_is_no_part_of_what_a_resume_compares(shop, night, table):
    path = table("url,verdict", f"{shop.url()},mine", "http://[,mine", f"{shop.url('/hang')},mine")
    first = await night(path, fields="etag", before=stop_at(2))
    assert first.column("verdict") == ["mine"] * 3
    assert "give the same command again within 12 h" in mail(first)
    second = await night(path, fields="verdict,etag", before=stop_at(2))
    assert second.column("verdict") == ["alive", "dead", "unknown"]
    assert list(second.rows[0])[-3:] == ["verdict", "etag", "input_verdict"]
    assert shop.paths.count("/") == 1


async def test_expected_text_stays_right_from_night_to_night(shop, night, table):
    def expecting(*texts):
        return table("url,expect_text", *(f"{shop.url()},{text}" for text in texts))

    await night([shop.url()])
    first = await night(expecting("IN STOCK", "sold out", ""))
    assert first.column("error", "change") == [
        (None, "same"),
        ("unexpected_text", "broke"),
        (None, "same"),
    ]
    second = await night(expecting("9 euros", "sold out"))
    assert second.column("error", "change") == [(None, "same"), ("unexpected_text", "same")]
    assert ["if-none-match" in seen.headers for seen in shop.pages] == [False, False, True]
    shop.text = "Sold out"
    third = await night(expecting("9 euros", "sold out"))
    assert third.column("error", "change") == [("unexpected_text", "broke"), (None, "fixed")]


async def test_a_resumed_run_fetches_again_what_it_has_no_text_of(shop, night):
    urls, errors = [shop.url(), shop.url("/hang")], []
    for options in ({}, *({"expect_text": text} for text in ("stock", "stock", "sold out"))):
        errors.append((await night(urls, before=stop_at(1), **options)).rows[0]["error"])
    assert (errors, shop.paths.count("/")) == ([None, None, None, "unexpected_text"], 3)


async def test_one_value_is_expected_of_listed_urls_alone(serve, crawl):
    web = serve({"/": links("/other"), "/other": page()})
    run = await crawl([web.url()], follow="site", expect_text="to /other", expect_url="/")
    assert run.column("outcome") == ["ok", "ok"]


async def test_a_misspelt_column_is_refused_before_any_request(shop, crawl, table):
    run = await crawl(table("url,New URL", f"{shop.url()},/new"), expect_url="New ULR")
    assert (run.code, shop.log) == (2, []) and '"New URL"' in run.reason


async def test_refetch_after_keeps_what_every_line_finds_ok(serve, night, table):
    web = serve({"/fine": page(), "/wrong": redirect("/fine"), "/gone": page(status=410)})
    lines = ["/fine,,,words", "/wrong,,/new,", "/gone,410,,", "/dead,,,", "/fine,,,"]
    path = table("url,expect_status,expect_url,expect_text", *map(web.url, lines))
    first = await night(path)
    web.log.clear()
    web.site |= {"/wrong": redirect("/new"), "/new": page()}
    second = await night(path, REFETCH_AFTER="1h")
    assert sorted(web.paths) == ["/dead", "/new", "/wrong"]
    assert second.column("change") == ["same", "fixed", "same", "same", "same"]
    assert second.rows[0]["checked_at"] == first.rows[0]["checked_at"]
    assert "younger than REFETCH_AFTER: 2." in mail(second)


async def test_what_refetch_after_does_not_keep(serve, night, tmp_path):
    web = serve({"/": links("/a"), "/a": page(), "/403": page(status=403)})
    urls = [web.url(), web.url("/403")]

    async def fetched(**options):
        web.log.clear()
        run = await night(urls, follow="site", REFETCH_AFTER="1h", **options)
        assert len(run.rows) == 3
        return sorted(web.paths), run.column("error")

    await fetched(ACCEPT_STATUS=403)
    assert await fetched(ACCEPT_STATUS=403) == ([], [None] * 3)
    assert await fetched(exclude="/a$") == (["/403"], [None, "http", "excluded"])
    assert (await fetched(fields="sha256"))[0] == ["/", "/403", "/a"]
    with closing(sqlite3.connect(tmp_path / "job" / "ledger.sqlite")) as db, db:
        db.execute("UPDATE results SET item = json_set(item, '$.checked_at', '2020-01-01T00:00Z')")
    assert (await fetched(fields="sha256"))[0] == ["/", "/403", "/a"]


async def test_a_host_accepts_statuses_of_its_own(serve, crawl):
    web = serve(hosts=2)
    urls = [web.url(f"/status/{status}", host) for host in (0, 1) for status in (401, 403)]
    slots = {web.address(0): {"accept_status": [403]}}
    run = await crawl(urls, DOWNLOAD_SLOTS=slots, ACCEPT_STATUS=401)
    assert run.column("outcome") == ["ok", "ok", "ok", "failed"]


async def test_the_mail_begins_with_what_is_new_and_names_the_linking_page(serve, night, tmp_path):
    web = serve({"/": links("/a", "/old"), "/a": page()}, hosts=2)
    urls = [web.url(), *(web.url(f"/{number}", 1) for number in range(9))]
    options = {"follow": "site", "FAIL_ON": "new", "REPORT_FILE": tmp_path / "report.html"}
    await night(urls, **options)
    del web.site["/a"]
    lines = (await night(urls, **options)).summary.lines()
    assert lines[3:10] == [
        "Verdicts: 1 alive, 11 dead, 0 unknown.",
        "Since the last run: 1 broke.",
        "2 incidents:",
        f"  {web.address()}: 404 Not Found (2 rows, dead, 1 new)",
        f"    {web.url('/a')}",
        f"      linked from {web.url()}",
        f"  {web.address(1)}: 404 Not Found (9 rows, dead)",
    ]
    assert lines[13:] == [f"Report: {tmp_path / 'report.html'}"]


async def test_a_dead_host_is_one_incident(crawl):
    port = free_port()
    urls = [f"http://127.0.0.1:{port}/{number}" for number in range(40)]
    for obeys, errors in ((1, {"connect"}), (0, {"connect", "host_down"})):
        run = await crawl(urls, RETRY_TIMES=0, OUTAGE_MAX=0, ROBOTSTXT_OBEY=obeys)
        assert set(run.column("error")) == errors
        assert "1 incident:\n  127.0.0.1: No connection (40 rows, dead)" in mail(run)


async def test_urls_that_go_unchecked_for_several_runs_are_counted(serve, night):
    web, counts = serve(hosts=2), []
    urls = [web.url("/status/429", 1), web.url("/excluded", 1)]
    urls += [web.url(f"/hang/{number}") for number in range(5)]
    options = {"before": stop_at(2), "RESUME_MAX_AGE": 0, "exclude": "excluded"}
    for _ in range(3):
        run = await night(urls, CONCURRENT_REQUESTS_PER_DOMAIN=1, **options)
        counts.append(re.findall(r"unchecked for 3 runs or more: (\d+)", mail(run)))
    assert counts == [[], [], ["6"]]


async def test_a_run_that_checked_nothing_names_the_way_out(serve, crawl, tmp_path):
    web, report = serve(robots=lambda _: page("User-agent: *\nDisallow: /")), tmp_path / "r.html"
    run = await crawl([web.url()], FAIL_ON="new", REPORT_FILE=report)
    assert run.code == 3 and "ROBOTSTXT_OBEY=0" in mail(run)
    assert "Nothing was checked" in report.read_text()
    assert "Nothing failed" not in report.read_text()


async def test_export_and_the_metrics_give_the_runs_verdicts(shop, night, table, forked, tmp_path):
    path = table("Old URL,Shows", "/a,stock", "/b,sold out", "mailto:a@b.test,")
    options = {"base": shop.url(), "expect_text": "Shows", "expect_url": "/a", "fields": "verdict"}
    run = await night(path, METRICS_FILE=tmp_path / "m.prom", **options)
    assert run.column("error") == [None, "unexpected_url", "unsupported_scheme"]
    assert 'verdicts{crawl="m",verdict="alive"} 2' in (tmp_path / "m.prom").read_text()
    assert forked(command=[SCRAPY, "export", str(tmp_path / "job")]).rows == run.rows


async def test_missing_anchors_count_once_they_have_lasted(serve, night):
    def api(*names):
        return page("".join(f"<h2 id={name}>On {name}</h2>" for name in names) + HTML)

    web, seen = serve({"/": links("/api#linked")}), []
    options = {"checks": "missing_anchor", "FAIL_ON": "new", "FAIL_AFTER": 2}
    for names in (["linked", "listed"], ["listed"], ["listed"], [], [], [], ["listed"]):
        web.site["/api"] = api(*names)
        run = await night([web.url(), web.url("/api#listed"), web.url("/api")], **options)
        seen.append((run.code, *run.column("error", "change")[1]))
        assert run.rows[2]["outcome"] == "ok"
    assert seen == [
        (0, None, "new"),
        (0, None, "same"),
        (3, None, "same"),
        (0, "missing_anchor", "broke"),
        (3, "missing_anchor", "same"),
        (0, "missing_anchor", "same"),
        (0, None, "fixed"),
    ]
    assert f"{web.url('/api#linked')}\n      linked from {web.url()}" in mail(run)
    web.log.clear()
    web.site["/api"] = api("linked")
    run = await night(
        [web.url()], REFETCH_AFTER="1h", follow="site", **options | {"FAIL_ON": "any"}
    )
    assert (run.code, web.paths) == (0, ["/api"])


def story(title, words="The committee agreed to repair the harbour wall before winter. "):
    return f"<title>{title}</title><nav><a href=/{title}>More</a></nav><p>{words * 20}"


async def test_pages_that_are_replaced_or_barred_alert_once(serve, night, tmp_path):
    def site(seen):
        body = pages[seen.path]
        if body is None:
            return page(status=500)
        etag = {"ETag": f'"{len(body)}"'}
        is_same = seen.headers.get("if-none-match") == etag["ETag"]
        return page("", 304, etag) if is_same else page(body, headers=etag)

    good = {f"/{name}": story(name) for name in ("taken", "blank", "expired", "barred", "news")}
    pages, rules, casino = dict(good), "", story("Slots", "Claim your welcome bonus today. ")
    web = serve(site, robots=lambda _: page(rules))
    urls, report = list(map(web.url, good)), tmp_path / "report.html"
    options = {"FAIL_ON": "new", "REPORT_FILE": report, "CONFIRM_AFTER": 0}
    await night(urls, **options)
    pages["/expired"] = None
    await night(urls, **options)  # The others answer 304, and must keep their fingerprints.
    pages |= {"/taken": casino, "/blank": "", "/expired": casino}
    pages["/news"], rules = story("news", "Readers queued. "), "User-agent: *\nDisallow: /barred"
    run = await night(urls, **options)
    assert (run.code, run.column("change")) == (3, ["replaced"] * 3 + [None, "same"])
    assert [url in mail(run) for url in urls] == [True] * 4 + [False]
    assert "Since the last run: 3 replaced." in mail(run) and "The page is blank." in mail(run)
    assert "<b>3</b> replaced" in report.read_text() and 'id="barred"' in report.read_text()
    assert (await night(urls, **options)).code == 0
    pages, rules = good, ""
    run = await night(urls, **options)
    assert (run.code, run.column("change")) == (0, ["fixed"] * 3 + ["same"] * 2)


async def test_content_is_watched_and_a_stopped_run_passes_its_alerts_on(serve, night, job):
    def offer(price, ending="red"):
        return page(f"<b>{price}</b><i>{'A fine lamp. ' * 50}It is {ending}.</i><u>{price}</u>")

    web = serve({"/lamp": offer("19.90"), "/bulb": offer("5"), "/gone": page(), "/slow": page()})
    urls, columns = list(map(web.url, web.site)), ['price = "b::text"', 'about = "i::text"']
    options = {"FAIL_ON": "changed", "RESUME_MAX_AGE": 0, "CONFIRM_AFTER": 0}
    await night(urls, job=job(*columns), **options)
    web.site |= {"/lamp": offer("24.90", "blue"), "/gone": page(status=404)}
    web.site["/slow"] = never()
    stopped = await night(urls, job=job(*columns), before=stop_at(3), **options)
    assert (stopped.code, stopped.column("change")) == (4, ["changed", "same", "broke", None])
    web.site["/slow"] = page()
    run = await night(urls, job=job(*columns), **options)
    assert (run.code, run.column("change")) == (3, ["same"] * 4)
    assert 'price: "19.90" -> "24.90"' in mail(run) and "(1 row, dead, new)" in mail(run)
    assert re.search(r'about: "….{0,60}It is red\." -> "….{0,60}It is blue\."', mail(run))
    redefined = job('price = "i::text"', 'added = "u::text"')
    assert (await night(urls, job=redefined, **options)).code == 0


async def test_rows_to_mend_and_their_replacements(serve, night, crawl, forked, tmp_path):
    web = serve({"/new": page(), "/old": redirect("/new", 301), "/away": redirect("/old")})
    web.site["/dies"] = page()
    urls = [web.url(path) for path in ("/new", "/old#part", "/away", "/dies", "/never")]
    first = await night(urls, rows="ok", CONFIRM_AFTER=0)
    assert first.column("url") == urls[:4] and first.summary.tally.rows == 5
    del web.site["/dies"]
    run = await night(urls, fields="replacement", CONFIRM_AFTER=0)
    archive, date = "https://web.archive.org/web", re.sub(r"\D", "", first.rows[3]["checked_at"])
    assert run.column("replacement") == [
        *(None, web.url("/new#part"), None),
        *(f"{archive}/{date}/{urls[3]}", f"{archive}/{urls[4]}"),
    ]
    export = [SCRAPY, "export", str(tmp_path / "job")]
    assert forked(command=export, rows="changed").rows == [run.rows[3]]
    streamed = forked(urls, "-O", "-:jsonl", rows="failed")
    assert streamed.column("url") == urls[3:] and streamed.stdout.count("\n") == 2
    refused = await crawl(urls, rows="changed")
    assert refused.code == 2 and "JOBDIR" in refused.reason
