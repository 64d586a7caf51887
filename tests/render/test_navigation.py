"""A page that leaves is followed as a redirect is."""

from itertools import pairwise

from tests.render.sites import app, by_path, site
from tests.support.web import page


async def test_each_hop_obeys_the_rules_and_the_last_one_gives_the_status(serve, render):
    pages = {
        "/to-gone": app("location = '/gone'"),
        "/to-pdf": app("location = '/file.pdf'"),
        "/to-private": app("location = '/private'"),
        "/to-logout": app("location = '/logout'"),
        "/to-blocked": lambda _: app(f"location = '{web.url('/', 1)}'"),
        "/refresh": page("<meta http-equiv=refresh content='1; url=/file.pdf'>Moved"),
        "/loop": app("location.reload()"),
        "/post": app("form.submit()", "<form id=form method=post action=/order></form>"),
    }
    others = {"/gone": page("", 410, {"Content-Type": None})}
    others["/file.pdf"] = page("%PDF", headers={"Content-Type": "application/pdf"})
    robots = {"/robots.txt": page("User-agent: *\nDisallow: /private")}
    web = serve(site(pages | others), hosts=2, robots=robots)
    run = await render(
        map(web.url, pages),
        exclude="/logout",
        ROBOTSTXT_OBEY=1,
        REDIRECT_MAX_TIMES=2,
        BLOCKED_NETWORKS=f"{web.address(1)}/32",
    )
    assert by_path(run, "error", "status", "final_url") == {
        "/to-gone": ("http", 410, web.url("/gone")),
        "/to-pdf": (None, 200, web.url("/file.pdf")),
        "/to-private": ("robots", 200, web.url("/private")),
        "/to-logout": ("excluded", 200, web.url("/logout")),
        "/to-blocked": ("blocked", 200, web.url("/", 1)),
        "/refresh": (None, 200, web.url("/file.pdf")),
        "/loop": ("redirect_loop", 200, web.url("/loop")),
        "/post": (None, 200, web.url("/post")),
    }
    assert set(web.paths) == {*pages, *others}


async def test_a_hop_waits_for_its_hosts_delay(serve, render):
    web = serve({"/": app("location = '/1'"), "/1": app("location = '/2'"), "/2": page("", 204)})
    await render([web.url()], DOWNLOAD_DELAY=1)
    assert web.paths == ["/", "/1", "/2"]
    assert all(b.began - a.began > 0.8 for a, b in pairwise(web.log))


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
