"""The settings and `meta` keys that have no effect here, and why. A test keeps this complete."""

from collections.abc import Iterator

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawlerproj.config.options import LIST_OPTIONS, is_given, misspelt_settings, typed_names


def _because(reason: str, *names: str) -> dict[str, str]:
    return dict.fromkeys(names, reason)


_GO_FIRST = "retries and redirects always go first"

SETTINGS = {
    "CONCURRENT_REQUESTS_PER_IP": "limits are by host name; use CONCURRENT_REQUESTS_PER_DOMAIN",
    "DOWNLOADER_STATS": "downloads are always counted",
    "ROBOTSTXT_PARSER": "robots.txt is read by the crawler's own parser",
    **_because(_GO_FIRST, "REDIRECT_PRIORITY_ADJUST", "RETRY_PRIORITY_ADJUST"),
}
# These work again with another SCHEDULER.
SCHEDULER_SETTINGS = _because(
    "each host's requests go by priority, and then first in, first out",
    "SCHEDULER_DISK_QUEUE",
    "SCHEDULER_MEMORY_QUEUE",
    "SCHEDULER_PRIORITY_QUEUE",
    "SCHEDULER_START_DISK_QUEUE",
    "SCHEDULER_START_MEMORY_QUEUE",
)
# These work again with a handler for http or https in DOWNLOAD_HANDLERS.
HANDLER_SETTINGS = {
    **_because(
        "the crawler looks up and keeps names itself",
        "DNSCACHE_ENABLED",
        "DNSCACHE_SIZE",
        "DNS_RESOLVER",
        "DNS_TIMEOUT",
        "TWISTED_DNS_RESOLVER",
    ),
    **_because(
        "requests go through libcurl",
        "DOWNLOADER_CLIENTCONTEXTFACTORY",
        "DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING",
        "HTTP2_MAX_FRAME_SIZE",
        "HTTPX_HTTP2_ENABLED",
    ),
}
LIST_SETTINGS = {
    "COOKIES_DEBUG": "cookies last only for one URL's hops, and are not logged",
    "CRAWLSPIDER_FOLLOW_LINKS": "use -a follow",
    "DEPTH_PRIORITY": "links are followed breadth first",
    "DEPTH_STATS_VERBOSE": "see the column depth",
    "HTTPPROXY_AUTH_ENCODING": "a proxy's login is sent as its URL spells it",
    "METAREFRESH_IGNORE_TAGS": "a refresh counts where a browser would follow it",
    "RETRY_GIVE_UP_LOG_LEVEL": "the row has the last failure",
    **_because("each distinct URL is fetched once", "DUPEFILTER_CLASS", "DUPEFILTER_DEBUG"),
    **_because(
        "every status gets a row; use ACCEPT_STATUS",
        "HTTPERROR_ALLOWED_CODES",
        "HTTPERROR_ALLOW_ALL",
    ),
    **_because(
        "only assets get a Referer, by their page's own policy",
        "REFERER_ENABLED",
        "REFERRER_POLICY",
        "REFERRER_POLICIES",
    ),
}

META = {
    "autothrottle_dont_adjust_delay": "every answer counts for its host's pace",
    "priority_adjust": _GO_FIRST,
}
# On any request under the `urls` spider.
LIST_META = {
    "referrer_policy": LIST_SETTINGS["REFERRER_POLICY"],
    "depth_reset": "only the links that -a follow finds have a depth",
}
# On the request for a row's URL.
ROW_META = {
    "dont_obey_robotstxt": "robots.txt is consulted before the request is made",
    "dont_redirect": "use REDIRECT_ENABLED",
    "download_slot": "the limits are those of the URL's host",
    "give_up_log_level": LIST_SETTINGS["RETRY_GIVE_UP_LOG_LEVEL"],
    **_because("cookies last only for one URL's hops", "cookiejar", "dont_merge_cookies"),
    **_because(
        LIST_SETTINGS["HTTPERROR_ALLOWED_CODES"], "handle_httpstatus_all", "handle_httpstatus_list"
    ),
}


def notices_for(settings: BaseSettings, is_list: bool) -> Iterator[str]:
    """Yields one sentence for each setting of the user's that has no effect."""
    ignored = dict(SETTINGS)
    if is_list or not is_given("SCHEDULER", settings):
        ignored |= SCHEDULER_SETTINGS
    if not {"http", "https"} & settings.getdict("DOWNLOAD_HANDLERS").keys():
        ignored |= HANDLER_SETTINGS
    for name, reason in ignored.items():
        if is_given(name, settings):
            yield f"{name} has no effect here: {reason}."
    if is_list:
        for message in misspelt_settings(typed_names(settings)):
            yield f"{message} It has no effect unless a component of your own reads it."
        for name, reason in LIST_SETTINGS.items():
            if is_given(name, settings):
                yield f"{name} has no effect on the list's URLs: {reason}."
    elif settings["COMMANDS_MODULE"] == "crawlerproj.commands":  # Other projects may use the names.
        for name in sorted(LIST_OPTIONS):
            if settings.getpriority(name) == SETTINGS_PRIORITIES["cmdline"]:
                yield f"{name} has no effect here: only the urls spider reads it."
