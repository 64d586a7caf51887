"""Resolves a page's references to URLs, as a browser does."""

import re
from contextlib import suppress
from urllib.parse import quote, unquote

from ada_url import join_url

from crawlerproj.items import Link, Use
from crawlerproj.model.anchors import anchor_name
from crawlerproj.model.masking import mask_in_prose, mask_password
from crawlerproj.model.urls import MAX_LINE, has_mistyped_scheme, split
from crawlerproj.pages.outline import Outline
from crawlerproj.pages.session_ids import visitor_ids, without_session_id
from crawlerproj.pages.text import one_line
from crawlerproj.verdicts.checks.addresses import file_ending

_LABEL = 200
_MOST_CHARACTERS = 32 << 20  # This limits all of a page's links, since each may repeat a long base.
_OTHER_SCHEME = re.compile(r"[\x00- ]*(?!https?:)[a-z][a-z0-9+.-]*:", re.IGNORECASE)
# Cloudflare's hidden e-mail addresses, which its script replaces, and its hidden links for bots.
_NEVER_REQUESTED = re.compile(r"https?://[^/]+/cdn-cgi/(?:l/email-protection|content\?)")
_PRINTABLE = "".join(map(chr, range(0x21, 0x7F)))


def base_of(outline: Outline, url: str) -> str:
    with suppress(ValueError):
        if outline.base and (base := join_url(url, outline.base)).startswith(("http:", "https:")):
            return base
    return url


def links_of(
    outline: Outline, base: str, encoding: str, fragments: bool, set_cookies: str = ""
) -> tuple[list[Link], int]:
    """Returns the page's distinct links, and how many of its references were read."""
    read, room = 0, _MOST_CHARACTERS
    targets: dict[str, tuple[str, bool] | None] = {}
    pages = set()
    for reference in outline.references:
        if room < 0:
            break
        read += 1
        written, _, fragment = reference.href.partition("#")
        if written not in targets:
            room -= len(base) + len(written)
            target = targets[written] = _target(base, written, bool(fragment), encoding)
            if target and target[1] and written and reference.use is Use.LINK:
                pages.add(target[0])
    ids = visitor_ids(pages, base, set_cookies)
    for written, target in targets.items():
        if target and target[1]:
            targets[written] = without_session_id(target[0], base, ids), True
    links: dict[tuple[str, str], Link] = {}
    for href, use, label in outline.references[:read]:
        written, _, fragment = href.partition("#")
        if not (target := targets[written]):
            continue
        key = target[0], anchor_name(fragment) if fragments and fragment and use is Use.LINK else ""
        known = links.get(key)
        text = (known and known.text) or _text(label)
        if known and known.use is not use:  # It may be a page that an image names by mistake.
            use = max(use, known.use) if file_ending(target[0]) else Use.EMBEDDED
        links[key] = Link(*target, key[1], use, text, known.times + 1 if known else 1)
    return list(links.values()), read


def anchors_of(outline: Outline) -> list[str]:
    """Returns each anchor as written and decoded, since a link's fragment is stored decoded."""
    return list(outline.anchors | set(map(unquote, outline.anchors)))


def _text(label: list[str]) -> str:
    return one_line(mask_in_prose("".join(label)), _LABEL)


def _target(base: str, written: str, has_fragment: bool, encoding: str) -> tuple[str, bool] | None:
    """Returns the URL and True, or a malformed link's text and False, or None for no web link."""
    if _OTHER_SCHEME.match(written):
        return (
            (mask_password(one_line(written, 2000)), False)
            if has_mistyped_scheme(written)
            else None
        )
    reference = written + "#" if has_fragment else written  # This keeps a space before the #.
    path, mark, query = reference.partition("?")
    if not query.isascii() and not encoding.startswith("utf"):
        with suppress(LookupError):  # Browsers have encodings that Python lacks.
            query = quote(query.strip(), _PRINTABLE, encoding, "xmlcharrefreplace")
        reference = path + mark + query
    try:
        resolved = join_url(base, reference)
        if not resolved.startswith(("http:", "https:")) or _NEVER_REQUESTED.match(resolved):
            return None
        if len(resolved) <= MAX_LINE:
            return split(resolved).url, True
    except ValueError:
        pass
    return mask_password(one_line(written, 2000)), False
