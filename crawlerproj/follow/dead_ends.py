"""Writes the summary's notes on where a crawl could not go further, and what to do about it."""

import json
import re
import shlex

from crawlerproj.follow.actions import ACTION_LINK
from crawlerproj.ledger.keys import url_in
from crawlerproj.ledger.store import Ledger
from crawlerproj.model.urls import endpoint, split

_PAGES = """
SELECT count(*), min(depth), key FROM results JOIN fetches ON id = fetch
WHERE results.session >= ?1 AND fetches.session >= ?1 AND state = 1 AND ({})
"""
_NOFOLLOW = """instr(notes, '"nofollow":true')"""
_ACTION = f"json_extract(item, '$.detail') = '{ACTION_LINK.detail}'"
# A seed that shows a sign-in form counts only when the crawl got no further than its own links.
_SIGN_IN = """depth = 0 AND (
    json_extract(item, '$.error') = 'login_wall' OR json_extract(item, '$.status') = 401
    OR instr(notes, '"sign_in":true')
    AND NOT EXISTS (SELECT 1 FROM fetches WHERE session >= ?1 AND depth > 1)
)"""
_FIRST_SEED = """
SELECT json_extract(notes, '$.searched') AS url FROM fetches CROSS JOIN results ON fetch = id
WHERE depth = 0 AND fetches.session >= ?1 AND url IS NOT NULL LIMIT 1
"""
# This finds the unchecked origin that shares most paths with the origin ?2, or else has most links.
_MOST_LINKED_ORIGIN = """
WITH unchecked AS (
    SELECT key, instr(substr(key, 9), '/') + 8 AS path_start FROM fetches linked
    WHERE session < ?1 AND key LIKE 'http%' AND EXISTS (
        SELECT 1 FROM links JOIN fetches page ON page.id = source
        WHERE target = linked.id AND page.session >= ?1
    )
)
SELECT substr(key, 1, path_start - 1) AS origin, count(*), sum(length(key) > path_start AND EXISTS (
    SELECT 1 FROM fetches own
    WHERE own.key = ?2 || substr(unchecked.key, path_start) AND own.session >= ?1
)) AS shared
FROM unchecked GROUP BY origin
HAVING NOT EXISTS (
    SELECT 1 FROM fetches WHERE key >= origin || '/' AND key < origin || '0' AND session >= ?1
)
ORDER BY shared DESC, count(*) DESC LIMIT 1
"""
_PREVIEW_NAME = re.compile(
    r"^[\d.]+$|^\[|^[^.]+$|\.(?:localhost|local|internal|(?:netlify|vercel)\.app|pages\.dev)$"
    r"|(?:^|[.-])(?:preview|staging|stage|dev|qa|uat)\d*[.-]"
)


def dead_ends(ledger: Ledger) -> list[str]:
    notes = []
    if pages := _pages(ledger, _NOFOLLOW):
        notes.append(
            f"Links were not followed from {pages}, marked nofollow by a robots tag or header."
            " If the site is yours, -s ROBOTSTXT_OBEY=0 follows them."
        )
    if pages := _pages(ledger, _SIGN_IN):
        notes.append(
            f"The crawl ended at a sign-in page for {pages}. To get behind it, give the host a"
            " Cookie or Authorization header under [hosts] in a job file."
        )
    if pages := _pages(ledger, _ACTION):
        notes.append(
            f"Skipped as excluded: {pages}. The crawl is signed in, and such a link names an action"
            " like logout or delete. To fetch one, put it in the list."
        )
    return notes


def production_links(ledger: Ledger) -> str | None:
    """Returns a note on the unchecked links of a preview that seem to name the production site.

    That is the site whose paths the preview has too. Failing that, if the seed's own name is that
    of a preview, it is the site with the most links.
    """
    db, run_start = ledger.db, ledger.state.run_start
    seed = db.execute(_FIRST_SEED, (run_start,)).fetchone()
    if not seed:
        return None
    preview = split(seed[0])
    found = db.execute(_MOST_LINKED_ORIGIN, (run_start, preview.origin)).fetchone()
    if not found or not (found[2] or _PREVIEW_NAME.search(preview.host)):
        return None
    origin, count, _ = found
    production = split(origin + "/")
    way = "build it with the preview's own address as its base URL"
    if origin.partition(":")[0] == preview.origin.partition(":")[0]:
        host, port = endpoint(preview.origin)
        server = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        slots = json.dumps({production.host: {"connect_to": server}})
        way = f"crawl -a url={origin}/ with -s DOWNLOAD_SLOTS={shlex.quote(slots)}"
    return (
        f"Links to {origin} that were not checked: {count:,}. If this is a preview of that site,"
        f" {way}. With -a external=check, that site itself is asked."
    )


def has_only_seeds(ledger: Ledger) -> bool:
    query = "SELECT 1 FROM fetches WHERE session >= ? AND depth > 0"
    return not ledger.db.execute(query, (ledger.state.run_start,)).fetchone()


def _pages(ledger: Ledger, condition: str) -> str | None:
    """Returns a phrase that counts the matching pages and names the one nearest to a seed."""
    query = _PAGES.format(condition)
    count, _, key = ledger.db.execute(query, (ledger.state.run_start,)).fetchone()
    if not count:
        return None
    return url_in(key) if count == 1 else f"{url_in(key)} and {count - 1:,} more"
