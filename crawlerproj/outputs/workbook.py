"""Writes rows as an Excel workbook. Every cell has its type, and none is a formula."""

import logging
import math
import re
import shutil
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.utility import xl_col_to_name
from xlsxwriter.worksheet import Worksheet

from crawlerproj.columns import COLUMNS
from crawlerproj.items import Row
from crawlerproj.outputs.atomic import scratch_folder
from crawlerproj.outputs.tables import TIME_COLUMNS, FeedColumn, SpooledRows, flatten

logger = logging.getLogger(__name__)

SHEET_ROWS = 1_048_575  # This many fit below the header.

_MOST_COLUMNS, _CELL_UNITS = 16_384, 32_767  # Excel counts UTF-16 units
_EXACT = 10**15  # Excel keeps 15 digits
_NARROWEST, _WIDEST, _FILTER_BUTTON = 8, 60, 4
_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
# This matches only numbers that Excel shows as they were typed: not 007, 1.50, 1e5 or a long one.
_PLAIN_NUMBER = re.compile(r"(?=.{1,11}$)(?!-0$)-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?")
# Excel spells what XML cannot hold as _xHHHH_, so text that looks like that is escaped too.
_SPECIAL = re.compile(r"[&<>\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9a-fA-F]{4})")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}


def write_workbook(
    file: IO[bytes], columns: list[FeedColumn], rows: SpooledRows, types: Mapping[str, str]
) -> None:
    if len(columns) > _MOST_COLUMNS:
        raise ValueError(f"a sheet holds {_MOST_COLUMNS:,} columns, not {len(columns):,}")
    with scratch_folder(rows.folder) as folder:
        # Writing a zip needs seeking, which a pipe or a postprocessing plugin does not allow.
        path = folder / "rows.xlsx"
        writer = _WorkbookWriter(path, columns, next(rows.chunks(), []), types)
        writer.write(chain.from_iterable(rows.chunks()))
        with path.open("rb") as written:
            shutil.copyfileobj(written, file)
    if writer.cut_cells:
        logger.warning(
            "Cells cut at Excel's limit of 32,767 characters: %d. Other formats keep them whole.",
            writer.cut_cells,
        )


class _Sheet(Worksheet):  # type: ignore[misc]
    """Takes a row's XML whole, through private parts of XlsxWriter, whose version is pinned.

    Its `write_string` and the like take 2.4 times as long, which a stopped run must wait for,
    and they change text that resembles Excel's escapes.
    """

    def add_row(self, number: int, cells: list[str]) -> None:
        self.fh.write(f'<row r="{number}">{"".join(cells)}</row>')

    def set_extent(self, rows: int, columns: int) -> None:
        self.dim_rowmin, self.dim_rowmax = 0, rows - 1
        self.dim_colmin, self.dim_colmax = 0, columns - 1


class _WorkbookWriter:
    def __init__(
        self, path: Path, columns: list[FeedColumn], sample: list[Row], types: Mapping[str, str]
    ) -> None:
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": str(path.parent)}
        self._book: Any = Workbook(str(path), options)
        self._bold = self._book.add_format({"bold": True, "bottom": 1})._get_xf_index()
        self._time = self._book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})._get_xf_index()
        self._columns = columns
        self._widths = [_width(column, sample) for column in columns]
        self._numeric = {
            name
            for name, _ in columns
            if types.get(name) not in ("text", "json") and _is_numbers_as_text(name, sample)
        }
        self.cut_cells = 0

    def write(self, rows: Iterator[Row]) -> None:
        self._write_sheet("Rows", islice(rows, SHEET_ROWS))
        for number, first in enumerate(rows, 2):
            self._write_sheet(f"Rows {number}", chain([first], islice(rows, SHEET_ROWS - 1)))
        try:
            self._book.close()
        except FileCreateError as error:
            raise error.args[0] from None

    def _write_sheet(self, name: str, rows: Iterator[Row]) -> None:
        sheet = self._book.add_worksheet(name, worksheet_class=_Sheet)
        sheet.freeze_panes(1, 0)
        for index, width in enumerate(self._widths):
            sheet.set_column(index, index, width)
        letters = [xl_col_to_name(index) for index in range(len(self._columns))]
        lettered = list(zip(letters, self._columns, strict=True))
        sheet.add_row(1, [self._text(f"{at}1", title, self._bold) for at, (_, title) in lettered])
        number = 1
        for number, row in enumerate(rows, 2):
            cells = [
                self._cell(f"{letter}{number}", key, value)
                for letter, (key, _) in lettered
                if (value := row.get(key)) is not None
            ]
            sheet.add_row(number, cells)
        if lettered:
            sheet.set_extent(number, len(lettered))
            sheet.autofilter(0, 0, number - 1, len(lettered) - 1)

    def _cell(self, at: str, name: str, value: Any) -> str:
        kind = type(value)
        if kind is str:
            if name in TIME_COLUMNS and (days := _days(value)):
                return f'<c r="{at}" s="{self._time}"><v>{days}</v></c>'
            if name in self._numeric and _PLAIN_NUMBER.fullmatch(value):
                return f'<c r="{at}"><v>{value}</v></c>'
            return self._text(at, value)
        if kind is bool:
            return f'<c r="{at}" t="b"><v>{value:d}</v></c>'
        if (kind is int and abs(value) < _EXACT) or (kind is float and math.isfinite(value)):
            return f'<c r="{at}"><v>{value}</v></c>'
        return self._text(at, _as_text(name, value))

    def _text(self, at: str, text: str, style: int = 0) -> str:
        if not text:
            return ""
        text = _SPECIAL.sub(_escape, self._fitted(text))
        content = f'<is><t xml:space="preserve">{text}</t></is>'
        return f'<c r="{at}" s="{style}" t="inlineStr">{content}</c>'

    def _fitted(self, text: str) -> str:
        if len(text) <= _CELL_UNITS // 2:
            return text
        units = text.encode("utf-16-le", "surrogatepass")
        if len(units) <= 2 * _CELL_UNITS:
            return text
        self.cut_cells += 1
        return units[: 2 * (_CELL_UNITS - 1)].decode("utf-16-le", "ignore") + "…"


def _escape(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0]) or f"_x{ord(found[0]):04X}_"


def _as_text(name: str, value: Any) -> str:
    if isinstance(value, list | dict):
        return flatten(name, value) if value else ""
    return str(value)


@lru_cache(maxsize=64)
def _days(text: str) -> float | None:
    """Returns Excel's number for a time, in UTC. Excel's calendar is wrong before March 1900."""
    try:
        days = (datetime.fromisoformat(text) - _EPOCH).total_seconds() / 86400
    except (ValueError, TypeError):
        return None
    return days if days > 61 else None


def _width(column: FeedColumn, sample: list[Row]) -> int:
    """Returns a column width that fits the title and nine values in ten."""
    values = (row.get(column.name) for row in sample)
    lengths = sorted(len(_as_text(column.name, value)) for value in values if value)
    usual = lengths[len(lengths) * 9 // 10] if lengths else 0
    return min(max(usual + 2, len(column.title) + _FILTER_BUTTON, _NARROWEST), _WIDEST)


def _is_numbers_as_text(name: str, sample: list[Row]) -> bool:
    """Returns True if a column of text holds only numbers, so that Excel should sort it so."""
    if name in COLUMNS:
        return False
    texts = [value for row in sample if (value := row.get(name)) and type(value) is str]
    return bool(texts) and all(map(_PLAIN_NUMBER.fullmatch, texts))
