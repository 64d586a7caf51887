"""Worlds whose truth is known, with troubles on our side, crawled on a fake clock.

The frontier, the retry policy and the second look are the real ones. To try more worlds than the
suite does: python -m tests.frontier.worlds FIRST_SEED COUNT
"""

import sys
from collections import Counter
from random import Random
from typing import NamedTuple

from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.frontier.limits import AutoThrottle, Limits
from crawlerproj.frontier.second_look import Result, SecondLook
from crawlerproj.ledger.held import HeldOnDisk
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import (
    NEVER_PROOF,
    PAGE,
    PLAIN,
    Cause,
    Signature,
    redirect_signature,
)
from crawlerproj.verdicts.verdict import verdict_of
from tests.frontier.simulation import NO_SUCH_NAME, REFUSED, START, TIMED_OUT, Simulation, url_of

PORTAL = "http://portal.test/"
NO_CONNECTION = Fault("timeout", "No connection.", True, cause=Cause.NO_CONNECTION)
USUAL_SHARES = {"live": 70, "no name": 11, "refuses": 3, "black hole": 4, "404": 8, "500": 4}
TROUBLES = {
    "no such name": AttemptResult(None, NO_SUCH_NAME, 0.01),
    "no resolver": AttemptResult(None, Fault("dns", "Try again.", True, cause=Cause.RESOLVER)),
    "no route": AttemptResult(None, Fault("connect", "No route.", True, cause=Cause.NO_ROUTE)),
    "firewall rejects": AttemptResult(None, REFUSED, 0.001),
    "silence": AttemptResult(None, NO_CONNECTION, 10),
    "hang-ups": AttemptResult(None, Fault("protocol", "Closed.", True), 0.05),
    "cut answers": AttemptResult(200, Fault("protocol", "Cut short.", True), 0.2),
    "another certificate": AttemptResult(None, Fault("tls", "Unknown authority."), 0.05),
    "portal": (AttemptResult(302, None, 0.01), PORTAL),
    **{str(status): AttemptResult(status, None, 0.01) for status in (403, 404, 410, 502, 503)},
}
_TICK = 0.2


class Trouble(NamedTuple):
    kind: str
    begins: float  # seconds into the run
    ends: float
    share: float  # of the requests that it spoils


class World(Simulation):
    """Sites of known kinds. `bears` is how many requests the link takes before all time out."""

    def __init__(self, limits, kinds, troubles=(), bears=None, pages=1, seed=0):
        super().__init__(limits, self._answer, seed=seed)
        self.kinds, self.troubles, self.bears, self.pages = kinds, troubles, bears, pages
        self.verdicts, self.looks, self.is_offline = {}, 0, False
        self.title_of = lambda fetch: ""
        self._chance = Random(seed)
        self._latencies = [min(self._chance.lognormvariate(-1.5, 0.7), 5) for _ in kinds]
        self.look = SecondLook(limits, self, HeldOnDisk(), limits.outage_max)
        self.on_sighting = lambda sighting: self.look.note(sighting, self.now)
        self.on_start, self.on_redirect = self._check_limits, self._note_redirect
        self.connect_time = lambda fetch: 10 * (self._kind_of(fetch) == "black hole")
        self.add(url_of(site, page) for site in range(len(kinds)) for page in range(pages))
        self.schedule(START, self._tick)

    def mistakes(self):
        """Counts the rows that are not right, by the site's kind and the verdict."""
        found = Counter()
        for number in range(len(self.kinds) * self.pages):
            kind, verdict = self.kinds[number // self.pages], self.verdicts.get(number + 1)
            if verdict != ("alive" if kind == "live" else "dead"):
                found[kind, verdict] += 1
        return found

    def wrong(self):
        return {key: count for key, count in self.mistakes().items() if key[1] != "unknown"}

    def end_page(self, fetch, fault):
        sighting = (fault and fault.sighting) or fetch.sighting
        if (signature := redirect_signature(fetch.target.address.host, fetch.host)) != PLAIN:
            sighting = sighting._replace(signature=signature, host=fetch.target.address.host)
        title = "" if fault or signature != PLAIN else self.title_of(fetch)
        if title:
            sighting = sighting._replace(signature=Signature(PAGE, title))
            if sighting.series:
                self.on_sighting(sighting)
        row = {"outcome": "ok", **(fault.columns if fault else {}), "status": fetch.status}
        is_proof = not (fault and fault.cause in NEVER_PROOF)
        verdict = verdict_of(row) if is_proof else "unknown"
        verdict = "the portal" if fetch.url == PORTAL or title == PORTAL else verdict
        began_at = min(fetch.began_at, sighting.at)
        facts = not fault, bool(fetch.status), fetch.host, None, verdict, title
        result = Result(fetch.target, sighting, began_at, self.now, *facts)
        if self.look.take(result, self.now):
            self.finish(result, None, False)

    # What a second look needs from the crawl.

    @property
    def open_requests(self):
        return self.frontier.slots_in_use

    def fetch(self, target):
        self.looks += target.is_look
        self.frontier.push(Fetch.of(target), self.now)

    def finish(self, result, cause, is_shared):
        assert result.target.id not in self.verdicts, "a URL ended twice"
        self.verdicts[result.target.id] = "unknown" if cause else result.item

    def set_pace(self, window, is_paused):
        self.frontier.window, self.frontier.is_paused = window, is_paused

    def note_outage(self, signatures):
        pass

    def note_outage_ended(self, seconds):
        pass

    def stop_offline(self, signatures):
        self.is_offline, self.until = True, self.now

    def _tick(self):
        is_idle = not (self.frontier.open or self.frontier.waiting)
        self.look.step(self.now, is_idle)
        if self.frontier.open or self.frontier.waiting or self.look.is_busy:
            self.schedule(self.now + _TICK, self._tick)

    def _answer(self, fetch, now):
        if fetch.host == "portal.test":
            return AttemptResult(200, None, 0.02)
        kind, latency = self._kind_of(fetch), self._latencies[int(fetch.host[4:-5])]
        for trouble in self.troubles:
            is_on = trouble.begins <= now - START < trouble.ends
            if is_on and self._chance.random() < trouble.share:
                return TROUBLES[trouble.kind]
        faults = {"no name": NO_SUCH_NAME, "refuses": REFUSED, "black hole": NO_CONNECTION}
        if kind in faults:
            return AttemptResult(None, faults[kind], 0.02)
        if fetch.target.purpose == "robots":
            return AttemptResult(404, None, latency)
        if kind == "never answers":
            return AttemptResult(None, TIMED_OUT, self.limits.timeout)
        if self.bears and self.open.total() > self.bears:
            return AttemptResult(200, TIMED_OUT, self.limits.timeout)
        return AttemptResult(200 if kind == "live" else int(kind), None, latency)

    def _note_redirect(self, fetch, target):
        if fetch.sighting.series:
            signature = redirect_signature(fetch.host, target.host)
            self.on_sighting(fetch.sighting._replace(signature=signature))

    def _kind_of(self, fetch):
        return "live" if fetch.host == "portal.test" else self.kinds[int(fetch.host[4:-5])]

    def _check_limits(self, fetch):
        limits = self.limits
        assert self.open.total() < limits.concurrency
        assert self.open[fetch.host] < limits.host.concurrency
        assert fetch.host == "portal.test" or int(fetch.host[4:-5]) < len(self.kinds)


def usual_limits(**changes):
    usual = {"autothrottle": AutoThrottle(), "outage_max": 300, "off_wire": 1000}
    return Limits(**usual | {"obey_robots": True} | changes)


def usual_kinds(chance, count):
    return chance.choices(list(USUAL_SHARES), list(USUAL_SHARES.values()), k=count)


def random_world(seed):
    """Returns a world with one to three troubles, which begin while most of the list is to come."""
    chance = Random(seed)
    sites, pages = chance.choice([(300, 1), (500, 1), (100, 4)])
    rate, obeys_robots = chance.choice([10, 30, 100]), chance.random() < 0.7
    limits = usual_limits(rate=rate, concurrency=chance.choice([16, 128]), obey_robots=obeys_robots)
    seconds = sites * pages / rate
    troubles = []
    for kind in chance.sample(sorted(TROUBLES), chance.randint(1, 3)):
        begins = chance.uniform(0.1, 0.8) * seconds
        lasts = chance.choice([2, 10, 40, 120]) * chance.uniform(0.5, 1.5)
        troubles.append(Trouble(kind, begins, begins + lasts, chance.choice([0.5, 0.7, 0.9, 1])))
    bears = chance.choice([None, None, None, 12])
    return World(limits, usual_kinds(chance, sites), troubles, bears, pages, seed)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    failed = rows = unknown = 0
    for seed in range(first, first + count):
        world = random_world(seed).run(until=START + 20_000)
        rows, unknown = rows + len(world.verdicts), unknown + world.mistakes().total()
        failed += bool(world.wrong())
        if world.mistakes():
            print(seed, dict(world.mistakes()), world.troubles, flush=True)
    print(f"{count - failed} of {count} worlds hold; {unknown} of {rows} rows are not right.")
