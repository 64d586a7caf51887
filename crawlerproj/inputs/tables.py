"""Turns the rows of any table into entries."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from crawlerproj.inputs.cells import Table, url_kind
from crawlerproj.inputs.columns import Layout
from crawlerproj.inputs.listing import FENCE, MAX_COLUMNS, Entry, Listing
from crawlerproj.model.exits import UsageError
from crawlerproj.model.urls import is_path, trim

_RULE = re.compile(r"[\s:+]*---[-\s:+]*")  # This stands under the header of a Markdown table.
_DATA_AFTER_HASH = re.compile(r"#(\d|[A-Z/0¡¿]+[!?]$|N/?[A-Z]$)")
_ESCAPED_FORMULA = ("'=", "'+", "'-", "'@")  # Our own CSV puts ' before a formula.


def table_listing(
    name: str, kind: str, rows: Iterator[Sequence[str]], sample: Table, layout: Layout
) -> Listing:
    """Returns the listing of `rows`, which start at the top and are numbered as in a sheet."""
    header = layout.header
    # With a template, no column is taken out: the URL's column lies beyond them all.
    column = MAX_COLUMNS + 1 if layout.column is None else layout.column
    start = 0 if header is None else header + 1
    titles = [trim(cell) for cell in sample[header]] if header is not None else []
    url_title = titles[column] if column < len(titles) else ""
    while titles and not titles[-1]:
        titles.pop()
    if len(titles) > MAX_COLUMNS:
        raise UsageError(f"{name} has more than {MAX_COLUMNS} columns.")
    columns: list[str] = []

    def widen(width: int) -> None:
        for index in range(len(columns), min(width, MAX_COLUMNS)):
            source = index if index < column else index + 1
            title = (titles[source] if source < len(titles) else "") or f"column_{source + 1}"
            while title in columns:
                title = f"{title}_{source + 1}"
            columns.append(title)

    def entries() -> Iterator[Entry]:
        for number, row in enumerate(islice(rows, start, None), start + 1):
            text = trim(row[column]) if column < len(row) else ""
            cells = [*row[:column], *row[column + 1 : MAX_COLUMNS + 1]]
            if not text and not any(map(trim, cells)):
                continue
            if row[0].startswith(FENCE) and not any(row[1:]):
                continue
            if "#" in row[0] and _is_comment(row, layout.column):
                continue
            if titles and text == url_title and list(map(trim, row[: len(titles)])) == titles:
                continue  # The header comes again where files were joined.
            if header is not None and number == start + 1 and _RULE.fullmatch("".join(row)):
                continue
            if text.startswith(_ESCAPED_FORMULA):
                text = text[1:]
            while len(cells) > len(columns) and not cells[-1]:
                cells.pop()
            if len(cells) > len(columns):
                widen(len(cells))
            yield Entry(number, text, cells)

    widen(len(titles) - 1 if column < len(titles) else len(titles))
    # A stream's columns are fixed at its first row, so the sample's must be known by then.
    for row in sample[start:]:
        if layout.column is None:
            widen(max((index + 1 for index, cell in enumerate(row) if cell), default=0))
        elif column < len(row) and (url_kind(row[column]) or is_path(row[column])):
            widen(max(index for index, cell in enumerate(row) if cell))
    where = f'the column "{url_title}"' if url_title else f"column {column + 1}"
    where = "the template" if layout.column is None else where
    above = "no header" if header is None else f"the header in row {header + 1}"
    remarks = [_passed_over(sample[:header])] if header else []
    description = f"{kind}, with {above} and the URLs in {where}"
    return Listing(name, description, entries(), columns, remarks + layout.remarks)


def _passed_over(rows: Table) -> str:
    if len(rows) == 1:
        return "1 row above the header was passed over."
    empty = sum(not any(map(trim, row)) for row in rows)
    of_them = f", {empty} of them empty" if empty else ""
    return f"{len(rows)} rows above the header were passed over{of_them}."


def _is_comment(row: Sequence[str], column: int | None) -> bool:
    """Returns True for a comment. `#12` in a column of ids is data, and so is Excel's `#N/A`."""
    first = row[0].strip()
    if column is None:
        return first.startswith("# ") and not any(row[1:])
    if not first.startswith("#") or _DATA_AFTER_HASH.match(first):
        return False
    if column == 0 or not any(row[1:]):
        return True
    return first.startswith("# ") and not any(map(url_kind, row[column : column + 1]))
