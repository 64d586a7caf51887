"""Every setting that the crawler reads: its parser, its meaning and, if it is ours, its default."""

import logging
import os
import ssl
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings

from crawlerproj.config import values as v
from crawlerproj.config.hosts import parse_hosts
from crawlerproj.model.exits import UsageError
from crawlerproj.verdicts.tally import parse_fail_on

SCRAPYS = object()  # Marks a setting whose default comes from Scrapy or from settings.py.
JOB_PRIORITY = 35  # A job file ranks above the project and the spider, and below the command line.


class Option(NamedTuple):
    parse: v.Parser
    meaning: str
    default: Any = SCRAPYS


def usable_cores() -> int:
    """Returns how many cores this process may run on."""
    usable = getattr(os, "sched_getaffinity", None)
    return len(usable(0)) if usable else os.cpu_count() or 1


def _processes(value: Any) -> int:
    if str(value).strip().lower() == "auto":
        return usable_cores()
    try:
        return int(v.whole(1)(value))
    except ValueError:
        raise ValueError("auto or a whole number from 1") from None


def _log_level(value: Any) -> Any:
    names = v.one_of("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
    return value if isinstance(value, int) else names(value)


def _tls_version(value: Any) -> Any:
    return v.one_of("TLSv1.0", "TLSv1.1", "TLSv1.2", "TLSv1.3")(value) if value else None


def _ciphers(value: Any) -> Any:
    try:
        if v.text(value) and value != "DEFAULT":
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers(value)
    except ssl.SSLError:
        raise ValueError("a list of ciphers that OpenSSL knows") from None
    return value


OPTIONS = {
    "CONCURRENT_REQUESTS": Option(v.whole(0), "Requests open at once, in all"),
    "CONCURRENT_REQUESTS_PER_DOMAIN": Option(v.whole(1), "Requests open at once on one host"),
    "DOWNLOAD_SLOTS": Option(parse_hosts, "Limits and headers by host"),
    "DOWNLOAD_DELAY": Option(v.duration, "Least time between requests to one host"),
    "DOWNLOAD_DELAY_JITTER": Option(v.number, "Share by which that time varies"),
    "AUTOTHROTTLE_ENABLED": Option(v.flag, "Paces each host by its latency and its refusals"),
    "AUTOTHROTTLE_START_DELAY": Option(v.duration, "Delay until a host's latency is known"),
    "AUTOTHROTTLE_MAX_DELAY": Option(v.duration, "Longest delay that AutoThrottle sets"),
    "AUTOTHROTTLE_TARGET_CONCURRENCY": Option(v.positive(v.number), "Mean load on one host"),
    "RATE_LIMIT": Option(v.number, "Requests a second, in all; 0 is off", 0),
    "RATE_LIMIT_BURST": Option(v.whole(1), "Size of that token bucket", 1),
    "RATE_LIMIT_PER_HOST": Option(v.number, "Requests a second to one host; 0 is off", 0),
    "RETRY_ENABLED": Option(v.flag, "Retries passing faults"),
    "RETRY_TIMES": Option(v.whole(0), "Retries of one URL, and trials of a dead host"),
    "RETRY_HTTP_CODES": Option(v.statuses, "Statuses that are retried"),
    "RETRY_BACKOFF_BASE": Option(v.duration, "Least wait before the first retry", 1),
    "RETRY_BACKOFF_MAX": Option(v.duration, "Longest wait before a retry", 60),
    "RETRY_AFTER_MAX": Option(v.duration, "Longest Retry-After or Crawl-delay obeyed", 300),
    "CONFIRM_AFTER": Option(v.duration, "Wait before a new failure is asked again; 0 is off", 30),
    "OUTAGE_MAX": Option(v.duration, "Longest wait for our network or a host to be back", "5m"),
    "REDIRECT_ENABLED": Option(v.flag, "Follows redirects"),
    "REDIRECT_MAX_TIMES": Option(v.whole(0), "Most hops for one URL"),
    "METAREFRESH_ENABLED": Option(v.flag, "Takes a refresh, by tag or header, for a redirect"),
    "METAREFRESH_MAXDELAY": Option(v.duration, "Longest delay of such a refresh"),
    "DOWNLOAD_TIMEOUT": Option(v.positive(v.duration), "One request, to its last byte"),
    "CONNECT_TIMEOUT": Option(v.positive(v.duration), "Connection and handshake", 10),
    "DOWNLOAD_MAXSIZE": Option(v.whole(0), "Decoded bytes read of one body; 0 is no limit"),
    "PARSE_TIMEOUT": Option(v.positive(v.duration), "CPU time for parsing one page", 10),
    "DOWNLOAD_VERIFY_CERTIFICATES": Option(v.flag, "Checks TLS certificates"),
    "DOWNLOAD_TLS_MIN_VERSION": Option(_tls_version, "Oldest TLS allowed; else TLSv1.2"),
    "DOWNLOAD_TLS_MAX_VERSION": Option(_tls_version, "Newest TLS allowed; else TLSv1.3"),
    "DOWNLOADER_CLIENT_TLS_CIPHERS": Option(_ciphers, "OpenSSL's cipher list, up to TLS 1.2"),
    "USER_AGENT": Option(v.header_value, "Sent with every request"),
    "DEFAULT_REQUEST_HEADERS": Option(v.headers, "Sent with every request"),
    "ROBOTSTXT_OBEY": Option(v.flag, "Obeys robots.txt, Crawl-delay and meta nofollow"),
    "BLOCKED_NETWORKS": Option(v.networks, "CIDRs that are never contacted", []),
    "ALLOW_PRIVATE_REDIRECTS": Option(v.flag, "Lets public pages lead to private ones", False),
    "CLOSESPIDER_TIMEOUT": Option(v.duration, "The deadline of the whole run; 0 is off"),
    "CLOSESPIDER_ERRORCOUNT": Option(v.whole(0), "Stops at this many failed URLs"),
    "CLOSESPIDER_PAGECOUNT": Option(v.whole(0), "Stops at this many responses"),
    "CLOSESPIDER_ITEMCOUNT": Option(v.whole(0), "Stops at this many settled URLs"),
    "DEPTH_LIMIT": Option(v.whole(0), "Links followed from a seed; 0 is off"),
    "TRAP_MAX_DEPTH": Option(v.whole(0), "The same when DEPTH_LIMIT is off", 500),
    "TRAP_MAX_QUERIES": Option(v.whole(0), "Query strings followed for one path", 2000),
    "URLLENGTH_LIMIT": Option(v.whole(0), "Longest link that is followed"),
    "QUEUE_SIZE": Option(v.whole(1), "Bound on each queue in memory", 1000),
    "JOBDIR": Option(v.text, "Folder for resuming, locking and comparing"),
    "RESUME_MAX_AGE": Option(v.duration, "How long an unfinished run is resumed", "12h"),
    "CONDITIONAL_REQUESTS": Option(v.flag, "Sends ETag and Last-Modified back", True),
    "REFETCH_AFTER": Option(v.duration, "Keeps ok results younger than this; 0 is off", 0),
    "ACCEPT_STATUS": Option(v.statuses, "More final statuses that are ok", []),
    "CERT_MIN_DAYS": Option(v.number, "Days that the check cert_expiry asks for", 14),
    "FAIL_ON": Option(
        parse_fail_on, "When to exit 3: all, never, any, new, changed, dead, 10 or 5%", "all"
    ),
    "FAIL_AFTER": Option(v.whole(1), "Runs that a failure lasts before it counts for FAIL_ON", 1),
    "DRY_RUN": Option(v.flag, "Reads the list and sends nothing", False),
    "LINKS_FILE": Option(v.text, "CSV of broken links", None),
    "REPORT_FILE": Option(v.text, "One HTML page about the run", None),
    "METRICS_FILE": Option(v.text, "Prometheus text file", None),
    "RENDER_BROWSER": Option(v.text, "Path or name of Chromium or Chrome", None),
    "RENDER_MAX_PAGES": Option(v.whole(1), "Pages open in the browser at once", 4),
    "RENDER_WAIT_FOR": Option(v.text, "CSS selector that a rendered page must show", None),
    "RENDER_MEDIA": Option(v.flag, "Loads images, media and fonts when rendering", False),
    "PROCESSES": Option(_processes, "Local processes that fetch, or auto", 1),
    "CLUSTER": Option(v.text, "Address of a Dask scheduler", None),
    "LOGSTATS_INTERVAL": Option(v.duration, "Time between progress lines and live metrics"),
    "LOG_LEVEL": Option(_log_level, "ERROR for cron, INFO for Scrapy's own log"),
}
OWN_DEFAULTS = {name: o.default for name, o in OPTIONS.items() if o.default is not SCRAPYS}
# Only the `urls` spider reads these, so with any other a project may use the names as it likes.
LIST_OPTIONS = frozenset(
    {
        *("TRAP_MAX_DEPTH", "TRAP_MAX_QUERIES", "RESUME_MAX_AGE", "CONDITIONAL_REQUESTS"),
        *("REFETCH_AFTER", "FAIL_ON", "FAIL_AFTER", "CERT_MIN_DAYS"),
        *("LINKS_FILE", "REPORT_FILE", "METRICS_FILE", "PROCESSES", "CLUSTER"),
        *("RENDER_BROWSER", "RENDER_MAX_PAGES", "RENDER_WAIT_FOR", "RENDER_MEDIA"),
    }
)

SCRAPY_NAMES = frozenset(name for name in dir(default_settings) if name.isupper()) | {
    "CONCURRENT_REQUESTS_PER_IP"  # It is deprecated, so it has no default.
}

# An error message never repeats the value of these, since it may hold a token.
_MAY_HOLD_SECRETS = {"DEFAULT_REQUEST_HEADERS", "DOWNLOAD_SLOTS", "FEEDS"}
# How similar a name, and each word in it, must be to a known one to count as a misspelling.
_SIMILAR_NAME, _SIMILAR_WORD = 0.85, 0.7


def _parse_like_its_default(name: str, value: Any) -> Any:
    """Returns the value of one of Scrapy's other settings, checked against its default's type.

    Scrapy would show a traceback for a value of the wrong type.
    """
    default = getattr(default_settings, name, None)
    if name == "LOG_FORMAT":
        try:
            logging.Formatter(value)
        except (ValueError, TypeError):
            raise ValueError("a format such as %(levelname)s: %(message)s") from None
    elif name == "LOG_ENCODING":
        return v.encoding(value)
    elif isinstance(default, bool) or name == "TELNETCONSOLE_ENABLED":
        # That switch has 1 as its default.
        return v.flag(value)
    elif isinstance(default, int | float) and isinstance(value, str):
        is_whole = isinstance(default, int) and "TIMEOUT" not in name
        try:
            int(value) if is_whole else float(value)
        except ValueError:
            raise ValueError("a whole number" if is_whole else "a number") from None
    elif isinstance(default, dict) and not (value == "" or isinstance(value, Mapping)):
        return v.table(value)
    return value


def parse_setting(name: str, value: Any, where: str = "") -> Any:
    """Returns the parsed value, or raises a UsageError whose message begins with `where`."""
    try:
        return (
            OPTIONS[name].parse(value) if name in OPTIONS else _parse_like_its_default(name, value)
        )
    except ValueError as expected:
        shown = "" if name in _MAY_HOLD_SECRETS else f", not {value!r}"
        raise UsageError(f"{where}{name} must be {expected}{shown}.") from None


def validate_settings(settings: BaseSettings, is_list: bool = True) -> None:
    """Adds our defaults, and replaces what was typed (`15m`, `yes`) by what Scrapy can read."""
    for name in OPTIONS:
        if name in LIST_OPTIONS and not is_list:
            continue
        if name in OWN_DEFAULTS:
            settings.set(name, OWN_DEFAULTS[name], "default")
        priority, given = settings.getpriority(name) or 0, settings[name]
        value = parse_setting(name, given)
        if isinstance(given, BaseSettings):
            given.clear()
        settings.set(name, value, priority)


def is_given(name: str, settings: BaseSettings) -> bool:
    """Returns True if the user set this setting, and False if a default or an add-on did."""
    return (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["addon"]


def misspelt_settings(names: Iterable[str]) -> Iterator[str]:
    """Yields a message for each unknown setting whose name is close to one of ours."""
    for name in names:
        if name not in OPTIONS and name not in SCRAPY_NAMES and (hint := _spelling_hint(name)):
            yield f"There is no setting {name}.{hint}"


def typed_names(settings: BaseSettings) -> list[str]:
    """Returns the names of the settings that come from the command line or the job file."""
    return [str(name) for name in settings if (settings.getpriority(name) or 0) >= JOB_PRIORITY]


def _spelling_hint(name: str) -> str:
    name = name.upper()
    longer = [known for known in OPTIONS if known.startswith(f"{name}_")]
    alike = [known for known in OPTIONS if not _differ_by_a_word(name, known)]
    return v.did_you_mean(name, alike, _SIMILAR_NAME) or (
        f" Did you mean {longer[0]}?" if len(longer) == 1 else ""
    )


def _differ_by_a_word(name: str, known: str) -> bool:
    """Returns True for names of two words such as REPORT_TITLE and REPORT_FILE."""
    words, others = name.split("_"), known.split("_")
    return len(words) == len(others) == 2 and not all(
        v.did_you_mean(word, [other], _SIMILAR_WORD)
        for word, other in zip(words, others, strict=True)
    )
