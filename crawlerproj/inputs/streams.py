"""Byte streams that can be read ahead, that unzip, or that notice when their file changes."""

import io
import os
import re
import select
import time
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from crawlerproj.inputs.listing import CHUNK
from crawlerproj.model.exits import UsageError

GZIP = b"\x1f\x8b"

_PIPE_PAUSE = 0.25
_COMPARED = 4096
# A title or a header alone does not show what kind of list will follow.
_LINE_WITH_URL = re.compile(rb"(?m)^(?!#)(?=.*(://|localhost|\w\.\w\w|\d\.\d)|/).*\n")


class Peekable(io.RawIOBase):
    """A stream that can be read ahead. `pipe` is its source, if reading from that may block."""

    def __init__(self, read: Callable[[int], bytes], pipe: IO[bytes] | None = None) -> None:
        self._read, self._pipe = read, pipe
        self._ahead = b""
        self.is_whole = False  # It is True once `peek` has reached the end.
        self.has_paused = False  # It is True once `peek` has given up waiting.

    def readable(self) -> bool:
        return True

    def peek(self, size: int, enough: re.Pattern[bytes] = _LINE_WITH_URL) -> bytes:
        """Returns the next `size` bytes, or fewer if a pipe has given `enough` and then pauses."""
        wait_ends = None
        while len(self._ahead) < size and not self.is_whole:
            if self._pipe and (wait_ends or enough.search(self._ahead)):
                wait_ends = wait_ends or time.monotonic() + _PIPE_PAUSE
                wait = wait_ends - time.monotonic()
                if self.has_paused or wait <= 0 or not select.select([self._pipe], [], [], wait)[0]:
                    self.has_paused = True
                    break
            chunk = self._read(min(size - len(self._ahead), CHUNK))
            self._ahead += chunk
            self.is_whole = not chunk
        return self._ahead[:size]

    def unread(self, data: bytes) -> None:
        self._ahead, self.has_paused = data + self._ahead, False

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self._ahead:
            data, self._ahead = self._ahead[: len(buffer)], self._ahead[len(buffer) :]
        else:  # Reading past the end would make a terminal wait for a second Ctrl-D.
            data = b"" if self.is_whole else self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Joined(io.RawIOBase):
    """Reads chunks of any size as one stream."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._pending = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        pending = self._pending or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(pending))
        buffer[:size], self._pending = pending[:size], pending[size:]
        return size


class Gunzipped(Joined):
    """The content of gzip members. Unlike GzipFile, it gives all of it before any stray bytes.

    Reading raises EOFError or zlib.error if a member is cut short or damaged.
    """

    def __init__(self, stream: Peekable) -> None:
        super().__init__(self._content(stream))
        self.has_stray_bytes = False

    def _content(self, stream: Peekable) -> Iterator[bytes]:
        while stream.peek(2) == GZIP:
            member = zlib.decompressobj(wbits=31)
            while not member.eof:
                data = member.unconsumed_tail or stream.read(CHUNK)
                content = member.decompress(data, CHUNK)
                if not (data or content or member.eof):
                    raise EOFError
                yield content
            stream.unread(member.unused_data)
        while not self.has_stray_bytes and (rest := stream.read(CHUNK)):
            self.has_stray_bytes = bool(rest.strip(b"\0 \r\n"))


class WatchedFile:
    """A regular file that raises UsageError once it is cut or rewritten. It may grow."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self._name, self.file = name, file
        self._stat = os.fstat(file.fileno())
        self._first_size = self._stat.st_size
        self._offsets = 0, max(self._first_size - _COMPARED, 0)
        self._ends = [os.pread(file.fileno(), _COMPARED, offset) for offset in self._offsets]

    def read(self, size: int) -> bytes:
        data = self.file.read(size)
        self.check()
        return data

    def check(self) -> None:
        was, now = self._stat, os.fstat(self.file.fileno())
        if (now.st_size, now.st_mtime_ns) == (was.st_size, was.st_mtime_ns):
            return
        has_grown = now.st_size >= was.st_size and now.st_size > self._first_size
        if not (has_grown and self._has_same_ends()):
            raise UsageError(
                f"{self._name} was cut or rewritten while it was being read."
                " Write a new list under another name, and rename it when it is whole."
            )
        self._stat = now

    def _has_same_ends(self) -> bool:
        return all(
            os.pread(self.file.fileno(), len(end), offset) == end
            for offset, end in zip(self._offsets, self._ends, strict=True)
        )
