"""Gives each entry its line in the ledger, and queues the fetches that have no result yet."""

import time
from collections.abc import Callable, Sequence
from zlib import crc32

from crawlerproj.config.arguments import Arguments
from crawlerproj.follow.candidates import Candidate
from crawlerproj.follow.graph import Graph
from crawlerproj.follow.scope import ANY_SITE, Seeds, seed_scope, site_of
from crawlerproj.frontier.backlog import FREE_QUEUE, NO_HOST, Queued, origin_key
from crawlerproj.inputs.listing import Entry, Listing
from crawlerproj.items import FetchResult, Row, iso_time
from crawlerproj.ledger.keys import GUESSED, key_of, key_of_text, with_route
from crawlerproj.ledger.lines import Line, Lines, UnrequestedLine, Wanted
from crawlerproj.ledger.queues import DeferredUrls, StreamQueue
from crawlerproj.ledger.results import Stage, to_json
from crawlerproj.ledger.store import Ledger
from crawlerproj.model.fetch import Target
from crawlerproj.model.masking import mask_in_prose, mask_password
from crawlerproj.model.outcomes import EXCLUDED, Fault
from crawlerproj.model.sightings import NEVER_PROOF, OUR_CAUSES
from crawlerproj.model.urls import MAX_LINE, Address, parse_line, plain_url, route_of_line
from crawlerproj.run.recorder import Recorder
from crawlerproj.run.reuse import ResultReuse
from crawlerproj.scheduler import Scheduler
from crawlerproj.transport.headers import RequestHeaders

_SHOWN_OF_LONG_LINE = 200
_RELEASED_AT_ONCE = 1000


class Seeder:
    """Turns entries into lines of the ledger, and hands the scheduler each URL not yet settled."""

    def __init__(
        self,
        ledger: Ledger,
        lines: Lines,
        arguments: Arguments,
        recorder: Recorder,
        graph: Graph | None,
        stream_queue: StreamQueue | None,
        scheduler: Scheduler | None,  # A dry run has none.
        headers: RequestHeaders,
        reuse: ResultReuse,
        on_known: Callable[[Sequence[Target]], None],  # It gets the URLs that have a stored result.
    ) -> None:
        self._state, self._lines, self._arguments = ledger.state, lines, arguments
        self._recorder, self._graph, self._stream_queue = recorder, graph, stream_queue
        self._scheduler, self._headers = scheduler, headers
        self._deferred = DeferredUrls(ledger) if ledger.catching_up else None
        self._reuse, self._on_known = reuse, on_known
        self._batches = 0
        self._is_stopped = False
        self.urls = self.resumed = 0  # The resumed ones include those that REFETCH_AFTER keeps.

    @property
    def deferred(self) -> int:
        return self._deferred.size if self._deferred else 0

    def stop(self) -> None:
        """From now on, the list's lines only get their rows, and are not queued.

        A dry run and a crawl that follows links show more of a line, so they still need its fetch.
        """
        self._is_stopped = self._scheduler is not None and self._graph is None

    def admit_entries(self, entries: Sequence[Entry], listing: Listing) -> None:
        self._recorder.note_columns(listing.columns)
        self._state.input_types = listing.types.copy()  # The reader's thread may add to them.
        if self._is_stopped:
            self._admit_after_stop(entries)
        else:
            self.admit_seeds([self.candidate(entry) for entry in entries])

    def candidate(self, entry: Entry, found_on: str | None = None) -> Candidate:
        number, text, cells, fault = entry
        if not text.isascii():
            text = text.encode(errors="replace").decode()
        target = fault or parse_line(text)
        shown = mask_password(text[:MAX_LINE])
        if isinstance(target, Fault):
            if len(text) > MAX_LINE:
                shown = shown[:_SHOWN_OF_LONG_LINE] + "…"
            key = key_of_text(shown)
        else:
            if target.scheme_inferred and not self._may_fall_back(target.url, target.host):
                target = target._replace(scheme_inferred=False)
            if found_on is None:
                self._headers.note_listed(target.host, target.origin)
            key = key_of(target, self._state.salt)
            if self._arguments.render != "never":
                key = with_route(key, route_of_line(text))
        return Candidate(Line(key, number, shown, _packed(cells), 0, found_on), target)

    def is_signed_in(self, address: Address) -> bool:
        return bool(address.auth) or self._headers.signs_in_to(address.host)

    def admit_seeds(self, candidates: list[Candidate]) -> None:
        if self._arguments.shard:
            candidates = list(filter(self._is_in_shard, candidates))
        if self._graph:
            self._note_seeds(self._graph.seeds, candidates)
        self.admit(candidates)

    def admit(self, candidates: Sequence[Candidate]) -> None:
        # Otherwise a line might be streamed twice, or its fetch look unsettled.
        self._recorder.flush()
        wanted = self._lines.append([candidate[0] for candidate in candidates])
        self._queue_unsettled(wanted, candidates)

    def _admit_after_stop(self, entries: Sequence[Entry]) -> None:
        """Stores the lines, and makes a candidate only of one that may still get a result."""
        self._recorder.flush()
        if self._arguments.shard:
            entries = [entry for entry in entries if self._is_in_shard(self.candidate(entry))]
        lines = list(map(self._line_of, entries))
        stands_from = 1 if self._reuse.keeps_young else self._state.run_start
        wanted = self._lines.append_after_stop(lines, stands_from)
        candidates = [self.candidate(entries[one.position]) for one in wanted]
        self._queue_unsettled(
            [Wanted(position, *one[1:]) for position, one in enumerate(wanted)], candidates
        )

    def _line_of(self, entry: Entry) -> UnrequestedLine:
        """Returns the line of `candidate(entry)`, with less work if its URL is plain."""
        number, text, cells, fault = entry
        plain = None if fault else plain_url(text)
        if not plain:
            return self.candidate(entry).line[:4]
        scheme, host, port, path = plain
        key = f"{scheme or 'https://'}{host}{port}{path or '/'}"
        if not scheme and self._may_fall_back(key, host):
            key += GUESSED
        return key, number, text, _packed(cells) if cells else None

    def _queue_unsettled(self, wanted: list[Wanted], candidates: Sequence[Candidate]) -> None:
        """Queues each fetch, unless it has a result already or needs no request."""
        wanted = self._reuse.review(wanted, candidates)
        if self._stream_queue:
            self._stream_queue.add_new_lines()
        self.urls += len(wanted)
        if self._state.session > 1:
            self._offer_known(wanted, candidates)
        run_start, excludes = self._state.run_start, self._arguments.excludes
        settled: list[int] = []
        first: list[Queued] = []
        later: list[Queued] = []
        for position, fetch, settled_in, answered_in in wanted:
            line, target, from_public, external, item = candidates[position]
            if settled_in >= run_start:
                settled.append(fetch)
                continue
            if isinstance(target, Fault):
                self._settle(fetch, line, target, item)
                continue
            url, host, origin, auth, scheme_inferred = target
            queue = origin_key(origin, scheme_inferred)
            if self._arguments.exclusions and (excludes(url) or excludes(line.text)):
                if self._scheduler is None:
                    self._settle(fetch, line, EXCLUDED, None)
                host, queue = NO_HOST, FREE_QUEUE
            # Breadth first; at one depth, whatever has gone longest without an answer.
            rank = line.depth << 32 | answered_in
            was_answered = self._deferred and answered_in >= self._state.last_run_start
            batch = later if was_answered and not self._graph else first
            batch.append(Queued(host, queue, rank, fetch, url, from_public, external, auth))
        self.resumed += len(settled)
        if self._graph:
            self._graph.mark_unexpanded(settled)
        if self._scheduler and first:
            self._scheduler.add(first)
        if self._deferred and later:
            self._deferred.add(later)

    def release_deferred(self) -> bool:
        """Lets URLs that the last run did answer take the slots that the others leave free."""
        if not (self._deferred and self._deferred.size and self._scheduler):
            return False
        if not self._scheduler.has_room:
            return False
        self._scheduler.add(self._deferred.take(_RELEASED_AT_ONCE))
        return True

    def _offer_known(self, wanted: list[Wanted], candidates: Sequence[Candidate]) -> None:
        """Offers stored URLs as references for a second look, from batches 1, 2, 4, 8 and so on."""
        self._batches += 1
        if self._batches.bit_count() > 1:
            return
        targets, excludes = [], self._arguments.excludes
        for one in wanted:
            line, address, from_public, external, _ = candidates[one.position]
            if isinstance(address, Address) and not (excludes(address.url) or excludes(line.text)):
                targets.append(Target(address, one.id, 0, from_public, external))
        self._on_known(targets)

    def _settle(self, fetch: int, line: Line, fault: Fault, more: Row | None) -> None:
        item = {"checked_at": iso_time(int(time.time())), **(more or {}), **fault.columns}
        item.pop("url", None)
        stage = Stage.UNFINISHED if item["outcome"] == "unfinished" else Stage.SETTLED
        result = FetchResult(fetch, line.text)
        if fault.cause in NEVER_PROOF | OUR_CAUSES:  # It is a sitemap, which gets no second look.
            result.unproven = fault.cause
        self._recorder.record(result, item, stage)

    def _is_in_shard(self, candidate: Candidate) -> bool:
        shard = self._arguments.shard
        return not shard or _shard_of(candidate.target, shard.of) == shard.number

    def _may_fall_back(self, url: str, host: str) -> bool:
        if self._headers.has_secrets_for(host):
            return False
        arguments = self._arguments
        return not (arguments.exclusions and arguments.excludes("http" + url.removeprefix("https")))

    def _note_seeds(self, seeds: Seeds, candidates: list[Candidate]) -> None:
        follow, scopes, undecided = self._arguments.follow, set(), []
        for line, seed, *_ in candidates:
            if not isinstance(seed, Address):
                continue
            if seed.auth:
                seeds.add_login(seed.origin, seed.auth)
            # Whether /docs is a page or a folder shows only in its answer.
            name = seed.url.partition("?")[0].rpartition("/")[2]
            has_known_scope = follow != "path" or not name or "." in name
            if has_known_scope:
                scopes.add(seed_scope(follow, seed))
            if not has_known_scope or line.key != seed.url:
                undecided.append((site_of(seed), line.key))
            if follow != "none":
                undecided.append((ANY_SITE, line.key))
        seeds.add_scopes(scopes)
        seeds.add_undecided(undecided)


def _packed(cells: list[str] | None) -> str | None:
    if not cells:
        return None
    packed = to_json(cells)
    return to_json([mask_in_prose(cell) for cell in cells]) if "@" in packed else packed


def _shard_of(target: Address | Fault, shards: int) -> int:
    """Returns the URL's shard. Users rely on it being the same on any machine and version."""
    return crc32(target.host.encode()) % shards if isinstance(target, Address) else 0
