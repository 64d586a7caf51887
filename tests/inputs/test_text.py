"""Plain lines, their encodings, and files that are no list."""

import bz2
import gzip
import io
import tarfile
import tracemalloc

import pytest

from crawlerproj.config.arguments import Arguments
from crawlerproj.inputs.opening import open_list
from crawlerproj.model.exits import UsageError
from tests.inputs.support import A, B, C, zipped

FILLER = f"{A}/{'x' * 1000}\n".encode() * 300  # more than is looked at to tell the format
SENTENCE = "It was a dark and stormy night, and the rain fell.\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_lines_keep_their_numbers_past_blanks_and_comments(read, ending):
    lines = ["URL", f" {A}\u00a0", "", "# sites, links", f"\u200b{B}", "N/A", "\x1a"]
    found = read(ending.join(lines))
    assert (found.numbers, found.texts) == ([2, 5, 6], [A, B, "N/A"])


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *((name, "café") for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        ("cp1252", "SaintÉtienne"),
        ("cp1254", "ışık/çağrı"),
        ("cp1252", "informação/l’été/“Größe”/5€"),
        ("cp1250", "Łódź/część"),
        ("cp1251", "Новости/контакты"),
        ("cp1253", "αρχική/σελίδα"),
        ("cp1255", "שם/קישור/אודות/הבית"),
        ("cp932", "トップページ/会社概要"),
        ("gb18030", "首页/联系我们/产品中心/名称/网址"),
    ],
)
def test_the_encoding_is_found(read, encoding, word):
    assert read(f"{B}\r\n{A}/{word}".encode(encoding)).texts == [B, f"{A}/{word}"]


@pytest.mark.parametrize(
    ("encoding", "word"), [("utf-8", "café"), ("cp1252", "café"), ("cp1251", "новости")]
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_first_accent_may_come_far_down(read, encoding, word, pack):
    found = read(pack(FILLER * 5 + f"{B}/{word}\n".encode(encoding)))
    assert found.texts[-1] == f"{B}/{word}"
    assert (f"not in {encoding}" in found.remarks) == (encoding != "utf-8")


def test_a_character_may_be_split_between_two_reads(read):
    for padding in range(3):
        line = f"{B}/{'x' * padding}{'€' * 20_000}"
        assert read(FILLER + f"{line}\n".encode() * 20).texts[-20:] == [line] * 20


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "mac_roman", "cp850"])
def test_the_user_names_an_encoding_that_is_not_guessed(read, encoding):
    content = f"{A}/Größe/München\r\n".encode(encoding)
    assert read(content, encoding=encoding).texts == [f"{A}/Größe/München"]


def test_a_tag_in_a_cell_does_not_name_the_encoding(read):
    assert read(f"url,html\n{A}/é,<meta charset=latin1>\n").texts == [f"{A}/é"]


UNDECODABLE = {
    "UTF-16 with no mark": A.encode("utf-16-le"),
    "UTF-32": A.encode("utf-32"),
    "UTF-16 appended": f"{A}\r\n".encode() + f"{B}\r\n".encode("utf-16-le"),
    "UTF-8 appended": f"{A}\r\n".encode("utf-16") + f"{B}\r\n".encode(),
    "a stray byte after a mark": f"\ufeff{A}\n".encode() + b"\xe9\n",
    "a stray byte far down": f"{A}/é\n".encode() + FILLER * 5 + b"\xe9\n",
}


@pytest.mark.parametrize("form", UNDECODABLE)
def test_a_list_that_does_not_decode_names_the_way_out(refusal, form):
    assert "-a encoding=" in refusal(UNDECODABLE[form])


def test_a_wrong_encoding_is_refused_with_the_line(refusal):
    said = refusal(FILLER + b"caf\xe9\n", encoding="utf-8")
    assert "as utf-8: line 301 has the byte 0xE9" in said


def test_urls_appended_to_a_gzip_file_are_not_passed_over(read, refusal):
    assert read(gzip.compress(A.encode()) + b"\0\0\n").texts == [A]
    assert "damaged" in refusal(gzip.compress(f"{A}\n".encode()) + B.encode())


@pytest.mark.parametrize("content", ["Path\n/1\n2\n", "Old URL\n/1\nhttps://a.test/2\n"])
def test_a_base_resolves_relative_lines(read, content):
    assert read(content, base="https://a.test/").texts == [A, "https://a.test/2"]


def test_a_list_of_paths_asks_for_a_base(refusal):
    assert "-a base=" in refusal("/about\n" * 30)


@pytest.mark.parametrize(
    "lines",
    [
        [f"{A}?x=1,2", f"{B}?x=3,4"],
        [f"{A},a", f"{B},b"],
        [f"{A};jsessionid=1", f"{B};jsessionid=2"],
        [f"{A}?to={B},{C}"],
        [f"{A}/Washington,DC"],
        [f"{A}?q=Paris,France", f"{A}?q=Rome,Italy"],
        [f"{A}/Smith, John.pdf", f"{A}/Lee, Ann.pdf"],
        [f"{A}/my file", f"{A}/your file"],
        [f"{A},{number}" for number in range(300)],
        ["Links, March", A, f"{B}?x=1,2"],
        ["[::1]:8080/x", "[2001:db8::1]"],
        [f"<{A}>", "<b.test>"],
        ["<b>not a URL</b>", A],
    ],
)
def test_what_only_looks_like_another_format_stays_whole_lines(read, lines):
    assert read("\n".join(lines)).texts == lines


def test_indented_lines_are_no_table(read):
    assert read(f"{A}\n\t{B}\n\t{C}\n").texts == [A, B, C]


def test_a_huge_line_is_one_bad_entry_and_is_never_held(tmp_path):
    path = tmp_path / "list.txt"
    path.write_text(f"{A}/{'é' * 10_000_000}\n{B}\n", encoding="utf-8")
    tracemalloc.start()
    try:
        entries = list(open_list(Arguments(file=str(path))).entries)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [entry.number for entry in entries] == [1, 2]
    assert (len(entries[0].text) > 65536, entries[1].text) == (True, B)
    assert peak < 10_000_000


def test_a_few_bad_lines_are_still_a_list(read):
    assert read("N/A\n12345\nann@a.test\n").urls == ["invalid_url"] * 3


def test_a_list_of_other_schemes_is_a_list(read):
    assert read("ftp://a.test/x\n" * 30).urls == ["unsupported_scheme"] * 30


def tarred(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("urls.txt")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


NO_LISTS = {
    "a PDF": b"%PDF-1.7\n" + A.encode(),
    "an image": b"\x89PNG\r\n\x1a\n",
    "rich text": b"{\\rtf1 " + A.encode(),
    "not text": bytes(range(256)) * 20 + A.encode(),
    "unpack it": tarred(f"{A}\n{B}\n".encode()),
    "other than gzip": bz2.compress(A.encode()),
    "Word": zipped({"[Content_Types].xml": "", "word/document.xml": ""}),
    "Numbers": zipped({"Index/Document.iwa": "", "preview.jpg": ""}),
    "2 files": zipped({"Pages.csv": A, "Queries.csv": "x"}),
    "<pages>": f'<pages><link href="{A}"/></pages>',
    "one on each line": SENTENCE * 2,
    "or in a column": SENTENCE * 10_000 + "end.Then",
    "cut short": gzip.compress(FILLER)[:-20],
    "too many times": gzip.compress(gzip.compress(gzip.compress(gzip.compress(A.encode())))),
}


@pytest.mark.parametrize("said", NO_LISTS)
def test_a_file_that_is_no_list_is_told_what_it_is(refusal, said):
    assert said in refusal(NO_LISTS[said])


@pytest.mark.parametrize("name", ["missing.txt", "~$list.xlsx", "https://u:secret@a.test/"])
def test_a_file_that_cannot_be_opened_is_bad_use(name):
    with pytest.raises(UsageError, match="cannot be read") as caught:
        open_list(Arguments(file=name))
    assert "secret" not in str(caught.value)


def test_the_only_file_of_a_zip_is_read_by_its_own_name(read):
    content = zipped({"top.csv": f"{A},x\n{B},y\n", "__MACOSX/._top.csv": "\0"})
    assert read(content, "top.zip").texts == [A, B]
