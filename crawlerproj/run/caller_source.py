"""The list of a Python call, which comes over a socket."""

import json
import socket
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from threading import Event
from typing import Any

from scrapy.crawler import Crawler

from crawlerproj.config.arguments import Arguments
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.inputs.columns import find_layout
from crawlerproj.inputs.jsonvalues import as_text
from crawlerproj.inputs.listing import MAX_COLUMNS, Entry, Listing
from crawlerproj.inputs.templates import column_places, filled_entry
from crawlerproj.model.caller import LIST_BROKE, LIST_ENDED, Caller
from crawlerproj.model.exits import Exit, RunError, UsageError
from crawlerproj.model.urls import trim, with_base
from crawlerproj.run.list_source import ListSource
from crawlerproj.run.proving import Prover
from crawlerproj.run.seeder import Seeder
from crawlerproj.run.streaming import Streamer
from crawlerproj.scheduler import scheduler_of

_NAME = "the iterable"
# This many items more than QUEUE_SIZE may be read between two rows, so that every slot has work.
_MORE_WITHOUT_A_ROW = 1000


class _NoItems(RunError):
    """Ends the run of an empty iterable with success. As with an empty file, old outputs stay."""

    code = Exit.OK


class CallerSource(ListSource):
    """The `Source` for an iterable. Every item is an entry: none is a comment, header or blank."""

    def __init__(
        self,
        arguments: Arguments,
        seeder: Seeder,
        crawler: Crawler,
        streamer: Streamer,
        prover: Prover,
        caller: Caller,
    ) -> None:
        self._crawler, self._streamer, self._prover = crawler, streamer, prover
        self._scheduler, self._bound = scheduler_of(crawler), crawler.settings["QUEUE_SIZE"]
        self._socket = socket.socket(fileno=caller.list_descriptor)
        self._is_paced, self._has_broken = caller.is_paced, False
        self._sent = self._count_at_last_row = 0
        self._url_key: str | None = None
        self._columns: list[str] = []
        super().__init__(arguments, seeder, self._bound)
        self.may_block = True

    def step(self) -> bool:
        if self._is_paced and self._is_far_ahead():
            return False
        # This is read first, since the thread sets it after its last entry.
        has_broken = self._has_broken
        if super().step():
            return True
        if has_broken and self._is_idle():
            raise UsageError("The iterable raised an error.")
        return False

    def stop(self) -> None:
        """Stops taking items. Those already sent get their rows, and a generator keeps the rest."""
        if self._is_paced:
            self._is_paced = False
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RD)

    def _is_far_ahead(self) -> bool:
        if len(self._scheduler) >= self._bound or self._streamer.is_behind:
            return True
        # Repeats of a slow URL wait in neither queue.
        if self._streamer.sent != self._sent:
            self._sent, self._count_at_last_row = self._streamer.sent, self.count
        since_last_row = self.count - self._count_at_last_row
        return since_last_row >= self._bound + _MORE_WITHOUT_A_ROW and self._is_fetching()

    def _is_fetching(self) -> bool:
        return self._scheduler.has_pending_requests()

    def _is_idle(self) -> bool:
        """Returns True if every entry so far has had its row."""
        shutdown = Shutdown.of(self._crawler)
        if shutdown.reason or shutdown.scraper_tasks.running or self._is_fetching():
            return False
        return self._streamer.is_idle and not self._prover.is_busy

    def _open(self) -> Listing:
        return Listing(_NAME, "one URL an item", self._received(), self._columns)

    def _received(self) -> Iterator[Entry]:
        with suppress(OSError):
            self._socket.sendall(b"\n")  # This asks for the list.
            for number, line in enumerate(self._socket.makefile("rb"), 1):
                if line == LIST_ENDED and number == 1:
                    raise _NoItems("The iterable is empty.")
                if line == LIST_ENDED:
                    return
                if line == LIST_BROKE or not line.endswith(b"\n"):
                    self._has_broken = line == LIST_BROKE
                    break
                yield self._entry(number, json.loads(line))
        Event().wait()  # Returning would make a list that has broken off count as complete.

    def _entry(self, number: int, item: str | dict[str, Any]) -> Entry:
        base = self._arguments.base
        if template := self._arguments.template:
            cells = {"column_1": item} if isinstance(item, str) else item
            entry = Entry(number, "", self._values({k: as_text(v) for k, v in cells.items()}))
            entry = filled_entry(template, column_places(template, self._columns, _NAME), entry)
            return entry._replace(text=with_base(entry.text, base))
        if isinstance(item, str):
            return Entry(number, with_base(trim(item), base))
        cells = {name: as_text(value) for name, value in item.items()}
        if self._url_key is None and cells:
            self._url_key = self._find_url_key(cells)
        text = with_base(trim(cells.pop(self._url_key or "", "")), base)
        return Entry(number, text, self._values(cells))

    def _values(self, cells: dict[str, str]) -> list[str]:
        """Returns the cells in the order of the columns, to which it adds any that are new."""
        values = [cells.pop(name, "") for name in self._columns]
        for name in islice(cells, MAX_COLUMNS - len(self._columns)):
            self._columns.append(name)
            values.append(cells[name])
        return values

    def _find_url_key(self, cells: dict[str, str]) -> str:
        """Returns the key of the URL, judged by the first mapping: the next may come much later."""
        if "url" in cells and not self._arguments.column:
            return "url"
        sample = [list(cells), list(cells.values())]
        return sample[0][find_layout(sample, self._arguments, _NAME, has_header=True).column or 0]
