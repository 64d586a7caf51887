"""The item that pipelines see, and what the ledger stores beside it."""

import time
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

from itemadapter import ItemAdapter

from crawlerproj.model.fetch import Fetch, Target, Validators
from crawlerproj.model.networks import IP
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import NEVER_PROOF, Cause, Sighting
from crawlerproj.verdicts.replacement import PageFingerprint

Row = dict[str, Any]

ITEM_KEY = "crawlerproj_item"  # A response's `meta` has the item made from it under this key.


class Use(IntEnum):
    """How a page uses a URL. The ledger stores the number in `links.is_asset`."""

    LINK = 0
    EMBEDDED = 1  # It is checked with `assets`, and may be a web page, as a player may.
    FILE = 2  # An image, script, style or font, for which a web page is `wrong_type`.


class Link(NamedTuple):
    target: str  # It is an absolute URL without fragment, or the text of a malformed one.
    is_valid: bool
    fragment: str
    use: Use
    text: str
    times: int


class BrokenLink(NamedTuple):
    source: str
    target: str
    text: str
    times: int
    status: int | None
    error: str


@dataclass(slots=True)
class FetchResult:
    """What the ledger must know of a URL beside its columns."""

    id: int  # This is its fetch's id in the ledger.
    url: str
    refusals: int = 0
    is_public: bool = False
    not_modified: bool = False
    fragment: str | None = None  # It is as in `Fetch.fragment`.
    validators: Validators | None = None
    links: list[Link] | None = None  # None if the page was not searched for links
    anchors: list[str] | None = None
    is_stylesheet: bool = False
    referrer_policy: str | None = None  # The requests for its assets follow this.
    is_nofollow: bool = False  # The page says nofollow, so its links were left out.
    has_password_field: bool = False
    visible_text: str | None = None  # It is set only when a line may expect some.
    # Each value of a wrong type has its sentence in `detail` here.
    misfits: dict[str, str] | None = None
    saved_headers: dict[str, str] | None = None  # These are needed to parse a saved body again.
    page: PageFingerprint | None = None  # It is set only with JOBDIR.
    draft: str | None = None  # This is the temporary name of its saved body.
    untouched: Row | None = None  # These are the columns as they were before users' pipelines.
    # What run/proving.py needs, and what it has found.
    target: Target | None = None
    sighting: Sighting | None = None
    began_at: float = 0
    final_host: str = ""
    server: IP | None = None
    unproven: Cause | None = None  # This is why a failure does not show that the URL is dead.
    is_admitted: bool = False


class UrlItem(dict[str, Any]):
    """The item of one URL: a dict of its columns. `result` names the fetch that it belongs to."""

    __slots__ = ("result",)
    result: FetchResult

    @classmethod
    def of(cls, fetch: Fetch, fault: Fault | None) -> "UrlItem":
        """Returns an item with the columns that need no response. `Inspector` adds the others."""
        tried = fetch.tried
        item = cls(
            url=fetch.first_url,
            outcome="ok",
            status=fetch.status,
            error=None,
            detail=fetch.remark,
            final_url=fetch.url if tried else None,
            redirects=len(fetch.chain) if tried else None,
            redirect_chain=[hop._asdict() for hop in fetch.chain] if tried else None,
            attempts=fetch.attempts,
            elapsed_ms=round(fetch.elapsed * 1000) if tried else None,
            content_type=None,
            bytes=None,
            truncated=None,
            title=None,
            checked_at=iso_time(int(time.time())),
        )
        result = item.result = FetchResult(fetch.target.id, item["url"], fetch.refusals)
        result.fragment, result.target, result.sighting = (
            fetch.fragment,
            fetch.target,
            fetch.sighting,
        )
        result.began_at, result.final_host = fetch.began_at, fetch.host
        if fault:
            item.update(fault.columns, status=fetch.status or fault.status)
            result.sighting = fault.sighting or fetch.sighting
            result.unproven = fault.cause if fault.cause in NEVER_PROOF else None
        return item

    def replaced_by(self, other: Any) -> "UrlItem":
        """Returns an item for the same fetch, with the columns of `other`, any kind of item."""
        item = UrlItem(ItemAdapter(other).asdict())
        item.result = self.result
        return item


@lru_cache(maxsize=2)
def iso_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
