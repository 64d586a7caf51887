"""Finds a table's header and its column of URLs, by their names and their content.

The header and all above it get no row, so a row that is in doubt counts as data.

A column is a candidate if its title says that it holds URLs, or if half of its filled cells are
URLs. With `base`, paths count as URLs. Among several candidates:

1. One called URL, URI, href or loc wins.
2. A plain title such as Address, Link or Website, in any language that we know, beats one such as
   Image URL or Source.
3. URLs with a scheme beat bare names such as ann.lee, unless the titles point the other way.
4. A column that holds an expectation is never chosen.

The list is refused if several are left, or if half the rows have no URL in the winner while
another column is full. With fewer gaps there is a notice.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from crawlerproj.config.arguments import Arguments
from crawlerproj.config.template import Template
from crawlerproj.config.values import did_you_mean
from crawlerproj.inputs.cells import (
    Name,
    Table,
    Url,
    is_page_name,
    is_title_of_paths,
    name_kind,
    url_kind,
)
from crawlerproj.model.exits import UsageError
from crawlerproj.model.masking import mask_password
from crawlerproj.model.urls import is_path, trim
from crawlerproj.verdicts.expectations import column_role

_OLD = re.compile(r"(?<![a-z])(old|from|source|current|legacy|before)(?![a-z])", re.IGNORECASE)
_NEW = re.compile(r"(?<![a-z])(new|to|target|destination|after)(?![a-z])", re.IGNORECASE)
_NUMBERED_TITLE = re.compile(r"column_\d+")
_TRY_BASE = "holds relative URLs, which need -a base=."

_DEEPEST = 50
_EXPECTATIONS = ("expect_url", "expect_status", "expect_text")
_NUMBER = re.compile(r"[+-]?\d[\d.,:/ -]*%?")
_YEAR = re.compile(r"(19|20)\d\d")
# What stands in a column of URLs where one is wrong or missing.
_FAILED_URL = re.compile(
    r"(\S*(:/|//|\w@\w|www\.)|/|mailto:|tel:|javascript:).*|[\W\d]+"
    r"|#?n/?a|none|null|tb[ad]|todo|unknown|missing",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    header: int | None  # This is its index in the sample.
    column: int | None  # None if a template makes the URLs
    remarks: list[str]
    is_doubtful: bool = False  # It was chosen for bare names alone, such as Node.js.


class NoUrlColumn(UsageError):
    """No column holds URLs, or none has the name that was given."""


class _ColumnFacts(NamedTuple):
    """What the sample shows of one column."""

    position: int
    title: str
    name: Name
    kind: Url  # Most of its URLs are of this kind.
    urls: int
    paths: int
    filled: int

    def beats(self, other: "_ColumnFacts") -> bool:
        """Returns True if this column more likely holds the URLs than `other`.

        If the titles point to one column and the content to the other, neither beats the other.
        """
        if self.name == Name.URL and other.name != Name.URL:
            return bool(self.urls)
        if self.kind > other.kind:
            return self.name >= other.name
        if self.kind < other.kind or self.name <= other.name:
            return False
        if other.kind == Url.BARE:
            return True
        # `Image URL` does not beat `Product`, nor `Page` a `Broken link`.
        return self.name == Name.PLAIN and not (other.name and is_page_name(self.title))

    @property
    def is_relative(self) -> bool:
        return 2 * self.paths > self.filled and self.urls < self.paths

    @property
    def role(self) -> str:
        return column_role(self.title or f"column_{self.position + 1}")

    @property
    def label(self) -> str:
        return _label(self.title, self.position)


def find_layout(sample: Table, arguments: Arguments, name: str, has_header: bool = False) -> Layout:
    """Returns the layout of a table whose first rows, empty ones too, are `sample`."""
    if arguments.template:
        return Layout(0 if has_header else template_header(sample, arguments.template), None, [])
    kinds = [[url_kind(cell, arguments.base) for cell in row] for row in sample]
    header = 0 if has_header else _find_header(sample, kinds, arguments)
    titles = [trim(cell) for cell in sample[header]] if header is not None else []
    width = max(map(len, sample))
    if arguments.column:
        return Layout(header, _named_column(arguments.column, titles, width, name), [])
    # It is our own feed, however few of its lines are URLs.
    if {"line", "url", "outcome"} <= set(titles):
        return Layout(header, titles.index("url"), [])
    start = 0 if header is None else header + 1
    body = [
        (row, kinds[index])
        for index, row in enumerate(sample)
        if index >= start and any(map(trim, row)) and not row[0].startswith("# ")
    ]
    expected = {"expect_url", "expect_text", *_expectation_titles(arguments)}
    columns = [_survey(position, titles, body) for position in range(width)]
    columns = [one for one in columns if one.role not in expected]
    relative = [f"The column {one.label} {_TRY_BASE}" for one in columns if one.is_relative][:1]
    candidates = _candidates(columns)
    if arguments.base and not candidates:  # A word such as `shoes` may be a relative URL.
        candidates = [column for column in columns if is_title_of_paths(column.title)]
    if not candidates:
        listed = [f"Its columns are {_quote(titles)}."] if titles else []
        advice = relative or ["Name one with -a column=."]
        raise NoUrlColumn(" ".join([f"{name} has no column of URLs.", *listed, *advice]))
    best = [one for one in candidates if not any(other.beats(one) for other in candidates)]
    if len(best) > 1:
        raise _several(name, best, relative)
    chosen = best[0]
    remarks = [] if chosen.name >= Name.PLAIN and not chosen.is_relative else relative
    if fuller := _fuller(chosen, candidates, len(body)):
        gaps = (
            f"Of the first {len(body)} rows, {chosen.urls} have a URL in the column {chosen.label}"
            f" and {fuller.urls} in {fuller.label}."
        )
        if 2 * chosen.urls <= len(body):
            raise _several(name, [chosen, fuller], [gaps])
        remarks.append(f"{gaps} Choose with -a column=.")
    is_doubtful = chosen.name == Name.OTHER and chosen.kind != Url.FULL
    return Layout(header, chosen.position, remarks, is_doubtful)


def template_header(sample: Table, template: Template) -> int | None:
    """Returns the index of the row that has most of the template's names."""
    names = set(map(column_role, template.names))
    counts = [len(names.intersection(map(column_role, row))) for row in sample[:_DEEPEST]]
    if any(counts):
        return counts.index(max(counts))
    if all(_NUMBERED_TITLE.fullmatch(name) for name in names):
        return None
    # The refusal will show the first row's cells as the columns that there are.
    return next((index for index, row in enumerate(sample) if any(row)), None)


def _fuller(chosen: _ColumnFacts, candidates: list[_ColumnFacts], rows: int) -> _ColumnFacts | None:
    """Returns a column with a URL in nearly every row, if the chosen one has gaps."""
    for other in candidates:
        is_plausible = other.kind >= chosen.kind or other.name >= Name.PLAIN
        if is_plausible and chosen.urls < 0.9 * rows <= other.urls:
            return other
    return None


def _several(name: str, columns: list[_ColumnFacts], remarks: list[str]) -> UsageError:
    labels = _listed([column.label for column in columns])
    sentences = [f"{name} has several columns that may hold the URLs: {labels}.", *remarks]
    sentences.append("Choose one with -a column=NAME or -a column=NUMBER.")
    old = next((column for column in columns if _OLD.search(column.title)), None)
    new = next((column for column in columns if _NEW.search(column.title)), None)
    if old and new and old is not new:
        sentences.append(f"For redirects, say -a column={old.label} -a expect_url={new.label}.")
    return UsageError(" ".join(sentences))


def _survey(
    position: int, titles: list[str], body: list[tuple[Sequence[str], list[Url]]]
) -> _ColumnFacts:
    """Returns what the sample shows of one column."""
    title = titles[position] if position < len(titles) else ""
    cells = [(row[position], kinds[position]) for row, kinds in body if position < len(row)]
    found = [kind for _, kind in cells if kind]
    usual = sorted(found)[len(found) // 2] if found else Url.NONE
    paths = sum(is_path(cell) for cell, _ in cells)
    filled = sum(bool(trim(cell)) for cell, _ in cells)
    return _ColumnFacts(position, title, name_kind(title), usual, len(found), paths, filled)


def _candidates(columns: list[_ColumnFacts]) -> list[_ColumnFacts]:
    named = [column for column in columns if column.name >= Name.PLAIN]
    with_urls = [column for column in columns if column.urls]
    # A column that says it holds URLs is believed as soon as one of its cells agrees.
    likely = [c for c in with_urls if 2 * c.urls >= c.filled or c.name >= Name.PLAIN]
    if likely:
        # What else the user may have meant: a column called URL, or one of relative addresses.
        return likely + [c for c in named if not c.urls and (c.name == Name.URL or c.paths)]
    # The first URL may stand below the sample.
    return [c for c in named if c.name == Name.URL or not c.filled] or with_urls


def _named_column(wanted: str, titles: list[str], width: int, name: str) -> int:
    if wanted in titles:
        return titles.index(wanted)
    for position, title in enumerate(titles):
        if column_role(title) == column_role(wanted):
            return position
    number = wanted.removeprefix("column_")
    if number.isdecimal() and 1 <= int(number) <= width:
        return int(number) - 1
    has = f"Its columns are {_quote(titles)}" if titles else f"It has {width}, and no header"
    raise NoUrlColumn(f"{name} has no column {wanted}. {has}.{did_you_mean(wanted, titles)}")


def _label(title: str, position: int) -> str:
    return f'"{mask_password(title)[:60]}"' if title else str(position + 1)


def _quote(titles: list[str]) -> str:
    return _listed([_label(title, position) for position, title in enumerate(titles)])


def _listed(labels: list[str]) -> str:
    return ", ".join(labels[:30]) + (", …" if len(labels) > 30 else "")


def _find_header(sample: Table, kinds: list[list[Url]], arguments: Arguments) -> int | None:
    """Returns the index of the header, if any. `kinds` has the kind of each cell of the sample."""
    rows = [[trim(cell) for cell in row] for row in sample]
    known = set(_EXPECTATIONS)
    if arguments.column and not arguments.column.isdecimal():
        known = {column_role(arguments.column)}
    # These may be values and not names, so they count only above the first URL.
    perhaps = _expectation_titles(arguments)
    for index, row in enumerate(rows[:_DEEPEST]):
        if any(kinds[index]):
            perhaps = set()
        if Url.FULL not in kinds[index] and (known | perhaps).intersection(map(column_role, row)):
            return index
    return _HeaderSearch(rows, kinds).header()


def _expectation_titles(arguments: Arguments) -> set[str]:
    """Returns the columns that the arguments may name, spelt as `column_role` spells them."""
    given = (arguments.expect_url, arguments.expect_status, arguments.expect_text)
    return {column_role(title) for title in given if title and not _NUMBER.fullmatch(title)}


class _HeaderSearch:
    """Finds the header by where the URLs begin, how wide the rows are, and the words in them."""

    def __init__(self, rows: list[list[str]], kinds: list[list[Url]]) -> None:
        self._rows, self._kinds = rows, kinds
        self._filled = [sum(map(bool, row)) for row in rows]
        url_columns = {
            index: {column for column, kind in enumerate(row) if kind}
            for index, row in enumerate(kinds)
            if any(row)
        }
        counts = Counter(column for columns in url_columns.values() for column in columns)
        # A URL that is alone in its column may be part of a title.
        self._columns = {column for column, count in counts.items() if count > 1}
        self._columns = self._columns or (url_columns[max(url_columns)] if url_columns else set())
        self._body = [
            index
            for index, columns in url_columns.items()
            if columns & self._columns and not _is_caption(rows[index])
        ] or list(url_columns)
        widths = sorted(self._filled[index] for index in self._body) or [max(self._filled)]
        self._usual = widths[len(widths) // 2]

    def header(self) -> int | None:
        named = [index for index in range(min(len(self._rows), _DEEPEST)) if self._is_named(index)]
        if wide := [index for index in named if self._is_wide(index)]:
            # Of equals, one after a blank row follows a title; one right below is data.
            return max(wide, key=lambda at: (self._best_name(at), self._filled[:at].count(0)))
        unnamed = self._unnamed()
        return named[-1] if named and (unnamed is None or unnamed < named[-1]) else unnamed

    def _best_name(self, index: int) -> Name:
        cells = enumerate(self._rows[index])
        over_urls = (cell for column, cell in cells if column in self._columns or not self._body)
        return max(map(name_kind, over_urls), default=Name.OTHER)

    def _is_named(self, index: int) -> bool:
        above = [row for row in self._body if row <= index]
        if above and not (len(above) == 1 and self._is_title(above[0], index)):
            return False
        return Url.FULL not in self._kinds[index] and self._best_name(index) >= Name.PLAIN

    def _is_title(self, index: int, header: int) -> bool:
        """Returns True if a row with a URL is the site's name, or a pair like `Property, URL`."""
        if self._filled[index] == 1:
            return self._usual > 2 or (self._usual == 2 and Url.FULL not in self._kinds[index])
        is_pair = self._filled[index] == 2 and not self._kinds[index][0]
        return is_pair and 0 in self._filled[index:header]

    def _is_wide(self, index: int) -> bool:
        return 2 * self._filled[index] > self._usual

    def _unnamed(self) -> int | None:
        """Returns the first full row of the block above the first URL."""
        if not self._body:
            return next(filter(self._is_wide, range(len(self._rows))), None)
        header = None
        for index in reversed(range(self._body[0])):
            if not self._filled[index] and header is not None:
                break
            if self._is_wide(index) and not self._is_data(index):
                header = index
        return header

    def _is_data(self, index: int) -> bool:
        row, below = self._rows[index], self._rows[self._body[0]]
        if Url.FULL in self._kinds[index]:
            return True
        if row[0].startswith("# "):
            return self._filled[index] < self._usual
        over_numbers = [
            cell for cell, under in zip(row, below, strict=False) if _NUMBER.fullmatch(under)
        ]
        if any(_NUMBER.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in over_numbers):
            return True
        over_urls = [row[column] for column in self._columns if column < len(row) and row[column]]
        return any(map(_FAILED_URL.fullmatch, over_urls)) or not any(over_urls + over_numbers)


def _is_caption(row: list[str]) -> bool:
    return row[0].endswith(":") or row[0].startswith("# ")
