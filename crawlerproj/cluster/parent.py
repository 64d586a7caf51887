"""The parent process, seen from a child."""

import os
import pickle
import socket
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any

from crawlerproj.cluster.link import HEADER, framed


class Parent:
    """Reads on a thread, which ends the process when the parent goes, whatever the loop does."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._inbox: SimpleQueue[bytes] = SimpleQueue()
        Thread(target=self._read, daemon=True).start()

    def receive(self) -> Any:
        return pickle.loads(self._inbox.get())

    def send(self, message: object) -> None:
        with suppress(OSError):
            self._channel.sendall(framed(pickle.dumps(message)))

    def ask(self, message: object) -> Any:
        self.send(message)
        return self.receive()

    def _read(self) -> None:
        stream = self._channel.makefile("rb")
        try:
            while size := int.from_bytes(stream.read(HEADER)):
                self._inbox.put(stream.read(size))
        finally:
            os._exit(0)
