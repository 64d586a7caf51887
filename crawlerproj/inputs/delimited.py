"""CSV and its relatives, and how to tell them from plain lines that have commas in them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice

from crawlerproj.core.urls import Address, parse_line, trim
from crawlerproj.inputs.columns import url_strength
from crawlerproj.inputs.lines import MAX_RECORD
from crawlerproj.inputs.tables import SAMPLE_ROWS

DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[ \t,;]*$', re.IGNORECASE)

csv.field_size_limit(max(MAX_RECORD, csv.field_size_limit()))


def records(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """A quote that never closes spoils its own line alone; the csv module would eat the rest."""
    source, pushed_back = iter(lines), deque[str]()
    taken: list[str] = []

    def next_line() -> str | None:
        return pushed_back.popleft() if pushed_back else next(source, None)

    def continued() -> Iterator[str]:
        yield taken[0]
        size = len(taken[0])
        while size < MAX_RECORD and (line := next_line()) is not None:
            size += len(line)
            taken.append(line)
            yield line

    spaced_quote = f'{delimiter} "'
    while (line := next_line()) is not None:
        if '"' not in line:
            yield line.rstrip("\n\x1a").split(delimiter)
            continue
        taken[:] = [line]
        skips = spaced_quote in line and f'{delimiter}"' not in line
        try:
            yield next(
                csv.reader(continued(), delimiter=delimiter, strict=True, skipinitialspace=skips)
            )
        except csv.Error:
            pushed_back.extendleft(reversed(taken[1:]))
            yield _loosely(line.rstrip("\n")[: MAX_RECORD - 1], delimiter)


def _loosely(line: str, delimiter: str) -> list[str]:
    if line.count('"') % 2:
        return [cell.removeprefix('"') for cell in line.split(delimiter)]
    return next(csv.reader([line], delimiter=delimiter))


def find_delimiter(lines: list[str], is_named_table: bool) -> str | None:
    """None when each line is one entry."""
    best, best_merit = None, (0, 0)
    for delimiter in DELIMITERS:
        rows = [
            row
            for row in islice(records(lines, delimiter), SAMPLE_ROWS)
            if any(map(trim, row)) and not row[0].startswith("# ")
        ]
        merit = _merit(rows, delimiter, is_named_table)
        if merit > best_merit:
            best, best_merit = delimiter, merit
    return best


def _merit(rows: list[list[str]], delimiter: str, is_named_table: bool) -> tuple[int, int]:
    """How many rows split into cells with a URL among them, and into how many cells."""
    places = [next((i for i, cell in enumerate(row) if url_strength(cell)), None) for row in rows]
    with_url = [(row, at) for row, at in zip(rows, places, strict=True) if at is not None]
    split = [(row, at) for row, at in with_url if len(row) > 1]
    if not with_url:  # perhaps a table with no URLs, or none yet
        width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
        is_regular = width > 1 and count > len(rows) / 2
        return (0, width) if is_regular and is_named_table else (0, 0)
    above = rows[: next(i for i, at in enumerate(places) if at is not None)]
    above = [row for row in above if not row[0].startswith("#") or len(row[0]) == 1]
    width = Counter(len(row) for row, _ in split).most_common(1)[0][0] if split else 0
    has_header = any(len(row) > 1 and " " not in row[1][:1] for row in above[-1:]) or any(
        len(row) == width for row in above
    )
    if not split:
        return (0, 1) if has_header and is_named_table else (0, 0)
    if has_header and (is_named_table or 2 * len(split) > len(with_url)):
        return len(split) + 1, width
    if delimiter == "\t" and 2 * len(split) >= len(with_url):
        return len(split), width
    if 2 * len(split) <= len(with_url) and not is_named_table:
        return 0, 0
    if 2 * sum(_cannot_be_one_url(row, at, delimiter) for row, at in split) >= len(with_url):
        return len(split), width
    is_uniform = len(split) == len(with_url) and all(len(row) == width for row, _ in split)
    has_lone_title = any(len(row) == 1 for row in above[-1:])
    return (len(split), width) if is_named_table and is_uniform and not has_lone_title else (0, 0)


def _cannot_be_one_url(row: list[str], place: int, delimiter: str) -> bool:
    if place or not isinstance(parse_line(trim(delimiter.join(row))), Address):
        return True
    rest = row[1:]
    if "?" not in row[0] and any(url_strength(cell) == 2 for cell in rest):
        return True
    return not any(rest) or any(" " in cell.rstrip() for cell in rest)
