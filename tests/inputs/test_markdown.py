"""Markdown documents."""

import pytest

from tests.inputs.support import A, B, C, Reading

DOCUMENT = f"""<div align="center"><a href="{A}/1">Tools</a></div>

# Good things, and more [![CI]({C}/badge.svg)]({A}/2)

- [Top](#top), [mail](mailto:ann@a.test) and [the guide](docs/guide.md)
- [One]({A}/3_(x) "title") - see `{C}` or
  <{A}/4>, and ({A}/5?a=1&b=2).
- [{C}]({A}/6) and [seven][7] and <a href="{A}/8">{C}</a>

| Name | Where |
|---|---|
| x | [Nine é]({A}/é) |

```
curl {C}
```

[7]: {A}/7
"""


@pytest.mark.parametrize("name", ["readme.md", "readme.txt"])
def test_each_link_is_an_entry_on_its_line(read, name):
    found = read(DOCUMENT, name)
    tails = [text.removeprefix(f"{A}/") for text in found.texts]
    assert tails == ["1", "2", "3_(x)", "4", "5?a=1&b=2", "6", "8", "é", "7"]
    assert found.numbers == [1, 3, 6, 7, 7, 8, 8, 12, 18]
    assert "Relative links passed over" in found.remarks


def test_images_and_relative_links_are_read_when_asked_for(read):
    texts = read(DOCUMENT, "readme.md", assets=True, base=f"{B}/").texts
    assert (len(texts), texts[2:4]) == (11, [f"{C}/badge.svg", f"{B}/docs/guide.md"])


def test_relative_links_are_relative_to_their_file(tmp_path):
    (tmp_path / "a #1").mkdir()
    (tmp_path / "a #1/start.md").write_text(
        '[x](next.md) [y](../up.md) [z](/top)\n\n<img src="i.png">'
    )
    (tmp_path / "index.md").write_text("[x](next.md)")
    texts = Reading(tmp_path / "**/*.md", base=f"{A}/", assets=True).texts
    folder = f"{A}/a%20%231"
    assert texts == [
        f"{folder}/next.md",
        f"{A}/up.md",
        "https://a.test/top",
        f"{folder}/i.png",
        f"{A}/next.md",
    ]


@pytest.mark.parametrize(
    "odd", ["![" * 500_000, "|a" * 500 + "|\n" + "|-" * 500 + "|\n" + "a\n" * 1000], ids=["[", "|"]
)
def test_markdown_that_would_take_long_is_refused(read, refusal, odd):
    content = f"See {A}.\n\n{odd} {B}\n"
    assert "-a format=prose" in refusal(content, "odd.md")
    assert read(content, "odd.md", format="prose").texts == [A, B]


def test_a_long_document_is_read_in_parts_to_the_same_result(read, monkeypatch):
    whole = read(DOCUMENT, "readme.md").entries
    for lines in range(1, 19):
        monkeypatch.setattr("crawlerproj.inputs.documents._LINES_AT_ONCE", lines)
        assert read(DOCUMENT, "readme.md").entries == whole


def test_a_document_that_is_one_table_keeps_its_columns(read):
    found = read(f"# Sites\n\n| Name | URL |\n|---|---|\n| x | {A} |\n", "sites.md")
    assert (found.texts, found.cells[0]["Name"].strip()) == ([A], "x")


def test_links_in_a_tables_other_cells_are_not_passed_over_in_silence(read):
    table = f"| URL | Notes |\n|---|---|\n| {A} | See [this]({B}) |\n"
    assert "format=markdown" in read(table, "sites.md").remarks
    assert read(table, "sites.md", format="markdown").texts == [A, B]


def test_prose_under_a_heading_is_a_document_by_any_name(read):
    assert read(f"# Tools\n\nSee [one]({A}) and [two]({B}).\n").texts == [A, B]


def test_several_tables_are_a_document(read):
    tables = f"| n | URL |\n|---|---|\n| 1 | {A} |\n\n| At | n |\n|---|---|\n| {B} | 2 |\n"
    assert read(tables, "sites.md").texts == [A, B]


def test_a_document_that_is_a_plain_list_keeps_its_bare_hosts(read):
    assert read(f"# Sites\n- {A}\nb.test/2\n", "sites.md").urls == [A, B]


def test_a_description_does_not_become_part_of_a_url(read):
    assert read(f"- {A} - the shop\n- {B}: the blog\n", "sites.md").urls == [A, B]


def test_a_table_with_markdown_in_its_cells_is_a_table(read):
    assert read(f"# Notes\nurl,note\n{A},see [x]({C})\n{B},see [y]({C})\n").texts == [A, B]
