"""nginx, answering at every address of 127.0.0.0/8, so that each can be another host."""

import os
import shutil
import socket
import subprocess
from getpass import getuser
from ipaddress import IPv4Address
from pathlib import Path
from typing import Self

import psutil

from benchmarks.measuring import require

_FIRST_HOST = IPv4Address("127.1.0.1")
_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
_CONFIGURATION = """
daemon off; worker_processes 1; user {user}; pid nginx.pid; worker_rlimit_nofile 16384;
events {{ worker_connections 8192; }}
http {{
    access_log off; log_not_found off; keepalive_requests 1000000; sendfile on; tcp_nopush on;
    open_file_cache max=1000; {temporary}
    types {{ text/html html; text/plain txt; application/json json; }}
    server {{
        listen {port} {tls};
        root {root};
        location = /robots.txt {{ return 200 "User-agent: *\\nDisallow: /admin/\\n"; }}
        location /page/ {{ try_files /page.html =404; }}
        location /shell/ {{ try_files /shell.html =404; }}
        location /failing/ {{ return 500; }}
    }}
}}
"""
_TLS = "ssl; ssl_certificate $server_addr.pem; ssl_certificate_key $server_addr.pem"


def address(host: int) -> str:
    return str(_FIRST_HOST + host)


def page_of(size: int) -> str:
    paragraph = '<p class="text">A few words about <a href="/other">another page</a> of ours.</p>\n'
    head = "<!doctype html><html><head><meta charset=utf-8><title>A page</title></head><body>"
    return f"{head}<h1>Heading</h1>{paragraph * (size // len(paragraph))}</body></html>"


class Nginx:
    """Serves `root`; /page/* is its page.html. With TLS, ADDRESS.pem is each host's certificate."""

    def __init__(self, folder: Path, root: Path | None = None, tls: bool = False) -> None:
        program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
        require(bool(program), "The benchmarks need nginx: apt-get install nginx-light")
        self._scheme = "https" if tls else "http"
        with socket.socket() as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            listener.bind(("0.0.0.0", 0))
            listener.listen(4096)
            listener.setblocking(False)
            self._port = listener.getsockname()[1]
            temporary = " ".join(f"{name}_temp_path .;" for name in _TEMPORARY)
            (folder / "nginx.conf").write_text(
                _CONFIGURATION.format(
                    user=getuser(),
                    port=self._port,
                    tls=_TLS * tls,
                    root=root or folder,
                    temporary=temporary,
                )
            )
            self._process = subprocess.Popen(
                [str(program), "-e", "nginx.log", "-p", folder, "-c", "nginx.conf"],
                env=os.environ | {"NGINX": f"{listener.fileno()};"},  # it inherits the socket
                pass_fds=[listener.fileno()],
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.wait()

    def url(self, path: str, host: int = 0) -> str:
        return f"{self._scheme}://{address(host)}:{self._port}{path}"

    @property
    def cpu(self) -> float:
        workers = psutil.Process(self._process.pid).children()
        return sum(sum(worker.cpu_times()[:2]) for worker in workers)
