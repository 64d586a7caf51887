"""`connect_to`: another server answers for a host, and the name stays."""

import pytest
from scrapy import Request

from crawlerproj.config.hosts import parse_hosts
from crawlerproj.model.exits import UsageError
from crawlerproj.render.locate_browser import find_browser
from tests.support.programs import running
from tests.support.web import free_port, page, redirect
from tests.transport.servers import HERE
from tests.transport.test_scrapy_settings import results_of


def standing_in(server):
    return {"DOWNLOAD_SLOTS": {"www.shop.test": {"connect_to": server}}}


@pytest.mark.parametrize(
    ("given", "parsed"),
    [
        ("Stage.test", "stage.test"),
        ("[::1]:080", "[::1]:80"),
        ("bücher.test:1", "xn--bcher-kva.test:1"),
    ],
)
def test_what_is_read(given, parsed):
    once = parse_hosts({"a.test": {"connect_to": given}})
    assert parse_hosts(once) == once == {"a.test": {"connect_to": parsed}}


@pytest.mark.parametrize("given", ["", "http://a.test", "a.test/b", "a:0", "a:65536", "::1", 80])
def test_what_is_refused(given):
    with pytest.raises(UsageError, match="connect_to must be a host"):
        parse_hosts({"a.test": {"connect_to": given}})


async def test_the_name_stays_in_the_url_the_header_and_tls(serve_tls, crawl, authority, names):
    web = serve_tls(authority.issue_cert("www.shop.test"), {"/a": redirect("/b"), "/b": page()})
    names["stage.test"] = HERE
    run = await crawl(["https://www.shop.test/a"], **standing_in(f"stage.test:{web.port}"))
    assert run.column("outcome", "final_url") == [("ok", "https://www.shop.test/b")]
    assert [seen.headers["host"] for seen in web.log] == ["www.shop.test"] * 3


async def test_the_urls_port_is_the_default_and_blocked_networks_hold(serve, crawl):
    web = serve()
    urls = [f"http://www.shop.test:{web.port}/"]
    blocked = await crawl(urls, BLOCKED_NETWORKS=f"{HERE}/32", **standing_in(HERE))
    assert (blocked.column("error"), web.log) == (["blocked"], [])
    assert (await crawl(urls, **standing_in(HERE))).column("outcome") == ["ok"]


async def test_through_a_proxy_and_past_it(serve, crawl, tmp_path, monkeypatch):
    web, port, log = serve({"/a": redirect("/b"), "/b": page()}), free_port(), tmp_path / "log"
    (tmp_path / "conf").write_text(f'Port {port}\nListen 127.0.0.1\nLogFile "{log}"\n')
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")
    urls, options = ["http://www.shop.test/a"], standing_in(f"{HERE}:{web.port}")
    with running("tinyproxy", "-d", "-c", tmp_path / "conf", port=port):
        assert (await crawl(urls, **options)).column("outcome") == ["ok"]
    assert f"CONNECT {HERE}:{web.port}" in log.read_text() and web.paths == ["/a", "/b"]
    for bypassed in (HERE, "shop.test"):
        monkeypatch.setenv("no_proxy", bypassed)
        assert (await crawl(urls, **options)).column("outcome") == ["ok"]


async def test_an_ordinary_spider(serve):
    web = serve()
    request = Request("http://www.shop.test/", meta={"download_slot": "other"})
    (response,) = await results_of(request, **standing_in(f"{HERE}:{web.port}"))
    assert (response.status, web.pages[0].headers["host"]) == (200, "www.shop.test")


async def test_a_rendered_page_and_its_domains_cookies(serve, crawl):
    try:
        find_browser(None)
    except UsageError as reason:
        pytest.skip(str(reason))
    leaves = "document.cookie = 'js=1; domain=shop.test'; location = 'http://id.shop.test/end'"
    site = {
        "/": redirect("/page", **{"Set-Cookie": "all=1; Domain=shop.test"}),
        "/page": page("<script src=/a.js></script>", headers={"Set-Cookie": "own=1"}),
        "/a.js": page(leaves),
        "/end": page("<script>document.title = document.cookie</script>"),
    }
    server = {"connect_to": f"{HERE}:{serve(site).port}"}
    hosts = dict.fromkeys(["www.shop.test", "id.shop.test"], server)
    run = await crawl(["http://www.shop.test/"], render="always", DOWNLOAD_SLOTS=hosts)
    assert sorted(run.column("title")[0].split("; ")) == ["all=1", "js=1"]
