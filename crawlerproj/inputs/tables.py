"""From rows of cells, whether of a CSV file or a sheet, to entries."""

from collections.abc import Iterator, Sequence

from crawlerproj.core.exits import BadUse
from crawlerproj.core.urls import trim
from crawlerproj.inputs.columns import Layout, Table, url_strength
from crawlerproj.inputs.listing import MAX_COLUMNS, Entry, Listing

SAMPLE_ROWS = 200


def table_listing(
    name: str, kind: str, rows: Iterator[Sequence[str]], sample: Table, layout: Layout
) -> Listing:
    """`rows` starts at the top of the table, so that row numbers are those of a spreadsheet."""
    header, column = layout
    titles = [trim(cell) for cell in sample[header]] if header is not None else []
    while titles and not titles[-1]:
        titles.pop()
    if len(titles) > MAX_COLUMNS:
        raise BadUse(f"{name} has more than {MAX_COLUMNS} columns.")
    columns: list[str] = []

    def widen(width: int) -> None:
        for place in range(len(columns), min(width, MAX_COLUMNS)):
            source = place + (place >= column)
            title = (titles[source] if source < len(titles) else "") or f"column_{source + 1}"
            while title in columns:
                title = f"{title}_{source + 1}"
            columns.append(title)

    def entries() -> Iterator[Entry]:
        for number, row in enumerate(rows, 1):
            if header is not None and number <= header + 1:
                continue
            text = trim(row[column]) if column < len(row) else ""
            cells = [*row[:column], *row[column + 1 : MAX_COLUMNS + 1]]
            if not text and not any(map(trim, cells)):
                continue
            if row[0].lstrip().startswith("#") and _is_comment(row, text, column):
                continue
            while len(cells) > len(columns) and not cells[-1]:
                cells.pop()
            if len(cells) > len(columns):
                widen(len(cells))
            yield Entry(number, text, cells)

    widen(len(titles) - (column < len(titles)))
    # A stream's columns are fixed at its first row, so the sample's must be known by then.
    for row in sample[0 if header is None else header + 1 :]:
        if column < len(row) and url_strength(row[column]):
            widen(max(place for place, cell in enumerate(row) if cell))
    where = (
        f'the column "{titles[column]}"' if titles[column : column + 1] else f"column {column + 1}"
    )
    above = "no header" if header is None else f"the header in row {header + 1}"
    return Listing(name, f"{kind}, with {above} and the URLs in {where}", entries(), columns)


def _is_comment(row: Sequence[str], url: str, column: int) -> bool:
    """`#12` in a column of ids is data, and so is the `#N/A` of a broken formula."""
    first = row[0].lstrip()
    if first.rstrip() in ("#N/A", "#REF!", "#VALUE!", "#NAME?"):
        return False
    return column == 0 or not url_strength(url)
