"""Finds where each line's expectations come from: a column of the list, or one value for all."""

import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from crawlerproj.model.exits import UsageError
from crawlerproj.model.masking import mask_password
from crawlerproj.model.urls import trim
from crawlerproj.verdicts.evidence import Evidence
from crawlerproj.verdicts.expectations import Expected, column_role, status_patterns
from crawlerproj.verdicts.rules import RowRules

_NEAR_MISS = 0.8
_NOTHING = Expected()


def _is_status(text: str) -> bool:
    return bool(status_patterns(text))


def _is_address(text: str) -> bool:
    return bool(re.match(r"https?://|\.{0,2}/|[^\s/]+[./]\S*$", text, re.IGNORECASE))


class _Kind(NamedTuple):
    fits: Callable[[str], bool]
    example: str
    likely_names: str  # This pattern matches the roles of columns that may hold it.


_KINDS = {
    "expect_status": _Kind(
        _is_status,
        "a status such as 301, 3xx or 301|308",
        r"(.*_)?(status|code)|redirect_type|type|expect.*",
    ),
    "expect_url": _Kind(
        _is_address,
        "a URL or a path",
        r"(.*_)?(new|target|destination|dest|expect\w*|redirects?|final|to)(_?(url|uri)|_.*)?",
    ),
    "expect_text": _Kind(
        bool,
        "text",
        r"expect\w*_(text|content|string|phrase)|(must|should)_(contain|say|show).*|contains",
    ),
}


class _ColumnOrValue(NamedTuple):
    column: int | None = None
    value: str = ""

    def read(self, cells: Sequence[str]) -> str:
        if self.column is None:
            return self.value
        return trim(cells[self.column] or "") if self.column < len(cells) else ""


class ExpectationSources:
    """Reads the expectations of a line from its cells, which are those of `columns`."""

    def __init__(self, columns: Sequence[str], rules: RowRules) -> None:
        self._columns, self._base = columns, rules.base
        self._sources = {name: _find(name, getattr(rules, name), columns) for name in _KINDS}
        self.has_any = any(source != _ColumnOrValue() for source in self._sources.values())
        text = self._sources["expect_text"]
        self.wants_text = text != _ColumnOrValue()
        self.only_text = text.value or None  # It is set when every line expects the same.

    def of_line(self, cells: Sequence[str], is_listed: bool = True) -> Expected:
        """Returns what a line expects. A URL that was found by following links expects nothing."""
        if not is_listed:
            return _NOTHING
        status, url, text = (source.read(cells) for source in self._sources.values())
        return Expected(status, url, text, self._base)

    def can_judge_by(self, notes: Evidence) -> bool:
        """Returns True if the stored notes are enough to check any line's expected text."""
        if self.only_text in notes.get("found", ()):
            return True
        return "text" in notes or not self.wants_text

    def check(self) -> None:
        """Raises UsageError for an argument that is neither a column nor a value of its kind."""
        for name, (_, value) in self._sources.items():
            if not value or name == "expect_text":
                continue
            near = None if "/" in value else _near(value, self._columns)
            if near or not _KINDS[name].fits(value):
                names = ", ".join(map(_quote, self._columns[:30])) or "none"
                hint = f"Did you mean {_quote(near)}?" if near else f"Other columns: {names}."
                raise UsageError(
                    f"{name} must be a column's name or {_KINDS[name].example},"
                    f" not {_quote(value)}. {hint}"
                )

    def doubts(self) -> list[str]:
        """Returns a note if `expect_text` is nearly a column's name. Any text is valid there."""
        if self.only_text and (near := _near(self.only_text, self._columns)):
            return [
                f"The list has no column {_quote(self.only_text)}, so every page must show that"
                f" text. Did you mean expect_text={_quote(near)}?"
            ]
        return []

    def describe(self, sample: Sequence[Sequence[str]]) -> list[str]:
        """Returns sentences on what is or could be expected. `sample` is some lines' cells."""
        found = [
            f"{name} from the column {_quote(self._columns[source.column])}"
            if source.column is not None
            else f"{name} {_quote(source.value)} for every line"
            for name, source in self._sources.items()
            if source != _ColumnOrValue()
        ]
        sentences = [f"Expectations: {', '.join(found)}."] if found else []
        for name, source in self._sources.items():
            if source == _ColumnOrValue() and (column := self._likely_column(name, sample)):
                sentences.append(f"To check the column {column}, add -a {name}={column}.")
        return sentences

    def _likely_column(self, name: str, sample: Sequence[Sequence[str]]) -> str | None:
        if {"line", "outcome"} <= set(self._columns):  # It is our own feed, which holds results.
            return None
        kind, taken = _KINDS[name], {source.column for source in self._sources.values()}
        for index, title in enumerate(self._columns):
            if index in taken or not re.fullmatch(kind.likely_names, column_role(title)):
                continue
            cells = list(filter(None, map(_ColumnOrValue(index).read, sample)))
            if 2 * sum(map(kind.fits, cells)) > len(cells):
                return _quote(title)
        return None


def _find(name: str, given: str | None, columns: Sequence[str]) -> _ColumnOrValue:
    if given and given in columns:
        return _ColumnOrValue(columns.index(given))
    indexes = {column_role(title): index for index, title in enumerate(columns)}
    index = indexes.get(column_role(given or name))
    if index is None and name != "expect_text":
        index = indexes.get(f"column_{given}")  # A column with no title goes by its number.
    if index is None and given and not _KINDS[name].fits(given) and not _near(given, columns):
        index = indexes.get(name)  # A job file may serve lists with either kind of header.
    if index is not None:
        return _ColumnOrValue(index)
    return _ColumnOrValue(value=trim(given or "").encode(errors="replace").decode())


def _near(value: str, columns: Sequence[str]) -> str | None:
    titles = {column_role(title): title for title in columns}
    nearest = get_close_matches(column_role(value), titles, 1, _NEAR_MISS)
    return titles[nearest[0]] if nearest else None


def _quote(text: str) -> str:
    return f'"{mask_password(text)[:100]}"'
