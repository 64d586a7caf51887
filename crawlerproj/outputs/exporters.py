"""The exporter of each feed format.

Our rows are plain dicts with every column, so these skip the work that Scrapy's exporters do to
handle any kind of item.
"""

import re
from collections.abc import Iterable, Mapping
from typing import IO, Any

from scrapy.exporters import (
    BaseItemExporter,
    CsvItemExporter,
    JsonItemExporter,
    JsonLinesItemExporter,
    XmlItemExporter,
)

from crawlerproj.items import Row
from crawlerproj.outputs.escaping import FORMULA_STARTS, as_cell, defuse
from crawlerproj.outputs.tables import Column, TableExporter, flatten

_NOT_XML = re.compile("[\\x00-\\x08\\x0b\\x0c\\x0e-\\x1f\\ufffe\\uffff]")


class _PlainRows(BaseItemExporter):
    def get_serialized_fields(
        self, item: Any, default_value: Any = None, include_empty: bool | None = None
    ) -> Iterable[tuple[str, Any]]:
        fields = self.fields_to_export
        if fields is None:
            return item  # type: ignore[no-any-return]  # dict() takes a dict as it takes pairs
        titles = fields.values() if isinstance(fields, Mapping) else fields
        return zip(titles, map(item.get, fields), strict=True)


class JsonExporter(_PlainRows, JsonItemExporter): ...


class JsonLinesExporter(_PlainRows, JsonLinesItemExporter): ...


class XmlExporter(XmlItemExporter):
    """Writes XML, replacing the characters that XML does not allow in text or in names."""

    def export_item(self, item: Row) -> None:
        super().export_item({name: _for_xml(value) for name, value in item.items()})

    def get_serialized_fields(self, *args: Any, **kwargs: Any) -> Iterable[tuple[str, Any]]:
        fields = super().get_serialized_fields(*args, **kwargs)
        return [(_xml_name(name), value) for name, value in fields]


def _xml_name(name: str) -> str:
    name = re.sub(r"[^\w.-]", "_", name)
    return name if name[:1].isalpha() else f"_{name}"


def _for_xml(value: Any) -> Any:
    if isinstance(value, dict):
        return {_xml_name(name): _for_xml(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_for_xml, value))
    if isinstance(value, str):
        return _NOT_XML.sub("\ufffd", value)
    return "" if value is None else value


class CsvExporter(CsvItemExporter):
    def __init__(self, file: Any, **options: Any) -> None:
        options.setdefault("errors", "backslashreplace")
        super().__init__(file, **options)
        self._separator = options.get("join_multivalued", ",")

    def start_exporting(self) -> None:
        fields = self.fields_to_export or ()
        self._names = list(fields)
        if self.include_headers_line:
            titles = fields.values() if isinstance(fields, Mapping) else fields
            self.csv_writer.writerow(map(as_cell, titles))

    def export_item(self, item: Row) -> None:
        cells = list(map(item.get, self._names))
        for index, value in enumerate(cells):
            kind = type(value)
            if kind is str:
                if value[:1] in FORMULA_STARTS:  # type: ignore[index]
                    cells[index] = as_cell(value)  # type: ignore[arg-type]
            elif kind is list or kind is dict:
                name = self._names[index]
                cells[index] = as_cell(flatten(name, value, self._separator)) if value else ""
        self.csv_writer.writerow(cells)


class LineExporter(BaseItemExporter):
    """Writes each row as one line for a person to read. It is used when no feed was asked for."""

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(dont_fail=True, **options)
        self._file = file

    def export_item(self, item: Row) -> None:
        line = f"{item['outcome']!s:<10} {item['status'] or '-':<3} {item['url']}"
        if item["redirects"] or (item["error"] == "dry_run" and item["final_url"] != item["url"]):
            line += f" -> {item['final_url']}"
        if item["error"] and item["error"] not in ("dry_run", "http"):
            line += f"  ({item['error']}: {item['detail']})"
        self._file.write(defuse(line).encode(errors="backslashreplace") + b"\n")


# Scrapy imports every exporter at start-up, so these two import their libraries only to write.


class _TypedExporter(TableExporter):
    """`types` has the declared type of each column that has one. See `Rows.types`."""

    def __init__(self, file: IO[bytes], types: Mapping[str, str] = {}, **options: Any) -> None:
        super().__init__(file, **options)
        self._types = types


class WorkbookExporter(_TypedExporter):
    def write_table(self, file: IO[bytes], columns: list[Column]) -> None:
        from crawlerproj.outputs.workbook import write_workbook

        write_workbook(file, columns, self._rows, self._types)


class ParquetExporter(_TypedExporter):
    def write_table(self, file: IO[bytes], columns: list[Column]) -> None:
        from crawlerproj.outputs.parquet import write_parquet

        write_parquet(file, columns, self._rows, self._types)
