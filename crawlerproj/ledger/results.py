"""The latest result of each fetch, and what was known of it before."""

import json
import re
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypedDict

from scrapy.utils.serialize import ScrapyJSONEncoder

from crawlerproj.items import FetchResult, Row
from crawlerproj.ledger.history import last_known
from crawlerproj.ledger.last_ok import keep_last_ok
from crawlerproj.ledger.store import Ledger
from crawlerproj.verdicts.verdict import UNPROVEN


class Stage(IntEnum):
    UNFINISHED = 0
    SETTLED = 1
    DROPPED = 2  # A user's pipeline has dropped the item.


class Notes(TypedDict, total=False):
    """What is stored of a result beside its columns. The keys are part of the ledger's format."""

    validators: Sequence[str | None]  # These are the URL, its ETag and its Last-Modified.
    recipe: int  # This is a hash of the options that the validators are good for.
    untouched: Row  # These are the columns that pipelines changed, as they were before.
    headers: dict[str, str]  # These are needed to parse a saved body again.
    definitions: int  # definitions.py explains this.
    misfits: dict[str, str]  # Each value of a wrong type has its sentence in `detail` here.
    page: object  # This is the page's fingerprint, or None if it has none.
    fragment: str  # A redirect has named this.
    searched: str  # This is the URL of the page, if its links are stored.
    has_anchors: bool  # Its anchors are stored.
    nofollow: bool  # Its links were left out.
    referrer_policy: str
    is_public: bool  # It came from a public address.
    is_stylesheet: bool
    sign_in: bool  # It has a password field.
    # See verdicts/evidence.py.
    text: str
    found: dict[str, bool]
    missing_anchors: list[str]


class StoredResult(NamedTuple):
    fetch: int
    stage: Stage
    item: str
    refusals: int
    notes: str | None


class _Encoder(ScrapyJSONEncoder):
    def default(self, o: Any) -> Any:
        if isinstance(o, bytes):
            return o.decode(errors="replace")
        try:
            return super().default(o)
        except TypeError:
            return str(o)


_encode = _Encoder(separators=(",", ":"), check_circular=False).encode
_LONE_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..")


def to_json(value: Any) -> str:
    """Returns the value as JSON. Lone surrogates are replaced, since they would break a feed."""
    text = _encode(value)
    if "\\ud" in text:
        return _LONE_SURROGATE.sub(lambda found: found[1] or "\\ufffd", text)
    return text


def result_of(result: FetchResult, item: Row, stage: Stage, notes: Notes) -> StoredResult:
    kept = {name: value for name, value in item.items() if value is not None}
    if kept.get("url") == result.url:  # Each line shows its own spelling.
        del kept["url"]
    if result.unproven and kept.get("outcome") == "failed":
        kept[UNPROVEN] = result.unproven
    return StoredResult(
        result.id, stage, to_json(kept), result.refusals, to_json(notes) if notes else None
    )


class Results:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._db = ledger, ledger.db

    def store(self, results: Sequence[StoredResult]) -> None:
        known = {}
        if self._ledger.has_history:
            known = last_known(self._ledger, [result.fetch for result in results])
            settled = [
                (one.fetch, one.item if one.stage == Stage.SETTLED else "{}", one.notes)
                for one in results
            ]
            keep_last_ok(self._ledger, settled)
        self._db.executemany(
            "REPLACE INTO results (fetch, state, item, refusals, notes, session, known)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(*result, self._ledger.state.session, known.get(result[0])) for result in results],
        )

    def last(self, fetch: int) -> tuple[Row, Row] | None:
        """Returns the item and notes of a fetch's last result, or None if it has no notes."""
        row = self._db.execute(
            "SELECT item, notes FROM results WHERE fetch = ? AND notes IS NOT NULL", (fetch,)
        ).fetchone()
        return (json.loads(row[0]), json.loads(row[1])) if row else None
