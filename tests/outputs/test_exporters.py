"""Rows that are encoded a column at a time must give the bytes of csv.writer and of json."""

import io
from random import Random

import pytest

from crawlerproj.outputs.exporters import CsvExporter, JsonExporter, JsonLinesExporter, export_rows

NAMES = ["line", "url", "redirect_chain", '100% "odd", é']
TEXTS = [
    "",
    "a",
    "a,b",
    'say "x"',
    "a\nb",
    "a\rb",
    "=1+1",
    "-5",
    " @x",
    "é\0\u2028😀",
    "a;b\tc",
    "%s",
]
OTHERS = [
    None,
    0,
    1,
    -7,
    True,
    False,
    1.0,
    2.5e30,
    [],
    {},
    ["=a", 1],
    {"a": [1]},
    [{"status": 301}],
]


def batches():
    """Yields lists of rows whose columns mix few or many kinds of value."""
    chance = Random(1)
    for _ in range(400):
        pools = {
            name: chance.sample(
                chance.choice([TEXTS, OTHERS, TEXTS + OTHERS]), chance.randint(1, 3)
            )
            for name in NAMES
        }
        rows = [{name: chance.choice(pools[name]) for name in NAMES} for _ in range(6)]
        if chance.random() < 0.2:
            rows[2]["added"] = rows[4].pop("url")
        yield rows


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (CsvExporter, {"fields_to_export": NAMES}),
        (CsvExporter, {"fields_to_export": NAMES, "delimiter": "\t", "encoding": "utf-16"}),
        (CsvExporter, {"fields_to_export": NAMES, "quoting": 1}),
        (CsvExporter, {"fields_to_export": ["url"]}),
        (JsonLinesExporter, {}),
        (JsonLinesExporter, {"encoding": "utf-8", "fields_to_export": {"url": "U", "no": "N"}}),
        (JsonLinesExporter, {"sort_keys": True}),
        (JsonExporter, {}),
        (JsonExporter, {"encoding": "utf-8", "indent": 0}),
        (JsonExporter, {"indent": 2}),
    ],
)
def test_many_rows_at_once_give_the_bytes_of_one_at_a_time(kind, options):
    files = io.BytesIO(), io.BytesIO()
    at_once, singly = exporters = [kind(file, **options) for file in files]
    for exporter in exporters:
        exporter.start_exporting()
    for rows in batches():
        export_rows(at_once, rows)
        for row in rows:
            singly.export_item(row)
    for exporter in exporters:
        exporter.finish_exporting()
    assert files[0].getvalue().split(b"\n") == files[1].getvalue().split(b"\n")


def test_a_subclass_gets_every_row():
    class Counting(JsonLinesExporter):
        def export_item(self, item):
            seen.append(item)

    seen, rows = [], next(batches())
    export_rows(Counting(io.BytesIO()), rows)
    assert seen == rows
