"""Behind a proxy, each fault is reported as what it is."""

import socket

import pytest

from tests.support.programs import running
from tests.support.web import free_port, page
from tests.transport.servers import HERE

DEAD_HOST = "The proxy could not connect to the host"


@pytest.fixture
def use_proxy(monkeypatch):
    return lambda url: monkeypatch.setenv("all_proxy", url)


@pytest.fixture
def tinyproxy(tmp_path):
    port = free_port()
    (tmp_path / "proxy.conf").write_text(f"Port {port}\nListen 127.0.0.1\nBasicAuth me sesame\n")
    with running("tinyproxy", "-d", "-c", tmp_path / "proxy.conf", port=port):
        yield f"127.0.0.1:{port}"


def socks5(connection):
    """With the password `sesame`. It answers in the place of any host that listens."""
    connection.recv(99)
    connection.sendall(b"\5\2")
    is_right = connection.recv(99).endswith(b"sesame")
    connection.sendall(b"\1\0" if is_right else b"\1\1")
    port = int.from_bytes(connection.recv(99)[-2:])
    with socket.socket() as probe:
        code = b"\5" if probe.connect_ex((HERE, port)) else b"\0"
    connection.sendall(b"\5" + code + b"\0\1" + bytes(6))
    if connection.recv(9999):
        connection.sendall(
            page(headers={"Connection": "close"}).replace(b"\r\n", b"\r\nodd\r\n", 1)
        )


@pytest.mark.parametrize("kind", ["http", "socks5h"])
async def test_a_dead_host_and_a_wrong_password(
    kind, serve, serve_raw, crawl, tinyproxy, use_proxy
):
    address = tinyproxy if kind == "http" else f"{HERE}:{serve_raw(socks5).port}"
    dead = [f"{scheme}://{HERE}:{free_port()}/" for scheme in ("http", "https")]
    urls = [*dead, serve().url()]
    use_proxy(f"{kind}://me:sesame@{address}")
    run = await crawl(urls, RETRY_TIMES=0)
    assert run.column("error", "status") == [("connect", None)] * 2 + [(None, 200)]
    assert all(detail.startswith(DEAD_HOST) for detail in run.column("detail")[:2])
    use_proxy(f"{kind}://me:wrong@{address}")
    run = await crawl(
        [f"{url}{i}" for url in urls for i in range(9)], RETRY_TIMES=0, fields="verdict"
    )
    assert all("password" in detail for detail in run.column("detail"))
    assert set(run.column("verdict")) == {"unknown"}


async def test_a_hosts_own_error_stays_its_own(serve, crawl, tinyproxy, use_proxy):
    use_proxy(f"http://me:sesame@{tinyproxy}")
    run = await crawl([serve().url("/status/502")], RETRY_TIMES=0)
    assert run.column("error", "status") == [("http", 502)]


async def test_proxies_that_mark_their_error_pages_and_those_that_do_not(serve, crawl, use_proxy):
    def proxy(seen):
        if seen.method == "CONNECT":
            return page("", 502 if seen.path.startswith("plain") else 403)
        marks = {
            "http://squid.test/": {"X-Squid-Error": "ERR_DNS_FAIL 0"},
            "http://rfc.test/": {"Proxy-Status": "p; error=connection_refused"},
        }
        if seen.path == "http://unsure.test/robots.txt":
            return page("", 404)
        return page("", 503, marks.get(seen.path.removesuffix("robots.txt")))

    use_proxy(serve(proxy).url(""))
    urls = [f"http://{name}.test/" for name in ("squid", "rfc", "plain", "unsure")]
    run = await crawl(urls, RETRY_TIMES=0)
    assert run.column("error") == ["dns", "connect", "connect", "http"]


async def test_the_tolerant_client_logs_in_to_the_proxy(serve, crawl, use_proxy):
    proxy = serve(lambda _: page().replace(b"\r\n", b"\r\nno colon\r\n", 1))
    use_proxy(proxy.url("").replace("//", "//me:sesame@"))
    assert (await crawl(["http://shop.test/a"])).column("title") == ["Page"]
    first, *tolerant = proxy.log
    assert [seen.path for seen in tolerant] == [first.path, "http://shop.test/a"]
    assert len({seen.headers["proxy-authorization"] for seen in proxy.log}) == 1
