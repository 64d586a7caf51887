"""Runs the processes that parse pages which would block the event loop.

The executors of `concurrent.futures` and `multiprocessing` are not used: they cannot end one task,
they import the caller's main script again, and their workers outlive a `kill -9`.
"""

import asyncio
import pickle
import signal
import socket
import subprocess

from scrapy.http import Response

from crawlerproj.model.processes import start_module
from crawlerproj.pages.content import Content, Parts
from crawlerproj.pages.text import is_html
from crawlerproj.pages.title import title_of
from crawlerproj.pages.worker import HEADER, over_budget


class ParserProcesses:
    """Gives each page an idle process, or else a new one. The caller limits how many at once."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._idle: list[_ParserProcess] = []

    async def parse(self, response: Response, wanted: Parts) -> Content:
        """Returns the wanted parts of the response. Cancelling it kills the process at once."""
        page = response.url, response.headers, response.body, response.flags
        task = pickle.dumps((type(response), page, wanted, self._budget))
        worker = self._take()
        try:
            answer = await worker.exchange(task)
        except (ConnectionError, EOFError):
            return self._after_death(worker.end(), response, wanted)
        except BaseException:
            worker.end()
            raise
        self._idle.append(worker)
        content: Content | str = pickle.loads(answer)
        if isinstance(content, str):
            raise RuntimeError(content)
        return content

    def close(self) -> None:
        while self._idle:
            self._idle.pop().end()

    def _take(self) -> "_ParserProcess":
        while self._idle:
            if (worker := self._idle.pop()).is_alive():
                return worker
            worker.end()
        return _ParserProcess()

    def _after_death(self, code: int, response: Response, wanted: Parts) -> Content:
        if code >= 0:
            raise RuntimeError(f"the process that parses pages exited with code {code}")
        content = Content.blank(wanted)
        content.title = title_of(response) if is_html(response) else None
        if code == -signal.SIGVTALRM:
            content.shortfalls.append(over_budget(self._budget))
        else:
            content.shortfalls.append(f"It was not read: its parser was ended by signal {-code}.")
        return content


class _ParserProcess:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            self._process = start_module(
                "crawlerproj.pages.worker",
                theirs.fileno(),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,  # The worker exits when this pipe closes.
                stdout=subprocess.DEVNULL,
            )

    def is_alive(self) -> bool:
        return self._process.poll() is None

    async def exchange(self, task: bytes) -> bytes:
        loop = asyncio.get_running_loop()
        await loop.sock_sendall(self._socket, len(task).to_bytes(HEADER))
        await loop.sock_sendall(self._socket, task)
        return await self._read(int.from_bytes(await self._read(HEADER)))

    def end(self) -> int:
        """Kills the process, and returns its exit code."""
        with self._process, self._socket:
            self._process.kill()
        return self._process.returncode

    async def _read(self, size: int) -> bytes:
        loop, data = asyncio.get_running_loop(), bytearray()
        while len(data) < size:
            if not (part := await loop.sock_recv(self._socket, min(size - len(data), 1 << 18))):
                raise EOFError
            data += part
        return bytes(data)
