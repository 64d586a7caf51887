"""Writes rows from the ledger through Scrapy's feeds: formats, storages, URIs and batches."""

import codecs
import io
import json
import logging
import re
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.exporters import CsvItemExporter
from scrapy.extensions.feedexport import FeedSlot, FileFeedStorage, ItemFilter, apply_uri_params
from scrapy.extensions.postprocessing import PostProcessingManager
from scrapy.utils.conf import feed_complete_default_values_from_settings
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import build_from_crawler, load_object
from w3lib.url import file_uri_to_path

from crawlerproj.config.feeds import (
    STDOUT,
    complete_options,
    exporters_of,
    feeds_in,
    idle_options,
    shown_name,
)
from crawlerproj.config.values import listed
from crawlerproj.items import Row
from crawlerproj.model.caller import CALLER_SETTING
from crawlerproj.model.exits import UsageError
from crawlerproj.outputs.atomic import check_writable, is_special
from crawlerproj.outputs.exporters import ParquetExporter, WorkbookExporter, export_rows
from crawlerproj.outputs.logs import log_level
from crawlerproj.outputs.stdout import StandardOutput
from crawlerproj.outputs.storage import Appended, AtomicStorage, check_appendable
from crawlerproj.outputs.tables import TableExporter
from crawlerproj.verdicts.verdict import UNPROVEN

logger = logging.getLogger(__name__)

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*)://|(file|stdout):")
_OTHER_OUTPUTS = ("LINKS_FILE", "REPORT_FILE", "METRICS_FILE", "JOBDIR")


def feeds_from(crawler: Crawler, spider: Spider, output: StandardOutput) -> list["Feed"]:
    """Returns the feeds that the settings ask for. With none, rows go to standard output."""
    settings = crawler.settings
    given = feeds_in(settings)
    if settings.getpriority("FEED_FORMAT") and not settings["FEED_URI"]:
        logger.warning("FEED_FORMAT has no effect without FEED_URI; use -O FILE:FORMAT.")
    if (folder := settings["FEED_TEMPDIR"]) and not Path(folder).is_dir():
        raise UsageError(f"FEED_TEMPDIR {folder} is not a folder.")
    if settings[CALLER_SETTING]:
        if any(uri == "-" or uri.startswith(STDOUT) for uri in given):
            raise UsageError("A Python call gets the rows itself, so no feed can be stdout.")
        given[STDOUT] = {"format": "jsonlines", "batch_item_count": 0, "encoding": "utf-8"}
    has_other_output = any(map(settings.get, _OTHER_OUTPUTS))
    if not given and not (has_other_output and log_level(settings) >= logging.ERROR):
        given = {STDOUT: {"format": "lines", "batch_item_count": 0}}
    return [Feed(crawler, spider, uri, options, output) for uri, options in given.items()]


def _without(row: Row, key: str) -> Row:
    return {name: value for name, value in row.items() if name != key}


def _with_json_text(row: Row, name: str) -> Row:
    return row if row.get(name) is None else row | {name: json.dumps(row[name], ensure_ascii=False)}


class Feed:
    """Writes one entry of FEEDS. Call `begin`, then `write` with some rows at a time, then `end`.

    The constructor raises UsageError if the feed cannot be used.
    """

    def __init__(
        self,
        crawler: Crawler,
        spider: Spider,
        uri: str,
        options: dict[str, Any],
        output: StandardOutput,
    ) -> None:
        self._crawler, self._spider, self._output = crawler, spider, output
        self._template = STDOUT if uri == "-" else uri
        self.name = shown_name(uri)
        self.is_stream = self._template.startswith(STDOUT)
        self.is_for_caller = self.is_stream and bool(crawler.settings[CALLER_SETTING])
        self._time = datetime.now(UTC)
        self._appended: Appended = {}
        self._remember: Callable[[], None] = lambda: None
        self._slot: FeedSlot | None = None
        self._json_columns: list[str] = []
        self._storing: list[tuple[FeedSlot, Awaitable[Any] | None]] = []
        try:
            options = complete_options(self._template, options, crawler.settings)
            self._options = feed_complete_default_values_from_settings(options, crawler.settings)
            self._check()
        except (NotConfigured, ImportError, NameError, LookupError, TypeError, ValueError) as error:
            reason = f"it has no parameter {error}" if type(error) is KeyError else error
            raise UsageError(f"The feed {self.name} cannot be used: {reason}.") from None
        for notice in idle_options(options, has_own_storage=bool(self.path or self.is_stream)):
            logger.warning("The feed %s: %s", self.name, notice)

    def declare_types(self, types: Mapping[str, str | None]) -> None:
        """Tells the feed the types of `Rows.types`. Call it before `begin`."""
        if issubclass(self._exporter, CsvItemExporter | TableExporter):
            self._json_columns = [name for name, kind in types.items() if kind == "json"]
        if issubclass(self._exporter, ParquetExporter | WorkbookExporter):
            self._add_exporter_option("types", {name: k for name, k in types.items() if k})
        untyped = [name for name, kind in types.items() if kind is None]
        if untyped and issubclass(self._exporter, ParquetExporter):
            logger.warning(
                "The feed %s: give %s a type in [extract], or the next file may have another type.",
                self.name,
                ", ".join(untyped),
            )

    def begin(
        self,
        columns: list[str],
        appended: Appended | None = None,
        remember: Callable[[], None] = lambda: None,
    ) -> None:
        self._appended, self._remember = {} if appended is None else appended, remember
        has_header = issubclass(self._exporter, CsvItemExporter | TableExporter)
        if has_header and not self._options["fields"]:
            self._options["fields"] = columns
        self._open(1)

    def write(self, rows: Sequence[Row]) -> None:
        slot = self._slot
        assert slot
        rows = [_without(row, UNPROVEN) if UNPROVEN in row else row for row in rows]
        if self._filter:
            rows = [row for row in rows if self._filter.accepts(row)]
        for name in self._json_columns:  # A table's cell holds them as JSON text.
            rows = [_with_json_text(row, name) for row in rows]
        while rows:
            if slot.itemcount == self._batch_size:
                self.end()
                slot = self._open(slot.batch_id + 1)
            if not slot.itemcount:
                slot.start_exporting()
            assert slot.exporter
            count = min(len(rows), (self._batch_size or sys.maxsize) - slot.itemcount)
            export_rows(slot.exporter, rows[:count])
            slot.itemcount += count
            rows = rows[count:]

    def end(self) -> None:
        slot = self._slot
        assert slot
        if not slot.itemcount:
            if not slot.store_empty:
                return
            slot.start_exporting()
        slot.finish_exporting()
        file: Any = slot.file
        if isinstance(file, PostProcessingManager):
            file.close()
            file = file.file
        stored = slot.storage.store(file)
        self._storing.append((slot, None if stored is None else ensure_awaitable(stored)))

    async def stored(self) -> None:
        """Waits until every batch has reached its storage. Call it after `end`."""
        for slot, storing in self._storing:
            if storing:
                await storing
            self._count("success", slot)
            await self._crawler.signals.send_catch_log_async(signals.feed_slot_closed, slot=slot)
        if self.path and self._options.get("overwrite"):
            self._remove_old_batches()

    def discard(self, has_failed: bool = False) -> None:
        if self._slot and isinstance(self._slot.storage, AtomicStorage):
            if isinstance(self._slot.file, PostProcessingManager):
                with suppress(Exception):  # Left open, it writes to a closed file later.
                    self._slot.file.close()
            self._slot.storage.discard()
        if self._slot and has_failed:
            self._count("failed", self._slot)

    def batches_named_like(self, files: list[Path]) -> list[Path]:
        """Returns the path of each batch whose number is in the path of one of `files`."""
        if "%(batch_id)" not in self._template:
            return []
        numbers = {int(number) for file in files for number in re.findall("[0-9]+", str(file))}
        paths = (self._local_path(self._uri(number)) for number in sorted(numbers - {0}))
        return [path for path in paths if path]

    def _remove_old_batches(self) -> None:
        """Removes the batch files that an earlier, longer run left behind.

        It stops at the first missing number, so a file such as `part-2024.csv` is left alone.
        """
        if "%(batch_id)" not in self._template:
            return
        written = {self._local_path(slot.uri) for slot, _ in self._storing}
        old: dict[Path, None] = {}
        for batch in count(len(self._storing) + 1):
            path = self._local_path(self._uri(batch))
            if not path or not path.is_file() or path in written or path in old:
                break
            old[path] = None
        for path in reversed(old):  # A kill must not leave a gap in the numbers.
            path.unlink(missing_ok=True)

    def _count(self, outcome: str, slot: FeedSlot) -> None:
        storage = FileFeedStorage if isinstance(slot.storage, AtomicStorage) else type(slot.storage)
        with suppress(RuntimeError):  # `scrapy export` has no stats.
            self._crawler.stats.inc_value(f"feedexport/{outcome}_count/{storage.__name__}")

    def _check(self) -> None:
        options, settings = self._options, self._crawler.settings
        self._exporter = load_object(exporters_of(settings)[options["format"]])
        codecs.lookup(options["encoding"] or "utf-8")
        if self._exporter.__module__.startswith("crawlerproj."):  # This tries its options.
            self._exporter(io.BytesIO(), **options["item_export_kwargs"])
        if isinstance(options["fields"], str):
            options["fields"] = listed(options["fields"])
        self._batch_size = int(options["batch_item_count"]) or None
        if self._batch_size and not re.search(r"%\(batch_(id|time)\)", self._template):
            raise ValueError("batches need %(batch_id)d or %(batch_time)s in the name")
        has_filter = "item_filter" in options or "item_classes" in options
        make_filter = load_object(options.get("item_filter", ItemFilter))
        self._filter = make_filter(options) if has_filter else None
        for plugin in options.get("postprocessing", ()):
            load_object(plugin)
        uri = self._uri(1)
        self.path = self._local_path(uri)
        if self.path:
            check_writable(self.path, "The feed")
            if not options.get("overwrite"):
                check_appendable(self.path, options)
        else:
            self._storage(uri)

    def _uri(self, batch: int) -> str:
        spider = self._spider
        names = re.findall(r"%\(([^)]+)\)", self._template)
        parameters = {name: getattr(spider, name) for name in names if hasattr(spider, name)}
        parameters |= {
            "name": spider.name,
            "time": self._time.replace(microsecond=0).isoformat().replace(":", "-"),
            "batch_time": datetime.now(UTC).isoformat().replace(":", "-"),
            "batch_id": batch,
        }
        if function := self._options["uri_params"]:
            parameters = load_object(function)(parameters, spider) or parameters
        return apply_uri_params(self._template, parameters)

    def _storage_class(self, uri: str) -> Any:
        found = _SCHEME.match(uri)
        scheme = (found[1] or found[2]) if found else ""
        path = self._crawler.settings.getwithbase("FEED_STORAGES").get(scheme)
        if not path:
            raise ValueError(f"there is no storage for {scheme}://")
        return load_object(path)

    def _local_path(self, uri: str) -> Path | None:
        if self._storage_class(uri) is not FileFeedStorage:
            return None
        return Path(file_uri_to_path(uri) if uri.startswith("file:") else uri).expanduser()

    def _storage(self, uri: str) -> Any:
        if self.is_stream:
            return self._output
        if path := self._local_path(uri):
            return AtomicStorage(path, self._options, self._appended, self._remember)
        kind = self._storage_class(uri)
        return build_from_crawler(kind, self._crawler, uri, feed_options=self._options)

    def _add_exporter_option(self, name: str, value: Any) -> None:
        self._options["item_export_kwargs"] = {name: value, **self._options["item_export_kwargs"]}

    def _open(self, batch: int) -> FeedSlot:
        uri, options, crawler = self._uri(batch), self._options, self._crawler
        path = self._local_path(uri) if issubclass(self._exporter, TableExporter) else None
        if path and not is_special(path):  # TMPDIR may be small, or held in memory
            self._add_exporter_option("temp_folder", str(path.resolve().parent))
        self._slot = FeedSlot(
            storage=self._storage(uri),
            uri=uri,
            format=options["format"],
            store_empty=options["store_empty"],
            batch_id=batch,
            uri_template=self._template,
            filter=self._filter or ItemFilter(None),
            feed_options=options,
            spider=self._spider,
            exporters={options["format"]: self._exporter},
            settings=crawler.settings,
            crawler=crawler,
        )
        return self._slot
