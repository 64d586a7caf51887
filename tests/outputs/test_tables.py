"""Workbooks and Parquet: typed, whole, and never lost to an odd value."""

import io
import json
import os
from dataclasses import dataclass
from datetime import UTC, date, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from crawlerproj.columns import COLUMNS, FIELDS
from crawlerproj.outputs import parquet, tables, workbook
from crawlerproj.outputs.atomic import scratch_folder
from crawlerproj.outputs.exporters import ParquetExporter, WorkbookExporter
from tests.support.web import page, redirect

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


def export(kind, rows, **options):
    file = io.BytesIO()
    exporter = kind(file, **options)
    exporter.start_exporting()
    for row in rows:
        exporter.export_item(row)
    exporter.finish_exporting()
    return io.BytesIO(file.getvalue())


def as_table(rows, **options):
    return pq.read_table(export(ParquetExporter, rows, **options))


def as_book(rows, **options):
    return openpyxl.load_workbook(export(WorkbookExporter, rows, **options))


async def test_a_workbook_is_ready_to_filter_and_reads_back_as_a_list(serve, crawl):
    web = serve(lambda seen: redirect("/") if seen.path == "/old" else page("<title>=1+1</title>"))
    urls = [web.url("/old"), "=SUM(A1)"]
    run = await crawl(urls, out="out.xlsx")
    sheet = openpyxl.load_workbook(run.out).active
    cells = {title.value: cell for title, cell in zip(sheet[1], sheet[2], strict=True)}
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:P3")
    assert (cells["title"].value, cells["title"].data_type) == ("=1+1", "s")
    assert (cells["status"].value, cells["truncated"].value) == (200, False)
    assert abs(cells["checked_at"].value.replace(tzinfo=UTC) - datetime.now(UTC)).seconds < 60
    assert cells["redirect_chain"].value.startswith("30")
    assert sheet.column_dimensions["B"].width > len(urls[0]) > sheet.column_dimensions["A"].width
    assert (await crawl(run.out, DRY_RUN=1)).column("url") == urls


@pytest.mark.parametrize("count, lengths", [(0, [0]), (4, [2, 2]), (5, [2, 2, 1])])
def test_rows_past_the_limit_go_on_further_sheets(monkeypatch, count, lengths):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 2)
    book = as_book([{"n": n} for n in range(count)], fields_to_export=["n"])
    sheets = [[value for (value,) in sheet.values] for sheet in book]
    assert [(sheet[0], len(sheet) - 1) for sheet in sheets] == [("n", n) for n in lengths]
    assert [n for sheet in sheets for n in sheet[1:]] == list(range(count))
    assert all(sheet.freeze_panes and sheet.auto_filter.ref for sheet in book)


def test_a_workbook_makes_numbers_only_of_what_stays_the_same():
    rows = [
        {"visits": "120", "zip": "10115", "title": "404", "id": 2**60, "rich": "<r>a</r>"},
        {"visits": "-0.5", "zip": "01067", "title": "7", "id": 7, "rich": "{=A1}"},
    ]
    assert list(as_book(rows).active.values)[1:] == [
        (120, "10115", "404", str(2**60), "<r>a</r>"),
        (-0.5, "01067", "7", 7, "{=A1}"),
    ]


def test_text_comes_back_from_a_workbook_as_it_was():
    texts = [" a\r\nb\t", "</t>&amp;", "_x0041_", "_x0041_x0042_", "\x00\x1b\uffff", "_x0041\x01"]
    book = CalamineWorkbook.from_filelike(export(WorkbookExporter, [{"a": t} for t in texts]))
    assert [text for (text,) in book.get_sheet_by_index(0).to_python()[1:]] == texts


def test_a_cell_that_excel_cannot_hold_is_cut_with_a_warning(caplog):
    _, (cut, whole) = as_book([{"a": "😀" * 20_000, "b": "x" * 32_767}]).active.values
    assert (cut, whole) == ("😀" * 16_383 + "…", "x" * 32_767)
    assert "32,767 characters: 1." in caplog.text


def test_a_scratch_folder_that_a_kill_left_is_swept_and_a_live_one_is_not(tmp_path):
    (tmp_path / ".old.crawlerproj-tmp" / "sheet").mkdir(parents=True)
    with scratch_folder(str(tmp_path)) as first, scratch_folder(str(tmp_path)) as second:
        assert set(tmp_path.iterdir()) == {first, second}
    assert not os.listdir(tmp_path)


async def test_our_columns_have_the_same_types_with_values_and_without(serve, crawl, tmp_path):
    web = serve(lambda seen: redirect("/") if seen.path == "/old" else page("<title>7</title>"))
    options = {"fields": ",".join(FIELDS), "follow": "site", "JOBDIR": tmp_path / "job"}
    run = await crawl([web.url("/old"), "junk"], out="out.parquet", **options)
    table = pq.read_table(run.out)
    empty = as_table([], fields_to_export=list(COLUMNS))
    assert all(field.type == empty.schema.field(field.name).type for field in table.schema)
    first = table.to_pylist()[0]
    assert (first["status"], first["title"], first["noindex"]) == (200, "7", False)
    assert first["checked_at"].tzinfo and table["failing_since"][1].as_py().tzinfo
    assert list(first["redirect_chain"][0]) == ["status", "url"]


async def test_a_parquet_list_keeps_its_types(crawl, tmp_path):
    typed = {
        "id": [2**60, None],
        "score": [0.1, None],
        "is_new": [True, None],
        "day": [date(2026, 1, 2), None],
        "seen": [datetime(2026, 1, 2, 3, 4, 5, 6), None],
        "sent": [datetime(2026, 1, 2, tzinfo=UTC), None],
        "zip": ["007", "1"],
    }
    (folder := tmp_path / "parts").mkdir()
    first = {"url": ["https://a.test/"] * 2, "status": [1, 2], "sku": [1, 2], **typed}
    pq.write_table(pa.table(first), folder / "1.parquet")
    (folder / "2.csv").write_text("url,sku\nhttps://a.test/,007\n")
    run = await crawl(folder, out="out.parquet", DRY_RUN=1)
    columns = pq.read_table(run.out).to_pydict()
    assert {name: columns[name] for name in typed} == {n: [*v, None] for n, v in typed.items()}
    assert (columns["input_status"], columns["sku"]) == ([1, 2, None], ["1", "2", "007"])


def test_pandas_is_told_that_integers_and_booleans_may_be_null():
    schema = as_table([{"status": None, "truncated": None, "title": "a"}]).schema
    told = {c["name"]: c["numpy_type"] for c in json.loads(schema.metadata[b"pandas"])["columns"]}
    assert told == {"status": "Int64", "truncated": "boolean"}


@pytest.mark.parametrize(
    "name, values, expected",
    [
        ("price", [1, None, 2.5], [1.0, None, 2.5]),
        ("price", [1, "n/a", True, {"a": "é"}], ["1", "n/a", "true", '{"a": "é"}']),
        ("id", [1, 2**64], ["1", str(2**64)]),
        ("id", [0.5, 2**60], ["0.5", str(2**60)]),
        ("tags", [[], None, [1, 2]], [[], None, [1, 2]]),
        ("tags", [[1], ["a", [2]]], [["1"], ["a", "[2]"]]),
        ("status", [200, "gone"], ["200", "gone"]),
        ("checked_at", ["2026-01-01T00:00:00Z", "today"], ["2026-01-01T00:00:00Z", "today"]),
        ("redirect_chain", [[], [{"url": "a"}]], [[], ['{"url": "a"}']]),
    ],
)
def test_a_parquet_column_takes_the_type_that_holds_every_value(
    monkeypatch, name, values, expected
):
    monkeypatch.setattr(tables, "_CHUNK_BYTES", 1)
    assert as_table([{name: value} for value in values])[name].to_pylist() == expected


@settings(max_examples=15)
@given(st.lists(VALUES, min_size=1, max_size=4))
def test_no_value_costs_a_feed(values):
    names = ("extracted", "status", "checked_at", "redirect_chain")
    rows = [{"line": 1, **dict.fromkeys(names, value)} for value in values]
    assert as_table(rows).num_rows == as_book(rows).active.max_row - 1 == len(values)


def test_parquet_is_written_in_row_groups(monkeypatch):
    monkeypatch.setattr(tables, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(parquet, "_GROUP_ROWS", 2)
    rows = [{"status": n} for n in range(5)]
    file = pq.ParquetFile(export(ParquetExporter, rows, fields_to_export={"status": "Code"}))
    assert (file.num_row_groups, file.schema_arrow) == (3, pa.schema({"Code": pa.int64()}))


def test_the_items_of_any_spider_can_be_exported():
    @dataclass
    class Order:
        day: date

    assert as_table([Order(date(2026, 1, 2)), {"total": 9}]).to_pylist() == [
        {"day": "2026-01-02", "total": None},
        {"day": None, "total": 9},
    ]
