"""Reads a page's references, anchors and metadata in one pass over its tags, with no tree."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from lxml import etree

from crawlerproj.items import Use
from crawlerproj.pages.assets import (
    assets_of,
    companion_of,
    files_in_styles,
    is_code,
    may_embed_a_page,
)
from crawlerproj.pages.directives import directives
from crawlerproj.pages.refresh import parse_refresh

MOST_REFERENCES = 100_000

_SHELL_TEXT = 200
_INVISIBLE = frozenset({"script", "style", "noscript", "title", "svg"})
_BREAKS = frozenset({"br", "div", "p"})  # These separate the words of a heading.


class Reference(NamedTuple):
    href: str
    use: Use
    text: list[str]


class Outline:
    """An lxml parser target. If the parse is interrupted, it holds what came before."""

    def __init__(self, wants_assets: bool) -> None:
        self.base: str | None = None
        self.canonical: str | None = None
        self.description: str | None = None
        self.referrer_policy: str | None = None
        self.robots: set[str] = set()
        self.heading: list[str] = []  # These are the pieces of the first h1 that has text.
        self.references: list[Reference] = []
        self.anchors: set[str] = set()
        self.has_password_field = self.has_more_references = False
        self.is_whole = False  # The page was read to its end.
        self._wants_assets = wants_assets
        self._has_scripts = self._is_in_heading = False
        self._visible = self._hidden_depth = 0
        # This counts only templates whose content is not part of the page.
        self._template_depth = 0
        self._label: list[str] | None = None
        self._styles: list[str] | None = None

    @property
    def is_shell(self) -> bool:
        """True if the page runs scripts, and shows almost no text without them."""
        return self._has_scripts and self._visible < _SHELL_TEXT

    def read_page(self, source: str) -> None:
        if source.strip():
            parser = etree.HTMLParser(target=cast(Any, self), encoding="utf-8", huge_tree=True)
            etree.fromstring(source.replace("\0", "\ufffd").encode(errors="replace"), parser)
        self.is_whole = True

    def read_styles(self, css: str) -> None:
        for href in files_in_styles(css):
            self._refer(href, Use.FILE)

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        # An id counts in a template too, since a script may show that.
        if attributes and "id" in attributes:
            self.anchors.add(attributes["id"])
        if tag == "template" and (self._template_depth or "shadowrootmode" not in attributes):
            self._template_depth += 1
        if self._template_depth:
            return
        if tag in _INVISIBLE:
            self._hide(tag, attributes)
        elif tag == "h1" and not self.heading:
            self._is_in_heading = True
        elif self._is_in_heading and self.heading and tag in _BREAKS:
            self.heading.append(" ")
        if attributes:
            self._note_attributes(tag, attributes)

    def end(self, tag: str) -> None:
        if self._template_depth:
            if tag == "template":
                self._template_depth -= 1
        elif tag == "a":
            self._label = None
        elif tag == "h1":
            self._is_in_heading = False
        elif tag in _INVISIBLE:
            self._hidden_depth -= 1
            if self._styles is not None:
                self.read_styles("".join(self._styles))
                self._styles = None

    def data(self, text: str) -> None:
        if self._hidden_depth or self._template_depth:
            if self._styles is not None:
                self._styles.append(text)
            return
        if self._label is not None and len(self._label) < 50:
            self._label.append(text)
        if self._is_in_heading and (self.heading or text.strip()):
            self.heading.append(text)
        if self._visible < _SHELL_TEXT:
            self._visible += len("".join(text.lstrip()[:10_000].split()))

    def close(self) -> None:
        pass

    def _hide(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._hidden_depth += 1
        if tag == "script" and is_code(attributes):
            self._has_scripts = True
        elif tag == "style" and self._wants_assets:
            is_css = attributes.get("type", "").lower() in ("", "text/css")
            self._styles = [] if is_css else None

    def _note_attributes(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "a" or tag == "area":
            if "name" in attributes:
                self.anchors.add(attributes["name"])
            label = self._refer(attributes.get("href"), Use.LINK, attributes.get("alt"))
            self._label = label if tag == "a" else None
        elif tag == "img" and self._label is not None:
            self._label.append(attributes.get("alt", ""))
        elif tag == "meta":
            self._note_meta(attributes)
        elif tag == "link" and self.canonical is None:
            if "canonical" in attributes.get("rel", "").lower().split():
                self.canonical = attributes.get("href")
        elif tag == "iframe" or tag == "frame":
            self._refer(attributes.get("src") or None, Use.LINK)
        elif tag == "base" and self.base is None:
            self.base = attributes.get("href")
        elif tag == "input" and attributes.get("type", "").lower() == "password":
            self.has_password_field = True
        if self._wants_assets:
            for href in assets_of(tag, attributes):
                use = Use.EMBEDDED if may_embed_a_page(tag, attributes) else Use.FILE
                self._refer(href, use, attributes.get("alt"))
            if companion := companion_of(tag, attributes):
                self._refer(
                    companion, Use.EMBEDDED, attributes.get("hreflang") or attributes.get("title")
                )

    def _note_meta(self, attributes: Mapping[str, str]) -> None:
        name, content = attributes.get("name", "").strip().lower(), attributes.get("content", "")
        if name in ("robots", "googlebot"):
            self.robots |= directives(content, name)
        elif name == "referrer":
            self.referrer_policy = content
        elif name == "description" and self.description is None:
            self.description = content
        elif attributes.get("http-equiv", "").lower() == "refresh":
            refresh = parse_refresh(content)
            self._refer(refresh.url if refresh and refresh.url else None, Use.LINK)

    def _refer(self, href: str | None, use: Use, text: str | None = None) -> list[str] | None:
        """Adds a reference, and returns the list that collects its text."""
        if href is None:
            return None
        if len(self.references) >= MOST_REFERENCES:
            self.has_more_references = True
            return None
        label = [text] if text else []
        self.references.append(Reference(href, use, label))
        return label
