"""The process that reads a workbook. See workbooks.py for why it is one, and for the protocol."""

import json
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time
from itertools import islice, zip_longest
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from crawlerproj.inputs.hyperlinks import Extras, read_extras


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        # As spreadsheets show it: 301, not 301.0.
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e18 else f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)


def _rows(sheet: CalamineSheet, extras: Extras) -> Iterator[tuple[list[str], list[Any]]]:
    margin = [""] * sheet.start[1] if sheet.start else []  # empty rows above are given
    values = sheet.iter_rows() if sheet.start else ()
    # A formula that was never calculated has no value, and may lie below all that have.
    height = max(extras, default=-1) + 1
    for number, (row, _) in enumerate(zip_longest(values, range(height))):
        cells = margin + [_text(value) for value in row or ()]
        links = []
        for place, extra in extras.get(number, {}).items():
            cells += [""] * (place + 1 - len(cells))
            if extra.is_content and not cells[place]:
                cells[place] = extra.text
            elif cells[place] and not extra.text.startswith("#"):
                links.append((place, extra.text))
        while len(cells) > 1 and not cells[-1]:
            cells.pop()
        yield cells or [""], links


def main(descriptor: int, memory: int, sample_rows: int) -> None:
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    file = open(descriptor, "rb")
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
        rows = _rows(workbook.get_sheet_by_name(name), read_extras(file, name))
        for row in islice(rows, sample_rows if is_sample else None):
            print(json.dumps(row))
        print(flush=True)
        del rows  # before the next sheet is loaded


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
