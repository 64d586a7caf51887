"""Chooses the path, within the folder of `save`, of each URL's body."""

import mimetypes
import re
from base64 import b64decode
from functools import cache
from hashlib import sha256
from urllib.parse import unquote

from crawlerproj.model.url_secrets import UrlSecrets
from crawlerproj.model.urls import Address

_LONGEST_NAME = 60
_UNSAFE = re.compile(r"[^A-Za-z0-9_]+")
_SUFFIX = re.compile(r"(?:\.tar)?\.(?=\d?[a-z])[a-z0-9]{1,8}$", re.IGNORECASE)
# These name the program that answers, and not what it sends.
_PROGRAM_SUFFIX = re.compile(r"\.(?:php\d?|as[phm]x?|jspx?|cfm|cgi|do|action|axd)")
_PAGE_SUFFIXES = (".html", ".htm", ".xhtml")
_STARTS_AS_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?!svg|\?xml)[!a-z]", re.IGNORECASE)
_UNPACKED = {".tar.gz": ".tar", ".tgz": ".tar", ".svgz": ".svg"}
_MORE_TYPES = {
    "application/gzip": ".gz",
    "application/x-gzip": ".gz",
    "application/x-xz": ".xz",
    "application/zstd": ".zst",
    "application/epub+zip": ".epub",
    "application/vnd.apache.parquet": ".parquet",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": ".pptx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
    "application/xhtml+xml": ".xhtml",
    "application/xml": ".xml",
    "audio/ogg": ".ogg",
    "font/woff2": ".woff2",
    "image/jpg": ".jpg",
    "image/webp": ".webp",
    "text/javascript": ".js",
    "text/markdown": ".md",
}


def path_for(
    address: Address,
    media_type: str,
    start: bytes,
    secrets: UrlSecrets | None = None,
    route: str = "",
) -> str:
    """Returns a path such as `3fa/report-9c1d07e2b6a84f15d.pdf`.

    There are 4,096 folders, so ten million URLs put 2,400 files into each. The type and the `start`
    of the body matter only where the URL has no fitting suffix.
    """
    digest = digest_of(address, route)
    path = address.url.removeprefix(address.origin).partition("?")[0]
    segments = (secrets.hide(path) if secrets else path).split("/")
    name = unquote(segments[-1].partition(";")[0])
    found = _SUFFIX.search(name)
    own_suffix = found[0].lower() if found else ""
    stem = name.removesuffix(found[0]) if found else name or unquote("".join(segments[-2:]))
    stem = _readable(stem) or _readable(address.host) or "file"
    return f"{digest[:3]}/{stem}-{digest[3:20]}{_suffix(own_suffix, media_type, start)}"


def digest_of(address: Address, route: str) -> str:
    identity = f"{_identity(address)}#{route}" if route else _identity(address)
    return sha256(identity.encode()).hexdigest()


def _identity(address: Address) -> str:
    """Returns the URL with its user name. The password is left out, so that it may change."""
    url = address.url.removeprefix("https://") if address.scheme_inferred else address.url
    if not address.auth:
        return url
    user = b64decode(address.auth.removeprefix("Basic ")).partition(b":")[0]
    return f"{user.hex()} {url}"


def _readable(name: str) -> str:
    return _UNSAFE.sub("-", name).strip("-")[:_LONGEST_NAME].rstrip("-")


def _suffix(own: str, media_type: str, start: bytes) -> str:
    may_be_page = media_type in ("text/html", "")
    if may_be_page and _STARTS_AS_PAGE.match(start):  # It may be a page about a picture.
        return own if own in _PAGE_SUFFIXES else ".html"
    if start and not start.startswith(b"\x1f\x8b"):  # It may have been unpacked on the way.
        own = _UNPACKED.get(own, "" if own == ".gz" else own)
    if own and not _PROGRAM_SUFFIX.fullmatch(own):
        return own
    if known := _MORE_TYPES.get(media_type) or _types().guess_extension(media_type, strict=False):
        return known
    syntax = media_type.rpartition("+")[2]
    return f".{syntax}" if syntax in ("json", "xml") else ".bin"


@cache
def _types() -> mimetypes.MimeTypes:
    """Returns Python's own table of types, so that a path does not depend on the machine."""
    return mimetypes.MimeTypes()
