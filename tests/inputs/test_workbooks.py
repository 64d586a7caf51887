"""xlsx and ods."""

import io
from datetime import datetime

import openpyxl
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from odf.text import A as Anchor
from odf.text import P

from tests.inputs.support import A, B, C, xlsx, zipped


def test_cells_read_as_the_spreadsheet_shows_them(read):
    rows = [
        [],
        [None, "Report"],
        [None, "URL", "n", "id", "on", "when"],
        [None, A, 301.0, 1234567890123456, True, datetime(2024, 3, 1)],
        [],
        [None, "#N/A"],
        [None, B, 0.1 + 0.2],
    ]
    found = read(xlsx(Pages=rows), "named-wrongly.csv")
    assert (found.numbers, found.texts) == ([4, 6, 7], [A, "#N/A", B])
    assert found.entries[0].cells == ["", "301", "1234567890123456", "TRUE", "2024-03-01"]
    assert found.cells[2]["n"] == "0.3"


def test_a_label_stands_for_its_link_and_a_url_for_itself(read):
    labels = ["Click here", "b.test", "https://c.test/…", f"{A}/edited", "a.test", None]
    rows = [["Name", "URL"], *(["x", label] for label in labels), ["y", f'=HYPERLINK("{B}","B")']]
    links = {"B2": A, "B3": B, "B4": C, "B5": A, "B6": "http://a.test/", "B7": C, "A2": C}
    found = read(xlsx(links, Pages=rows))
    assert found.texts == [A, B, C, f"{A}/edited", "a.test", "", B]
    assert found.cells[0] == {"Name": "x"}


def test_ods_links_are_found_past_repeated_rows_and_cells(read):
    document, sheet = OpenDocumentSpreadsheet(), Table(name="Pages")
    gap = TableRow(numberrowsrepeated=3)
    gap.addElement(TableCell())
    sheet.addElement(gap)
    for paragraph in (P(text="Link"), P(text=A), label := P()):
        row, cell = TableRow(), TableCell(valuetype="string")
        row.addElement(TableCell(numbercolumnsrepeated=2))
        cell.addElement(paragraph)
        row.addElement(cell)
        sheet.addElement(row)
    label.addElement(Anchor(href=B, text="Shop"))
    document.spreadsheet.addElement(sheet)
    document.write(file := io.BytesIO())
    found = read(file.getvalue())
    assert (found.numbers, found.texts) == ([5, 6], [A, B])


def test_the_one_visible_sheet_with_urls_is_taken(read):
    sheets = {"Notes": [["Read me"]], "Old": [[C]], "Blank": [["URL"]], "Pages": [["URL"], [A]]}
    assert read(xlsx(hidden=["Old"], **sheets)).texts == [A]


def test_several_sheets_need_a_choice(read, refusal):
    content = xlsx(Staging=[[A]], Live=[[B]])
    assert '"Staging", "Live". Choose one with -a sheet=' in refusal(content)
    assert read(content, sheet="live").texts == read(content, sheet="2").texts == [B]
    assert "Staging, Live" in refusal(content, sheet="Lvie")


def test_only_a_workbook_has_sheets(refusal):
    assert "not a workbook" in refusal(A, sheet="1")


def test_a_damaged_workbook_is_refused(refusal):
    assert "cannot be read as a workbook" in refusal(zipped({"xl/workbook.xml": "<"}))


def test_a_sheet_too_large_for_memory_is_refused(refusal):
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1048576"] = A, "stray"
    workbook.save(file := io.BytesIO())
    assert "save the sheet as CSV" in refusal(file.getvalue())


def test_a_file_over_the_size_limit_is_refused(refusal, monkeypatch):
    monkeypatch.setattr("crawlerproj.inputs.opening.MAX_WORKBOOK", 1000)
    assert "limit for workbooks" in refusal(xlsx(Pages=[[A]]))
