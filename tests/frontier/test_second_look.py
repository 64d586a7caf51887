"""A second look, with a crawl that answers at once and always in the same way."""

import pytest

from crawlerproj.frontier.limits import Limits
from crawlerproj.frontier.second_look import Result, SecondLook
from crawlerproj.ledger.held import HeldOnDisk
from crawlerproj.model.fetch import Target
from crawlerproj.model.sightings import PLAIN, REDIRECT, STATUS, TIMEOUT, Sighting, Signature
from crawlerproj.model.urls import address_of

CROWD = 100


class SteadyCrawl:
    open_requests = 0

    def __init__(self, signatures):
        self.signatures = {f"host{n}.test": one for n, one in enumerate(signatures, 1)}
        self.look = SecondLook(Limits(), self, HeldOnDisk(), patience=300)
        self.now, self.asked, self.causes = 0, [], {}

    def result_of(self, target):
        host = target.address.host
        signature = self.signatures[host]
        sighting = Sighting("page", abs(target.id), self.now, host, CROWD, signature=signature)
        is_ok = signature.kind in ("", REDIRECT)
        return Result(target, sighting, self.now, self.now, is_ok, signature != TIMEOUT, host)

    def run(self, steps):
        """Puts every result that is not plain in doubt, and gives the look some steps."""
        for number, host in enumerate(self.signatures, 1):
            result = self.result_of(Target(address_of(f"http://{host}/"), id=number))
            if not self.look.take(result, self.now):
                self.look.health.doubt([result.sighting])
        for self.now in range(1, steps):
            asked, self.asked = self.asked, []
            for target in asked:
                self.look.take(self.result_of(target), self.now)
            self.look.step(self.now, is_idle=True)
        return self

    def fetch(self, target):
        self.asked.append(target)

    def finish(self, result, cause, is_shared):
        self.causes[result.target.id] = cause

    def set_pace(self, window, is_paused):
        pass


@pytest.mark.parametrize(
    "doubted",
    [
        [Signature(REDIRECT, f"site{n}.test") for n in range(40)],
        [Signature(STATUS, "500")] * 6 + [TIMEOUT] * 2,
        [TIMEOUT] * 3 + [Signature(STATUS, str(400 + n % 20)) for n in range(50)],
    ],
    ids=["many rare kinds", "a few timeouts in a crowd", "both"],
)
def test_doubt_ends_though_some_kinds_are_too_rare_for_a_whole_sample(doubted):
    crawl = SteadyCrawl([PLAIN] * 4 + doubted).run(steps=100)
    assert not crawl.look.is_busy
    assert list(crawl.causes.values()) == [None] * len(doubted)
