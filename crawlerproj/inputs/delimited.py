"""Reads CSV and similar tables, also with the mistakes that editing by hand leaves.

URLs may have commas, semicolons and bars in them, so much of this tells a table from plain lines.
With no header, what follows the delimiter decides. Words with spaces or capitals, a status, a date
or another URL split the line, and more of a query keeps it whole. Anything else splits it only in
a .csv or .tsv file.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain, islice
from typing import IO

from crawlerproj.config.arguments import Arguments
from crawlerproj.config.template import Template
from crawlerproj.inputs.blanks import is_aligned
from crawlerproj.inputs.cells import FILE_END, Name, Url, is_url_alone, name_kind, url_kind
from crawlerproj.inputs.columns import find_layout
from crawlerproj.inputs.lines import read_lines
from crawlerproj.inputs.listing import MAX_COLUMNS, MAX_RECORD, SAMPLE_ROWS, Listing
from crawlerproj.inputs.prose import is_sentence
from crawlerproj.inputs.tables import table_listing
from crawlerproj.model.exits import UsageError
from crawlerproj.model.urls import Address, parse_line, trim
from crawlerproj.verdicts.expectations import column_role

# The delimiters that each value of the argument `format` allows. The first is its default.
DELIMITED_FORMATS = {"csv": ",;|", "tsv": "\t", "commas": ",", "semicolons": ";", "bars": "|"}

_GUESSED = "The delimiter is a guess; -a format=text, commas, semicolons, bars or tsv overrules it."
_PATH_START = re.compile(r'(?<![^\t,;|"]) *(?:\.{0,2}/|(?=[\w-]+(?:/[a-z]|\.(?:html?|php)\b)))')
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\0])"?[ \t,;]*$', re.IGNORECASE)
_QUOTED_WHOLE = re.compile(r'"((?:[^"]|"")*+)"[,;]*\n?')

DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}

_OPEN_ENDED = re.compile(r"[?#]|/@-?\d")
_PARAMETER = re.compile(r"\w=|&\w")
# A status, a date, an e-mail address or a word with a capital.
_VALUE = re.compile(
    r"20[014]|30[123478]|40[01345]|410|429|50[0234]|\d{4}-\d\d-\d\d.*|\d\d?/\d\d?/\d+"
    r"|[\w.+-]+@[\w-]+\.[\w.-]+|[^\W\da-z_][^\W\d_]+"
)
_Score = tuple[int, ...]

ONE_COLUMN = "\0"

csv.field_size_limit(max(2 * MAX_RECORD, csv.field_size_limit()))


def delimited_listing(
    name: str, text: IO[str], head: list[str], arguments: Arguments, is_named_table: bool
) -> Listing | None:
    """Returns the table's listing, or None if `head`, the first lines of `text`, is no table."""
    lines = read_lines(text, MAX_RECORD)
    is_named_table = is_named_table or bool(arguments.column or arguments.template)
    allowed = DELIMITED_FORMATS.get(arguments.format or "", "")
    delimiter: str | None = allowed if len(allowed) == 1 else None
    if head and (stated := _SEPARATOR_LINE.match(head[0].rstrip("\n"))):
        delimiter = delimiter or stated[1]
        head, lines = ["\n", *head[1:]], chain(["\n"], islice(lines, 1, None))
    elif _is_quoted_whole(head):
        head, lines = list(map(_unquoted, head)), map(_unquoted, lines)
    is_guessed = not delimiter
    absolute = _with_absolute_paths(head) if arguments.base else head
    if arguments.template and not delimiter:
        delimiter = _delimiter_around_names(head, arguments.template, allowed)
    delimiter = delimiter or _find_delimiter(absolute, is_named_table, allowed) or allowed[:1]
    # A CSV file of one column may still have quotes, a title and a header.
    has_url = any(map(url_kind, absolute[:SAMPLE_ROWS]))
    is_one_column = arguments.column or arguments.template or (is_named_table and has_url)
    if not delimiter and (not is_one_column or is_aligned(head, arguments)):
        return None
    delimiter = delimiter or ONE_COLUMN
    sample = list(islice(_records(head, delimiter), SAMPLE_ROWS))
    if not sample:
        return None
    try:
        layout = find_layout(sample, arguments, name)
    except UsageError as error:
        if is_guessed and not is_named_table:
            error.args = (f"{error} If each line is one URL, say -a format=text.",)
        raise
    header, column = layout.header, layout.column
    rows = _records(lines, delimiter)
    if (
        delimiter in ",;|"
        and header is not None
        and column is not None
        and column < len(sample[header])
    ):
        width = len(sample[header])
        rows = _rejoined(rows, width, column, delimiter)
        sample[header:] = _rejoined(sample[header:], width, column, delimiter)
    listing = table_listing(name, _describe(delimiter), rows, sample, layout)
    if is_guessed and delimiter != ONE_COLUMN and delimiter != allowed[:1]:
        listing.remarks.append(_GUESSED)
    return listing


def _delimiter_around_names(head: list[str], template: Template, allowed: str) -> str | None:
    """Returns the delimiter that sets one of the template's names apart from other titles."""
    names = set(map(column_role, template.names))
    for delimiter in allowed or DELIMITERS:
        for row in _rows(head, delimiter):
            if names.intersection(map(column_role, row)) and len(row) > 1:
                return delimiter
    is_title = (column_role(line.strip('"\n')) in names for line in head[:SAMPLE_ROWS])
    return ONE_COLUMN if any(is_title) else None


def _with_absolute_paths(lines: list[str]) -> list[str]:
    """Returns the lines with paths made absolute, so that the search for a delimiter sees URLs."""
    return [_PATH_START.sub("https://base.invalid/", line) for line in lines]


def _describe(delimiter: str) -> str:
    separated = f"a table separated by {DELIMITERS.get(delimiter, repr(delimiter))}"
    return "one column" if delimiter == ONE_COLUMN else separated


def _is_quoted_whole(head: list[str]) -> bool:
    """Returns True if each row is one cell, as Excel saves CSV opened with the wrong delimiter."""
    lines = [line for line in head[:SAMPLE_ROWS] if line.strip()]
    if len(lines) < 2 or not all(map(_QUOTED_WHOLE.fullmatch, lines)) or url_kind(lines[0]):
        return False
    return _find_delimiter(list(map(_unquoted, lines)), is_named_table=False) is not None


def _unquoted(line: str) -> str:
    found = _QUOTED_WHOLE.fullmatch(line)
    return found[1].replace('""', '"') + "\n" if found else line


def _rejoined(
    rows: Iterable[list[str]], width: int, column: int, delimiter: str
) -> Iterator[list[str]]:
    """Yields the rows, and joins up what an unquoted delimiter in or before the URL split."""
    for row in rows:
        if len(row) > width and row[-1].strip():
            last = column + len(row) - width
            if url_kind(row[column]) == Url.FULL:
                follows = _what_follows(row[column], row[column + 1 : last + 1])
                if follows == Follows.URL or (follows == Follows.EITHER and column == width - 1):
                    row[column : last + 1] = [delimiter.join(row[column : last + 1])]
            elif column and url_kind(row[last]) > url_kind(row[column]):
                row[column - 1 : last] = [delimiter.join(row[column - 1 : last])]
        yield row


class Follows(IntEnum):
    """What follows a delimiter: more of the URL before it, or other cells."""

    URL = -1
    EITHER = 0
    LIKELY_CELLS = 1
    CELLS = 2


def _find_delimiter(lines: list[str], is_named_table: bool, allowed: str = "") -> str | None:
    """Returns the likeliest of the `allowed` delimiters, or None if the lines are no table."""
    scores = {one: _score(_rows(lines, one), one, is_named_table) for one in allowed or DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else None


def _what_follows(url: str, following: Sequence[str]) -> Follows:
    """Returns whether the cells that follow a URL are real cells, or more of that URL."""
    if not following[0].strip():
        return Follows.CELLS
    if any(" " in cell.rstrip() for cell in following) and not FILE_END.search(following[-1]):
        return Follows.CELLS
    if "?" not in url and any(url_kind(cell) == Url.FULL for cell in following):
        return Follows.CELLS
    is_value = _VALUE.fullmatch(following[0])
    if _OPEN_ENDED.search(url):
        return Follows.EITHER if is_value else Follows.URL
    if any(map(_PARAMETER.search, following)) and not is_value:
        return Follows.URL
    return (
        Follows.LIKELY_CELLS
        if is_value or url[-1] == "/" or FILE_END.search(url)
        else Follows.EITHER
    )


def _rows(lines: list[str], delimiter: str) -> list[list[str]]:
    rows = islice(_records(lines, delimiter), SAMPLE_ROWS)
    return [row for row in rows if any(map(trim, row)) and not _is_remark(row)]


def _is_remark(row: list[str]) -> bool:
    """Returns True for a comment, but not for a header `#url,name` or a row `#news,URL`."""
    first = row[0].strip()
    if not first.startswith("#"):
        return False
    if len(row) == 1 or row[1].startswith(" ") or url_kind(first[1:]):
        return True
    return not (_names_urls(row) or any(map(url_kind, row)))


def _score(rows: list[list[str]], delimiter: str, is_named_table: bool) -> _Score:
    """Returns a value that is greater for a likelier table, and empty if the rows are no table."""
    if delimiter == "\t" and all(sum(map(bool, map(trim, row))) == 1 for row in rows):
        return ()  # The lines are only indented.
    columns = [next((i for i, cell in enumerate(row) if url_kind(cell)), None) for row in rows]
    with_url = [(row, at) for row, at in zip(rows, columns, strict=True) if at is not None]
    if not with_url:  # It may be a table with no URLs, or none yet.
        width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
        is_regular = width > 1 and count > len(rows) / 2
        return (0, width) if is_regular and (is_named_table or _names_urls(rows[0])) else ()
    if not is_named_table and _is_mostly_prose(rows, columns):
        return ()
    split = [(row, at) for row, at in with_url if len(row) > 1]
    guesses = [_what_follows_in_row(row, at, delimiter) for row, at in split]
    widths = Counter(len(row) for row, _ in split)
    width = widths.most_common(1)[0][0] if split else 0
    above = rows[: next(i for i, at in enumerate(columns) if at is not None)]
    fits = any(len(row) == width for row in above)
    # A title, such as "Links, March", has a space after its comma.
    is_tight = any(len(row) > 1 and row[1][:1] != " " for row in above[-1:])
    has_header = is_tight or (fits and max(guesses) > Follows.EITHER)
    total = len(with_url)
    is_mostly_split = 2 * len(split) > total
    is_uniform = len(split) == total and len(widths) == 1
    if has_header:
        is_table = is_named_table or is_mostly_split or _names_urls(above[-1])
    elif delimiter == "\t" or 2 * guesses.count(Follows.CELLS) > total:
        is_table = is_mostly_split
    elif is_named_table and not above:
        has_some = 2 * len(split) >= total and sum(guesses) >= max(len(split), 2)
        is_table = sum(guesses) >= 0 if is_uniform else has_some
    else:
        is_table = is_uniform and total > 1 and sum(guesses) >= total / 2
    # Of two that split as many rows, the one that comes later is inside the cells.
    shortness = -sum(len(row[at]) for row, at in with_url)
    score = 1 + len(split) + has_header + fits, delimiter == "\t", shortness, width
    return score if is_table else ()


def _is_mostly_prose(rows: list[list[str]], columns: list[int | None]) -> bool:
    """Returns True if sentences and URLs among words outnumber the rows with a URL in a cell.

    `columns` has the column of each row's first URL.
    """
    shapes = Counter(
        (len(row), at) for row, at in zip(rows, columns, strict=True) if at is not None
    )
    (width, column), _ = shapes.most_common(1)[0]
    if any(len(row) == width > 1 and name_kind(row[column]) >= Name.PLAIN for row in rows):
        return False
    fitting = prose = 0
    for row, at in zip(rows, columns, strict=True):
        line = " ".join(row)
        if at is not None and len(row) > 1 and is_url_alone(trim(row[at])):
            fitting += 1
        elif at is None and len(row) != width:
            prose += "://" in line or is_sentence(line)
        elif at is None:
            prose += "://" in line
    return prose > fitting


def _names_urls(row: list[str]) -> bool:
    return any(name_kind(cell) >= Name.PLAIN for cell in row)


def _what_follows_in_row(row: list[str], column: int, delimiter: str) -> Follows:
    if column or not isinstance(parse_line(trim(delimiter.join(row))), Address):
        return Follows.CELLS
    return _what_follows(row[0], row[1:])


def _records(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Yields rows of cells. An unclosed quote spoils only its own line, unlike in `csv`."""
    source = iter(lines)
    line = next(source, None)
    while line is not None:
        if '"' not in line:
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
                line = taken[-1]  # Its quote ended the record, and may begin a valid cell.
                continue
        line = next(source, None)


def _split(line: str, delimiter: str) -> list[str]:
    line = line.rstrip("\n\x1a")
    return [line] if delimiter == ONE_COLUMN else line.split(delimiter, MAX_COLUMNS + 1)


def _continued(taken: list[str], source: Iterator[str]) -> Iterator[str]:
    """Yields a record's first line and then more from `source`, and adds those to `taken`."""
    yield taken[0]
    size = len(taken[0])
    # Even an empty line takes memory, so each counts as at least 16 characters.
    while size < MAX_RECORD and (line := next(source, None)) is not None:
        size += max(len(line), 16)
        taken.append(line)
        yield line


def _strictly(lines: Iterable[str], first: str, delimiter: str) -> list[str] | None:
    """Returns the record as `csv` reads it, or None if its quotes are not valid."""
    is_spaced = f'{delimiter} "' in first and f'{delimiter}"' not in first
    try:
        return next(csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=is_spaced))
    except csv.Error:
        return None


def _loosely(line: str, delimiter: str) -> list[str]:
    """Returns the cells of one line whose quotes may be unbalanced."""
    line = line.rstrip("\n\x1a")
    if '"' not in line or line.count('"') % 2:
        return [cell.removeprefix('"') for cell in _split(line, delimiter)]
    return next(csv.reader([line], delimiter=delimiter))


def _are_rows(lines: list[str], delimiter: str) -> bool:
    """Returns True if the lines of one record are whole rows between two stray quotes."""
    if len(lines) < (2 if delimiter == "\t" else 3):  # A note may well have one line like a row.
        return False
    shapes = (
        [url_kind(cell) == Url.FULL for cell in _split(line, delimiter)]
        for line in lines
        if line.strip()
    )
    first = next(shapes)
    return any(first) and all(shape == first for shape in shapes)
