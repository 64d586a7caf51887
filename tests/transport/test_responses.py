"""Odd answers get the verdict that a browser's user would agree with."""

import asyncio
import gzip
import zlib
from hashlib import sha256
from random import Random

import brotli
import pytest

from crawlerproj.transport.decoding import zstd
from tests.support.web import HTML, page, redirect

BODY = HTML.encode()
GZIPPED = gzip.compress(BODY)
OK = (None, 200, "Page")


def raw(head, body=BODY):
    return head + b"\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n" % len(body) + body


def encoded(name, body):
    return page(body, headers={"Content-Encoding": name})


def then_close(data):
    def answer(seen):
        seen.writer.write(data)

    return answer


CHUNKED = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nTransfer-Encoding: chunked\r\n\r\n"
CASES = {
    "no reason phrase": (raw(b"HTTP/1.1 200"), OK),
    "bare line feeds": (raw(b"HTTP/1.1 200 OK").replace(b"\r\n", b"\n"), OK),
    "early hints": (b"HTTP/1.1 103 Early\r\nContent-Type: a/b\r\n\r\n" + page(), OK),
    "continue": (b"HTTP/1.1 100 Continue\r\n\r\n" + page(), OK),
    "huge header": (page(headers={"Content-Security-Policy": "x" * 90_000}), OK),
    "many headers": (raw(b"HTTP/1.1 200 OK" + b"\r\nSet-Cookie: a=b" * 900), OK),
    "ill-named header": (raw(b"HTTP/1.1 200 OK\r\nBad Name\xff : x"), OK),
    "header without colon": (raw(b"HTTP/1.1 200 OK\r\nno colon"), OK),
    "folded header": (raw(b"HTTP/1.1 200 OK\r\nX-A: one\r\n two"), OK),
    "repeated length": (raw(b"HTTP/1.1 200 OK\r\nContent-Length: %d" % len(BODY)), OK),
    "no length": (then_close(b"HTTP/1.0 200 OK\r\n\r\n" + BODY), OK),
    "chunked": (CHUNKED + b"%x\r\n%b\r\n0\r\nX-Trailer: 1\r\n\r\n" % (len(BODY), BODY), OK),
    "only a trailer": (CHUNKED + b"0\r\nX-Trailer: 1\r\n\r\n", (None, 200, None)),
    "no content": (b"HTTP/1.1 204 No Content\r\n\r\n", (None, 204, None)),
    "unknown status": (page(status=799), ("http", 799, "Page")),
    "unasked 304": (b"HTTP/1.1 304 Not Modified\r\n\r\n", ("http", 304, None)),
    "gzip": (encoded("gzip", GZIPPED), OK),
    "padded gzip": (encoded("gzip", GZIPPED + b"\0\0\0"), OK),
    "deflate": (encoded("deflate", zlib.compress(BODY)), OK),
    "raw deflate": (encoded("deflate", zlib.compress(BODY, wbits=-15)), OK),
    "brotli": (encoded("br", brotli.compress(BODY)), OK),
    "zstd": (encoded("zstd", zstd.compress(BODY)), OK),
    "two layers": (encoded("gzip, br", brotli.compress(GZIPPED)), OK),
    "a charset as encoding": (encoded("UTF-8", BODY), OK),
    "empty gzip": (encoded("gzip", b""), (None, 200, None)),
    "false gzip": (encoded("gzip", BODY), ("protocol", 200, None)),
    "cut gzip": (encoded("gzip", GZIPPED[:40]), ("protocol", 200, None)),
    "cut body": (then_close(page()[:-50]), ("protocol", 200, None)),
    "cut chunks": (then_close(CHUNKED + b"ff\r\nabc"), ("protocol", 200, None)),
    "cut error page": (then_close(page(status=404)[:-50]), ("http", 404, "Page")),
    "cut head": (then_close(b"HTTP/1.1 200 OK\r\nServer: x\r\n"), ("protocol", 200, None)),
    "silence": (None, ("protocol", None, None)),
    "not HTTP": (then_close(b"SSH-2.0-OpenSSH\r\n"), ("protocol", None, None)),
    "no location": (page("", 301), ("bad_redirect", 301, None)),
    "bad location": (redirect("http://[x"), ("bad_redirect", 302, None)),
    "file location": (redirect("file:///no/such/file"), ("bad_redirect", 302, None)),
}


async def test_odd_responses(serve, crawl):
    answers = [answer for answer, _ in CASES.values()]

    def site(seen):
        return answer(seen) if callable(answer := answers[seen.host]) else answer

    web = serve(site, hosts=len(CASES))
    run = await crawl([web.url("/", host) for host in range(len(CASES))], RETRY_TIMES=0)
    verdicts = dict(zip(CASES, run.column("error", "status", "title"), strict=True))
    assert verdicts == {name: verdict for name, (_, verdict) in CASES.items()}


async def test_any_bytes_as_a_response_end_in_a_row(serve, crawl):
    random = Random(4)
    samples = [answer for answer, _ in CASES.values() if isinstance(answer, bytes)]
    samples = [sample for sample in samples if len(sample) < 2000]
    samples += [page("<meta charset=utf-7><base href=//[><a href='?\xe9'><title>&#x110000;\xe9")]
    samples += [redirect("/0", **{"Set-Cookie": "a=b", "Retry-After": "0", "Link": "</>; rel=a"})]

    def mangle():
        data = bytearray(random.choice(samples))
        for _ in range(random.randrange(1, 5)):
            place = random.randrange(len(data) + 1) // random.choice([1, 4])
            data[place : place + random.randrange(4)] = random.randbytes(random.randrange(4))
        return bytes(data)

    answers = [mangle() for _ in range(1500)]
    web = serve(
        lambda seen: seen.writer.write(answers[zlib.crc32(seen.path.encode()) % 1500]), hosts=100
    )
    run = await crawl(
        [web.url(f"/{i}", i % 100) for i in range(1500)],
        fields="canonical,noindex,description,body,etag,header:link",
        anchors=1,
        assets=1,
        exclude=rf"^(?!http://127\.1\.0\.\d+:{web.port}/)",
        RETRY_TIMES=0,
        RETRY_AFTER_MAX=0,
    )
    assert run.reason is None
    errors = [row["error"] for row in run.rows if row["line"]]
    assert len(errors) == 1500 and {None, "protocol"} <= set(errors) and "internal" not in errors


async def stream(seen, piece, pause):
    seen.writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<title>Page</title>")
    while True:
        seen.writer.write(piece)
        await seen.writer.drain()
        await asyncio.sleep(pause)


async def test_endless_bodies_and_bombs_are_cut(serve, crawl):
    bomb = b"<title>Page</title>" + bytes(30 << 20)
    answers = {
        "/gzip": encoded("gzip", gzip.compress(bomb, 1)),
        "/br": encoded("br", brotli.compress(bomb, quality=1)),
        "/zstd": encoded("zstd", zstd.compress(bomb)),
    }
    web = serve(lambda seen: answers.get(seen.path) or stream(seen, bytes(50_000), 0))
    urls = map(web.url, [*answers, "/endless"])
    run = await crawl(urls, DOWNLOAD_MAXSIZE=1 << 20, fields="sha256")
    columns = run.column("outcome", "bytes", "truncated", "title", "sha256")
    assert columns == [("ok", 1 << 20, True, "Page", None)] * 4


async def test_bodies_that_overflow_to_disk_come_back_whole(serve, crawl):
    bodies = [Random(seed).randbytes(5_000_000 + seed) for seed in range(12)]

    async def site(seen):
        answer = page(bodies[seen.host], headers={"Content-Type": "application/zip"})
        seen.writer.write(answer[:-1])
        await asyncio.sleep(0.5)  # so that all are open at once
        return answer[-1:]

    web = serve(site, hosts=12)
    run = await crawl([web.url("/", host) for host in range(12)], fields="sha256")
    assert run.column("sha256") == [sha256(body).hexdigest() for body in bodies]


async def test_a_slow_drip_times_out_and_keeps_its_status(serve, crawl):
    web = serve(lambda seen: stream(seen, b".", 0.05))
    run = await crawl([web.url()], DOWNLOAD_TIMEOUT=2, RETRY_TIMES=0)
    assert run.column("error", "status") == [("timeout", 200)]


async def test_a_stale_connection_costs_no_attempt(serve, crawl):
    used = set()
    web = serve(lambda seen: None if seen.writer in used else used.add(seen.writer) or page())
    run = await crawl([web.url(f"/{i}") for i in range(5)], CONCURRENT_REQUESTS=1, RETRY_TIMES=0)
    assert run.column("outcome", "attempts") == [("ok", 1)] * 5


@pytest.mark.parametrize(
    ("location", "path"),
    [
        (b"../up?x=1#part", "/up?x=1"),
        (b"?page=2", "/dir/start?page=2"),
        (b" /with space ", "/with%20space"),
        ("/café".encode(), "/caf%C3%A9"),
        (b"/caf\xe9", "/caf%E9"),
        (b"\\back\\slash", "/back/slash"),
    ],
)
async def test_locations_are_resolved_as_browsers_do(serve, crawl, location, path):
    web = serve({"/dir/start": raw(b"HTTP/1.1 302 Found\r\nLocation:" + location), path: page()})
    run = await crawl([web.url("/dir/start")])
    assert run.column("outcome", "final_url") == [("ok", web.url(path))]


async def test_a_cookie_lives_for_one_chain_and_a_loop_ends(serve, crawl):
    def site(seen):
        if seen.path != "/loop" and seen.headers.get("cookie") == "seen=1":
            return page()
        return redirect(seen.path, **{"Set-Cookie": "seen=1"})

    web = serve(site)
    run = await crawl(map(web.url, ["/a", "/b", "/loop"]), CONCURRENT_REQUESTS=1)
    assert run.column("error", "redirects") == [(None, 1), (None, 1), ("redirect_loop", 20)]


async def test_fields(serve, crawl):
    body = '<link rel=canonical href="/real"><meta name=Description content=" Two\n lines">é'
    headers = {"ETag": '"v1"', "Last-Modified": "then", "X-Robots-Tag": "noindex", "X-A": "1"}
    web = serve(lambda _: page(body, headers=headers | {"x-a": "2"}))
    expected = {
        "ip": web.address(),
        "http_version": "1.1",
        "cert_expires": None,
        "sha256": sha256(body.encode()).hexdigest(),
        "etag": '"v1"',
        "last_modified": "then",
        "canonical": web.url("/real"),
        "noindex": True,
        "description": "Two lines",
        "body": body,
        "header:x-a": "1, 2",
        "header:Absent": None,
    }
    (row,) = (await crawl([web.url()], fields=",".join([*expected, "ttfb_ms"]))).rows
    assert {name: row[name] for name in expected} == expected
    assert 0 <= row["ttfb_ms"] <= row["elapsed_ms"] + 1
