"""Finds and checks the user's components, and selects those of Scrapy's that a list needs.

Every enabled component costs time on each URL, so the `urls` spider turns the others off.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from scrapy.pipelines import ItemPipelineManager
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object

from crawlerproj.config.options import is_given, misspelt_settings, typed_names
from crawlerproj.model.exits import UsageError

# A refresh with a longer delay is no redirect: its page is meant to be read, or it ends a session.
REFRESH_MAX_DELAY = 5

ADDON = "crawlerproj.addon.Addon"

_COMPONENTS = (
    "ADDONS",
    "ITEM_PIPELINES",
    "DOWNLOADER_MIDDLEWARES",
    "SPIDER_MIDDLEWARES",
    "EXTENSIONS",
)
_EXPORTERS = "crawlerproj.outputs.exporters"
_PIPELINES = "crawlerproj.pipelines.Pipelines"
_NO_DUPEFILTER = "scrapy.dupefilters.BaseDupeFilter"
_FOR_USERS_REQUESTS = "crawlerproj.middlewares.users_requests"


def own_components(settings: BaseSettings) -> Iterator[tuple[str, Any]]:
    """Yields the setting and the path of each component that the user has added."""
    for name in _COMPONENTS:
        for path, order in settings.getdict(name).items():
            if order is not None and path != ADDON:
                yield name, path


def load_component(setting: str, path: Any) -> Any:
    try:
        return load_object(path)
    except (ImportError, NameError, TypeError, ValueError) as error:
        raise UsageError(f"{setting}: {path} cannot be loaded: {error}.") from None


def keep_our_addon(settings: BaseSettings) -> bool:
    """Puts our add-on back into ADDONS, since Scrapy replaces the whole table when it is set.

    Returns False if the user has turned the add-on off by name.
    """
    addons, ours = settings["ADDONS"], load_object(ADDON)
    orders = [
        order
        for path, order in addons.items()
        if path == ADDON or ours in getattr(_loaded_or_none(path), "__mro__", ())
    ]
    if not orders:
        addons.set(ADDON, 0, "project")
    return not orders or any(order is not None for order in orders)


def _loaded_or_none(path: Any) -> Any:
    try:
        return load_component("ADDONS", path)
    except UsageError:
        return None


def check_typed(settings: BaseSettings) -> None:
    """Raises UsageError if a user's component cannot be loaded, or a setting is misspelt."""
    for name, path in own_components(settings):
        load_component(name, path)
    check_spelling(typed_names(settings), settings)


def check_spelling(names: Iterable[str], settings: BaseSettings, where: str = "") -> None:
    """Raises UsageError if one of the names is a near miss of a known setting.

    The user's own components may read settings of any name. If there are any, a near miss only
    gets a notice, from `ignored.notices_for`.
    """
    if not any(own_components(settings)) and (message := next(misspelt_settings(names), None)):
        raise UsageError(where + message)


def select_components(settings: BaseSettings) -> None:
    """Changes `settings` so that only the components that the `urls` spider needs are enabled."""
    # A user's component may send requests of its own, which need Scrapy's usual handling.
    has_own = any(own_components(settings))
    dupefilter = f"{_FOR_USERS_REQUESTS}.UsersDupeFilter" if has_own else _NO_DUPEFILTER
    settings.setdict(
        {
            "CONCURRENT_ITEMS": 1,
            "METAREFRESH_MAXDELAY": REFRESH_MAX_DELAY,
            "ITEM_PROCESSOR": _PIPELINES,
            "DUPEFILTER_CLASS": dupefilter,
            "STATS_CLASS": "crawlerproj.engine.scrapy_internals.QuickStats",
            "LOG_FORMATTER": "crawlerproj.outputs.logs.QuietLogFormatter",
            "WARN_ON_GENERATOR_RETURN_VALUE": False,
            "DEFAULT_DROPITEM_LOG_LEVEL": "DEBUG",  # The summary counts dropped items.
        },
        "addon",
    )
    settings["ITEM_PIPELINES_BASE"].set("crawlerproj.pipelines.LedgerPipeline", 1 << 30, "addon")
    if is_given("ITEM_PROCESSOR", settings):
        _extend_item_processor(settings)
    use_our_exporters(settings)
    _select_spider_middlewares(settings)
    _select_downloader_middlewares(settings, has_own)
    _select_extensions(settings)
    if settings.getbool("HTTPCACHE_ENABLED"):  # The cache would store a 304 in place of the page.
        settings.set("CONDITIONAL_REQUESTS", False, SETTINGS_PRIORITIES["cmdline"])
    if not settings["DRY_RUN"] and (settings["PROCESSES"] > 1 or settings["CLUSTER"]):
        settings.set("SCHEDULER", "crawlerproj.cluster.scheduler.BatchScheduler", "cmdline")


def _extend_item_processor(settings: BaseSettings) -> None:
    """Combines the user's ITEM_PROCESSOR with ours, which gives a dropped item's URL its row."""
    name = "ITEM_PROCESSOR"
    given, ours = load_component(name, settings[name]), load_component(name, _PIPELINES)
    if not (isinstance(given, type) and issubclass(given, ItemPipelineManager)):
        raise UsageError(f"{name} must be a subclass of Scrapy's ItemPipelineManager.")
    if not issubclass(given, ours):
        settings.set(name, type(given.__name__, (ours, given), {}), settings.getpriority(name) or 0)


def _select_spider_middlewares(settings: BaseSettings) -> None:
    base = settings["SPIDER_MIDDLEWARES_BASE"]
    base.clear()
    if settings.getdict("SPIDER_MIDDLEWARES"):
        base.set(f"{_FOR_USERS_REQUESTS}.UsersHttpErrorMiddleware", 50, "addon")
        base.set("crawlerproj.middlewares.items.ItemMatchMiddleware", -(1 << 30), "addon")


def _select_downloader_middlewares(settings: BaseSettings, has_own: bool) -> None:
    """Removes the stock middlewares that are not needed. The add-on adds ours afterwards."""
    wanted = {
        "HttpCacheMiddleware": settings.getbool("HTTPCACHE_ENABLED"),
        "HttpAuthMiddleware": has_own or settings["HTTPAUTH_USER"] or settings["HTTPAUTH_PASS"],
    }
    base = settings["DOWNLOADER_MIDDLEWARES_BASE"]
    for path in list(base):
        if not wanted.get(path.rpartition(".")[2], False):
            del base[path]
    if has_own:
        base.set(f"{_FOR_USERS_REQUESTS}.UsersRedirectMiddleware", 600, "addon")
        base.set(f"{_FOR_USERS_REQUESTS}.UsersCookiesMiddleware", 700, "addon")


def _select_extensions(settings: BaseSettings) -> None:
    wanted = {
        "FeedExporter": False,
        "SpiderState": False,
        "TelnetConsole": settings.getbool("TELNETCONSOLE_ENABLED"),
        "RemoteControl": settings.getbool("REMOTE_CONTROL_ENABLED"),
    }
    base = settings["EXTENSIONS_BASE"]
    for path in list(base):
        if not wanted.get(path.rpartition(".")[2], True):
            del base[path]


def use_our_exporters(settings: BaseSettings) -> None:
    exporters = dict.fromkeys(("jsonlines", "jsonl", "jl"), f"{_EXPORTERS}.JsonLinesExporter")
    exporters |= {name: f"{_EXPORTERS}.{name.title()}Exporter" for name in ("json", "csv", "xml")}
    settings["FEED_EXPORTERS_BASE"].update(exporters, "addon")
