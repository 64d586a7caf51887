"""The driver's books, against workers that are played by the test."""

from collections import Counter
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawlerproj.cluster.batch import REST_AFTER_LOSS, BatchReport, HostSummary, ReturnedHost
from crawlerproj.cluster.planner import Planner
from crawlerproj.cluster.shares import RATE_PARTS
from crawlerproj.frontier.backlog import Queued
from crawlerproj.frontier.limits import HostLimits, Limits
from crawlerproj.items import UrlItem
from crawlerproj.ledger.backlog import DiskBacklog


def planner_of(sizes, **limits):
    planner = Planner(DiskBacklog(), Limits(**limits))
    names = [f"h{host}" for host, size in enumerate(sizes) for _ in range(size)]
    planner.add([Queued(h, f"http://{h}", n, n, f"http://{h}/{n}") for n, h in enumerate(names, 1)])
    return planner


def returned(host, leftovers=(), summary=None, wake=0, paused_until=-inf, left_open=0):
    summary = summary or HostSummary()
    return ReturnedHost(host.name, summary, list(leftovers), wake, paused_until, left_open)


def items(fetches):
    return [UrlItem.of(fetch, None) for fetch in fetches]


@settings(max_examples=40)
@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=8),
    st.integers(1, 4),
    st.integers(1, 12),
    st.randoms(use_true_random=False),
)
def test_every_url_ends_once_and_no_host_or_share_is_in_two_tasks(sizes, most_tasks, slots, random):
    planner = planner_of(sizes, concurrency=slots, rate=50, queue_size=5)
    out, ended, now = [], [], 1.0
    for turn in range(1000):
        out += planner.plan(most_tasks, now := now + 1)
        if not out:
            break
        names = [host.name for batch in out for host in batch.hosts]
        parts = [part for batch in out for part in batch.rate_parts]
        assert len(set(names)) == len(names) and len(set(parts)) == len(parts)
        assert all(batch.slots and batch.rate_parts for batch in out)
        assert sum(batch.slots for batch in out) <= slots and len(out) <= most_tasks
        batch = out.pop(random.randrange(len(out)))
        if turn < 20 and random.random() < 0.2:
            planner.take_back(planner.tasks[batch.number], now)
            continue
        report = BatchReport(batch.number, "worker")
        for host in batch.hosts:
            done = random.randint(1, len(host.fetches))
            report.items += items(host.fetches[:done])
            report.hosts.append(returned(host, host.fetches[done:]))
        ended += [item.result.id for item in report.items]
        planner.take(report, now)
    assert sorted(ended) == list(range(1, sum(sizes) + 1))


def test_a_single_host_gets_the_whole_rate():
    (batch,) = planner_of([1000], rate=20).plan(4, 1)
    assert len(batch.rate_parts) == RATE_PARTS
    assert 20 * batch.seconds < len(batch.hosts[0].fetches) < 200


def test_the_host_with_the_most_time_left_goes_first():
    planner = planner_of([500, 20], concurrency=1, hosts={"h1": HostLimits(delay=5)})
    (batch,) = planner.plan(2, 1)
    assert batch.hosts[0].name == "h1"


def test_a_resting_host_joins_no_batch():
    planner = planner_of([2])
    (batch,) = planner.plan(1, 1)
    (host,) = batch.hosts
    planner.take(BatchReport(batch.number, "w", hosts=[returned(host, host.fetches, wake=60)]), 2)
    assert (len(planner.plan(1, 59)), len(planner.plan(1, 60))) == (0, 1)


def test_a_count_limit_bounds_what_is_out():
    batches = planner_of([50, 50]).plan(2, 1, most_urls=7)
    assert sum(len(host.fetches) for batch in batches for host in batch.hosts) == 7


@pytest.fixture
def hanging():
    """A planner whose one host has come back from a first batch with one request still open."""
    planner = planner_of([5], concurrency=4)
    (batch,) = planner.plan(1, 1)
    (host,) = batch.hosts
    _, quick, *rest = host.fetches
    back = returned(host, rest, HostSummary(b"early"), left_open=1)
    planner.take(BatchReport(0, "w", items([quick]), hosts=[back], slots=1, is_final=False), 2)
    return planner, host


def test_a_hanging_request_keeps_one_place_of_its_host_and_of_the_total(hanging):
    (batch,) = hanging[0].plan(1, 5)
    (host,) = batch.hosts
    assert (batch.slots, host.open_elsewhere, len(host.fetches)) == (3, 1, 3)


@pytest.mark.parametrize("has_gone_on", [False, True])
def test_a_late_answer_s_pause_reaches_its_host(hanging, has_gone_on):
    planner, host = hanging
    others = planner.plan(1, 5) if has_gone_on else []
    late = returned(host, summary=HostSummary(b"late"), paused_until=90)
    planner.take(BatchReport(0, "w", items(host.fetches[:1]), hosts=[late]), 6)
    for other in others:
        back = returned(other.hosts[0], other.hosts[0].fetches, HostSummary(b"newer"))
        planner.take(BatchReport(other.number, "w", hosts=[back]), 7)
    (host,) = planner.plan(1, 8)[0].hosts
    expected = (b"newer", 90) if has_gone_on else (b"late", -inf)
    assert (host.summary.state, host.quiet_until, host.open_elsewhere) == (*expected, 0)


def test_a_worker_lost_after_its_task_costs_only_what_it_had_open(hanging):
    planner, _ = hanging
    planner.take_back(planner.tasks[0], 3)
    (host,) = planner.plan(1, 4)[0].hosts
    assert Counter(fetch.target.id for fetch in host.fetches) == Counter([1, 3, 4, 5])


def test_the_hosts_of_a_lost_task_rest():
    planner = planner_of([2])
    planner.plan(1, 1)
    planner.take_back(planner.tasks[0], 2)
    assert planner.plan(1, 2)[0].hosts[0].quiet_until == 2 + REST_AFTER_LOSS
