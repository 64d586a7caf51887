"""Reads xlsx, xls and ods.

calamine holds a whole sheet in memory, and aborts when a stray cell far away makes that too large.
So it runs in a process of its own with a memory limit, and ours stays small. The reader prints
the sheets, then answers each request with JSON rows and an empty line. A row is its cells and the
targets of its hyperlinks.
"""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import IO, Any

from crawlerproj.config.arguments import Arguments
from crawlerproj.config.values import did_you_mean
from crawlerproj.inputs.cells import Url, url_kind
from crawlerproj.inputs.columns import NoUrlColumn, find_layout
from crawlerproj.inputs.listing import SAMPLE_ROWS, Listing
from crawlerproj.inputs.tables import table_listing
from crawlerproj.model.exits import UsageError
from crawlerproj.model.processes import start_module
from crawlerproj.model.urls import trim

MAX_MEMORY = 1536 << 20

_TOO_LARGE = re.compile("memory|capacity overflow|cell limit", re.IGNORECASE)
_Row = tuple[list[str], list[tuple[int, str]]]


def workbook_listing(
    name: str, file: IO[bytes], arguments: Arguments, resources: ExitStack
) -> Listing:
    reader = _Reader(name, file, resources)
    sheets: dict[str, bool] = dict(reader.receive())
    visible = [title for title, is_visible in sheets.items() if is_visible]
    if arguments.sheet:
        title = _named_sheet(name, arguments.sheet, list(sheets))
    else:
        title = visible[0] if len(visible) == 1 else _find_sheet(name, reader, visible, arguments)
    rows = reader.rows(title, is_sample=False)
    first = list(islice(rows, SAMPLE_ROWS))
    if not first:
        raise UsageError(f'The sheet "{title}" of {name} is empty.')
    sample = [_cells(row) for row in first]
    layout = find_layout(sample, arguments, name)
    # A template takes an id as the cell shows it, whatever the cell links to.
    table = (
        row[0] if layout.column is None else _cells(row, layout.column)
        for row in chain(first, rows)
    )
    return table_listing(name, f'the sheet "{title}"', table, sample, layout)


def _cells(row: _Row, only_column: int | None = None) -> list[str]:
    """Returns the row's cells, with the targets of links in place of their labels."""
    cells, links = row
    if links:
        cells = cells.copy()
        for index, target in links:
            if only_column in (None, index) and _is_label(trim(cells[index]), target):
                cells[index] = target
    return cells


def _is_label(text: str, target: str) -> bool:
    """Returns True if the cell's text is a label, so that its link's target is the URL.

    A text that spells out a URL is used as it is, since editing a cell leaves its old link behind.
    """
    kind = url_kind(text)
    if not kind or text.endswith(("…", "...")):
        return True
    is_same = target.partition("://")[2].rstrip("/").lower() == text.rstrip("/").lower()
    return kind == Url.BARE and text.lower() in target.lower() and not is_same


def _named_sheet(name: str, wanted: str, titles: list[str]) -> str:
    for title in titles:
        if title.lower() == wanted.lower():
            return title
    if wanted.isdecimal() and 1 <= int(wanted) <= len(titles):
        return titles[int(wanted) - 1]
    listed, hint = ", ".join(titles), did_you_mean(wanted, titles)
    raise UsageError(f"{name} has no sheet {wanted}. Its sheets are {listed}.{hint}")


def _find_sheet(name: str, reader: "_Reader", titles: list[str], arguments: Arguments) -> str:
    column, base = arguments.column, arguments.base
    if arguments.template:  # The sheet that is meant has the template's columns, and no URLs.
        column = arguments.template.names[0]
        arguments = replace(arguments, column=column, template=None)
    with_urls = []
    for title in titles:
        sample = [_cells(row) for row in reader.rows(title, is_sample=True)]
        if sample and (column or any(url_kind(cell, base) for row in sample for cell in row)):
            try:
                find_layout(sample, arguments, name)
            except NoUrlColumn:
                continue
            except UsageError:
                pass  # There are several columns, which is said once the sheet is settled.
            with_urls.append(title)
    if len(with_urls) > 1:
        listed = ", ".join(f'"{title}"' for title in with_urls)
        raise UsageError(f"{name} has URLs in several sheets: {listed}. Choose one with -a sheet=.")
    if not with_urls:
        wanted = f"a column {column}" if column else "a column of URLs"
        raise UsageError(
            f"No sheet of {name} has {wanted}. Name one with -a sheet= and -a column=."
        )
    return with_urls[0]


class _Reader:
    def __init__(self, name: str, file: IO[bytes], resources: ExitStack) -> None:
        self._name, self._errors = name, resources.enter_context(TemporaryFile())
        self._process = resources.enter_context(
            start_module(
                "crawlerproj.inputs.workbook_reader",
                *(file.fileno(), MAX_MEMORY, SAMPLE_ROWS),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                pass_fds=[file.fileno()],
                bufsize=1,
                text=True,
            )
        )
        resources.callback(self._process.kill)

    def rows(self, title: str, is_sample: bool) -> Iterator[_Row]:
        with suppress(BrokenPipeError):
            print(json.dumps([title, is_sample]), file=self._process.stdin)
        while (row := self.receive()) is not None:
            yield row

    def receive(self) -> Any:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if line.endswith("\n"):
            return json.loads(line) if line.strip() else None
        self._process.wait()
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip()
        if not said or _TOO_LARGE.search(said):
            reason = "it needs more than 1.5 GiB of memory; save the sheet as CSV"
        elif "password" in said.splitlines()[-1].lower():
            reason = "it is protected by a password"
        else:
            reason = said.splitlines()[-1].partition(": ")[2][:200]
        raise UsageError(f"{self._name} cannot be read as a workbook: {reason}.")
