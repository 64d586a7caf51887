"""Which second page replaces a first one. The pages are model-labelled."""

import json

import pytest
from scrapy.http import Response

from crawlerproj.pages.fingerprint import fingerprint_of, has_fingerprint
from crawlerproj.pages.title import title_of
from crawlerproj.verdicts.replacement import how_replaced

HARBOUR = (
    "<p>The committee met on Tuesday and agreed to repair the harbour wall before winter. " * 12
)
LIBRARY = "<p>Several hundred readers queued outside while builders finished another library. " * 12
CASINO = "<p>Spin today, claim your welcome bonus and enjoy jackpots around the clock. " * 12
FORM = "<form><input name=user><input type=PASSWORD name=pass></form>"


def site(content, title="Harbour wall | Gazette", menu=("/", "/sport", "/about")):
    links = "".join(f'<a href="{href}">Section</a>' for href in menu)
    return f"<title>{title}</title><nav>{links}</nav><main>{content}</main><footer>2026</footer>"


def stories(night):
    return "".join(
        f'<a href="/{night}/{n}">Story {n} of the {night} edition</a>' for n in range(40)
    )


def fingerprint(body, flags=(), kind="text/html"):
    response = Response("http://a.test/", 200, {"Content-Type": kind}, body.encode(), list(flags))
    return fingerprint_of(response, title_of(response)) if has_fingerprint(response) else None


@pytest.mark.parametrize(
    ("before", "after", "finding"),
    [
        (site(HARBOUR), site(CASINO, "Home | Slots", ("/", "/slots", "/about")), "Another page"),
        (site(HARBOUR, "Home"), f"<title>Home</title>{CASINO}", "Another page"),
        ("<title>App</title><script src=/a1.js></script>", CASINO, "Another page"),
        (site(HARBOUR), site("<h1>Harbour wall</h1>"), "Nearly all"),
        (site(stories("morning")), site(""), "Nearly all"),
        (site(HARBOUR + stories("morning")), site(stories("morning")), "Nearly all"),
        (site(HARBOUR), "Hacked by nobody", "Nearly all"),
        (site(HARBOUR), " \n", "The page is blank"),
        ("<img src=a.png>", "", "The page is blank"),
        (site(HARBOUR), "<title>Harbour wall</title><div id=root></div>", "The page is blank"),
        (site(HARBOUR), site(FORM), "A sign-in form"),
        (site(HARBOUR), site(LIBRARY, "A new library"), None),
        (site(HARBOUR * 10), site(LIBRARY), None),
        (site(stories("morning"), "Floods", ()), site(stories("evening"), "Floods", ()), None),
        (site(HARBOUR, "One", ("/", "/about")), site(LIBRARY, "Two", ("/", "/about")), None),
        (site(HARBOUR), f"<title>A new design</title><a href=/x>Menu</a>{HARBOUR}", None),
        (site(HARBOUR + CASINO[:300]), site(HARBOUR + "<p>Today is 3 May."), None),
        (site(HARBOUR), site(HARBOUR + FORM), None),
        (site(HARBOUR), site(stories("morning")), None),
        ("<title>Status</title>OK", "<title>State</title>Fine", None),
        ("", site(HARBOUR), None),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_is_a_replacement(before, after, finding):
    found = how_replaced(fingerprint(before), fingerprint(after))
    assert (found and found[: len(finding or "")]) == finding


def test_a_page_that_was_rendered_is_not_emptied_by_a_run_without_a_browser():
    shell, rendered = "<div id=root></div><script></script>", fingerprint(HARBOUR, ["rendered"])
    assert how_replaced(rendered, fingerprint(shell)) is None
    assert how_replaced(rendered, fingerprint(shell, ["rendered"])) == "The page is blank."


def test_a_fingerprint_is_small_and_only_whole_pages_have_one():
    stored = json.dumps(fingerprint(site(HARBOUR + LIBRARY + stories("morning"))))
    assert len(stored) < 250 and "harbour" not in stored.lower()
    assert (
        fingerprint(HARBOUR, ["truncated"]) is fingerprint("%PDF", kind="application/pdf") is None
    )
