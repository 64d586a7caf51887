"""Exporters for typed tables. A column's type depends on all its values, so rows wait on disk."""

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


class Column(NamedTuple):
    name: str
    title: str


class SpooledRows:
    """Rows in a nameless temporary file, which can be read any number of times."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder
        self.names: dict[str, Any] = {}  # of all keys, in the order first seen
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
            self.write_table(self._file, [Column(name, str(title)) for name, title in pairs])
        finally:
            self._rows.close()

    def write_table(self, file: IO[bytes], columns: list[Column]) -> None:
        raise NotImplementedError


# Scrapy imports every format that it knows, so the libraries are imported only to write.


class WorkbookExporter(TableExporter):
    def write_table(self, file: IO[bytes], columns: list[Column]) -> None:
        from crawlerproj.outputs.workbook import write_workbook

        write_workbook(file, columns, self._rows)


class ParquetExporter(TableExporter):
    """`types` has, by column, the name of the Arrow type that its text stands for."""

    def __init__(self, file: IO[bytes], types: Mapping[str, str] = {}, **options: Any) -> None:
        super().__init__(file, **options)
        self._types = types

    def write_table(self, file: IO[bytes], columns: list[Column]) -> None:
        from crawlerproj.outputs.parquet import write_parquet

        write_parquet(file, columns, self._rows, self._types)
