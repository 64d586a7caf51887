"""Sitemaps and bookmarks."""

import gzip

import pytest

from crawlerproj.inputs.sitemaps import fetched_locations
from crawlerproj.model.exits import UsageError
from tests.inputs.support import A, B, C

BOOKMARKS = "<!DOCTYPE NETSCAPE-Bookmark-file-1>\n"
INDEX = f"<sitemapindex><sitemap><loc>{A}</loc></sitemap></sitemapindex>"


def urlset(*urls):
    return "<urlset>" + "".join(f"<url><loc>{url}</loc></url>" for url in urls) + "</urlset>"


def test_a_sitemap_gives_its_pages_alone(read):
    found = read(f"""
        <?xml version="1.0"?>
        <urlset xmlns="s" xmlns:image="i">
          <url><loc>
            {A}?a=1&amp;b=2
          </loc><image:image><image:loc>{C}</image:loc></image:image></url>
          <!-- <url><loc>{C}</loc></url> -->
          <url><image:loc>{C}</image:loc><loc><![CDATA[{B}]]></loc></url>
        </urlset>""")
    assert found.texts == [f"{A}?a=1&b=2", B]


def test_a_sitemap_may_have_any_prefix(read):
    assert read(f'<urlset xmlns:s="s"><s:url><s:loc>{A}</s:loc></s:url></urlset>').texts == [A]


@pytest.mark.parametrize("encoding", ["utf-16", "iso-8859-2"])
def test_a_sitemap_is_read_in_its_own_encoding(read, encoding):
    content = f'<?xml version="1.0" encoding="{encoding}"?>' + urlset(f"{A}/ő")
    assert read(content.encode(encoding)).texts == [f"{A}/ő"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('<!DOCTYPE urlset [<!ENTITY e "x">]>' + urlset(f"{A}&e;"), "never expanded"),
        (urlset(A, B)[:-20], "cut short"),
        (urlset(A) + urlset(B)[:-9], "cut short"),
        (INDEX, "-a sitemap="),
    ],
)
def test_a_sitemap_that_cannot_be_trusted_is_refused(refusal, content, said):
    assert said in refusal(content)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (gzip.compress(urlset(A, B).encode()), [(A, False), (B, False)]),
        (INDEX.encode(), [(A, True)]),
        (f"{A}\r\n{B}\r\n".encode(), [(A, False), (B, False)]),
        (b"Sitemap:\nDisallow: /x\nSITEMAP: /1 # all\n", [(A, True)]),
    ],
    ids=["gzip", "index", "text", "robots"],
)
def test_a_fetched_sitemap_is_told_by_its_content(body, expected):
    assert [one[:2] for one in fetched_locations(body, "https://a.test/map", False)] == expected


def fetched(body):
    return [one.text for one in fetched_locations(body, "https://a.test/map", False)]


QUERY = f"{C}?a=1&amp;b=2"
FLAWED = {
    "a stray end tag": urlset(A, QUERY).replace("</url>", "</url></url>").encode(),
    "a missing end tag": urlset(A, QUERY).replace("</url>", "", 1).encode(),
    "a control character": urlset(A + "\0\x0b", QUERY).encode(),
    "a bad byte": b"\xef\xbb\xbf" + urlset(A, QUERY).encode().replace(b"</url>", b"\xe9</url>"),
    "a prefix not declared": urlset(A, QUERY).replace("</url>", "<i:loc>x</i:loc></url>").encode(),
    **{
        f"{flaw} in an entry": urlset(A, QUERY).replace("</url>", f"{flaw}</url>", 1).encode()
        for flaw in (
            "<t> < </t>",
            "<!-- a -- b -->",
            "<!--",
            "<![CDATA[",
            '<a b="/>',
            "<b>" * 99,
        )
    },
    "a warning above": b"<b>Warning</b>: a < b\n<?xml version='1.0'?>" + urlset(A, QUERY).encode(),
    "text below": urlset(A, QUERY).encode() + b"<br>Took 3 s",
    "two documents": (urlset(A) + "<?xml version='1.0'?>" + urlset(QUERY)).encode(),
    "bytes after gzip": gzip.compress(urlset(A, QUERY).encode()) + b"<!-- cached -->",
}


@pytest.mark.parametrize("flaw", FLAWED)
def test_a_flaw_in_a_sitemap_costs_no_url(read, flaw):
    assert read(FLAWED[flaw]).texts == fetched(FLAWED[flaw]) == [A, f"{C}?a=1&b=2"]


def test_an_ampersand_is_read_as_it_was_meant(read):
    content = urlset(f"{A}?a&copy=1", f"{A}?a&#38;b&e;", f"<![CDATA[{A}?a&amp;b]]>")
    assert read(content).texts == [f"{A}?a&copy=1", f"{A}?a&b&e;", f"{A}?a&amp;b"]


def test_a_broken_location_spoils_itself_alone(read):
    spoilt = [A, "invalid_url", B]
    assert read(urlset(A, f"{C}?a<b", B)).urls == spoilt
    assert read(urlset(A, C, B).replace(f"<loc>{C}", C)).urls == spoilt
    outlines = (f'<outline text="{t}" xmlUrl="{url}"/>' for t, url in [("", A), ('"', C), ("", B)])
    assert read(f"<opml><body>{''.join(outlines)}</body></opml>").urls == spoilt


def test_no_record_is_lost_between_two_reads(read, monkeypatch):
    content = urlset(A, f"<![CDATA[{B}]]>").replace("<url>", f"<!-- <url><loc>{C}</loc> --><url>")
    for size in range(1, 40):
        monkeypatch.setattr("crawlerproj.inputs.xmllists.CHUNK", size)
        assert read(content).texts == [A, B]


def test_a_relative_location_is_resolved(read):
    content = urlset("/1", "1")
    assert fetched(content.encode()) == read(content, base="https://a.test").texts == [A, A]


def test_a_cut_sitemap_gives_what_it_has_and_then_says_so():
    locations = fetched_locations(gzip.compress(urlset(A, B).encode())[:-12], A, False)
    assert next(locations).text == A
    with pytest.raises(UsageError, match="damaged"):
        list(locations)


FEEDS = {
    "rss": f"""<rss><channel><link>{C}</link><image><url>{C}</url><link>{C}</link></image>
        <item><guid>{C}</guid><link>{A}</link><atom:link href="{C}"/><title>a & b</title></item>
        <item><guid>{B}</guid></item><item><guid isPermaLink="false">{C}</guid></item>
        </channel></rss>""",
    "podcast": f"""<rss><channel><item><link>{A}</link><enclosure url="{C}"/></item>
        <item><guid isPermaLink="false">2</guid><enclosure url="{B}"/></item></channel></rss>""",
    "rdf": f"""<rdf:RDF xmlns:rdf="r" xmlns="s"><channel><link>{C}</link><items/></channel>
        <item><link>{A}</link></item><item><link>{B}</link></item></rdf:RDF>""",
    "atom": f"""<feed xmlns="a" xml:base="https://b.test/"><link href="{C}"/>
        <entry><link rel="edit" href="{C}"/><link href="{A}"/></entry>
        <entry><link rel="alternate" href="2"/><source><link href="{C}"/></source></entry>
        </feed>""",
    "opml": f"""<opml><body><outline text="R&D"><outline htmlUrl="{C}" xmlUrl="{A}"/></outline>
        <outline type="link" url="{B}"/></body></opml>""",
}


@pytest.mark.parametrize("kind", FEEDS)
def test_a_feed_gives_the_links_of_its_items(read, kind):
    assert read(FEEDS[kind]).texts == fetched(FEEDS[kind].encode()) == [A, B]


def test_an_outline_has_other_urls_to_choose(read):
    assert read(FEEDS["opml"], column="htmlUrl").texts == [C]


@pytest.mark.parametrize("body", [b"<html></html>", b"Not found", b"\x1f\x8b\x08"])
def test_an_answer_that_is_no_sitemap_is_refused(body):
    with pytest.raises(UsageError, match="sitemap"):
        list(fetched_locations(body, A, False))


def test_bookmarks_are_read_however_they_are_laid_out(read):
    found = read(
        f'{BOOKMARKS}<!-- <DT><A HREF="{C}">gone</A> -->\n'
        f'<DT><A\n HREF="{A}?a=1&amp;b=2&copy=3" ICON_URI="{C}">A</A>\n'
        f'<dt><a title="> href={C}" icon="{"x" * 100_000}" href=\'{B}\'>B</a>'
    )
    assert (found.numbers, found.texts) == ([3, 5], [f"{A}?a=1&b=2&copy=3", B])


def test_no_bookmark_is_lost_between_two_reads(read, monkeypatch):
    content = BOOKMARKS + f'<!-- <A HREF="{C}"> --><DT><A HREF="{A}">A</A>\n' * 20
    for size in range(1, 12):
        monkeypatch.setattr("crawlerproj.inputs.documents.CHUNK", size)
        found = read(content)
        assert (found.numbers, found.texts) == (list(range(2, 22)), [A] * 20)
