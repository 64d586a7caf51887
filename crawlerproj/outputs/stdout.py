"""Makes standard output a feed storage. A thread writes, so a full pipe blocks nothing."""

import asyncio
import io
import os
import select
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import IO

from scrapy import Spider

from crawlerproj.outputs.escaping import for_terminal


class _Pending(io.RawIOBase):
    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.chunks.append(bytes(data))
        return len(data)


class StandardOutput:
    """Collects what a feed writes, until `send` passes it on to the descriptor."""

    def __init__(self, descriptor: int = 1) -> None:
        self._descriptor, self._pending = descriptor, _Pending()
        self.is_terminal = os.isatty(descriptor)
        self.printer: Callable[[str], None] | None = None  # It prints above a progress bar.

    def open(self, spider: Spider) -> IO[bytes]:
        return self._pending  # type: ignore[return-value]

    def store(self, file: IO[bytes]) -> None:
        """Does nothing, because `send` takes what was written."""

    def write(self, data: bytes) -> None:
        self._pending.write(data)

    def send(self) -> asyncio.Future[None]:
        data, self._pending.chunks = b"".join(self._pending.chunks), []
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        Thread(target=self._write, args=(data, done), daemon=True).start()
        return done

    def _write(self, data: bytes, done: asyncio.Future[None]) -> None:
        settle = partial(done.set_result, None)
        try:
            if self.is_terminal:
                text = for_terminal(data.decode(errors="replace"))
                data = text.encode()
                if self.printer:
                    self.printer(text)
                    data = b""
            _write_all(self._descriptor, memoryview(data))
        except OSError as error:
            settle = partial(done.set_exception, error)
        with suppress(RuntimeError):  # The loop may have closed.
            done.get_loop().call_soon_threadsafe(settle)


def _write_all(descriptor: int, data: memoryview) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # Another user of the pipe has made it non-blocking.
            select.select([], [descriptor], [])
