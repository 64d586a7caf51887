"""Where the list comes from: a file, standard input or one URL."""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Protocol

from crawlerproj.config.arguments import Arguments
from crawlerproj.inputs.listing import Entry, Listing
from crawlerproj.inputs.opening import is_pipe, open_list
from crawlerproj.model.exits import UsageError
from crawlerproj.run.seeder import Seeder

_MOST_CHARACTERS = 4 << 20  # This bounds the entries that wait in memory.
_BATCH_AFTER_A_STOP = 4500  # No request is kept waiting by a large batch any more.


class Source(Protocol):
    """Hands the entries of a list to the seeder, a batch at a time."""

    count: int  # This counts the entries so far.
    listing: Listing | None  # This says how it was read, once that is known.
    is_whole: bool  # No part of the list has been missed.
    needs_requests: bool  # It makes no progress until fetching has begun.
    may_block: bool  # It is a pipe, which may stay silent for any length of time.

    @property
    def is_done(self) -> bool: ...

    def step(self) -> bool:
        """Seeds the entries that have been read. Returns False if there were none."""

    def stop(self) -> None:
        """Notes that the crawl has stopped. `step` goes on with what needs no request."""

    def close(self) -> None: ...


class ListSource:
    """The `Source` for `file` and `url`. It reads on a thread, since a pipe may block."""

    is_whole = True
    needs_requests = False

    def __init__(self, arguments: Arguments, seeder: Seeder, queue_size: int) -> None:
        self._arguments, self._seeder = arguments, seeder
        self._batch_size = min(queue_size, 500)
        self._entries: deque[Entry] = deque()
        self._room = threading.Event()
        self._error: Exception | None = None
        self._has_ended = self._is_abandoned = False
        self.listing: Listing | None = None
        self.may_block = is_pipe(arguments.file)
        self.count = 0
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def is_done(self) -> bool:
        return self._has_ended and not self._entries and not self._error

    def step(self) -> bool:
        if self._error:
            raise self._error
        entries = [self._entries.popleft() for _ in range(len(self._entries))]
        self._room.set()
        if entries:
            self.count += len(entries)
            assert self.listing
            self._seeder.admit_entries(entries, self.listing)
        return bool(entries)

    def stop(self) -> None:
        self._batch_size = _BATCH_AFTER_A_STOP

    def close(self) -> None:
        self._is_abandoned = True
        self._room.set()

    def _open(self) -> Listing:
        return open_list(self._arguments)

    def _read(self) -> None:
        try:
            listing = self.listing = self._open()
            if not self._pass_on(listing.entries) and not self._is_abandoned:
                raise UsageError(f"{listing.name} holds no URLs.")
        except Exception as error:
            self._error = error
        self._has_ended = True

    def _pass_on(self, entries: Iterator[Entry]) -> bool:
        has_any, size, waiting = False, 0, self._entries
        for entry in entries:
            has_any = True
            waiting.append(entry)
            size += len(entry.text) + (sum(map(len, entry.cells)) if entry.cells else 0)
            if len(waiting) >= self._batch_size or size > _MOST_CHARACTERS:
                self._room.clear()
                if self._entries and not self._is_abandoned:
                    self._room.wait()
                size = 0
            if self._is_abandoned:
                break
        return has_any
