"""Byte streams that can be looked into before they are read, files and pipes alike."""

import io
import select
import time
from collections.abc import Callable
from typing import IO

_CHUNK = 64 * 1024
_PIPE_PAUSE = 0.25


class Peekable(io.RawIOBase):
    """`pipe` is the stream that data ultimately comes from, if reading it may block."""

    def __init__(self, read: Callable[[int], bytes], pipe: IO[bytes] | None = None) -> None:
        self._read, self.pipe = read, pipe
        self._ahead = b""
        self.is_whole = False  # whether `peek` reached the end

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        """Up to `size` bytes. Fewer if a pipe has given a line and then takes its time."""
        patience_ends = None
        while len(self._ahead) < size and not self.is_whole:
            if self.pipe and b"\n" in self._ahead.lstrip():
                patience_ends = patience_ends or time.monotonic() + _PIPE_PAUSE
                wait = patience_ends - time.monotonic()
                if wait <= 0 or not select.select([self.pipe], [], [], wait)[0]:
                    break
            chunk = self._read(min(size - len(self._ahead), _CHUNK))
            self._ahead += chunk
            self.is_whole = not chunk
        return self._ahead[:size]

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self._ahead:
            data, self._ahead = self._ahead[: len(buffer)], self._ahead[len(buffer) :]
        else:
            data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
