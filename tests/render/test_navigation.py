"""A page that leaves is followed as a redirect is."""

from tests.render.sites import app, by_path, site
from tests.support.web import page, redirect, span


async def test_each_hop_obeys_the_rules_and_the_last_one_gives_the_status(serve, render):
    pages = {
        "/to-private": app("location = '/private'"),
        "/to-logout": app("location = '/logout'"),
        "/to-blocked": lambda _: app(f"location = '{web.url('/', 1)}'"),
        "/to-gone-1": lambda _: app(f"location = '{web.url('/gone', 2)}'"),
        "/to-gone-2": lambda _: app(f"location = '{web.url('/gone', 2)}'"),
        "/refresh": page("<meta http-equiv=refresh content='1; url=/file.pdf'>Moved"),
        "/loop": app("location.reload()"),
        "/post": app("form.submit()", "<form id=form method=post action=/order></form>"),
    }
    others = {"/gone": page("", 410, {"Content-Type": None})}
    others["/file.pdf"] = page("%PDF", headers={"Content-Type": "application/pdf"})
    robots = {"/robots.txt": page("User-agent: *\nDisallow: /private")}
    web = serve(site(pages | others), hosts=3, robots=robots)
    run = await render(
        map(web.url, pages),
        exclude="/logout",
        DOWNLOAD_SLOTS={web.address(2): {"delay": 0.8}},
        REDIRECT_MAX_TIMES=1,
        BLOCKED_NETWORKS=f"{web.address(1)}/32",
    )
    assert by_path(run, "error", "status", "final_url") == {
        "/to-private": ("robots", 200, web.url("/private")),
        "/to-logout": ("excluded", 200, web.url("/logout")),
        "/to-blocked": ("blocked", 200, web.url("/", 1)),
        "/to-gone-1": ("http", 410, web.url("/gone", 2)),
        "/to-gone-2": ("http", 410, web.url("/gone", 2)),
        "/refresh": (None, 200, web.url("/file.pdf")),
        "/loop": ("redirect_loop", 200, web.url("/loop")),
        "/post": (None, 200, web.url("/post")),
    }
    assert set(web.paths) == {*pages, *others}
    assert span(web.on(2)) > 0.6


async def test_each_route_in_a_fragment_is_a_page_of_its_own(serve, render, tmp_path):
    pages = {
        "/": app("show('at ' + location.hash)"),
        "/moved": redirect("/"),
        "/to-login": app("location = '/#/login'"),
        "/to-home": app("location = '/'"),
    }
    web = serve(site(pages))
    titles = {
        "/": "at",
        "/#top": "at",
        "/#/cart": "at #/cart",
        "/#!/a b": "at #!/a%20b",
        "/moved#/cart": "at #/cart",
        "/to-login#/cart": "at #/login",
        "/to-home#/cart": "at",
    }
    run = await render(map(web.url, titles), save=str(tmp_path / "saved"))
    assert by_path(run, "title") == titles
    assert len(set(run.column("path"))) == len(titles) - 1  # `#top` is no route


async def test_cookies_and_storage_last_for_one_urls_hops(serve, render):
    def challenge(seen):
        if "cookie" in seen.headers:
            return app("fetch('/echo').then(r => r.text()).then(show)")
        script = "document.cookie = 'script=1'; location.reload()"
        return app(script, headers={"Set-Cookie": "server=2; HttpOnly"})

    pages = {
        "/challenge": challenge,
        "/once": app(
            "sessionStorage.seen ? show('Again') : location.reload(sessionStorage.seen=1)"
        ),
        "/scores": app("show('Live'); setTimeout(() => location.reload(), 1200)"),
        "/other": app("show(`[${document.cookie}${sessionStorage.length}]`)"),
    }
    echo = {"/echo": lambda seen: page(" ".join(sorted(seen.headers["cookie"].split("; "))))}
    web = serve(site(pages | echo))
    run = await render(map(web.url, pages), CONCURRENT_REQUESTS_PER_DOMAIN=3)
    assert by_path(run, "title", "redirects") == {
        "/challenge": ("script=1 server=2", 1),
        "/once": ("Again", 1),
        "/scores": ("Live", 1),
        "/other": ("[0]", 0),
    }


async def test_a_page_stays_when_redirects_are_off(serve, render):
    web = serve({"/": app("show('Here'); location = '/away'")})
    run = await render([web.url()], REDIRECT_ENABLED=0)
    assert (run.column("title", "redirects"), web.paths) == ([("Here", 0)], ["/"])
