"""What a page may ask for."""

import select
import socket

from tests.render.sites import app, by_path, site
from tests.support.web import Web, after, most_at_once, page, redirect

MEDIA = """<img src=/image><video src=/video></video><link rel=stylesheet href=/style>
    <style>@font-face { font-family: f; src: url(/font) } body { font-family: f }</style>"""


def knocks(listener):
    return bool(select.select([listener], [], [], 0)[0])


async def test_nothing_reaches_a_blocked_network_or_a_file(serve, render, tmp_path):
    (tmp_path / "local.js").write_text("document.title = 'A file was read'")
    with (
        socket.create_server((Web.address(1), 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(tcp.getsockname())
        peer = "{}:{}".format(*tcp.getsockname())
        calls = f"fetch('http://{peer}/'); new WebSocket('ws://{peer}/');"
        script = f"""{calls} fetch('/bounce'); fetch('/to-file'); fetch('/logout');
            new Worker('/worker.js'); new SharedWorker('/worker.js');
            navigator.serviceWorker.register('/worker.js');
            navigator.sendBeacon('http://{peer}/'); new WebTransport('https://{peer}/');
            const call = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{peer}'}}]}});
            call.createDataChannel('x'); call.setLocalDescription();
            setTimeout(() => document.title += ` ${{open('http://{peer}/')}}`, 800)"""
        markup = f"""{MEDIA}<iframe src=http://{peer}/></iframe><iframe src=/frame></iframe>
            <link rel=preconnect href=http://{peer}/><script src=http://{peer}/></script>
            <script src={(tmp_path / "local.js").as_uri()}></script>"""
        worker = f"{calls} fetch('/from-worker')"
        web = serve(
            {
                "/": app(script, markup),
                "/worker.js": page(worker, headers={"Content-Type": "text/javascript"}),
                "/bounce": redirect(f"http://{peer}/"),
                "/to-file": redirect((tmp_path / "local.js").as_uri()),
            }
        )
        run = await render([web.url()], exclude="logout", BLOCKED_NETWORKS=f"{Web.address(1)}/32")
        assert (knocks(tcp), knocks(udp)) == (False, False)
    assert run.column("outcome", "title") == [("ok", "Loading null")]
    assert set(web.paths) == {"/", "/style", "/bounce", "/to-file", "/worker.js", "/from-worker"}


async def test_subrequests_carry_our_headers_and_media_can_be_let_in(serve, render):
    pages = {
        "/": lambda _: app(f"fetch('/moved'); fetch('{web.url('/api', 1)}')", MEDIA),
        "/moved": lambda _: redirect(web.url("/target", 1)),
    }
    web = serve(site(pages), hosts=2)
    await render(
        [web.url().replace("//", "//me:pw@")],
        RENDER_MEDIA=1,
        USER_AGENT="tester",
        DEFAULT_REQUEST_HEADERS={"Accept-Language": "fi"},
        DOWNLOAD_SLOTS={web.address(): {"headers": {"X-Key": "secret"}}},
    )
    assert {"/image", "/video", "/font", "/api", "/target"} < set(web.paths)
    for seen in web.pages:
        assert (seen.headers["user-agent"], seen.headers["accept-language"]) == ("tester", "fi")
        assert ("authorization" in seen.headers) == ("x-key" in seen.headers) == (seen.host == 0)


async def test_open_pages_and_their_subrequests_are_capped(serve, render, shared_chromium):
    open_tabs = []

    def answer(seen):
        if seen.path.startswith("/data"):
            open_tabs.append(len(shared_chromium.chromium._handler.context_wrappers))
            return after(0.15)
        asks = f"[1, 2, 3, 4].map(n => fetch('{web.url('/data', 3)}' + n, {{mode: 'no-cors'}}))"
        return app(f"Promise.all({asks}).then(() => show('Ready'))")

    web = serve(answer, hosts=4)
    urls = [web.url(f"/{host}", host) for host in range(3)]
    run = await render(urls, RENDER_MAX_PAGES=2, CONCURRENT_REQUESTS_PER_DOMAIN=2)
    assert set(by_path(run, "title").values()) == {"Ready"}
    assert most_at_once(web.on(3)) == 2
    assert max(open_tabs) == 2
