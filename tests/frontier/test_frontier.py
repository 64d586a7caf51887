"""How well the frontier schedules, and how it treats hosts in trouble. The clock is fake."""

from collections import Counter
from random import Random

import pytest

from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.frontier.limits import AutoThrottle, HostLimits, Limits
from tests.frontier.simulation import NO_SUCH_NAME, REFUSED, START, TIMED_OUT, Simulation, url_of

FINE = AttemptResult(200, None, 0.05)
THROTTLED = Limits(autothrottle=AutoThrottle())


def one_host(server, count=200, limits=THROTTLED):
    return Simulation(limits, server).add(url_of(0, page) for page in range(count)).run()


def results(simulation):
    return Counter(simulation.ends.values())


@pytest.mark.parametrize("order", ["sorted", "reversed", "shuffled"])
@pytest.mark.parametrize(
    "work",
    [
        [(8 + 160 // (1 + host), 0.12 + host * 7 % 12 * 0.02) for host in range(120)],
        [(60, 0.1)] * 100 + [(12, 3.2)],  # the critical host is small but slow
        [(5, 0.2)] * 1500 + [(400, 0.2)],  # more hosts than memory holds
    ],
    ids=["mixed", "small and slow", "many hosts"],
)
def test_the_crawl_takes_little_more_than_the_limits_demand(work, order):
    urls = [url_of(host, page) for host, (size, _) in enumerate(work) for page in range(size)]
    if order == "reversed":
        urls.reverse()
    elif order == "shuffled":
        Random(1).shuffle(urls)
    limits = Limits(concurrency=32, host=HostLimits(concurrency=2))
    simulation = Simulation(
        limits, lambda fetch, _: AttemptResult(200, None, work[int(fetch.host[4:-5])][1])
    )
    seconds = [size * latency for size, latency in work]
    assert simulation.add(urls).run().seconds <= 1.15 * max(sum(seconds) / 32, max(seconds) / 2)


def test_hosts_and_fetches_in_memory_are_bounded():
    limits = Limits(concurrency=4, queue_size=20)
    simulation = Simulation(
        limits, lambda fetch, _: FINE if fetch.retries else AttemptResult(500, None, 0.1)
    )
    pool = simulation.frontier._pool

    def check():
        assert len(pool.hosts) <= 3 * 20 and pool.buffered <= 2 * 20

    simulation.on_rest = check
    simulation.add(url_of(host, page) for host in range(300) for page in range(4)).run()
    assert results(simulation) == {"ok": 1200}


@pytest.mark.parametrize(
    ("feedback", "verdict"),
    [
        (AttemptResult(None, REFUSED), "host_down"),
        (AttemptResult(503), "throttled"),
        (AttemptResult(429), "throttled"),
    ],
)
def test_a_dead_host_is_probed_with_different_urls_then_given_up(feedback, verdict):
    simulation = one_host(lambda *_: feedback, count=1000)
    urls = [url for *_, url in simulation.starts]
    assert results(simulation)[verdict] >= 985
    assert len(urls) <= 25 and len(set(urls[-3:])) == 3


@pytest.mark.parametrize("feedback", [AttemptResult(None, REFUSED), AttemptResult(503)])
def test_a_host_that_drops_out_for_a_few_seconds_loses_no_url(feedback):
    simulation = one_host(lambda _, now: feedback if 1 < now - START < 6 else FINE)
    assert results(simulation) == {"ok": 200}


@pytest.mark.parametrize(
    "feedback", [AttemptResult(None, REFUSED), AttemptResult(503), AttemptResult(429)]
)
def test_a_host_that_turns_every_url_away_once_loses_none(feedback):
    simulation = one_host(lambda fetch, _: FINE if fetch.retries else feedback, limits=Limits())
    assert results(simulation) == {"ok": 200}


def test_a_dead_host_behind_redirects_is_given_up_too():
    def server(fetch, now):
        if fetch.host == "host0.test":
            return AttemptResult(302, None, 0.05), fetch.url.replace("host0", "host1")
        return AttemptResult(429)

    simulation = one_host(server)
    assert results(simulation) == {"throttled": 200}
    assert len(simulation.times_on(1)) <= 25


def test_a_run_of_hanging_pages_does_not_skip_urls_a_healthy_host():
    def server(fetch, now):
        return (
            AttemptResult(None, TIMED_OUT, 30) if int(fetch.url.rpartition("/")[2]) < 20 else FINE
        )

    assert results(one_host(server)) == {"ok": 180, "timeout": 20}


def test_a_failed_look_up_is_retried_once_for_the_whole_host():
    simulation = one_host(lambda *_: AttemptResult(None, NO_SUCH_NAME, 0.01))
    assert results(simulation) == {"dns": 200}
    assert len(simulation.starts) <= 2 * THROTTLED.host.concurrency


def test_a_host_that_asks_for_too_much_patience_is_asked_no_more():
    simulation = one_host(lambda *_: AttemptResult(429, None, 0.01, 3600))
    assert results(simulation) == {"throttled": 200}
    assert simulation.seconds < 10


def test_autothrottle_settles_near_a_hosts_quota():
    accepted = []

    def server(fetch, now):
        if sum(now - time < 1 for time in accepted[-10:]) == 10:
            return AttemptResult(429, None, 0.005)
        accepted.append(now)
        return AttemptResult(200, None, 0.005)

    simulation = one_host(server, count=1000)
    assert results(simulation) == {"ok": 1000}
    assert len(simulation.starts) < 1100 and simulation.seconds < 160


def test_autothrottle_recovers_after_a_squeeze():
    simulation = one_host(
        lambda _, now: AttemptResult(503) if now - START < 3 else FINE, count=2000
    )
    times = simulation.times_on(0)
    assert times[-1] - times[-101] == pytest.approx(100 * FINE.latency / 2, rel=0.05)


@pytest.mark.parametrize("status", [200, 301, 404])
def test_autothrottle_aims_at_its_target_concurrency_whatever_the_status(status):
    simulation = one_host(lambda *_: AttemptResult(status, None, 0.5))
    assert simulation.seconds == pytest.approx(200 * 0.5 / 2, rel=0.05)


def test_a_bucket_gives_its_burst_and_then_ticks():
    limits = Limits(rate=10, burst=3, host=HostLimits(concurrency=10))
    times = [time - START for time in one_host(lambda *_: FINE, 6, limits).times_on(0)]
    assert times == pytest.approx([0, 0, 0, 0.1, 0.2, 0.3], abs=1e-6)
