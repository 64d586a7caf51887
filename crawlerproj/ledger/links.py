"""Reads a run's links: which are broken, which anchors are missing, and who uses an asset."""

import heapq
import json
import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple
from urllib.parse import quote

from crawlerproj.items import BrokenLink, Use
from crawlerproj.ledger.history import parse_previous
from crawlerproj.ledger.keys import url_in
from crawlerproj.ledger.store import Ledger
from crawlerproj.model.anchors import anchor_name, ids_for, names_an_element
from crawlerproj.model.fetch import AssetUse
from crawlerproj.verdicts.checks.addresses import file_ending
from crawlerproj.verdicts.line import FailureState, anchor_failure_state

# This gives a fetch's key or, if its line had no scheme, the URL that was requested in the end.
ASKED_URL = """iif({0}.key LIKE 'http% guessed%', CAST(coalesce(
    json_extract({1}.item, '$.redirect_chain[0].url'),
    json_extract({1}.item, '$.final_url'),
    {0}.key
) AS TEXT), {0}.key)"""
_MAYBE_BROKEN = f"""
SELECT target, {ASKED_URL.format("page", "found")}, {ASKED_URL.format("linked", "result")},
       fragment, text, sum(times),
       json_extract(result.item, '$.outcome') = 'failed' AS is_dead,
       json_extract(result.item, '$.status'),
       json_extract(result.item, '$.error')
FROM results result
CROSS JOIN links ON target = result.fetch
JOIN fetches linked ON linked.id = target
JOIN fetches page ON page.id = source AND page.session = linked.session
JOIN results found ON found.fetch = source AND found.session >= ?1 AND found.state
WHERE result.session >= ?1 AND result.state = 1 AND linked.session >= ?1 AND (is_dead OR (
    fragment != '' AND json_extract(result.notes, '$.has_anchors')
    AND (json_extract(result.notes, '$.fragment') IS NOT NULL
         OR NOT EXISTS (SELECT 1 FROM anchors WHERE anchors.page = target AND name = fragment))
))
GROUP BY target, iif(is_dead, '', fragment), source
ORDER BY target, iif(is_dead, '', fragment), source
"""
_LISTED_WITH_A_FRAGMENT = """
SELECT lines.fetch, url, min(line), count(*), found_on, json_extract(item, '$.status')
FROM lines CROSS JOIN results ON results.fetch = lines.fetch
JOIN fetches ON fetches.id = lines.fetch
WHERE instr(url, '#') AND depth = 0 AND results.session >= ? AND state = 1
GROUP BY lines.fetch, url
ORDER BY lines.fetch, url
"""
_USED_BY = """
SELECT json_extract(notes, '$.searched') AS page, json_extract(notes, '$.referrer_policy'),
       is_asset, key, EXISTS (SELECT 1 FROM links WHERE target = ?1 AND NOT is_asset)
FROM fetches CROSS JOIN links ON target = id CROSS JOIN results ON fetch = source
WHERE id = ?1 AND depth > 0 AND is_asset AND results.session >= ?2 AND page IS NOT NULL LIMIT 1
"""
_PAGE = """
SELECT json_extract(notes, '$.fragment'), json_extract(item, '$.final_url') FROM results
WHERE fetch = ? AND json_extract(notes, '$.has_anchors')
"""
_FORGET = """
UPDATE results SET notes = json_remove(notes, '$.missing_anchors')
WHERE session >= ? AND instr(notes, '"missing_anchors"')
"""
_NOTE = "UPDATE results SET notes = json_set(notes, '$.missing_anchors', json(?)) WHERE fetch = ?"


class LinkFault(NamedTuple):
    page: int  # This is the fetch id of the link's target.
    anchor: str  # This is the link's fragment, or empty if the target itself has failed.
    link: BrokenLink


def asset_use(ledger: Ledger, fetch: int) -> AssetUse | None:
    """Returns how this run's pages use a discovered URL, or None if they only link to it."""
    found = ledger.db.execute(_USED_BY, (fetch, ledger.state.run_start)).fetchone()
    if not found:
        return None
    page, policy, use, key, is_also_linked = found
    must_be_file = use == Use.FILE and (not is_also_linked or bool(file_ending(url_in(key))))
    return AssetUse(page, policy or "", must_be_file)


def broken_links(ledger: Ledger) -> Iterator[BrokenLink]:
    """Returns the broken links, grouped by target.

    A listed URL whose anchor is missing is among them, with no source page.
    """
    links = (fault.link for fault in link_faults(ledger))
    return map(ledger.secrets.hide, links) if ledger.secrets else links


def link_faults(ledger: Ledger) -> Iterator[LinkFault]:
    """Returns the broken links with their targets' fetch ids, in the order of those ids."""
    return heapq.merge(_of_links(ledger), _of_lines(ledger), key=itemgetter(0, 1))


def missing_anchors(ledger: Ledger) -> Iterator[LinkFault]:
    """Returns the links, but no listed URLs, whose anchor is missing, by page and anchor."""
    return (fault for fault in _of_links(ledger) if fault.anchor)


def _of_links(ledger: Ledger) -> Iterator[LinkFault]:
    anchors = AnchorLookup(ledger)
    for row in ledger.db.execute(_MAYBE_BROKEN, (ledger.state.run_start,)):
        page, source, target, name, text, times, is_dead, status, error = row
        link = BrokenLink(url_in(source), url_in(target), text, times, status, error)
        if is_dead:
            yield LinkFault(page, "", link)
        elif anchors.absent_for_link(page, link.target, name):
            link = link._replace(target=f"{link.target}#{name}", error="missing_anchor")
            yield LinkFault(page, name, link)


def _of_lines(ledger: Ledger) -> Iterator[LinkFault]:
    anchors = AnchorLookup(ledger)
    for row in ledger.db.execute(_LISTED_WITH_A_FRAGMENT, (ledger.state.run_start,)):
        page, url, line, times, sitemap, status = row
        if name := anchors.absent_for_line(page, url):
            text = f"line {line} of the list" if line else ""
            link = BrokenLink(sitemap or "", url, text, times, status, "missing_anchor")
            yield LinkFault(page, name, link)


class AnchorLookup:
    """Tells whether a page has the anchor that a link or a listed URL asks for.

    Each method returns the name of the missing anchor, or None. `page` is the id of a fetch with a
    result. Nothing is missing if the page's anchors are unknown, or if the URL is excluded.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._db = ledger.db
        self._exclusions = [re.compile(p) for p in ledger.state.rules.get("exclusions", ())]

    def absent_for_line(self, page: int, line: str) -> str | None:
        url, _, fragment = line.partition("#")
        if not fragment or self._is_excluded(line):
            return None
        return self.absent_for_link(page, url, anchor_name(fragment))

    def absent_for_link(self, page: int, url: str, name: str) -> str | None:
        """Takes the decoded `name`. A redirect's fragment replaces it, as in a browser."""
        stored = names_an_element(name) and self._db.execute(_PAGE, (page,)).fetchone()
        if not stored:
            return None
        redirected_to, final_url = stored
        sought = name if redirected_to is None else anchor_name(redirected_to)
        if not sought or self._has(page, sought):
            return None
        spellings = f"{url}#{name}", f"{url}#{quote(name)}", f"{final_url}#{sought}"
        return None if any(map(self._is_excluded, spellings)) else sought

    def _has(self, page: int, name: str) -> bool:
        query = "SELECT 1 FROM anchors WHERE page = ? AND name = ?"
        return any(self._db.execute(query, (page, form)).fetchone() for form in ids_for(name))

    def _is_excluded(self, url: str) -> bool:
        return any(pattern.search(url) for pattern in self._exclusions)


def note_missing_anchors(ledger: Ledger) -> None:
    """Stores with each page's result the anchors that it lacks, for the next run to compare."""
    ledger.db.execute(_FORGET, (ledger.state.run_start,))
    missing = (one for one in link_faults(ledger) if one.anchor)
    for page, group in groupby(missing, key=lambda one: one.page):
        names: set[str] = set()
        for _, anchor, link in group:
            # A listed URL is judged by its own fragment, even if a redirect has replaced that.
            names |= {anchor, anchor_name(link.target.partition("#")[2])}
        ledger.db.execute(_NOTE, (json.dumps(sorted(names)), page))


def anchor_failures(ledger: Ledger, fail_after: int) -> Iterator[tuple[BrokenLink, FailureState]]:
    """Yields the first link to each missing anchor, and how that anchor counts for FAIL_ON."""
    for page, group in groupby(missing_anchors(ledger), key=lambda one: one.page):
        query = "SELECT known FROM results WHERE fetch = ?"
        before = parse_previous(ledger.db.execute(query, (page,)).fetchone()[0])
        for anchor, links in groupby(group, key=lambda one: one.anchor):
            yield next(links).link, anchor_failure_state(anchor, before, fail_after)
