"""Reads new columns from saved bodies into the ledger, so that they cost no request.

A crawl does this before it reads its list. Every stored result that it then keeps, after a 304,
under REFETCH_AFTER or in a resume, has the new columns already. `scrapy export` does the same
on a copy of the ledger.
"""

import asyncio
import json
import os
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path

from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from scrapy.settings import BaseSettings

from crawlerproj.columns import any_needs
from crawlerproj.config.options import usable_cores
from crawlerproj.items import Row
from crawlerproj.ledger.definitions import (
    NOTE,
    Definitions,
    current_definitions,
    definitions_of,
    number_of,
)
from crawlerproj.ledger.results import Stage, to_json
from crawlerproj.ledger.store import Ledger
from crawlerproj.pages.content import Parts, parse_page
from crawlerproj.pages.extraction import with_type
from crawlerproj.pages.fields import fields_of
from crawlerproj.pages.reader import is_binary
from crawlerproj.pages.workers import ParserProcesses

_ROWS_AT_ONCE = 500
_START = 4096  # This many bytes tell whether a file is worth parsing.
# These fields also depend on a header, which is stored with a saved body if it was sent.
_HEADER_OF = {"canonical": "Link", "noindex": "X-Robots-Tag"}


def headers_to_store(response: Response) -> dict[str, str]:
    """Returns the headers that are needed, beside the body, to read any column later."""
    sent = {
        name: b", ".join(values).decode("latin-1")
        for name in _HEADER_OF.values()
        if (values := response.headers.getlist(name))
    }
    if "canonical" not in sent.get("Link", "").lower():
        sent.pop("Link", None)
    return sent


class UnusableBody(Exception):
    """Its text says why a saved body cannot give the columns."""


class Rereader:
    """Updates the body columns of stored results to the state's current definitions."""

    def __init__(
        self,
        ledger: Ledger,
        settings: BaseSettings,
        on_unusable: Callable[[Row, UnusableBody], None] = lambda item, error: None,
        has_pipelines: bool = False,
    ) -> None:
        self._db, self._state = ledger.db, ledger.state
        self._on_unusable, self._has_pipelines = on_unusable, has_pipelines
        self._wanted = current_definitions(ledger.state)
        self._max_size: int = settings["DOWNLOAD_MAXSIZE"]
        self._parsers = ParserProcesses(settings["PARSE_TIMEOUT"])

    async def update(self, table: str, condition: str = "1") -> None:
        """Updates the table's results that meet the SQL condition, with one parser on each core."""
        stale = self._stale_rows(table, condition)

        async def work() -> None:
            for row_id in stale:
                if row_id is not None:
                    await self._update_one(table, row_id)
                await asyncio.sleep(0)  # This lets the event loop act on a signal or the deadline.

        workers = [asyncio.ensure_future(work()) for _ in range(usable_cores())]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
            self._parsers.close()

    def _stale_rows(self, table: str, condition: str) -> Iterator[int | None]:
        """Yields the id of each row to update, and None after each batch to allow a pause."""
        is_stale = f"coalesce(json_extract(notes, '$.{NOTE}'), 0) != ? AND ({condition})"
        query = f"SELECT rowid, {is_stale} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
        current, last = self._state.current_definitions, 0
        while rows := self._db.execute(query, (current, last, _ROWS_AT_ONCE)).fetchall():
            last = rows[-1][0]
            yield from (row_id for row_id, is_wanted in rows if is_wanted)
            yield None

    async def _update_one(self, table: str, row_id: int) -> None:
        stored = self._db.execute(f"SELECT item, notes FROM {table} WHERE rowid = ?", (row_id,))
        item, notes = (json.loads(text or "{}") for text in stored.fetchone())
        had = definitions_of(self._state, notes)
        kept = {name: one for name, one in had.items() if self._wanted.get(name, ()) == one}
        lacking = {name: one for name, one in self._wanted.items() if name not in kept}
        found = _Found()
        if lacking and item.get("outcome") == "ok":
            try:
                found = await self._read(item | notes.get("untouched", {}), notes, had, lacking)
            except UnusableBody as error:
                self._on_unusable(item, error)
                return
            kept |= lacking
        _remove_columns(item, notes, had.keys() - (kept.keys() - lacking.keys()))
        found.add_to(item, notes)
        notes[NOTE] = number_of(self._state, kept)
        query = f"UPDATE {table} SET item = ?, notes = ? WHERE rowid = ?"
        self._db.execute(query, (to_json(item), to_json(notes), row_id))
        if found.columns and self._has_pipelines and table == "results":
            # The pipelines have not seen the new columns, so the URL is asked again for a 304.
            query = "UPDATE results SET state = ? WHERE rowid = ? AND state = ?"
            self._db.execute(query, (Stage.UNFINISHED, row_id, Stage.SETTLED))

    async def _read(
        self, item: Row, notes: Row, had: Definitions, lacking: Definitions
    ) -> "_Found":
        """Returns the lacking columns of one result. Raises UnusableBody."""
        found = _Found()
        if all(only_gains_a_type(had, lacking, name) for name in lacking):
            for name, extractor in lacking.items():
                assert extractor
                found.columns[name], misfit = with_type(name, item.get(name), extractor)
                found.misfits |= {name: misfit} if misfit else {}
            return found
        fields = [name for name, extractor in lacking.items() if extractor is None]
        headers = [_HEADER_OF[name] for name in fields if name in _HEADER_OF]
        if headers and "headers" not in notes:
            raise UnusableBody(f"version 1.1 saved it without its {headers[0]} header")
        response = self._response(item, notes, reads_binary="body" in fields)
        parts = Parts(
            outline=any_needs(fields, "outline"),
            main_text=any_needs(fields, "main_text"),
            extract={name: extractor for name, extractor in lacking.items() if extractor},
        )
        if is_binary(response):
            content = parse_page(response, parts)
        else:
            try:
                content = await self._parsers.parse(response, parts)
            except RuntimeError as error:
                raise UnusableBody(f"parsing failed ({error})") from None
        found.columns = fields_of(response, content, fields) | content.columns
        found.misfits, found.shortfalls = content.misfits, content.shortfalls
        if "truncated" in response.flags and not is_binary(response):
            size = len(response.body)
            found.shortfalls.append(f"Saved whole, but only {size:,} bytes of it were read.")
        found.depends_on_header = any(name in response.headers for name in headers)
        return found

    def _response(self, item: Row, notes: Row, reads_binary: bool) -> Response:
        """Returns the response that the crawl had, as far as parsing needs it."""
        if not isinstance(item.get("path"), str):
            raise UnusableBody("its body was not saved")
        if not self._state.save_folder:
            raise UnusableBody("version 1.1 did not store where it saved the bodies")
        url, path = str(item.get("final_url")), Path(self._state.save_folder, item["path"])
        sent = {**notes.get("headers", {}), "Content-Type": item.get("content_type")}
        headers = Headers({name: text for name, text in sent.items() if text}, encoding="latin-1")
        try:
            with path.open("rb") as file:
                size, body = os.fstat(file.fileno()).st_size, file.read(_START)
                if reads_binary or not is_binary(Response(url, headers=headers, body=body)):
                    file.seek(0)
                    body = file.read(min(size, self._max_size or size))
        except OSError as error:
            raise UnusableBody(f"{path} cannot be read: {error.strerror}") from None
        is_whole = len(body) == size
        is_altered = is_whole and sha256(body).hexdigest() != item.get("sha256")
        if size != item.get("bytes") or is_altered:
            raise UnusableBody(f"{path} has changed since it was saved")
        flags = ["rendered"] * bool(item.get("rendered")) + ["truncated"] * (not is_whole)
        kind = responsetypes.from_args(headers=headers, url=url, body=body)
        return kind(url, headers=headers, body=body, flags=flags)


class _Found:
    """The new columns of one result, and the sentences that they add to its `detail`."""

    def __init__(self) -> None:
        self.columns: Row = {}
        self.misfits: dict[str, str] = {}
        self.shortfalls: list[str] = []
        self.depends_on_header = False

    def add_to(self, item: Row, notes: Row) -> None:
        item.update((name, value) for name, value in self.columns.items() if value is not None)
        for sentence in (*self.shortfalls, *self.misfits.values()):
            if sentence not in (detail := str(item.get("detail") or "")):
                item["detail"] = f"{detail} {sentence}".strip()
        if self.misfits:
            notes["misfits"] = notes.get("misfits", {}) | self.misfits
        if self.shortfalls or self.depends_on_header:  # As in a crawl, a 304 must not keep it.
            notes.pop("validators", None)


def only_gains_a_type(had: Definitions, wanted: Definitions, name: str) -> bool:
    """Returns True if the column's stored value is enough to give its new one."""
    old, new = had.get(name), wanted[name]
    return bool(old and new and new.type != "json" and old == new._replace(type=None))


def _remove_columns(item: Row, notes: Row, names: set[str]) -> None:
    for name in names:
        item.pop(name, None)
        notes.get("untouched", {}).pop(name, None)
        if sentence := notes.get("misfits", {}).pop(name, None):
            item["detail"] = " ".join(str(item.get("detail") or "").replace(sentence, "").split())
    if not item.get("detail"):
        item.pop("detail", None)
