"""One pass over a page's tags, with no tree built: links, anchors, metadata and visible text."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from lxml import etree
from scrapy.http import Response

from crawlerproj.pages.text import encoding_of

MOST_REFERENCES = 100_000

_SHELL_TEXT = 200
_INVISIBLE = frozenset({"script", "style", "noscript", "template", "title", "svg"})
_SOURCES = {
    "img": ("src", "srcset"),
    "source": ("src", "srcset"),
    "script": ("src",),
    "video": ("src", "poster"),
    "audio": ("src",),
    "track": ("src",),
    "embed": ("src",),
    "object": ("data",),
}
_ASSET_RELATIONS = frozenset(
    {"stylesheet", "icon", "apple-touch-icon", "manifest", "preload", "modulepreload"}
)
_REFRESH = re.compile(r"""\s*[\d.]+\s*[;,\s]\s*(?:url\s*=\s*)?["']?([^"']+)""", re.IGNORECASE)
_SRCSET = re.compile(r"([^\s,](?:\S*[^\s,])?)(?:,+|[^,]*)")
_CODE_TYPE = re.compile(r"(module|.*(java|ecma)script.*)?")


class Reference(NamedTuple):
    href: str
    is_asset: bool
    text: list[str]


class Outline:
    """An lxml parser target."""

    def __init__(self, encoding: str) -> None:
        self.encoding = encoding
        self.base: str | None = None
        self.canonical: str | None = None
        self.description: str | None = None
        self.robots: set[str] = set()
        self.references: list[Reference] = []
        self.anchors: set[str] = set()
        self._has_scripts = False
        self._visible = self._hidden_depth = 0
        self._label: list[str] | None = None

    @property
    def is_shell(self) -> bool:
        """It runs scripts, and shows next to nothing without them."""
        return self._has_scripts and self._visible < _SHELL_TEXT

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag in _INVISIBLE:
            self._hidden_depth += 1
        if tag == "script" and _CODE_TYPE.fullmatch(attributes.get("type", "").lower()):
            self._has_scripts = True
        if not attributes:
            return
        if "id" in attributes:
            self.anchors.add(attributes["id"])
        if tag == "a" or tag == "area":
            if "name" in attributes:
                self.anchors.add(attributes["name"])
            label = self._refer(attributes.get("href"), False, attributes.get("alt"))
            self._label = label if tag == "a" else None
        elif tag in _SOURCES:
            self._note_sources(tag, attributes)
        elif tag == "meta":
            self._note_meta(attributes)
        elif tag == "link":
            self._note_link(attributes)
        elif tag == "iframe" or tag == "frame":
            self._refer(attributes.get("src") or None, False)
        elif tag == "base" and self.base is None:
            self.base = attributes.get("href")

    def end(self, tag: str) -> None:
        if tag == "a":
            self._label = None
        elif tag in _INVISIBLE:
            self._hidden_depth -= 1

    def data(self, text: str) -> None:
        if self._hidden_depth:
            return
        if self._label is not None and len(self._label) < 50:
            self._label.append(text)
        if self._visible < _SHELL_TEXT:
            self._visible += len("".join(text.lstrip()[:10_000].split()))

    def close(self) -> "Outline":
        return self

    def _refer(self, href: str | None, is_asset: bool, text: str | None = None) -> list[str] | None:
        if href is None or len(self.references) >= MOST_REFERENCES:
            return None
        label = [text] if text else []
        self.references.append(Reference(href, is_asset, label))
        return label

    def _note_sources(self, tag: str, attributes: Mapping[str, str]) -> None:
        alt = attributes.get("alt")
        if alt and self._label is not None:
            self._label.append(alt)
        for name in _SOURCES[tag]:
            if value := attributes.get(name):
                for href in _SRCSET.findall(value) if name == "srcset" else (value,):
                    self._refer(href, True, alt)

    def _note_meta(self, attributes: Mapping[str, str]) -> None:
        name, content = attributes.get("name", "").strip().lower(), attributes.get("content", "")
        if name == "robots":
            self.robots.update(re.split(r"[\s,]+", content.lower()))
        elif name == "description" and self.description is None:
            self.description = content
        elif attributes.get("http-equiv", "").lower() == "refresh":
            target = _REFRESH.match(content)
            self._refer(target and target[1], False)

    def _note_link(self, attributes: Mapping[str, str]) -> None:
        relations = attributes.get("rel", "").lower().split()
        if "canonical" in relations and self.canonical is None:
            self.canonical = attributes.get("href")
        if not _ASSET_RELATIONS.isdisjoint(relations):
            self._refer(attributes.get("href") or None, True)


def outline_of(response: Response) -> Outline:
    outline = Outline(encoding_of(response))
    source = response.body.decode(outline.encoding, "replace").replace("\0", "\ufffd")
    if source.strip():
        parser = etree.HTMLParser(target=cast(Any, outline), encoding="utf-8", huge_tree=True)
        etree.fromstring(source.encode(errors="replace"), parser)
    return outline
