"""The frontier's three invariants, under any order of answers, failures and stops."""

from collections import defaultdict
from math import inf
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from crawlerproj.frontier import robots
from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.frontier.limits import TIMER_SLACK, AutoThrottle, Backoff, HostLimits, Limits
from crawlerproj.model.outcomes import Fault
from tests.frontier.simulation import REFUSED, START, TIMED_OUT, Simulation, url_of

ROUNDING = 1e-6
HOSTS = 12
CRAWL_DELAYS = {"http://host3.test": 0.7}

host_limits = st.builds(
    HostLimits,
    concurrency=st.integers(1, 4),
    rate=st.sampled_from([0, 0, 2, 30]),
    delay=st.sampled_from([0, 0, 0.25]),
)
seeds = st.integers(0, 1 << 30)


def any_limits(**fixed):
    choices = {
        "concurrency": st.integers(1, 8),
        "off_wire": st.sampled_from([0, 2, 50]),
        "rate": st.sampled_from([0, 0, 5, 40]),
        "burst": st.integers(1, 5),
        "host": host_limits,
        "hosts": st.fixed_dictionaries({"host0.test": host_limits}),
        "autothrottle": st.sampled_from([None, AutoThrottle()]),
        "backoff": st.just(Backoff(0.2, 5)),
        "max_retry_after": st.just(10),
        "retries": st.integers(0, 3),
        "outage_max": st.sampled_from([0, 20]),
        "obey_robots": st.booleans(),
        "queue_size": st.sampled_from([1, 3, 1000]),
    }
    return st.builds(Limits, **choices | {name: st.just(value) for name, value in fixed.items()})


def simulate(limits, seed, is_hostile=True):
    random = Random(seed)
    trouble = [random.choice([0, 0.2, 0.6, 1]) * is_hostile for _ in range(HOSTS)]

    def server(fetch, now):
        latency = random.choice([0.001, 0.05, 0.3, 2]) * random.random()
        if random.random() < trouble[int(fetch.host[4:-5])]:
            return random.choice(
                [
                    AttemptResult(None, REFUSED, latency),
                    AttemptResult(None, TIMED_OUT, latency),
                    AttemptResult(None, Fault("dns", "No address.", True), latency),
                    AttemptResult(503, None, latency),
                    AttemptResult(429, None, latency, random.choice([0, 1, 3, 3, 60])),
                ]
            )
        if random.random() < 0.15:
            return AttemptResult(302, None, latency), url_of(random.randrange(HOSTS), "moved")
        # A 500 is retried, but says nothing against the host.
        return AttemptResult(random.choice([200, 200, 404, 500]), None, latency)

    def rules(fetch):
        return robots.Rules(delay=CRAWL_DELAYS.get(fetch.target.address.origin, 0))

    simulation = Simulation(limits, server, rules=rules, seed=seed)
    total = 0
    for at in (0, random.uniform(0, 3), random.uniform(0, 20)):
        hosts = [min(random.randrange(HOSTS), random.randrange(HOSTS)) for _ in range(25)]
        simulation.add([url_of(host, total + n) for n, host in enumerate(hosts)], START + at)
        total += len(hosts)
    return simulation, total


def add_waits(simulation, seed):
    """Slow connections, two servers that the hosts share, and a pause."""
    random = Random(seed)
    simulation.connect_time = lambda fetch: random.choice([0, 0, 0.1, 5])
    simulation.address_of = lambda fetch: f"192.0.2.{int(fetch.host[4:-5]) % 2}"
    simulation.pause(START + random.uniform(0, 10), random.uniform(0, 10))


def own_limits(limits, host):
    return limits.hosts.get(host, limits.host)


def assert_within_bucket(times, rate, burst):
    for first in range(len(times) if rate else 0):
        for last in range(first + burst, len(times)):
            tokens = burst + rate * (times[last] - times[first] + TIMER_SLACK + ROUNDING)
            assert last - first + 1 <= tokens


def assert_each_ends_once(simulation, total):
    frontier = simulation.frontier
    assert sorted(simulation.ends) == list(range(1, total + 1))
    assert (frontier.open, frontier.waiting, frontier._pool.off_wire) == (0, 0, 0)


@settings(max_examples=100)
@given(any_limits(), seeds)
def test_no_limit_is_ever_broken_and_every_url_ends_once(limits, seed):
    simulation, total = simulate(limits, seed)
    times = defaultdict(list)

    def check(fetch):
        now, own, earlier = simulation.now, own_limits(limits, fetch.host), times[fetch.host]
        assert simulation.open.total() < limits.concurrency
        assert simulation.open[fetch.host] < own.concurrency
        assert now >= max(fetch.due, simulation.paused_until[fetch.host]) - ROUNDING
        asked = CRAWL_DELAYS.get(fetch.origin, 0) * (
            limits.obey_robots and fetch.target.purpose == "page"
        )
        assert not earlier or now - earlier[-1] >= max(own.delay, asked) - ROUNDING
        earlier.append(now)

    simulation.on_start = check
    assert_each_ends_once(simulation.run(), total)
    assert_within_bucket([time for time, *_ in simulation.starts], limits.rate, limits.burst)
    for host, own_times in times.items():
        assert_within_bucket(own_times, own_limits(limits, host).rate, 1)


@settings(max_examples=50)
@given(any_limits(autothrottle=None, obey_robots=False), seeds)
def test_it_never_idles_while_something_may_start(limits, seed):
    simulation, total = simulate(limits, seed, is_hostile=False)
    last_start, full_at = defaultdict(lambda: -inf), [-inf]

    def note(fetch):
        last_start[fetch.host] = simulation.now
        if limits.rate:
            full_at[0] = max(full_at[0], simulation.now) + 1 / limits.rate

    def check():
        if simulation.open.total() == limits.concurrency:
            return
        token_at = full_at[0] - (limits.burst - 1) / limits.rate if limits.rate else -inf
        for host, due in simulation.waiting.values():
            own = own_limits(limits, host)
            if simulation.open[host] < own.concurrency:
                gap = max(own.delay, 1 / own.rate if own.rate else 0)
                may_start = max(due, token_at, last_start[host] + gap) + ROUNDING
                assert simulation.now < may_start
                assert simulation.frontier.wake_at <= may_start

    simulation.on_start, simulation.on_rest = note, check
    assert len(simulation.run().ends) == total


@settings(max_examples=60)
@given(any_limits(), seeds)
def test_requests_that_wait_with_no_worker_stay_within_the_limits(limits, seed):
    simulation, total = simulate(limits, seed)
    add_waits(simulation, seed)

    def check(fetch):
        assert simulation.open.total() < limits.concurrency
        assert simulation.open[fetch.host] < own_limits(limits, fetch.host).concurrency
        assert simulation.frontier.open <= limits.concurrency + limits.off_wire

    simulation.on_start = check
    assert_each_ends_once(simulation.run(), total)


@settings(max_examples=60)
@given(any_limits(), seeds, st.floats(0.01, 25), st.booleans())
def test_after_a_stop_each_url_has_ended_or_is_handed_back(limits, seed, seconds, has_waits):
    simulation, _ = simulate(limits, seed)
    if has_waits:
        add_waits(simulation, seed)
    simulation.run(until=START + seconds)
    accounted = sorted([*simulation.ends, *simulation.stop()])
    assert accounted == list(range(1, len(accounted) + 1))
    assert len(accounted) in (25, 50, 75)
