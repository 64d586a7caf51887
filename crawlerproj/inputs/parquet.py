"""Reads Parquet, a batch of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Any

from crawlerproj.config.arguments import Arguments
from crawlerproj.config.extras import require_extra
from crawlerproj.inputs.jsonrecords import records_listing
from crawlerproj.inputs.listing import MAX_RECORD, Listing
from crawlerproj.model.exits import UsageError

_BYTES_AT_ONCE = 4 << 20
_ROWS_AT_ONCE = 1000


def parquet_listing(
    name: str, file: IO[bytes], arguments: Arguments, check: Callable[[], None]
) -> Listing:
    """Returns the file's listing. `check` raises if the file has changed."""
    require_extra("parquet", f"Reading {name}")
    types: dict[str, str] = {}
    records = enumerate(_records(name, file, check, types), 1)
    return replace(records_listing(name, "Parquet", records, arguments), types=types)


def _records(
    name: str, file: IO[bytes], check: Callable[[], None], types: dict[str, str]
) -> Iterator[dict[str, Any]]:
    """Yields the records, and fills in `types` before the first."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        table = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        types.update((column.name, _type_name(column.type)) for column in table.schema_arrow)
        for group in range(table.num_row_groups):
            row_size = _row_size(file, table, group)
            if row_size > MAX_RECORD:
                raise UsageError(f"{name} has Parquet rows of more than 16 MiB.")
            size = max(1, min(_BYTES_AT_ONCE // row_size, _ROWS_AT_ONCE))
            for batch in table.iter_batches(size, row_groups=[group], use_threads=False):
                check()
                titles = batch.schema.names
                for row in zip(*map(_values, batch.columns), strict=True):
                    yield dict(zip(titles, row, strict=True))
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        check()
        reason = str(error).partition("\n")[0].rstrip(". ")[:200]
        raise UsageError(f"{name} cannot be read as Parquet: {reason}.") from None


def _type_name(kind: Any) -> str:
    """Returns the name of the widest type of its family, so that the files of a folder agree."""
    from pyarrow import types

    if types.is_integer(kind):
        return "int64"
    if types.is_floating(kind):
        return "double"
    if types.is_timestamp(kind):
        return "timestamp[us, tz=UTC]" if kind.tz else "timestamp[us]"
    return str(kind)


def _row_size(file: IO[bytes], table: Any, group: int) -> int:
    """Returns an estimate of the bytes that a row of this group takes once it is decoded.

    A value that is repeated is stored only once, so the stored size alone can be far too low.
    """
    metadata = table.metadata.row_group(group)
    total: int = metadata.total_byte_size
    for index in range(metadata.num_columns):
        chunk, column = metadata.column(index), table.schema.column(index)
        longest = max(column.length, 8)
        if chunk.physical_type == "BYTE_ARRAY" and chunk.num_values:
            if "DELTA_BYTE_ARRAY" in chunk.encodings:  # Each value may repeat the one before it.
                longest = min(chunk.total_uncompressed_size, _BYTES_AT_ONCE // 8)
            elif chunk.has_dictionary_page and total <= MAX_RECORD * metadata.num_rows:
                longest = _longest_in_dictionary(file, table, group, chunk.path_in_schema)
        total += longest * chunk.num_values
    return max(total // max(int(metadata.num_rows), 1), 1)


def _longest_in_dictionary(file: IO[bytes], table: Any, group: int, path: str) -> int:
    """Reads one row of the column, which brings its whole dictionary with it."""
    from pyarrow import compute, types
    from pyarrow.parquet import ParquetFile

    encoded = ParquetFile(
        file, metadata=table.metadata, read_dictionary=[path], buffer_size=1 << 20, pre_buffer=False
    )
    batches = encoded.iter_batches(1, row_groups=[group], columns=[path], use_threads=False)
    values = next(batches).column(0)
    while not types.is_dictionary(values.type):  # The column may lie within lists and structs.
        if not values.type.num_fields:
            return 0
        values = values.field(0) if types.is_struct(values.type) else values.values
    return compute.max(compute.binary_length(values.dictionary)).as_py() or 0


def _values(column: Any) -> list[Any]:
    import pyarrow

    kind = column.type
    if pyarrow.types.is_timestamp(kind) and kind.unit == "ns":  # Python has microseconds
        column = column.cast(pyarrow.timestamp("us", kind.tz), safe=False)
    elif pyarrow.types.is_float32(kind):  # 0.1, not 0.10000000149011612
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    values: list[Any] = column.to_pylist()
    return values
