"""What counts as a link, an asset and an anchor."""

import pytest
from scrapy.http import Response

from crawlerproj.model.anchors import anchor_name
from crawlerproj.pages.directives import header_directives
from crawlerproj.pages.outline import Outline
from crawlerproj.pages.session_ids import visitor_ids
from tests.pages.support import HOME, content, targets

TEXT = "<p>" + "word " * 60


@pytest.mark.parametrize(
    "markup",
    [
        '<template><template></template><a href="{{ url }}"><img src="${photo}"></a></template>',
        "<template><base href=/other/><style>a { background: url(a.png) }</style></template>",
        '<a href="/cdn-cgi/l/email-protection#0a6b4a">[email protected]</a>',
        "<script type=text/plain src=consent.js></script><textarea><a href=a></textarea>",
        "<link rel=preconnect href=//cdn.test><form action=post></form><img src=''>",
        '<img data-src="a_{width}x.jpg" data-lazy=true><p data-background="#fff" data-src=a/b>',
        '<svg><use href="#icon"/><rect style="fill: url(#shade)"/></svg>',
    ],
)
def test_markup_that_no_browser_requests(markup):
    assert targets(markup + "<a href=real></a>") == ["real"]


@pytest.mark.parametrize(
    "markup",
    [
        "<style>p { background: url( 'a.png' ) }</style>",
        '<p style="color: red; background: URL(&quot;a.png&quot;)">',
        '<img src="data:image/gif;base64,R0" data-src=a.png>',
        '<source data-srcset="a.png 2x">',
        "<img data-lazy-src=a.png>",
        "<img data-original=a.png>",
        "<div data-bg=a.png>",
        '<div data-background-image="url(a.png)">',
        '<link rel=preload imagesrcset="a.png 1x">',
        "<input type=image src=a.png>",
        "<meta property=og:image content=a.png><meta property=og:image:width content=1200>",
        "<meta name=twitter:image content=a.png><meta name=twitter:image:alt content=a.b>",
        "<meta property=og:video:secure_url content=a.png>",
        "<link rel=alternate hreflang=de href=a.png>",
        "<link rel=alternate type=application/atom+xml href=a.png>",
        "<svg><use xlink:href=a.png#icon /></svg>",
        "<script type=module src=a.png></script>",
        "<template shadowrootmode=open><img src=a.png></template>",
    ],
)
def test_assets_of_a_page(markup):
    assert (targets(markup), targets(markup, assets=False)) == (["a.png"], [])


def test_a_mistyped_scheme_is_a_broken_link_and_another_scheme_is_none():
    typos = ["htps://a.test/", "htp://a.test/", "ttps://a.test/", "hhttp://a.test/", "htpts://a"]
    others = ["mailto:ann@a.test", "tel:1", "slack://open", "ftp://a.test/", "ftps://a", "sms:1"]
    links = content("".join(f"<a href={href}>" for href in typos + others), links=True).links
    assert [(link.target, link.is_valid) for link in links] == [(typo, False) for typo in typos]


@pytest.mark.parametrize(
    ("value", "is_noindex"),
    [("otherbot: noindex, none", False), ("otherbot: index, googlebot: none", True)],
)
def test_noindex_for_another_robot_is_not_for_us(value, is_noindex):
    response = Response(HOME, headers={"X-Robots-Tag": value})
    assert bool(header_directives(response) & {"noindex", "none"}) == is_noindex


def test_assets_of_a_stylesheet():
    css = r"""@import "a.css"; @import url(b.css) supports(background: url(no)) screen;
        @namespace svg url(no); /* url(no) */ @supports (mask: url(no)) { p { mask: url(c\.svg) } }
        @font-face { src: local("no"), url("d.eot?#iefix") format("no"), url(data:font/woff,no) }
        p::after { content: "url(no)"; behavior: url(no); background: image-set("e.png" 1x) }"""
    assert targets(css, "text/css") == ["a.css", "b.css", "c.svg", "d.eot?", "e.png"]
    assert targets("a{" * 3000 + "b:url(deep.png)", "text/css") == ["deep.png"]


ID = "0123456789abcdef0123456789abcdef"


@pytest.mark.parametrize(
    ("href", "kept"),
    [
        (f"a;jsessionid={ID}.node1?b=1", "a?b=1"),
        ("a?PHPSESSID=7", "a"),
        (f"a?sid={ID}", None),
        ("a?CFID=1&CFTOKEN=2", "a"),
        ("(S(lit3py55t21z5v55vlm25s55))/a", "a"),
        ("a?sid=12&session=opening-keynote-of-the-day&session_id=40", None),
        ("Mercury_(planet)?", None),
        (f"http://other.test/?sid={ID}", None),
    ],
)
def test_session_ids(href, kept):
    assert targets(f'<a href="{href}">') == [kept or href]


@pytest.mark.parametrize(
    ("hrefs", "kept"),
    [
        ([f"a?b=1&sid={ID}&c=%20", f"b;sid={ID}", "c"], ["a?b=1&c=%20", "b", "c"]),
        (["a?session=9f86d081", "b?session=9f86d081"], ["a", "b"]),
        ([f"talk?session_id={ID}", f"talk?session_id={ID[::-1]}"], None),
        ([f"talk?sid={ID}", f"slides?sid={ID}", f"talk?sid={ID[::-1]}"], None),
        ([f"talk?sid={ID}", f"slides?sid={ID}", "about", "venue"], None),
    ],
)
def test_an_id_with_a_common_name_goes_only_if_the_site_stamps_its_links_with_it(hrefs, kept):
    assert targets("".join(f'<a href="{href}">' for href in hrefs)) == (kept or hrefs)


def test_a_session_cookie_is_evidence_and_the_pages_own_id_is_none():
    own = [f"{HOME}{name}?sid={ID}" for name in ("slides", "speakers")]
    assert visitor_ids(own, f"{HOME}talk?sid={ID}", f"last_talk={ID}") == set()
    assert visitor_ids(own[:1], HOME, f"a=1\nshop_session={ID}; Path=/") == {f"sid={ID}"}


@pytest.mark.parametrize(
    "fragment",
    ["", "Top", "!/a", "/a", ":~:text=a", "gid=0", "L10", "L1C2-L3C4", "L1-9", "issuecomment-12"],
)
def test_fragments_that_name_no_element(fragment):
    assert anchor_name(fragment) == ""


def test_fragments_that_name_one():
    fragments = ["Linux", "caf%C3%A9", "a:~:text=b", "note_1", "12", "a/b"]
    assert list(map(anchor_name, fragments)) == ["Linux", "café", "a", "note_1", "12", "a/b"]


@pytest.mark.parametrize(
    ("body", "anchors"),
    [
        ("<div id=app></div><script src=a.js></script>", None),
        ("<div id=app></div><script src=a.js></script>" + TEXT, ["app"]),
        ("<a name=old></a>", ["old"]),
    ],
)
def test_a_shell_cannot_tell_its_anchors(body, anchors):
    assert content(body, anchors=True).anchors == anchors


@pytest.mark.parametrize(
    ("values", "is_nofollow"),
    [
        (["noindex, NOFOLLOW"], True),
        (["googlebot: noindex, nofollow"], False),
        (["googlebot: noindex", "max-snippet: 5, nofollow"], True),
    ],
)
def test_the_robots_header(values, is_nofollow):
    response = Response(HOME, headers={"X-Robots-Tag": values})
    assert ("nofollow" in header_directives(response)) == is_nofollow


def test_a_directives_value_is_no_directive():
    meta = '<meta name=robots content="index, max-image-preview: none">'
    assert "none" not in content(meta, outline=True).robots


@pytest.mark.parametrize(
    ("name", "robots"),
    [("robots", {"noindex", "nofollow"}), ("Googlebot", {"noindex"}), ("googlebot-news", set())],
)
def test_a_meta_tag_for_google_counts_only_for_noindex(name, robots):
    outline = Outline(wants_assets=False)
    outline.read_page(f'<meta name={name} content="noindex, nofollow">')
    assert outline.robots == robots
