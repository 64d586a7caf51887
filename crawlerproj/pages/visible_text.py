"""The text that a page shows, as far as its markup can tell."""

import re
from collections.abc import Mapping
from typing import Any, cast

from lxml import etree
from scrapy.http import Response, TextResponse

from crawlerproj.pages.text import is_html, text_of
from crawlerproj.verdicts.checks.answer import PageText

_NEVER_SHOWN = frozenset(
    {"script", "style", "noscript", "template", "title", "iframe", "datalist", "desc", "noframes"}
)
_WITHIN_A_LINE = re.compile(
    "a|abbr|b|bd[io]|big|cite|code|data|del|dfn|em|font|i|ins|kbd|label|mark|nobr|q|s|samp|small"
    "|span|strike|strong|su[bp]|time|tspan|tt|u|var|wbr"
)
_HIDING_STYLE = re.compile(r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
_BUTTONS = ("submit", "button", "reset")
_FRAME_TAGS = frozenset({"nav", "footer", "aside", "select"})
# Such a class or id begins like this.
_FRAME_NAME = re.compile(r"(?:site-?)?footer|cookie|consent")
# The checks run on the event loop, and the parser's time grows with the square of the nesting.
_FIRST_TAGS = re.compile(r"(?:[^<]*+<){10000}")


class _Collector:
    """An lxml parser target that returns all the visible text as one string."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        # This counts the open elements within a hidden one, itself included.
        self._hidden_depth = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if self._hidden_depth or _is_hidden(tag, attributes):
            self._hidden_depth += 1
            return
        if not _WITHIN_A_LINE.fullmatch(tag):
            self._pieces.append(" ")
        if tag == "input" and attributes.get("type", "").lower() in _BUTTONS:
            self._pieces.append(attributes.get("value", ""))

    def end(self, tag: str) -> None:
        if self._hidden_depth:
            self._hidden_depth -= 1
        elif not _WITHIN_A_LINE.fullmatch(tag):
            self._pieces.append(" ")

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self._pieces.append(text)

    def close(self) -> str:
        return "".join(self._pieces)


class _LineCollector:
    """An lxml parser target that returns a `PageText`."""

    def __init__(self) -> None:
        self._text = PageText([], [], [])
        self._pieces: list[str] = []  # These make up the current line.
        # This is the index of the open heading's first line.
        self._heading_start: int | None = None
        # Each counts the open elements within such an element, that one included.
        self._hidden_depth = self._frame_depth = 0
        self._is_in_link = False

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if self._hidden_depth or _is_hidden(tag, attributes):
            self._hidden_depth += 1
            return
        if tag == "a" or not _WITHIN_A_LINE.fullmatch(tag):
            self._end_line()
        if self._frame_depth or _is_frame(tag, attributes):
            self._frame_depth += 1
        elif tag in ("h1", "h2"):
            self._heading_start = len(self._text.lines)
        self._is_in_link |= tag == "a"

    def end(self, tag: str) -> None:
        if self._hidden_depth:
            self._hidden_depth -= 1
            return
        if tag == "a" or not _WITHIN_A_LINE.fullmatch(tag):
            self._end_line()
        self._is_in_link &= tag != "a"
        self._frame_depth = max(self._frame_depth - 1, 0)
        if tag in ("h1", "h2") and self._heading_start is not None:
            if heading := " ".join(self._text.lines[self._heading_start :]):
                self._text.headings.append((tag, heading))
            self._heading_start = None

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self._pieces.append(text)

    def close(self) -> PageText:
        self._end_line()
        return self._text

    def _end_line(self) -> None:
        if not self._pieces:
            return
        line, self._pieces = " ".join("".join(self._pieces).lower().split()), []
        if line:
            self._text.lines.append(line)
            if not (self._frame_depth or self._is_in_link):
                self._text.own_lines.append(line)


def _is_frame(tag: str, attributes: Mapping[str, str]) -> bool:
    if tag != "div" or not attributes:
        return tag in _FRAME_TAGS
    return any(_FRAME_NAME.match(attributes.get(name, "")) for name in ("id", "class"))


def _is_hidden(tag: str, attributes: Mapping[str, str]) -> bool:
    if tag in _NEVER_SHOWN or (tag == "dialog" and "open" not in attributes):
        return True
    if not attributes or tag in ("html", "body"):  # These are hidden only until a script has run.
        return False
    return "hidden" in attributes or bool(_HIDING_STYLE.search(attributes.get("style", "")))


def visible_text(response: Response) -> str:
    """Returns a page's visible text, all of any other text, and nothing of a binary body."""
    if not is_html(response):
        return text_of(response) if isinstance(response, TextResponse) else ""
    return cast(str, _parse(text_of(response), _Collector()))


def page_text(markup: str) -> PageText:
    """Returns the lines that the checks read. Only the first 10,000 tags count."""
    start = _FIRST_TAGS.match(markup)
    return cast(PageText, _parse(start[0] if start else markup, _LineCollector()))


def _parse(markup: str, target: Any) -> Any:
    if not markup.strip():
        return target.close()
    parser = etree.HTMLParser(target=target, encoding="utf-8", huge_tree=True)
    return etree.fromstring(markup.replace("\0", "\ufffd").encode(errors="replace"), parser)
