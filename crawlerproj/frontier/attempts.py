"""How one attempt ended, as the frontier, the retry middleware and the health record are told."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from crawlerproj.frontier.limits import Limits
from crawlerproj.frontier.quota import Quota
from crawlerproj.model.fetch import Fetch, Remedy
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import PLAIN, RECOVERED, STATUS, Sighting, Signature
from crawlerproj.model.statuses import REFUSALS


class AttemptResult(NamedTuple):
    status: int | None
    fault: Fault | None = None
    latency: float = 0
    retry_after: float | None = None
    quota: Quota | None = None
    address: str | None = None  # This is the IP address of the server that was asked.
    is_wall: bool = False  # A bot challenge says nothing of the host's load.
    remedy: Remedy | None = None
    is_stale: bool = False  # A 304 is stale if it names another ETag than ours.

    @property
    def wait(self) -> float | None:
        """Returns the seconds for which the host asks to be left alone. Retry-After goes first."""
        if self.retry_after is None and self.quota and not self.quota.remaining:
            return self.quota.resets_in
        return self.retry_after

    @property
    def is_refusal(self) -> bool:
        """Returns True if the host has turned the request away for now."""
        if self.is_wall or self.fault:
            return False
        return self.status in REFUSALS or (self.status == 403 and self.wait is not None)

    @property
    def blames_our_pace(self) -> bool:
        return self.is_refusal and (self.status != 503 or self.wait is not None)

    @property
    def is_timeout(self) -> bool:
        return self.fault is not None and self.fault.error == "timeout"

    @property
    def is_dropped(self) -> bool:
        """Returns True if the server refused the connection, or closed it with no answer."""
        if self.status or not (self.fault and self.fault.retryable):
            return False
        return self.fault.error in ("connect", "tls", "protocol")

    def asks_too_much(self, longest_wait: float) -> bool:
        """Returns True for an error whose wait is longer than RETRY_AFTER_MAX."""
        wait = self.wait if self.is_refusal else self.retry_after
        return wait is not None and wait > longest_wait

    def speaks_for_host(self, fetch: Fetch) -> bool:
        """Returns True if the failure counts against the host. A retry's may be a bad page's."""
        return not fetch.retries or self.blames_our_pace or self.retry_after is not None


class Sightings:
    """Numbers the first attempts of one process, and reports those that fail or are later cured.

    Retries are not reported, because they are no fair sample of the list.
    """

    def __init__(self, limits: Limits, process: str, report: Callable[[Sighting], None]) -> None:
        self._limits, self._report = limits, report
        self._series = {name: (f"{process} {name}", count(1)) for name in ("page", "robots")}

    def note_start(self, fetch: Fetch, now: float, crowd: int) -> None:
        target = fetch.target
        if fetch.sighting or target.is_direct:
            return
        if target.is_look or target.purpose not in self._series:
            fetch.sighting = Sighting("", 0, now, fetch.host, crowd)
        else:
            series, serials = self._series[target.purpose]
            fetch.sighting = Sighting(series, next(serials), now, fetch.host, crowd)

    def note_end(self, fetch: Fetch, result: AttemptResult) -> None:
        earlier, signature = fetch.sighting, self._signature_of(fetch, result)
        if earlier is None or signature == earlier.signature:
            return
        fetch.sighting = earlier._replace(signature=signature, server=result.address or "")
        if not earlier.series or (result.fault and fetch.may_fall_back(result.fault)):
            return
        if earlier.signature == PLAIN:
            self._report(fetch.sighting)
        elif signature == PLAIN:
            self._report(earlier._replace(signature=RECOVERED))

    def _signature_of(self, fetch: Fetch, result: AttemptResult) -> Signature:
        if result.fault:
            signature = Signature(result.fault.error, result.fault.cause or "")
            return signature if signature.is_unanswered else PLAIN
        status, limits = result.status or 0, self._limits
        if status < 400 or status in limits.hosts.get(fetch.host, limits.host).accepted:
            return PLAIN
        is_absent_robots = fetch.target.purpose == "robots" and status < 500 and status != 429
        return PLAIN if is_absent_robots else Signature(STATUS, str(status))
