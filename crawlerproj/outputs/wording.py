"""Words for causes, hosts and amounts, and advice on each cause, for the summary and report."""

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
    # The kinds of `Alert`.
    "replaced": "Page replaced",
    "barred": "Newly disallowed by robots.txt",
    "failed earlier": "Failed in a run that stopped",
    "changed": "Changed",
}
_ADVICE = {
    "invalid_url": "Correct or remove these lines or links.",
    "dns": "Check the spelling, the domain's registration and its DNS records, or drop the links.",
    **dict.fromkeys(
        ("connect", "host_down"),
        "Check that the server runs, and that no firewall closes its port.",
    ),
    "tls": "Renew or correct the server's certificate; each row says what is wrong with it.",
    "timeout": "Check the server's load. If it is only slow, raise DOWNLOAD_TIMEOUT.",
    "protocol": "The answers were cut or malformed, so look at the server and any proxy before it.",
    "throttled": "Lower this host's rate or concurrency, and run the check again.",
    **dict.fromkeys(
        ("redirect_loop", "bad_redirect"), "Mend the server's redirect rules for these URLs."
    ),
    "robots_unavailable": "Make robots.txt answer 200 or 404; until then no page may be fetched.",
    **dict.fromkeys(
        ("unexpected_status", "unexpected_url"),
        "Mend the redirect rule, or what the list expects of it.",
    ),
    "unexpected_text": "Restore the text on the page, or change what the list expects.",
    "bot_wall": "Look at these in a browser. On your own site, let the crawler's USER_AGENT pass.",
    "login_wall": "Make the pages public, or give the crawler a login for this host.",
    "parked": "Renew the domain if it is yours. Otherwise replace the links.",
    "soft_404": "These pages are gone. Restore them, or redirect each to its true successor.",
    "error_page": "Restore the page or the site, or change the links to it.",
    "wrong_type": "The file is missing. Upload it, or correct its address.",
    "missing_anchor": "Restore the heading's id, or correct the part of the link after #.",
    "long_chain": "Redirect straight to the last URL, and link to that.",
    "temporary_redirect": "If the move is permanent, redirect with 301 or 308.",
    "noindex": "Remove noindex if search engines should list these pages.",
    "canonical": "Link to the canonical URL, or correct the page's canonical link.",
    "cert_expiry": "Renew the certificate, and find out why it did not renew itself.",
    "too_large": "Raise DOWNLOAD_MAXSIZE to save these files.",
    "render": "Run the check again. If it fails again, try these pages with render=never.",
    "internal": "This is a fault in the crawler or in a component of yours; see the log.",
    "unsupported_scheme": "Only http and https are checked, so check these some other way.",
    "robots": "If the site is yours, change its robots.txt or set ROBOTSTXT_OBEY=0.",
    "blocked": "To check these, see BLOCKED_NETWORKS and ALLOW_PRIVATE_REDIRECTS.",
    "excluded": "To check these, narrow exclude or exclude_file.",
    **dict.fromkeys(
        ("deadline", "cancelled", "offline"),
        "Run the check again. With JOBDIR it goes on where it stopped.",
    ),
    "replaced": "Open these pages now. If nobody meant the change, restore them or drop the links.",
    "barred": "If robots.txt was changed by mistake, restore it: search engines obey it too.",
    "failed earlier": "These no longer show the failure. See the server's log for what happened.",
}


def advice_for(error: object, status: object) -> str:
    """Returns a sentence on what to do about rows with this error and status."""
    if error != "http" or not isinstance(status, int):
        return _ADVICE.get(str(error), "Each row says what was found.")
    if status in (404, 410):
        return "Restore or redirect these pages, or change the links to them."
    if status >= 500:
        return "The server failed, and its error log should say why."
    return "Look at these in a browser. If the status is as intended, add it to ACCEPT_STATUS."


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
