"""The exporter of each feed format.

Our rows are plain dicts with every column, so these skip the work that Scrapy's exporters do to
handle any kind of item. Those with `export_rows` take many rows and encode them a column at a
time: most columns have few distinct values or need no escaping, which one pass in C can tell.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, repeat
from json.encoder import encode_basestring, encode_basestring_ascii
from operator import itemgetter
from types import NoneType
from typing import IO, Any

from scrapy.exporters import (
    BaseItemExporter,
    CsvItemExporter,
    JsonItemExporter,
    JsonLinesItemExporter,
    XmlItemExporter,
)

from crawlerproj.items import Row
from crawlerproj.outputs.escaping import FORMULA_STARTS, as_cell, escape_controls
from crawlerproj.outputs.tables import FeedColumn, TableExporter, flatten

_NOT_XML = re.compile("[\\x00-\\x08\\x0b\\x0c\\x0e-\\x1f\\ufffe\\uffff]")
_first_character = itemgetter(slice(1))


def _columns(rows: Sequence[Row], names: Sequence[str]) -> Iterable[Sequence[Any]]:
    """Returns the rows' values for each of two or more names. A missing value is None."""
    try:
        return zip(*map(itemgetter(*names), rows), strict=True)
    except KeyError:
        return [[row.get(name) for row in rows] for name in names]


def _encode_column(
    values: Sequence[Any],
    encode: Callable[[Any], str],
    encode_texts: Callable[[Sequence[str]], Iterable[str]],
) -> Iterable[str]:
    """Returns `encode` of each value. `encode_texts` must do the same for a column of strings."""
    first = values[0]
    if (first is None or type(first) is str or first == []) and values.count(first) == len(values):
        return repeat(encode(first), len(values))
    kinds = set(map(type, values))
    if kinds == {str}:
        return encode_texts(values)
    # A dict takes 1, 1.0 and True for one key, so only one of those types may be present.
    if kinds <= {NoneType, str, int} or kinds <= {NoneType, str, bool}:
        distinct = set(values)
        texts = map(str if kinds == {int} else encode, distinct)
        return map(dict(zip(distinct, texts, strict=True)).__getitem__, values)
    null, empty = encode(None), encode([])
    return [null if one is None else empty if one == [] else encode(one) for one in values]


class _JsonRows(BaseItemExporter):
    encoder: Any  # Scrapy's two JSON exporters declare different types for it.

    def get_serialized_fields(
        self, item: Any, default_value: Any = None, include_empty: bool | None = None
    ) -> Iterable[tuple[str, Any]]:
        fields = self.fields_to_export
        if fields is None:
            return item  # type: ignore[no-any-return]  # dict() takes a dict as it takes pairs
        titles = fields.values() if isinstance(fields, Mapping) else fields
        return zip(titles, map(item.get, fields), strict=True)

    @property
    def can_export_rows(self) -> bool:
        """True if the output is UTF-8, and no option changes the layout of an object."""
        options = {name for name, value in self._kwargs.items() if value is not None}
        return options <= {"ensure_ascii"} and self.encoding in (None, "utf-8")

    def _objects(self, rows: Sequence[Row]) -> Iterator[str]:
        """Yields the JSON of each row."""
        encode, fields = self.encoder.encode, self.fields_to_export
        quote = encode_basestring_ascii if self.encoder.ensure_ascii else encode_basestring
        if fields is not None:
            rows = [dict(self.get_serialized_fields(row)) for row in rows]
        for names, group in groupby(rows, key=tuple):
            if len(names) < 2 or set(map(type, names)) != {str}:
                yield from map(encode, group)
                continue
            members = (f"{quote(name).replace('%', '%%')}: %s" for name in names)
            columns = [
                _encode_column(values, encode, lambda texts: map(quote, texts))
                for values in _columns(list(group), names)
            ]
            yield from map(f"{{{', '.join(members)}}}".__mod__, zip(*columns, strict=True))


class JsonExporter(_JsonRows, JsonItemExporter):
    def export_rows(self, rows: Sequence[Row]) -> None:
        separator = "," if self.indent is None else ",\n"
        text = separator.join(self._objects(rows))
        self.file.write((text if self.first_item else separator + text).encode())
        self.first_item = False


class JsonLinesExporter(_JsonRows, JsonLinesItemExporter):
    def export_rows(self, rows: Sequence[Row]) -> None:
        self.file.write("\n".join([*self._objects(rows), ""]).encode())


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
        self.csv_writer.writerow([self._cell(name, item.get(name)) for name in self._names])

    @property
    def can_export_rows(self) -> bool:
        """True for the default dialect. With one column, `csv.writer` also quotes an empty cell."""
        is_default = self._kwargs.keys() <= {"delimiter"}
        return is_default and self.csv_writer.dialect.delimiter in ",;|\t" and len(self._names) > 1

    def export_rows(self, rows: Sequence[Row]) -> None:
        delimiter = self.csv_writer.dialect.delimiter
        columns = map(self._encode_column, self._names, _columns(rows, self._names))
        self.stream.write("\r\n".join([*map(delimiter.join, zip(*columns, strict=True)), ""]))

    def _cell(self, name: str, value: Any) -> Any:
        """Returns the value as `csv.writer` should get it."""
        kind = type(value)
        if kind is list or kind is dict:
            return as_cell(flatten(name, value, self._separator)) if value else ""
        return as_cell(value) if kind is str else value

    def _encode_column(self, name: str, values: Sequence[Any]) -> Iterable[str]:
        """Returns the text that `csv.writer` would write for each cell, in its default dialect."""
        delimiter = self.csv_writer.dialect.delimiter

        def needs_quotes(text: str) -> bool:
            return delimiter in text or '"' in text or "\n" in text or "\r" in text

        def encode(value: Any) -> str:
            text = "" if value is None else str(self._cell(name, value))
            return '"' + text.replace('"', '""') + '"' if needs_quotes(text) else text

        def encode_texts(texts: Sequence[str]) -> Iterable[str]:
            has_formulas = not FORMULA_STARTS.isdisjoint(map(_first_character, texts))
            return map(encode, texts) if has_formulas or needs_quotes("".join(texts)) else texts

        return _encode_column(values, encode, encode_texts)


def export_rows(exporter: Any, rows: Sequence[Row]) -> None:
    """Writes the rows. A user's subclass of ours gets each through its own `export_item`."""
    is_ours = type(exporter) in (CsvExporter, JsonExporter, JsonLinesExporter)
    if is_ours and len(rows) > 1 and exporter.can_export_rows:
        exporter.export_rows(rows)
    else:
        for row in rows:
            exporter.export_item(row)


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
        self._file.write(escape_controls(line).encode(errors="backslashreplace") + b"\n")


# Scrapy imports every exporter at start-up, so these two import their libraries only to write.


class _TypedExporter(TableExporter):
    """`types` has the declared type of each column that has one. See `Rows.types`."""

    def __init__(self, file: IO[bytes], types: Mapping[str, str] = {}, **options: Any) -> None:
        super().__init__(file, **options)
        self._types = types


class WorkbookExporter(_TypedExporter):
    def write_table(self, file: IO[bytes], columns: list[FeedColumn]) -> None:
        from crawlerproj.outputs.workbook import write_workbook

        write_workbook(file, columns, self._rows, self._types)


class ParquetExporter(_TypedExporter):
    def write_table(self, file: IO[bytes], columns: list[FeedColumn]) -> None:
        from crawlerproj.outputs.parquet import write_parquet

        write_parquet(file, columns, self._rows, self._types)
