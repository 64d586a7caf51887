"""The table of all checks, and those checks that take only a few lines."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple
from urllib.parse import unquote

from crawlerproj.model.outcomes import Fault
from crawlerproj.verdicts.checks.answer import Answer
from crawlerproj.verdicts.checks.error_pages import error_page
from crawlerproj.verdicts.checks.logins import login_wall
from crawlerproj.verdicts.checks.parking import parked
from crawlerproj.verdicts.checks.soft_404 import soft_404
from crawlerproj.verdicts.checks.walls import bot_wall

# This default check is `soft_404` for only those URLs that redirect to a home page.
SENT_HOME = "soft_404 if sent home"

# A script may begin with a comment, and an SVG image with an XML declaration, so a tag must follow.
_WEB_PAGE = re.compile(
    rb"(?:\xef\xbb\xbf)?(?>\s*<\?xml[^>]*>|\s*<!--.*?-->)*+\s*<(?:!doctype html|html|head|body"
    rb"|title|meta|link|script|style|div|h[1-6]|p|a|br|center|table|nav|main|form)[\s>/]",
    re.IGNORECASE | re.DOTALL,
)


def _wrong_type(answer: Answer) -> str | None:
    if not answer.is_success or not _WEB_PAGE.match(answer.file_start):
        return None
    title = f", titled {answer.title[:100]!r}" if answer.title else ""
    return f"A web page came in place of the file{title}."


def _long_chain(answer: Answer) -> str | None:
    hops = len(answer.chain)
    return f"It takes {hops} redirects to reach the page." if hops > 1 else None


def _temporary_redirect(answer: Answer) -> str | None:
    for status, url in answer.chain:
        if status not in (301, 308):
            means = status if 300 <= status < 400 else "a refresh or a script"
            return f"{url} redirects with {means}, not with 301 or 308."
    return None


def _noindex(answer: Answer) -> str | None:
    return "A robots meta tag or X-Robots-Tag says noindex." if answer.is_noindex else None


def _canonical(answer: Answer) -> str | None:
    if answer.canonical is None or unquote(answer.canonical) == unquote(answer.url):
        return None
    return f"The page names {answer.canonical} as canonical."


def _cert_expiry(answer: Answer) -> str | None:
    days, least = answer.cert_days, answer.cert_min_days
    if days is None or days >= least:
        return None
    if days < 0:
        return "The certificate has ended."
    return f"The certificate ends in {days:.1f} days, within CERT_MIN_DAYS ({least:g})."


class Check(NamedTuple):
    judge: Callable[[Answer], str | None] | None  # It returns the evidence of a failure.
    is_default: bool = False
    is_policy: bool = False  # It judges only rows that are otherwise ok, and they stay alive.


# The first check that fails, in this order, names the row's error.
CHECKS = {
    "parked": Check(parked, is_default=True),  # It is first, as domain markets have bot walls.
    "bot_wall": Check(bot_wall, is_default=True),
    "login_wall": Check(login_wall, is_default=True),
    "wrong_type": Check(_wrong_type, is_default=True),
    "soft_404": Check(soft_404),
    "error_page": Check(error_page, is_default=True),
    "missing_anchor": Check(None),  # Each line is judged apart, since only it has the fragment.
    "long_chain": Check(_long_chain, is_policy=True),
    "temporary_redirect": Check(_temporary_redirect, is_policy=True),
    "noindex": Check(_noindex, is_policy=True),
    "canonical": Check(_canonical, is_policy=True),
    "cert_expiry": Check(_cert_expiry, is_policy=True),
}
DEFAULT_CHECKS = frozenset({SENT_HOME, *(name for name in CHECKS if CHECKS[name].is_default)})
POLICY_CHECKS = frozenset(name for name, check in CHECKS.items() if check.is_policy)
# With these errors something else came in place of the page, so its links and anchors do not count.
NOT_THE_PAGE = frozenset(name for name in CHECKS if CHECKS[name].judge) - POLICY_CHECKS


def chosen_checks(words: Iterable[str]) -> frozenset[str]:
    """Returns the checks that the words of `checks` choose. Raises KeyError for an unknown one.

    A name adds a check, `-name` drops it, and `none` drops all so far.
    """
    chosen = set(DEFAULT_CHECKS)
    for word in map(str.lower, words):
        if word.removeprefix("-") == "soft_404":
            chosen.discard(SENT_HOME)
        if word in CHECKS:
            chosen.add(word)
        elif word.removeprefix("-") in CHECKS:
            chosen.discard(word[1:])
        elif word == "none":
            chosen.clear()
        else:
            raise KeyError(word)
    return frozenset(chosen)


def first_failure(answer: Answer, names: frozenset[str]) -> Fault | None:
    for name, check in CHECKS.items():
        if name in names and check.judge and (evidence := check.judge(answer)):
            return Fault(name, evidence)
    return None
