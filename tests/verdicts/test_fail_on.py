"""FAIL_ON and FAIL_AFTER over many nights, with the history stored as the ledger stores it."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlerproj.ledger.history import parse_previous
from crawlerproj.verdicts.changes import remember
from crawlerproj.verdicts.expectations import Expected
from crawlerproj.verdicts.line import LineJudge
from crawlerproj.verdicts.tally import Tally, reaches
from crawlerproj.verdicts.verdict import UNPROVEN

URL = "https://a.test/"
NIGHTS = {
    ".": ("ok", None, 200),
    "5": ("failed", "http", 500),
    "t": ("failed", "timeout", None),
    "4": ("failed", "http", 404),
    "p": ("failed", "parked", 200),
    "3": ("failed", "http", 403),
    "c": ("failed", "cert_expiry", 200),
    "w": ("failed", "bot_wall", 403),
    "s": ("skipped", "robots", None),
    "a": ("ok", None, 201),
    "b": ("ok", None, 202),
}


def row_of(night):
    outcome, error, status = NIGHTS[night]
    return {"outcome": outcome, "error": error, "status": status, "final_url": URL}


def alerts(nights, fail_on, fail_after, expected=None):
    line, stored, told = LineJudge(URL, expected), None, ""
    for night in nights:
        before, row, tally = parse_previous(stored), row_of(night), Tally()
        stored = json.dumps(remember(row, before, keep=fail_after - 1))
        line.judge_and_compare(row, None, before)
        tally.count(row, line.failure_state(row, before, fail_after))
        told += "!" if reaches(fail_on, tally) else "-"
    return told


@pytest.mark.parametrize(
    ("fail_on", "fail_after", "nights", "wanted"),
    [
        ("new", 1, "5t.5w5", "!--!--"),
        ("new", 2, ".5.5t5.", "----!--"),
        ("new", 2, ".5w5", "---!"),
        ("new", 3, ".44455", "-!----"),
        ("new", 3, ".5p55", "--!--"),
        ("new", 2, "cccc44", "!---!-"),
        ("new", 2, "ccc555", "!---!-"),
        ("new", 1, ".www", "----"),
        ("any", 2, "5.555", "---!!"),
        ("any", 2, ".ww.w", "--!--"),
        ("all", 2, "554", "-!!"),
        ("1", 2, "55", "-!"),
        ("50%", 2, "55", "-!"),
        ("dead", 1, "3wc54t", "---!!!"),
        ("dead", 2, ".554", "--!!"),
        ("never", 1, "4s", "--"),
    ],
)
def test_when_a_failure_counts(fail_on, fail_after, nights, wanted):
    assert alerts(nights, fail_on, fail_after) == wanted


@given(st.text(".5tab", max_size=14), st.integers(1, 4))
def test_a_failure_is_new_once_however_its_form_changes(nights, fail_after):
    for failures, expected in (("5t", None), ("ab", Expected(status="200"))):
        kept = [night for night in nights if night in "." + failures]
        lasted, wanted = 0, ""
        for night in kept:
            lasted = 0 if night == "." else lasted + 1
            wanted += "!" if lasted == fail_after else "-"
        assert alerts(kept, "new", fail_after, expected) == wanted


@pytest.mark.parametrize("fail_on", ["all", "any", "new", "dead", "10", "5%"])
def test_a_run_that_checked_nothing_is_never_green(fail_on):
    assert alerts("s", fail_on, 2) == "!"
    assert not reaches(fail_on, Tally())


def test_a_history_of_format_1_counts_as_one_run():
    before = parse_previous(json.dumps(["failed", "http", 500, 500, URL, 0, "then", "then"]))
    assert LineJudge(URL, None).failure_state(row_of("5"), before, 2) == (True, True)


@pytest.mark.parametrize("fail_on", ["new", "dead", "90%"])
@pytest.mark.parametrize(("unproven", "fails"), [(1, False), (3, True)])
def test_a_run_that_our_side_left_mostly_unchecked_is_no_success(fail_on, unproven, fails):
    tally = Tally()
    for _ in range(unproven):
        tally.count({"outcome": "failed", "error": "dns", UNPROVEN: "resolver"})
    for _ in range(2):
        tally.count({"outcome": "ok", "error": None})
    assert (reaches(fail_on, tally), tally.verdicts["dead"]) == (fails, 0)


def test_a_line_that_is_no_url_does_not_make_a_skipped_run_green():
    tally = Tally()
    tally.count(row_of("s"))
    tally.count({"outcome": "failed", "error": "invalid_url"})
    assert reaches("5", tally)
    tally.count(row_of("a"))
    assert not reaches("5", tally)


@pytest.mark.parametrize(
    ("fail_after", "nights", "wanted"),
    [
        (1, "..ss.s", "--!--!"),
        (1, "ss.", "---"),
        (1, ".(4)44", "-!-"),
        (1, ".(4)(4)44", "-!-"),
        (1, ".(4)w4", "-!-"),
        (1, ".(4)..", "-!-"),
        (1, "4(4)4", "!-"),
        (1, "c(4)44", "!!-"),
        (1, ".(s)ss", "-!-"),
        (2, ".5(5)55", "--!-"),
        (2, ".(5)..", "---"),
    ],
)
def test_an_alert_is_owed_until_a_run_prints_it(fail_after, nights, wanted):
    """A night in brackets is killed before its summary."""
    line, before, told = LineJudge(URL, None), parse_previous(None), ""
    for is_killed, night in re.findall(r"(\(?)([^()])", nights):
        row = row_of(night)
        after = remember(row, before, keep=fail_after - 1)
        alert = line.judge_and_compare(row, None, before, fail_after=fail_after)
        if not is_killed:
            told += "!" if alert or line.failure_state(row, before, fail_after).is_new else "-"
        after = after._replace(reported=list(before.as_reported) if is_killed else None)
        before = parse_previous(json.dumps(after))
    assert told == wanted
