"""REPORT_FILE, in Chromium."""

import json
import shutil
import subprocess
import sys

import pytest

from crawlerproj.columns import names_in
from crawlerproj.items import BrokenLink
from crawlerproj.outputs.incidents import Incidents
from crawlerproj.outputs.report.page import Report
from crawlerproj.outputs.summary import Summary
from crawlerproj.verdicts.line import FailureState, RowFacts
from crawlerproj.verdicts.tally import Tally
from tests.support.web import links, page, redirect

TEXT = "to a9 to a10 to mended to busy"
HOSTILE = "<img src=x onerror=alert(1)>"
# In a process of its own, so that Playwright's event loop does not meet the reactor's.
LOOK = """
import json, sys
from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=sys.argv[1]).new_page()
    seen = {"requests": [], "errors": []}
    page.on("request", lambda request: seen["requests"].append(request.url))
    page.on("pageerror", lambda error: seen["errors"].append(str(error)))
    page.goto(sys.argv[2])
    def failures():
        return page.locator("#failures td.url > :first-child:visible").all_inner_texts()
    seen["sections"] = page.evaluate("[...document.querySelectorAll('section')].map(s => s.id)")
    seen["tiles"] = page.evaluate("[...document.querySelectorAll('header a')].map(a => a.hash)")
    seen["counts"] = page.locator(".tile b").all_inner_texts()
    seen["title"] = page.inner_text("h1")
    seen["texts"] = {name: page.inner_text(f"#{name}") for name in seen["sections"]}
    seen["images"] = page.locator("img").count()
    page.fill("#search", "sales 404")
    seen["of_sales"] = failures()
    page.fill("#search", "found  NOT /a")
    seen["found"] = failures()
    page.locator("#failures th:visible", has_text="URL").dblclick()
    seen["sorted"] = failures()
    page.click("a.chip[href='#skipped']")
    seen["is_skipped_shown"] = page.is_visible("#skipped")
    page.set_viewport_size({"width": 390, "height": 800})
    seen["page_width"] = page.evaluate("document.documentElement.scrollWidth")
    seen["url_width"] = page.locator("#dead td.url").first.bounding_box()["width"]
    print(json.dumps(seen))
"""


async def test_the_report_in_a_browser(serve, crawl, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    path, table = tmp_path / "report.html", tmp_path / "list.csv"
    options = {"JOBDIR": tmp_path / "job", "REPORT_FILE": path, "follow": "site"}
    web = serve({"/": links("a9", "a10", "mended", "busy"), "/a9": page(), "/moved": redirect("/")})
    web.site |= {"/busy": page(status=429), "/lost": redirect("/" + "x" * 200)}
    cells = [web.url(), web.url("/moved"), web.url("/lost,Sales"), HOSTILE, "javascript:alert(1)"]
    table.write_text("\n".join(["url,Owner", *cells]))
    await crawl(table, RETRY_TIMES=0, **options)
    web.site["/mended"] = web.site["/moved"] = page(f"<title></script>{HOSTILE}</title>{TEXT}")
    del web.site["/a9"]
    run = await crawl(table, RETRY_TIMES=0, **options)

    command = [sys.executable, "-c", LOOK, browser, path.as_uri()]
    seen = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    texts = seen["texts"]
    assert (seen["requests"], seen["errors"], seen["images"]) == ([path.as_uri()], [], 0)
    assert HOSTILE in texts["dead"] and HOSTILE in texts["fixed"]
    assert " ".join(seen["sections"]) == (
        "dead unknown links broke fixed changed skipped alive redirects"
        " slowest throttled latency timeline"
    )
    assert " ".join(seen["tiles"]) == "#dead #unknown #alive #skipped #links #broke #fixed #changed"
    assert sum(map(int, seen["counts"])) == len(run.rows) and seen["title"] == web.address()
    assert "Restore or redirect these pages" in texts["dead"]
    assert f"led to {web.url('/xxx')}" in texts["dead"]
    assert "status: 200 after a 302 → 200" in texts["changed"]
    assert f"final_url: {web.url()} → {web.url('/moved')}" in texts["changed"]
    assert "Not http or https" in texts["skipped"] and seen["is_skipped_shown"]
    assert seen["of_sales"] == [web.url("/lost")]
    assert seen["found"] == [web.url("/a9"), web.url("/a10")] == seen["sorted"][::-1]
    assert seen["page_width"] == 390 and seen["url_width"] > 300


def test_the_report_stays_small_and_says_what_it_left_out(tmp_path):
    own = [f"<{number}>" for number in range(20)]

    def row_of(number):
        url = f"http://host{number // (1 + number % 3)}.test/" + "<é>" * (number % 200)
        return dict.fromkeys([*names_in("always"), *own, "found_on"], url) | {
            "line": number,
            "outcome": ("failed", "ok", "failed", "skipped", "unfinished")[number % 5],
            "error": ("http", None, "noindex", number, number)[number % 5],
            "status": 400 + number % 149,
            "change": ("broke", "fixed", "same", "changed")[number % 4],
            "redirects": 1,
            "redirect_chain": [{"status": 301}],
            "attempts": 1,
            "elapsed_ms": number,
            "checked_at": f"2026-01-01T{number % 24:02}:{number % 60:02}:00Z",
        }

    report, tally, incidents = Report(own), Tally(), Incidents()
    for number in range(10_000):
        row = row_of(number)
        facts = RowFacts(
            number, 1, failure_state=FailureState(True, number % 4 == 0), unchecked_runs=9
        )
        report.add(row, facts)
        tally.count(row)
        if row["outcome"] == "failed":
            incidents.add_failure(row, facts)
    incidents.group()
    report.add_groups(
        incidents.groups(),
        lambda group, most: ((row_of(line), facts) for line in incidents.lines_of(group, most)),
    )
    report.add_links(
        BrokenLink("<" * 300, f"t{n // 9}", "&" * 99, 1, 404, "http") for n in range(9999)
    )
    report.write(tmp_path / "report.html", Summary(tally=tally), "big")
    written = (tmp_path / "report.html").read_bytes()
    assert len(written) < 2_000_000 and b"more left out" in written and b" hosts</b>" in written
    assert sum(group.rows for groups in report.groups.values() for group, _ in groups) == 4000
