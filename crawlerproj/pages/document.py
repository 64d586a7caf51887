"""A response as text, as a tree and as JSON."""

import json
import re
from functools import cached_property
from typing import Any

from lxml import etree, html
from scrapy.http import Response

from crawlerproj.pages.text import content_type, is_html, media_type, text_of

# Servers label JSON as text/plain and even as text/html.
_LOOKS_LIKE_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_IS_DEEP = etree.XPath(f"boolean({'/*' * 48})")


def looks_like_json(response: Response) -> bool:
    return bool(_LOOKS_LIKE_JSON.match(response.body))


class Document:
    """Makes each form when it is first asked for, and notes where a parser stopped early."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self.kind = media_type(content_type(response))
        self.shortfalls: list[str] = []

    @cached_property
    def source(self) -> str:
        return text_of(self.response)

    @cached_property
    def html(self) -> etree._Element | None:
        if not is_html(self.response):
            return None
        return self._tree(html.HTMLParser(recover=True, encoding="utf-8", huge_tree=True))

    @cached_property
    def xml(self) -> etree._Element | None:
        if not self.kind.endswith(("/xml", "+xml")):
            return None
        return self._tree(
            etree.XMLParser(recover=True, encoding="utf-8", huge_tree=True, resolve_entities=False)
        )

    @cached_property
    def json(self) -> Any:
        is_labelled = self.kind.endswith("json")
        if not (is_labelled or looks_like_json(self.response)):
            return None
        try:
            return json.loads(self.source)
        except RecursionError:
            self.shortfalls.append("Its JSON is nested too deeply to be read.")
        except ValueError:
            if is_labelled and self.source.strip():
                self.shortfalls.append("Its JSON is malformed, and was not read.")
        return None

    @property
    def is_deep(self) -> bool:
        """True if the tree is so deep that a selector like `div div a` can take seconds."""
        tree = self.xml if self.html is None else self.html
        return tree is not None and bool(_IS_DEEP(tree))

    def _tree(self, parser: Any) -> etree._Element | None:
        source = self.source.strip().replace("\0", "").encode(errors="replace") or b"<html/>"
        try:
            root: etree._Element | None = etree.fromstring(source, parser)
        except etree.XMLSyntaxError:
            root = None
        fatal = parser.error_log.filter_from_fatals()
        if too_deep := [error for error in fatal if "depth" in error.message]:
            self.shortfalls.append(
                f"Its elements are nested too deeply at line {too_deep[0].line},"
                " and nothing after that was extracted."
            )
        elif fatal:
            self.shortfalls.append(
                f"Its markup is malformed at line {fatal[0].line}, so extraction may miss parts."
            )
        return root
