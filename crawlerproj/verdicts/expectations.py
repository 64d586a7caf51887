"""Judges a result by what one line expects of it."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from crawlerproj.model.masking import mask_password
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.statuses import status_fault
from crawlerproj.model.urls import Address, parse_line, resolve
from crawlerproj.verdicts.changes import first_hop
from crawlerproj.verdicts.checks.addresses import is_home
from crawlerproj.verdicts.evidence import Evidence, lacks_anchor, shows
from crawlerproj.verdicts.verdict import verdict_of

_STATUS = re.compile(r"([1-5][0-9x]{2})(?:\.0+)?")
_SEPARATOR = re.compile(r"\s+or\s+|[\s|,;/]+")
_MET = {"outcome": "ok", "error": None, "detail": None}
_TEXT_SHOWN = 200


class Expected(NamedTuple):
    """What one line expects. An empty value expects nothing."""

    status: str = ""
    url: str = ""
    text: str = ""
    base: str | None = None  # A relative `url` is relative to this, or else to the line's own URL.
    anchor: str = ""  # This is the URL's own fragment, decoded, if the check missing_anchor is on.


def column_role(name: str) -> str:
    """Returns a column's name in one spelling, so that `Expect URL` is `expect_url`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def status_patterns(expected: str) -> list[str]:
    """Returns a regular expression for each status meant, or none if the text is invalid."""
    matches = [_STATUS.fullmatch(part) for part in _SEPARATOR.split(expected.lower()) if part]
    return [match[1].replace("x", ".") for match in matches if match] if all(matches) else []


def judge(
    row: dict[str, Any], url: str, expected: Expected, evidence: Evidence | None = None
) -> dict[str, Any]:
    """Returns the columns of the row that the line's expectations change.

    If the URL has failed, that stays the row's error, and `detail` adds what was not met.
    """
    first_status = first_hop(row).get("status")
    if row["outcome"] == "unfinished" or first_status is None:
        return {}
    wrong_status = _check_status(first_status, expected.status) if expected.status else None
    if row["outcome"] == "skipped":  # It was skipped at a later hop.
        return wrong_status.columns if wrong_status else {}
    final = str(row.get("final_url") or url)
    is_direct = not row.get("redirect_chain")
    changes: dict[str, Any] = {}
    if expected.status and is_direct and row.get("error") == "http":
        changes = wrong_status.columns if wrong_status else _MET
    elif expected.status and is_direct and row.get("error") == "throttled" and not wrong_status:
        changes = _MET

    wrong_url = _check_url(url, final, expected) if expected.url else None
    if row.get("error") == "login_wall" and _expects_sign_in(url, final, expected):
        wrong_url = None
        changes = _MET if 200 <= row["status"] < 300 else status_fault(row["status"]).columns
    if row.get("error") == "soft_404" and expected.url and not wrong_url and _is_sent_home(row):
        changes = _MET

    result = row | changes
    unmet = wrong_status or wrong_url
    if verdict_of(result) != "alive":
        if unmet and result["error"] != unmet.error and _is_own_answer(result):
            return {**changes, "detail": _join(result.get("detail"), unmet.detail)}
        return dict(changes)
    if expected.text and not unmet:
        unmet = _check_text(row, expected.text, evidence)
    if expected.anchor and not unmet and lacks_anchor(evidence, expected.anchor):
        unmet = Fault("missing_anchor", f"The page has no anchor for #{expected.anchor}.")
    if unmet:
        return {**unmet.columns, "detail": _join(unmet.detail, result.get("detail"))}
    return dict(changes)


def _is_sent_home(row: dict[str, Any]) -> bool:
    """Returns True if the URL redirects to a home page in one permanent hop."""
    is_permanent = first_hop(row).get("status") in (301, 308) and row.get("redirects") in (1, None)
    return is_permanent and is_home(str(row.get("final_url")))


def _is_own_answer(row: dict[str, Any]) -> bool:
    """Returns True if the status and the target are the URL's own, and so can be compared."""
    return row["error"] not in ("bot_wall", "throttled", "redirect_loop")


def _join(*sentences: object) -> str:
    return " ".join(str(sentence) for sentence in sentences if sentence)


def _check_status(status: int, expected: str) -> Fault | None:
    if not (patterns := status_patterns(expected)):
        detail = f"expect_status {expected!r} is not a status such as 301, 3xx or 301|308."
    elif any(re.fullmatch(pattern, str(status)) for pattern in patterns):
        return None
    else:
        detail = f"Expected status {expected}, got {status}."
    return Fault("unexpected_status", detail)


def _check_url(url: str, final: str, expected: Expected) -> Fault | None:
    if _comparable(final) in _readings(url, final, expected):
        return None
    detail = f"Expected to end at {mask_password(expected.url)}, not {final}."
    return Fault("unexpected_url", detail)


def _expects_sign_in(url: str, final: str, expected: Expected) -> bool:
    """Returns True if the line expects the sign-in page that it got, whatever its query."""
    if not expected.url:
        return False
    readings, final = _readings(url, final, expected), _comparable(final)
    return final in readings or final.partition("?")[0] in readings


def _readings(url: str, final: str, expected: Expected) -> list[str]:
    """Returns each URL that the expected one may mean."""
    # "new.html" is a relative target and "example.org/new" is not, yet they look alike.
    readings = []
    with suppress(ValueError):
        readings.append(resolve(expected.base or url, expected.url).url)
        if not expected.base and url.startswith("https:") and final.startswith("http:"):
            readings.append(resolve("http" + url.removeprefix("https"), expected.url).url)
    if isinstance(typed := parse_line(expected.url), Address):
        readings.append(typed.url)
        if typed.scheme_inferred:
            readings.append("http" + typed.url.removeprefix("https"))
    return [_comparable(reading) for reading in readings]


def _comparable(url: str) -> str:
    """Returns the URL with its escapes in upper case, and its markers of secrets escaped."""
    url = re.sub(r"<(\w+)(?::[0-9a-f]+)?>", r"%3C\1%3E", url)  # An export sees only the markers.
    return re.sub(r"%[0-9a-fA-F]{2}", lambda escape: escape[0].upper(), url)


def _check_text(row: dict[str, Any], text: str, evidence: Evidence | None) -> Fault | None:
    is_shown = shows(evidence, text)
    if is_shown is None:
        return Fault("cancelled", "The page was fetched before the list asked for any text.")
    if is_shown:
        return None
    quoted = text if len(text) <= _TEXT_SHOWN else text[:_TEXT_SHOWN] + "…"
    where = "The part of the page that was read" if row.get("truncated") else "The page"
    return Fault("unexpected_text", f'{where} does not show "{quoted}".')
