"""Parquet. Each column gets the type that holds all its values, and text if no other does."""

import json
from collections.abc import Iterator, Mapping
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
from scrapy.utils.serialize import ScrapyJSONEncoder

from crawlerproj.columns import COLUMNS
from crawlerproj.outputs.tables import Column, SpooledRows

_GROUP_ROWS, _GROUP_BYTES = 100_000, 4 << 20
_EXACT_IN_FLOAT, _INT64 = 1 << 53, 1 << 63

_TIME = pa.timestamp("us", "UTC")
_CHAIN = pa.list_(pa.struct([("status", pa.int64()), ("url", pa.string())]))
_ARROW_TYPES = {"int": pa.int64(), "bool": pa.bool_(), "time": _TIME, "chain": _CHAIN}
# Our columns have these types even with no value in them. All our others are text.
_OWN_TYPES = {name: _ARROW_TYPES[own.type] for name, own in COLUMNS.items() if own.type != "text"}
_SCALARS = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}
# The types that a list's own columns get back.
_LIST_TYPES = {
    str(kind): kind
    for kind in (pa.int64(), pa.float64(), pa.bool_(), pa.date32(), pa.timestamp("us"), _TIME)
}
_NULLABLE_IN_PANDAS = {pa.int64(): "Int64", pa.bool_(): "boolean"}
_to_json = ScrapyJSONEncoder(ensure_ascii=False).encode


class _SeenValues:
    """What the values of one column, or the parts of its lists, have been so far."""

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
    """Finds the type of one column. `listed_type` is the one that it had in the list."""

    def __init__(self, name: str, listed_type: str | None) -> None:
        self._own = _LIST_TYPES.get(listed_type) if listed_type else _OWN_TYPES.get(name)
        self._values, self._parts = _SeenValues(), _SeenValues()
        self._fits_own = self._own is not None

    def add(self, values: list[Any]) -> None:
        self._values.add(values)
        if self._values.types == {list}:
            self._parts.add([part for value in values if value for part in value])
        if self._fits_own:
            self._fits_own = _fit(values, self._own)

    def type(self) -> Any:
        if self._fits_own:
            return self._own
        if self._values.types == {list}:
            return pa.list_(self._parts.scalar_type())
        return self._values.scalar_type()


def write_parquet(
    file: IO[bytes], columns: list[Column], rows: SpooledRows, types: Mapping[str, str]
) -> None:
    pa.set_memory_pool(pa.system_memory_pool())  # Arrow's own keeps what it has freed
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
    """Returns the metadata that keeps pandas from turning integers beside nulls into floats."""
    columns = [
        {"name": title, "field_name": title, "pandas_type": str(kind), "numpy_type": nullable}
        for title, kind in fields
        if (nullable := _NULLABLE_IN_PANDAS.get(kind))
    ]
    return json.dumps({"index_columns": [], "column_indexes": [], "columns": columns})


def _row_groups(columns: list[Column], rows: SpooledRows, schema: Any) -> Iterator[list[Any]]:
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
    elif str in map(type, values):  # times, and the list's own columns
        return pa.array([None if text == "" else text for text in values], pa.string()).cast(kind)
    return pa.array(values, kind)


def _as_texts(values: list[Any]) -> list[str | None]:
    return [value if value is None or type(value) is str else _as_text(value) for value in values]


def _as_text(value: Any) -> str:
    return _to_json(value) if isinstance(value, bool | list | tuple | dict) else str(value)


def _fit(values: list[Any], kind: Any) -> bool:
    """Returns True if the column's values fit its intended type; a pipeline may change them."""
    if kind == _CHAIN:
        return _are_chains(values)
    if not all(value is None or type(value) is str for value in values):
        return False
    try:
        _array(values, kind)
    except pa.ArrowException:
        return False
    return True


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
