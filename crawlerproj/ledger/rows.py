"""Builds the rows that users get, by joining each line with the result of its fetch."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, starmap
from operator import itemgetter
from typing import Any, NamedTuple

from crawlerproj.columns import COLUMNS, RESERVED_COLUMNS, names_in
from crawlerproj.items import Row
from crawlerproj.ledger.definitions import current_definitions, definitions_of
from crawlerproj.ledger.history import (
    expectations_of,
    from_json,
    parse_previous,
    runs_missed,
    runs_missed_in_sql,
    watched_in,
)
from crawlerproj.ledger.keys import url_in
from crawlerproj.ledger.last_ok import stored_results
from crawlerproj.ledger.links import AnchorLookup
from crawlerproj.ledger.results import Stage
from crawlerproj.ledger.sqlite import select_in
from crawlerproj.ledger.store import Ledger, State
from crawlerproj.model.anchors import anchor_name
from crawlerproj.model.outcomes import CANCELLED, DEADLINE, DRY_RUN, OFFLINE, Fault
from crawlerproj.verdicts.changes import NO_HISTORY, PreviousResult, WatchedContent, is_conclusive
from crawlerproj.verdicts.evidence import evidence_in
from crawlerproj.verdicts.expectations import Expected
from crawlerproj.verdicts.line import LineJudge, RowFacts
from crawlerproj.verdicts.rules import RowRules
from crawlerproj.verdicts.verdict import UNPROVEN

# The fault in the row of a line that has no result, for each way in which a run can end.
ABSENT = {
    "deadline": DEADLINE,
    "cancelled": CANCELLED,
    "running": CANCELLED._replace(detail="The run is still going, and this URL has no answer yet."),
    "dry_run": DRY_RUN,
    "offline": OFFLINE,
    "finished": Fault("internal", "A middleware or signal handler discarded this URL's result."),
}
_INLINKS = """(
    SELECT count(DISTINCT source) FROM links JOIN fetches page ON page.id = source
    WHERE target = lines.fetch AND source != target AND page.session = fetches.session {}
)"""
# A page that has no answer in this run still has its links from the last.
_IS_FRESH = "AND (SELECT state AND session >= {:d} FROM results WHERE fetch = source)"
_PAGE = "json_extract(notes, '$.page')"
# Batches are bounded by size, since a row may hold a whole page or thousands of columns.
# A row's size is the length of its stored text, and _COLUMN_SIZE for each column.
_BATCH_SIZE, _COLUMN_SIZE = 200_000, 20


class _Record(NamedTuple):
    """What is read for a line. The query leaves out the last fields if the run needs none."""

    id: int = 0  # This is the line's id.
    fetch: int = 0  # It is negative if the line has none; see ledger/lines.py.
    line: int | None = None
    url: str = ""
    cells: str | None = None
    stage: int | None = None  # None when this run has stored nothing for it
    item: str | None = None
    refusals: int | None = None
    known: str | None = None
    missed: int | None = 0  # `runs_missed_in_sql` explains this.
    page: str | None = None  # This is the page's fingerprint.
    notes: str | None = None
    key: str | None = None
    depth: int | None = None
    found_on: str | None = None
    inlinks: int | None = None


_MISSED = _Record._fields.index("missed")
_stage_in = itemgetter(_Record._fields.index("stage"))
_own_columns_in = itemgetter(*map(_Record._fields.index, ("line", "url", "cells")))


def selected(rows: list[Row], which: str) -> list[Row]:
    """Returns those of `feed_rows` that the feeds get, by the argument `rows`."""
    if which == "all":
        return rows
    if which == "changed":
        return [row for row in rows if row.get("change") not in (None, "same")]
    return [row for row in rows if row["outcome"] == which.removeprefix("last_")]


def feed_rows(ledger: Ledger, is_stream: bool = False) -> "Rows":
    """Returns the rows from which the feeds take theirs."""
    is_last_ok = ledger.state.rules.get("rows") == "last_ok"
    return LastOkRows(ledger, is_stream) if is_last_ok else Rows(ledger, is_stream)


def columns_of(state: State) -> list[str]:
    return [*state.columns, *state.pipeline_columns, *_passed_through(state)]


def _passed_through(state: State) -> list[str]:
    """Returns the names that the list's own columns have in a row, renamed if they clash."""
    taken = {*RESERVED_COLUMNS, *state.columns, *state.pipeline_columns}
    names = []
    for name in state.input_columns:
        if name in taken:
            name = f"input_{name}"
            while name in taken or name in state.input_columns:
                name = f"input_{name}"
        taken.add(name)
        names.append(name)
    return names


class Rows:
    """Builds the rows of a run. Its columns are fixed, so make a new one if they may have grown."""

    def __init__(self, ledger: Ledger, is_stream: bool = False) -> None:
        # In a stream, which columns pipelines have added depends on which rows came first.
        added = [] if is_stream else self._pipeline_columns(ledger)
        state = replace(ledger.state, pipeline_columns=added)
        self._db, self._state, self._absent = ledger.db, state, ABSENT[state.stopped_by]
        self._secrets = ledger.secrets
        self.rules = RowRules(**state.rules)
        self.columns = columns_of(state)
        self.dropped = 0
        self.facts = RowFacts()  # These belong to the row that was yielded last.
        self._blank = dict.fromkeys(self.columns)
        self.input_columns = _passed_through(state)
        # The name in a row of each of the list's columns, by its title in the list.
        self.input_names = dict(zip(state.input_columns, self.input_columns, strict=True))
        # The types of the list's and the extracted columns. None means that no type is known.
        self.types: dict[str, str | None] = {
            name: state.input_types[title]
            for name, title in zip(self.input_columns, state.input_columns, strict=True)
            if title in state.input_types
        }
        self._definitions = current_definitions(state)
        self.types |= {name: one.column_type() for name, one in self._definitions.items() if one}
        self._expectations = expectations_of(state)
        self._anchors = AnchorLookup(ledger) if self.rules.counts_missing_anchors else None
        self._follows, self._compares = "depth" in self._blank, "change" in self._blank
        inlinks = _INLINKS.format(_IS_FRESH.format(state.run_start) if state.run_start > 1 else "")
        self._has_earlier_runs = self._compares and len(state.recent_runs) > 1
        is_dry_run = self._absent is DRY_RUN
        needs_fetch = self._follows or self._expectations.has_any or self._anchors or is_dry_run
        optional = [
            runs_missed_in_sql(state) if self._has_earlier_runs else "NULL",
            _PAGE if self._compares and ledger.has_history else "NULL",
            "notes" if self._expectations.wants_text else "NULL",
            *(name if needs_fetch else "NULL" for name in ("key", "depth", "found_on")),
            inlinks if self._follows else "NULL",
        ]
        while optional and optional[-1] == "NULL":  # Even a NULL costs time in each row.
            optional.pop()
        self._select = (
            "SELECT lines.id, lines.fetch, line, url, cells, state, item, refusals, known"
            f"{''.join(f', {column}' for column in optional)}"
            " FROM lines LEFT JOIN fetches ON fetches.id = lines.fetch LEFT JOIN results"
            f" ON results.fetch = lines.fetch AND results.session >= {state.run_start:d}"
        )
        self._size = 0  # This adds up all rows yielded so far.
        self._blank_size = _COLUMN_SIZE * len(self.columns)
        # Lines that a stop left unanswered differ only in their own columns, so one is judged.
        is_stopped = self._absent.columns["outcome"] == "unfinished" and not is_dry_run
        self._unanswered = self._judged_row(_Record()) if is_stopped else {}

    def all(self) -> Iterator[Row]:
        return chain.from_iterable(self._all_alike())

    def in_batches(
        self, on_alike: Callable[[list[Row]], None] | None = None
    ) -> Iterator[list[Row]]:
        """Yields all rows, in lists of bounded size.

        `on_alike` gets the same rows in shorter lists, each while `facts` is that of its rows.
        """
        batch: list[Row] = []
        full_at = self._size + _BATCH_SIZE
        for alike in self._all_alike():
            if on_alike:
                on_alike(alike)
            batch += alike
            if self._size >= full_at:
                yield batch
                batch, full_at = [], self._size + _BATCH_SIZE
        yield batch

    def unsettled(self) -> Iterator[Row]:
        query = f"{self._select} WHERE NOT coalesce(state, 0) ORDER BY lines.id"
        return self._build(self._db.execute(query))

    def of_lines(self, ids: Sequence[int]) -> Iterator[Row]:
        return self._build(select_in(self._db, self._select + " WHERE lines.id IN ({})", ids))

    def of_fetch(self, fetch: int) -> Iterator[Row]:
        return self._build(self._db.execute(f"{self._select} WHERE lines.fetch = ?", (fetch,)))

    def _pipeline_columns(self, ledger: Ledger) -> list[str]:
        return ledger.state.pipeline_columns

    def _build(self, records: Iterator[Any]) -> Iterator[Row]:
        return chain.from_iterable(self._alike(records))

    def _all_alike(self) -> Iterator[list[Row]]:
        return self._alike(self._every_record())

    def _every_record(self) -> Iterator[Any]:
        return self._db.execute(f"{self._select} ORDER BY lines.id")

    def _alike(self, records: Iterator[Any]) -> Iterator[list[Row]]:
        """Yields the rows in lists that share `facts`: one row, or consecutive unanswered ones."""
        for stage, stretch in groupby(records, key=_stage_in):
            if stage == Stage.DROPPED:
                self.dropped += sum(1 for _ in stretch)
                continue
            is_unanswered = stage is None and self._unanswered
            for rows in (self._unanswered_rows if is_unanswered else self._judged_rows)(stretch):
                if self._secrets:
                    rows, self.facts = self._secrets.hide((rows, self.facts))
                yield rows

    def _unanswered_rows(self, records: Iterator[Any]) -> Iterator[list[Row]]:
        """Yields copies of the one unanswered row that was judged, each with its line's columns."""
        blank, blank_size, follows = self._unanswered, self._blank_size, self._follows
        stretches: Iterable[tuple[int, Iterator[Any]]] = [(0, records)]
        if self._has_earlier_runs:
            stretches = groupby(records, key=self._runs_unchecked_in)
        for runs_before, stretch in stretches:
            self.facts = RowFacts(unchecked_runs=runs_before + self._compares)
            rows, size = [], 0
            for values in stretch:
                row = blank.copy()
                row["line"], row["url"], cells = _own_columns_in(values)
                size += blank_size + len(row["url"])
                if cells or follows:
                    size += len(cells or "")
                    self._add_columns_of_line(row, _Record(*values))
                rows.append(row)
                if size >= _BATCH_SIZE:
                    self._size += size
                    yield rows
                    rows, size = [], 0
            if rows:
                self._size += size
                yield rows

    def _judged_rows(self, records: Iterator[Any]) -> Iterator[list[Row]]:
        for record in starmap(_Record, records):
            texts = len(record.url) + len(record.cells or "") + len(record.item or "")
            self._size += self._blank_size + texts
            yield [self._judged_row(record)]

    def _judged_row(self, record: _Record) -> Row:
        row = self._blank.copy()
        row["line"], row["url"], row["attempts"] = record.line, record.url, 0
        if record.item:
            row.update(from_json(record.item))
        if not record.stage:
            row.update(self._absent.columns)
            if self._absent is DRY_RUN:
                row["final_url"] = url_in(record.key or "")
        cells = self._add_columns_of_line(row, record)
        self.facts = self._judge(row, record, cells)
        for name in self.rules.derived_columns:
            if derive := COLUMNS[name].derive:
                row[name] = derive(row, self.facts.before)
        return row

    def _add_columns_of_line(self, row: Row, record: _Record) -> Sequence[str]:
        """Fills in the list's own columns and those of links. Returns the line's cells."""
        cells: Sequence[str] = from_json(record.cells) if record.cells else ()
        if cells:
            row.update(zip(self.input_columns, cells, strict=False))
        if self._follows:
            row["depth"], row["found_on"] = record.depth, record.found_on
            row["inlinks"] = record.inlinks
        return cells

    def _judge(self, row: Row, record: _Record, cells: Sequence[str]) -> RowFacts:
        expected = evidence = None
        if self._expectations.has_any:
            expected = self._expectations.of_line(cells, is_listed=not record.depth)
            evidence = evidence_in(json.loads(record.notes)) if record.notes else None
        if self._anchors and "#" in record.url and not record.depth and record.stage:
            name = anchor_name(record.url.partition("#")[2])
            is_absent = self._anchors.absent_for_line(record.fetch, record.url)
            expected = (expected or Expected())._replace(anchor=name)
            evidence = {**(evidence or {}), "missing_anchors": [name] if is_absent else []}
        line = LineJudge(url_in(record.key or "") if expected else "", expected)
        before, unchecked_runs, alert = parse_previous(record.known), 0, None
        if self._compares:
            page = from_json(record.page) if record.page else None
            content = WatchedContent(page, watched_in(row, self._definitions))
            alert = line.judge_and_compare(row, evidence, before, content, self.rules.fail_after)
            if row["change"] is None and row["outcome"] != "ok":
                unchecked_runs = 1 + self._runs_unchecked_before(record, before)
        else:
            line.judge(row, evidence)
        failure_state = line.failure_state(row, before, self.rules.fail_after)
        return RowFacts(
            record.id, record.refusals or 0, before, failure_state, unchecked_runs, alert
        )

    def _runs_unchecked_before(self, record: _Record, before: PreviousResult = NO_HISTORY) -> int:
        if record.stage is not None or not self._has_earlier_runs:
            return before.unchecked_runs
        if record.missed is not None:
            return record.missed
        query = "SELECT session, item, known FROM results WHERE fetch = ?"
        session, item, known = self._db.execute(query, (record.fetch,)).fetchone()
        unchecked = (
            0 if is_conclusive(from_json(item)) else 1 + parse_previous(known).unchecked_runs
        )
        return unchecked + runs_missed(self._state, record.fetch, session)

    def _runs_unchecked_in(self, values: tuple[Any, ...]) -> int:
        missed: int | None = values[_MISSED]
        return self._runs_unchecked_before(_Record(*values)) if missed is None else missed


class LastOkRows(Rows):
    """Gives each line its newest `ok` row, from whichever run, and no row if it never had one.

    An older row has this run's `change`, `previous_status` and `failing_since`. After the lines
    come the pages that earlier runs discovered and this one could not reach.
    """

    def __init__(self, ledger: Ledger, is_stream: bool = False) -> None:
        super().__init__(ledger, is_stream)
        self._ledger = ledger

    def all(self) -> Iterator[Row]:
        return chain(self._build(self._every_record()), self._unreached())

    def _all_alike(self) -> Iterator[list[Row]]:
        return ([row] for row in self.all())

    def unsettled(self) -> Iterator[Row]:
        return chain(super().unsettled(), self._unreached())

    def _pipeline_columns(self, ledger: Ledger) -> list[str]:
        """Returns the columns of older results too, since in this run pipelines may add none."""
        state = ledger.state
        keys = ledger.db.execute(
            "SELECT key FROM last_ok, json_each(item)"
            " UNION SELECT key FROM results, json_each(item) WHERE session < ?",
            (state.run_start,),
        )
        added = {key for (key,) in keys if not _is_ours(key, state)}
        return sorted({*state.pipeline_columns, *added})

    def _unreached(self) -> Iterator[Row]:
        if not self._follows:
            return
        self._ledger.find_unreached()
        query = "SELECT id, key, depth, found_on FROM unreached JOIN fetches USING (id) ORDER BY id"
        for fetch, key, depth, found_on in self._db.execute(query):
            record = _Record(fetch=fetch, url=url_in(key), key=key, depth=depth, found_on=found_on)
            if row := self._older_row(record, None):
                yield row

    def _build(self, records: Iterator[Any]) -> Iterator[Row]:
        for record in starmap(_Record, records):
            latest = self._row_of(record)
            if latest and latest["outcome"] == "ok":
                yield latest
            elif row := self._older_row(record, latest):
                yield row

    def _row_of(self, record: _Record) -> Row | None:
        return next(super()._build(iter([record])), None)

    def _older_row(self, record: _Record, latest: Row | None) -> Row | None:
        # This becomes the checksum of the newest body, which is the one in the folder.
        saved = None
        for item, notes in stored_results(self._ledger, record.fetch):
            saved = saved or (item.get("path") and item.get("sha256"))
            if item.get("path") and item.get("sha256") != saved:
                del item["path"]
            stored = json.dumps(self._in_todays_columns(item, notes))
            older = record._replace(stage=Stage.SETTLED, item=stored, notes=json.dumps(notes))
            row = self._row_of(older._replace(known=None, page=None))
            if row and row["outcome"] == "ok":
                return row | {name: latest and latest[name] for name in names_in("history")}
        return None

    def _in_todays_columns(self, item: Row, notes: Row) -> Row:
        """Returns the item without the columns that have gone since, or that have a new type."""
        retyped = {
            name
            for name, old in definitions_of(self._state, notes).items()
            if old and (new := self._definitions.get(name)) and new.type not in (None, old.type)
        }
        gone = {name for name in item if _is_ours(name, self._state)} - {*self._state.columns}
        return {name: item[name] for name in item if name not in gone and name not in retyped}


def _is_ours(column: str, state: State) -> bool:
    """Returns True if the crawler made this column in some run, and False if a pipeline did."""
    is_extracted = any(column in definitions for definitions in state.definitions)
    return column in COLUMNS or column.startswith(("header:", UNPROVEN)) or is_extracted
