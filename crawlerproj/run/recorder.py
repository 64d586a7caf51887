"""Puts results into the ledger, in batches."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Final, cast
from zlib import crc32

from scrapy.settings import BaseSettings

from crawlerproj.columns import COLUMNS, field_named
from crawlerproj.config.arguments import Arguments
from crawlerproj.follow.graph import Graph, needs_steps
from crawlerproj.items import FetchResult, Row, UrlItem
from crawlerproj.ledger import definitions
from crawlerproj.ledger.history import expectations_of
from crawlerproj.ledger.keys import route_in
from crawlerproj.ledger.links import asset_use
from crawlerproj.ledger.queues import StreamQueue
from crawlerproj.ledger.results import Notes, Results, Stage, StoredResult, result_of
from crawlerproj.ledger.rows import Rows
from crawlerproj.ledger.store import Ledger
from crawlerproj.model.fetch import Fetch, Validators
from crawlerproj.pages.validators import OF_THE_BODY
from crawlerproj.saving.folder import has_file
from crawlerproj.verdicts.evidence import text_evidence
from crawlerproj.verdicts.tally import Tally
from crawlerproj.verdicts.verdict import UNPROVEN

_FINGERPRINT: Final = "recipe"  # This is its key in a result's stored notes.
_OF_THE_CONTENT = ("status", "content_type", "bytes", "truncated", "title")


class Recorder:
    """Writes results to the ledger, and reads the last run's back for conditional requests."""

    def __init__(
        self,
        ledger: Ledger,
        arguments: Arguments,
        settings: BaseSettings,
        graph: Graph | None,
        stream_queue: StreamQueue | None,
        on_result: Callable[[], None],
    ) -> None:
        self._state, self._graph, self._stream_queue = ledger.state, graph, stream_queue
        self._ledger, self._db, self._on_result = ledger, ledger.db, on_result
        self._is_conditional = ledger.has_history and settings["CONDITIONAL_REQUESTS"]
        self._results, self._saves_to = Results(ledger), arguments.save
        self._batch: list[StoredResult] = []
        self._large: deque[Iterator[None]] = deque()  # These results are stored in steps.
        # A 304 must not keep a page that was stored with its refresh unread, or unchecked.
        refreshes = settings["REDIRECT_ENABLED"] and settings["METAREFRESH_ENABLED"]
        longest = f"{settings['METAREFRESH_MAXDELAY']:g}" if refreshes else "none"
        self._fingerprint = crc32(f"{ledger.state.fingerprint} refresh={longest}".encode())
        self._columns = set(ledger.state.columns)
        self._kept_on_304 = [
            name
            for name in (
                *_OF_THE_CONTENT,
                *arguments.fields,
                *arguments.save_columns,
                *arguments.extract,
            )
            if name not in arguments.fields or field_named(name).after_304 != "fresh"
        ]
        self.expectations = expectations_of(ledger.state)
        self._checks_assets, self._renders = arguments.assets, arguments.render != "never"
        self._checks_anchors = "missing_anchor" in arguments.checks
        # This counts the URLs that were settled in this session.
        self.outcomes: Counter[str] = Counter()
        # Live metrics need a tally of those too.
        self.tally = Tally() if settings["METRICS_FILE"] else None

    def record(self, result: FetchResult, item: Row, stage: Stage) -> None:
        if not self._db.in_transaction:  # A full disk has rolled it back, and the run is ending.
            return
        if stage and self._graph and needs_steps(result):
            self._large.append(self._record_in_steps(self._graph, result, item, stage))
            self._on_result()
            return
        if stage and self._graph and not result.not_modified:
            self._graph.store(result)
        self._add_to_batch(result, item, stage)

    @property
    def is_behind(self) -> bool:
        """Returns True while large pages wait to be stored, so that no request should start."""
        return len(self._large) > 1

    def step(self) -> bool:
        """Stores some more of a page with very many links. Returns False if there is none."""
        if not self._large or not self._db.in_transaction:
            return False
        try:
            next(self._large[0])
        except StopIteration:
            self._large.popleft()
        return True

    def _record_in_steps(
        self, graph: Graph, result: FetchResult, item: Row, stage: Stage
    ) -> Iterator[None]:
        # After a kill halfway, the last run's result must not be reused: its links are gone.
        self._db.execute(
            "UPDATE results SET notes = json_remove(notes, '$.searched', '$.has_anchors', ?)"
            " WHERE fetch = ?",
            (f"$.{_FINGERPRINT}", result.id),
        )
        yield from graph.store_in_steps(result)
        self._add_to_batch(result, item, stage)
        self.flush()

    def _add_to_batch(self, result: FetchResult, item: Row, stage: Stage) -> None:
        notes = self._notes(result, item) if stage else {}
        self._batch.append(result_of(result, item, stage, notes))
        self._on_result()
        if not stage:
            return
        self.outcomes[str(item.get("outcome"))] += 1
        if self.tally is not None:
            counted = {name: item.get(name) for name in ("outcome", "error", "status")}
            self.tally.count(counted | {UNPROVEN: result.unproven} if result.unproven else counted)
        if not self._columns.issuperset(item):
            added = {str(name) for name in item} - self._columns
            self._columns |= added
            self._state.pipeline_columns = sorted({*self._state.pipeline_columns, *added})

    def flush(self) -> None:
        batch, self._batch = self._batch, []
        if not batch or not self._db.in_transaction:
            return
        self._results.store(batch)
        if self._stream_queue or self._graph:
            settled = [stored.fetch for stored in batch if stored.stage]
            if self._stream_queue:
                self._stream_queue.add_lines_of(settled)
            if self._graph:
                self._graph.mark_unexpanded(settled)

    def has_failed(self, result: FetchResult, item: Row) -> bool:
        """Returns True if a result that has just been recorded fails any of its lines."""
        if self.expectations.has_any or self._checks_anchors:
            self.flush()
            rows = Rows(self._ledger).of_fetch(result.id)
            return any(row["outcome"] == "failed" for row in rows)
        return item.get("outcome") == "failed"

    def note_columns(self, columns: Sequence[str]) -> None:
        """Takes the list's other columns, which may grow. Raises UsageError."""
        names = [name.encode(errors="replace").decode() for name in columns]
        if names != self._state.input_columns:
            self._state.input_columns = names
            self.expectations = expectations_of(self._state)
        self.expectations.check()

    def prepare(self, fetch: Fetch) -> None:
        """Gives a fetch, before its first request, what only the ledger knows of it."""
        number = fetch.target.id
        if number <= 0 or fetch.tried:
            return
        if self.expectations.wants_text or self._renders:
            query = "SELECT key, depth FROM fetches WHERE id = ?"
            key, depth = self._db.execute(query, (number,)).fetchone()
            # Every listed URL keeps its text, since a line that expects some may be yet to come.
            fetch.wants_text = bool(self.expectations.wants_text) and depth == 0
            fetch.target = fetch.target._replace(route=route_in(key))
        if self._is_conditional:
            fetch.validators = self._validators_for(fetch)
        if self._checks_assets:
            fetch.used_by = asset_use(self._ledger, number)

    def _validators_for(self, fetch: Fetch) -> Validators | None:
        """Returns the stored validators, or None if a 304 would leave the row incomplete."""
        last = self._results.last(fetch.target.id)
        notes = last[1] if last else {}
        if notes.get(_FINGERPRINT) != self._fingerprint:
            return None
        if not definitions.has_current_columns(self._state, notes):
            return None
        if self._graph and not fetch.target.external and "searched" not in notes:
            return None
        if last and "page" not in notes and _is_page(last[0]):
            return None  # Version 1.1 stored it, with no fingerprint and no check for error pages.
        if "nofollow" in notes:  # Its links were not stored, and this run may follow them.
            return None
        if fetch.wants_text and not self.expectations.can_judge_by(notes):
            return None
        if self._saves_to and last and not has_file(self._saves_to, *last):
            return None
        return Validators(*notes["validators"])

    def fill_in(self, item: UrlItem) -> None:
        """Turns the item of a 304 into that of the full answer."""
        last = self._results.last(item.result.id)
        assert last
        stored = last[0] | last[1].get("untouched", {})
        for name in self._kept_on_304:
            if not _is_renewed(name, item[name], stored.get(name)):
                item[name] = stored.get(name)
        if misfits := last[1].get("misfits"):
            item["detail"] = " ".join(filter(None, [item["detail"], *misfits.values()]))

    def _notes(self, result: FetchResult, item: Row) -> Notes:
        notes: Notes = {}
        if result.not_modified and (last := self._results.last(result.id)):
            renewed = "untouched", "validators", _FINGERPRINT, "fragment"
            notes = cast(Notes, {key: last[1][key] for key in last[1] if key not in renewed})
        if result.fragment is not None:
            notes["fragment"] = result.fragment
        if result.validators:
            notes[_FINGERPRINT], notes["validators"] = self._fingerprint, result.validators
        if self._state.current_definitions:
            notes["definitions"] = self._state.current_definitions
        if result.misfits:
            notes["misfits"] = result.misfits
        if result.saved_headers is not None:
            notes["headers"] = result.saved_headers
        if ("validators" in notes or "headers" in notes) and (before := result.untouched):
            changed = {n: before[n] for n in self._kept_on_304 if before[n] != item.get(n)}
            if changed:  # The pipelines will want it as the server gave it.
                notes["untouched"] = changed
        if result.links is not None:
            notes["searched"] = (result.untouched or item)["final_url"]
        if result.anchors is not None:
            notes["has_anchors"] = True
        if result.visible_text is not None:
            notes |= cast(Notes, text_evidence(result.visible_text, self.expectations.only_text))
        if result.page:
            notes["page"] = result.page
        elif result.validators and _is_page(item):
            notes.setdefault("page", None)
        if result.referrer_policy:
            notes["referrer_policy"] = result.referrer_policy
        if result.is_public:
            notes["is_public"] = True
        if result.is_stylesheet:
            notes["is_stylesheet"] = True
        if result.is_nofollow:
            notes["nofollow"] = True
        if result.has_password_field:
            notes["sign_in"] = True
        return notes


def _is_page(item: Row) -> bool:
    return "html" in str(item.get("content_type")).lower()


def _is_renewed(column: str, of_the_304: object, stored: object) -> bool:
    """Returns True if a 304's headers overrule a stored column."""
    if not of_the_304:
        return False
    if column == "canonical":  # A stored one is the page's own, which goes before a header's.
        return stored is None
    if column.startswith("header:"):
        return column.lower() not in OF_THE_BODY
    return column in COLUMNS and COLUMNS[column].after_304 == "fresh_if_sent"
