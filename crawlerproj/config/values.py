"""Parsers for values as people type them. Each raises ValueError with what it expects."""

import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from difflib import get_close_matches
from ipaddress import ip_network
from os import PathLike
from typing import Any

import durationpy

Parser = Callable[[Any], Any]

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_FLAGS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)


def did_you_mean(word: str, choices: Any, cutoff: float = 0.6) -> str:
    nearest = get_close_matches(word, list(choices), cutoff=cutoff)
    # A choice with only swapped letters goes first.
    nearest.sort(key=lambda choice: sorted(choice) != sorted(word))
    return f" Did you mean {nearest[0]}?" if nearest else ""


def flag(value: Any) -> bool:
    try:
        return _FLAGS[str(value).strip().lower()]
    except KeyError:
        raise ValueError("1 or 0") from None


def whole(least: int) -> Parser:
    def parse(value: Any) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", str(value).strip()) or int(value) < least:
            raise ValueError(f"a whole number from {least}")
        return int(value)

    return parse


def number(value: Any) -> float:
    try:
        parsed = float(str(value))
    except ValueError:
        parsed = math.nan
    if not 0 <= parsed < math.inf:
        raise ValueError("a number from 0")
    return parsed


def positive(parser: Parser) -> Parser:
    def parse(value: Any) -> Any:
        if not (parsed := parser(value)):
            raise ValueError("more than 0")
        return parsed

    return parse


def duration(value: Any) -> float:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    text = str(value).replace(" ", "").lower()
    try:
        is_plain = not text[-1:].isalpha()
        return number(text if is_plain else durationpy.from_str(text).total_seconds())
    except ValueError:
        raise ValueError("seconds, or a duration such as 90s, 15m or 2h") from None


def one_of(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        for choice in choices:
            if str(value).strip().lower() == choice.lower():
                return choice
        raise ValueError(f"one of {', '.join(choices)}")

    return parse


def listed(value: Any) -> list[str]:
    parts = value if isinstance(value, list | tuple | set) else str(value or "").split(",")
    return [text for part in parts if (text := str(part).strip())]


def statuses(value: Any) -> list[int]:
    parts = listed(value)
    if not all(re.fullmatch(r"[1-9][0-9]{2}", part) for part in parts):
        raise ValueError("HTTP statuses, such as 401,403")
    return [int(part) for part in parts]


def networks(value: Any) -> list[str]:
    try:
        return [str(ip_network(part, strict=False)) for part in listed(value)]
    except ValueError:
        raise ValueError("networks, such as 10.0.0.0/8,fd00::/8") from None


def text(value: Any) -> str | None:
    if value is not None and not isinstance(value, str | PathLike):
        raise ValueError("text")
    return str(value) if value else None


def encoding(value: Any) -> str | None:
    if not (name := text(value)):
        return None
    try:
        "a".encode(name)  # This fails for codecs that are not for text, such as base64.
    except (LookupError, ValueError):
        raise ValueError("the name of an encoding, such as utf-8, cp1252 or utf-16-le") from None
    return name


def header_value(value: Any) -> str | None:
    if isinstance(value, Mapping | list) or _CONTROL.search(str(value)):
        raise ValueError("text on one line")
    return None if value is None else str(value)


def table(value: Any) -> dict[Any, Any]:
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        parsed = None
    if not isinstance(parsed, Mapping):
        raise ValueError('a table, such as {"name": "value"}')
    return dict(parsed)


def is_header_name(name: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name))


def headers(value: Any) -> dict[str, str | None]:
    parsed = table(value)
    try:
        if all(is_header_name(name) for name in parsed):
            return {name: header_value(given) for name, given in parsed.items()}
    except (ValueError, TypeError):
        pass
    raise ValueError("header names, each with text on one line")
