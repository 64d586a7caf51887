"""The closed set of ways in which a URL can end."""

from typing import Literal, NamedTuple

from crawlerproj.model.sightings import Cause, Sighting

Outcome = Literal["ok", "failed", "skipped", "unfinished"]
OUTCOMES: tuple[Outcome, ...] = ("ok", "failed", "skipped", "unfinished")

OUTCOME_OF: dict[str, Outcome] = {
    "invalid_url": "failed",
    "dns": "failed",
    "connect": "failed",
    "tls": "failed",
    "timeout": "failed",
    "protocol": "failed",
    "http": "failed",
    "throttled": "failed",
    "redirect_loop": "failed",
    "bad_redirect": "failed",
    "robots_unavailable": "failed",
    "host_down": "failed",
    "unexpected_status": "failed",
    "unexpected_url": "failed",
    "unexpected_text": "failed",
    "bot_wall": "failed",
    "login_wall": "failed",
    "parked": "failed",
    "soft_404": "failed",
    "error_page": "failed",
    "wrong_type": "failed",
    "missing_anchor": "failed",
    "long_chain": "failed",
    "temporary_redirect": "failed",
    "noindex": "failed",
    "canonical": "failed",
    "cert_expiry": "failed",
    "too_large": "failed",
    "render": "failed",
    "internal": "failed",
    "unsupported_scheme": "skipped",
    "robots": "skipped",
    "blocked": "skipped",
    "excluded": "skipped",
    "dry_run": "skipped",
    "deadline": "unfinished",
    "cancelled": "unfinished",
    "offline": "unfinished",
}


class Fault(NamedTuple):
    """Why a URL is not `ok`."""

    error: str
    detail: str
    retryable: bool = False  # Another try may succeed.
    no_tls: bool = False  # Nothing there spoke TLS.
    cause: Cause | None = None
    # These two are for a fault that URLs inherit from another request, such as for robots.txt.
    sighting: Sighting | None = None
    status: int | None = None
    made_progress: bool = False  # A download that broke will go on, so the attempt is not counted.

    @property
    def is_before_request(self) -> bool:
        """Returns True if no connection came about, so that no page can have been the cause."""
        return self.error in ("dns", "connect") or (self.retryable and self.no_tls)

    @property
    def columns(self) -> dict[str, str]:
        return {"outcome": OUTCOME_OF[self.error], "error": self.error, "detail": self.detail}


EXCLUDED = Fault("excluded", "The URL matches the exclude pattern.")
DISALLOWED = Fault("robots", "robots.txt disallows this URL.")
DRY_RUN = Fault("dry_run", "Not requested, because this is a dry run.")
DEADLINE = Fault("deadline", "The deadline came before this URL had its answer.")
OFFLINE = Fault("offline", "Our own network, resolver or proxy was down for over OUTAGE_MAX.")
CANCELLED = Fault("cancelled", "The run stopped before this URL had its answer.")


def internal_fault(error: BaseException, where: str = "The crawler") -> Fault:
    return Fault("internal", f"{where} raised {type(error).__name__}: {error}"[:300])
