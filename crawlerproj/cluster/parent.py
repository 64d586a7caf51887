"""A child's view of its parent. It exits when the pipe closes, and so is never an orphan."""

import asyncio
import os
import pickle
import threading
from collections import deque
from typing import IO

from crawlerproj.cluster import pipes


class Parent:
    def __init__(self, orders: IO[bytes], harvests: IO[bytes]) -> None:
        self._orders, self._harvests = orders, harvests
        self.batches: deque[bytes] = deque()
        self.wants_stop = False

    def listen(self, loop: asyncio.AbstractEventLoop, arrived: asyncio.Event) -> None:
        def read() -> None:
            try:
                while True:
                    message = pipes.receive(self._orders)
                    if message == pipes.STOP:
                        self.wants_stop = True
                    else:  # the job comes before every batch, and is known by now
                        self.batches.append(pipes.receive(self._orders))
                    loop.call_soon_threadsafe(arrived.set)
            finally:
                os._exit(0)

        threading.Thread(target=read, daemon=True).start()

    def reply(self, message: object) -> None:
        try:
            pipes.send(self._harvests, pickle.dumps(message))
        except BrokenPipeError:
            os._exit(0)
