"""The columns of a job's `[extract]` table."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jmespath
from parsel import Selector
from scrapy.http import Response

from crawlerproj.config.extract import Extractor
from crawlerproj.items import Row
from crawlerproj.pages.text import content_type, is_html, media_type, text_of


def extract(response: Response, extractors: Mapping[str, Extractor]) -> Row:
    languages = {extractor.language for extractor in extractors.values()}
    kind = media_type(content_type(response))
    markup = data = None
    is_page = is_html(response)
    if (is_page or kind.endswith(("/xml", "+xml"))) and languages != {"jmespath"}:
        with suppress(ValueError, SyntaxError):
            markup = Selector(text=text_of(response), type="html" if is_page else "xml")
            if not is_page:
                markup.remove_namespaces()
    elif not is_page and "jmespath" in languages:
        with suppress(ValueError, RecursionError):
            data = json.loads(text_of(response), parse_constant=lambda _: None)
    columns: Row = {}
    for name, extractor in extractors.items():
        found = _matches(extractor, markup, data)
        columns[name] = found if extractor.takes_all else next(iter(found), None)
    return columns


def is_empty(columns: Row) -> bool:
    return not any(any(value) if isinstance(value, list) else value for value in columns.values())


def _matches(extractor: Extractor, markup: Selector | None, data: Any) -> list[Any]:
    try:
        if extractor.language == "jmespath":
            found = None if data is None else jmespath.search(extractor.query, data)
            return found if isinstance(found, list) else [] if found is None else [found]
        if markup is None:
            return []
        select = markup.css if extractor.language == "css" else markup.xpath
        return [text for match in select(extractor.query).getall() if (text := match.strip())]
    except (ValueError, TypeError):  # the query does not suit this page's values
        return []
