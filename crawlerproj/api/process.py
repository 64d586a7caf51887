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
import sqlite3
import subprocess
from collections import OrderedDict
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from threading import Lock, Thread
from typing import Any, NamedTuple

from crawlerproj.model.caller import LIST_BROKE, LIST_ENDED, Caller
from crawlerproj.model.exits import CrawlError, Exit, UsageError
from crawlerproj.model.processes import start_module

Item = str | Mapping[str, Any] | tuple[Any, ...]
Row = dict[str, Any]

_READ_BYTES = 1 << 16
_BATCH_BYTES = 1 << 16
_JOIN_TIME = 0.2  # A generator that is waiting for something cannot be interrupted.
_ITEMS_IN_MEMORY = 50_000
_SOURCES = ("file", "url", "sitemap")


class ChildExit(NamedTuple):
    code: int
    reason: str | None
    is_complete: bool


class ChildCrawl:
    """One crawl in a child process. The constructor checks the call, and `start` starts it."""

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
        self._values = GivenValues()

    def start(self) -> None:
        self._control, control = _socket_pair()
        self._rows, rows = _socket_pair()
        self._list, items = _socket_pair()
        with control, rows, items:
            list_descriptor = None if self._items is None else items.fileno()
            caller = Caller(rows.fileno(), list_descriptor, not isinstance(self._items, Sized))
            self._process = start_module(
                "crawlerproj.api.child",
                control.fileno(),
                stdin=subprocess.DEVNULL,
                pass_fds=(control.fileno(), rows.fileno(), items.fileno()),
            )
        with suppress(OSError):  # The child has died, and `raise_any_error` will say so.
            message = pickle.dumps((self._owner, caller, self._job))
            self._control.sendall(message, socket.MSG_NOSIGNAL)
        if self._items is not None:
            self._sender = ListSender(self._items, self._list.dup(), self._values)

    def receive(self) -> list[Row] | None:
        """Waits for more rows and returns them. Returns None after the last row."""
        return self._parse(self._rows.recv(_READ_BYTES))

    async def receive_async(self) -> list[Row] | None:
        self._rows.setblocking(False)
        return self._parse(await asyncio.get_running_loop().sock_recv(self._rows, _READ_BYTES))

    def raise_any_error(self) -> None:
        """Waits for the child to end, and raises its error. Call it after the last row."""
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
        """Sends the child SIGTERM, so that it still writes its files. It does not wait."""
        if self._process is None or os.getpid() != self._owner:  # A fork must not stop it.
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
        self._values.close()

    def _parse(self, data: bytes) -> list[Row] | None:
        if not data:
            return None
        self._pending += data
        if b"\n" not in data:
            return []
        *lines, self._pending = self._pending.split(b"\n")
        rows = []
        for message in map(json.loads, lines):
            if isinstance(message, list):
                self._values.expect_row(*message)
            else:
                rows.append(self._values.put_back(message))
        return rows


class GivenValues:
    """Keeps each mapping until its row comes, so that the row gets the caller's own values.

    The crawler sees only their text. Some items never get a row, as with `rows=failed`, so the
    oldest move to a temporary file and memory stays flat.
    """

    def __init__(self) -> None:
        self._lock = Lock()  # The sender's thread adds, and the caller's thread takes.
        self._in_memory: OrderedDict[int, Row] = OrderedDict()
        self._unpicklable: dict[int, Row] = {}
        self._on_disk: sqlite3.Connection | None = None
        self._names: dict[str, str] = {}
        self._next: Row | None = None

    def add(self, line: int, values: Row) -> None:
        with self._lock:
            self._in_memory[line] = values
            if len(self._in_memory) > _ITEMS_IN_MEMORY:
                self._move_to_disk(*self._in_memory.popitem(last=False))

    def expect_row(self, line: int | None, names: dict[str, str] | None) -> None:
        """Notes which line the next row belongs to. See model/caller.py for the message."""
        self._names = names or self._names
        with self._lock:
            self._next = self._take(line) if line else None

    def put_back(self, row: Row) -> Row:
        """Returns the row with the values of its item. A key that the item lacked is None."""
        values, self._next = self._next, None
        if values is not None:
            row.update((name, values.get(key)) for key, name in self._names.items() if name in row)
        return row

    def close(self) -> None:
        with self._lock:
            if self._on_disk:
                self._on_disk.close()
                self._on_disk = None

    def _move_to_disk(self, line: int, values: Row) -> None:
        try:
            pickled = pickle.dumps(values)
        except Exception:
            self._unpicklable[line] = values
            return
        if not self._on_disk:  # SQLite makes a nameless temporary file for the empty name.
            self._on_disk = sqlite3.connect("", check_same_thread=False)
            self._on_disk.execute("CREATE TABLE items (line INTEGER PRIMARY KEY, pickled BLOB)")
        self._on_disk.execute("INSERT INTO items VALUES (?, ?)", (line, pickled))

    def _take(self, line: int) -> Row | None:
        values = self._in_memory.pop(line, None) or self._unpicklable.pop(line, None)
        if values is None and self._on_disk:
            query = "SELECT pickled FROM items WHERE line = ?"
            if found := self._on_disk.execute(query, (line,)).fetchone():
                values = pickle.loads(found[0])
        return values


class ListSender:
    """Sends the caller's iterable to the crawler, and pauses while the socket is full.

    It takes no item until the crawler asks for the list, so a refused call uses up none.
    """

    def __init__(
        self, items: Iterable[Any] | AsyncIterable[Any], channel: socket.socket, values: GivenValues
    ) -> None:
        self.error: BaseException | None = None  # The iterable has raised this.
        self._channel, self._values, self._count = channel, values, 0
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
            with suppress(RuntimeError):  # The loop has closed.
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def wait(self) -> None:
        if self._thread:
            self._thread.join(_JOIN_TIME)

    def _send(self, items: Iterable[Any]) -> None:
        with self._channel as channel, suppress(OSError):  # The crawler has stopped reading.
            if channel.recv(1):
                for data in self._batches(items):
                    channel.sendall(data, socket.MSG_NOSIGNAL)

    def _batches(self, items: Iterable[Any]) -> Iterator[bytes]:
        # A generator may be slow to give its next item, so each of its items is sent at once.
        least, batch = _BATCH_BYTES if isinstance(items, Sized) else 0, bytearray()
        try:
            for item in items:
                batch += self._encode(item)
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
            return self._encode(await anext(iterator))
        except StopAsyncIteration:
            return LIST_ENDED
        except Exception as error:
            self.error = error
            return LIST_BROKE

    def _encode(self, item: Any) -> bytes:
        """Returns the item as a line of JSON. Even None is sent, since every item gets a row."""
        self._count += 1
        if hasattr(item, "_asdict"):  # It is a named tuple.
            item = item._asdict()
        elif isinstance(item, tuple):  # A database cursor gives these.
            item = {f"column_{place}": value for place, value in enumerate(item, 1)}
        if hasattr(item, "keys"):  # sqlite3.Row is no Mapping.
            values = {str(name): value for name, value in dict(item).items()}
            self._values.add(self._count, values)
            plain: Any = {name: _plain(value) for name, value in values.items()}
        else:
            plain = "" if _plain(item) is None else str(_plain(item))
        return json.dumps(plain, default=str, skipkeys=True).encode() + b"\n"


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    # pandas has NaN for an empty cell.
    return None if isinstance(value, float) and math.isnan(value) else value


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair()
    for end in (ours, theirs):
        end.settimeout(None)  # The caller may have set a default timeout.
    return ours, theirs


def _check_call(urls: Any, settings: Any, arguments: dict[str, Any]) -> None:
    is_list = isinstance(urls, Iterable | AsyncIterable | os.PathLike)
    if isinstance(urls, str | bytes) or not (is_list or urls is None):
        raise UsageError(
            "urls must be an iterable of strings or mappings, or a Path,"
            f" not {type(urls).__name__}. For one URL, pass [url]; for a file, Path(name)."
        )
    if hasattr(urls, "columns"):  # Iterating over a data frame would give its titles, not its rows.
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
