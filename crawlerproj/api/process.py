"""The caller's side of a crawl. Scrapy runs in a child process, since its reactor runs only once.

Three sockets join the two. One carries the job there and the result back, and its end tells the
child that the caller has gone. One carries the list, and one the rows as JSON Lines.
"""

import asyncio
import contextvars
import json
import math
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from threading import Thread
from typing import Any, NamedTuple

from crawlerproj.model.caller import LIST_BROKE, LIST_ENDED, Caller
from crawlerproj.model.exits import CrawlError, Exit, UsageError

Item = str | Mapping[str, Any] | tuple[Any, ...]
Row = dict[str, Any]

_READ_BYTES = 1 << 16
_BATCH_BYTES = 1 << 16
_JOIN_TIME = 0.2  # a generator that is waiting for something cannot be interrupted
_SOURCES = ("file", "url", "sitemap")


class ChildExit(NamedTuple):
    code: int
    reason: str | None
    is_complete: bool


class ChildCrawl:
    """One crawl in a child process. Making it checks the call, and starts nothing."""

    def __init__(
        self, urls: Any, settings: Mapping[str, Any] | None, arguments: dict[str, Any]
    ) -> None:
        arguments = {name: value for name, value in arguments.items() if value is not None}
        _check_call(urls, settings, arguments)
        self._items = None if isinstance(urls, os.PathLike) else urls
        if urls is not None:
            arguments["file"] = os.fspath(urls) if self._items is None else "<iterable>"
        try:
            self._job = pickle.dumps((dict(settings or {}), arguments))
        except Exception as error:
            raise UsageError(f"A setting or argument cannot go to the crawler: {error}.") from None
        self._owner = os.getpid()
        self._process: subprocess.Popen[bytes] | None = None
        self._sender: ListSender | None = None
        self._pending = bytearray()

    def start(self) -> None:
        self._control, control = _socket_pair()
        self._rows, rows = _socket_pair()
        self._list, items = _socket_pair()
        with control, rows, items:
            list_descriptor = None if self._items is None else items.fileno()
            caller = Caller(rows.fileno(), list_descriptor, not isinstance(self._items, Sized))
            # In a session of its own, Ctrl-C reaches the caller alone, who then leaves the loop.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "crawlerproj.api.child", str(control.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=(control.fileno(), rows.fileno(), items.fileno()),
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,
            )
        with suppress(OSError):  # it has died, which `raise_any_error` will say
            message = pickle.dumps((self._owner, caller, self._job))
            self._control.sendall(message, socket.MSG_NOSIGNAL)
        if self._items is not None:
            self._sender = ListSender(self._items, self._list.dup())

    def receive(self) -> list[Row] | None:
        """Waits for more of the rows. None after the last."""
        return self._parse(self._rows.recv(_READ_BYTES))

    async def receive_async(self) -> list[Row] | None:
        self._rows.setblocking(False)
        return self._parse(await asyncio.get_running_loop().sock_recv(self._rows, _READ_BYTES))

    def raise_any_error(self) -> None:
        """After the last row. It waits for the child's end."""
        assert self._process
        answer = b""
        with suppress(OSError), self._control.makefile("rb") as control:
            answer = control.readline()
        code = self._process.wait()
        if self._sender and self._sender.error is not None:
            raise self._sender.error
        if not answer:
            how = f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"
            raise CrawlError(f"The crawler's process {how}.")
        result = ChildExit(*json.loads(answer))
        if result.code == Exit.BAD_USE:
            raise UsageError(result.reason)
        if result.code and not (result.code == Exit.FAILURES and result.is_complete):
            raise CrawlError(result.reason)

    def stop(self) -> None:
        """Returns at once. The child stops as on SIGTERM, so it still writes its files."""
        if self._process is None or os.getpid() != self._owner:  # a fork does not own the crawl
            return
        self._process.terminate()
        for channel in (self._control, self._rows, self._list):
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)
        if self._sender:
            self._sender.stop()

    def wait(self) -> None:
        if self._process is None or os.getpid() != self._owner:
            return
        try:
            self._process.wait()
        except KeyboardInterrupt:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            raise
        finally:
            for channel in (self._control, self._rows, self._list):
                channel.close()
        if self._sender:
            self._sender.wait()

    def _parse(self, data: bytes) -> list[Row] | None:
        if not data:
            return None
        self._pending += data
        if b"\n" not in data:
            return []
        *lines, self._pending = self._pending.split(b"\n")
        return [json.loads(line) for line in lines]


class ListSender:
    """Takes no item until the crawler asks for the list, so bad use costs a generator nothing."""

    def __init__(self, items: Iterable[Any] | AsyncIterable[Any], channel: socket.socket) -> None:
        self.error: BaseException | None = None  # what the iterable raised
        self._channel = channel
        self._task: asyncio.Task[None] | None = None
        self._thread: Thread | None = None
        if isinstance(items, Iterable):
            run = contextvars.copy_context().run
            self._thread = Thread(target=run, args=(self._send, items), daemon=True)
            self._thread.start()
        else:
            self._task = asyncio.create_task(self._send_async(items))

    def stop(self) -> None:
        if self._task:
            with suppress(RuntimeError):  # the loop has closed
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def wait(self) -> None:
        if self._thread:
            self._thread.join(_JOIN_TIME)

    def _send(self, items: Iterable[Any]) -> None:
        with self._channel as channel, suppress(OSError):  # the crawler wants no more
            if channel.recv(1):
                for data in self._batches(items):
                    channel.sendall(data, socket.MSG_NOSIGNAL)

    def _batches(self, items: Iterable[Any]) -> Iterator[bytes]:
        # A generator may take any time over its next item, so the last must not wait for it.
        least, batch = _BATCH_BYTES if isinstance(items, Sized) else 0, bytearray()
        try:
            for item in items:
                batch += _encode(item)
                if len(batch) >= least:
                    yield bytes(batch)
                    batch.clear()
        except GeneratorExit:
            raise
        except BaseException as error:
            self.error = error
        yield bytes(batch) + (LIST_ENDED if self.error is None else LIST_BROKE)

    async def _send_async(self, items: AsyncIterable[Any]) -> None:
        loop = asyncio.get_running_loop()
        with self._channel as channel, suppress(OSError):
            channel.setblocking(False)
            if not await loop.sock_recv(channel, 1):
                return
            iterator = aiter(items)
            while (data := await self._next(iterator)) not in (LIST_ENDED, LIST_BROKE):
                await loop.sock_sendall(channel, data)
            await loop.sock_sendall(channel, data)

    async def _next(self, iterator: Any) -> bytes:
        try:
            return _encode(await anext(iterator))
        except StopAsyncIteration:
            return LIST_ENDED
        except Exception as error:
            self.error = error
            return LIST_BROKE


def _encode(item: Any) -> bytes:
    """Whatever an item is, it gets a row: that of None says that it is no URL."""
    if hasattr(item, "_asdict"):  # a named tuple
        item = item._asdict()
    elif isinstance(item, tuple):  # as a database cursor gives
        item = {f"column_{place}": value for place, value in enumerate(item, 1)}
    if hasattr(item, "keys"):  # sqlite3.Row is no Mapping
        plain: Any = {str(name): _plain(value) for name, value in dict(item).items()}
    else:
        plain = "" if _plain(item) is None else str(_plain(item))
    return json.dumps(plain, default=str).encode() + b"\n"


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if isinstance(value, float) and math.isnan(value) else value  # pandas' empty cell


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair()
    for end in (ours, theirs):
        end.settimeout(None)  # whatever socket.setdefaulttimeout says
    return ours, theirs


def _check_call(urls: Any, settings: Any, arguments: dict[str, Any]) -> None:
    is_list = isinstance(urls, Iterable | AsyncIterable | os.PathLike)
    if isinstance(urls, str | bytes) or not (is_list or urls is None):
        raise UsageError(
            "urls must be an iterable of strings or mappings, or a Path,"
            f" not {type(urls).__name__}. For one URL, pass [url]; for a file, Path(name)."
        )
    if hasattr(urls, "columns"):  # a table's iterator gives its titles or columns, not its rows
        raise UsageError("urls is a table. Pass one column, or its rows as mappings.")
    if not isinstance(settings, Mapping | None):
        raise UsageError('settings must be a mapping, such as {"RATE_LIMIT": 5}.')
    for name in arguments:
        if name.isupper():
            raise UsageError(f'{name} is a setting: give it as settings={{"{name}": ...}}.')
        if name in _SOURCES and urls is not None:
            raise UsageError(f"Give urls or {name}, not both.")
    if urls is None and not arguments.keys() & {*_SOURCES, "job"}:
        raise UsageError("Say what to crawl: urls, sitemap= or job=.")
