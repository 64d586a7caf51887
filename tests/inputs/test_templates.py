"""URLs that a template makes from columns."""

import json

import pytest

from crawlerproj.config.arguments import combine
from crawlerproj.config.template import parse_template
from crawlerproj.model.exits import UsageError
from tests.inputs.support import A, B, xlsx
from tests.inputs.test_files import parquet

TEMPLATE = parse_template(A + "/{id}?q={Full name}")
ROWS = [["id", "Full name", "site"], ["007", "Ann & Co", B], ["#a/b", "Müller", B]]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
TABLES = {
    "csv": "\n".join(map(",".join, ROWS)),
    "titled": "Items, March\n\n" + "\n".join(map(";".join, ROWS)),
    "json": json.dumps(RECORDS),
    "wrapped": json.dumps({"tags": ["x"], "data": {"items": RECORDS}}),
    "jsonl": "\n".join(map(json.dumps, RECORDS)),
    "xlsx": xlsx(Notes=[["none"]], Items=ROWS),
    "parquet": parquet({title: [one[title] for one in RECORDS] for title in ROWS[0]}),
}


@pytest.mark.parametrize("form", TABLES)
def test_values_are_encoded_and_every_column_passes_through(read, form):
    found = read(TABLES[form], template=TEMPLATE)
    assert found.texts == [f"{A}/007?q=Ann%20%26%20Co", f"{A}/%23a%2Fb?q=M%C3%BCller"]
    assert found.cells == RECORDS


@pytest.mark.parametrize(
    ("content", "name"),
    [("ID\n1\n2\n", "id"), ("1\n2\n", "column_1"), ("[1, 2]", "column_1")],
)
def test_one_column_is_enough(read, content, name):
    template = parse_template(f"/{{{name}}}?{{{{}}}}")
    assert read(content, template=template, base=A).texts == [f"{A}?{{}}", f"{A[:-1]}2?{{}}"]


def test_a_value_that_is_empty_or_leaves_the_path_is_no_url(read):
    found = read("id,Full name\n ,x\n1\n..,x\n1,..\n", template=TEMPLATE)
    assert found.urls == ["invalid_url"] * 3 + [f"{A}/1?q=.."]


@pytest.mark.parametrize(
    "content", ["id,name\n1,x\n", "1\n2\n", '[{"id": 1}]', f"<a href={A}></a>"]
)
def test_a_name_that_is_no_column_is_refused(refusal, content):
    assert "no such column" in refusal(content, template=TEMPLATE)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"base": A + "/{id}"}, "use template"),
        ({"template": A}, "in braces"),
        ({"template": A + "/{id"}, "in braces"),
        ({"template": "items {id}"}, "in braces"),
        ({"template": A + "/{id}", "column": "id"}, "template and column"),
    ],
)
def test_arguments_that_could_not_be_acted_on_are_refused(given, said):
    with pytest.raises(UsageError, match=said):
        combine({"file": "ids.csv", **given}, {})
