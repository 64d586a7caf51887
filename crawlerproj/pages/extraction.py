"""Reads the columns of `[extract]` from a document, and gives each its declared type."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import jmespath
from parsel import Selector

from crawlerproj.config.extract import Extractor
from crawlerproj.config.values import flag
from crawlerproj.items import Row
from crawlerproj.pages.document import Document

_MOST_CHARACTERS = 32 << 20  # This limits one column.
_SURROGATE = re.compile("[\ud800-\udfff]")
# Separators of thousands are left out, since 1,234 and 1.234 mean different numbers by country.
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_INT64 = 1 << 63
_SHOWN_OF_VALUE = 40


def extract(document: Document, extractors: Mapping[str, Extractor]) -> tuple[Row, dict[str, str]]:
    """Returns the columns, and a sentence for each column with a value that is not of its type."""
    markup = _markup(document) if has_selectors(extractors) else None
    columns: Row = {}
    misfits: dict[str, str] = {}
    for name, extractor in extractors.items():
        try:
            found = _matches(document, markup, name, extractor)
        except RecursionError:
            document.shortfalls.append(f"It is nested too deeply to extract {name}.")
            found = []
        value = found if extractor.takes_all else next(iter(found), None)
        columns[name], misfit = with_type(name, value, extractor)
        if misfit:
            misfits[name] = misfit
    return columns, misfits


def with_type(name: str, value: Any, extractor: Extractor) -> tuple[Any, str | None]:
    """Returns a column's value in its declared type, and a sentence if any part became null."""
    kind = extractor.type
    if kind is None or value is None or (kind == "json" and extractor.language == "jmespath"):
        return value, None
    converted, misfit = [], None
    for part in value if extractor.takes_all else [value]:
        try:
            converted.append(None if part is None else _convert(part, kind))
        except (ValueError, OverflowError, RecursionError):
            converted.append(None)
            shown = json.dumps(part, ensure_ascii=False)
            shown = shown if len(shown) <= _SHOWN_OF_VALUE else shown[:_SHOWN_OF_VALUE] + "…"
            misfit = misfit or f"The value {shown} of {name} does not fit the type {kind}."
    return (converted if extractor.takes_all else converted[0]), misfit


def has_selectors(extractors: Mapping[str, Extractor]) -> bool:
    """Returns True if any of the extractors reads markup, and not JSON."""
    return any(extractor.language != "jmespath" for extractor in extractors.values())


def empty_columns(extractors: Mapping[str, Extractor]) -> Row:
    return {name: [] if extractor.takes_all else None for name, extractor in extractors.items()}


def is_empty(columns: Row) -> bool:
    return not any(any(value) if isinstance(value, list) else value for value in columns.values())


def _matches(
    document: Document, markup: Selector | None, name: str, extractor: Extractor
) -> list[Any]:
    language, query, takes_all, kind = extractor
    if language != "jmespath":
        values = _select(markup, language, query)
        return _within_limit(values, name, document) if takes_all else [next(values, None)]
    if (found := _search(document.json, query)) is None:
        return []
    is_one_value = kind == "json" and not takes_all  # An array is then kept whole.
    return found if isinstance(found, list) and not is_one_value else [found]


def _convert(value: Any, kind: str) -> Any:
    """Returns the value as this type. Raises ValueError if that would change its meaning."""
    if kind == "text":
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if kind == "json":
        return _storable(json.loads(value, strict=False)) if isinstance(value, str) else value
    if kind == "bool":
        return flag(value)
    if not _NUMBER.fullmatch(text := str(value).strip()):
        raise ValueError(text)
    if kind == "float" and math.isfinite(number := float(text)):
        return number
    if kind == "int" and -_INT64 <= (exact := Decimal(text)) < _INT64 and exact == int(exact):
        return int(exact)
    raise ValueError(text)


def _markup(document: Document) -> Selector | None:
    if document.html is not None:
        return Selector(root=document.html, type="html")
    if document.xml is None:
        return None
    markup = Selector(root=document.xml, type="xml")
    markup.remove_namespaces()
    return markup


def _select(markup: Selector | None, language: str, query: str) -> Iterator[Any]:
    if markup is None:
        return
    try:
        matches = markup.css(query) if language == "css" else markup.xpath(query)
    except (ValueError, TypeError, re.error):  # The query does not suit this page's values.
        return
    yield from (value for value in map(_value_of, matches) if value not in (None, ""))


def _within_limit(values: Iterator[Any], name: str, document: Document) -> list[Any]:
    """Returns the values up to a total size, since nested matches can far exceed their page."""
    kept: list[Any] = []
    room = _MOST_CHARACTERS
    for value in values:
        if room < 0:
            document.shortfalls.append(f"Only the first {len(kept):,} values of {name} were kept.")
            break
        room -= len(str(value))
        kept.append(value)
    return kept


def _value_of(match: Selector) -> Any:
    """Returns the match as text, or as the number or truth value that an XPath function gave."""
    value = match.root
    if isinstance(value, float):
        return int(value) if value.is_integer() else _storable(value)
    return value if isinstance(value, bool) else match.get().strip()


def _search(data: Any, query: str) -> Any:
    try:
        return None if data is None else _storable(jmespath.search(query, data))
    except (ValueError, TypeError, OverflowError):
        return None


def _storable(value: Any) -> Any:
    """Returns the value without infinities and lone surrogates, which no feed can hold."""
    match value:
        case str():
            return _SURROGATE.sub("\ufffd", value)
        case float():
            return value if math.isfinite(value) else None
        case list():
            return list(map(_storable, value))
        case dict():
            return {_storable(name): _storable(part) for name, part in value.items()}
    return value
