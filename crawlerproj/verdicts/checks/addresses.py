"""Answers the checks' questions about a URL, which must be normalised."""

import re
from functools import lru_cache
from urllib.parse import unquote, urlsplit

_LANGUAGE = re.compile(r"^/[a-z]{2}(?:[-_][a-z]{2,4})?(?=/|$)")
_INDEX = re.compile(r"(?:/(?:index|default|home)(?:\.\w+)?|\.html?|\.php)?/?$")
_ID = re.compile(r"(?<=[?&])(\w*id|t|article|item|post|product|sku|topic)=(\d+)(?=&|$)", re.I)
# A colon is left out, since a wiki's page about a file has a name like `File:Map.png`.
_FILE_ENDING = re.compile(
    r"/[^/:]*\.(7z|apk|avif?|bin|bmp|bz2|css|csv|deb|dmg|docx?|eot|epub|exe|flac|gif|gz|ico|iso|jar"
    r"|jpe?g|jsonl?|m4a|mkv|mov|mp[34]|msi|od[pst]|ogg|otf|parquet|pdf|png|pptx?|rar|rpm|rtf|svg"
    r"|tar|tgz|tiff?|tsv|ttf|txt|wasm|wav|web[mp]|whl|woff2?|xlsx?|xml|xz|zip|zst)$",
    re.IGNORECASE,
)


def file_ending(url: str) -> str | None:
    """Returns the ending of a URL that names a file, and not a page, by its ending."""
    found = _FILE_ENDING.search(urlsplit(url).path)
    return found[1] if found else None


@lru_cache(maxsize=8)
def site_name(url: str) -> str:
    """Returns the host, without `www.`."""
    return (urlsplit(url).hostname or "").removeprefix("www.")


@lru_cache(maxsize=8)
def plain_path(url: str) -> str:
    """Returns the path without a language, `index.html` or last slash, which sites add freely."""
    path = unquote(urlsplit(url).path).lower().partition(";")[0]
    return _INDEX.sub("", _LANGUAGE.sub("", path), count=1)


def is_home(url: str) -> bool:
    return not plain_path(url)


def around_id(url: str) -> tuple[str, str] | None:
    """Returns what stands before and after the number in a URL such as `/item?id=9`."""
    found = max(_ID.finditer(url), key=lambda id_: (id_[1] == "id", id_.start()), default=None)
    return (url[: found.start(2)], url[found.end(2) :]) if found else None
