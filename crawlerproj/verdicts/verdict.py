"""Decides a row's verdict: whether a person with a browser would get the page."""

from collections.abc import Mapping
from typing import Any, Literal

Verdict = Literal["alive", "dead", "unknown"]
VERDICTS: tuple[Verdict, ...] = ("alive", "dead", "unknown")
# Under this key, which is no column, a failed row has the `Cause` that keeps it from being dead.
UNPROVEN = "_unproven"

_DEAD = frozenset(
    {
        "invalid_url",
        "dns",
        "connect",
        "tls",
        "timeout",
        "protocol",
        "redirect_loop",
        "bad_redirect",
        "host_down",
        "soft_404",
        "parked",
        "error_page",
        "wrong_type",
    }
)
# The page came, and is not as its line or a policy wants it.
_ALIVE = frozenset(
    {
        "unexpected_url",
        "unexpected_text",
        "missing_anchor",
        "long_chain",
        "temporary_redirect",
        "noindex",
        "canonical",
        "cert_expiry",
        "too_large",
    }
)


def verdict_of(row: Mapping[str, Any]) -> Verdict:
    """Returns the row's verdict. An error that a user's pipeline made up gives `unknown`."""
    outcome = row.get("outcome")
    if outcome == "ok":
        return "alive"
    if outcome != "failed" or UNPROVEN in row:
        return "unknown"
    error = str(row.get("error"))
    if error in ("http", "unexpected_status"):
        return _verdict_of_status(row.get("status"))
    if error == "invalid_url" and row.get("url") == "":  # A table's row has no URL to judge.
        return "unknown"
    if error in _DEAD:
        return "dead"
    return "alive" if error in _ALIVE else "unknown"


def _verdict_of_status(status: object) -> Verdict:
    if not isinstance(status, int):
        return "unknown"
    if status in (404, 410) or 500 <= status < 600:
        return "dead"
    return "alive" if 200 <= status < 300 else "unknown"
