"""The table of our columns. Arguments, parsing, 304 answers, typed feeds and `change` all read it.

To add a column, add an entry to `COLUMNS` and describe it in docs/rows.md.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from scrapy.http import Response

from crawlerproj.model.fetch import META_KEY
from crawlerproj.verdicts.changes import PreviousResult, first_hop
from crawlerproj.verdicts.verdict import verdict_of

ValueType = Literal["text", "int", "bool", "time", "chain"]
# When a row has the column. A "field" is one that `-a fields=` may name.
Group = Literal["always", "links", "history", "render", "field", "save"]
# Work that a crawl does only if one of its columns needs it.
Need = Literal["outline", "main_text", "certificate", "body"]
# After a 304, the value is the stored one, the 304's own, or the 304's own if it has one.
After304 = Literal["stored", "fresh", "fresh_if_sent"]


class Page(Protocol):
    """A response and what was parsed from it. `pages/fields.py` implements this."""

    response: Response
    content: Any  # It is a `pages.content.Content`.

    def header(self, name: str) -> str | None: ...
    def ttfb_ms(self) -> int | None: ...
    def sha256(self) -> str | None: ...
    def canonical(self) -> str | None: ...
    def noindex(self) -> bool: ...
    def body(self) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Column:
    """A field has either `read`, whose value is stored, or `derive`, which runs for each row."""

    name: str
    type: ValueType = "text"
    group: Group = "field"
    read: Callable[[Page], Any] | None = None
    derive: Callable[[dict[str, Any], PreviousResult], Any] | None = None
    needs: tuple[Need, ...] = ()
    after_304: After304 = "stored"
    is_watched: bool = False  # A new value makes the row's `change` "changed".


def replacement_for(row: dict[str, Any], before: PreviousResult) -> str | None:
    """Returns the URL to link to instead: the page's new address, or its copy in an archive."""
    verdict, chain = verdict_of(row), row.get("redirect_chain")
    if verdict == "dead" and row["error"] != "invalid_url":
        url = re.sub(r"(?<=://)[^/]*@", "", str(first_hop(row).get("url") or row["url"]), count=1)
        date = re.sub(r"\D", "", str(before.last_alive or ""))[:14]
        return f"https://web.archive.org/web/{date}{'/' * bool(date)}{url}"
    if verdict != "alive" or row["error"] == "unexpected_url" or not isinstance(chain, list):
        return None
    if not chain or not all(
        isinstance(hop, dict) and hop.get("status") in (301, 308) for hop in chain
    ):
        return None
    _, mark, fragment = str(row["url"]).partition("#")
    return f"{row['final_url']}{mark}{fragment}"


_TABLE = (
    Column("line", "int", "always"),
    Column("url", "text", "always"),
    Column("outcome", "text", "always"),
    Column("status", "int", "always"),
    Column("error", "text", "always"),
    Column("detail", "text", "always"),
    Column("final_url", "text", "always"),
    Column("redirects", "int", "always"),
    Column("redirect_chain", "chain", "always"),
    Column("attempts", "int", "always"),
    Column("elapsed_ms", "int", "always"),
    Column("content_type", "text", "always"),
    Column("bytes", "int", "always"),
    Column("truncated", "bool", "always"),
    Column("title", "text", "always"),
    Column("checked_at", "time", "always"),
    Column("depth", "int", "links"),
    Column("found_on", "text", "links"),
    Column("inlinks", "int", "links"),
    Column("change", "text", "history"),
    Column("previous_status", "int", "history"),
    Column("failing_since", "time", "history"),
    Column("rendered", "bool", "render"),
    Column("path", "text", "save"),
    Column("verdict", derive=lambda row, _: verdict_of(row)),
    Column("replacement", derive=replacement_for),
    Column(
        "ip",
        read=lambda page: page.response.ip_address and str(page.response.ip_address),
        after_304="fresh",
    ),
    Column(
        "http_version",
        read=lambda page: page.response.protocol and page.response.protocol.removeprefix("HTTP/"),
        after_304="fresh",
    ),
    Column("ttfb_ms", "int", read=lambda page: page.ttfb_ms(), after_304="fresh"),
    Column(
        "cert_expires",
        "time",
        read=lambda page: page.response.meta[META_KEY].cert_expires,
        needs=("certificate",),
        after_304="fresh",
    ),
    Column("sha256", read=lambda page: page.sha256(), needs=("body",), is_watched=True),
    Column("etag", read=lambda page: page.header("ETag"), after_304="fresh_if_sent"),
    Column(
        "last_modified", read=lambda page: page.header("Last-Modified"), after_304="fresh_if_sent"
    ),
    Column("canonical", read=lambda page: page.canonical(), needs=("outline",)),
    Column(
        "noindex",
        "bool",
        read=lambda page: page.noindex(),
        needs=("outline",),
        after_304="fresh_if_sent",
    ),
    Column(
        "description",
        read=lambda page: page.content.description,
        needs=("outline",),
        is_watched=True,
    ),
    Column("body", read=lambda page: page.body(), needs=("body",), is_watched=True),
    Column("h1", read=lambda page: page.content.h1, needs=("outline",), is_watched=True),
    Column(
        "text",
        read=lambda page: page.content.main_text,
        needs=("main_text", "body"),
        is_watched=True,
    ),
)
COLUMNS = {column.name: column for column in _TABLE}


def names_in(*groups: Group) -> tuple[str, ...]:
    """Returns the names of these groups' columns, in the order in which rows have them."""
    return tuple(column.name for column in _TABLE if column.group in groups)


def field_named(name: str) -> Column:
    """Returns the column of a name that `fields` accepts, which may be `header:NAME`."""
    if name in COLUMNS:
        return COLUMNS[name]
    header = name.removeprefix("header:")
    return Column(name, read=lambda page: page.header(header), after_304="fresh_if_sent")


def any_needs(names: Iterable[str], need: Need) -> bool:
    return any(need in COLUMNS[name].needs for name in names if name in COLUMNS)


FIELDS = names_in("field")
SAVE_COLUMNS = (*names_in("save"), "sha256")
# These fields can be read again from a saved body, with no request.
BODY_FIELDS = tuple(
    name
    for name in FIELDS
    if name not in SAVE_COLUMNS and {"outline", "main_text", "body"} & {*COLUMNS[name].needs}
)
# `[extract]` may not use these names, and a column of the list with one of them is renamed.
RESERVED_COLUMNS = frozenset(names_in("always", "links", "history", "render"))
