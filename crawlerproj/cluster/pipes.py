"""Messages between a child process and its parent: a length, then that many bytes."""

from typing import IO

STOP = b""


def send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8) + message)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    """Raises EOFError when the other side has gone."""
    return _read(pipe, int.from_bytes(_read(pipe, 8)))


def _read(pipe: IO[bytes], size: int) -> bytes:
    data = pipe.read(size)
    if len(data) < size:
        raise EOFError
    return data
