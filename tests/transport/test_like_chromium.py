"""What Chromium shows is alive, and what it refuses is not."""

import asyncio
import gzip
import time
import zlib

import pytest
import trustme
from playwright.async_api import async_playwright

from crawlerproj.model.exits import UsageError
from crawlerproj.render.locate_browser import find_browser
from tests.support.web import HTML, page, span
from tests.transport.servers import HERE, before_rfc_5746, frame, http2, over_tls, page_frames

BODY = HTML.encode()
GZIPPED = gzip.compress(BODY)
LENGTH = b"Content-Length: %d\r\n" % len(BODY)
CHUNKS = b"%x\r\n%b\r\n0\r\n" % (len(BODY), BODY)
OK = b"HTTP/1.1 200 OK"
# A raw server has the same fault on every path, and robots.txt would meet it before the page.
PAGE_FIRST = {"ROBOTSTXT_OBEY": 0}


def answer(fields=b"", status=OK, framing=LENGTH, body=BODY):
    return status + b"\r\nContent-Type: text/html\r\n" + fields + framing + b"\r\n" + body


def chunked(coding=b"chunked", body=CHUNKS + b"\r\n", status=OK):
    return answer(status=status, framing=b"Transfer-Encoding: %b\r\n" % coding, body=body)


def packed(name, body):
    return page(body, headers={"Content-Encoding": name, "Connection": "close"})


def flushed():
    packer = zlib.compressobj(wbits=31)
    return packer.compress(BODY) + packer.flush(zlib.Z_SYNC_FLUSH)


SHOWN = {
    "no colon": answer(b"no colon\r\n"),
    "second status line": answer(OK + b"\r\n"),
    "carriage return": answer(b"X-A: a\rb\r\n"),
    "150 KB header": answer(b"X-A: " + b"a" * 150_000 + b"\r\n"),
    "6,000 headers": answer(b"X-A: 1\r\n" * 6000),
    "blank line first": b"\r\n" + answer(),
    "byte order mark first": b"\xef\xbb\xbf" + answer(),
    "continue, then sloppy": b"HTTP/1.1 100 Continue\r\n\r\n" + answer(b"no colon\r\n"),
    "two spaces": answer(status=b"HTTP/1.1  200 OK"),
    "HTTP/1.2": answer(status=b"HTTP/1.2 200 OK"),
    "no version": answer(status=b"HTTP 200 OK"),
    "no status": answer(status=b"HTTP/1.1 OK"),
    "length in words": answer(framing=b"Content-Length: many\r\n"),
    "negative length": answer(framing=b"Content-Length: -1\r\n"),
    "empty length": answer(framing=b"Content-Length: \r\n"),
    "unknown coding": answer(b"Transfer-Encoding: binary\r\n"),
    "coding after chunked": chunked(b"chunked, identity"),
    "no chunks in 1.0": chunked(body=BODY, status=b"HTTP/1.0 200 OK"),
    "padded chunk size": chunked(body=b"0" * 17 + CHUNKS + b"\r\n"),
    "junk as trailer": chunked(body=CHUNKS + b"junk\r\n\r\n"),
    "no last line": chunked(body=CHUNKS),
    "gzip with no trailer": packed("gzip", GZIPPED[:-8]),
    "gzip with half a trailer": packed("gzip", GZIPPED[:-3]),
    "gzip with a wrong sum": packed("gzip", GZIPPED[:-8] + bytes(8)),
    "gzip and junk": packed("gzip", GZIPPED + b"\x1f\x8bjunk and more junk"),
    "gzip only flushed": packed("gzip", flushed()),
    "deflate with no sum": packed("deflate", zlib.compress(BODY)[:-4]),
    "sloppy gzip": packed("gzip", GZIPPED).replace(b"\r\n", b"\r\nno colon\r\n", 1),
}
REFUSED = {
    "NUL": answer(b"X-A: a\0b\r\n"),
    "two lengths": answer(b"Content-Length: 9\r\n"),
    "two locations": answer(b"Location: /a\r\nLocation: /b\r\n"),
    "300 KB header": answer(b"X-A: " + b"a" * 300_000 + b"\r\n"),
    "much junk first": b"\r\n" * 3 + answer(),
    "no head": BODY,
}


TITLES_IN_FRAMES = """urls => Promise.all(urls.map(src => new Promise(resolve => {
    const frame = Object.assign(document.createElement("iframe"), {src});
    frame.onload = () => resolve(frame.contentDocument?.title);
    document.body.append(frame);
    setInterval(() => frame.contentDocument?.title && frame.onload(), 50);  // it may never load
})))"""


def sends(data):
    return lambda connection: connection.recv(9999) and connection.sendall(data)


@pytest.fixture
def odd_urls(serve_raw, authority):
    """By name, each on an origin of its own."""
    urls = {name: serve_raw(sends(data)).origin for name, data in (SHOWN | REFUSED).items()}
    leaf, rsa = authority.issue_cert(HERE), authority.issue_cert(HERE, key_type=trustme.KeyType.RSA)
    stray = b"\0\x07upgrade\x02h2"
    secure = {
        "close with no notice": over_tls(leaf, sends(answer(framing=b""))),
        "sloppy over TLS": over_tls(leaf, sends(answer(b"no colon\r\n", framing=b""))),
        "no secure renegotiation": before_rfc_5746(rsa),
        "stray header in HTTP/2": http2(leaf, lambda stream, _: page_frames(stream, stray), []),
    }
    return urls | {name: serve_raw(talk, "https").origin for name, talk in secure.items()}


@pytest.mark.parametrize(("options", "retried"), [({}, []), (PAGE_FIRST, ["no last line"])])
async def test_our_verdicts(odd_urls, crawl, options, retried):
    run = await crawl(odd_urls.values(), RETRY_TIMES=1, **options)
    found = dict(zip(odd_urls, run.column("error", "title", "bytes"), strict=True))
    shown, refused = (None, "Page", len(BODY)), ("protocol", None, None)
    assert found == {name: refused if name in REFUSED else shown for name in odd_urls}
    attempts = dict(zip(odd_urls, run.column("attempts"), strict=True))
    assert [name for name in odd_urls if attempts[name] > 1 and name in SHOWN] == retried


async def test_chromiums_verdicts(odd_urls, serve_raw):
    try:
        program = find_browser(None)
    except UsageError as reason:
        pytest.skip(str(reason))
    flags = ["--no-proxy-server", f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HERE}"]
    flags += ["--disable-web-security", "--disable-site-isolation-trials"]  # to read the frames
    home = serve_raw(sends(answer())).origin
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=flags)
        tab = await browser.new_page(ignore_https_errors=True)
        await tab.goto(home)
        titles = await tab.evaluate(TITLES_IN_FRAMES, list(odd_urls.values()))
        await browser.close()
    refused = {name for name, title in zip(odd_urls, titles, strict=True) if title != "Page"}
    assert refused == set(REFUSED)


async def test_the_tolerant_client_sends_the_same_request_within_the_limits(serve, crawl):
    web = serve(lambda seen: answer(b"no colon\r\n"))
    urls = [web.url(f"/%c3%a9?{i}").replace("//", "//me:pw@") for i in range(3)]
    run = await crawl(urls, DOWNLOAD_DELAY=0.1, fields="ip,http_version", DOWNLOAD_MAXSIZE=100)
    columns = run.column("attempts", "ip", "http_version", "bytes", "truncated")
    assert columns == [(1, HERE, "1.1", 100, True)] * 3
    assert sorted(web.paths) == [f"/%c3%a9?{i}" for i in (0, 0, 1, 2)]
    assert all(seen.headers == web.pages[0].headers for seen in web.pages)
    assert span(web.log) > 0.35


async def test_a_cut_body_is_still_cut(serve_raw, crawl, authority):
    leaf = authority.issue_cert(HERE)
    unframed = answer(b"Content-Encoding: gzip\r\n", framing=b"", body=flushed())
    cut = [answer()[:-9], answer(b"no colon\r\n")[:-9], chunked(body=CHUNKS[:-3]), unframed]
    urls = [serve_raw(over_tls(leaf, sends(data)), "https").origin for data in cut]
    run = await crawl(urls, RETRY_TIMES=1, **PAGE_FIRST)
    assert run.column("error", "status") == [("protocol", 200)] * 4


async def test_the_tolerant_client_verifies_and_keeps_the_time(serve_raw, crawl, authority):
    def stalls(connection):
        sends(answer(b"no colon\r\n")[:-9])(connection)
        connection.recv(1)

    rsa = {"key_type": trustme.KeyType.RSA}
    leaves = authority.issue_cert("other.test", **rsa), trustme.CA().issue_cert(HERE, **rsa)
    urls = [serve_raw(before_rfc_5746(leaf), "https").origin for leaf in leaves]
    run = await crawl(urls, RETRY_TIMES=0)
    assert run.column("detail") == [
        "The certificate is for the wrong host name.",
        "The certificate is from an unknown authority.",
    ]
    run = await crawl([serve_raw(stalls).origin], RETRY_TIMES=0, DOWNLOAD_TIMEOUT=2, **PAGE_FIRST)
    assert run.column("error", "status") == [("timeout", 200)]


HTTP2_FAULTS = {
    "reset": lambda stream, _: frame(3, 0, stream, (2).to_bytes(4)),
    "half a body": lambda s, _: page_frames(s)[: -len(BODY) - 9] + frame(3, 0, s, (2).to_bytes(4)),
    "garbage": lambda *_: page(),
    "hang-up": lambda *_: None,
}


@pytest.mark.parametrize("fault", HTTP2_FAULTS)
async def test_faulty_http2_is_left_for_good(serve_raw, crawl, authority, fault):
    log = []
    server = serve_raw(http2(authority.issue_cert(HERE), HTTP2_FAULTS[fault], log), "https")
    urls = [f"{server.origin}/{i}" for i in range(4)]
    run = await crawl(
        urls, fields="http_version", DOWNLOAD_DELAY=0.06, CONCURRENT_REQUESTS=1, **PAGE_FIRST
    )
    assert run.column("outcome", "http_version") == [("ok", "1.1")] * 4
    assert "2" not in log[log.index("1.1") :]


async def test_a_silent_connection_costs_one_retry(serve_raw, crawl, authority):
    def dies(stream, connection):
        return b"" if connection == 1 and stream > 3 else page_frames(stream)

    server = serve_raw(http2(authority.issue_cert(HERE), dies, []), "https")
    urls = [f"{server.origin}/{i}" for i in range(8)]
    run = await crawl(urls, fields="http_version", DOWNLOAD_TIMEOUT=2, CONCURRENT_REQUESTS=1)
    assert run.column("outcome", "http_version") == [("ok", "2")] * 8
    assert sum(run.column("attempts")) == 9


async def flow(seen, kind, seconds):
    seen.writer.write(page("", headers={"Content-Type": kind, "Content-Length": 10**9}))
    ends = time.monotonic() + seconds
    while True:
        if time.monotonic() < ends:
            seen.writer.write(bytes(1000))
        await asyncio.sleep(0.02)


async def test_a_file_that_keeps_flowing_is_alive_unless_its_body_is_wanted(serve, crawl):
    kinds = [("video/mp4", 9), (None, 9), ("text/event-stream", 0.05), ("text/html", 9)]
    kinds.append(("video/mp4", 0.05))
    web = serve(lambda seen: flow(seen, *kinds[seen.host]), hosts=len(kinds))
    urls = [web.url("/", host) for host in range(len(kinds))]
    run = await crawl(urls, DOWNLOAD_TIMEOUT=2, RETRY_TIMES=0)
    assert run.column("error", "truncated") == [(None, True)] * 3 + [("timeout", None)] * 2
    run = await crawl(urls[:1], DOWNLOAD_TIMEOUT=1, RETRY_TIMES=0, fields="sha256")
    assert run.column("error") == ["timeout"]
