"""The settings and meta keys of Scrapy's own HTTP handler."""

import gzip
import ssl
from typing import ClassVar

import pytest
from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerRunner

from crawlerproj.model.exits import UsageError
from tests.support.crawling import QUICK, project_settings
from tests.support.web import free_port, links, page, redirect
from tests.transport.servers import HERE, frame, http2

pytestmark = pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1", "ignore:X509.get_subject")


class InTurn(Spider):
    name = "in_turn"

    async def start(self):
        self.results = []
        for request in self.requests:
            try:
                self.results.append(await self.crawler.engine.download_async(request))
            except Exception as error:
                self.results.append(error)
        return
        yield


async def results_of(*requests, **settings):
    runner = AsyncCrawlerRunner(project_settings(**QUICK | {"RETRY_TIMES": 0} | settings))
    crawler = runner.create_crawler(InTurn)
    await runner.crawl(crawler, requests=requests)
    return crawler.spider.results


async def test_a_post_is_never_repeated_and_gets_no_type(serve, serve_raw, authority):
    answers = {"/dies": None, "/sloppy": page().replace(b"\r\n", b"\r\nno colon\r\n", 1)}
    web, log = serve(lambda seen: answers.get(seen.path, page())), []
    resets = http2(authority.issue_cert(HERE), lambda s, _: frame(3, 0, s, (2).to_bytes(4)), log)
    urls = [*map(web.url, ["/first", *answers]), serve_raw(resets, "https").origin]
    results = await results_of(*(Request(url, method="POST", body=b"{}") for url in urls))
    assert [isinstance(result, Exception) for result in results] == [False, True, True, True]
    assert (web.paths, log) == (["/first", "/dies", "/sloppy"], ["2"])
    assert not any("content-type" in seen.headers for seen in web.log)


async def test_compression_can_be_turned_off(serve, crawl):
    packed = gzip.compress(b"<title>Page</title>")
    web = serve(lambda _: page(packed, headers={"Content-Encoding": "gzip"}))
    (raw,) = await results_of(Request(web.url()), COMPRESSION_ENABLED=False)
    assert (raw.body, raw.headers["Content-Encoding"]) == (packed, b"gzip")
    assert (await crawl([web.url()], COMPRESSION_ENABLED=0)).column("title") == ["Page"]
    assert not any("accept-encoding" in seen.headers for seen in web.log)


class Witness:
    seen: ClassVar[list] = []

    def process_response(self, request, response):
        self.seen.append(response)
        return response


async def test_a_middleware_gets_a_plain_body_and_the_certificate(serve_tls, authority, crawl):
    packed = page(gzip.compress(b"<title>Page</title>"), headers={"Content-Encoding": "gzip"})
    web = serve_tls(authority.issue_cert(HERE, common_name="ours"), lambda _: packed)
    run = await crawl(
        [web.url("/a"), web.url("/b")],
        fields="header:Content-Encoding",
        DOWNLOADER_MIDDLEWARES={f"{__name__}.Witness": 500},
    )
    assert run.column("title", "header:Content-Encoding") == [("Page", "gzip")] * 2
    assert [response.certificate.getSubject().CN for response in Witness.seen] == [b"ours"] * 3
    for response in Witness.seen[1:]:
        assert response.body.startswith(b"<") and "Content-Encoding" not in response.headers


class Following(Spider):
    name = "following"

    async def start(self):
        yield Request(self.url)

    def parse(self, response):
        yield from response.follow_all(css="a")


async def test_an_ordinary_spider_sends_a_hosts_key_over_http_only_where_it_starts(serve):
    other = serve()
    web = serve({"/": links("/a", "/b", other.url("/c")), "/b": redirect(other.url("/d"))})
    slots = {HERE: {"headers": {"X-Key": "secret"}}}
    runner = AsyncCrawlerRunner(project_settings(DOWNLOAD_SLOTS=slots))
    await runner.crawl(Following, url=web.url())
    assert ["x-key" in seen.headers for seen in web.log] == [True] * 4
    assert ["x-key" in seen.headers for seen in other.log] == [False] * 3


STOCK = dict.fromkeys(
    ["http", "https"], "scrapy.core.downloader.handlers.http11.HTTP11DownloadHandler"
)


async def test_another_handler_keeps_robots_txt_and_the_network_rules(serve):
    rules = page("User-agent: *\nDisallow: /private\n" + "# padding\n" * 60_000)
    web = serve(hosts=2, robots=lambda _: rules)
    results = await results_of(
        *(Request(web.url("/a", host)) for host in (0, 1)),
        DOWNLOAD_HANDLERS=STOCK,
        BLOCKED_NETWORKS=f"{web.address(1)}/32",
    )
    assert results[0].status == 200 and "blocked network" in str(results[1])
    web.site = lambda _: links("/private", "/open")
    runner = AsyncCrawlerRunner(project_settings(DOWNLOAD_HANDLERS=STOCK))
    await runner.crawl(Following, url=web.url())
    assert [(seen.host, seen.path) for seen in web.pages] == [(0, "/a"), (0, "/"), (0, "/open")]


async def test_a_handler_that_cannot_work_is_refused(crawl):
    with pytest.raises(UsageError, match="-a render"):
        await crawl(["http://a.test/"], DOWNLOAD_HANDLERS=STOCK)
    with pytest.raises(UsageError, match="cannot be loaded"):
        await results_of(DOWNLOAD_HANDLERS={"https": "absent.Handler"})
    with pytest.raises(UsageError, match="connect_to"):
        await results_of(DOWNLOAD_HANDLERS=STOCK, DOWNLOAD_SLOTS={"a.test": {"connect_to": HERE}})


async def test_the_local_address(serve):
    peers, port = [], free_port()
    web = serve(lambda seen: peers.append(seen.writer.get_extra_info("peername")) or page())
    bound = ["127.2.0.2", ("127.2.0.3", port), None]
    requests = [Request(web.url(), meta={"bindaddress": one} if one else {}) for one in bound]
    await results_of(*requests, DOWNLOAD_BIND_ADDRESS="127.2.0.1")
    assert [peer[0] for peer in peers] == ["127.2.0.2", "127.2.0.3", "127.2.0.1"]
    assert peers[1][1] == port


async def test_the_certificate_and_the_warn_size(serve_tls, authority, caplog):
    web = serve_tls(authority.issue_cert(HERE, common_name="Shop"))
    requests = [Request(web.url("/a")), Request(web.url("/b"), meta={"download_warnsize": 9})]
    responses = await results_of(*requests, LOG_LEVEL="WARNING")
    assert [response.certificate.getSubject().CN for response in responses] == [b"Shop"] * 2
    assert [web.url("/b") in text for text in caplog.messages if "warn size" in text] == [True]


@pytest.mark.parametrize(
    ("settings", "agreed"),
    [
        ({}, [None, "TLSv1.2", "TLSv1.3"]),
        ({"DOWNLOAD_TLS_MIN_VERSION": "TLSv1.0"}, ["TLSv1", "TLSv1.2", "TLSv1.3"]),
        ({"DOWNLOAD_TLS_MIN_VERSION": "TLSv1.3"}, [None, None, "TLSv1.3"]),
        ({"DOWNLOAD_TLS_MAX_VERSION": "TLSv1.2"}, [None, "TLSv1.2", "TLSv1.2"]),
        ({"DOWNLOADER_CLIENT_TLS_METHOD": "TLSv1.0"}, ["TLSv1"] * 3),
        ({"DOWNLOADER_CLIENT_TLS_CIPHERS": "AES128-SHA"}, [None, None, "TLSv1.3"]),  # needs RSA
    ],
)
async def test_tls_versions_and_ciphers(serve, crawl, authority, settings, agreed):
    def site(seen):
        return page(f"<title>{seen.writer.get_extra_info('ssl_object').version()}</title>")

    urls, certificate = [], authority.issue_cert(HERE)
    for newest in (ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version, context.maximum_version = ssl.TLSVersion.TLSv1, newest
        certificate.configure_cert(context)
        urls.append(serve(site, tls=context).url())
    run = await crawl(urls, RETRY_TIMES=0, **settings)
    assert run.column("title") == agreed


async def test_a_server_that_is_too_old_gets_the_setting_named(serve_raw, crawl):
    alert = b"\x15\3\1\0\2\2\x46"  # protocol_version
    server = serve_raw(lambda peer: peer.recv(9999) and peer.sendall(alert), "https")
    assert "DOWNLOAD_TLS_MIN_VERSION" in (await crawl([server.origin])).column("detail")[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"DOWNLOAD_TLS_MIN_VERSION": "1.2"},
        {"DOWNLOADER_CLIENT_TLS_CIPHERS": "none such"},
        {"DOWNLOAD_TLS_MIN_VERSION": "TLSv1.3", "DOWNLOAD_TLS_MAX_VERSION": "TLSv1.2"},
    ],
)
async def test_wrong_tls_settings_are_bad_use(serve, crawl, settings):
    with pytest.raises(UsageError, match=next(iter(settings))):
        await crawl([serve().url()], **settings)
