"""The latest result of each fetch, and what was known of it before."""

import json
import re
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from scrapy.utils.serialize import ScrapyJSONEncoder

from crawlerproj.items import FetchResult, Row
from crawlerproj.ledger.history import last_known
from crawlerproj.ledger.last_ok import keep_last_ok
from crawlerproj.ledger.store import Ledger
from crawlerproj.verdicts.verdict import UNPROVEN


class Stage(IntEnum):
    UNFINISHED = 0
    SETTLED = 1
    DROPPED = 2  # by a user's pipeline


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


def result_of(result: FetchResult, item: Row, stage: Stage, notes: Row) -> StoredResult:
    kept = {name: value for name, value in item.items() if value is not None}
    if kept.get("url") == result.url:  # each line shows its own spelling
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
