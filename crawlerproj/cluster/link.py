"""A child process, seen from its parent: the driver, or a Dask worker that holds it as an actor."""

import asyncio
import socket
import subprocess
import sys
import weakref
from contextlib import suppress

from crawlerproj import __version__

HEADER = 8  # bytes of length before each message

_EXIT_PATIENCE = 2


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(HEADER) + message


class Link:
    """The child exits when the socket closes, so it outlives neither this object nor its process.

    Only strings and bytes pass, so that a worker with another version can still say so.
    """

    def __init__(self, version: str = __version__) -> None:
        if version != __version__:
            raise RuntimeError(f"it has version {__version__}, and the driver has {version}")
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "crawlerproj.cluster.child", *sys.path],
                stdin=theirs.fileno(),
                stdout=2,  # a stray print must not land among streamed rows
                start_new_session=True,  # a terminal's Ctrl-C is for the driver alone
            )
        self.end = weakref.finalize(self, _end, self._socket, process)

    async def exchange(self, message: bytes) -> bytes:
        """The child's answer, or nothing if it has gone."""
        try:
            await asyncio.get_running_loop().sock_sendall(self._socket, framed(message))
            return await self._read(int.from_bytes(await self._read(HEADER)))
        except (OSError, EOFError):
            return b""

    async def wait_for_exit(self) -> None:
        with suppress(OSError, EOFError):
            await self._read(1)

    async def _read(self, size: int) -> bytes:
        loop, parts = asyncio.get_running_loop(), []
        while size:
            parts.append(await loop.sock_recv(self._socket, min(size, 1 << 18)))
            if not parts[-1]:
                raise EOFError
            size -= len(parts[-1])
        return b"".join(parts)


def _end(channel: socket.socket, process: "subprocess.Popen[bytes]") -> None:
    channel.close()
    process.kill()  # it may be too stuck to notice
    with suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_PATIENCE)
