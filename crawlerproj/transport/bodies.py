"""Bodies on their way in. Together they take a fixed amount of memory, and overflow to disk."""

import os
from tempfile import TemporaryFile, gettempdir
from typing import IO

from crawlerproj.model.exits import CrawlError

_BLOCK = 128 * 1024
_MEMORY = 24 << 20


class Spool:
    """One file of reusable blocks, so that overflow costs a single descriptor."""

    def __init__(self) -> None:
        self.in_memory = 0
        self.large_windows = 0  # Brotli and zstd bodies that are being decoded as they come
        self._file: IO[bytes] = TemporaryFile(buffering=0)
        self._free: list[int] = []
        self._end = 0

    def write(self, block: bytes) -> int:
        """Stores one block, and returns its offset."""
        if not self._free:
            self._free.append(self._end)
            self._end += _BLOCK
        offset, written = self._free.pop(), 0
        try:
            while written < len(block):
                written += os.pwrite(self._file.fileno(), block[written:], offset + written)
        except OSError as error:
            raise CrawlError(
                f"A body could not be held in TMPDIR ({gettempdir()}): {error.strerror}."
            ) from None
        return offset

    def read(self, offset: int) -> bytes:
        return os.pread(self._file.fileno(), _BLOCK, offset)

    def free(self, offsets: list[int]) -> None:
        self._free += offsets

    def close(self) -> None:
        self._file.close()


class Body:
    """One body. Its start goes to the spool when all bodies together take too much memory."""

    __slots__ = ("_blocks", "_held", "_spool", "_tail")

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._blocks: list[int] = []
        self._tail: list[bytes] = []
        self._held = 0

    @property
    def is_on_disk(self) -> bool:
        return bool(self._blocks)

    @property
    def in_memory(self) -> int:
        return self._held

    def append(self, data: bytes) -> None:
        self._tail.append(data)
        self._held += len(data)
        self._spool.in_memory += len(data)
        if self._held >= _BLOCK and self._spool.in_memory > _MEMORY:
            self._spill()

    def read(self) -> bytes:
        return b"".join([*map(self._spool.read, self._blocks), *self._tail])

    def clear(self) -> None:
        self._spool.in_memory -= self._held
        self._spool.free(self._blocks)
        self._blocks, self._tail = [], []
        self._held = 0

    def _spill(self) -> None:
        data = b"".join(self._tail)
        whole = len(data) - len(data) % _BLOCK
        for start in range(0, whole, _BLOCK):
            self._blocks.append(self._spool.write(data[start : start + _BLOCK]))
        self._tail = [data[whole:]]
        self._held -= whole
        self._spool.in_memory -= whole
