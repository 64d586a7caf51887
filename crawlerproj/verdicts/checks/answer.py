"""`Answer`, the view of a response that every check is given."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from crawlerproj.model.fetch import Hop

MOST_READ = 512 * 1024  # This many bytes of a page become text.

_PARAGRAPH = 120  # A line of fewer characters may belong to a menu or a label.
_STUB = 1500  # bytes
_MANY_LINKS = 25
_MANY_TAGS = 4000
_LINK = re.compile(rb"<a\s")


class PageText(NamedTuple):
    """The text that a page shows, in lower case, with a line for each block or link."""

    lines: list[str]
    # These two leave out the page's frame: its menus, footer and cookie banner.
    own_lines: list[str]  # These leave out the text of links.
    headings: list[tuple[str, str]]  # Each is a tag, h1 or h2, and its text.


class Wording(NamedTuple):
    """The words of a page, joined by spaces."""

    title: str
    headings: str
    text: str


class Sample(NamedTuple):
    """What a site answered to a probe, which is a request for a URL that cannot exist."""

    url: str  # The probe asked for this.
    final_url: str
    last_redirect: int | None  # This is the status of the last redirect.
    wording: Wording | None = None  # The answers to two probes had this in common.
    varying: int = 0  # They differed in this many characters.
    echoes: bool = False  # The page repeats the name that was asked for.
    says_missing: bool = False  # The page says "not found", and little else.

    @property
    def size(self) -> int:
        return len(self.url) + len(self.final_url) + sum(map(len, self.wording or ()))


@dataclass(slots=True)
class Answer:
    """The last response of a fetch, and the redirects before it.

    Searching `body` is cheap. `markup` and the text must be decoded and parsed first, so a default
    check reads them only after the title or the body has given it a reason.
    """

    url: str
    status: int
    headers: dict[bytes, list[bytes]]  # The names are in title case.
    body: bytes  # It is empty unless the response is labelled as a page.
    decode: Callable[[], str]
    find_encoding: Callable[[], str]
    read_text: Callable[[str], PageText]
    title: str = ""
    chain: tuple[Hop, ...] = ()
    is_rendered: bool = False
    # These are filled in only for the checks that need them.
    samples: tuple[Sample, ...] = ()
    file_start: bytes = b""  # It is set only if the URL must give a file and not a page.
    is_noindex: bool = False
    canonical: str | None = None
    cert_days: float | None = None  # The certificate ends in this many days.
    cert_min_days: float = 0

    _markup: str | None = None
    _shown: PageText | None = None
    _has_many_links: bool | None = None

    @property
    def first_url(self) -> str:
        return self.chain[0].url if self.chain else self.url

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    def header(self, name: bytes) -> str:
        """Returns the header's value in lower case, or an empty string."""
        values = dict.get(self.headers, name)
        return b", ".join(values).decode("latin-1").lower() if values else ""

    @property
    def is_stub(self) -> bool:
        """True if the page is so small that it may hold only a script or a frame."""
        body = self.body
        return len(body) < _STUB and (b"<script" in body or b"frame" in body)

    @property
    def has_many_tags(self) -> bool:
        """True if the page has more tags than any wall or parking page, and is slow to parse."""
        return self.body.count(b"<") > _MANY_TAGS

    @property
    def has_many_links(self) -> bool:
        if self._has_many_links is None:
            self._has_many_links = any(islice(_LINK.finditer(self.body), _MANY_LINKS, None))
        return self._has_many_links

    @property
    def markup(self) -> str:
        """The decoded page, in lower case."""
        if self._markup is None:
            self._markup = self.decode().lower() if self.body else ""
        return self._markup

    @property
    def shown(self) -> PageText:
        if self._shown is None:
            self._shown = self.read_text(self.markup)
        return self._shown

    @property
    def lines(self) -> list[str]:
        return self.shown.lines

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def prose(self) -> int:
        """The number of characters in the page's paragraphs. Menus, however long, add none."""
        return prose_in(self.lines)


def prose_in(lines: list[str]) -> int:
    return sum(len(line) for line in lines if len(line) >= _PARAGRAPH)
