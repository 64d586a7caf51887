"""The columns of [extract]. None of this needs a browser."""

import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crawlerproj.config.extract import parse_extract
from crawlerproj.model.exits import UsageError
from tests.pages.support import content
from tests.support.web import page

SHOP = '<h1>\n Kettle </h1><li>S</li><li> </li><li>=M</li><a href="/cart">Buy</a>'
JSON = '{"name": "Kettle", "stock": 0, "sizes": [{"cm": 20}, {"cm": 25.5}], "maker": {"id": 7}}'


def value(query, body, kind="text/html"):
    return content(body, kind, extract=parse_extract({"column": query}, "")).columns["column"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("h1::text", "Kettle"),
        ("a::attr(href)", "/cart"),
        ("a", '<a href="/cart">Buy</a>'),
        ("h2::text", None),
        ({"css": "li::text"}, "S"),
        ({"css": "li::text", "all": True}, ["S", "=M"]),
        ({"css": "h2", "all": True}, []),
        ({"xpath": "//a[contains(., '(]') or (@href and not(@rel))]/text()"}, "Buy"),
        ({"xpath": "(//li)[last() - (1 + 1)]/self::node()/text()"}, "S"),
        ({"xpath": "//li[re:test(., '^=')]/text()"}, "=M"),
        ({"xpath": "count(//li)"}, 3),
        ({"xpath": "boolean(//h2)"}, False),
        ({"xpath": "number(//h1)"}, None),
        ({"jmespath": "name"}, None),
    ],
)
def test_values_from_html(query, expected):
    found = value(query, SHOP)
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"jmespath": "name"}, "Kettle"),
        ({"jmespath": "stock"}, 0),
        ({"jmespath": "maker"}, {"id": 7}),
        ({"jmespath": "sizes[].cm"}, 20),
        ({"jmespath": "sizes[].cm", "all": True}, [20, 25.5]),
        ({"jmespath": "not_null(colour, maker.id, name)", "all": True}, [7]),
        ({"jmespath": "length(stock)"}, None),
        ("h1::text", None),
    ],
)
def test_values_from_json(query, expected):
    assert value(query, JSON, "application/json") == expected


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("int", [7, 7.0, " -007 ", "1e3", str(2**63 - 1)], [7, 7, -7, 1000, 2**63 - 1]),
        ("int", [1.5, "1,234", "1_0", "12 kg", True, 2**63, "1e999", "", [1]], None),
        ("float", [2, "2.50", ".5", "-1e-2"], [2.0, 2.5, 0.5, -0.01]),
        ("float", ["2,5", "$2", "nan", "1e999", 10**400, False, {}], None),
        ("bool", [True, 0, "False", "yes"], [True, False, False, True]),
        ("bool", [2, "in stock", []], None),
        ("text", ["007", 7, True, {"a": "é"}], ["007", "7", "true", '{"a": "é"}']),
    ],
)
def test_a_value_takes_the_declared_type_or_is_null_with_a_reason(kind, given, expected):
    table = {"n": {"jmespath": "@", "all": True, "type": kind}}
    found = content(json.dumps(given), "application/json", extract=parse_extract(table, ""))
    assert repr(found.columns["n"]) == repr(expected or [None] * len(given))
    assert (f"of n does not fit the type {kind}" in str(found.misfits)) == (expected is None)


def test_json_is_kept_whole_and_is_read_from_markup():
    assert value({"jmespath": "sizes[].cm", "type": "json"}, JSON, "text/plain") == [20, 25.5]
    script = {"css": "script::text", "type": "json"}
    assert value(script, f"<p><script>{JSON}</script>")["maker"] == {"id": 7}
    assert value(script, "<p><script>go()</script>") is None


async def test_typed_columns_are_the_same_in_every_nights_file(serve, crawl, job, tmp_path):
    answers = ['{"v": 2}', '{"v": 2.5}', '{"v": [{"a": 1}]}', '{"v": "12"}']
    web = serve(lambda seen: page(answers[seen.attempt - 1]))
    kinds = ("text", "int", "float", "bool", "json")
    columns = job(
        *(f'as_{kind} = {{ jmespath = "v", type = "{kind}" }}' for kind in kinds),
        'ints = { jmespath = "v", type = "int", all = true }',
        'sizes = { css = "li::text", all = true }',
        'count = { xpath = "count(//li)" }',
        'half = { xpath = "count(//li) div 2" }',
        'has = { xpath = "boolean(//li)" }',
    )
    (folder := tmp_path / "nights").mkdir()
    for night, url in enumerate(["no url", *[web.url()] * 3]):
        await crawl([url], job=columns, out=None, FEEDS={str(folder / f"{night}.parquet"): {}})
    first, *others = (pq.read_schema(path) for path in folder.iterdir())
    assert all(first.equals(other, check_metadata=True) for other in others)
    text, whole, real, flag = pa.string(), pa.int64(), pa.float64(), pa.bool_()
    lists = pa.list_(whole), pa.list_(text)
    assert first.types[-10:] == [text, whole, real, flag, text, *lists, whole, real, flag]
    table = pq.read_table(folder).to_pydict()
    assert (table["as_int"], table["as_float"]) == ([None, 2, None, None], [None, 2.0, 2.5, None])
    assert table["as_json"] == [None, "2", "2.5", '[{"a": 1}]']
    assert table["outcome"][2] == "ok" and "2.5 of as_int does not fit" in table["detail"][2]
    run = await crawl([web.url()], job=columns, out="out.xlsx")
    cells = dict(zip(*openpyxl.load_workbook(run.out).active.values, strict=True))
    assert (cells["as_text"], cells["as_int"], cells["as_json"]) == ("12", 12, '"12"')


@pytest.mark.parametrize("kind", ["application/ld+json", "text/plain", "text/html"])
def test_json_is_read_whatever_its_label(kind):
    assert value({"jmespath": "name"}, JSON, kind) == "Kettle"


def test_json_that_no_feed_could_hold_is_mended():
    body = r'{"a": [NaN, 1e999, "x\ud800"]}'
    assert value({"jmespath": "a", "all": True}, body, "application/json") == [
        None,
        None,
        "x\ufffd",
    ]


def test_xml_is_read_without_its_namespaces():
    feed = (
        '<?xml version="1.0" encoding="iso-8859-1"?><feed xmlns="urn:a"><title>Café</title></feed>'
    )
    assert value({"xpath": "//title/text()"}, feed.encode("latin-1"), "text/xml") == "Café"


def test_a_page_is_read_in_its_charset():
    assert (
        value("h1::text", "<h1>Чайник</h1>".encode("koi8-r"), "text/html;charset=koi8-r")
        == "Чайник"
    )


@pytest.mark.parametrize("body", [b"", b"\0\xff", b"42", b"[" * 5000, b'{"h1": '])
@pytest.mark.parametrize("kind", ["text/html", "text/xml", "application/json", "image/png"])
def test_a_broken_body_gives_empty_values(body, kind):
    queries = "h1::text", {"xpath": "//h1"}, {"jmespath": "h1"}
    assert [value(query, body, kind) for query in queries] == [None, None, None]


@pytest.mark.parametrize(
    "query",
    [
        "",
        "h1[",
        "h1::txt",
        {"xpath": "//h1["},
        {"xpath": "//h1[@id and lower-case(.)]"},
        {"xpath": "//h1[contains(@id)]"},
        {"xpath": "//h1[@id = $name]"},
        {"xpath": "//h1[svg:path]"},
        {"xpath": "//h1[re:test(., '(')]"},
        {"jmespath": "a.["},
        {"jmespath": "a[?lenght(@)]"},
        {"jmespath": "a[].join(@)"},
        {"css": "h1", "xpath": "//h1"},
        {"css": "h1", "all": "yes"},
        {"cs": "h1"},
        {"css": "h1", "type": "number"},
        7,
    ],
)
def test_a_bad_selector_is_refused(query):
    with pytest.raises(UsageError, match=r"\[extract\] price"):
        parse_extract({"price": query}, "")


@pytest.mark.parametrize("name", ["title", ""])
def test_a_column_needs_a_name_of_its_own(name):
    with pytest.raises(UsageError):
        parse_extract({name: "h1"}, "")


def test_a_bad_selector_is_exit_2_before_any_request(serve, forked, job):
    web = serve()
    run = forked([web.url()], job=job('price = "p["'))
    assert (run.code, web.log) == (2, [])
    assert "[extract] price" in run.stderr


@pytest.mark.parametrize(
    ("out", "expected"),
    [
        ("out.json", [("Kettle", ["S", "=M"], None), (None, [], {"id": 7}), (None, [], None)]),
        ("out.csv", [("Kettle", "S,=M", ""), ("", "", '{"id": 7}'), ("", "", "")]),
    ],
)
async def test_every_row_has_every_column(serve, crawl, job, out, expected):
    pages = {
        "/shop": page(SHOP),
        "/api": page(JSON, headers={"Content-Type": "application/json"}),
        "/text": page(SHOP, headers={"Content-Type": "text/plain"}),
    }
    columns = job(
        'name = "h1::text"',
        'sizes = { css = "li::text", all = true }',
        'maker = { jmespath = "maker" }',
    )
    run = await crawl([*map(serve(pages).url, pages), "no url"], job=columns, out=out)
    assert run.column("name", "sizes", "maker")[:3] == expected
    assert all(list(row)[-3:] == ["name", "sizes", "maker"] for row in run.rows)


async def test_no_dom_is_built_without_extract(serve, crawl, monkeypatch):
    monkeypatch.setattr("crawlerproj.pages.document.Document._tree", None)
    run = await crawl([serve().url()], follow="site", fields="description")
    assert run.column("outcome", "title") == [("ok", "Page")]
