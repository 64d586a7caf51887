"""What an HTTP status or date means to the crawl."""

from datetime import UTC
from email.utils import parsedate_to_datetime
from http.client import responses

from crawlerproj.model.outcomes import Fault

REDIRECTS = frozenset({301, 302, 303, 307, 308})
REFUSALS = frozenset({429, 503})


def http_timestamp(http_date: str) -> float | None:
    """Returns a header's date in seconds since the epoch, or None if it is malformed."""
    try:
        moment = parsedate_to_datetime(http_date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def status_name(status: int) -> str:
    return f"{status} {responses.get(status, '')}".strip()


def status_fault(status: int) -> Fault:
    error = "throttled" if status == 429 else "http"
    return Fault(error, f"The server answered {status_name(status)}.")


def wait_too_long_fault(source: str, asked: float, most: float) -> Fault:
    return Fault(
        "throttled",
        f"The host's {source} asks for {asked:g} s, more than RETRY_AFTER_MAX ({most:g} s).",
    )


def long_wait_fault(
    status: int | None, retry_after: float | None, asked: float, most: float
) -> Fault:
    """Returns the fault of an answer that asks us to wait for longer than RETRY_AFTER_MAX."""
    if status == 503 and retry_after is not None:  # This is the site's state, and not our pace.
        detail = f"The server answered {status_name(status)}, and expects that for {asked:g} s."
        return Fault("http", detail, status=status)
    return wait_too_long_fault("rate limit" if retry_after is None else "Retry-After", asked, most)
