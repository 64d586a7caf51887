"""JSON arrays and JSON Lines, streamed; other JSON documents, read whole."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

from crawlerproj.core.exits import BadUse
from crawlerproj.core.outcomes import Fault
from crawlerproj.core.urls import trim
from crawlerproj.inputs.columns import find_layout, url_strength
from crawlerproj.inputs.lines import MAX_RECORD, read_lines
from crawlerproj.inputs.listing import MAX_COLUMNS, Entry, Listing
from crawlerproj.inputs.tables import SAMPLE_ROWS

MAX_NESTING = 100

_CHUNK = 1 << 16
_SAMPLE_SIZE = 8 << 20
_SPACE = re.compile(r"\s*")
_Record = tuple[int, Any]


class _Number(str):
    """Numbers stay as they were written."""


class _Unreadable(str):
    """A line of JSON Lines that is not JSON."""


_decoder = json.JSONDecoder(parse_int=_Number, parse_float=_Number, strict=False)


def is_json_lines(head: str) -> bool:
    first, _, rest = head.lstrip().partition("\n")
    try:
        value = _decoder.decode(first)
    except (ValueError, RecursionError):
        return first.startswith('{"') and rest.lstrip("\n").startswith('{"')
    if rest.strip():
        return True
    return isinstance(value, dict) and not _lists_in(value) and "children" not in value


def json_lines_listing(name: str, text: IO[str], column: str | None) -> Listing:
    def records() -> Iterator[_Record]:
        for number, line in enumerate(read_lines(text, MAX_RECORD), 1):
            line = trim(line)
            if line and line[0] != "#":
                try:
                    yield number, _decoder.decode(line)
                except (ValueError, RecursionError):
                    yield number, _Unreadable(line)

    return _listing(name, "JSON Lines", records(), column)


def json_listing(name: str, text: IO[str], is_array: bool, column: str | None) -> Listing:
    values = _Values(name, text)
    if is_array:
        return _listing(name, "a JSON array", enumerate(values.of_arrays(), 1), column)
    document = values.next()
    if values.peek():  # objects one after another, as jq prints them
        return _listing(
            name, "JSON objects", enumerate(chain([document], values.rest()), 1), column
        )
    if "roots" in document or "children" in document:
        entries = (Entry(n, trim(url)) for n, url in enumerate(_bookmarks(document, name), 1))
        return Listing(name, "browser bookmarks in JSON", entries)
    lists = _lists_in(document)
    if column in lists:
        lists, column = {column: lists[column]}, None
    if len(lists) > 1:
        raise BadUse(f"{name} has several lists: {', '.join(lists)}. Choose one with -a column=.")
    key, found = lists.popitem() if lists else ("", [document])
    return _listing(name, f'JSON, the list "{key}"' if key else "JSON", enumerate(found, 1), column)


class _Values:
    def __init__(self, name: str, text: IO[str]) -> None:
        self._name, self._text = name, text
        self._buffer, self._at, self._line = "", 0, 1

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end."""
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def next(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decoder.raw_decode(self._buffer, self._at)
            except RecursionError:
                raise BadUse(f"{self._name} is nested too deeply to be a list.") from None
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._buffer) - 16 or "Unterminated" in error.msg
                if not is_cut or not self._fill():
                    raise self._invalid(error.msg, error.pos) from None
            else:
                # A number at the very end of the buffer may go on in the next chunk.
                if (
                    end < len(self._buffer) - 2
                    or not isinstance(value, _Number)
                    or not self._fill()
                ):
                    self._at = end
                    return value

    def rest(self) -> Iterator[Any]:
        while self.peek():
            yield self.next()

    def of_arrays(self) -> Iterator[Any]:
        """Also reads the several arrays that Scrapy's own `-o` leaves in one file."""
        while self.peek() == "[":
            self._at += 1
            while self.peek() != "]":
                yield self.next()
                if self.peek() == ",":
                    self._at += 1
                elif self.peek() != "]":
                    raise self._invalid("Expecting ',' or ']'", self._at)
            self._at += 1
        if self.peek():
            raise self._invalid("Text after the end of the array", self._at)

    def _fill(self) -> bool:
        pending = len(self._buffer) - self._at
        if pending > MAX_RECORD:
            raise BadUse(
                f"{self._name} holds a JSON value of more than 16 MiB."
                " Save the list as a JSON array or as JSON Lines."
            )
        chunk = self._text.read(max(_CHUNK, min(pending, MAX_RECORD + 1 - pending)))
        if chunk:
            self._line += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + chunk, 0
        return bool(chunk)

    def _invalid(self, problem: str, position: int) -> BadUse:
        line = self._line + self._buffer.count("\n", 0, position)
        return BadUse(
            f"{self._name} is not valid JSON: {problem.removesuffix(' at')}, line {line}."
        )


def _lists_in(document: dict[str, Any], depth: int = 0) -> dict[str, list[Any]]:
    """The lists of URLs in an object that is not itself the record of one."""
    if not depth and url_strength(str(document.get("url"))) and "outcome" in document:
        return {}
    lists: dict[str, list[Any]] = {}
    for key, value in document.items():
        if isinstance(value, dict) and depth < 3:
            lists |= {f"{key}.{inner}": v for inner, v in _lists_in(value, depth + 1).items()}
        elif isinstance(value, list):
            cells = (cell for record in value[:20] for cell in _cells(record).values())
            if any(map(url_strength, cells)):
                lists[key] = value
    return lists


def _bookmarks(node: Any, name: str, depth: int = 0) -> Iterator[str]:
    if depth > MAX_NESTING:
        raise BadUse(f"{name} is nested more than {MAX_NESTING} deep.")
    if isinstance(node, dict):
        if isinstance(url := node.get("url", node.get("uri")), str):
            yield url
        roots = node.get("roots")
        node = list(roots.values()) if isinstance(roots, dict) else node.get("children")
    for child in node if isinstance(node, list) else ():
        yield from _bookmarks(child, name, depth + 1)


def _cells(record: Any) -> dict[str, str]:
    if isinstance(record, list):
        record = {f"column_{place}": value for place, value in enumerate(record, 1)}
    if not isinstance(record, dict):
        return {"": _text(record)}
    return {key: _text(value) for key, value in islice(record.items(), MAX_COLUMNS)}


def _text(value: Any, depth: int = 0) -> str:
    if isinstance(value, _Number) or (isinstance(value, str) and not depth):
        return str(value)
    if depth > MAX_NESTING:
        return "null"
    if isinstance(value, list):
        return "[" + ", ".join(_text(part, depth + 1) for part in value) + "]"
    if isinstance(value, dict):
        pairs = (f"{_text(key, 1)}: {_text(part, depth + 1)}" for key, part in value.items())
        return "{" + ", ".join(pairs) + "}"
    return "" if value is None and not depth else json.dumps(value, ensure_ascii=False)


def _listing(name: str, kind: str, records: Iterator[_Record], wanted: str | None) -> Listing:
    sample, size = [], 0
    for record in islice(records, SAMPLE_ROWS):
        sample.append(record)
        size += sum(map(len, _cells(record[1]).values()))
        if size > _SAMPLE_SIZE:
            break
    tables = [_cells(value) for _, value in sample if isinstance(value, dict | list)]
    keys = list(dict.fromkeys(key for table in tables for key in table))
    url_key = ""
    if keys and 2 * len(tables) >= len(sample):
        rows = [keys, *([table.get(key, "") for key in keys] for table in tables)]
        url_key = keys[find_layout(rows, wanted, name, has_header=True).column]
        kind += f', with the URLs in "{url_key}"'
    elif "url" in keys:
        url_key = "url"
    columns = [key for key in keys if key != url_key] if url_key else []
    return Listing(name, kind, _entries(chain(sample, records), url_key, columns), columns)


def _entries(records: Iterable[_Record], url_key: str, columns: list[str]) -> Iterator[Entry]:
    for number, value in records:
        if isinstance(value, _Unreadable) and not url_strength(value):
            yield Entry(
                number, str(value), fault=Fault("invalid_url", "The line is not valid JSON.")
            )
        elif not url_key or not isinstance(value, dict | list):
            yield Entry(number, trim(_text(value)))
        else:
            cells = _cells(value)
            text = trim(cells.pop(url_key, ""))
            values = [cells.pop(key, "") for key in columns]
            for key in islice(cells, MAX_COLUMNS - len(columns)):
                columns.append(key)
                values.append(cells[key])
            yield Entry(number, text, values)
