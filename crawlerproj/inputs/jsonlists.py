"""Finds the list in a JSON document, or in JSON Lines."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, starmap
from typing import IO, Any

from crawlerproj.config.arguments import Arguments
from crawlerproj.inputs.cells import Name, Url, name_kind, url_kind
from crawlerproj.inputs.jsonrecords import (
    Record,
    Unreadable,
    first_url,
    flat_fields,
    records_listing,
)
from crawlerproj.inputs.jsonvalues import DECODER, Values, repaired
from crawlerproj.inputs.lines import read_lines
from crawlerproj.inputs.listing import MAX_NESTING, MAX_RECORD, SAMPLE_ROWS, Entry, Listing
from crawlerproj.model.exits import UsageError
from crawlerproj.model.urls import trim

_LONG_LIST = 1 << 16  # An object's list of more characters is streamed.
_LONG_OBJECT = 1 << 20  # So is an object of more characters that is itself the list.
_Object = dict[str, Any]
_RecordMaker = Callable[[str, Any], _Object]


def is_json_lines(head: str, is_named_so: bool) -> bool:
    first, _, rest = head.partition("\n")
    rest = rest.strip().removesuffix("```")
    try:
        value = DECODER.decode(repaired(first))
    except (ValueError, ArithmeticError, RecursionError):
        is_record = first.startswith('{"') and (is_named_so or rest.startswith('{"'))
        return is_record or first.startswith('"')
    if isinstance(value, list):  # It is a row, unless it holds the records.
        return bool(rest) and bool(value) and not isinstance(value[0], dict | list)
    if rest or not isinstance(value, dict):
        return True
    if _own_urls(value):
        return is_named_so or not _lists_in(value)
    return is_named_so and not _lists_in(value)


def json_lines_listing(name: str, text: IO[str], arguments: Arguments, sample_rows: int) -> Listing:
    def records() -> Iterator[Record]:
        for number, line in enumerate(read_lines(text, MAX_RECORD), 1):
            line = line.strip().lstrip("\ufeff")
            if line and not line.startswith(("#", "//", "```")):
                try:
                    yield number, DECODER.decode(repaired(line.removesuffix(",")))
                except (ValueError, ArithmeticError, RecursionError):
                    yield number, Unreadable(trim(line))

    return records_listing(name, "JSON Lines", records(), arguments, sample_rows)


def json_listing(name: str, text: IO[str], arguments: Arguments, skipped_lines: int) -> Listing:
    return _JsonDocument(name, Values(name, text, skipped_lines), arguments).listing()


class _JsonDocument:
    """Finds the list in a JSON document. Only a long list is streamed, and the rest is held."""

    def __init__(self, name: str, values: Values, arguments: Arguments) -> None:
        self._name, self._values, self._arguments = name, values, arguments
        self._column = arguments.column
        self._held: _Object = {}

    def listing(self) -> Listing:
        if self._values.upcoming != "start_map":
            return self._numbered("a JSON array", self._all_records())
        long_lists = self._long_lists()
        if first := next(long_lists, None):
            key, items = first
            if key is None:
                return self._numbered("a JSON object", items)
            if self._column != key:
                items = self._only_list(key, items, long_lists)
            return self._list_under(key, items)
        if self._values.upcoming:  # Objects follow one another, as jq prints them.
            return self._numbered("JSON objects", chain([self._held], self._all_records()))
        return self._held_listing()

    def _numbered(self, kind: str, records: Iterable[Any]) -> Listing:
        return records_listing(self._name, kind, enumerate(records, 1), self._arguments)

    def _list_under(self, key: str, items: Iterable[Any]) -> Listing:
        if self._column == key:  # Then it names no column of the list's own.
            self._arguments = replace(self._arguments, column=None)
        return self._numbered(f'JSON, the list "{key}"', items)

    def _all_records(self) -> Iterator[Any]:
        """Yields every record, also of the several arrays that Scrapy's `-o` leaves in one file."""
        values = self._values
        while values.upcoming:
            yield from values.items() if values.upcoming == "start_array" else [values.next()]

    def _long_lists(self) -> Iterator[tuple[str | None, Iterator[Any]]]:
        """Reads the object into `_held`, but yields each long list of URLs with its key.

        The key is None if the object is itself a long list.
        """
        values = self._values
        start, keys = values.position, values.keys()
        may_be_the_list = True
        for key in keys:
            is_by_url = may_be_the_list and bool(self._held) and self._is_keyed_by_url(key)
            if values.upcoming != "start_array" or key == "children" or is_by_url:
                self._held[key] = values.next()
            else:
                items, held, began = values.items(), list[Any](), values.position
                self._held[key] = held
                for item in items:
                    held.append(item)
                    if values.position - began > _LONG_LIST:
                        if self._is_wanted(key, held):
                            yield key, chain(held, items)
                            start, may_be_the_list = values.position, False
                        break
                for item in items:
                    held.append(item)
                    values.refuse_if_large(start)
            is_long = values.position - start > _LONG_OBJECT
            if may_be_the_list and is_long and (is_by_url or len(self._held) >= SAMPLE_ROWS):
                may_be_the_list = False
                if to_record := _record_maker(self._held, self._arguments.base):
                    yield None, self._members(keys, to_record)
                    return
            values.refuse_if_large(start)

    def _is_keyed_by_url(self, key: str) -> bool:
        base = self._arguments.base
        return url_kind(next(iter(self._held)), base) == url_kind(key, base) == Url.FULL

    def _members(self, keys: Iterator[str], to_record: _RecordMaker) -> Iterator[_Object]:
        """Yields a record for each member of the object: those that are held, and then the rest."""
        yield from starmap(to_record, self._held.items())
        yield from (to_record(key, self._values.next()) for key in keys)
        if self._values.upcoming:
            raise UsageError(f"{self._name} goes on after the object that is its list.")

    def _only_list(self, key: str, items: Iterator[Any], later: Iterator[Any]) -> Iterator[Any]:
        self._refuse_several()
        yield from items
        next(later, None)  # This reads on to the end, or to another list.
        self._refuse_several()
        if self._values.upcoming:
            raise UsageError(f'{self._name} goes on after the object with the list "{key}".')

    def _is_wanted(self, key: str, items: list[Any]) -> bool:
        column = self._column
        if self._arguments.template and not column:
            column = self._arguments.template.names[0]
        if column is None or column.isdecimal():
            return _has_urls(items, self._arguments.base)
        names = (name.lower() for item in items[:SAMPLE_ROWS] for name in flat_fields(item))
        return column == key or column.lower() in names

    def _held_listing(self) -> Listing:
        name, held, column = self._name, self._held, self._column
        if not column and (isinstance(held.get("roots"), dict) or "children" in held):
            entries = (Entry(n, trim(url)) for n, url in enumerate(_bookmarks(held, name), 1))
            return Listing(name, "browser bookmarks in JSON", entries)
        if to_record := _record_maker(held, self._arguments.base):
            return self._numbered("a JSON object", starmap(to_record, held.items()))
        lists = _lists_in(held, self._arguments.base)
        if self._arguments.template:  # Its list has the template's columns, and may have no URLs.
            found = [array for array in _arrays_in(held) if self._is_wanted(*array)]
            return (
                self._list_under(*found[0]) if len(found) == 1 else self._numbered("JSON", [held])
            )
        if column in lists:
            return self._list_under(column, lists[column])
        if not lists or column in _own_urls(held) or {"url", "outcome"} <= held.keys():
            return self._numbered("JSON", [held])
        self._refuse_several()
        return self._list_under(*lists.popitem())

    def _refuse_several(self) -> None:
        if self._arguments.template:
            return
        keys = [] if self._column else _own_urls(self._held)
        keys += _lists_in(self._held, self._arguments.base)
        if len(keys) > 1:
            listed = ", ".join(f'"{key[:60]}"' for key in keys[:30])
            raise UsageError(
                f"{self._name} has URLs under several keys: {listed}. Choose one with -a column=."
            )


def _own_urls(document: _Object) -> list[str]:
    """Returns the keys that make an object the record of one URL."""
    return [
        key
        for key, value in islice(document.items(), SAMPLE_ROWS)
        if isinstance(value, str) and name_kind(key) >= Name.PLAIN and url_kind(value) == Url.FULL
    ]


def _record_maker(document: _Object, base: str | None) -> _RecordMaker | None:
    """Returns how to make a record of each member, if the object is itself the list.

    It is if its keys are URLs, or if each key names a URL or a record.
    """
    first = dict(islice(document.items(), SAMPLE_ROWS))
    if first and all(url_kind(key, base) == Url.FULL for key in first):
        return lambda key, value: {"url": key, "value": value}
    if len(first) < 2 or max(map(name_kind, first)) >= Name.PLAIN:
        return None
    if all(isinstance(value, str) and url_kind(value, base) for value in first.values()):
        return lambda key, value: {"url": value, "key": key}
    if all(isinstance(value, dict) for value in document.values()) and not _lists_in(first, base):
        return lambda key, value: {"key": key, **(value if isinstance(value, dict) else {})}
    return None


def _has_urls(items: list[Any], base: str | None) -> bool:
    values = (value for item in items[:SAMPLE_ROWS] for value in flat_fields(item).values())
    return any(url_kind(first_url(value), base) for value in values)


def _lists_in(document: _Object, base: str | None = None) -> dict[str, list[Any]]:
    return {key: items for key, items in _arrays_in(document) if _has_urls(items, base)}


def _arrays_in(document: _Object, depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    """Yields the object's arrays, and those of inner objects with keys such as `data.items`."""
    for key, value in document.items():
        if isinstance(value, dict) and depth < 3:
            yield from ((f"{key}.{inner}", items) for inner, items in _arrays_in(value, depth + 1))
        elif isinstance(value, list):
            yield key, value


def _bookmarks(node: Any, name: str, depth: int = 0) -> Iterator[str]:
    if depth > MAX_NESTING:
        raise UsageError(f"{name} is nested more than {MAX_NESTING} deep.")
    if isinstance(node, dict):
        if isinstance(url := node.get("url", node.get("uri")), str):
            yield url
        roots = node.get("roots")
        node = list(roots.values()) if isinstance(roots, dict) else node.get("children")
    elif isinstance(node, str) and url_kind(node):
        yield node
    for child in node if isinstance(node, list) else ():
        yield from _bookmarks(child, name, depth + 1)
