"""Parses and checks `[extract]`, the table of columns that are read from a response's body."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jmespath
from cssselect import SelectorError
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from parsel import Selector

from crawlerproj.columns import RESERVED_COLUMNS
from crawlerproj.config import values
from crawlerproj.model.exits import UsageError

_LANGUAGES = ("css", "xpath", "jmespath")
_KEYS = (*_LANGUAGES, "all", "type")
_TYPES = ("text", "int", "float", "bool", "json")
_XPATH_TOKEN = re.compile(
    r"""'[^']*' | "[^"]*" | (?<![\w.:-]) (?P<name>[a-zA-Z][\w.:-]*) \s* \( | [][()]""", re.VERBOSE
)
_XPATH_OPERATORS = ("and", "or", "div", "mod")


class Extractor(NamedTuple):
    """One column of `[extract]`. The ledger stores it as a list, so the order is fixed."""

    language: str
    query: str
    takes_all: bool = False
    type: str | None = None  # It is None unless the user has declared one.

    def column_type(self) -> str | None:
        """Returns the type that the column has in a typed feed, or None if only its values tell.

        Without a declared type, CSS gives strings and XPath has a fixed type for each expression.
        "string" is text that a workbook may turn into numbers, and "text" is text that it may not.
        """
        if self.type == "json":
            return "json"
        kind = self.type or ("string" if self.language == "css" else None)
        if kind is None and self.language == "xpath":
            kind = _xpath_type(self.query.strip())
        return f"list of {kind}" if kind and self.takes_all else kind


def parse_extract(table: Mapping[str, Any], where: str) -> dict[str, Extractor]:
    """Returns the extractors by column, or raises a UsageError that begins with `where`."""
    return {name: _parse(name, given, f"{where}[extract] {name}") for name, given in table.items()}


def check_query(language: str, query: str, where: str) -> None:
    try:
        if language == "jmespath":
            _check_functions(jmespath.compile(query).parsed)
        elif language == "css":
            Selector(text="<p>").css(query)
        else:
            _check_xpath(query)
    except (SelectorError, JMESPathError, ValueError, TypeError, re.error) as error:
        reason = str(error).splitlines()[0].partition(" in //p[")[0].rstrip(":.")
        raise UsageError(f"{where}: {query!r} is not valid {language} ({reason}).") from None


def _xpath_type(query: str) -> str:
    is_one_call = query in _predicates_and_calls(query)
    if is_one_call and query.startswith(("count", "string-length")):
        return "int"
    results = Selector(text="<p>").xpath(query)
    value = results[0].root if results else None
    return "bool" if isinstance(value, bool) else "float" if isinstance(value, float) else "string"


def _check_xpath(query: str) -> None:
    """Tries each predicate and call alone, since libxml2 checks only those that a page reaches."""
    sample = Selector(text="<p>")
    sample.xpath(query)
    for part in _predicates_and_calls(query):
        sample.xpath(f"//p[{part}]")


def _predicates_and_calls(query: str) -> Iterator[str]:
    opened: list[re.Match[str]] = []
    for token in _XPATH_TOKEN.finditer(query):
        if token[0].endswith(("(", "[")):
            opened.append(token)
        elif token[0] == "]" and opened:
            yield query[opened.pop().end() : token.start()]
        elif token[0] == ")" and opened:
            call = opened.pop()
            if call["name"] and call["name"] not in _XPATH_OPERATORS:
                yield query[call.start() : token.end()]


def _check_functions(node: Any) -> None:
    """Checks the calls in a parsed query, since JMESPath checks only those that it reaches."""
    if not isinstance(node, dict):
        return
    if node["type"] == "function_expression":
        name, given = node["value"], len(node["children"])
        if name not in Functions.FUNCTION_TABLE:
            raise ValueError(f"there is no function {name}")
        wanted = Functions.FUNCTION_TABLE[name]["signature"]
        if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
            raise ValueError(f"wrong number of arguments for {name}")
    for child in node["children"]:
        _check_functions(child)


def _parse(name: Any, given: Any, where: str) -> Extractor:
    if not isinstance(name, str) or not name.strip():
        raise UsageError(f"{where}: a column needs a name, as text.")
    if name in RESERVED_COLUMNS:
        raise UsageError(f"{where} is one of the crawler's own columns; choose another name.")
    options = given if isinstance(given, Mapping) else {"css": given}
    for key in options:
        if key not in _KEYS:
            hint = values.did_you_mean(str(key), _KEYS)
            raise UsageError(f"{where} has the unknown key {key}.{hint}")
    languages = [key for key in options if key in _LANGUAGES]
    if len(languages) != 1 or not isinstance(options[languages[0]], str):
        raise UsageError(f"{where} needs exactly one of css, xpath and jmespath, as text.")
    takes_all = options.get("all", False)
    if not isinstance(takes_all, bool):
        raise UsageError(f"{where}: all must be true or false.")
    if (kind := options.get("type")) not in (None, *_TYPES):
        raise UsageError(f"{where}: type must be one of {', '.join(_TYPES)}, not {kind!r}.")
    check_query(languages[0], options[languages[0]], where)
    return Extractor(languages[0], options[languages[0]], takes_all, kind)
