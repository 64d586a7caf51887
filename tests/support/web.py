"""A scriptable web on loopback. It runs on its own thread and logs every request."""

import asyncio
import errno
import inspect
import re
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

HTML = "<!doctype html><title>Page</title><p>" + "Some words to read. " * 20
PATIENCE = 120  # Seconds to wait for what must happen. Only a failing test waits them out.

_LONGEST_TICK_MS = 10  # The kernel counts in ticks, and no request may seem earlier than it was.
_ROBOTS_TXT = re.compile(r"(http://[^/]+)?/robots\.txt")  # A proxy is sent the whole URL.


def page(body=HTML, status=200, headers=None):
    """The bytes of a whole response. A header set to None is left out."""
    body = body.encode() if isinstance(body, str) else body
    fields = {"Content-Type": "text/html", "Content-Length": len(body), **(headers or {})}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value is not None)
    return f"HTTP/1.1 {status} Status\r\n{head}\r\n".encode() + body


def redirect(location, status=302, **headers):
    return page("", status, {"Location": location, **headers})


def links(*hrefs):
    return page("".join(f'<a href="{href}">to {href}</a>' for href in hrefs))


async def never():
    await asyncio.Event().wait()


async def after(seconds, answer=None):
    await asyncio.sleep(seconds)
    return answer or page()


def by_path(request):
    """/status/N, /wait/SECONDS, /hang and /hops/N do as they say; all else is a page."""
    kind, value, *_ = [*request.path.split("/")[1:], ""]
    match kind:
        case "status":
            return page(status=int(value))
        case "wait":
            return after(float(value))
        case "hang":
            return never()
        case "hops" if int(value):
            return redirect(f"/hops/{int(value) - 1}", 301)
    return page()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _bind(addresses):
    """A port that is free on the first address may be taken on another."""
    while True:
        first = socket.create_server((addresses[0], 0))
        listeners, port = [first], first.getsockname()[1]
        try:
            for address in addresses[1:]:
                listeners.append(socket.create_server((address, port)))
        except OSError as error:
            for listener in listeners:
                listener.close()
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            return listeners


def wait_until(condition, seconds=PATIENCE):
    limit = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < limit, "the condition did not come true"
        time.sleep(0.01)


async def until(condition):
    """As `wait_until`, but the event loop goes on."""
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.01)


def _arrival(writer):
    """Returns when the last bytes came in. On a busy machine, the server reads them much later."""
    try:
        info = writer.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 56)
    except (AttributeError, OSError):  # The connection has closed.
        return time.monotonic()
    (waited_ms,) = struct.unpack_from("I", info, 52)  # tcpi_last_data_recv
    return time.monotonic() - max(0, waited_ms - _LONGEST_TICK_MS) / 1000


@dataclass
class Seen:
    host: int
    method: str
    path: str
    headers: dict
    body: bytes
    attempt: int  # 1 the first time that this host is asked for this path
    began: float
    writer: asyncio.StreamWriter
    ended: float | None = None


class Web:
    """`site(request)` gives bytes, None to hang up, or an awaitable of either. A dict of paths
    will do too; the rest of them are 404."""

    def __init__(self, site=by_path, hosts=1, robots=None, tls=None):
        self.site, self.robots, self._tls = site, robots, tls
        self.log, self.connections = [], 0
        self._listeners = _bind([self.address(host) for host in range(hosts)])
        self.port = self._listeners[0].getsockname()[1]
        self._attempts = {}
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(ready)], daemon=True)
        self._thread.start()
        assert ready.wait(PATIENCE)

    @staticmethod
    def address(host=0):
        return f"127.1.{host // 200}.{1 + host % 200}"

    def url(self, path="/", host=0):
        return f"http{'s' if self._tls else ''}://{self.address(host)}:{self.port}{path}"

    @property
    def pages(self):
        return [seen for seen in self.log if not _ROBOTS_TXT.fullmatch(seen.path)]

    @property
    def paths(self):
        return [seen.path for seen in self.pages]

    def on(self, host):
        return [seen for seen in self.pages if seen.host == host]

    def close(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join(5)

    async def _run(self, ready):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        servers = [
            await asyncio.start_server(
                lambda reader, writer, host=host: self._serve(host, reader, writer),
                sock=listener,
                ssl=self._tls,
                backlog=1024,
                limit=1 << 20,
            )
            for host, listener in enumerate(self._listeners)
        ]
        ready.set()
        await self._closing.wait()
        for server in servers:
            server.close()

    async def _serve(self, host, reader, writer):
        self.connections += 1
        try:
            with suppress(OSError, EOFError, asyncio.CancelledError):
                while await self._answer(host, reader, writer):
                    pass
        finally:
            self.connections -= 1
            writer.close()

    async def _answer(self, host, reader, writer):
        first = await reader.readexactly(1)
        if first == b"\x16":  # a TLS hello on a plain port
            writer.write(page("", 400))
            return False
        head = (first + await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
        request_line, *lines = head.strip().split("\r\n")
        method, path, _ = request_line.split(" ")
        pairs = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in pairs}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        attempt = self._attempts[host, path] = self._attempts.get((host, path), 0) + 1
        seen = Seen(host, method, path, headers, body, attempt, _arrival(writer), writer)
        self.log.append(seen)
        try:
            answer = await self._produce(seen, reader)
        finally:
            seen.ended = time.monotonic()
        if answer:
            writer.write(answer)
        return bool(answer)

    async def _produce(self, seen, reader):
        site = (self.robots or {}) if seen.path == "/robots.txt" else self.site
        answer = site(seen) if callable(site) else site.get(seen.path, page(status=404))
        if not inspect.isawaitable(answer):
            return answer
        working, hung_up = asyncio.ensure_future(answer), asyncio.ensure_future(reader.read(1))
        await asyncio.wait([working, hung_up], return_when=asyncio.FIRST_COMPLETED)
        answer = working.result() if working.done() else None
        working.cancel()
        hung_up.cancel()
        await asyncio.gather(working, hung_up, return_exceptions=True)
        return answer


def most_at_once(requests):
    return max(
        sum(other.began <= seen.began < (other.ended or float("inf")) for other in requests)
        for seen in requests
    )


def span(requests):
    return max(seen.began for seen in requests) - min(seen.began for seen in requests)
