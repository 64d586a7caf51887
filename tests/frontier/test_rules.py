"""The small pure rules: backoff, robots.txt, networks and expectations."""

import re
from ipaddress import ip_address, ip_network
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawlerproj.frontier.limits import Backoff
from crawlerproj.frontier.quota import parse_retry_after
from crawlerproj.frontier.robots import rules_from
from crawlerproj.model.networks import NetworkRules
from crawlerproj.verdicts.expectations import Expected, judge

NOON = "Tue, 01 Dec 2026 12:00:00 GMT"


@given(st.floats(0.01, 10), st.floats(1, 600), st.integers(1, 5000), st.integers())
def test_a_backoff_lies_between_its_floor_and_twice_that(base, most, retry, seed):
    floor = min(base * 2 ** min(retry - 1, 40), most / 2)
    assert floor <= Backoff(base, most).delay(retry, Random(seed)) <= 2 * floor <= most


def test_backoffs_are_spread_over_their_range():
    random = Random(0)
    assert {int(Backoff(10).delay(1, random)) for _ in range(200)} == set(range(10, 20))


@pytest.mark.parametrize(
    ("value", "date", "seconds"),
    [
        (" 120 ", None, 120),
        ("Tue, 01 Dec 2026 12:00:30 GMT", NOON, 30),
        ("Tuesday, 01-Dec-26 12:01:00 GMT", NOON, 60),
        ("Tue Dec  1 11:00:00 2026", NOON, 0),
        ("-5", None, None),
        ("soon", None, None),
    ],
)
def test_retry_after_takes_seconds_or_a_date_by_the_servers_clock(value, date, seconds):
    assert parse_retry_after(value, date, now=0) == seconds


@pytest.mark.parametrize(
    ("text", "allowed", "barred"),
    [
        ("User-agent: *\nDisallow: /a\nAllow: /a/b", "/a/b", "/a/c"),
        ("User-agent: *\nAllow: /a\nDisallow: /a\nDisallow: /b", "/a", "/b"),
        ("User-agent: *\nDisallow: /*.pdf$", "/x.pdf?y", "/deep/x.pdf"),
        ("User-agent: *\nDisallow: /\n\nUser-agent: CrawlerProj\nDisallow: /b", "/a", "/b"),
        ("User-agent: crawler\nDisallow: /a\nUser-agent: *\nDisallow: /b", "/a", "/b"),
        ("User-agent: crawlerproj\nUser-agent: x\nDisallow: /b # why\nUser-agent: y", "/a", "/b"),
        ("User-agent: *\nDisallow: /x\nUser-agent: *\nDisallow: /b", "/a", "/b"),
        ("\ufeffUser-agent: *\rDisallow: /é\r", "/e", "/%C3%A9"),
        ("User-agent: *\nDisallow: /%7Ejoe", "/joe", "/~joe"),
        ("User-agent: *\nComment: x\nUser-agent: y\nDisallow: /b", "/a", "/b"),
        ("User-agent: *\nDisallow: /*?", "/a", "/a?b"),
        ("User-agent: *\nDisallow: /*?", "/Why%3F", "/Why?"),
        ("User-agent: *\nDisallow: /*?*\nAllow: /*.js", "/app.js?v=1", "/app.css?v=1"),
        ("User-agent: *\nAllow: /*?p=\nDisallow: /admin", "/a?p=1", "/admin?p=1"),
        ("User-agent: *\nAllow: /é\nDisallow: /*abcd", "/%c3%a9abcd", "/eabcd"),
        ("User-agent: *\nAllow: /%61%62\nDisallow: /abc", "/ab", "/abc"),
        ("User-agent: *\nDisallow: /a%2Fb", "/a/b", "/a%2fb"),
        ("User-agent: *\nDisallow: /a-%2A.html", "/a-b.html", "/a-*.html"),
        ("User-agent: *\nDisallow: /a-%24", "/a-", "/a-$"),
        ("User-agent: *\nDisallow: /a$b", "/a", "/a$b"),
        ("User-agent: *\nDisallow: /a?u=https://b", "/a?u=http://b", "/a?u=https%3A%2F%2Fb"),
        ("User-agent: *\nDisallow: /*//", "/a?u=https%3A%2F%2Fb", "/a?u=https://b"),
        ("User-agent: *\nDisallow: /two words", "/two", "/two%20words"),
        ("User-agent: *\nDisallow: /\nAllow: /a/index.html", "/robots.txt", "/a/"),
        ("User-agent\t: *\nDisallow\t: /b\nDisallow:", "/a", "/b"),
        ("User-agent *\nDisallow /b", "/a", "/b"),
        ("User-agent: *\nDisallow: http://a.test/b", "/a", "/b"),
        (
            "User-agent: *\nDisallow: /" + "*a" * 500 + "*b$",
            "/b" + "a" * 900,
            "/" + "a" * 900 + "b",
        ),
    ],
    ids=lambda text: text[-40:],
)
def test_robots_txt_is_read_as_rfc_9309_says(text, allowed, barred):
    rules = rules_from(200, text.encode(), "crawlerproj/1.0")
    assert rules.allow(f"http://a.test{allowed}") and not rules.allow(f"http://a.test{barred}")


@pytest.mark.parametrize(("name", "is_ours"), [("acme", True), ("bot", False), ("https", False)])
@pytest.mark.parametrize("agent", ["Acme/1 (+https://a.test/bot)", "Mozilla/5 (compatible; Acme)"])
def test_only_a_product_token_names_us(agent, name, is_ours):
    rules = rules_from(200, f"User-agent: {name}\nDisallow: /".encode(), agent)
    assert rules.allow("http://a.test/") != is_ours


PATTERNS = st.tuples(st.text("ab/!*", max_size=4), st.sampled_from(["", "", "$"])).map("".join)


@settings(max_examples=300)
@given(st.lists(st.tuples(PATTERNS, st.booleans())), st.text("ab/!", max_size=5))
def test_the_longest_pattern_wins_and_allow_wins_a_tie(lines, path):
    text = "".join(f"{'Allow' if allows else 'Disallow'}: /{rule}\n" for rule, allows in lines)
    matches = [(len(p), allows) for p, allows in lines if re.match(p.replace("*", ".*"), path)]
    rules = rules_from(200, f"User-agent: *\n{text}".encode(), "x")
    assert rules.allow(f"http://a.test/{path}") == max(matches, default=(0, True))[1]


def test_a_long_robots_txt_is_kept_small_and_read_to_its_last_whole_rule():
    text = "User-agent: *\n" + "".join(f"Disallow: /products/{i:06}\n" for i in range(20_000))
    rules = rules_from(200, text.encode(), "x")
    barred = [not rules.allow(f"http://a.test/products/{i:06}") for i in (0, 19_416, 19_417)]
    assert barred == [True, True, False] and len(rules.packed) < len(text) / 8


@given(
    st.lists(
        st.sampled_from(
            [
                b"User-agent: *\n",
                b"Crawl-delay: ",
                b"Disallow: ",
                b"nan",
                b"inf",
                b"-1",
                b"1e9",
                b"*",
                b"/%",
                b"\n",
            ]
        )
        | st.binary(max_size=4)
    )
)
def test_any_bytes_are_a_usable_robots_txt(pieces):
    rules = rules_from(200, b"User-agent: *\n" + b"".join(pieces), "crawlerproj")
    assert rules.delay >= 0 and rules.allow("http://a.test/%") in (True, False)


@pytest.mark.parametrize(
    "address",
    [
        "10.0.0.1",
        "127.0.0.1",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "::1",
        "fe80::1",
        "fd00::1",
        "::ffff:192.168.0.1",
        "64:ff9b::a00:1",
    ],
)
def test_a_public_page_may_not_lead_to_a_private_address(address):
    address = ip_address(address)
    assert NetworkRules().objection(address, from_public=True).error == "blocked"
    assert NetworkRules().objection(address, from_public=False) is None
    assert NetworkRules(allow_private=True).objection(address, from_public=True) is None


def test_a_public_page_may_lead_to_a_public_address():
    assert NetworkRules().objection(ip_address("93.184.0.1"), from_public=True) is None


@pytest.mark.parametrize("address", ["127.0.0.9", "::ffff:127.0.0.9", "0.0.0.0"])
def test_a_blocked_network_is_blocked_in_every_spelling(address):
    rules = NetworkRules((ip_network("127.0.0.0/8"),), allow_private=True)
    assert "127.0.0.0/8" in rules.objection(ip_address(address), from_public=False).detail


@pytest.mark.parametrize(
    ("status", "target", "error"),
    [
        *((typed, "", None) for typed in ("301", "3xx", "3XX", "301|308", "308, 301", "301.0")),
        *(("", typed, None) for typed in ("/new", "new", "a.test/new", "https://A.test/new#top")),
        ("302", "/new", "unexpected_status"),
        ("moved", "", "unexpected_status"),
        ("301", "/new/", "unexpected_url"),
        ("", "http://a.test/new", "unexpected_url"),
    ],
)
def test_expectations_take_what_people_type(status, target, error):
    chain = [{"status": 301, "url": "https://a.test/old"}]
    row = {
        "outcome": "ok",
        "status": 200,
        "final_url": "https://a.test/new",
        "redirect_chain": chain,
    }
    assert judge(row, "https://a.test/old", Expected(status, target)).get("error") == error
