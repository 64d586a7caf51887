"""Writes rows as Parquet.

A column with a declared type has that type in every file, even when all its values are null, so
that the files of many runs read as one table. Any other column, and one in which a user's pipeline
has put values of another type, gets the type that holds all its values.
"""

import json
from collections.abc import Iterator, Mapping
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
from scrapy.utils.serialize import ScrapyJSONEncoder

from crawlerproj.columns import COLUMNS
from crawlerproj.outputs.tables import FeedColumn, SpooledRows

_GROUP_ROWS, _GROUP_BYTES = 100_000, 4 << 20
_EXACT_IN_FLOAT, _INT64 = 1 << 53, 1 << 63

_TIME = pa.timestamp("us", "UTC")
_CHAIN = pa.list_(pa.struct([("status", pa.int64()), ("url", pa.string())]))
_VALUE_TYPES = {
    **dict.fromkeys(("text", "string", "json"), pa.string()),
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
}
# The types that a column can be declared with: ours, those of `[extract]`, and Arrow's own names
# for the columns of a Parquet list.
_DECLARED_TYPES = {
    "time": _TIME,
    "chain": _CHAIN,
    **_VALUE_TYPES,
    **{f"list of {name}": pa.list_(kind) for name, kind in _VALUE_TYPES.items()},
    **{
        str(kind): kind
        for kind in (pa.int64(), pa.float64(), pa.date32(), pa.timestamp("us"), _TIME)
    },
}
_SCALARS = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}
_NULLABLE_IN_PANDAS = {pa.int64(): "Int64", pa.bool_(): "boolean"}
_to_json = ScrapyJSONEncoder(ensure_ascii=False).encode


class _SeenValues:
    """Records which Python types the values of a column, or the parts of its lists, have had."""

    def __init__(self) -> None:
        self.types: set[type] = set()
        self._largest = 0

    def add(self, values: list[Any]) -> None:
        types = set(map(type, values))
        if int in types:
            self._largest = max(self._largest, *(abs(v) for v in values if type(v) is int))
        self.types |= types - {type(None)}

    def scalar_type(self) -> Any:
        if self._largest >= (_EXACT_IN_FLOAT if float in self.types else _INT64):
            return pa.string()
        return _SCALARS.get(frozenset(self.types), pa.string())


class _TypeFinder:
    """Finds the type of one column, from its declared type and all its values."""

    def __init__(self, name: str, declared: str | None) -> None:
        if declared is None and name in COLUMNS and COLUMNS[name].type != "text":
            declared = COLUMNS[name].type
        self._declared = _DECLARED_TYPES.get(declared or "")
        self._values, self._parts = _SeenValues(), _SeenValues()

    def add(self, values: list[Any]) -> None:
        self._values.add(values)
        if self._values.types == {list}:
            self._parts.add([part for value in values if value for part in value])
        if self._declared is not None and not _fit(values, self._declared):
            self._declared = None

    def type(self) -> Any:
        if self._declared is not None:
            return self._declared
        if self._values.types == {list}:
            return pa.list_(self._parts.scalar_type())
        return self._values.scalar_type()


def write_parquet(
    file: IO[bytes], columns: list[FeedColumn], rows: SpooledRows, types: Mapping[str, str]
) -> None:
    pa.set_memory_pool(pa.system_memory_pool())  # Arrow's own pool never returns memory.
    finders = {name: _TypeFinder(name, types.get(name)) for name, _ in columns}
    for chunk in rows.chunks():
        for name, finder in finders.items():
            finder.add([row.get(name) for row in chunk])
    fields = [(title, finders[name].type()) for name, title in columns]
    schema = pa.schema(fields, {"pandas": _pandas_metadata(fields)})
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for group in _row_groups(columns, rows, schema):
            writer.write_table(pa.Table.from_batches(group))


def _pandas_metadata(fields: list[tuple[str, Any]]) -> str:
    """Returns the metadata that stops pandas from reading integers as floats beside a null."""
    columns = [
        {"name": title, "field_name": title, "pandas_type": str(kind), "numpy_type": nullable}
        for title, kind in fields
        if (nullable := _NULLABLE_IN_PANDAS.get(kind))
    ]
    return json.dumps({"index_columns": [], "column_indexes": [], "columns": columns})


def _row_groups(columns: list[FeedColumn], rows: SpooledRows, schema: Any) -> Iterator[list[Any]]:
    group, count, size = [], 0, 0
    for chunk in rows.chunks():
        arrays = [
            _array([row.get(column.name) for row in chunk], kind)
            for column, kind in zip(columns, schema.types, strict=True)
        ]
        group.append(pa.record_batch(arrays, schema=schema))
        count, size = count + len(chunk), size + group[-1].nbytes
        if count >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield group
            group, count, size = [], 0, 0
    if group:
        yield group


def _array(values: list[Any], kind: Any) -> Any:
    if kind == pa.string():
        values = _as_texts(values)
    elif kind == pa.list_(pa.string()):
        values = [value and _as_texts(value) for value in values]
    elif str in map(type, values):  # Times and the list's own columns arrive as text.
        return pa.array([None if text == "" else text for text in values], pa.string()).cast(kind)
    return pa.array(values, kind)


def _as_texts(values: list[Any]) -> list[str | None]:
    return [value if value is None or type(value) is str else _as_text(value) for value in values]


def _as_text(value: Any) -> str:
    return _to_json(value) if isinstance(value, bool | list | tuple | dict) else str(value)


def _fit(values: list[Any], kind: Any) -> bool:
    """Returns True if this Arrow type holds all the values without changing any."""
    if kind == _CHAIN:
        return _are_chains(values)
    types = set(map(type, values)) - {type(None)}
    if pa.types.is_list(kind):
        return types <= {list} and _fit_as_they_are(
            [part for value in values if value for part in value], kind.value_type
        )
    if types != {str} or kind == pa.string():
        return _fit_as_they_are(values, kind)
    try:
        _array(values, kind)
    except pa.ArrowException:
        return False
    return True


def _fit_as_they_are(values: list[Any], kind: Any) -> bool:
    seen = _SeenValues()
    seen.add(values)
    if not seen.types:
        return True
    if kind == pa.string():
        return seen.types == {str}
    if kind == pa.float64():
        seen.types.add(float)  # Whole numbers fit too, as far as a float is exact.
    return bool(seen.scalar_type() == kind)


def _are_chains(values: list[Any]) -> bool:
    return all(
        chain is None or (type(chain) is list and all(map(_is_hop, chain))) for chain in values
    )


def _is_hop(hop: Any) -> bool:
    if type(hop) is not dict or hop.keys() != {"status", "url"}:
        return False
    status = hop["status"]
    is_status = status is None or (type(status) is int and abs(status) < _INT64)
    return is_status and type(hop["url"]) is str
