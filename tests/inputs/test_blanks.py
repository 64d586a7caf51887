"""Tables whose columns are set apart by blanks, and lists with a syntax of their own."""

import pytest

from tests.inputs.support import A, B, C

SITE = "https://a.test/"
CDX_ROW = "test,a)/1 20240101000000 {} text/html 200 AAAA - - 12 34 a.warc.gz\n"
TABLES = {
    "cdx": " CDX N b a m s k r M S V g\n" + CDX_ROW.format(A) + CDX_ROW.format(B),
    "aligned": f"STATUS   FULL URL    PAGE TITLE\n200 OK   {A}   Our shop\n404      {B}   Gone\n",
    "underlined": f"name url\n---- ---\none {A}\ntwo {B}\n",
    "notes": f"{A}    Our shop\n{B}    The blog, since May\n",
    "bare names": "1 a.test/1 up\n2 b.test/2 down\n",
    "disavowed": f"# spam\ndomain:a.test/1\n{B}\n",
    "downloads": f"{A}\n  out=a,b.zip\n\treferer={C}\n{B}\n dir=/tmp\n",
    "mirrors": f"{A}\t{B}\n  out=a.zip\n",
}


@pytest.mark.parametrize("form", TABLES)
def test_the_urls_are_found(read, form):
    assert read(TABLES[form]).urls == [A, B]


def test_other_cells_pass_through(read):
    assert read(TABLES["aligned"]).cells[0] == {"STATUS": "200 OK", "PAGE TITLE": "Our shop"}
    assert read(TABLES["cdx"]).cells[0]["s"] == "200"


def test_the_user_names_the_format_or_the_column(read, refusal):
    assert read(f"{A} one\n{B} two\n", format="blanks").texts == [A, B]
    assert "-a column=" in refusal(f"{C} {A}\n{C} {B}\n")
    assert read(f"{C} {A}\n{C} {B}\n", column="2").texts == [A, B]
    apache = "Redirect 301 /1 /new\nRedirect 301 /2 /new\n"
    assert read(apache, base=SITE, column="3").texts == [A, f"{SITE}2"]


RULES = [
    "# moved\n/1   /new  301!  # for good\n\n/2 https://c.test/3\n",
    "/1\t\t/new\t301\n/2\thttps://c.test/3\n",
    'map $uri $new {\n  default "";\n  "/1" "/new";\n  /2 https://c.test/3;\n}\n',
]


@pytest.mark.parametrize("column", [None, "1"])
@pytest.mark.parametrize("rules", RULES)
def test_a_file_of_redirect_rules_gives_its_sources(read, rules, column):
    found = read(rules, base=SITE, column=column)
    assert (found.texts, found.columns) == ([A, f"{SITE}2"], ["column_2", "column_3"])
    assert [cells["column_2"] for cells in found.cells] == ["/new", C]


def test_rules_for_no_single_url_are_not_requested(read):
    rules = (
        "/a/* /b/:splat\n/a/:year /b\n~^/a(.*)$ /b$1;\n/a id=:id /b\n/ /de 302 Language=de\n/1 /b"
    )
    assert read(rules, base=SITE).urls == ["excluded"] * 5 + [A]


def test_rules_ask_for_a_base(refusal):
    assert "-a base=" in refusal(RULES[0])


@pytest.mark.parametrize("blank", [" ", "\t"])
def test_a_hosts_file_gives_each_name(read, blank):
    hosts = "127.0.0.1 localhost\n::1 ip6-loopback\n0.0.0.0 a.test #ads\n10.0.0.1 b.test b c.test\n"
    found = read(hosts.replace(" ", blank))
    assert found.urls == ["excluded"] * 2 + [f"https://{name}.test/" for name in "abc"]
    assert found.numbers == [1, 2, 3, 4, 4]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("10.0.0.1\trouter\n10.0.0.2\tprinter\n", ["10.0.0.1", "10.0.0.2"]),
        ("/my file.pdf\n/your file.pdf\n", [f"{SITE}my%20file.pdf", f"{SITE}your%20file.pdf"]),
        ("/1, Home\n/2, Shop\n", [A, f"{SITE}2"]),
    ],
)
def test_what_only_looks_like_rules_or_hosts_is_neither(read, content, texts):
    assert read(content, base=SITE).texts == texts
