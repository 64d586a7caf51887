"""Sentences for the summary on where a crawl could not go further, and what to do about it."""

from crawlerproj.follow.actions import ACTION_LINK
from crawlerproj.ledger.keys import url_in
from crawlerproj.ledger.store import Ledger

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
