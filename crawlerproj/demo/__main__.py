"""A small site on loopback: fine, slow, flaky, moved and dead pages, a wall and a soft 404.

    python -m crawlerproj.demo COMMAND...

runs the command while the site is up, with its list of URLs on the command's standard input.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PATHS = (
    *("/", "/about", "/slow", "/flaky", "/moved", "/gone", "/private/notes"),
    *("/guarded", "/shop/lamp", "/shop/discontinued"),
)


class _Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    has_failed = threading.Event()

    def do_GET(self) -> None:
        status, body = 200, f"<title>{self.path.strip('/').title() or 'Home'}</title>"
        match self.path:
            case "/robots.txt":
                body = "User-agent: *\nDisallow: /private\n"
            case "/slow":
                time.sleep(0.8)
            case "/flaky" if not self.has_failed.is_set():
                self.has_failed.set()
                status = 500
            case "/moved":
                status = 301
            case "/guarded":  # This challenge answers 200.
                body = '<title>One moment</title><script id="anubis_challenge"></script>'
            case "/" | "/about" | "/flaky" | "/shop/lamp":
                pass
            case path if path.startswith("/shop/"):  # These pages are missing, and yet answer 200.
                body = "<title>Shop</title><p>We have no such product."
            case _:
                status = 404
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            if status == 301:
                self.send_header("Location", "/about")
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def main(command: list[str]) -> int:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Site) as site, socket.socket() as silent:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        silent.bind(("127.0.0.1", 0))  # It is bound but not listening, so connections are refused.
        urls = [f"http://127.0.0.1:{site.server_port}{path}" for path in _PATHS]
        urls += [f"http://127.0.0.1:{silent.getsockname()[1]}/", "not a URL"]
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the command's to handle
        # A proxy could not reach a site on this machine's loopback.
        environment = os.environ | {"no_proxy": "127.0.0.1"}
        return subprocess.run(command, input="\n".join(urls), text=True, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
