"""The same-origin rules, and where the user's secrets go."""

import json

from tests.render.sites import app, site
from tests.support.web import page, redirect

TEXT = {"Content-Type": "text/plain"}


async def test_a_page_reads_another_origin_only_with_its_leave(serve, render):
    def allowed(origin="*", **more):
        names = {f"Access-Control-Allow-{name}": value for name, value in more.items()}
        return page("read", headers={"Access-Control-Allow-Origin": origin, **names, **TEXT})

    def home(_):
        cases = {
            "own": ["/own"],
            "closed": [other("/closed")],
            "open": [other("/open")],
            "open, with cookies": [other("/open"), {"credentials": "include"}],
            "named": [other("/named"), {"credentials": "include"}],
            "opaque": [other("/closed"), {"mode": "no-cors"}],
            "delete": [other("/open"), {"method": "DELETE"}],
            "put": [other("/named"), {"method": "PUT", "body": "é"}],
            "redirected": ["/to-closed"],
            "redirected, open": ["/to-open"],
            "there and back": [other("/back")],
        }
        return app(f"""Promise.all(Object.entries({json.dumps(cases)}).map(async ([name, call]) =>
            await fetch(...call).then(r => r.text(), () => '') && name
        )).then(names => show(names.filter(Boolean).join('|')))""")

    def other(path):
        return web.url(path, 1)

    pages = {
        "/": home,
        "/own": page("read", headers=TEXT),
        "/closed": page("read", headers=TEXT),
        "/open": allowed(),
        "/named": lambda _: allowed(web.url(""), Credentials="true", Methods="PUT"),
        "/to-closed": lambda _: redirect(other("/closed")),
        "/to-open": lambda _: redirect(other("/open")),
        "/back": lambda _: redirect(web.url("/own?back"), **{"Access-Control-Allow-Origin": "*"}),
        "/own?back": page("read", headers=TEXT),
    }
    web = serve(site(pages), hosts=2)
    slots = {web.address(host): {"headers": {"X-Key": str(host)}} for host in (0, 1)}
    [row] = (await render([web.url()], DOWNLOAD_SLOTS=slots)).rows
    assert row["title"].split("|") == ["own", "open", "named", "put", "redirected, open"]
    assert row["detail"] == "Subrequests of the page were refused or failed: cross-origin (5)."
    unsafe = sorted((s.method, s.path, s.body) for s in web.log if s.method != "GET")
    assert unsafe == [
        ("OPTIONS", "/named", b""),
        ("OPTIONS", "/open", b""),
        ("PUT", "/named", "é".encode()),
    ]
    with_key = {(seen.host, seen.path) for seen in web.pages if "x-key" in seen.headers}
    assert with_key == {(0, "/"), (0, "/own"), (0, "/to-closed"), (0, "/to-open")}


async def test_a_page_cannot_borrow_the_login_of_the_url_that_led_to_it(serve, render):
    pages = {
        "/": lambda _: redirect(web.url("/app", 1)),
        "/app": lambda _: app(f"fetch('{web.url('/api')}')"),
    }
    web = serve(site(pages), hosts=2)
    url = web.url().replace("//", "//me:pw@")
    await render([url], DEFAULT_REQUEST_HEADERS={"Cookie": "id=1"})
    sent = [(seen.path, len({"authorization", "cookie"} & set(seen.headers))) for seen in web.pages]
    assert sent == [("/", 2), ("/app", 0), ("/api", 0)]
