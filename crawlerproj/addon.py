"""The add-on that gives any Scrapy project the limits, the backoff and the hard deadline.

ADDONS = {"crawlerproj.addon.Addon": 0}
"""

from pathlib import Path
from typing import Self

from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings
from scrapy.utils.conf import closest_scrapy_cfg
from scrapy.utils.project import data_path
from scrapy.utils.reactor import is_asyncio_reactor_installed, is_reactor_installed

from crawlerproj.config.components import load_component
from crawlerproj.config.feeds import drop_untyped_outputs
from crawlerproj.config.options import is_given, validate_settings
from crawlerproj.engine.frontier_service import FetchOwner
from crawlerproj.model.exits import UsageError

_STOCK = "scrapy.downloadermiddlewares"
_STOCK_RETRY = f"{_STOCK}.retry.RetryMiddleware"
_STOCK_ROBOTS = f"{_STOCK}.robotstxt.RobotsTxtMiddleware"
_RETRY = "crawlerproj.middlewares.retry.RetryMiddleware"
_REPLACED = {
    "DOWNLOADER_MIDDLEWARES_BASE": {
        _STOCK_RETRY: None,
        f"{_STOCK}.stats.DownloaderStats": None,
        _RETRY: 550,
        "crawlerproj.middlewares.redirect.RedirectMiddleware": 610,
    },
    "EXTENSIONS_BASE": {
        "scrapy.extensions.closespider.CloseSpider": None,
        "scrapy.extensions.throttle.AutoThrottle": None,
        "crawlerproj.engine.frontier_service.FrontierService": 0,
        "crawlerproj.engine.shutdown.Shutdown": 0,
        "crawlerproj.extensions.closespider.CloseSpider": 0,
        "crawlerproj.extensions.notices.Notices": 0,
        "crawlerproj.extensions.throttle_debug.ThrottleDebug": 0,
    },
}
_CLASSES = ("DUPEFILTER_CLASS", "LOG_FORMATTER", "REQUEST_FINGERPRINTER_CLASS", "STATS_CLASS")
_CACHE_CLASSES = ("HTTPCACHE_POLICY", "HTTPCACHE_STORAGE")
_ABOVE_ALL = SETTINGS_PRIORITIES["cmdline"] + 1


class Addon:
    """Checks the settings, and puts our scheduler, downloader and retries in place of Scrapy's."""

    def __init__(self, is_list: bool = False) -> None:
        self._is_list = is_list

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(isinstance(crawler.spider, FetchOwner))

    def update_settings(self, settings: BaseSettings) -> None:
        prepare_settings(settings, self._is_list)
        settings.set("SCHEDULER", "crawlerproj.scheduler.Scheduler", "addon")
        settings.set("DOWNLOADER", "crawlerproj.downloader.Downloader", "addon")
        for name, components in _REPLACED.items():
            settings[name].update(components, "addon")
        # At the lowest priority, so that any handler in DOWNLOAD_HANDLERS still wins.
        settings["DOWNLOAD_HANDLERS_BASE"].update({"http": None, "https": None}, "default")
        if not is_replaced("SCHEDULER", settings):  # With another one, Scrapy obeys robots.txt.
            settings["DOWNLOADER_MIDDLEWARES_BASE"].set(_STOCK_ROBOTS, None, "addon")
        _follow_stock_retry(settings)
        if settings["DRY_RUN"] and not self._is_list:
            # A dry run must not touch JOBDIR: Scrapy would mark its requests as seen.
            settings.set("JOBDIR", None, _ABOVE_ALL)
            drop_untyped_outputs(settings)


def _follow_stock_retry(settings: BaseSettings) -> None:
    """Moves our retry middleware, or turns retries off, if the project does that to Scrapy's."""
    own = settings.getdict("DOWNLOADER_MIDDLEWARES")
    if _STOCK_RETRY in own:
        if own[_STOCK_RETRY] is None:  # Ours stays, since it also resends for a server's quirks.
            settings.set("RETRY_ENABLED", False, _ABOVE_ALL)
        else:
            settings["DOWNLOADER_MIDDLEWARES_BASE"].set(_RETRY, own[_STOCK_RETRY], "addon")
        settings.set("DOWNLOADER_MIDDLEWARES", own | {_STOCK_RETRY: None}, _ABOVE_ALL)


def prepare_settings(settings: BaseSettings, is_list: bool) -> None:
    """Checks and completes, in place, the settings that the add-on reads. Raises UsageError."""
    validate_settings(settings, is_list)
    _choose_jitter(settings)
    _check_reactor(settings)
    _check_http_auth(settings)
    _check_classes(settings, _CLASSES)
    _check_handlers(settings, is_list)
    for name in ("DOWNLOADER", "SCHEDULER") if is_list else ("DOWNLOADER",):
        if is_replaced(name, settings):
            raise UsageError(f"{name} cannot be replaced: crawlerproj relies on its own.")
    if settings.getint("CONCURRENT_ITEMS") < 1:  # Scrapy would wait for ever.
        raise UsageError("CONCURRENT_ITEMS must be a whole number from 1.")
    if settings.getbool("HTTPCACHE_ENABLED"):
        _check_classes(settings, _CACHE_CLASSES)
        _make_cache_folder(settings)


def is_replaced(name: str, settings: BaseSettings) -> bool:
    """Returns True if the user has named a class that is neither ours nor a subclass of ours."""
    if not is_given(name, settings):
        return False
    bases = getattr(load_component(name, settings[name]), "__mro__", ())
    return not any(base.__module__.startswith("crawlerproj.") for base in bases)


def _check_classes(settings: BaseSettings, names: tuple[str, ...]) -> None:
    for name in names:
        if is_given(name, settings):
            load_component(name, settings[name])


def _check_handlers(settings: BaseSettings, is_list: bool) -> None:
    """Refuses a download handler where the crawl depends on what only ours can do."""
    handlers = settings.getdict("DOWNLOAD_HANDLERS")
    for path in filter(None, handlers.values()):
        load_component("DOWNLOAD_HANDLERS", path)
    replaced = [scheme for scheme in ("http", "https") if scheme in handlers]
    if replaced and is_list:
        raise UsageError(
            f"DOWNLOAD_HANDLERS cannot set {replaced[0]} for the urls spider, whose rows need its"
            " own handler. Move it to your spider's custom_settings; for a browser, use -a render."
        )
    if any(handlers[scheme] for scheme in replaced):
        for host, own in settings["DOWNLOAD_SLOTS"].items():
            for key in own.keys() & {"headers", "connect_to"}:
                raise UsageError(
                    f"DOWNLOAD_SLOTS: {key} for {host} cannot work with a handler for http or"
                    " https in DOWNLOAD_HANDLERS."
                )


def _choose_jitter(settings: BaseSettings) -> None:
    """Lets RANDOMIZE_DOWNLOAD_DELAY set the jitter if its priority is higher, as Scrapy does."""
    older = settings.getpriority("RANDOMIZE_DOWNLOAD_DELAY") or 0
    newer = settings.getpriority("DOWNLOAD_DELAY_JITTER") or 0
    if not settings.getbool("RANDOMIZE_DOWNLOAD_DELAY"):
        settings.set("DOWNLOAD_DELAY_JITTER", 0, older)
    elif older > newer:
        settings.set("DOWNLOAD_DELAY_JITTER", 0.5, older)


def _check_reactor(settings: BaseSettings) -> None:
    if settings["TWISTED_REACTOR"]:
        is_asyncio = settings["TWISTED_REACTOR"] == default_settings.TWISTED_REACTOR
    else:
        is_asyncio = is_reactor_installed() and is_asyncio_reactor_installed()
    if not is_asyncio and settings.getbool("TWISTED_REACTOR_ENABLED"):
        raise UsageError("crawlerproj needs the asyncio reactor: leave TWISTED_REACTOR as it is.")


def _check_http_auth(settings: BaseSettings) -> None:
    has_domain = settings.getpriority("HTTPAUTH_DOMAIN") != SETTINGS_PRIORITIES["default"]
    if (settings["HTTPAUTH_USER"] or settings["HTTPAUTH_PASS"]) and not has_domain:
        raise UsageError(
            "HTTPAUTH_USER needs HTTPAUTH_DOMAIN, the domain that may be sent the password."
        )


def _make_cache_folder(settings: BaseSettings) -> None:
    """Makes the HTTP cache's folder. Without a scrapy.cfg, Scrapy would turn the cache off."""
    if not closest_scrapy_cfg():
        folder = Path(".scrapy", settings["HTTPCACHE_DIR"]).absolute()
        settings.set("HTTPCACHE_DIR", str(folder), settings.getpriority("HTTPCACHE_DIR") or 0)
    try:
        data_path(settings["HTTPCACHE_DIR"], createdir=True)
    except OSError as error:
        raise UsageError(
            f"HTTPCACHE_DIR {settings['HTTPCACHE_DIR']} cannot be made: {error.strerror}."
        ) from None
