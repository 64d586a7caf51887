"""The columns of a job's `[extract]` table."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jmespath
from parsel import Selector
from scrapy.http import Response

from crawlerproj.config.extract import Extractor
from crawlerproj.items import Row
from crawlerproj.pages.text import content_type, is_html, media_type, text_of

# Servers label JSON as text/plain and even as text/html.
_LOOKS_LIKE_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def extract(response: Response, extractors: Mapping[str, Extractor]) -> Row:
    languages = {extractor.language for extractor in extractors.values()}
    markup = _markup(response) if languages - {"jmespath"} else None
    data = _data(response) if "jmespath" in languages else None
    columns: Row = {}
    for name, (language, query, takes_all) in extractors.items():
        found = _search(data, query) if language == "jmespath" else _select(markup, language, query)
        columns[name] = found if takes_all else next(iter(found), None)
    return columns


def is_empty(columns: Row) -> bool:
    return not any(any(value) if isinstance(value, list) else value for value in columns.values())


def _markup(response: Response) -> Selector | None:
    with suppress(ValueError, SyntaxError, AttributeError, RecursionError):
        if is_html(response):
            return Selector(text=text_of(response), type="html")
        if media_type(content_type(response)).endswith(("/xml", "+xml")):
            markup = Selector(text=text_of(response), type="xml")
            markup.remove_namespaces()
            return markup
    return None


def _data(response: Response) -> Any:
    if media_type(content_type(response)).endswith("json") or _LOOKS_LIKE_JSON.match(response.body):
        with suppress(ValueError, RecursionError):
            return json.loads(text_of(response))
    return None


def _select(markup: Selector | None, language: str, query: str) -> list[Any]:
    if markup is None:
        return []
    try:
        matches = markup.css(query) if language == "css" else markup.xpath(query)
    except (ValueError, TypeError, re.error):  # the query does not suit this page's values
        return []
    return [value for value in map(_value_of, matches) if value not in (None, "")]


def _value_of(match: Selector) -> Any:
    """XPath's count() and boolean() give a number and a truth value, not text."""
    value = match.root
    if isinstance(value, float):
        return int(value) if value.is_integer() else _storable(value)
    return value if isinstance(value, bool) else match.get().strip()


def _search(data: Any, query: str) -> list[Any]:
    try:
        found = None if data is None else _storable(jmespath.search(query, data))
    except (ValueError, TypeError, OverflowError, RecursionError):
        return []
    return found if isinstance(found, list) else [] if found is None else [found]


def _storable(value: Any) -> Any:
    """JSON as Python reads it can hold what no feed can: infinities and halves of characters."""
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
