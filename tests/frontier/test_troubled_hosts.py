"""Deploys, quotas, flakiness, shared servers and dead hosts, on a fake clock."""

from collections import Counter, deque
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.frontier.limits import AutoThrottle, Limits
from crawlerproj.frontier.quota import Quota
from crawlerproj.model.outcomes import Fault
from tests.frontier.simulation import REFUSED, START, TIMED_OUT, Simulation, url_of

LIMITS = Limits(autothrottle=AutoThrottle(), outage_max=300, off_wire=1000)
FINE = AttemptResult(200, None, 0.05)
AWAY = [AttemptResult(503), AttemptResult(502), AttemptResult(429), AttemptResult(None, REFUSED)]
AWAY.append(AttemptResult(None, Fault("tls", "Hung up.", retryable=True, no_tls=True)))
seeds = st.integers(0, 1 << 30)


def one_host(server, count=200, limits=LIMITS, seed=0):
    simulation = Simulation(limits, server, seed=seed)
    return simulation.add(url_of(0, page) for page in range(count)).run()


def one_server(server, names=600, seed=0):
    simulation = Simulation(replace(LIMITS, obey_robots=True), server, seed=seed)
    simulation.address_of = lambda fetch: "192.0.2.1"
    return simulation.add(url_of(name) for name in range(names)).run()


def results(simulation):
    return Counter(simulation.ends.values())


def sliding_limit(most, seconds, latency=0.05):
    accepted = deque(maxlen=most)

    def server(fetch, now):
        if len(accepted) == most and now - accepted[0] < seconds:
            return AttemptResult(429, None, 0.005)
        accepted.append(now)
        return AttemptResult(200, None, latency)

    return server


@settings(max_examples=30)
@given(st.sampled_from(AWAY), st.floats(1, 280), st.sampled_from([0.01, 0.2, 3]), seeds)
def test_a_host_that_comes_back_within_outage_max_loses_no_url(away, seconds, latency, seed):
    def server(fetch, now):
        is_away = 0 < now - START - 10 * latency < seconds
        return away if is_away else AttemptResult(200, None, latency)

    simulation = one_host(server, seed=seed)
    assert results(simulation) == {"ok": 200}
    assert len(simulation.starts) <= 200 + 15 + seconds / 8
    assert simulation.seconds <= seconds + 16 + 200 * latency * 2 + 15


@pytest.mark.parametrize("away", AWAY)
def test_a_host_that_stays_away_is_given_up_after_outage_max(away):
    simulation = one_host(lambda _, now: away if now - START > 1 else FINE)
    assert len(simulation.ends) == 200 and 300 < simulation.seconds < 400


@pytest.mark.parametrize("away", AWAY)
def test_a_host_that_never_gave_a_page_is_not_waited_for(away):
    assert one_host(lambda *_: away).seconds < 60


@pytest.mark.parametrize("bad", [AttemptResult(503), AttemptResult(429), AttemptResult(502)])
def test_one_bad_page_on_a_sound_host_is_not_waited_for(bad):
    simulation = one_host(lambda fetch, _: bad if fetch.url.endswith("/199") else FINE)
    assert results(simulation)["ok"] == 199 and simulation.seconds < 25


@settings(max_examples=15)
@given(st.integers(62, 250), seeds)
def test_a_quota_with_no_hint_loses_no_url(count, seed):
    used = Counter()

    def server(fetch, now):
        used[(now - START) // 40] += 1
        return FINE if used[(now - START) // 40] <= 60 else AttemptResult(429)

    simulation = one_host(server, count, seed=seed)
    assert results(simulation) == {"ok": count}
    assert simulation.seconds < (count // 60 + 1) * 40 + 16


@settings(max_examples=25)
@given(st.integers(4, 50), st.floats(2, 100), seeds)
def test_an_announced_quota_is_never_exceeded(most, window, seed):
    used, random = Counter(), Random(seed)

    def server(fetch, now):
        number, latency = now // window, random.uniform(0.01, 0.3)
        used[number] += 1
        quota = Quota(max(most - used[number], 0), max((number + 1) * window - now, 1))
        return AttemptResult(200, None, latency, quota=quota)

    simulation = one_host(server, 120, seed=seed)
    assert max(used.values()) <= most
    assert simulation.seconds <= (120 / (most - 3) + 1) * (window + 2) + 15


def test_a_spent_quota_ends_a_host_only_when_refusals_bear_it_out():
    spent, refused = (AttemptResult(one, None, 0.05, quota=Quota(0, 3600)) for one in (200, 429))
    assert results(one_host(lambda *_: spent)) == {"ok": 200}
    simulation = one_host(lambda _, now: refused if now > START + 1 else spent)
    assert results(simulation)["throttled"] > 100 and simulation.seconds < 20
    assert len(simulation.starts) < results(simulation)["ok"] + 12


def test_one_routes_spent_quota_costs_only_that_route():
    refused = AttemptResult(429, quota=Quota(0, 3600))
    simulation = one_host(lambda fetch, _: refused if fetch.url.endswith("5") else FINE)
    assert results(simulation) == {"ok": 180, "throttled": 20}


def test_a_503_with_a_wait_past_the_limit_is_the_pages_state():
    closed = AttemptResult(503, retry_after=86_400)
    simulation = one_host(lambda fetch, _: closed if fetch.url.endswith("5") else FINE)
    assert results(simulation) == {"ok": 180, "http": 20} and len(simulation.starts) == 200


@pytest.mark.parametrize("share", [0.1, 0.2, 0.3])
def test_a_flaky_host_gets_its_pace_back(share):
    seconds = []
    for seed in range(4):
        random = Random(seed)
        simulation = one_host(
            lambda *_, random=random: (
                AttemptResult(503, None, 0.05) if random.random() < share else FINE
            ),
            400,
            seed=seed,
        )
        assert results(simulation)["ok"] >= 399
        first_tries = {url: time for time, _, url in reversed(simulation.starts)}
        seconds.append(max(first_tries.values()) - START)
    assert max(seconds) <= 3 * 400 * 0.05 / 2


def test_random_429s_are_not_taken_for_a_quota_again_and_again():
    random = Random(0)
    simulation = one_host(lambda *_: AttemptResult(429) if random.random() < 0.4 else FINE, 400)
    assert results(simulation) == {"ok": 400} and simulation.seconds < 70


@pytest.mark.parametrize(("most", "seconds"), [(1, 1), (3, 1), (10, 1), (10, 10), (30, 5), (25, 1)])
def test_an_overloaded_host_is_not_taken_for_flaky(most, seconds):
    simulation = one_host(sliding_limit(most, seconds), 300)
    assert results(simulation) == {"ok": 300}
    assert len(simulation.starts) <= 300 * 1.5


@pytest.mark.parametrize(
    ("most", "refusal", "most_refusals"),
    [
        (4, AttemptResult(503, None, 0.005), 250),
        (24, AttemptResult(429, None, 0.005), 250),
        (24, AttemptResult(None, Fault("protocol", "Closed.", True), 0.005), 800),
    ],
)
def test_names_on_a_server_that_takes_few_at_once_are_paced_together(most, refusal, most_refusals):
    ends = deque()

    def server(fetch, now):
        while ends and ends[0] <= now:
            ends.popleft()
        if len(ends) >= most:
            return refusal
        ends.append(now + 0.2)
        return AttemptResult(200, None, 0.2)

    simulation = one_server(server)
    assert results(simulation) == {"ok": 600}
    assert len(simulation.starts) <= 1200 + most_refusals
    assert simulation.seconds <= 2.2 * 1200 * 0.2 / most + 6


def test_names_on_a_server_with_a_rate_limit_are_paced_together():
    simulation = one_server(sliding_limit(10, 1), names=300)
    assert results(simulation) == {"ok": 300} and len(simulation.starts) <= 600 + 250


@pytest.mark.parametrize(("status", "share"), [(503, 0.05), (429, 0.1), (503, 0.25)])
def test_an_address_with_some_refusing_sites_is_not_held_back(status, share):
    down = {f"host{name}.test" for name in Random(0).sample(range(600), int(600 * share))}

    def server(fetch, now):
        if fetch.host in down:
            return AttemptResult(status, None, 0.005)
        return AttemptResult(200, None, 0.5)

    starts = one_server(server).starts
    assert max(time for time, host, _ in starts if host not in down) - START <= 1200 * 0.5 / 128


@pytest.mark.parametrize("failure", [AttemptResult(503, None, 0.1), AttemptResult(None, REFUSED)])
def test_a_server_that_refuses_at_any_pace_is_soon_left_to_fail(failure):
    simulation = one_server(lambda *_: failure, names=200)
    assert len(simulation.ends) == 200 and simulation.seconds < 60


def test_first_attempts_go_before_retries_of_the_silent():
    def server(fetch, now):
        is_dead = int(fetch.host[4:-5]) < 4
        return AttemptResult(None, TIMED_OUT, 3) if is_dead else AttemptResult(200, None, 1)

    simulation = Simulation(Limits(concurrency=4), server)
    simulation.add(url_of(host) for host in range(100)).run()
    assert len({url for *_, url in simulation.starts[:100]}) == 100


def test_a_name_that_says_try_again_gets_all_its_retries():
    again = AttemptResult(None, Fault("dns", "Try again.", True), 0.01)
    assert results(one_host(lambda _, now: again if now - START < 6 else FINE)) == {"ok": 200}
    simulation = one_host(lambda *_: again)
    assert results(simulation) == {"dns": 200} and simulation.seconds < 30
