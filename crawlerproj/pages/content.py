"""Parses one response. It does no I/O, so it can run on the event loop or in a worker."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from scrapy.http import Response

from crawlerproj.config.extract import Extractor
from crawlerproj.items import Link, Row
from crawlerproj.pages.document import Document
from crawlerproj.pages.extraction import empty_columns, extract, has_selectors
from crawlerproj.pages.fingerprint import fingerprint_of
from crawlerproj.pages.links import anchors_of, base_of, links_of
from crawlerproj.pages.outline import MOST_REFERENCES, Outline
from crawlerproj.pages.text import encoding_of, is_html, is_stylesheet, one_line, text_of
from crawlerproj.pages.title import title_of
from crawlerproj.pages.visible_text import visible_text
from crawlerproj.verdicts.replacement import PageFingerprint

_MOST_CHARACTERS = 2000  # This limits a description or a heading.
_ALL_TEXT = ("text/plain", "text/markdown")


class Parts(NamedTuple):
    """What to read from a response, beside its title."""

    outline: bool = False  # This asks for a page's metadata, first heading and `is_shell`.
    links: bool = False
    assets: bool = False  # This counts assets among the links.
    anchors: bool = False  # This asks for its own anchors, and the fragments of its links.
    visible_text: bool = False
    main_text: bool = False
    fingerprint: bool = False
    extract: Mapping[str, Extractor] | None = None

    @property
    def needs_outline(self) -> bool:
        return self.outline or self.links or self.anchors


@dataclass(slots=True)
class Content:
    """What was read from a response. A part that was not wanted or not found has its default."""

    title: str | None = None
    robots: frozenset[str] = frozenset()  # These are the directives of its meta tags.
    base: str | None = None  # Its references are relative to this.
    canonical: str | None = None  # It is kept as written.
    description: str | None = None
    h1: str | None = None
    is_shell: bool = False
    has_password_field: bool = False
    referrer_policy: str | None = None  # Its meta tag gives this.
    links: list[Link] = field(default_factory=list)
    anchors: list[str] | None = None  # None if the markup does not show them all
    visible_text: str | None = None
    main_text: str | None = None
    fingerprint: PageFingerprint | None = None
    columns: Row = field(default_factory=dict)  # These are the columns of [extract].
    # These sentences describe values of a wrong type.
    misfits: dict[str, str] = field(default_factory=dict)
    shortfalls: list[str] = field(default_factory=list)  # These sentences say what was left unread.

    @classmethod
    def blank(cls, wanted: Parts) -> "Content":
        return cls(columns=empty_columns(wanted.extract)) if wanted.extract else cls()


class OverBudget(BaseException):
    """Interrupts the parsers. Its text is the sentence for the row."""


_NO_BUDGET = nullcontext()


def parse_page(
    response: Response, wanted: Parts, budget: AbstractContextManager[None] = _NO_BUDGET
) -> Content:
    """Returns the wanted parts, or those read so far if `budget` raises `OverBudget`."""
    return _parse(Document(response), wanted, budget)


def parse_unless_deep(response: Response, wanted: Parts) -> Content | None:
    """Parses a small page with no time limit. Returns None if it is too deep for that."""
    document = Document(response)
    if wanted.extract and has_selectors(wanted.extract) and document.is_deep:
        return None
    return _parse(document, wanted, _NO_BUDGET)


def _parse(document: Document, wanted: Parts, budget: AbstractContextManager[None]) -> Content:
    response = document.response
    content, is_page = Content.blank(wanted), is_html(response)
    if is_page:
        content.title = title_of(response)
    if not any(wanted):
        return content
    outline = Outline(wanted.assets)
    try:
        with budget:
            if is_page and wanted.needs_outline:
                outline.read_page(document.source)
            elif wanted.links and wanted.assets and is_stylesheet(response):
                outline.read_styles(text_of(response))
            if wanted.visible_text:
                content.visible_text = visible_text(response)
            if wanted.extract:
                content.columns, content.misfits = extract(document, wanted.extract)
            if wanted.main_text:
                content.main_text = main_text(document)
            if wanted.fingerprint:
                content.fingerprint = fingerprint_of(response, content.title)
    except OverBudget as over:
        content.shortfalls.append(str(over))
    content.shortfalls += document.shortfalls
    _take_outline(content, outline, response, wanted)
    return content


def _take_outline(content: Content, outline: Outline, response: Response, wanted: Parts) -> None:
    content.robots, content.canonical = frozenset(outline.robots), outline.canonical
    content.referrer_policy = outline.referrer_policy
    content.base = base_of(outline, response.url)
    content.description = one_line(outline.description or "", _MOST_CHARACTERS) or None
    content.h1 = one_line("".join(outline.heading), _MOST_CHARACTERS) or None
    content.is_shell, content.has_password_field = outline.is_shell, outline.has_password_field
    if wanted.links and outline.references:
        cookies = b"\n".join(response.headers.getlist(b"Set-Cookie")).decode("latin-1")
        content.links, read = links_of(
            outline, content.base, encoding_of(response), wanted.anchors, cookies
        )
        if read < len(outline.references) or outline.has_more_references:
            content.shortfalls.append(f"Only its first {read:,} references were read.")
    is_whole = outline.is_whole and "truncated" not in response.flags
    awaits_scripts = outline.is_shell and "rendered" not in response.flags
    if wanted.anchors and len(outline.anchors) > MOST_REFERENCES:
        content.shortfalls.append(f"It has over {MOST_REFERENCES:,} anchors; none was checked.")
    elif wanted.anchors and is_whole and not awaits_scripts:
        content.anchors = anchors_of(outline)


def main_text(document: Document) -> str | None:
    """Returns the column `text`: a page's main text, without its menus and footers."""
    if document.kind in _ALL_TEXT:
        return document.source.strip().replace("\0", "\ufffd") or None
    if document.html is None:
        return None
    from trafilatura import extract

    try:
        # It is given our tree, since its own parser drops all below a depth of 256 in silence.
        return extract(cast(Any, document.html), include_comments=False) or None
    except RecursionError:
        document.shortfalls.append("Its elements are nested too deeply to find its main text.")
        return None
