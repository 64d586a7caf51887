"""The rule for doubt, in worlds whose truth is known."""

from random import Random

import pytest

from tests.frontier.simulation import START
from tests.frontier.worlds import (
    PORTAL,
    TROUBLES,
    Trouble,
    World,
    random_world,
    usual_kinds,
    usual_limits,
)

A_DAY = START + 86_400


def test_no_verdict_is_wrong_under_random_troubles_and_few_are_unknown():
    worlds = {seed: random_world(seed).run(A_DAY) for seed in range(30)}
    assert {seed: world.wrong() for seed, world in worlds.items() if world.wrong()} == {}
    unknown = sum(world.mistakes().total() for world in worlds.values())
    assert unknown <= sum(len(world.verdicts) for world in worlds.values()) / 100


def test_a_healthy_run_with_the_usual_dead_hosts_sends_under_a_hundredth_more():
    world = World(usual_limits(), usual_kinds(Random(1), 3000)).run(A_DAY)
    assert not world.mistakes() and world.looks < len(world.starts) / 100


@pytest.mark.parametrize("kinds", [["no name"] * 300, ["live"] * 50 + ["no name"] * 300])
def test_a_list_of_expired_domains_is_dead_and_soon(kinds):
    world = World(usual_limits(), kinds).run(A_DAY)
    assert not world.mistakes() and world.seconds < 20


def test_a_link_that_our_own_requests_overload_kills_nobody():
    assert not World(usual_limits(), ["live"] * 300, bears=10).run(A_DAY).mistakes()


@pytest.mark.parametrize("kind", sorted(TROUBLES))
def test_a_trouble_that_outlasts_outage_max_leaves_the_rest_unfinished(kind):
    trouble = Trouble(kind, 4, 86_400, 1)
    world = World(usual_limits(rate=20), ["live"] * 150, [trouble]).run(A_DAY)
    assert world.is_offline and 300 < world.seconds < 450
    assert set(world.verdicts.values()) == {"alive"}


@pytest.mark.parametrize("kind", ["no resolver", "no route", "silence", "another certificate"])
def test_failures_that_may_be_ours_prove_nothing_until_something_has_worked(kind):
    world = World(usual_limits(), ["live"] * 60, [Trouble(kind, 0, 86_400, 1)]).run(A_DAY)
    assert world.mistakes() == {("live", "unknown"): 60} and not world.looks


def test_nothing_is_asked_again_without_retries():
    limits = usual_limits(retries=0, rate=20, obey_robots=False)
    world = World(limits, ["live"] * 200, [Trouble("silence", 2, 6, 1)]).run(A_DAY)
    assert len(world.starts) == 200 and not world.wrong()


def test_a_title_that_many_sites_really_share_is_no_portal():
    world = World(usual_limits(rate=50), ["live"] * 400)
    world.title_of = lambda fetch: "Home" if int(fetch.host[4:-5]) > 200 else fetch.host
    world.run(A_DAY)
    assert 0 < world.looks < 50 and not world.is_offline and not world.mistakes()


def test_a_title_that_was_common_from_the_start_costs_no_look():
    world = World(usual_limits(rate=50), ["live"] * 400)
    world.title_of = lambda fetch: fetch.host if 4 < int(fetch.host[4:-5]) < 200 else "Home"
    assert not world.run(A_DAY).looks


def test_a_portal_that_answers_in_place_of_every_site_is_waited_out():
    world = World(usual_limits(rate=50), ["live"] * 400)
    world.title_of = lambda fetch: PORTAL if 8 < world.seconds < 40 else fetch.host
    assert world.run(A_DAY).mistakes().total() <= 1  # nothing is odd about the first such page


@pytest.mark.parametrize(("sites", "pages", "rate"), [(12, 1, 2), (3, 60, 20)])
def test_a_status_from_every_host_of_a_short_list_is_doubted(sites, pages, rate):
    trouble = Trouble("404", 7, 40, 1)
    world = World(usual_limits(rate=rate), ["live"] * sites, [trouble], pages=pages)
    assert not world.run(A_DAY).mistakes()
