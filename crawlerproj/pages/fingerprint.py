"""Takes a page's fingerprint, by which a later run can tell that the page was replaced."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from lxml import etree
from scrapy.http import Response

from crawlerproj.pages.text import content_type, is_html, media_type, text_of
from crawlerproj.verdicts.replacement import PageFingerprint, sketch

_MOST_BYTES = 2 << 20
_SHORT_MESSAGE = 200  # Plain text of so few bytes may have taken a page's place.
_SAMPLED_WORDS = 600
_LINKS_AT_EACH_END = 8
# `head` is not here, as the parser leaves `nav` and `main` in it if no `body` tag comes first.
_UNSEEN = ("title", "script", "style", "noscript", "template", "svg", "iframe")
_FRAME = ("nav", "header", "footer", "aside", "select")
_HREFS = etree.XPath("/descendant::a/@href", smart_strings=False)
_TITLE_PARTS = re.compile(r" [-–—/]+ |[|·•»«｜:]")
_DIGITS = re.compile(r"\d+")
# Unrelated sites have these in common, so they say nothing about whose page it is.
_COMMON_TITLES = frozenset({"", "home", "home page", "homepage", "index", "welcome", "startseite"})
_COMMON_ADDRESS = re.compile(
    r"^\W*(?:index\.\w+)?$|^javascript:|/(?:home|news|blog|faq|feed|search|shop|cart|en)/?$"
    r"|about|[ck]onta[ck]t|privacy|terms|cookie|impressum|datenschutz|log-?in|sign-?(?:in|up)"
    r"|register|sitemap|wordpress\.org|wp-includes|/plugins/|jquery|bootstrap|google|awesome"
    r"|cdn-cgi|(?:^|/)(?:styles?|main|app|index|scripts?)\.(?:css|js)$|favicon"
)


def has_fingerprint(response: Response) -> bool:
    """Returns True for a whole web page, and for a blank or a short text in the place of one."""
    body = response.body
    if not 200 <= response.status < 300 or "truncated" in response.flags:
        return False
    if is_html(response):
        return len(body) <= _MOST_BYTES
    is_plain = media_type(content_type(response)) == "text/plain"
    return len(body) <= _SHORT_MESSAGE and (is_plain or not body.strip())


def fingerprint_of(response: Response, title: str | None) -> PageFingerprint:
    if not response.body or response.body.isspace():
        return PageFingerprint(is_blank=True)
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    root = etree.fromstring(text_of(response).replace("\0", "").encode(errors="replace"), parser)
    return PageFingerprint() if root is None else _of_tree(root, title or "", response)


def _of_tree(root: etree._Element, title: str, response: Response) -> PageFingerprint:
    """Removes one kind of element after another, and measures the text that is left."""
    is_rendered, has_scripts = "rendered" in response.flags, root.find(".//script") is not None
    frame = list(_marks_of_the_site(root))
    etree.strip_elements(root, *_UNSEEN, with_tail=False)
    total = _length(_text(root))
    etree.strip_elements(root, *_FRAME, with_tail=False)
    content = _text(root)
    types = (field.get("type", "").lower() for field in root.iter("input"))
    asks_for_password = "password" in types
    etree.strip_elements(root, "a", with_tail=False)
    words = set(content.lower().split(maxsplit=_SAMPLED_WORDS)[:_SAMPLED_WORDS])
    parts = {part.strip() for part in _TITLE_PARTS.split(_DIGITS.sub("", title[:200].lower()))}
    return PageFingerprint(
        total,
        _length(content),
        prose=_length(_text(root)),
        title=sketch(parts - _COMMON_TITLES, 4),
        words=sketch((word for word in words if len(word) > 4 and not word[0].isdigit()), 16),
        frame=sketch(frame, 16),
        asks_for_password=asks_for_password,
        is_rendered=is_rendered,
        awaits_scripts=has_scripts and not is_rendered,
    )


def _marks_of_the_site(root: etree._Element) -> Iterator[str]:
    """Yields texts that one site keeps from day to day, and another is unlikely to have."""
    hrefs: list[str] = _HREFS(root)
    links = [href for href in dict.fromkeys(hrefs) if not href.startswith("#")]
    if len(links) > 1:
        yield " ".join(links[:2])  # Common links count too, if the menu begins with the same pair.
    files = (tag.get("href") or tag.get("src") or "" for tag in root.iter("link", "script"))
    addresses = [*links[:_LINKS_AT_EACH_END], *links[-_LINKS_AT_EACH_END:]]
    addresses += [file.partition("?")[0] for file in islice(filter(_is_code, files), 4)]
    yield from (address for address in addresses if not _is_common(address[:200]))
    for footer in islice(root.iter("footer"), 1):
        words = _DIGITS.sub("", " ".join(_text(footer)[:2000].split())[:200])
        if len(words.lower().replace("all rights reserved", "")) > 10:
            yield words


@lru_cache(maxsize=1024)  # The pages of one site repeat their addresses.
def _is_common(address: str) -> bool:
    return bool(_COMMON_ADDRESS.search(address))


def _is_code(address: str) -> bool:
    return address.partition("?")[0].endswith((".css", ".js"))


def _text(element: etree._Element) -> str:
    return str(etree.tostring(element, method="text", encoding="unicode", with_tail=False))


def _length(text: str) -> int:
    """Returns the number of characters that are not white space."""
    return len(text.encode().translate(None, b" \t\r\n").decode())
