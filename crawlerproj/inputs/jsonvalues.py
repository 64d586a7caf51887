"""Reads JSON a value at a time, from ijson's events."""

import json
import math
import re
from base64 import b64encode
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from typing import IO, Any

import ijson

from crawlerproj.inputs.listing import CHUNK, MAX_NESTING, MAX_RECORD
from crawlerproj.model.exits import UsageError

_DEEPEST = 1000
_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")', re.DOTALL)
_UP_TO_LAST_STRING = re.compile(rf'(?:[^"]*+{_STRING.pattern})*+', re.DOTALL)
# Common mistakes that are not JSON: a last comma, a Markdown fence, and Python's floats.
_EXTRA = re.compile(r",(?=\s*[\]}])|```")
_NO_NUMBER = re.compile(r"NaN|-?Infinity")

DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)  # This reads one line of JSON Lines.


class Values:
    """Gives a value whole, or walks through an array or object that may not fit in memory."""

    def __init__(self, name: str, text: IO[str], skipped_lines: int) -> None:
        for _ in range(skipped_lines):
            text.readline()
        self._name, self._events = name, _events(name, text, 1 + skipped_lines)
        self.position = 0  # About this many characters have been read.
        self.upcoming: str | None = None  # It is an event such as "start_map", or None at the end.
        self._value: Any = None
        self._take()

    def refuse_if_large(self, start: int) -> None:
        """Raises UsageError if what was read since the position `start` is too large to hold."""
        if self.position - start > MAX_RECORD:
            raise _too_large(self._name)

    def next(self) -> Any:
        builder, start, depth = ijson.ObjectBuilder(), self.position, 0
        while True:
            event, value = self._take()
            builder.event(event, value)
            depth += _DEPTH_CHANGE.get(event, 0)
            if not depth:
                return builder.value
            if depth > _DEEPEST:
                raise UsageError(f"{self._name} is nested too deeply to be a list.")
            self.refuse_if_large(start)

    def items(self) -> Iterator[Any]:
        """Yields the items of the array that comes next."""
        self._take()
        while self.upcoming != "end_array":
            yield self.next()
        self._take()

    def keys(self) -> Iterator[str]:
        """Yields the keys of the object that comes next. The caller must read each value."""
        self._take()
        while self.upcoming != "end_map":
            yield self._take()[1]
        self._take()

    def _take(self) -> tuple[Any, Any]:
        event, value = self.upcoming, self._value
        self.position += 3 + (len(value) if isinstance(value, str) else 0)
        self.upcoming, self._value = next(self._events, (None, None))
        return event, value


def _events(name: str, text: IO[str], line: int) -> Iterator[tuple[str, Any]]:
    """Yields the parser's events. It is fed by the line, as its errors give no line number."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    try:
        for chunk in _tidied(name, text):
            for piece in chunk.encode().splitlines(keepends=True):
                parser.send(piece)
                line += piece.endswith(b"\n")
            yield from events
            events.clear()
        parser.close()
    # The SystemError is for an integer of thousands of digits.
    except (ijson.JSONError, ValueError, ArithmeticError, SystemError) as error:
        said = error.args[0] if isinstance(error, ijson.JSONError) else "a value is out of range"
        said = said.decode(errors="replace") if isinstance(said, bytes) else said
        problem = said.partition("\n")[0].rpartition("error: ")[2].rstrip(".")
        raise UsageError(f"{name} is not valid JSON: {problem}, line {line}.") from None
    yield from events


def _tidied(name: str, text: IO[str]) -> Iterator[str]:
    """Yields the text in repaired chunks, none of which ends within a string."""
    held = ""
    while chunk := text.read(min(max(CHUNK, len(held)), MAX_RECORD - len(held))):
        held += chunk
        whole = _UP_TO_LAST_STRING.match(held)
        assert whole
        yield repaired(whole[0])
        held = held[whole.end() :]
        if len(held) >= MAX_RECORD:
            raise _too_large(name)
    yield repaired(held)


def repaired(chunk: str) -> str:
    """Returns the chunk without the usual mistakes. It must not start or end within a string."""
    if not (_EXTRA.search(chunk) or _NO_NUMBER.search(chunk)):
        return chunk
    parts = _STRING.split(chunk)
    parts[::2] = [_NO_NUMBER.sub("null", _EXTRA.sub("", between)) for between in parts[::2]]
    return "".join(parts)


def _too_large(name: str) -> UsageError:
    return UsageError(
        f"{name} holds a JSON value of more than 16 MiB."
        " Save the list as a JSON array or as JSON Lines."
    )


def as_text(value: Any, depth: int = 0) -> str:
    """Returns a value of JSON or Parquet as a cell. Arrays and objects are written as JSON."""
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False) if depth else value
    if value is None or depth > MAX_NESTING or (isinstance(value, float) and math.isnan(value)):
        return "null" if depth else ""
    if isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, Decimal):
        return f"{value:f}" if abs(value.adjusted()) < 40 else str(value)
    if isinstance(value, list | tuple):
        return "[" + ", ".join(as_text(part, depth + 1) for part in value) + "]"
    if isinstance(value, dict):
        pairs = (f"{as_text(key, 1)}: {as_text(part, depth + 1)}" for key, part in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, bytes):
        return as_text(_bytes_as_text(value), depth)
    return as_text(value.isoformat() if isinstance(value, date | time) else str(value), depth)


def _bytes_as_text(data: bytes) -> str:
    """Returns the bytes as UTF-8, as some writers do not mark their strings, or else as base64."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return b64encode(data).decode()
