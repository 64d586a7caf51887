"""URLs among other words, and the links of HTML files."""

import base64
import quopri

import pytest

from tests.inputs.support import A, B, C

DOCUMENTS = {
    "guide.rst": f"Guide\n=====\n\nRead `the first <{A}>`_ today.\n\n.. _second: {B}\n",
    "refs.bib": f"@misc{{a,\n  url={{{A}}},\n}}\n@misc{{b,\n\tnote = {{\\url{{{B}}}}},\n}}\n",
    "refs.ris": f"TY  - ELEC\nUR  - {A}\nER  - \n\nTY  - ELEC\nTI  - Two\nUR  - {B}\nER  - \n",
    "paper.tex": f"\\section{{One}}\nSee \\href{{{A}}}{{this}},\\footnote{{\\url{{{B}}}}} too.\n",
    "guide.adoc": f"= Guide\n\nSee {A}[the first, and best] or link:{B}[].\n",
    "sites.yaml": f"sites:\n  - name: one\n    url: {A}\n  - name: two\n    also: ['{B}']\n",
    "links.toml": f'[site]\nhome = "{A}"\nothers = ["{B}"]\n',
    "note.eml": f"Hi,\n\nthe form is at {A}, and the rules\nare here:\n{B}\n\nThanks,\nAnn\n",
    "short.eml": f"From: ann@a.test\nSubject: Links\n\n{A}\n{B}\n",
    "letter.txt": f"Dear all,\n\nplease read these two pages by Friday:\n{A}\n{B}\n"
    "We will talk about both of them then.\nThanks,\nAnn",
    "index.cdxj": "".join(f'test,a)/1 2024 {{"url": "{u}", "status": "200"}}\n' for u in (A, B)),
    "notes.org": f"* Links\n[[{A}][One]]\n[[{B}]]\n",
    "described.txt": f"{A} - the shop\n{B} (our blog, since May)\n",
    "one line.txt": f"{A} {B}",
    "saved.html": f'<!DOCTYPE html><h1>Unread</h1><ul><li><a href="{A}">A</a><li><a href={B}>B',
}


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("name", DOCUMENTS)
def test_any_text_gives_its_urls_with_their_lines(read, name, is_named):
    text = DOCUMENTS[name]
    found = read(text, name if is_named else "list.txt")
    assert found.texts == [A, B]
    assert found.numbers == [text[: text.index(url)].count("\n") + 1 for url in (A, B)]
    assert "-a format=" in found.remarks


@pytest.mark.parametrize("format", ["prose", "markdown"])
@pytest.mark.parametrize(
    ("written", "urls"),
    [
        (f"({A}). {B}! '{C}'?", [A, B, C]),
        (f"{A}_(x). ({B}_(y))", [f"{A}_(x)", f"{B}_(y)"]),
        (f"请看{A}。然后（{B}）、「{C}」", [A, B, C]),
        (
            "打开https://a.test获取 https://例え.jp/日本語。",
            ["https://a.test", "https://例え.jp/日本語"],
        ),
        (f"“{A}” «{B}» {C}…", [A, B, C]),
        (f"*{A}* _{B}_ {C}?v=a_", [A, B, f"{C}?v=a_"]),
        (f"<{A}/Inc.> {B}/Inc.", [f"{A}/Inc.", f"{B}/Inc"]),
        (f"{A}?a[b]=1&c[]=2,3 {B}?f=x|y", [f"{A}?a[b]=1&c[]=2,3", f"{B}?f=x|y"]),
        (f"|{A}|{B},{C}", [A, B, C]),
        (f"{A}/web/2020/{B}?to={C}", [f"{A}/web/2020/{B}?to={C}"]),
        (rf"{A}/a\_b{{\_}}c?x=1\&y=2&amp;z=3\n", [f"{A}/a_b_c?x=1&y=2&z=3"]),
        (
            "http://[::1]:81/x, http://my_shop.a.test/.",
            ["http://[::1]:81/x", "http://my_shop.a.test/"],
        ),
        (f"{A}/{'x' * 20_000}", [f"{A}/{'x' * 20_000}"]),
        ("http:// or https://... or git+https://a.test/x or a.test", []),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_url_ends_before_the_punctuation_around_it(read, format, written, urls):
    assert read(f"See {written}\n", format=format).texts == urls


def test_a_url_with_a_placeholder_is_not_requested(read):
    found = read(f"a: {A}/{{id}}\nb: https://${{HOST}}/x\nc: {A}/{{{{ n }}}}\nd: {B}\n", "a.yml")
    assert found.urls == ["excluded"] * 3 + [B]


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [("quoted-printable", quopri.encodestring), ("base64", base64.encodebytes)],
)
def test_a_mail_is_decoded(read, encoding, encode):
    url = f"{A}?token={'x' * 100}&é=1"
    body = encode(f"Hello\n{url}\n-- \n{B}".encode()).decode()
    part = f"Content-Type: text/plain\nContent-Transfer-Encoding: {encoding}\n\n{body}\n"
    mail = f"From: ann@a.test\n\n--b1\n{part}--b1\nContent-Type: text/plain\n\n{C}?a=3D\n--b1--\n"
    assert read(mail, "note.eml").texts == [url, B, f"{C}?a=3D"]


@pytest.mark.parametrize(
    "lines",
    [
        [A, f"see {B} too", C],
        [A, "this line is not a URL at all", "nor is this one, as anyone can see"],
        ["N/A", "no url", "12345", "?", A],
        ["http://a.test:99999/", "https://my shop.test/", "https:// a.test"],
        [f"{A}\tthe shop", "ftp://a.test/", f"see {B} too", C],
        ["a.test", "b.test", f"moved to {C}"],
    ],
)
def test_a_list_with_junk_gives_each_line_its_row(read, lines):
    assert read("\n".join(lines)).texts == lines


def test_the_user_overrules_the_choice_of_prose(read):
    assert read(f"See {A}.\n", format="text").urls == ["invalid_url"]
    assert read(f"{A}\nN/A\n{B}\n", format="prose").texts == [A, B]


def test_the_first_url_of_a_long_text_may_come_far_down(read):
    assert read("The rain fell all night, and then all day.\n" * 7000 + f"See {A}.").texts == [A]


PAGE = f"""<!doctype html><link rel=stylesheet href=s.css><script>"<a href={C}>"</script>
<a href="{A}?a=1&amp;b=2&copy=3">A</a> <a href=#top>top</a> <a href="mailto:ann@a.test">Ann</a>
<template><a href={C}></a></template><a
  href=next.html>next</a> <a href="htps://a.test/">typo</a>
"""


def test_a_page_gives_the_links_that_a_crawl_would_find(read):
    found = read(PAGE, "page.html", base=f"{B}/", assets=True)
    assert found.urls == [f"{B}/s.css", f"{A}?a=1&b=2&copy=3", f"{B}/next.html", "invalid_url"]
    assert found.numbers == [1, 2, 3, 4]
    assert "Relative links passed over" in read(PAGE, "page.html").remarks
    assert read(f"<html><base href={C}/><a href=x>", "page.html").texts == [f"{C}/x"]


def test_a_long_page_is_read_in_parts_to_the_same_result(read, monkeypatch):
    whole = read(PAGE, "page.html", base=B).entries
    for size in range(1, 9):
        monkeypatch.setattr("crawlerproj.inputs.documents._TAGS_AT_ONCE", size)
        monkeypatch.setattr("crawlerproj.inputs.documents.CHUNK", size)
        assert read(PAGE, "page.html", base=B).entries == whole


def test_a_stray_tag_in_a_bookmarks_title_hides_no_other(read):
    bookmarks = f'<DL><DT><A HREF="{A}">The <title> tag</A>\n<DT><A HREF="{B}">B</A>'
    assert read(bookmarks).texts == [A, B]
