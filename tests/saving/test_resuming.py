"""A download that breaks goes on with Range, and never joins bytes that do not belong together."""

import gzip
import os
import re
import time
from random import Random

import pytest

from crawlerproj.saving import partial
from tests.saving.test_saving import contents, files_in
from tests.support.web import never, page, redirect, wait_until

OLD, NEW = (Random(seed).randbytes(100_000) for seed in (1, 2))
PAGE = b"<title>Long</title>" + b"<p>Words to read. " * 5000 + b"<b>End</b>"
ARCHIVE = gzip.compress(OLD)
LARGE = Random(3).randbytes(1 << 20) * 6
MONDAY, TUESDAY = "Mon, 05 Jan 2026 10:00:00 GMT", "Tue, 06 Jan 2026 10:00:00 GMT"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def ranged(seen, body, headers=None, checks=True, back=0, most=None):
    """Returns the answer of a server with ranges. It may start `back` bytes before the range."""
    headers = {"Content-Type": "application/zip", "ETag": '"1"', **(headers or {})}
    asked = re.fullmatch(r"bytes=(\d+)-", seen.headers.get("range", ""))
    validator = headers["ETag"] or headers.get("Last-Modified")
    if not asked or (checks and seen.headers["if-range"] != validator):
        return page(body, headers=headers)
    start = int(asked[1]) - back
    if not (part := body[start:][:most]):
        return page("", 416)
    span = f"bytes {start}-{start + len(part) - 1}/{len(body)}"
    return page(part, 206, headers | {"Content-Range": span, "Content-Type": None})


def cut(seen, answer, size=30_000):
    """Sends the head and `size` bytes of the body, and hangs up if there is more."""
    end = answer.index(b"\r\n\r\n") + 4 + size
    return answer if len(answer) <= end else seen.writer.write(answer[:end])


def cut_once(seen, answer):
    return cut(seen, answer) if seen.attempt == 1 else answer


def version(seen):
    return (OLD, {"ETag": '"1"'}) if seen.attempt < 3 else (NEW, {"ETag": '"2"'})


def packed_on_the_fly(seen):
    if "gzip" not in seen.headers["accept-encoding"]:
        return ranged(seen, OLD)
    return ranged(seen, gzip.compress(OLD), {"Content-Encoding": "gzip"})


def packed_later(seen):
    """Under one ETag, the second answer is a range of the compressed body."""
    packed = seen.attempt == 2
    return ranged(seen, ARCHIVE, {"Content-Encoding": "gzip"}) if packed else ranged(seen, OLD)


async def test_a_file_comes_over_a_link_that_breaks_with_no_retry_spent(serve, crawl, store, job):
    dated = {"ETag": None, "Last-Modified": MONDAY, "Date": TUESDAY}
    cases = {
        "/plain": (lambda seen: ranged(seen, OLD), OLD),
        "/dated": (lambda seen: ranged(seen, OLD, dated), OLD),
        "/page": (lambda seen: ranged(seen, PAGE, {"Content-Type": "text/html"}), PAGE),
        "/moved": (lambda seen: redirect("/plain-2"), OLD),
        "/overlaps": (lambda seen: ranged(seen, OLD, back=100), OLD),
        "/in-parts": (lambda seen: ranged(seen, OLD, most=20_000), OLD),
        "/replaced": (lambda seen: ranged(seen, *version(seen)), NEW),
        "/ignores-if-range": (lambda seen: ranged(seen, *version(seen), checks=False), NEW),
        "/shrinks": (lambda seen: ranged(seen, OLD if seen.attempt < 3 else b"small"), b"small"),
        "/grows": (lambda seen: ranged(seen, OLD if seen.attempt < 3 else NEW + OLD), NEW + OLD),
        "/packed-later": (packed_later, OLD),
        "/a.tar.gz": (lambda seen: ranged(seen, ARCHIVE, {"Content-Encoding": "gzip"}), ARCHIVE),
    }
    web = serve(lambda seen: cut(seen, cases[seen.path.removesuffix("-2")][0](seen)))
    options = {"job": job('last = "b::text"'), "RETRY_TIMES": 0}
    run = await crawl(map(web.url, cases), save=store, **options)
    assert contents(run, store) == [body for _, body in cases.values()]
    assert set(run.column("status", "attempts")) == {(200, 1)} and not list(store.glob(".*"))
    assert run.column("title", "last", "content_type")[2] == ("Long", "End", "text/html")
    ranges = [seen.headers.get("range") for seen in web.pages if seen.path == "/plain"]
    assert ranges == [None, "bytes=30000-", "bytes=60000-", "bytes=90000-"]


async def test_what_cannot_be_resumed_is_fetched_whole_within_the_retries(serve, crawl, store):
    def first_old(seen, headers):
        return cut_once(seen, ranged(seen, OLD if seen.attempt == 1 else NEW, headers))

    cases = {
        "/weak": (lambda seen: first_old(seen, {"ETag": 'W/"1"'}), NEW),
        "/too-young": (
            lambda seen: first_old(seen, {"ETag": None, "Last-Modified": MONDAY, "Date": MONDAY}),
            NEW,
        ),
        "/packed": (lambda seen: cut(seen, packed_on_the_fly(seen)), OLD),
        "/no-ranges": (lambda seen: cut_once(seen, page(OLD, headers={"ETag": '"1"'})), OLD),
        "/gap": (lambda seen: cut_once(seen, ranged(seen, OLD, back=-5)), OLD),
    }
    web = serve(lambda seen: cases[seen.path][0](seen))
    run = await crawl(map(web.url, cases), save=store, RETRY_TIMES=1)
    assert contents(run, store) == [body for _, body in cases.values()]


@pytest.mark.parametrize(
    ("site", "options", "requests"),
    [
        (lambda seen: cut(seen, page(OLD, headers={"ETag": '"1"'})), {}, 4),  # It ignores Range.
        (lambda seen: cut(seen, ranged(seen, OLD, {"ETag": f'"{seen.attempt}"'})), {}, 6),
        (lambda seen: cut(seen, ranged(seen, OLD), size=1), {}, 3),
        (lambda seen: cut(seen, ranged(seen, OLD)), {"RETRY_ENABLED": 0}, 1),
    ],
)
async def test_a_download_that_gets_nowhere_ends(serve, crawl, store, site, options, requests):
    web = serve(site)
    run = await crawl([web.url()], save=store, RETRY_TIMES=2, **options)
    assert (run.column("error", "status"), len(web.pages)) == ([("protocol", 200)], requests)
    assert not files_in(store)


def test_the_next_run_goes_on_after_a_kill_and_after_a_stop(serve, launch, forked, store):
    async def site(seen):
        answer = ranged(seen, LARGE)
        if seen.attempt > 2:
            return answer
        cut(seen, answer, 2 << 20)
        return await never()

    def kept():
        return sum(path.stat().st_size for path in store.glob(".*/*.part"))

    web = serve(site)
    killed = launch([web.url()], save=store)
    wait_until(lambda: kept() > 1_500_000)
    killed.kill_group()
    sizes = [kept()]
    stopped = launch([web.url()], save=store)
    wait_until(lambda: kept() > 3_500_000)
    stopped.process.terminate()
    assert stopped.wait().column("outcome") == ["unfinished"]
    sizes.append(kept())
    assert all(name.startswith(".") for name in files_in(store))
    assert contents(forked([web.url()], save=store, PROCESSES=2), store) == [LARGE]
    assert [seen.headers["range"] for seen in web.pages[1:]] == [f"bytes={n}-" for n in sizes]


def test_a_partial_file_has_one_user_and_is_kept_for_a_week(tmp_path):
    for name, days in (("young", 6), ("old", 8), ("busy", 8)):
        file = partial.PartialFile.open(tmp_path, name, create=True)
        file.record.version = partial.Version('"1"', None, {})
        file.save_record()
        file.path.write_bytes(LARGE[: partial.WORTH_KEEPING])
        os.utime(file.path, (0, time.time() - days * 86400))
        if name != "busy":
            file.close()
    assert partial.PartialFile.open(tmp_path, "busy", create=True) is None
    partial.sweep(tmp_path)
    file.close()
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["busy", "busy", "young", "young"]
