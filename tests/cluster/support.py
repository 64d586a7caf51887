import asyncio
import os
import subprocess
import sys
from pathlib import Path

from tests.support.crawling import ROOT
from tests.support.programs import is_listening
from tests.support.web import free_port, page, wait_until

SIGNED = {"DOWNLOADER_MIDDLEWARES": {"tests.cluster.components.SignsRequests": 100}}
_QUIET = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]


def spread(web, hosts, each):
    return [web.url(f"/{number}", host) for number in range(each) for host in range(hosts)]


def pids(requests):
    return {int(seen.headers["x-pid"]) for seen in requests}


class Sluice:
    """A site whose first pages answer, and whose others wait until it is opened."""

    def __init__(self, free=2):
        self.free, self.is_open = free, False

    async def __call__(self, request):
        while int(request.path[1:]) >= self.free and not self.is_open:
            await asyncio.sleep(0.01)
        return page()


class Dask:
    """A scheduler and its workers on loopback, started as their users start them."""

    def __init__(self, folder, protocol="tcp", env=None):
        self._folder, self._protocol, self._env, self._nodes = folder, protocol, env or {}, []
        port = free_port()
        self.address = f"{protocol}://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", "--port", str(port))
        wait_until(lambda: is_listening(port))

    def add_worker(self, threads=1, path=ROOT):
        arguments = self.address, "--nthreads", str(threads), "--no-nanny"
        return self._start("worker", *arguments, path=path)

    def close(self):
        for node in self._nodes:
            node.kill()
            node.wait()

    def _start(self, role, *arguments, path=ROOT):
        command = [Path(sys.executable).with_name("dask"), role, *arguments, *_QUIET]
        with (self._folder / f"{role}-{len(self._nodes)}.log").open("wb") as log:
            node = subprocess.Popen(
                [*command, "--protocol", self._protocol],
                cwd=self._folder,
                env=os.environ | self._env | {"PYTHONPATH": str(path)},
                stdout=log,
                stderr=log,
            )
        self._nodes.append(node)
        return node
