"""The process that reads a workbook. workbooks.py says why it is a process, and how it is used.

calamine gives the cells. It leaves out the targets of links and errors such as `#N/A`, so those
extras are read from the XML of xlsx and ods.
"""

import json
import re
import resource
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time
from itertools import islice, product, zip_longest
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum


class Extra(NamedTuple):
    text: str  # It is an http(s) URL, or an error.
    is_content: bool  # False for a link, which may be left over in a cell that was cleared


Extras = dict[int, dict[int, Extra]]  # The keys are row and column, from 0.
_Found = Iterator[tuple[int, int, Extra]]

# One link covers at most this many cells, though a whole column was selected.
_MOST_REPEATS = 10_000
_FORMULA = re.compile(r'(?:\w+:)?=?\s*HYPERLINK\(\s*"((?:[^"]|"")*)"\s*[,;)]', re.IGNORECASE)
_KEPT = re.compile(r"https?://|#[A-Z/0]+[!?]?$", re.IGNORECASE)
_CELL = re.compile(r"([A-Z]{1,3})(\d+)")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_HREF = "{http://www.w3.org/1999/xlink}href"


def read_extras(file: IO[bytes], sheet: str) -> Extras:
    extras: Extras = defaultdict(dict)
    if is_zipfile(file):
        archive = ZipFile(file)
        for part, read in (("xl/workbook.xml", _of_xlsx), ("content.xml", _of_ods)):
            for row, column, extra in read(archive, sheet) if part in archive.namelist() else ():
                if _KEPT.match(extra.text):
                    extras[row][column] = extra
    return extras


def _mentions(archive: ZipFile, part: str, *marks: bytes) -> bool:
    """Returns True if the part has one of the marks. Most have none, and need no parsing."""
    with archive.open(part) as stream:
        text = b""
        while chunk := stream.read(1 << 20):
            text = text[-20:] + chunk
            if any(mark in text for mark in marks):
                return True
    return False


def _formula_target(formula: str | None) -> str:
    found = _FORMULA.match(formula or "")
    return found[1].replace('""', '"') if found else ""


def _relations(archive: ZipFile, part: str) -> dict[str | None, str]:
    folder, _, name = part.rpartition("/")
    path = f"{folder}/_rels/{name}.rels"
    found = fromstring(archive.read(path)) if path in archive.namelist() else ()
    return {relation.get("Id"): relation.get("Target", "") for relation in found}


def _relation_id(element: Element) -> str | None:
    return next((value for key, value in element.items() if key.endswith("}id")), None)


def _positions(reference: str) -> list[tuple[int, int]]:
    """Returns the row and column of each cell in `B2` or `B2:C9`."""
    corners = []
    for letters, digits in _CELL.findall(reference):
        column = sum((ord(c) - ord("A") + 1) * 26**n for n, c in enumerate(reversed(letters)))
        corners.append((int(digits) - 1, column - 1))
    if len(corners) != 2:
        return corners
    rows, columns = (range(low, high + 1) for low, high in zip(*corners, strict=True))
    return list(product(rows, columns)) if len(rows) * len(columns) <= _MOST_REPEATS else []


def _of_xlsx(archive: ZipFile, sheet: str) -> _Found:
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    ids = {element.get("name"): _relation_id(element) for element in sheets}
    path = _relations(archive, "xl/workbook.xml").get(ids.get(sheet), "")
    part = path[1:] if path.startswith("/") else f"xl/{path}"
    if part not in archive.namelist():
        return
    if not _mentions(archive, part, b"hyperlink", b"HYPERLINK", b't="e"'):
        return
    targets = _relations(archive, part)
    for _, element in iterparse(archive.open(part)):
        tag = element.tag
        if tag.endswith("}row"):
            for cell in element:
                if cell.get("t") == "e":
                    extra = cell.findtext("{*}v", "")
                else:
                    is_formula = len(cell) and cell[0].tag.endswith("}f")
                    extra = _formula_target(cell[0].text) if is_formula else ""
                if extra:
                    for position in _positions(cell.get("r", "")):
                        yield *position, Extra(extra, is_content=True)
            element.clear()
        elif tag.endswith("}hyperlink") and (target := targets.get(_relation_id(element))):
            if fragment := element.get("location"):
                target += f"#{fragment}"
            for position in _positions(element.get("ref", "")):
                yield *position, Extra(target, is_content=False)


def _of_ods(archive: ZipFile, sheet: str) -> _Found:
    if not _mentions(archive, "content.xml", b"xlink:href", b"HYPERLINK"):
        return
    row, is_wanted = 0, False
    for event, element in iterparse(archive.open("content.xml"), ("start", "end")):
        if element.tag == f"{_TABLE}table":
            if is_wanted:
                return
            is_wanted = event == "start" and element.get(f"{_TABLE}name") == sheet
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            if is_wanted:
                height = int(element.get(f"{_TABLE}number-rows-repeated", 1))
                for column, target in _ods_links(element):
                    rows = range(row, row + min(height, _MOST_REPEATS))
                    yield from ((number, column, Extra(target, True)) for number in rows)
                row += height
            element.clear()


def _ods_links(row: Element) -> Iterator[tuple[int, str]]:
    column = 0
    for cell in row:
        width = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        links = (link.get(_HREF) for link in cell.iter() if link.tag.endswith("}a"))
        if target := next(links, None) or _formula_target(cell.get(f"{_TABLE}formula")):
            yield from ((column + n, target) for n in range(min(width, _MOST_REPEATS)))
        column += width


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
    margin = [""] * sheet.start[1] if sheet.start else []  # Empty rows above are given.
    values = sheet.iter_rows() if sheet.start else ()
    # A formula that was never calculated has no value, and may lie below all that have.
    height = max(extras, default=-1) + 1
    for number, (row, _) in enumerate(zip_longest(values, range(height))):
        cells = margin + [_text(value) for value in row or ()]
        links = []
        for position, extra in extras.get(number, {}).items():
            cells += [""] * (position + 1 - len(cells))
            if extra.is_content and not cells[position]:
                cells[position] = extra.text
            elif cells[position] and not extra.text.startswith("#"):
                links.append((position, extra.text))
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
        del rows  # This frees them before the next sheet is loaded.


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
