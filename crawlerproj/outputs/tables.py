"""What the Excel and Parquet exporters share.

A column's type depends on all of its values, so the rows wait in a temporary file until the last
one is known.
"""

import json
import pickle
from collections.abc import Iterator, Mapping
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple, Self

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler
from scrapy.exporters import BaseItemExporter

from crawlerproj.columns import COLUMNS
from crawlerproj.items import Row

TIME_COLUMNS = frozenset(name for name, column in COLUMNS.items() if column.type == "time")

_CHUNK_BYTES = 256 << 10


class FeedColumn(NamedTuple):
    name: str
    title: str


class SpooledRows:
    """Keeps rows in a temporary file, from which they can be read any number of times."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder
        self.names: dict[str, Any] = {}  # The keys of all rows, in the order first seen.
        self._file = TemporaryFile(dir=folder)

    def add(self, row: Row) -> None:
        if not row.keys() <= self.names.keys():
            self.names.update(dict.fromkeys(row))
        self._file.write(pickle.dumps(row))

    def chunks(self) -> Iterator[list[Row]]:
        file = self._file
        size = file.seek(0, 2)
        file.seek(0)
        while (start := file.tell()) < size:
            rows, end = [], min(start + _CHUNK_BYTES, size)
            while file.tell() < end:
                rows.append(pickle.load(file))
            yield rows

    def close(self) -> None:
        self._file.close()


class TableExporter(BaseItemExporter):
    """Collects items of any kind, and hands them to `write_table` at the end."""

    def __init__(self, file: IO[bytes], temp_folder: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._file, self._temp_folder = file, temp_folder

    @classmethod
    def from_crawler(cls, crawler: Crawler, file: IO[bytes], **options: Any) -> Self:
        if folder := crawler.settings["FEED_TEMPDIR"]:
            options["temp_folder"] = str(folder)
        return cls(file, **options)

    def start_exporting(self) -> None:
        self._rows = SpooledRows(self._temp_folder)

    def export_item(self, item: Any) -> None:
        if type(item) is not dict:
            adapter = ItemAdapter(item)
            item = {
                name: self.serialize_field(adapter.get_field_meta(name), name, value)
                for name, value in adapter.asdict().items()
            }
        self._rows.add(item)

    def finish_exporting(self) -> None:
        fields = self.fields_to_export or self._rows.names.keys()
        pairs = fields.items() if isinstance(fields, Mapping) else zip(fields, fields, strict=True)
        try:
            self.write_table(self._file, [FeedColumn(name, str(title)) for name, title in pairs])
        finally:
            self._rows.close()

    def write_table(self, file: IO[bytes], columns: list[FeedColumn]) -> None:
        raise NotImplementedError


def flatten(name: str, value: Any, separator: str = ",") -> str:
    """Returns a list or a mapping as the text of one cell."""
    if name == "redirect_chain" and all(isinstance(hop, dict) for hop in value):
        return " -> ".join(f"{hop.get('status')} {hop.get('url')}" for hop in value)
    if isinstance(value, list) and not any(isinstance(part, list | dict) for part in value):
        return separator.join(map(str, value))
    return json.dumps(value, ensure_ascii=False, default=str)
