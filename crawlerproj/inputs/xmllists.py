"""Reads sitemaps, RSS, Atom and OPML.

lxml parses each record on its own. Given the whole document, it gives up at some flaws even when
told to recover, and every later URL would be lost.
"""

import re
from collections.abc import Iterator
from html import escape, unescape
from itertools import pairwise
from typing import IO, NamedTuple

from lxml import etree

from crawlerproj.config.arguments import Arguments
from crawlerproj.inputs.encodings import NAME_THE_ENCODING
from crawlerproj.inputs.listing import CHUNK, MAX_RECORD, Entry, Listing
from crawlerproj.model.exits import UsageError
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import trim, with_base

# For each root element: what the list is called, and the tags of its records.
_KINDS = {
    "urlset": ("a sitemap", "url|sitemap"),
    "sitemapindex": ("an index of sitemaps", "url|sitemap"),
    "rss": ("an RSS feed", "item"),
    "RDF": ("an RSS feed", "item"),
    "feed": ("an Atom feed", "entry"),
    "opml": ("OPML", "outline"),
    "items": ("an XML feed", "item"),  # Scrapy's
}
_COMMENT_OR_CDATA = r"<!--.*?(?:-->|\Z)|<!\[CDATA\[(?P<cdata>.*?)(?:\]\]>|\Z)"
_ROOT = re.compile(
    rf"{_COMMENT_OR_CDATA}|<(?P<tag>(?:[\w.-]+:)?(?P<name>{'|'.join(_KINDS)}))(?:[\s/][^<>]*)?>",
    re.DOTALL,
)
_TO_MEND = re.compile(rf"{_COMMENT_OR_CDATA}|[\x00-\x08\x0b\x0c\x0e-\x1f]", re.DOTALL)
_STRAY_BRACKET = re.compile(r"<(?![^\W\d]|[/?])")
_XML_BASE = re.compile(r"""xml:base\s*=\s*["']([^"']*)""")
# After its first error lxml drops every reference, even &amp;. So it is shown no "&" at all.
_AMPERSAND = "\ufdd0"
_REFERENCE = re.compile(r"&(?:#\w{1,8}|[a-zA-Z]\w{1,31});")
_BROKEN = Fault("invalid_url", "The entry is not well-formed XML, or has no URL.")
_UNDECODED = Fault("invalid_url", f"The URL has bytes that do not decode. {NAME_THE_ENCODING}")
_SHOWN_OF_BROKEN = 200
_Element = etree._Element


class NoXmlList(UsageError):
    """The document is of no kind that lists URLs."""


class Location(NamedTuple):
    text: str
    is_sitemap: bool = False
    fault: Fault | None = None


def find_root(head: str) -> re.Match[str] | None:
    """Returns the start tag of a known kind of list. What comes before it is never parsed."""
    return next((found for found in _ROOT.finditer(head) if found["tag"]), None)


def _unescaped(text: str) -> str:
    """Returns the text with whole references decoded. html.unescape would make `&copy=1` `©=1`."""
    return _REFERENCE.sub(lambda reference: unescape(reference[0]), text)


def xml_listing(name: str, text: IO[str], head: str, arguments: Arguments) -> Listing:
    try:
        reader = XmlList(name, head, arguments.column)
    except NoXmlList as error:
        raise UsageError(f"{error} For every URL in it, say -a format=prose.") from None

    def entries() -> Iterator[Entry]:
        for number, location in enumerate(reader.locations(text), 1):
            if location.is_sitemap:
                raise UsageError(f"{name} is an index of sitemaps. Give its URL with -a sitemap=.")
            yield Entry(number, location.text, fault=location.fault)

    return Listing(name, reader.kind, entries(), is_xml=True)


class XmlList:
    """Streams the URLs of one document. `attribute` chooses among those of an OPML outline."""

    def __init__(self, name: str, head: str, attribute: str | None = None) -> None:
        root = find_root(head)
        if not root:
            first = re.search(r"<[\w:.-]{1,60}(?=[\s/>])", head)
            found = f"its root element is {first[0]}>" if first else "it is not XML"
            raise NoXmlList(f"{name} is not a sitemap, RSS, Atom or OPML: {found}.")
        if "<!ENTITY" in head[: root.start()]:
            raise UsageError(f"{name} uses XML entities, which are never expanded.")
        self._name, self._root = name, root
        self.kind, records = _KINDS[root["name"]]
        self._record_start = re.compile(
            rf"{_COMMENT_OR_CDATA}|<(?P<tag>(?P<prefix>[\w.-]+:|)(?P<name>{records}))[\s/>]",
            re.DOTALL,
        )
        self._attributes = [attribute.lower()] if attribute else ["xmlurl", "url", "htmlurl"]
        self._base = _unescaped(base[1]) if (base := _XML_BASE.search(root[0])) else ""
        self._parser = etree.XMLParser(recover=True, resolve_entities=False, remove_pis=True)

    def locations(self, text: IO[str]) -> Iterator[Location]:
        """Yields the locations that can be read, and then raises UsageError for a flaw."""
        text.read(self._root.end())
        for record in self._records(text):
            mended = _TO_MEND.sub(lambda found: escape(found["cdata"] or ""), record)
            mended = _STRAY_BRACKET.sub("&lt;", mended)
            wrapped = f"<list>{mended.replace('&', _AMPERSAND)}</list>"
            yield from self._locations_in(etree.fromstring(wrapped, self._parser), record)

    def _records(self, text: IO[str]) -> Iterator[str]:
        """Yields what stands above the records, and then each record up to the next one."""
        last = ""
        while chunk := text.read(max(CHUNK, len(last))):
            *whole, last = self._split(last + chunk)
            yield from whole
            if len(last) > MAX_RECORD:
                raise UsageError(f"{self._name} has an entry of more than 16 MiB.")
        *whole, last = self._split(_without_unclosed(last))
        yield from whole
        end_tag = f"</{self._root['tag']}"
        is_closed = end_tag in last or self._root[0].endswith("/>")
        start = self._record_start.match(last)
        if is_closed or (start and f"</{start['tag']}>" in last):
            yield last.partition(end_tag)[0]
        if not is_closed:
            raise UsageError(f"{self._name} is cut short: it ends before {end_tag}>.")

    def _split(self, text: str) -> list[str]:
        starts = [found.start() for found in self._record_start.finditer(text) if found["tag"]]
        return [text[start:end] for start, end in pairwise([0, *starts, len(text)])]

    def _locations_in(self, tree: _Element, record: str) -> list[Location]:
        start = self._record_start.match(record)
        name, prefix = (start["name"], start["prefix"]) if start and start["tag"] else ("", "")
        if self._root["name"] in ("urlset", "sitemapindex"):
            found = _sitemap_locations(tree, prefix, is_sitemap=name == "sitemap")
            is_lost = bool(name) and not prefix
        elif not name or not len(tree):
            return []
        elif name == "outline":
            found = self._outline_url(tree[0])
            is_lost = any(f'{key}="http' in record.lower() for key in self._attributes)
        else:
            found = self._item_links(tree[0], name, prefix)
            has_link = f"<{prefix}link" in record.partition(f"</{prefix}{name}>")[0]
            is_lost = has_link and not _named(tree, f"{prefix}link")
        if found or not is_lost:
            return found
        return [Location(" ".join(record[:_SHOWN_OF_BROKEN].split()), fault=_BROKEN)]

    def _outline_url(self, outline: _Element) -> list[Location]:
        values = {key.lower(): value for key, value in outline.items()}
        return [_location(values[key]) for key in self._attributes if values.get(key)][:1]

    def _item_links(self, item: _Element, name: str, prefix: str) -> list[Location]:
        if self._root["name"] == "items":
            return [_content(url) for url in item.findall("url")]
        links = _named(item, f"{prefix}link")
        if name == "entry":
            pages = [link for link in links if link.get("rel", "alternate") == "alternate"]
            files = [link for link in links if link.get("rel") == "enclosure"]
            return [self._atom_link(link) for link in pages or files]
        if found := [_content(link) for link in links if (link.text or "").strip()]:
            return found
        guids = [guid for guid in _named(item, "guid") if guid.get("isPermaLink") != "false"]
        if found := [_content(guid) for guid in guids if "://" in (guid.text or "")]:
            return found
        return [_location(url) for file in _named(item, "enclosure") if (url := file.get("url"))]

    def _atom_link(self, link: _Element) -> Location:
        location = _location(link.get("href") or link.text or "")
        base = with_base(_location(link.base or "").text, self._base) or self._base
        return location._replace(text=with_base(location.text, base))


def _without_unclosed(text: str) -> str:
    """Returns the text without the start of any comment or CDATA that never ends."""
    for opening, closing in (("<!--", "-->"), ("<![CDATA[", "]]>")):
        closed, mark, rest = text.rpartition(closing)
        text = closed + mark + rest.replace(opening, "")
    return text


def _sitemap_locations(tree: _Element, prefix: str, is_sitemap: bool) -> list[Location]:
    """Returns each <loc> that has the record's own prefix, so never an <image:loc>."""
    return [_content(loc)._replace(is_sitemap=is_sitemap) for loc in _named(tree, f"{prefix}loc")]


def _named(tree: _Element, tag: str) -> list[_Element]:
    """Returns the elements at any depth, since a tag that is not closed takes in what follows."""
    return [
        element
        for parent in tree.iter(etree.Element)
        if _written_tag(parent) not in ("image", "video", "source")
        for element in parent
        if _written_tag(element) == tag
    ]


def _written_tag(element: _Element) -> str:
    name = str(element.tag).rpartition("}")[2]
    return f"{element.prefix}:{name}" if element.prefix else name


def _content(element: _Element) -> Location:
    location = _location(element.text or "")
    return location._replace(fault=_BROKEN) if len(element) else location


def _location(text: str) -> Location:
    text = trim(_unescaped(text.replace(_AMPERSAND, "&")))
    return Location(text, fault=_UNDECODED if "\ufffd" in text else None)
