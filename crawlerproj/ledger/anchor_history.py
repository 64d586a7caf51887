"""Which anchors were missing in earlier runs, so that FAIL_ON can tell the new from the known."""

import json
from collections.abc import Iterator
from itertools import groupby

from crawlerproj.items import BrokenLink
from crawlerproj.ledger.history import parse_previous
from crawlerproj.ledger.links import link_faults, missing_anchors
from crawlerproj.ledger.store import Ledger
from crawlerproj.model.anchors import anchor_name
from crawlerproj.verdicts.line import Standing, anchor_standing

_FORGET = """
UPDATE results SET notes = json_remove(notes, '$.missing_anchors')
WHERE session >= ? AND instr(notes, '"missing_anchors"')
"""
_NOTE = "UPDATE results SET notes = json_set(notes, '$.missing_anchors', json(?)) WHERE fetch = ?"


def note_missing_anchors(ledger: Ledger) -> None:
    """Adds to each page's result what this run missed there. The next run takes it as history."""
    ledger.db.execute(_FORGET, (ledger.state.run_start,))
    missing = (one for one in link_faults(ledger) if one.anchor)
    for page, group in groupby(missing, key=lambda one: one.page):
        names: set[str] = set()
        for _, anchor, link in group:
            # A listed URL is judged by its own fragment, even if a redirect has replaced that.
            names |= {anchor, anchor_name(link.target.partition("#")[2])}
        ledger.db.execute(_NOTE, (json.dumps(sorted(names)), page))


def anchors_with_standing(ledger: Ledger, fail_after: int) -> Iterator[tuple[BrokenLink, Standing]]:
    """Yields the first link to each missing anchor, and how that anchor counts for FAIL_ON."""
    for page, group in groupby(missing_anchors(ledger), key=lambda one: one.page):
        query = "SELECT known FROM results WHERE fetch = ?"
        before = parse_previous(ledger.db.execute(query, (page,)).fetchone()[0])
        for anchor, links in groupby(group, key=lambda one: one.anchor):
            yield next(links).link, anchor_standing(anchor, before, fail_after)
