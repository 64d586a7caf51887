"""When a page is taken. Time is made up here."""

from itertools import count

import pytest

from crawlerproj.render.readiness import Readiness, Snapshot, Traffic

DONE = Snapshot(is_loaded=True, changes=1, visible=1000, next_timer=None)
IDLE = Traffic()


def taken_at(snapshot, traffic=IDLE, seconds=30, **options):
    """`snapshot` may be a function of the time. None: the page times out."""
    readiness = Readiness(0, seconds, **options)
    for now in (step / 20 for step in count()):
        if now > seconds:
            break
        if readiness.is_ready(snapshot(now) if callable(snapshot) else snapshot, traffic, now):
            return now
    return None


def restless(now):
    return DONE._replace(changes=round(now * 20))


def timer_at(due):
    return lambda now: DONE._replace(next_timer=due - now if now < due else None)


@pytest.mark.parametrize(
    ("snapshot", "traffic", "expected"),
    [
        pytest.param(DONE, IDLE, 0.25, id="still"),
        pytest.param(DONE._replace(visible=0), IDLE, 1, id="blank"),
        pytest.param(DONE._replace(is_loaded=False), IDLE, 1, id="left open"),
        pytest.param(timer_at(2), IDLE, 2.25, id="a near timer"),
        pytest.param(timer_at(20), IDLE, 0.25, id="a far timer"),
        pytest.param(DONE._replace(next_timer=0.1), IDLE, 3.2, id="timers that change nothing"),
        pytest.param(restless, IDLE, 5, id="always changing"),
        pytest.param(DONE, Traffic(open=1), 5, id="a long poll"),
        pytest.param(DONE._replace(visible=7), Traffic(open=1), 10, id="bare and fetching"),
    ],
)
def test_a_page_is_taken_once_waiting_is_unlikely_to_help(snapshot, traffic, expected):
    assert taken_at(snapshot, traffic) == pytest.approx(expected, abs=0.11)


def test_a_restless_page_is_taken_before_a_short_timeout():
    assert taken_at(restless, seconds=2) < 2


def test_timers_can_be_ignored():
    assert taken_at(timer_at(2), heeds_timers=False) == taken_at(DONE)


def test_a_page_is_not_taken_while_it_waits_for_its_scripts_or_for_our_limits():
    assert taken_at(DONE._replace(is_loaded=False), Traffic(open=1)) is None
    assert taken_at(DONE, Traffic(queued=1)) is None
