"""Finds the files that a page needs or offers, in its elements and in its CSS."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_SOURCES = {
    "img": ("src", "srcset"),
    "source": ("src", "srcset"),
    "video": ("src", "poster"),
    "audio": ("src",),
    "track": ("src",),
    "embed": ("src",),
    "object": ("data",),
    "image": ("href", "xlink:href"),
    "use": ("href", "xlink:href"),
    **dict.fromkeys(("body", "table", "td", "th"), ("background",)),
}
_ASSET_RELATIONS = {
    *("stylesheet", "manifest", "preload", "modulepreload", "icon", "mask-icon", "image_src"),
    *("apple-touch-icon", "apple-touch-icon-precomposed", "apple-touch-startup-image"),
}
# The names of meta tags whose content is shown when a link to the page is shared or pinned.
_SHARED_IMAGE = re.compile(
    r"og:image(?::(?:secure_)?url)?|twitter:image\d?(?::src)?|image|thumbnail(?:url)?"
    r"|msapplication-(?:tileimage|\w+logo)"
)
_SHARED_PLAYER = re.compile(r"og:(?:video|audio)(?::(?:secure_)?url)?|twitter:player(?::stream)?")
_FEED_TYPES = re.compile(r"application/(?:(?:rss|atom|rdf)\+xml|feed\+json)")
_SRCSET = re.compile(r"([^\s,](?:\S*[^\s,])?)(?:,+|[^,]*)")

_LAZY = re.compile(
    r"data-(?:lazy-?)?(?:src|srcset|original|poster|bg|bgset|background)(?:-image|-src)?|data-lazy"
)
_MEDIA = frozenset({"img", "source", "video", "audio", "iframe", "script"})
# Scripts keep anything in such attributes: flags, colours, and patterns like a_{width}.jpg.
_AN_ADDRESS = re.compile(r"(?!holder\.js)(?=.*(?:/|\.[a-z]))[^{}<>]+", re.IGNORECASE)
_AN_IMAGE = re.compile(r"\.(?:avif|gif|jpe?g|png|svg|webp|mp4|webm)(?:$|[?#])", re.IGNORECASE)

_MAY_NAME_A_FILE = re.compile(r"url\(|@import|image-set\(", re.IGNORECASE)
_LISTS_FILES = ("url", "image-set", "-webkit-image-set")
# A URL before the block of one of these rules names no file.
_RULES_THAT_LOAD_NOTHING = ("namespace", "supports", "document", "-moz-document")
_OBSOLETE = ("behavior", "-ms-behavior", "-moz-binding")


def is_code(attributes: Mapping[str, str]) -> bool:
    """Returns True if a browser runs a script element that has these attributes."""
    kind = attributes.get("type", "").strip().lower()
    # Cloudflare's Rocket Loader puts a token before the type, and runs the script itself.
    return kind in ("", "module") or "javascript" in kind or "ecmascript" in kind


def assets_of(tag: str, attributes: Mapping[str, str]) -> list[str]:
    """Returns the images, scripts, styles and media that an element names, as written."""
    if tag == "meta":
        return _shared(attributes, _SHARED_IMAGE)
    sources, found = _sources(tag, attributes), []
    for name, value in attributes.items():
        if name in sources:
            found += _addresses(name, value)
        elif name == "style":
            found += files_in_styles(value)
        elif name.startswith("data-") and _LAZY.fullmatch(name):
            found += _lazy_addresses(tag, name, value)
    return found


def may_embed_a_page(tag: str, attributes: Mapping[str, str]) -> bool:
    """Returns True if what `assets_of` finds in this element may rightly be a web page."""
    if tag == "link":
        return attributes.get("as", "").lower() in ("document", "fetch", "embed", "object")
    return tag in ("embed", "object", "iframe")


def companion_of(tag: str, attributes: Mapping[str, str]) -> str | None:
    """Returns the translation, feed or player that an element names. It may well be a web page."""
    if tag == "meta":
        return next(iter(_shared(attributes, _SHARED_PLAYER)), None)
    if tag != "link" or "alternate" not in attributes.get("rel", "").lower().split():
        return None
    is_feed = _FEED_TYPES.match(attributes.get("type", "").strip().lower())
    return attributes.get("href", "").strip() if is_feed or "hreflang" in attributes else None


def _shared(attributes: Mapping[str, str], names: re.Pattern[str]) -> list[str]:
    """Returns the content of a meta tag that has one of these names, if it is an address."""
    given = (attributes.get(key, "").strip().lower() for key in ("property", "name", "itemprop"))
    content = attributes.get("content", "").strip()
    return [content] if any(map(names.fullmatch, given)) and _AN_ADDRESS.fullmatch(content) else []


def _sources(tag: str, attributes: Mapping[str, str]) -> tuple[str, ...]:
    if tag == "script" and is_code(attributes):
        return ("src",)
    if tag == "input" and attributes.get("type", "").lower() == "image":
        return ("src",)
    if tag == "link" and _ASSET_RELATIONS.intersection(attributes.get("rel", "").lower().split()):
        return "href", "imagesrcset"
    return _SOURCES.get(tag, ())


def _addresses(name: str, value: str) -> list[str]:
    listed = _SRCSET.findall(value) if name.endswith("set") else [value.strip()]
    return [address for address in listed if address and not address.startswith("#")]


def _lazy_addresses(tag: str, name: str, value: str) -> Iterator[str]:
    for address in files_in_styles(value) or _addresses(name, value):
        if _AN_ADDRESS.fullmatch(address) and (tag in _MEDIA or _AN_IMAGE.search(address)):
            yield address


def files_in_styles(css: str) -> list[str]:
    """Returns the files that a stylesheet or a `style` attribute names, as written and in order."""
    if not _MAY_NAME_A_FILE.search(css):
        return []
    from tinycss2 import parse_component_value_list

    found: list[str] = []
    # This uses a stack, because blocks may be nested deeper than Python can recurse.
    blocks = [_files_and_blocks(parse_component_value_list(css, skip_comments=True))]
    while blocks:
        part = next(blocks[-1], None)
        if part is None:
            blocks.pop()
        elif isinstance(part, list):
            blocks.append(_files_and_blocks(part))
        elif part.strip() and not part.lstrip().startswith("#"):
            # A leading "#" would name an element of the page itself.
            found.append(part)
    return found


def _files_and_blocks(tokens: list[Any]) -> Iterator[str | list[Any]]:
    opening = None  # This is the at-rule or property that the present statement began with.
    for token in tokens:
        kind = token.type
        if kind == "{} block":
            opening = None
            yield token.content
        elif kind == "literal" and token.value == ";":
            opening = None
        elif kind in ("at-keyword", "ident") and opening is None:
            opening = token.lower_value
        elif opening in _RULES_THAT_LOAD_NOTHING or opening in _OBSOLETE:
            continue
        elif kind == "url" or (kind == "string" and opening == "import"):
            yield token.value
        elif kind == "function" and token.lower_name != "supports":
            if token.lower_name in _LISTS_FILES:
                yield from (part.value for part in token.arguments if part.type == "string")
            yield token.arguments
