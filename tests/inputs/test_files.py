"""Folders, globs, Parquet, and files that change while they are read."""

import gzip
import json
import os
from datetime import date
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest

from crawlerproj.config.arguments import Arguments
from crawlerproj.inputs.folders import check_not_input
from crawlerproj.inputs.opening import open_list
from crawlerproj.model.exits import UsageError
from tests.inputs.support import A, B, C, Reading

LONG = "".join(f"{A}/{number}\n" for number in range(30_000))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "lists [old]"
    (folder / "more").mkdir(parents=True)
    (folder / "b.csv").write_text(f"note,url,id\nx,{B},2\n")
    (folder / "a.csv").write_text(f"id,url\n1,{A}\n")
    (folder / "c.txt.gz").write_bytes(gzip.compress(C.encode()))
    (folder / "empty.csv").touch()
    for name in (".hidden.csv", "~$a.csv", "_SUCCESS", "more/d.csv"):
        (folder / name).write_text(f"url\n{C}/more\n")
    return folder


def test_a_folder_is_its_files_in_name_order(folder):
    found = Reading(folder)
    assert (found.texts, found.numbers) == ([A, B, C], [2, 2, 1])
    assert found.cells == [
        {"source_file": str(folder / "a.csv"), "id": "1"},
        {"source_file": str(folder / "b.csv"), "id": "2", "note": "x"},
        {"source_file": str(folder / "c.txt.gz")},
    ]
    assert "Folders passed over: 1" in found.remarks


def test_the_columns_of_later_files_are_known_before_the_first_row(folder):
    assert open_list(Arguments(file=str(folder))).columns == ["source_file", "id", "note"]


@pytest.mark.parametrize(
    ("pattern", "texts"),
    [("*.csv", [A, B]), ("[ac].*", [A, C]), ("**/*.csv", [A, B, f"{C}/more"])],
)
def test_a_glob_is_the_files_that_it_matches(folder, pattern, texts):
    assert Reading(folder / pattern, column="url" if "csv" in pattern else None).texts == texts


def test_a_glob_that_matches_nothing_is_refused(folder):
    with pytest.raises(UsageError, match="no files"):
        Reading(folder / "*.tsv")


def test_a_file_that_is_no_list_is_named(folder):
    (folder / "z.pdf").write_text("%PDF")
    with pytest.raises(UsageError, match=r"z\.pdf is not a list"):
        open_list(Arguments(file=str(folder)))


@pytest.mark.parametrize(
    ("file", "output", "said"),
    [
        ("a.csv", "more/../a.csv", "the list itself"),
        ("", "b.csv", "would be overwritten"),
        ("*.csv", "more/link.jsonl", "would be overwritten"),
        ("", "new.jsonl", "would be read"),
        ("**/*.csv", "more/new.csv", "would be read"),
        ("**", "new.csv", "would be read"),
    ],
)
def test_no_output_is_an_input(folder, file, output, said):
    (folder / "more/link.jsonl").symlink_to(folder / "a.csv")
    with pytest.raises(UsageError, match=said):
        check_not_input([folder / output], str(folder / file))
    check_not_input([folder / "new.jsonl", folder / "more/d.csv"], str(folder / "*.csv"))


CHANGES = {
    "cut": lambda path: os.truncate(path, len(LONG) - 100),
    "emptied": lambda path: os.truncate(path, 0),
    "rewritten": lambda path: path.write_text(LONG.replace("/1/15000", "/2/15000")),
    "rewritten longer": lambda path: path.write_text(f"{B}\n{LONG}"),
}


def begun(path):
    path.write_text(LONG)
    os.utime(path, (0, 0))
    return open_list(Arguments(file=str(path))).entries


@pytest.mark.parametrize("change", CHANGES)
def test_a_list_that_changes_while_it_is_read_is_an_error(tmp_path, change):
    entries = begun(path := tmp_path / "list.txt")
    CHANGES[change](path)
    with pytest.raises(UsageError, match="cut or rewritten"):
        list(entries)


def test_a_list_may_grow_or_be_replaced_by_renaming(tmp_path):
    entries = begun(path := tmp_path / "list.txt")
    with path.open("a") as file:
        file.write(B)
    (tmp_path / "new").write_text(C)
    (tmp_path / "new").replace(path)
    assert [entry.text for entry in entries] == [*LONG.split(), B]


def parquet(columns, **options):
    pyarrow.parquet.write_table(
        pyarrow.table(columns), sink := pyarrow.BufferOutputStream(), **options
    )
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_is_read_across_row_groups(read, pack):
    found = read(pack(parquet({"id": [1, None, 3], "Link": [A, None, B]}, row_group_size=2)))
    assert (found.numbers, found.texts) == ([1, 2, 3], [A, "", B])
    assert found.cells == [{"id": "1"}, {"id": ""}, {"id": "3"}]


def test_typed_values_pass_through_as_text(read):
    columns = {
        "url": [[A.encode(), B.encode()]],
        "day": [date(2024, 1, 2)],
        "at": pyarrow.array([1_000_000_001], pyarrow.timestamp("ns", "UTC")),
        "price": [Decimal("1.50")],
        "score": pyarrow.array([0.1], pyarrow.float32()),
        "gap": [float("nan")],
        "image": [b"\xff"],
        "more": [{"ok": True}],
    }
    found = read(parquet(columns))
    assert found.texts == [A, B]
    assert list(found.cells[1].values()) == [
        *("2024-01-02", "1970-01-01T00:00:01+00:00", "1.50", "0.1", "", "/w==", '{"ok": true}')
    ]


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_long_repeated_value_is_refused_before_it_fills_the_memory(refusal, is_nested):
    notes = pyarrow.DictionaryArray.from_arrays([0] * 1000, ["x" * 900_000])
    notes = pyarrow.StructArray.from_arrays([notes], ["text"]) if is_nested else notes
    content = parquet({"url": [A] * 1000, "note": notes}, store_schema=False, compression="zstd")
    assert "1,000 times its size" in refusal(content)
    assert pyarrow.default_memory_pool().max_memory() < 100 << 20


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(gzip.compress(b"\n" * (8 << 20))),
        json.dumps([{"note": "x" * 100_000, "urls": [A] * 5000}]),
    ],
    ids=["gzip", "json"],
)
def test_a_list_that_grows_a_thousandfold_is_refused(refusal, content):
    assert "1,000 times its size" in refusal(content)


def test_parquet_that_is_cut_short_is_refused(refusal):
    assert "cannot be read as Parquet" in refusal(parquet({"url": [A]})[:-10])


def test_parquet_without_its_extra_says_how_to_install_it(refusal, monkeypatch):
    monkeypatch.setattr("crawlerproj.config.extras.find_spec", lambda name: None)
    assert "pip install" in refusal(parquet({"url": [A]}))
