"""The process that reads a workbook. See workbooks.py for why it is one, and for the protocol."""

import json
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time
from itertools import islice
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        return f"{value:.15g}"  # as spreadsheets show it: 301, not 301.0
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)


def _rows(workbook: CalamineWorkbook, name: str) -> Iterator[list[str]]:
    sheet = workbook.get_sheet_by_name(name)
    if sheet.start:
        margin = [""] * sheet.start[1]  # empty rows above are given, empty columns are not
        for row in sheet.iter_rows():
            cells = margin + [_text(value) for value in row]
            while len(cells) > 1 and not cells[-1]:
                cells.pop()
            yield cells


def main(descriptor: int, memory: int, sample_rows: int) -> None:
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    with open(descriptor, "rb") as file:
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
    sheets = [
        (sheet.name, sheet.visible == SheetVisibleEnum.Visible)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
    ]
    print(json.dumps(sheets), flush=True)
    for request in sys.stdin:
        name, is_sample = json.loads(request)
        for row in islice(_rows(workbook, name), sample_rows if is_sample else None):
            print(json.dumps(row))
        print(flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
