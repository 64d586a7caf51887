"""The `[extract]` table of a job file."""

import re
from collections.abc import Iterator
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
_XPATH_TOKEN = re.compile(
    r"""'[^']*' | "[^"]*" | (?<![\w.:-]) (?P<name>[a-zA-Z][\w.:-]*) \s* \( | [][()]""", re.VERBOSE
)
_XPATH_OPERATORS = ("and", "or", "div", "mod")


class Extractor(NamedTuple):
    language: str
    query: str
    takes_all: bool = False


def parse_extract(table: dict[str, Any], where: str) -> dict[str, Extractor]:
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


def _check_xpath(query: str) -> None:
    """libxml2 finds a bad predicate or call only once a page reaches it, so each is tried alone."""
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
    """JMESPath too finds a bad call only once a page reaches it."""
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


def _parse(name: str, given: Any, where: str) -> Extractor:
    if not name.strip():
        raise UsageError(f"{where}has a column with no name.")
    if name in RESERVED_COLUMNS:
        raise UsageError(f"{where} is one of the crawler's own columns; choose another name.")
    options = given if isinstance(given, dict) else {"css": given}
    for key in options:
        if key not in (*_LANGUAGES, "all"):
            hint = values.did_you_mean(key, (*_LANGUAGES, "all"))
            raise UsageError(f"{where} has the unknown key {key}.{hint}")
    languages = [key for key in options if key in _LANGUAGES]
    if len(languages) != 1 or not isinstance(options[languages[0]], str):
        raise UsageError(f"{where} needs exactly one of css, xpath and jmespath, as text.")
    takes_all = options.get("all", False)
    if not isinstance(takes_all, bool):
        raise UsageError(f"{where}: all must be true or false.")
    check_query(languages[0], options[languages[0]], where)
    return Extractor(languages[0], options[languages[0]], takes_all)
