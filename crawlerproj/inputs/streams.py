"""Byte streams that can be looked into before they are read, files and pipes alike."""

import io
import re
import select
import time
from collections.abc import Callable, Iterator
from typing import IO

_CHUNK = 64 * 1024
_PIPE_PAUSE = 0.25
# A title or a header alone does not show what kind of list will follow.
_LINE_WITH_URL = re.compile(rb"(?m)^(?!#)(?=.*(://|localhost|\w\.\w\w|\d\.\d)).*\n")


class Peekable(io.RawIOBase):
    """`pipe` is the stream that data ultimately comes from, if reading it may block."""

    def __init__(self, read: Callable[[int], bytes], pipe: IO[bytes] | None = None) -> None:
        self._read, self._pipe = read, pipe
        self._ahead = b""
        self.is_whole = False  # whether `peek` reached the end
        self.has_paused = False  # whether `peek` gave up waiting

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        """Up to `size` bytes. Fewer if a pipe has given a URL and then takes its time."""
        patience_ends = None
        while len(self._ahead) < size and not (self.is_whole or self.has_paused):
            if self._pipe and (patience_ends or _LINE_WITH_URL.search(self._ahead)):
                patience_ends = patience_ends or time.monotonic() + _PIPE_PAUSE
                wait = patience_ends - time.monotonic()
                if wait <= 0 or not select.select([self._pipe], [], [], wait)[0]:
                    self.has_paused = True
                    break
            chunk = self._read(min(size - len(self._ahead), _CHUNK))
            self._ahead += chunk
            self.is_whole = not chunk
        return self._ahead[:size]

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self._ahead:
            data, self._ahead = self._ahead[: len(buffer)], self._ahead[len(buffer) :]
        else:  # a terminal would wait for a second end of file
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
