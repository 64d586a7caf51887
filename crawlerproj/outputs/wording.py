"""Short names for causes, hosts and amounts, shared by the summary and the report."""

import re
from typing import Any

from crawlerproj.model.statuses import status_name

_HOST = re.compile(r"(?:\w+://)?(?:[^/@]*@)?(\[[^\]]*\]|[^/:?#]*)")
CAUSES = {
    "invalid_url": "Not a URL",
    "dns": "Name not found",
    "connect": "No connection",
    "tls": "TLS or certificate problem",
    "timeout": "Timed out",
    "protocol": "Broken answer",
    "throttled": "Throttled by the host",
    "redirect_loop": "Redirect loop",
    "bad_redirect": "Broken redirect",
    "robots_unavailable": "robots.txt unavailable",
    "host_down": "Host down",
    "unexpected_status": "Unexpected status",
    "unexpected_url": "Unexpected target",
    "unexpected_text": "Expected text is missing",
    "bot_wall": "Bot wall",
    "login_wall": "Sign-in or consent wall",
    "parked": "Parked domain",
    "soft_404": "Soft 404",
    "error_page": "Error page",
    "wrong_type": "Web page in place of a file",
    "missing_anchor": "Missing anchor",
    "long_chain": "Chain of redirects",
    "temporary_redirect": "Temporary redirect",
    "noindex": "Marked noindex",
    "canonical": "Canonical elsewhere",
    "cert_expiry": "Certificate ends soon",
    "too_large": "Too large to save",
    "render": "Browser failed",
    "internal": "Internal error",
    "unsupported_scheme": "Not http or https",
    "robots": "Disallowed by robots.txt",
    "blocked": "Barred by the network rules",
    "excluded": "Excluded",
    "dry_run": "Dry run",
    "deadline": "The deadline came first",
    "cancelled": "The run was stopped",
    "offline": "We were offline",
}


def clip(value: Any, most: int = 300) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def cause_of(error: object, status: object) -> str:
    if error == "http" and isinstance(status, int):
        return status_name(status)
    return CAUSES.get(str(error)) or clip(error, 60) or "No cause given"


def host_of(url: object) -> str:
    found = _HOST.match(str(url))
    return clip(found[1].lower(), 80) if found else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def duration_text(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
