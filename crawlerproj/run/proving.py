"""Stands between a URL's item and the pipelines, until the item's verdict has proof.

frontier/second_look.py has the rule. This file connects it to the crawl, and adds what only
JOBDIR can tell: which URLs worked before, which failures are new, and which pages have moved.
"""

import logging
import time
from collections.abc import Sequence
from math import inf

from scrapy.crawler import Crawler

from crawlerproj.config.limits import limits_from
from crawlerproj.engine.shutdown import OFFLINE, Shutdown
from crawlerproj.extensions.closespider import CloseSpider
from crawlerproj.frontier.second_look import Reference, Result, SecondLook, likely_cause
from crawlerproj.items import UrlItem
from crawlerproj.ledger import history
from crawlerproj.ledger.held import HeldOnDisk
from crawlerproj.ledger.store import Ledger
from crawlerproj.model.fetch import Fetch, Refetch, Target
from crawlerproj.model.sightings import (
    ODD_PAGE,
    OUR_CAUSES,
    PAGE,
    PLAIN,
    REDIRECT,
    Cause,
    Sighting,
    Signature,
    redirect_signature,
)
from crawlerproj.model.urls import split
from crawlerproj.run.recorder import Recorder
from crawlerproj.scheduler import scheduler_of
from crawlerproj.verdicts.changes import has_same_title, is_conclusive
from crawlerproj.verdicts.evidence import text_evidence

logger = logging.getLogger("crawlerproj")

_STREAM_PATIENCE = 20  # A reader should not wait longer for rows while nothing has worked.
_TASK_LAG = 6  # A worker reports when its task ends.
_EARLIER_PER_BATCH, _EARLIER_KEPT = 12, 48
_PAGE_CHECKS = ("bot_wall", "login_wall", "parked", "soft_404", "error_page", "wrong_type")
_NAMES = {Cause.RESOLVER: "The name resolver", Cause.PROXY: "The proxy"}


class Prover:
    """Takes every item, and passes on those that it has held. It implements `second_look.Crawl`."""

    def __init__(
        self, crawler: Crawler, ledger: Ledger, recorder: Recorder, is_streamed: bool
    ) -> None:
        self._recorder = recorder
        settings, self._stats, self._ledger = crawler.settings, crawler.stats, ledger
        self._scheduler, self._shutdown = scheduler_of(crawler), Shutdown.of(crawler)
        self._count_limits, self._limits = CloseSpider.of(crawler), limits_from(settings)
        self._held, outage_max = HeldOnDisk(), self._limits.outage_max
        patience = min(outage_max, _STREAM_PATIENCE) if is_streamed else outage_max
        lag = _TASK_LAG if settings["CLUSTER"] or settings["PROCESSES"] > 1 else 0
        self._look = SecondLook(self._limits, self, self._held, patience, lag)
        self._confirm_after = settings["CONFIRM_AFTER"] if self._limits.retries else 0
        self._earlier: dict[str, Reference] = {}
        self._announced: set[Cause] = set()
        # A page that the last run took for a portal is believed if this run finds it too.
        self._believed = {Signature(*stored) for stored in ledger.state.portals}
        self.portals: set[Signature] = set()
        self._has_stopped, self._latest_look = False, ""
        self._shutdown.on_closing.append(self._stop)

    @property
    def is_busy(self) -> bool:
        return self._look.is_busy

    @property
    def held(self) -> int:
        """Returns how many URLs have been fetched, and wait for proof before they get a row."""
        return self._held.size + self._look.waiting

    def note_known(self, targets: Sequence[Target]) -> None:
        """Takes URLs of the list that have a stored result, and keeps a few that were ok."""
        if len(self._earlier) >= _EARLIER_KEPT:
            return
        ends = history.where_last_ok(self._ledger, [target.id for target in targets])
        by_host = {one.address.host: one for one in targets if one.id in ends}
        for target in list(by_host.values())[:: len(by_host) // _EARLIER_PER_BATCH + 1]:
            self._earlier[target.address.host] = Reference(target, _host_of(ends[target.id]))
        self._look.references.set_earlier(list(self._earlier.values()))

    def note_sighting(self, sighting: Sighting) -> None:
        self._look.note(sighting, time.monotonic())

    def admit(self, item: UrlItem) -> bool:
        """Returns True if the item may go to the pipelines now. Otherwise it is delivered later."""
        stored, now = item.result, time.monotonic()
        if stored.is_admitted or stored.target is None:
            return True
        # Nothing was sent, as for a hit of the cache.
        if stored.sighting is None and stored.id > 0:
            return True
        result = self._result_of(item, stored.target, now)
        if stored.target.is_look:  # The warning quotes it, so that a wrong login shows as such.
            self._latest_look = item.get("detail") or f"One ends at {result.final_host}."
        if self._look.take(result, now):
            return not self._confirms_later(item, result)
        if self._has_stopped:
            self._look.stop(now)
        return False

    def step(self, is_idle: bool) -> None:
        """Moves on with what is held. `is_idle` says that the crawl has nothing else to do."""
        left = map(self._count_limits.left, ("errorcount", "itemcount"))
        is_hurried = any(count and count <= self._look.waiting for count in left)
        self._look.step(time.monotonic(), is_idle, is_hurried, self._scheduler.is_held())

    def close(self) -> None:
        self._ledger.state.portals = sorted(map(list, self.portals))
        self._held.close()

    # What a second look needs from the crawl.

    @property
    def open_requests(self) -> int:
        return self._scheduler.open_requests

    def fetch(self, target: Target) -> None:
        self._stats.inc_value("second_look/asked" if target.is_look else "second_look/refetched")
        self._scheduler.push(Fetch.of(target))

    def finish(self, result: Result, cause: Cause | None, is_shared: bool) -> None:
        item: UrlItem = result.item
        signature = result.sighting.signature
        if is_shared and (self._may_be_portal(result) or (cause and result.is_ok)):
            self.portals.add(signature)
            return
        item.result.unproven = cause or item.result.unproven
        if not self._confirms_later(item, result):
            item.result.is_admitted = True
            self._scheduler.deliver(item)

    def set_pace(self, window: int, is_paused: bool) -> None:
        self._scheduler.set_pace(window if window < self._limits.concurrency else inf, is_paused)

    def note_outage(self, signatures: set[Signature]) -> None:
        if (cause := likely_cause(signatures)) not in self._announced:
            self._announced.add(cause)
            logger.warning(
                "%s has stopped working, it seems: URLs that worked now fail too. %s"
                " The crawl waits for up to OUTAGE_MAX (%g s).",
                _NAMES.get(cause, "The network"),
                self._latest_look,
                self._limits.outage_max,
            )

    def note_outage_ended(self, seconds: float) -> None:
        self._stats.inc_value("outage/count")
        self._stats.inc_value("outage/seconds", round(seconds))

    def stop_offline(self, signatures: set[Signature]) -> None:
        self.portals |= {one for one in signatures if one.kind in (REDIRECT, ODD_PAGE)}
        self._shutdown.stop(OFFLINE)

    async def _stop(self) -> None:
        self._has_stopped = True
        self._look.stop(time.monotonic())

    def _result_of(self, item: UrlItem, target: Target, now: float) -> Result:
        """Returns the item as a second look sees it, and reports what only its page has shown."""
        stored, host = item.result, target.address.host
        sighting = stored.sighting or Sighting("", 0, now, host, 0)
        final_host, is_ok = stored.final_host, item.get("outcome") == "ok"
        title = str(item.get("title") or "")
        signature = PLAIN if final_host == host else redirect_signature(host, final_host)
        if signature == PLAIN and item.get("error") in _PAGE_CHECKS:
            signature = Signature(ODD_PAGE, title or item["error"])
        elif signature == PLAIN and is_ok and title:
            signature = Signature(PAGE, title)
        if signature != PLAIN:
            is_one_hop = signature.kind == REDIRECT and item.get("redirects") == 1
            was_noted = is_one_hop or sighting.signature != PLAIN
            sighting = sighting._replace(signature=signature, host=host)
            if is_ok and self._ledger.has_history and not target.is_look:
                sighting = self._compared_with_last_run(sighting, item)
            if sighting.signature != PLAIN and sighting.series and not was_noted:
                self._look.note(sighting, now)
        began_at, has_status = min(stored.began_at, sighting.at), bool(item.get("status"))
        return Result(
            target,
            sighting,
            began_at,
            now,
            is_ok,
            has_status,
            final_host,
            stored.server,
            item,
            title,
        )

    def _compared_with_last_run(self, sighting: Sighting, item: UrlItem) -> Sighting:
        """Returns the sighting of an ok page: plain if it is as it was, and odd if it is not."""
        fetch, signature = item.result.id, sighting.signature
        is_believed = any(map(signature.matches, self._believed))
        if (
            is_believed
            or item.result.not_modified
            or history.is_as_stored(self._ledger, fetch, item)
        ):
            return sighting._replace(signature=PLAIN)
        before = history.previous_result(self._ledger, fetch)
        if signature.kind == REDIRECT:
            is_same = _host_of(before.final_url) == item.result.final_host
            return sighting._replace(signature=PLAIN) if is_same else sighting
        if not before.outcome or has_same_title(item, before):
            return sighting
        # Hosts that had one page before, too, count as one.
        odd = Signature(ODD_PAGE, signature.detail)
        return sighting._replace(signature=odd, host=str(before.title_crc))

    def _may_be_portal(self, result: Result) -> bool:
        """Returns True if many hosts now lead to this page, and this URL did not before."""
        signature = result.sighting.signature
        if not self._ledger.has_history or any(map(signature.matches, self._believed)):
            return False
        if signature.kind != REDIRECT:
            return result.is_ok and signature.kind == ODD_PAGE
        before = history.previous_result(self._ledger, result.target.id)
        if not before.final_url:
            return signature in self.portals
        return _host_of(before.final_url) != result.final_host

    def _confirms_later(self, item: UrlItem, result: Result) -> bool:
        """Queues a URL once more if it would count as `broke`. Returns True if it does so."""
        target, stored = result.target, item.result
        if not (self._confirm_after and self._ledger.has_history) or stored.not_modified:
            return False
        if target.refetch and target.refetch.attempts:
            return False
        if stored.unproven in OUR_CAUSES or not is_conclusive(item):
            return False
        may_expect, text = self._recorder.expectations.has_any, stored.visible_text
        evidence = {} if text is None else text_evidence(text)
        if not history.would_break(self._ledger, target.id, item, evidence, may_expect):
            return False
        now, attempts = time.monotonic(), max(item.get("attempts") or 0, 1)
        refetch = Refetch("confirm", now, result.sighting.signature, attempts=attempts)
        fetch = Fetch.of(target._replace(refetch=refetch))
        fetch.due = now + min(self._confirm_after, (self._count_limits.deadline - now) / 2)
        self._stats.inc_value("second_look/confirmed")
        self._scheduler.push(fetch)
        return True


def _host_of(url: object) -> str:
    """Returns the host of a stored URL, or "" if a pipeline has made something else of it."""
    try:
        return split(str(url)).host
    except ValueError:
        return ""
