import pytest
from scrapy.http import Response

from crawlerproj.pages.refresh import refresh_of


def tag(content):
    return f'<meta http-equiv="refresh" content="{content}">'


def read(body, **headers):
    fields = {"Content-Type": "text/html", **headers}
    body = body if isinstance(body, bytes) else body.encode()
    found = refresh_of(Response("http://a.test/d/p", headers=fields, body=body))
    return found and (found.delay, found.url.removeprefix("http://a.test"))


@pytest.mark.parametrize(
    ("body", "refresh"),
    [
        (tag("0; url=/x"), (0, "/x")),
        (tag(" 2.9 , URL = 'x#top' junk"), (2, "/d/x#top")),
        (tag(".5 x"), (0, "/d/x")),
        (tag("0;urls"), (0, "/d/urls")),
        (tag("0;url=/it's?a=1&amp;b=2&copy=3"), (0, "/it's?a=1&b=2&copy=3")),
        (tag("5"), (5, "/d/p")),
        (tag("9" * 5000 + ";/x"), (float("inf"), "/x")),
        (tag("url=/x"), None),
        (tag("-1;/x"), None),
        (tag("0x;/x"), None),
        (tag("soon") + tag("1;/first") + tag("0;/second"), (1, "/first")),
        (tag("300") + tag("0;/x"), (0, "/x")),
        (tag("0;url=p#top") + tag("0;/x"), (0, "/x")),
        (tag("1") + tag("3;/x"), (1, "/d/p")),
        ("<META CONTENT=0;URL=/x HTTP-EQUIV = ReFresh>", (0, "/x")),
        ("<base href=/b/>" + tag("0;x"), (0, "/b/x")),
        (tag("0;x") + "<base href=/b/>", (0, "/d/x")),
        ("<style>" + " " * 100_000 + "</style>" + tag("0;/x") + "</head>", (0, "/x")),
        (tag("0;/é").encode("cp1252"), (0, "/%C3%A9")),
        (tag("0;/x").encode("utf-16"), (0, "/x")),
        (f"<!--[if IE]>{tag('0;/x')}<![endif]-->", None),
        (f"<div title='{tag('0;/x')}'>", None),
        ('<meta name="http-equiv=refresh" content="0;/x">', None),
        *((f"<{name}>{tag('0;/x')}</{name}>", None) for name in ("noscript", "script", "template")),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_tag_is_read_as_browsers_read_it(body, refresh):
    assert read(body) == refresh


def test_the_header_goes_before_the_tag():
    assert read(tag("0;/tag"), Refresh="1;url=/header") == (1, "/header")


def test_a_reload_in_the_header_does_not_hide_the_tag():
    assert read(tag("0;/tag"), Refresh="600") == (0, "/tag")


def test_only_pages_have_tags_and_downloads_have_no_refresh():
    assert read(tag("0;/x"), **{"Content-Type": "text/plain"}) is None
    assert read("", Refresh="0;/x", **{"Content-Disposition": "attachment"}) is None
