"""Splits the lines of a CSV file into rows of cells, forgiving what hand-editing breaks."""

import csv
from collections.abc import Iterable, Iterator

from crawlerproj.inputs.cells import Url, url_kind
from crawlerproj.inputs.listing import MAX_COLUMNS, MAX_RECORD

ONE_COLUMN, SPACES = "\0", " "

csv.field_size_limit(max(2 * MAX_RECORD, csv.field_size_limit()))


def records(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """A quote that never closes spoils its own line alone; the csv module would eat the rest."""
    source = iter(lines)
    line = next(source, None)
    while line is not None:
        if delimiter == SPACES:
            yield line.split(maxsplit=MAX_COLUMNS + 1) or [""]
        elif '"' not in line:
            yield _split(line, delimiter)
        else:
            taken = [line]
            row = _strictly(_continued(taken, source), line, delimiter)
            if row is not None and not _are_rows(taken, delimiter):
                yield row
            elif len(taken) == 1:
                yield _loosely(line, delimiter)
            else:
                yield from (_loosely(swallowed, delimiter) for swallowed in taken[:-1])
                line = taken[-1]  # its quote ended the attempt, and may begin a sound cell
                continue
        line = next(source, None)


def _split(line: str, delimiter: str) -> list[str]:
    line = line.rstrip("\n\x1a")
    return [line] if delimiter == ONE_COLUMN else line.split(delimiter, MAX_COLUMNS + 1)


def _continued(taken: list[str], source: Iterator[str]) -> Iterator[str]:
    yield taken[0]
    size = len(taken[0])
    # Each line is charged for what it takes in memory, however short it is.
    while size < MAX_RECORD and (line := next(source, None)) is not None:
        size += max(len(line), 16)
        taken.append(line)
        yield line


def _strictly(lines: Iterable[str], first: str, delimiter: str) -> list[str] | None:
    is_spaced = f'{delimiter} "' in first and f'{delimiter}"' not in first
    try:
        return next(csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=is_spaced))
    except csv.Error:
        return None


def _loosely(line: str, delimiter: str) -> list[str]:
    line = line.rstrip("\n\x1a")
    if '"' not in line or line.count('"') % 2:
        return [cell.removeprefix('"') for cell in _split(line, delimiter)]
    return next(csv.reader([line], delimiter=delimiter))


def _are_rows(lines: list[str], delimiter: str) -> bool:
    """Whether the lines of one record are whole rows between two stray quotes."""
    if len(lines) < (2 if delimiter == "\t" else 3):  # a note may well have one line like a row
        return False
    shapes = (
        [url_kind(cell) == Url.FULL for cell in _split(line, delimiter)]
        for line in lines
        if line.strip()
    )
    first = next(shapes)
    return any(first) and all(shape == first for shape in shapes)
