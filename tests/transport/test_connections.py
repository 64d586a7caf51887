"""TLS, HTTP/2, names and proxies."""

import ssl
import threading
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import certifi
import pycurl
import pytest
import trustme

from crawlerproj.transport.exchange import Exchange
from crawlerproj.transport.tls import Authorities
from tests.support.crawling import deadline_after
from tests.support.programs import running
from tests.support.web import Web, free_port, page

HERE = Web.address()


def self_signed():
    own = trustme.CA()
    return trustme.LeafCert(own.private_key_pem.bytes(), own.cert_pem.bytes(), [])


async def test_each_bad_certificate_is_named_and_its_port_is_not_tried_in_clear(
    serve_tls, crawl, authority
):
    past = {
        "not_before": datetime(2020, 1, 1, tzinfo=UTC),
        "not_after": datetime(2021, 1, 1, tzinfo=UTC),
    }
    certificates = {
        "expired": authority.issue_cert(HERE, **past),
        "wrong host": authority.issue_cert("other.test"),
        "unknown authority": trustme.CA().issue_cert(HERE),
        "self-signed": self_signed(),
    }
    urls = [serve_tls(certificate).url() for certificate in certificates.values()]
    bare = [url.removeprefix("https://") for url in urls]
    run = await crawl(bare)
    assert run.column("error") == ["tls"] * 4
    assert all(map(str.__contains__, run.column("detail"), certificates))
    run = await crawl(bare, ROBOTSTXT_OBEY=0)  # The pages have the attempts.
    assert run.column("error", "attempts", "final_url") == [("tls", 1, url) for url in urls]
    assert all(map(str.__contains__, run.column("detail"), certificates))
    trusting = await crawl(urls, DOWNLOAD_VERIFY_CERTIFICATES=0)
    assert trusting.column("outcome") == ["ok"] * 4


async def test_every_row_has_the_certificates_expiry(serve_tls, crawl, authority):
    web = serve_tls(authority.issue_cert(HERE, not_after=datetime(2040, 3, 4, 5, 6, 7, tzinfo=UTC)))
    run = await crawl([web.url(f"/{i}") for i in range(9)], fields="cert_expires")
    assert run.column("cert_expires") == ["2040-03-04T05:06:07Z"] * 9


async def test_http2_against_nginx(crawl, authority, tmp_path):
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls")
    port = free_port()
    folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid pid; events {{}}
        http {{ access_log off; {"".join(f"{name}_temp_path .;" for name in folders)} server {{
            listen 127.0.0.1:{port} ssl http2; ssl_certificate tls; ssl_certificate_key tls;
            keepalive_requests 7; absolute_redirect off; default_type text/html;
            location /moved {{ return 301 /; }}
            location / {{ return 200 "<title>$request_uri</title>"; }}
        }} }}"""
    )
    paths = ["/moved", *(f"/%c3%a9?{i}" for i in range(40))]
    with running("nginx", "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf", port=port):
        run = await crawl([f"https://127.0.0.1:{port}{p}" for p in paths], fields="http_version")
    titles = ["/", *paths[1:]]
    assert run.column("title", "http_version", "attempts") == [(t, "2", 1) for t in titles]


async def test_a_name_that_fails_is_asked_for_twice_for_all_its_urls(crawl, names):
    asked = []
    names["gone.test"] = lambda: asked.append(1) or "no address"
    run = await crawl([f"http://gone.test/{i}" for i in range(30)], CONCURRENT_REQUESTS=1)
    assert (set(run.column("error")), len(asked)) == ({"dns"}, 2)


async def test_a_slow_resolver_neither_fails_other_hosts_nor_delays_the_end(serve, crawl, names):
    web, released = serve(), threading.Event()
    names.update({f"slow{i}.test": lambda: released.wait(60) and "none" for i in range(40)})
    names["quick.test"] = HERE
    urls = [f"http://{name}:{web.port}/" for name in names]
    run = await crawl(urls, before=deadline_after(rows=1))
    released.set()
    assert run.column("error") == ["deadline"] * 40 + [None]


async def test_international_names_and_underscores_go_out_in_ascii(serve, crawl, names):
    web = serve()
    names.update({"xn--bcher-kva.test": HERE, "a_b.test": HERE})
    await crawl([f"http://{name}:{web.port}/" for name in ("Bücher.test", "a_b.test")])
    assert {seen.headers["host"] for seen in web.log} == {f"{name}:{web.port}" for name in names}


@pytest.fixture
def proxy(tmp_path):
    """tinyproxy, with a password. Gives its address and its log."""
    port, log = free_port(), tmp_path / "proxy.log"
    (tmp_path / "proxy.conf").write_text(
        f'Port {port}\nListen 127.0.0.1\nBasicAuth me sesame\nLogFile "{log}"\nLogLevel Connect\n'
    )
    with running("tinyproxy", "-d", "-c", tmp_path / "proxy.conf", port=port):
        yield f"127.0.0.1:{port}", log


async def test_proxies_by_the_usual_variables(
    serve, serve_tls, crawl, authority, proxy, monkeypatch
):
    address, log = proxy
    plain, secure = serve(hosts=2), serve_tls(authority.issue_cert(HERE))
    monkeypatch.setenv("http_proxy", f"http://me:sesame@{address}")
    monkeypatch.setenv("HTTPS_PROXY", f"me:sesame@{address}")
    monkeypatch.setenv("no_proxy", f"other.test, {plain.address(1)}")
    run = await crawl([plain.url("/via%2f"), secure.url("/tunnel"), plain.url("/direct", 1)])
    assert run.column("title") == ["Page"] * 3
    assert [("via" in seen.headers) for seen in (*plain.on(0), *plain.on(1))] == [True, False]
    assert f"CONNECT {HERE}:{secure.port}" in log.read_text()
    assert not any("proxy-authorization" in seen.headers for seen in plain.log + secure.log)


async def test_a_proxy_that_refuses_or_is_down_is_named(crawl, proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://{proxy[0]}")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    run = await crawl([f"https://{HERE}:1/", f"http://{HERE}:1/"])
    assert run.column("error") == ["connect", "connect"]
    assert all("proxy" in detail for detail in run.column("detail"))


async def test_a_host_with_one_url_costs_one_handshake(serve_tls, crawl, authority):
    web = serve_tls(authority.issue_cert(*map(Web.address, range(12))), hosts=12)
    await crawl([web.url("/", host) for host in range(12)], CONCURRENT_REQUESTS=4)
    assert (len(web.log), len({id(seen.writer) for seen in web.log})) == (24, 12)


async def test_a_host_with_many_urls_resumes_its_tls_session(serve_tls, crawl, authority):
    resumed = []

    def site(seen):
        resumed.append(seen.writer.get_extra_info("ssl_object").session_reused)
        return page(headers={"Connection": "close"})

    web = serve_tls(authority.issue_cert(HERE), site)
    await crawl([web.url(f"/{number}") for number in range(4)], CONCURRENT_REQUESTS=1)
    assert resumed == [False, True, True, True]


async def test_the_machines_own_store_is_trusted(
    serve_tls, authority, crawl, tmp_path, monkeypatch
):
    in_file, in_folder, stranger = trustme.CA(), trustme.CA(), trustme.CA()
    damaged = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    bundled = Path(certifi.where()).read_bytes()
    (tmp_path / "store.pem").write_bytes(damaged + in_file.cert_pem.bytes() + bundled)
    in_folder.cert_pem.write_to_path(tmp_path / "0a1b2c3d.0")
    stranger.cert_pem.write_to_path(tmp_path / "not-enabled.pem")
    store = ssl.get_default_verify_paths()._replace(
        openssl_cafile=str(tmp_path / "store.pem"), openssl_capath=str(tmp_path)
    )
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: store)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    issuers = in_file, in_folder, authority, stranger
    run = await crawl([serve_tls(one.issue_cert(Web.address())).url() for one in issuers])
    assert run.column("error") == [None, None, None, "tls"]
    with closing(Authorities()) as merged:
        assert Path(merged.path).read_bytes().count(b"BEGIN") == bundled.count(b"BEGIN") + 3


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
async def test_a_server_that_wants_a_client_certificate_is_not_dead(
    serve, crawl, authority, version
):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HERE).configure_cert(context)
    context.verify_mode, context.maximum_version = ssl.CERT_REQUIRED, version
    run = await crawl([serve(tls=context).url()], fields="verdict")
    assert run.column("verdict", "detail") == [
        ("unknown", "The server wants a client certificate.")
    ]


async def test_a_bare_name_falls_back_to_http_from_the_hosting_companys_certificate(
    serve, serve_tls, crawl, authority, names, monkeypatch
):
    hosting, site = serve_tls(authority.issue_cert("hosting.test")), serve()
    ports = [
        f"::{HERE}:{hosting.port}",
        f"::{HERE}:{site.port}",
    ]  # binding the real ones needs root
    way_options = Exchange.way_options
    monkeypatch.setattr(
        Exchange,
        "way_options",
        lambda self: way_options(self) | {pycurl.CONNECT_TO: [ports[not self.is_https]]},
    )
    run = await crawl([HERE, f"https://{HERE}/"])
    assert run.column("error", "final_url") == [(None, f"http://{HERE}/"), ("tls", None)]
