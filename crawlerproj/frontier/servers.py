"""Servers that several host names share.

An address is paced, as one host is, once several of its names have refused us lately. A CDN's
address looks the same when some of its sites are down, so the pace is kept only while many names
refuse, or once the server has proved to be overloaded: it serves URLs that it has turned away.
"""

from collections import deque
from itertools import islice
from math import inf

from cachetools import LRUCache

from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.frontier.limits import Limits
from crawlerproj.frontier.throttle import Throttle
from crawlerproj.model.fetch import Fetch

_REMEMBERED = 1000
# A server is suspect if this share of its kept outcomes are refusals.
_KEPT, _SUSPECT_SHARE = 200, 0.35
_RECENT, _RECENT_REFUSALS, _REFUSING_NAMES = 20, 4, 3
_PROOF = 3  # This many served retries, each within `_KEPT` answers of the last, prove an overload.
_LONGEST_GAP = 4.0
_PATIENCE = 15.0  # This is the wait for a server that has only refused. Others get OUTAGE_MAX.


class _Server:
    def __init__(self, now: float) -> None:
        # Each is the name that refused, or None for an answer.
        self.outcomes: deque[str | None] = deque(maxlen=_KEPT)
        self.answer_times: deque[float] = deque(maxlen=_KEPT)
        self.throttle = Throttle()
        self.last_start = self.paused_until = -inf
        self.hopeless_at = now + _PATIENCE
        self.served_retries = self.answers_since_retry = 0
        self.is_hopeless = False  # No pace helps, so each name is left to fail by itself.

    @property
    def gap(self) -> float:
        return min(1 / self.throttle.rate, _LONGEST_GAP)

    @property
    def is_paced(self) -> bool:
        return self.throttle.rate < inf and not self.is_hopeless

    @property
    def is_complaining(self) -> bool:
        """Returns True if several of its names have refused us lately."""
        names = [name for name in islice(reversed(self.outcomes), _RECENT) if name]
        return len(names) >= _RECENT_REFUSALS and len(set(names)) >= _REFUSING_NAMES

    @property
    def is_overloaded(self) -> bool:
        return self.served_retries >= _PROOF

    @property
    def is_suspect(self) -> bool:
        """Returns True if it refuses too much for a few broken sites to explain."""
        refusals = len(self.outcomes) - self.outcomes.count(None)
        return self.is_overloaded or refusals >= _SUSPECT_SHARE * len(self.outcomes)

    def note_answer(self, is_served_retry: bool, started: float, now: float) -> None:
        self.outcomes.append(None)
        self.answer_times.append(now)
        self.throttle.note_answer(started)
        self.is_hopeless = False
        self.answers_since_retry += 1
        if is_served_retry:
            self.served_retries, self.answers_since_retry = self.served_retries + 1, 0
        elif self.answers_since_retry > _KEPT and not self.is_paced:
            self.served_retries = 0
        if self.is_paced and not self.is_suspect:
            self.throttle = Throttle()


class SharedServers:
    """The pace of each address that has lately turned a request away."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._servers: LRUCache[str, _Server] = LRUCache(_REMEMBERED)

    def is_paced(self, address: str) -> bool:
        return address in self._servers and self._servers[address].is_paced

    def ready_at(self, address: str) -> float:
        if not self.is_paced(address):
            return -inf
        server = self._servers[address]
        return max(server.last_start + server.gap, server.paused_until)

    def take(self, address: str, now: float) -> None:
        if address in self._servers:
            self._servers[address].last_start = now

    def note(
        self, address: str, fetch: Fetch, result: AttemptResult, started: float, now: float
    ) -> bool:
        """Takes in how a request ended. Returns True if an overloaded server turned it away."""
        lacks_https = result.fault and fetch.may_fall_back(result.fault)
        if result.is_refusal or (result.is_dropped and not lacks_https):
            server = self._servers.setdefault(address, _Server(now))
            server.is_hopeless = server.throttle.rate < inf and now >= server.hopeless_at
            self._note_refusal(server, fetch, result, started, now)
            return server.is_overloaded and server.is_paced
        if result.status and address in self._servers:
            server = self._servers[address]
            server.note_answer(fetch.retries > 0 and result.status < 500, started, now)
            server.hopeless_at = now + max(self._limits.outage_max, _PATIENCE)
        return False

    def _note_refusal(
        self, server: _Server, fetch: Fetch, result: AttemptResult, started: float, now: float
    ) -> None:
        if server.is_overloaded:
            is_news = result.speaks_for_host(fetch) or server.outcomes[-1] is None
        else:  # A site that is down refuses again and again, and dead servers drop connections.
            is_news = result.is_refusal and not (fetch.retries or fetch.host in server.outcomes)
        if not is_news:
            return
        server.outcomes.append(fetch.host)
        is_complaining = server.is_complaining and server.is_suspect
        if not (server.is_paced or server.throttle.is_flaky or is_complaining):
            return
        served = sum(time > now - 1 for time in server.answer_times)
        server.throttle.note_overload(started, server.gap, now, served)
        if result.retry_after and is_complaining:
            pause = min(result.retry_after, self._limits.max_retry_after)
            server.paused_until = max(server.paused_until, now + pause)
