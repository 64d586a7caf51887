"""Follows the links of settled pages, outward from the seeds.

It works from the ledger alone, so the links of a page that answered 304, or was fetched before a
resume, are followed just as those of a fresh one are.
"""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from scrapy.settings import BaseSettings

from crawlerproj.config.arguments import Arguments
from crawlerproj.follow.actions import ACTION_LINK, names_action
from crawlerproj.follow.candidates import Candidate, CandidateSink
from crawlerproj.follow.graph import Graph, LinkTarget, Page
from crawlerproj.follow.scope import (
    ANY_SITE,
    MAX_SEGMENTS,
    covering_scopes,
    path_of,
    seed_scope,
    site_of,
)
from crawlerproj.ledger.keys import is_url, route_in, url_in
from crawlerproj.ledger.lines import Line
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import Address, split

MAX_REPEATS = 4

_AT_ONCE = 500  # A page with very many links must not hold the event loop.
_MALFORMED = Fault("invalid_url", "The link is malformed.")


@dataclass(frozen=True, slots=True)
class TrapLimits:
    """The limits that keep a crawl out of endless sites. Zero turns one off."""

    depth: int
    queries: int
    length: int

    def reached_by(self, address: Address, depth: int) -> str | None:
        """Returns the name of the limit that a link is over, if any. It counts no queries."""
        if self.depth and depth > self.depth:
            return "TRAP_MAX_DEPTH"
        if self.length and len(address.url) > self.length:
            return "URLLENGTH_LIMIT"
        segments = path_of(address).split("/")[1:]
        if len(segments) > MAX_SEGMENTS:
            return "path depth"
        if len(segments) > MAX_REPEATS and max(Counter(segments).values()) > MAX_REPEATS:
            return "repeated path segments"
        return None


class Follower:
    """Hands the seeder each link of a settled page that is in scope and is no trap."""

    def __init__(
        self, graph: Graph, seeder: CandidateSink, arguments: Arguments, settings: BaseSettings
    ) -> None:
        self._graph, self._seeder, self._arguments = graph, seeder, arguments
        self._seeds = graph.seeds
        self._max_depth = settings["DEPTH_LIMIT"]
        self._traps = TrapLimits(
            0 if self._max_depth else settings["TRAP_MAX_DEPTH"],
            settings["TRAP_MAX_QUERIES"],
            settings["URLLENGTH_LIMIT"],
        )
        self._has_scope = lru_cache(maxsize=4096)(self._seeds.has_scope)
        self._login = lru_cache(maxsize=256)(self._seeds.login)
        # It comes with the id of its last link that was seen.
        self._half_followed: tuple[Page, int] | None = None

    def step(self) -> bool:
        """Follows one page, or some more of its links. Returns False if there is nothing to do."""
        if self._half_followed:
            self._follow(*self._half_followed)
            return True
        page = self._graph.pop_unexpanded()
        if page is None:
            return False
        if page.depth == 0 and is_url(page.key):
            self._learn_from_seed(page)
        if self._should_follow(page):
            self._follow(page)
        return True

    def _should_follow(self, page: Page) -> bool:
        if not page.final_url or 0 < self._max_depth <= page.depth:
            return False
        if page.depth == 0 or page.is_stylesheet:
            return True
        return self._arguments.follow != "none" and self._covers(split(page.final_url))

    def _learn_from_seed(self, page: Page) -> None:
        seed = split(url_in(page.key))
        if page.final_url:
            self._widen_scope(seed, split(page.final_url))
        if page.key != page.url and not route_in(page.key):
            self._seeds.add_alias(page.url, page.id)
        self._seeds.decide(site_of(seed), page.key)
        self._seeds.decide(ANY_SITE, page.key)

    def _widen_scope(self, seed: Address, final: Address) -> None:
        follow = self._arguments.follow
        scopes = {seed_scope(follow, final)}
        if not final.url.partition("?")[0].endswith(seed.url.removeprefix(seed.origin) + "/"):
            scopes.add(seed_scope(follow, seed))
        if not all(map(self._has_scope, scopes)):
            self._seeds.add_scopes(scopes)
            self._has_scope.cache_clear()

    def _covers(self, address: Address) -> bool:
        return any(map(self._has_scope, covering_scopes(self._arguments.follow, address)))

    def _follow(self, page: Page, after: int = 0) -> None:
        source, depth, found = page.url, page.depth + 1, []
        targets = self._graph.targets(page, after, _AT_ONCE)
        self._half_followed = (page, targets[-1].id) if len(targets) == _AT_ONCE else None
        for target in targets:
            if target.has_row:
                self._graph.bring_nearer(target.id, depth, source)
            elif candidate := self._candidate(page, target, source):
                found.append(candidate)
        if found:
            self._seeder.admit(found)

    def _candidate(self, page: Page, target: LinkTarget, source: str) -> Candidate | None:
        url = url_in(target.key)
        line = Line(target.key, None, url, None, page.depth + 1, source)
        if not is_url(target.key):
            return Candidate(line, _MALFORMED)
        address, arguments = split(url), self._arguments
        if self._seeds.hold(site_of(address), page.id):
            return None
        if seed := self._seeds.meant_by(url):
            self._graph.repoint(page.id, target.id, seed)
            return None
        is_covered = self._covers(address)
        if not is_covered and self._seeds.hold(ANY_SITE, page.id):
            return None
        is_within = is_covered and arguments.follow != "none"
        if not (is_within or arguments.external == "check" or (is_covered and target.is_asset)):
            return None
        if (is_within or page.is_stylesheet) and (trap := self._trap(address, line.depth)):
            self._graph.trap(target.id, trap)
            return None
        address = address._replace(auth=self._login(address.origin))
        has_key = arguments.url_secrets and arguments.url_secrets.hide(url) != url
        if (has_key or self._seeder.is_signed_in(address)) and names_action(url):
            return Candidate(line, ACTION_LINK)
        return Candidate(line, address, page.is_public, external=not is_within)

    def _trap(self, address: Address, depth: int) -> str | None:
        if reached := self._traps.reached_by(address, depth):
            return reached
        path, _, query = address.url.partition("?")
        if query and 0 < self._traps.queries < self._graph.count_query(path):
            return "TRAP_MAX_QUERIES"
        return None
