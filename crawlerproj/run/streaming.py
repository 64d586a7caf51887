"""Writes rows to standard output as they finish. A slow reader holds the crawl back."""

import asyncio
import json
from collections.abc import Callable
from itertools import islice

from crawlerproj.items import Row
from crawlerproj.ledger.queues import StreamQueue
from crawlerproj.ledger.rows import Rows, feed_rows, selected
from crawlerproj.ledger.store import Ledger
from crawlerproj.model.exits import RunError
from crawlerproj.outputs.feeds import Feed
from crawlerproj.outputs.stdout import StandardOutput

_AT_ONCE = 200


class Streamer:
    """Writes the rows of the stream queue to a feed on standard output, a batch at a time."""

    def __init__(
        self,
        feed: Feed,
        output: StandardOutput,
        ledger: Ledger,
        stream_queue: StreamQueue,
        bound: int,
    ) -> None:
        self._feed, self._output, self._ledger = feed, output, ledger
        self._stream_queue, self._bound = stream_queue, bound
        self._writing: asyncio.Future[None] | None = None
        self._has_begun = False
        self._told_names: dict[str, str] = {}
        self.sent = 0  # This includes the rows that the argument `rows` leaves out.
        self.error: RunError | None = None

    @property
    def is_behind(self) -> bool:
        return self._stream_queue.size >= self._bound

    @property
    def is_idle(self) -> bool:
        return not self._stream_queue.size and not self._writing

    def step(self, on_written: Callable[[], None]) -> None:
        if self._writing and self._writing.done():
            self._note_end()
        if self._stream_queue.size and not self._writing and not self.error:
            self._writing = self._send(self._take())
            self._writing.add_done_callback(lambda _: on_written())

    async def finish(self) -> None:
        """Sends what is left, then the rows that never settled."""
        unsettled = self._rows().unsettled()
        await self._wait()
        while self._stream_queue.size and not self.error:
            self._writing = self._send(self._take())
            await self._wait()
        while not self.error:
            rows = list(islice(unsettled, _AT_ONCE))
            self._writing = self._send(rows, is_last=not rows)
            await self._wait()
            if not rows:
                break

    def _rows(self) -> Rows:
        return feed_rows(self._ledger, is_stream=True)

    def _take(self) -> list[Row]:
        rows = list(self._rows().of_lines(self._stream_queue.take(_AT_ONCE)))
        if "inlinks" in self._ledger.state.columns:  # They are not known until the crawl ends.
            for row in rows:
                row["inlinks"] = None
        return rows

    def _send(self, rows: list[Row], is_last: bool = False) -> asyncio.Future[None]:
        if not self._has_begun:
            self._has_begun = True
            self._feed.declare_types(self._rows().types)
            self._feed.begin(self._rows().columns)
        names = self._rows().input_names if self._feed.is_for_caller else {}
        self.sent += len(rows)
        rows = selected(rows, self._ledger.state.rules["rows"])
        if names:
            for row in rows:
                self._tell_caller(row["line"], names)
                self._feed.write([row])
        else:
            self._feed.write(rows)
        if is_last:
            self._feed.end()
        return self._output.send()

    def _tell_caller(self, line: int | None, names: dict[str, str]) -> None:
        """Tells a Python call which item the next row is for. See model/caller.py."""
        news = None if names == self._told_names else names
        self._told_names = names
        self._output.write(json.dumps([line, news]).encode() + b"\n")

    async def _wait(self) -> None:
        if self._writing:
            await asyncio.wait([self._writing])
            self._note_end()

    def _note_end(self) -> None:
        assert self._writing
        error, self._writing = self._writing.exception(), None
        if isinstance(error, BrokenPipeError):
            self.error = RunError("Standard output was closed by its reader.")
        elif error:
            self.error = RunError(f"Standard output could not be written: {error}.")
