"""Secrets stay where they belong, and blocked networks are never contacted."""

import select
import socket
import threading
from base64 import b64encode

import pytest

from crawlerproj import __version__
from crawlerproj.model import networks
from crawlerproj.pages import inspector
from tests.support.web import Web, after, links, page, redirect


async def test_credentials_and_cookies_never_cross_to_another_origin(serve, crawl):
    other = serve()
    home = serve({"/": redirect("/next", **{"Set-Cookie": "id=1"}), "/next": redirect(other.url())})
    await crawl(
        [home.url().replace("//", "//me:p%40ss@")], DEFAULT_REQUEST_HEADERS={"Cookie": "k=v"}
    )
    login = "Basic " + b64encode(b"me:p@ss").decode()
    sent = [
        (s.headers.get("authorization"), s.headers.get("cookie")) for s in home.pages + other.pages
    ]
    assert sent == [(login, "k=v"), (login, "k=v; id=1"), (None, None)]
    assert not other.log[0].headers.keys() & {"authorization", "cookie"}  # robots.txt
    assert other.pages[0].headers["user-agent"] == f"crawlerproj/{__version__}"


async def test_two_accounts_on_one_url_are_two_fetches(serve, crawl):
    web = serve(lambda seen: page(status=200 if "authorization" in seen.headers else 401))
    run = await crawl([web.url().replace("//", f"//{login}") for login in ("a:1@", "b:2@", "")])
    assert (run.column("status"), len(web.pages)) == ([200, 200, 401], 3)


def test_no_password_reaches_a_log_a_feed_or_the_job(serve, forked, tmp_path):
    def with_password(path):
        return web.url(path).replace("//", "//me:hunter2@")

    def site(seen):
        pages = {"/": links(with_password("/linked")), "/moved": redirect(with_password("/to"))}
        return pages.get(seen.path, page(status=500))

    web, out = serve(site), tmp_path / "out"
    lines = [
        with_password("/"),
        with_password("/moved"),
        "ftp://me:hunter2@x",
        "http://me:hunter2@[",
    ]
    files = {name: out / name for name in ("JOBDIR", "REPORT_FILE", "LINKS_FILE", "LOG_FILE")}
    run = forked(lines, "-L", "DEBUG", out=out / "rows.csv", assets=1, **files)
    assert run.column("url")[0] == web.url().replace("//", "//me:***@")
    for path in out.rglob("*"):
        assert path.is_dir() or b"hunter2" not in path.read_bytes(), path
    assert "hunter2" not in run.stderr


async def test_a_blocked_network_is_judged_by_address_on_every_hop(serve, crawl, names):
    web = serve(lambda seen: redirect(web.url("/", 1)), hosts=2)
    names["inside.test"] = web.address(1)
    as_number = int.from_bytes(bytes(map(int, web.address(1).split("."))))
    urls = [f"http://{name}:{web.port}/" for name in ("inside.test", as_number, web.address(0))]
    run = await crawl(urls, BLOCKED_NETWORKS=f"{web.address(1)}/32")
    assert run.column("outcome", "error") == [("skipped", "blocked")] * 3
    assert {seen.host for seen in web.log} == {0}


@pytest.fixture
def first_host_is_public(monkeypatch):
    def is_public(address):
        return str(address) == Web.address(0)

    for module in (networks, inspector):
        monkeypatch.setattr(module, "is_public", is_public)


async def test_a_blocked_link_does_not_waive_robots_txt(serve, crawl, first_host_is_public):
    def site(seen):
        inside = web.url("/private", 1)
        return after(0.2 * (seen.host == 2), redirect(inside))

    web = serve(site, hosts=3, robots=lambda _: page("User-agent: *\nDisallow: /private"))
    run = await crawl([web.url("/", 0), web.url("/", 2)])
    assert run.column("error") == ["blocked", "robots"]


@pytest.mark.parametrize(("allowed", "error"), [(0, "blocked"), (1, None)])
async def test_a_public_page_may_not_lead_inside(
    serve, crawl, first_host_is_public, allowed, error
):
    pages = {"/moved": lambda: redirect(web.url("/a", 1)), "/": lambda: links(web.url("/b", 1))}
    web = serve(lambda seen: pages.get(seen.path, page)(), hosts=2)
    urls = [web.url("/listed", 1), web.url("/moved"), web.url("/")]
    run = await crawl(urls, external="check", ALLOW_PRIVATE_REDIRECTS=allowed)
    assert run.column("error") == [None, error, None, error]
    assert len(web.on(1)) == (3 if allowed else 1)


def sent_with(header, *webs):
    return {(web.url(s.path, s.host)) for web in webs for s in web.log if header in s.headers}


@pytest.mark.parametrize("processes", [1, 2])
def test_credentials_go_over_http_only_where_it_was_listed(
    serve, serve_tls, authority, forked, processes
):
    def site(seen):
        pages = {
            "/": links(plain.url("/linked"), listed.url("/linked")),
            "/moved": redirect(plain.url("/redirected")),
        }
        return pages.get(seen.path, page())

    plain, listed = serve(), serve(site)
    secure = serve_tls(authority.issue_cert(Web.address()), site)
    forked(
        [secure.url(), secure.url("/moved"), listed.url("/moved")],
        follow="site",
        checks="soft_404",
        DOWNLOAD_SLOTS={Web.address(): {"headers": {"X-Key": "secret", "User-Agent": "mine"}}},
        DEFAULT_REQUEST_HEADERS={"Cookie": "id=secret"},
        HTTPAUTH_USER="me",
        HTTPAUTH_DOMAIN="",
        PROCESSES=processes,
    )
    assert {"/robots.txt", "/linked", "/redirected"} < {s.path for s in plain.log}  # and a probe
    for seen in plain.log:
        assert seen.headers["user-agent"] == "mine"
        assert not seen.headers.keys() & {"x-key", "cookie", "authorization"}
    assert "/linked" in listed.paths
    for seen in secure.log + listed.log:
        assert {"x-key", "authorization"} < seen.headers.keys()
        assert ("cookie" in seen.headers) == (seen.path != "/robots.txt")


async def test_default_credentials_are_for_listed_hosts(serve, crawl):
    def site(seen):
        entries = (f"<url><loc>{web.url('/mapped', host)}</loc></url>" for host in (0, 1))
        pages = {
            "/moved": redirect(web.url("/", 1)),
            "/": links("/linked"),
            "/map.xml": page(f"<urlset>{''.join(entries)}</urlset>"),
        }
        return pages.get(seen.path, page())

    secret_names = ("authorization", "x-api-key", "private-token", "cf-access-client-secret")
    web, headers = serve(site, hosts=2), dict.fromkeys([*secret_names, "x-team"], "secret")
    await crawl([web.url("/moved")], follow="site", DEFAULT_REQUEST_HEADERS=headers)
    await crawl(sitemap=web.url("/map.xml"), DEFAULT_REQUEST_HEADERS=headers)
    assert [seen.path for seen in web.on(1)] == ["/", "/linked", "/mapped"]
    for name in secret_names:
        assert sent_with(name, web) == set(map(web.url, ["/moved", "/map.xml", "/mapped"]))
    assert all("x-team" in seen.headers for seen in web.log)


async def test_a_filtered_name_is_not_this_machine(crawl, names):
    with socket.create_server(("127.0.0.1", 0)) as own:
        names.update({"a.test": "0.0.0.0", "b.test": "::", "c.test": "::ffff:0.0.0.0"})
        urls = [f"http://{name}:{own.getsockname()[1]}/" for name in names]
        run = await crawl(urls, fields="verdict", DOWNLOAD_TIMEOUT=2)
        assert not select.select([own], [], [], 0)[0]
    assert run.column("error", "verdict") == [("blocked", "unknown")] * 3


async def test_behind_a_proxy_a_name_is_judged_if_it_resolves(
    serve, crawl, names, first_host_is_public, monkeypatch
):
    def proxy(seen):
        name = seen.path.partition("?")[2]
        return redirect(f"http://{name}.test/") if name else page()

    may_answer = threading.Event()
    names.update({"public.test": Web.address(0), "filtered.test": "0.0.0.0"})
    names.update({"inside.test": Web.address(1), "intranet.test": Web.address(2)})
    names["silent.test"] = lambda: may_answer.wait(30) and "no address"
    monkeypatch.setattr("crawlerproj.transport.routes._OPTIONAL_LOOKUP_TIME", 1)
    monkeypatch.setenv("all_proxy", (web := serve(proxy)).url(""))
    cases = {
        "http://public.test/?inside": "blocked",
        "http://unknown.test/?inside": "blocked",
        "http://filtered.test/": "blocked",
        "http://public.test/?unknown": None,
        "http://public.test/?silent": None,
        "http://intranet.test/?intranet": None,
    }
    run = await crawl(cases)
    may_answer.set()
    assert run.column("error") == list(cases.values())
    assert not any(name in seen.path for seen in web.log for name in ("//inside", "//filtered"))
