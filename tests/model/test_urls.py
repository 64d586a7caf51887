"""From a typed line to an address."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlerproj.model.masking import mask_in_prose, mask_password
from crawlerproj.model.urls import Address, _parse_any_line, parse_line, plain_url, trim, with_base

URL = "https://a.test/x"


@pytest.mark.parametrize(
    "typed",
    [
        f" \u00a0{URL}\u200b\t",
        f"\ufeff\u202a{URL}\u202c",
        f"\u2066{URL}\u2069",
        "HTTPS://A.TEST:443/y/../x#top",
        "a.test/x",
        *(f"{left}{URL}{right}" for left, right in ["<>", '""', "''", "“”", "«»", "()", "``"]),
        *(f"{bullet} {URL}" for bullet in ["-", "*", "•", "1.", "12)"]),
        f'- [A page]({URL} "title")',
        f'"{URL}"  # was https://b.test/',
        f"{URL}\tHome page",
    ],
)
def test_what_comes_with_a_pasted_url_is_left_out(typed):
    assert parse_line(trim(typed)).url == URL


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("http://münchen.test/é", "http://xn--mnchen-3ya.test/%C3%A9"),
        ("my_host.test", "https://my_host.test/"),
        ("[::1]:8080", "https://[::1]:8080/"),
        ("localhost:8080/a b", "https://localhost:8080/a%20b"),
        (f"{URL}_(y)", f"{URL}_(y)"),
        (f"{URL}/2020/https://b.test/", f"{URL}/2020/https://b.test/"),
        (f"{URL}?to=https://b.test,https://c.test", f"{URL}?to=https://b.test,https://c.test"),
    ],
)
def test_a_url_is_spelt_as_browsers_do(typed, url):
    assert parse_line(typed).url == url


@pytest.mark.parametrize(
    ("typed", "scheme_inferred"), [("a.test", True), ("a.test:443", False), (URL, False)]
)
def test_only_a_missing_scheme_is_a_guess(typed, scheme_inferred):
    assert parse_line(typed).scheme_inferred is scheme_inferred


@pytest.mark.parametrize(
    "typed",
    ["", "N/A", "12345", "1.5", "ann@a.test", "/path", "- x", "https://", "http://a.test:99999"],
)
def test_what_is_no_url_is_invalid(typed):
    assert parse_line(typed).error == "invalid_url"


def test_a_line_over_64_kib_is_invalid():
    assert "64 KiB" in parse_line(URL + "x" * 65536).detail


@pytest.mark.parametrize("between", [" ", "\t", "\n", ",", ", ", ";", "|", "\0", "\u2028", " -> "])
def test_two_urls_are_not_glued_into_one(between):
    assert "more than one URL" in parse_line(URL + between + URL).detail


@pytest.mark.parametrize("typed", ["ftp://a.test/", "mailto:ann@a.test", "file:///etc/hosts"])
def test_other_schemes_are_unsupported(typed):
    assert parse_line(typed).error == "unsupported_scheme"


def test_a_login_becomes_a_header():
    found = parse_line("https://ann:p%40ss@a.test/x")
    assert (found.url, found.auth) == (URL, "Basic YW5uOnBAc3M=")


def test_a_masked_password_is_never_sent():
    assert "masked" in parse_line(mask_password("https://ann:secret@a.test/")).detail


@pytest.mark.parametrize("password", ["secret", "p@ss", "a/b?c#d", "a:b", "a b", "t" * 5000])
@pytest.mark.parametrize(
    "start",
    [
        "https://ann",
        "<HTTP://ann",
        "https:ann",
        "ftp://ann",
        "http://AD\\ann",
        "ann",
        "https://ann@b.test",
    ],
)
def test_a_password_is_masked(start, password):
    assert mask_password(f"{start}:{password}@a.test/x") == f"{start}:***@a.test/x"


@pytest.mark.parametrize(
    "text",
    [
        "https://a.test:8080/@ann",
        "https://a.test?from=a:b@c",
        "https://[::1]:80/@ann",
        "mailto:ann@a.test",
        "Note: ask ann@a.test",
    ],
)
def test_what_is_no_password_stays_as_typed(text):
    assert mask_password(text) == text


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("https://sesame@a.test/x", "https://***@a.test/x"),
        ("https://sesame@a.test", "https://***@a.test"),
        ("<HTTP://sesame:@a.test:81/>", "<HTTP://***@a.test:81/>"),
        ("https://sesame:x-oauth-basic@a.test/", "https://***@a.test/"),
        ("https://sesame:X@a.test/", "https://***@a.test/"),
        (f"https://{'a1' * 12}:secret@a.test/", "https://***:***@a.test/"),
        (f"ftp://{'a1' * 12}@a.test/x", "ftp://***@a.test/x"),
        ("https://ann@b.test:secret@a.test/", "https://ann@b.test:***@a.test/"),
        ("https://ann:a/b,c@a.test/", "https://ann:***@a.test/"),
    ],
)
def test_credentials_are_masked_alone_and_in_prose(typed, shown):
    assert mask_password(typed) == mask_password(shown) == shown
    assert mask_in_prose(f"Note:see {typed} or ann@a.test") == f"Note:see {shown} or ann@a.test"
    assert not isinstance(parse_line(shown), Address)


@pytest.mark.parametrize(
    "prose",
    [
        "Owner:ann@a.test, see https://a.test/x",
        "See https://a.test:8080 or write to ann@a.test",
        "https://a.test: ask ann@a.test",
        "https://a.test,ann@a.test",
        "https://a.test:8080;ann@a.test",
        "(https://a.test)ann@a.test",
        "https://a.test/@ann and https://a.test?by=ann@a.test",
        "ssh://git@a.test/repo",
        '{"site":"https://a.test","mail":"ann@a.test"}',
    ],
)
def test_prose_is_not_masked(prose):
    assert mask_in_prose(prose) == prose


@pytest.mark.parametrize("typed", ["about.html", "index.php?id=3", "A.PDF#2", "a.b.aspx/x", "../a"])
def test_a_file_name_is_no_host(typed):
    assert "-a base=" in parse_line(typed).detail


@pytest.mark.parametrize(
    ("typed", "resolved"),
    [
        ("/x y#z", "https://a.test/x%20y#z"),
        ('"/x"', "https://a.test/x"),
        ("../x", "https://a.test/x"),
        ("about.html", "https://a.test/docs/about.html"),
        ("my file.pdf", "https://a.test/docs/my%20file.pdf"),
        ("shoes/red?n=1", "https://a.test/docs/shoes/red?n=1"),
        ("?page=2", "https://a.test/docs/?page=2"),
        ("//b.test/x", "https://b.test/x"),
    ],
)
def test_a_relative_url_is_resolved(typed, resolved):
    assert with_base(typed, "https://a.test/docs/") == resolved


@pytest.mark.parametrize(
    "typed", ["", "N/A", "-", "not a URL", "ann@a.test", "mailto:x", "htp:/x", "b.test/x.html", URL]
)
def test_what_is_not_relative_is_not_resolved(typed):
    assert with_base(typed, "https://c.test/") == typed


@given(st.sampled_from(["", "http://", "a.test", "<https://a.test"]), st.text())
def test_any_line_is_an_address_or_a_fault(start, rest):
    found = parse_line(trim(start + rest))
    if isinstance(found, Address):
        assert found.url.startswith(found.origin + "/")
    else:
        assert found.error in ("invalid_url", "unsupported_scheme")


def test_the_short_cut_for_plain_urls_agrees_with_the_parser():
    chance, plain = Random(1), 0
    labels = [
        "a",
        "www",
        "A",
        "xn--a",
        "xn--bcher-kva",
        "-",
        "0",
        "00",
        "0x1f",
        "255",
        "256",
        "html",
    ]
    hosts = ["1.2.3.4", "1.2.3.04", "1.2.3", "a.test", "a.test.", "a.js", "a..test", "localhost"]
    ports = ["", "", "", ":80", ":443", ":8080", ":080", ":0", ":", ":4430", ":64999", ":65536"]
    pieces = ["/", "/", "/a", "/.", "/..", "/%2e", "/%2E%2e", "/.a", "a.", "%", "?", "#", "'", "é"]
    pieces += [";", ",", "=", "~", "\\", " ", "|", "@", "http://b.test"]
    for _ in range(30_000):
        made_up = ".".join(chance.choices(labels, k=chance.randint(1, 4)))
        text = chance.choice(["", "http://", "https://", "HTTP://"])
        text += chance.choice([made_up, chance.choice(hosts)]) + chance.choice(ports)
        text += "".join(chance.choices(pieces, k=chance.randint(0, 4)))
        plain += bool(plain_url(text))
        assert parse_line(text) == _parse_any_line(text), text
    assert plain > 500
