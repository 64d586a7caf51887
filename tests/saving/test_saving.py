"""`-a save=DIR`."""

import asyncio
import gzip
import resource
import shutil
from hashlib import sha256
from random import Random

import pytest
from scrapy import signals
from scrapy.exceptions import StopDownload

from crawlerproj.model.exits import UsageError
from crawlerproj.render.locate_browser import find_browser
from tests.support.web import HTML, links, never, page, redirect, wait_until

PDF = {"Content-Type": "application/pdf"}
LARGE = Random(1).randbytes(1 << 20) * 11


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def files_in(store):
    return {str(path.relative_to(store)) for path in store.rglob("*") if path.is_file()}


def contents(run, store):
    """Each row's file, after checking that its columns describe it and that there is no other."""
    assert files_in(store) == set(filter(None, run.column("path")))
    bodies = [row["path"] and (store / row["path"]).read_bytes() for row in run.rows]
    for row, body in zip(run.rows, bodies, strict=True):
        if body is not None:
            described = row["outcome"], row["sha256"], row["bytes"], row["truncated"]
            assert described == ("ok", sha256(body).hexdigest(), len(body), False)
    return bodies


async def test_ok_rows_have_their_whole_bodies_and_no_others_have_files(serve, crawl, store):
    wall = page("<title>Just a moment...</title>", headers={"cf-mitigated": "challenge"})
    cases = {
        "/large": (page(LARGE, headers=PDF), LARGE),
        "/packed": (
            page(gzip.compress(b"%PDF"), headers=PDF | {"Content-Encoding": "gzip"}),
            b"%PDF",
        ),
        "/empty": (page(b""), b""),
        "/sloppy": (page().replace(b"\r\n", b"\r\nno colon\r\n", 1), HTML.encode()),
        "/moved": (redirect("/empty"), b""),
        "/refresh": (page('<meta http-equiv=refresh content="0; url=/packed">'), b"%PDF"),
        "/accepted": (page("mine", 403), b"mine"),
        "/gone": (page(status=404), None),
        "/wall": (wall, None),
        "/cut": (None, None),
    }

    def site(seen):
        return cases[seen.path][0] or seen.writer.write(page(LARGE[:99_999])[:-1])

    web = serve(site)
    options = {"ACCEPT_STATUS": 403, "RETRY_TIMES": 0, "DOWNLOAD_FAIL_ON_DATALOSS": 0}
    run = await crawl(map(web.url, cases), save=store, **options)
    assert contents(run, store) == [body for _, body in cases.values()]
    assert run.column("error")[-3:] == ["http", "bot_wall", "protocol"]
    assert list(run.rows[0])[-2:] == ["path", "sha256"] and not list(store.glob(".*"))


async def test_a_saved_page_is_read_and_followed(serve, crawl, store):
    web = serve({"/": links("/a", "/b.pdf"), "/a": page(), "/b.pdf": page(b"%PDF", headers=PDF)})
    run = await crawl(url=web.url(), follow="site", save=store, fields="sha256")
    assert contents(run, store)[1:] == [HTML.encode(), b"%PDF"]
    assert run.column("title")[1] == "Page" and len(web.pages) == 3


async def test_a_rendered_page_is_saved_as_rendered(serve, crawl, store):
    try:
        find_browser(None)
    except UsageError as reason:
        pytest.skip(str(reason))
    script = "<body><script src=/a.js></script>"
    web = serve({"/": page(script), "/a.js": page("document.write('caf\\xe9')")})
    run = await crawl([web.url()], render="always", save=store)
    assert "café" in contents(run, store)[0].decode("utf-8-sig")


async def test_the_timeout_bounds_silence(serve, crawl, store):
    async def site(seen):
        for piece in (page(bytes(10), headers=PDF)[:-10], *[b"\0"] * 9):
            await asyncio.sleep(0.25)
            seen.writer.write(piece)
        return b"\0" if seen.path == "/steady" else await never()

    web = serve(site)
    urls = [web.url("/steady"), web.url("/stalls")]
    run = await crawl(urls, save=store, DOWNLOAD_TIMEOUT=2, RETRY_TIMES=0)
    assert (contents(run, store), run.column("error")) == ([bytes(10), None], [None, "timeout"])


async def test_an_archive_is_saved_as_it_was_published(serve, crawl, store):
    def labelled(body, kind="application/x-tar", **headers):
        return page(body, headers={"Content-Type": kind, "Content-Encoding": "gzip", **headers})

    archive = gzip.compress(b"tar" * 999)
    named = {"Content-Disposition": 'attachment; filename="a.tgz"'}
    cases = {
        "/a.tar.gz?v=1": (labelled(archive), archive),
        "/twice.tar.gz": (labelled(gzip.compress(archive)), archive),
        "/by-type": (labelled(archive, "application/gzip"), archive),
        "/by-name": (labelled(archive, **named), archive),
        "/latest": (redirect("/a.tar.gz?v=1"), archive),
        "/a.tar": (labelled(archive), b"tar" * 999),
        "/about/a.tar.gz": (labelled(gzip.compress(HTML.encode()), "text/html"), HTML.encode()),
    }
    web = serve({path: answer for path, (answer, _) in cases.items()})
    run = await crawl(map(web.url, cases), save=store, checks="-wrong_type")
    assert contents(run, store) == [body for _, body in cases.values()]


async def test_a_live_stream_ends_at_the_timeout(serve, crawl, store):
    async def site(seen):
        kind = seen.path[1:]
        seen.writer.write(page("", headers={"Content-Type": kind, "Content-Length": None}))
        for _ in range(15 if kind == "application/pdf" else 600):
            await asyncio.sleep(0.1)
            seen.writer.write(b"" if kind == "text/event-stream" else b"more")

    web = serve(site)
    kinds = ["multipart/x-mixed-replace", "audio/mpeg", "text/event-stream", "application/pdf"]
    run = await crawl([web.url(f"/{kind}") for kind in kinds], save=store, DOWNLOAD_TIMEOUT=1)
    assert contents(run, store) == [None, None, None, b"more" * 15]
    assert run.column("error", "status", "attempts")[:3] == [("too_large", 200, 1)] * 3


async def test_an_undeclared_length_has_a_default_limit(serve, crawl, store, monkeypatch):
    def site(seen):
        if seen.path == "/packed":
            return page(gzip.compress(bytes(101)), headers={"Content-Encoding": "gzip"})
        length = 101 if seen.path == "/declared" else None
        headers = {"Content-Length": length, "Connection": "close"}
        return seen.writer.write(page(bytes(101), headers=headers))

    monkeypatch.setattr("crawlerproj.saving.drafts._DEFAULT_MAX_SIZE", 100)
    urls = list(map(serve(site).url, ["/declared", "/undeclared", "/packed"]))
    assert (await crawl(urls, save=store)).column("error") == [None, "too_large", "too_large"]
    assert (await crawl(urls, save=store, DOWNLOAD_MAXSIZE=0)).column("bytes") == [101] * 3


async def test_a_download_that_a_signal_handler_stops_is_not_saved(serve, crawl, store):
    def stop():
        raise StopDownload(fail=False)

    urls = [serve(lambda _: page(LARGE, headers=PDF)).url()]
    run = await crawl(
        urls, save=store, before=lambda c: c.signals.connect(stop, signals.bytes_received)
    )
    assert (contents(run, store), run.column("outcome")) == ([None], ["ok"])


async def test_the_users_size_limit(serve, crawl, store):
    packed = page(gzip.compress(bytes(101)), headers={"Content-Encoding": "gzip"})
    web = serve({"/fits": page(bytes(100)), "/over": page(bytes(101)), "/packed": packed})
    run = await crawl(map(web.url, web.site), save=store, DOWNLOAD_MAXSIZE=100)
    assert contents(run, store) == [bytes(100), None, None]
    assert run.column("error", "status", "attempts")[1:] == [("too_large", 200, 1)] * 2


@pytest.mark.parametrize(
    ("refetch_after", "asked"), [(0, [False, False, True]), ("1h", [False] * 2)]
)
async def test_the_next_run_keeps_files_and_fetches_those_that_have_gone(
    serve, crawl, store, tmp_path, refetch_after, asked
):
    def site(seen):
        is_fresh = "if-none-match" in seen.headers
        return page("" if is_fresh else seen.path, 304 if is_fresh else 200, {"ETag": '"1"'})

    web = serve(site)
    urls = [web.url(path) for path in ("/gone", "/damaged", "/kept")]
    options = {"save": store, "JOBDIR": str(tmp_path / "job"), "REFETCH_AFTER": refetch_after}
    paths = (await crawl(urls, **options)).column("path")
    (store / paths[0]).unlink()
    (store / paths[1]).write_text("cut")
    run = await crawl(urls, CONCURRENT_REQUESTS=1, **options)
    assert (contents(run, store), run.column("path")) == ([b"/gone", b"/damaged", b"/kept"], paths)
    assert ["if-none-match" in seen.headers for seen in web.pages[3:]] == asked


async def test_a_resumed_run_fetches_a_file_that_has_gone(serve, crawl, store, tmp_path):
    web = serve(lambda seen: never() if (seen.path, seen.attempt) == ("/c", 1) else page(seen.path))
    urls, options = [web.url(f"/{name}") for name in "abc"], {"JOBDIR": str(tmp_path / "job")}
    first = await crawl(urls, save=store, CLOSESPIDER_ITEMCOUNT=2, **options)
    (store / first.column("path")[0]).unlink()
    assert contents(await crawl(urls, save=store, **options), store) == [b"/a", b"/b", b"/c"]
    assert sorted(web.paths) == ["/a", "/a", "/b", "/c", "/c"]


def test_a_kill_and_a_full_disk_leave_no_part_of_a_file(serve, launch, forked, store, tmp_path):
    async def site(seen):
        seen.writer.write(page(LARGE, headers=PDF)[:-1])
        return await never() if seen.attempt == 1 else LARGE[-1:]

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5 << 20, 5 << 20))

    urls, options = [serve(site).url()], {"save": store, "JOBDIR": tmp_path / "job"}
    killed = launch(urls, **options)
    wait_until(lambda: store.exists() and files_in(store))
    killed.kill_group()
    assert all(name.startswith(".") for name in files_in(store))
    full = launch(urls, popen={"preexec_fn": small_disk}, **options).wait()
    assert (full.code, full.column("outcome"), files_in(store)) == (1, ["unfinished"], set())
    assert "could not be saved" in full.stderr and "Traceback" not in full.stderr
    assert contents(forked(urls, **options), store) == [LARGE]


async def test_bad_use_and_a_dry_run_touch_nothing(serve, crawl, store, job):
    web = serve()
    assert (await crawl([web.url()], save=store, DRY_RUN=1)).column("path") == [None]
    with pytest.raises(UsageError, match="path is a column of save"):
        await crawl([web.url()], save=store, job=job('path = "h1"'))
    assert not store.exists()
    store.touch()
    run = await crawl([web.url()], save=store)
    assert (run.code, "is not a folder" in run.reason, web.log) == (2, True, [])


async def test_workers_save_too_and_must_see_the_folder(serve, crawl, store):
    def hide_the_folder():
        shutil.rmtree(store)

    web = serve(lambda seen: page(str(seen.host), headers=PDF), hosts=3)
    urls = [web.url("/", host) for host in range(3)]
    assert contents(await crawl(urls, save=store, PROCESSES=2), store) == [b"0", b"1", b"2"]
    run = await crawl(
        urls,
        save=store,
        PROCESSES=2,
        before=lambda crawler: crawler.signals.connect(hide_the_folder, signals.engine_started),
    )
    assert (run.code, "not shared" in run.reason, len(web.pages)) == (2, True, 3)
