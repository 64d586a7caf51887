"""JSON and JSON Lines."""

import json

import pytest

from tests.inputs.support import A, B, C

RECORDS = [{"url": A}, {"url": B}]
MANY = [f"{A}/{number}" for number in range(5000)]
DOCUMENTS = {
    "strings": [A, B],
    "records": [{"id": 1, "Link": A}, {"id": 2, "Link": B}],
    "strings and records": [A, {"url": B}],
    "rows": [["n", "url"], [1, A], [2, B]],
    "wrapped": {"count": 2, "next": C, "tags": ["x"], "results": RECORDS},
    "wrapped deeply": {"data": {"urls": [A, B]}},
    "har": {"log": {"entries": [{"request": {"url": url}} for url in (A, B)]}},
    "by name": {"home": A, "shop": B},
    "by url": {A: 200, B: 404},
    "records by name": {"x": RECORDS[0], "y": RECORDS[1]},
    "chrome": {"roots": {"bar": {"children": [{"url": A}, {"children": [{"url": B}]}]}}},
    "firefox": {"guid": "root", "children": [{"uri": A, "iconuri": C}, {"uri": B}]},
}
TEXTS = {
    "lines": f'{{"url": "{A}"}}\n\n{{"url": "{B}"}},\n',
    "lines of rows": f'["{A}", 1]\n["{B}", 2]\n',
    "jq": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "two arrays": f'[\n{{"url": "{A}"}}\n][\n{{"url": "{B}"}}\n]',
    "trailing comma": f'["{A}", "{B}",]',
    "not a number": f'[{{"url": "{A}", "n": NaN}}, {{"url": "{B}", "n": -Infinity}}]',
    "a field with several": json.dumps([{"name": "x", "pages": [A, B]}]),
    "several with no telling key": json.dumps([{"images": [{"w": 1, "src": A}, {"src": B}]}]),
    "several beside a bare name": json.dumps([{"name": "Univ.Lyon", "web_pages": [A, B]}]),
    "several beside a picture": json.dumps([{"logo": C, "urls": [A, B]}]),
    "one beside several": json.dumps([{"product": url, "links": [C]} for url in (A, B)]),
    "a field with several objects": json.dumps({"id": 1, "all": [{"to": [{"href": A}, B]}]}),
    "last commas in lines": f'{{"url": "{A}",}}\n{{"url": "{B}",}}',
    "markdown in a string": json.dumps([{"url": A, "note": f"[x]({C})"}, {"url": B}]),
    "comment": f'// exported today\n["{A}", "{B}"]',
    "fence": f'```json\n["{A}", "{B}"]\n```\n',
    "escapes": json.dumps([A, B]).replace("/", "\\/"),
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("form", DOCUMENTS)
def test_the_list_in_a_document_is_found(read, form, indent):
    assert read(json.dumps(DOCUMENTS[form], indent=indent)).texts == [A, B]


@pytest.mark.parametrize("form", TEXTS)
def test_json_is_read_as_it_gets_saved(read, form):
    assert read(TEXTS[form]).texts == [A, B]


def test_other_values_pass_through_as_text(read):
    found = read(f'[{{"url": "{A}", "n": 1.50, "no": null, "tags": ["é", true]}}, {{"x": 1}}]')
    assert found.texts == [A, ""]
    assert found.cells[0] == {"n": "1.50", "no": "", "tags": '["é", true]', "x": ""}


def test_a_key_that_comes_late_becomes_a_column(read):
    found = read(json.dumps([{"url": A}] * 300 + [{"url": B, "late": "x"}]))
    assert found.cells[-1] == {"late": "x"}


def test_a_broken_line_spoils_itself_alone(read):
    found = read(f'{{"url": "{A}"}}\n{{"url": \n\n{{"url": "{B}"}}\n')
    assert (found.numbers, found.urls) == ([1, 2, 4], [A, "invalid_url", B])


@pytest.mark.parametrize("images", [[B, C], MANY], ids=["short", "long"])
def test_one_record_is_not_taken_for_the_list_in_it(read, refusal, images):
    record = json.dumps({"link": A, "images": images})
    assert read(record, "list.jsonl").texts == [A]
    assert '"link", "images"' in refusal(record, "list.json")
    assert read(record, "list.json", column="link").texts == [A]
    assert read(record, "list.json", column="images").texts == images


@pytest.mark.parametrize("old", [[A], MANY], ids=["short", "long"])
@pytest.mark.parametrize("new", [[B], MANY[::-1]], ids=["short", "long"])
def test_several_lists_need_a_choice(read, refusal, old, new):
    content = json.dumps({"old": old, "new": new}, indent=1)
    assert '"old", "new"' in refusal(content)
    assert read(content, column="old").texts == old
    assert read(content, column="new").texts == new


def test_the_list_in_an_object_may_be_of_any_length(read, monkeypatch):
    monkeypatch.setattr("crawlerproj.inputs.jsonvalues.MAX_RECORD", 100_000)
    content = json.dumps({"ids": list(range(100)), "pages": [{"url": url} for url in MANY]})
    assert read(content).texts == MANY
    assert read(content, column="url").texts == MANY


@pytest.mark.parametrize("value", [200, {"n": 1}, [A] * 3])
def test_an_object_keyed_by_url_may_be_of_any_length(read, monkeypatch, value):
    monkeypatch.setattr("crawlerproj.inputs.jsonvalues.MAX_RECORD", 100_000)
    monkeypatch.setattr("crawlerproj.inputs.jsonlists._LONG_OBJECT", 10_000)
    found = read(json.dumps(dict.fromkeys(MANY, value)))
    assert (found.texts, found.cells[-1]) == (MANY, {"value": json.dumps(value)})


def test_no_value_is_split_between_two_reads(read, monkeypatch):
    content = f'["{A}", 12345, -1.5e10, {{"url": "{B}", "ok": false}}, "\\u00e9"]'
    for size in range(1, 30):
        monkeypatch.setattr("crawlerproj.inputs.jsonvalues.CHUNK", size)
        assert read(content).texts == [A, "12345", "-15000000000", B, "é"]


def test_what_is_mended_between_strings_stays_within_them(read, monkeypatch):
    content = f'["{A}/NaN,]", "{B}/\\"```",\n]'
    for size in range(1, 30):
        monkeypatch.setattr("crawlerproj.inputs.jsonvalues.CHUNK", size)
        assert read(content).texts == [f"{A}/NaN,]", f'{B}/"```']


@pytest.mark.parametrize("column", [None, "pages"])
def test_each_url_of_a_field_gets_a_row_with_its_record(read, column):
    records = [{"n": 1, "pages": [A, B]}, {"n": 2, "pages": []}, {"n": 3, "pages": [C]}]
    found = read("\n".join(map(json.dumps, records)), column=column)
    assert (found.numbers, found.texts) == ([1, 1, 2, 3], [A, B, "", C])
    assert [cells["n"] for cells in found.cells] == ["1", "1", "2", "3"]


def test_a_huge_value_is_refused(refusal):
    assert "16 MiB" in refusal(f'["{A}", "{"x" * (17 << 20)}"]')


def test_endless_nesting_is_refused(refusal):
    assert "nested too deeply" in refusal("[" * 100_000)


def test_a_second_fenced_block_is_not_passed_over(refusal):
    assert "not valid JSON" in refusal(TEXTS["fence"].replace(", ", ",\n") * 2)


def test_a_document_cut_short_is_refused_with_its_line(refusal):
    assert "line 3" in refusal(f'[\n"{A}",\n"{B}')
