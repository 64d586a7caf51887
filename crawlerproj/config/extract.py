"""The `[extract]` table of a job file."""

from typing import Any, NamedTuple

import jmespath
from cssselect import SelectorError
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from parsel import Selector

from crawlerproj.config import values
from crawlerproj.core.exits import BadUse
from crawlerproj.items import OWN_COLUMNS

_LANGUAGES = ("css", "xpath", "jmespath")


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
        else:
            getattr(Selector(text="<p>"), language)(query)
    except (SelectorError, JMESPathError, ValueError) as error:
        reason = str(error).splitlines()[0].rstrip(":.")
        raise BadUse(f"{where}: {query!r} is not valid {language} ({reason}).") from None


def _check_functions(node: Any) -> None:
    """JMESPath itself finds an unknown function only once a page reaches the call."""
    if not isinstance(node, dict):
        return
    known = Functions.FUNCTION_TABLE
    if node["type"] == "function_expression" and node["value"] not in known:
        raise ValueError(f"there is no function {node['value']}")
    for child in node["children"]:
        _check_functions(child)


def _parse(name: str, given: Any, where: str) -> Extractor:
    if name in OWN_COLUMNS:
        raise BadUse(f"{where} is one of the crawler's own columns; choose another name.")
    options = given if isinstance(given, dict) else {"css": given}
    for key in options:
        if key not in (*_LANGUAGES, "all"):
            hint = values.did_you_mean(key, (*_LANGUAGES, "all"))
            raise BadUse(f"{where} has the unknown key {key}.{hint}")
    languages = [key for key in options if key in _LANGUAGES]
    if len(languages) != 1 or not isinstance(options[languages[0]], str):
        raise BadUse(f"{where} needs exactly one of css, xpath and jmespath, as text.")
    takes_all = options.get("all", False)
    if not isinstance(takes_all, bool):
        raise BadUse(f"{where}: all must be true or false.")
    check_query(languages[0], options[languages[0]], where)
    return Extractor(languages[0], options[languages[0]], takes_all)
