"""Night after night in one JOBDIR: comparison, conditional requests, the lock and metrics."""

from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.web import HTML, never, page, redirect, wait_until


@pytest.fixture
def night(crawl, tmp_path):
    return partial(crawl, JOBDIR=tmp_path / "job", RETRY_TIMES=0, FAIL_ON="new")


async def test_each_url_is_compared_with_its_last_result(serve, night):
    fine, gone = page(), page(status=404)
    nights = {
        "/same": (fine, fine),
        "/broke": (fine, gone),
        "/fixed": (gone, fine),
        "/still": (gone, gone),
        "/retitled": (fine, page(HTML.replace("Page", "Other"))),
        "/moved": (fine, redirect("/same")),
    }
    web = serve({path: answers[0] for path, answers in nights.items()})
    first = await night(map(web.url, nights))
    web.site = {path: answers[1] for path, answers in nights.items()} | {"/new": fine}
    second = await night(map(web.url, web.site))
    assert set(first.column("change")) == {"new"}
    assert second.column("change", "previous_status") == [
        ("same", 200),
        ("broke", 200),
        ("fixed", 404),
        ("same", 404),
        ("changed", 200),
        ("changed", 200),
        ("new", None),
    ]
    broke, still = second.rows[1]["checked_at"], first.rows[3]["checked_at"]
    assert second.column("failing_since") == [None, broke, None, still, None, None, None]
    assert (second.code, (await night(map(web.url, web.site))).code) == (3, 0)


@pytest.mark.parametrize(
    ("answer", "options", "code"),
    [
        (lambda _: page(status=429), {}, 0),
        (lambda _: never(), {"CLOSESPIDER_TIMEOUT": 1, "RESUME_MAX_AGE": 0}, 4),
        (lambda _: page(), {"exclude": "."}, 3),
    ],
    ids=["throttled", "unfinished", "skipped"],
)
async def test_a_night_without_an_answer_changes_nothing(serve, night, answer, options, code):
    web = serve()
    await night([web.url()])
    web.site = answer
    between = await night([web.url()], **options)
    web.site = lambda _: page(status=404)
    assert (between.column("change"), between.code) == ([None], code)
    last = await night([web.url()], RESUME_MAX_AGE=0)
    assert last.column("change", "previous_status") == [("broke", 200)]


async def test_a_change_follows_the_lines_expectation(serve, night, tmp_path):
    web = serve({"/old": redirect("/new", 301), "/new": page()})
    path = tmp_path / "map.csv"
    path.write_text(f"url,expect_status\n{web.url('/old')},301\n{web.url('/old')},302\n")
    await night(path)
    web.site["/old"] = redirect("/new", 302)
    run = await night(path)
    assert run.column("error", "change") == [("unexpected_status", "broke"), (None, "fixed")]
    assert run.rows[0]["detail"] == "Expected status 301, got 302."


async def test_expectations_of_lines_that_fall_back_or_lead_to_a_barred_page(
    serve, crawl, tmp_path
):
    web = serve({"/old": redirect("/new", 301), "/new": page(), "/in": redirect("/logout", 301)})
    path, bare = tmp_path / "map.csv", web.url("").removeprefix("http://")
    lines = [f"{bare}/old,301,new", f"{bare}/in,302,", f"{bare}/in,301,/elsewhere"]
    path.write_text("\n".join(["url,expect_status,expect_url", *lines]))
    run = await crawl(path, exclude="logout")
    assert run.column("error") == [None, "unexpected_status", "excluded"]


async def test_a_sitemap_that_breaks_again_is_a_new_failure(serve, night):
    web, codes = serve(), []
    for status in (404, 200, 404, 404, 404, 200):
        web.site = {"/map": page(web.url("/gone"), status)}
        codes.append((await night(sitemap=web.url("/map"))).code)
    assert codes == [3, 3, 3, 0, 0, 0]


async def test_metrics_tell_of_a_run_that_could_not_begin(night, tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "ledger.sqlite").write_text("damaged")
    await night(["http://127.0.0.1/"], METRICS_FILE=tmp_path / "a.prom")
    assert 'exit_code{crawl="a"} 2' in (tmp_path / "a.prom").read_text()


@pytest.fixture
def versioned(serve):
    def site(seen):
        if seen.path == "/moved":
            return redirect("/b")
        is_known = seen.headers.get("if-none-match") == '"v1"'
        answer = page(HTML * 30, headers={"ETag": '"v1"'})
        answer = b"HTTP/1.1 304 Not Modified\r\n\r\n" if is_known else answer
        web.sent.append(len(answer))
        return answer

    web = serve(site)
    web.sent = []
    return web


def lasting(rows):
    passing = ("elapsed_ms", "checked_at", "change", "previous_status")
    return [{name: row[name] for name in row if name not in passing} for row in rows]


async def test_a_304_saves_the_body_and_gives_the_same_row(versioned, night):
    class Shouter:
        def process_item(self, item):
            return item | {"title": item["title"] + "!"}

    urls = [versioned.url("/a"), versioned.url("/moved")]
    options = {"fields": "sha256,etag,header:content-length", "ITEM_PIPELINES": {Shouter: 1}}
    first, *later = [await night(urls, **options) for _ in range(3)]
    assert [lasting(run.rows) for run in later] == [lasting(first.rows)] * 2
    assert sum(versioned.sent[2:]) < sum(versioned.sent[:2]) / 10


@pytest.mark.parametrize("options", [{"CONDITIONAL_REQUESTS": 0}, {"fields": "sha256"}])
async def test_when_no_conditional_request_is_made(versioned, night, options):
    await night([versioned.url()])
    await night([versioned.url()], **options)
    assert versioned.sent[0] == versioned.sent[1]


async def test_the_state_does_not_grow_though_the_list_changes(serve, night, tmp_path):
    web, sizes = serve(), []
    for number in range(6):
        await night([web.url(f"/{number}/{i}/{'x' * 500}") for i in range(60)])
        sizes.append(sum(path.stat().st_size for path in (tmp_path / "job").iterdir()))
    assert sizes[-1] <= 1.1 * sizes[2]


def test_an_overlapping_run_is_turned_away_and_a_killed_one_leaves_no_lock(
    serve, launch, forked, tmp_path
):
    web, job = serve(), tmp_path / "job"
    holder = launch([web.url("/hang")], JOBDIR=job)
    wait_until(lambda: web.pages)
    second = forked([web.url()], JOBDIR=job)
    assert (second.code, second.out.exists()) == (75, False)
    assert f"process {holder.process.pid}" in second.stderr
    holder.kill_group()
    assert forked([web.url()], JOBDIR=job).code == 0


async def test_metrics_keep_the_time_of_the_last_complete_run(serve, crawl, tmp_path):
    def read():
        families = text_string_to_metric_families(path.read_text())
        samples = [sample for family in families for sample in family.samples]
        return {
            (s.name.removeprefix("crawlerproj_"), s.labels.get("error")): s.value for s in samples
        }

    web, path = serve(), tmp_path / "nightly.prom"
    await crawl([web.url(), web.url("/status/404")], METRICS_FILE=path)
    first = read()
    await crawl([web.url("/hang")], METRICS_FILE=path, CLOSESPIDER_TIMEOUT=1)
    second, complete = read(), ("last_complete_run_timestamp_seconds", None)
    assert (first["rows", ""], first["rows", "http"], first["exit_code", None]) == (1, 1, 0)
    assert (second["rows", "http"], second["rows", "deadline"], second["exit_code", None]) == (
        0,
        1,
        4,
    )
    assert second[complete] == first[complete] > 0
    assert web.address() not in path.read_text()
