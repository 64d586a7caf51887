"""Reads a feed's format and compression from its name, for -o, -O, job files and FEEDS."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object

from crawlerproj.config.extras import require_extra
from crawlerproj.config.values import did_you_mean, table
from crawlerproj.model.exits import UsageError
from crawlerproj.model.masking import mask_password

FeedOptions = dict[str, Any]

STDOUT = "stdout:"
GZIP = "scrapy.extensions.postprocessing.GzipPlugin"
OWN_FORMATS = {
    "lines": "crawlerproj.outputs.exporters.LineExporter",
    "parquet": "crawlerproj.outputs.exporters.ParquetExporter",
    "xlsx": "crawlerproj.outputs.exporters.WorkbookExporter",
}
# These are written in one go, so they can be neither streamed nor added to.
TABLE_FORMATS = ("parquet", "xlsx")

_OPTIONS = (
    "batch_item_count",
    "encoding",
    "fields",
    "format",
    "indent",
    "item_classes",
    "item_export_kwargs",
    "item_filter",
    "overwrite",
    "postprocessing",
    "store_empty",
    "uri_params",
)
# Scrapy's level 9 is much slower for little gain. Without a name, gzip would store the draft's.
_GZIP_OPTIONS = {"postprocessing": [GZIP], "gzip_compresslevel": 6, "gzip_filename": ""}


def exporters_of(settings: BaseSettings) -> dict[str, Any]:
    exporters = {**OWN_FORMATS, **settings.getwithbase("FEED_EXPORTERS")}
    return {name: exporter for name, exporter in exporters.items() if exporter}


def feeds_in(settings: BaseSettings) -> dict[str, FeedOptions]:
    """Returns the feeds of FEEDS, and the one that FEED_URI and FEED_FORMAT describe."""
    try:
        feeds = {str(uri): table(options) for uri, options in table(settings["FEEDS"]).items()}
    except ValueError:
        raise UsageError('FEEDS must be a table such as {"out.csv": {"format": "csv"}}.') from None
    if uri := settings["FEED_URI"]:
        is_named = _format_in_name(str(uri)) in exporters_of(settings)
        takes_format = settings.getpriority("FEED_FORMAT") or not is_named
        feeds.setdefault(str(uri), {"format": settings["FEED_FORMAT"]} if takes_format else {})
    return feeds


def named_feeds(
    names: Sequence[str], settings: BaseSettings, overwrite: bool
) -> dict[str, FeedOptions]:
    """Returns the options of each feed, named as `URI` or `URI:FORMAT`. Raises UsageError."""
    known, feeds = exporters_of(settings), {}
    for name in names:
        uri, _, kind = name.rpartition(":")
        if not uri or kind.removesuffix(".gz") not in known:
            uri, kind = name, _format_in_name(name)
        uri = STDOUT if uri == "-" else uri
        options = {"format": kind, "overwrite": True} if overwrite else {"format": kind}
        try:
            feeds[uri] = complete_options(uri, options, settings)
        except ValueError as error:
            raise UsageError(f"The feed {shown_name(name)} cannot be used: {error}.") from None
    return feeds


def set_typed_feeds(settings: BaseSettings, added: Sequence[str], replaced: Sequence[str]) -> None:
    """Adds the feeds of -o and -O to FEEDS. Scrapy's own code for this does not know `.gz`."""
    if added and replaced:
        raise UsageError("Give only one of -o, which adds to a file, and -O, which replaces it.")
    if added or replaced:
        feeds = named_feeds(added or replaced, settings, overwrite=bool(replaced))
        settings["FEED_EXPORTERS_BASE"].update(OWN_FORMATS, "default")
        configured = settings["FEEDS"]
        merged = BaseSettings(configured)  # Each feed keeps its priority, which a dry run needs.
        merged.update({uri: configured.get(uri, own) for uri, own in feeds.items()}, "cmdline")
        settings.set("FEEDS", merged, "cmdline")


def drop_untyped_outputs(settings: BaseSettings) -> list[str]:
    """Unsets, for a dry run, every output that was not named on the command line.

    The job file's and the project's outputs hold real results, which dry rows must not replace.
    Pipelines count as outputs, since they may open a file of their own. Returns the names of the
    settings that were changed.
    """
    typed, dropped = SETTINGS_PRIORITIES["cmdline"], []
    for name in ("FEEDS", "ITEM_PIPELINES"):
        entries = settings[name]
        for key in [key for key in entries if entries.getpriority(key) < typed]:
            del entries[key]
            dropped.append(name)
    for name in ("FEED_URI", "LINKS_FILE", "REPORT_FILE", "METRICS_FILE", "LOG_FILE"):
        if settings[name] and (priority := settings.getpriority(name) or 0) < typed:
            settings.set(name, None, priority)
            dropped.append(name)
    return list(dict.fromkeys(dropped))


def complete_options(uri: str, given: FeedOptions, settings: BaseSettings) -> FeedOptions:
    """Returns the options with the format and compression filled in. Raises ValueError."""
    named = str(given.get("format") or _format_in_name(uri))
    kind, known = named.removesuffix(".gz"), exporters_of(settings)
    if kind not in known:
        raise ValueError(_unknown_format(kind, sorted(known)))
    options = given | {"format": kind}
    if not options.get("postprocessing"):
        options.pop("postprocessing", None)
    is_gzip = uri.endswith(".gz") or named.endswith(".gz")
    if kind in TABLE_FORMATS:
        _check_table(uri, options, is_gzip)
    elif is_gzip and "postprocessing" not in given:
        options = _GZIP_OPTIONS | options
    return options


def idle_options(options: FeedOptions, has_own_storage: bool) -> Iterator[str]:
    """Yields a sentence for each of a feed's options that has no effect."""
    # Plugins, filters and other storages are handed all the options, and may have their own.
    has_readers = not has_own_storage or "item_filter" in options or "postprocessing" in options
    for name in options:
        if name not in _OPTIONS and not has_readers:
            yield f"{name} is no option, and has no effect.{did_you_mean(name, _OPTIONS)}"
        elif name in ("encoding", "indent") and options["format"] in TABLE_FORMATS:
            yield f"{name} has no effect on {options['format']}."
    classes = tuple(map(load_object, options.get("item_classes") or ()))
    if classes and "item_filter" not in options and not issubclass(dict, classes):
        yield "item_classes lets no row through, since rows are dicts."


def shown_name(uri: str) -> str:
    return mask_password(uri) if "://" in uri else uri


def _format_in_name(uri: str) -> str:
    return Path(uri.removesuffix(".gz")).suffix.removeprefix(".")


def _unknown_format(kind: str, known: list[str]) -> str:
    problem = f"the format {kind!r} is unknown" if kind else "its name gives no format"
    hint = did_you_mean(kind.lower(), known)
    return f"{problem}.{hint} End it in .FORMAT or :FORMAT, with one of {', '.join(known)}"


def _check_table(uri: str, options: FeedOptions, is_gzip: bool) -> None:
    kind = options["format"]
    if is_gzip:
        raise ValueError(f"{kind} is compressed already, so leave out .gz")
    if uri.startswith(STDOUT):
        raise ValueError(f"{kind} cannot be streamed; name a file, or use -:jsonl or -:csv")
    if not options.get("overwrite") and os.path.isfile(uri) and Path(uri).stat().st_size:  # noqa: PTH113
        raise ValueError(f"rows cannot be added to {kind}; use -O, CSV or JSON Lines")
    if kind == "parquet":
        require_extra("parquet", "A Parquet feed")
