"""Decides which stored results are kept, so that nothing is fetched twice."""

import asyncio
import json
from collections.abc import Sequence

from scrapy.settings import BaseSettings

from crawlerproj.columns import BODY_FIELDS, COLUMNS, SAVE_COLUMNS
from crawlerproj.config.arguments import Arguments
from crawlerproj.config.components import own_components
from crawlerproj.config.hosts import AcceptedStatuses
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.follow.candidates import Candidate
from crawlerproj.items import Row
from crawlerproj.ledger.definitions import definitions_for, has_current_columns, number_of
from crawlerproj.ledger.history import expectations_of, keep_young_results
from crawlerproj.ledger.lines import Wanted
from crawlerproj.ledger.sqlite import select_in
from crawlerproj.ledger.store import Ledger
from crawlerproj.model.urls import Address
from crawlerproj.outputs.console import Console
from crawlerproj.outputs.wording import host_of
from crawlerproj.saving.folder import has_file
from crawlerproj.saving.rereading import Rereader


def columns_that_need_a_fetch(arguments: Arguments) -> tuple[list[str], list[tuple[object, ...]]]:
    """Returns the fields and the extractors whose change makes stored results useless.

    They are part of the ledger's fingerprint, so their form must stay the same.
    """
    fields = sorted(arguments.fields)
    extract = [
        (name, *(one if one.type else one[:3])) for name, one in sorted(arguments.extract.items())
    ]
    if not arguments.save:
        return fields, extract
    fields = [name for name in fields if name not in (*BODY_FIELDS, *SAVE_COLUMNS)]
    # With render=auto, the selectors also decide whether a page is rendered.
    return fields, extract if arguments.render == "auto" else []


class ResultReuse:
    """Keeps young results of earlier runs, and reopens those of this run that lack something."""

    def __init__(self, ledger: Ledger, arguments: Arguments, settings: BaseSettings) -> None:
        self._ledger, self._arguments, self._settings = ledger, arguments, settings
        self._max_age, self._accepted = settings["REFETCH_AFTER"], AcceptedStatuses(settings)
        state = self._state = ledger.state
        wanted = definitions_for(arguments.fields, arguments.extract)
        state.current_definitions = number_of(state, wanted)
        state.save_folder = arguments.save or state.save_folder
        self.keeps_young = bool(self._max_age)
        self.kept = 0

    async def read_new_columns(self, shutdown: Shutdown, console: Console) -> None:
        """Reads the columns that stored results lack from their saved bodies, until a stop."""
        state = self._state
        is_up_to_date = state.reread_definitions == state.current_definitions
        if is_up_to_date or shutdown.reason:
            return
        state.reread_definitions = -1  # This run will store results by other definitions.
        if not self._arguments.save:
            return
        console.notice("The columns have changed, so they are read from the saved bodies.")
        reading = asyncio.ensure_future(self._reread())
        shutdown.on_stop.append(reading.cancel)
        await asyncio.wait([reading])
        if not reading.cancelled():
            reading.result()
            state.reread_definitions = state.current_definitions

    def review(self, wanted: list[Wanted], candidates: Sequence[Candidate]) -> list[Wanted]:
        """Returns the same fetches, each with the session in which it now counts as settled."""
        if not self._ledger.has_history:
            return wanted
        sessions = dict.fromkeys(self._reopen_incomplete(wanted, candidates), 0)
        if self._max_age:
            sessions |= dict.fromkeys(self._keep_young(wanted, candidates), self._state.session)
        if not sessions:
            return wanted
        return [one._replace(settled_in=sessions.get(one.id, one.settled_in)) for one in wanted]

    async def _reread(self) -> None:
        has_pipelines = any(name == "ITEM_PIPELINES" for name, _ in own_components(self._settings))
        rereader = Rereader(self._ledger, self._settings, has_pipelines=has_pipelines)
        await rereader.update("results")
        await rereader.update("last_ok")

    def _reopen_incomplete(
        self, wanted: list[Wanted], candidates: Sequence[Candidate]
    ) -> list[int]:
        """Marks the results of a resumed run that must be fetched again, and returns their ids.

        Since the stop, the list may have come to expect text, a saved file may have gone, and
        columns may have been added that no saved body gave.
        """
        if not self._ledger.resumed:
            return []
        sources, folder = expectations_of(self._state), self._arguments.save
        if not (sources.wants_text or folder):
            return []
        depths = {
            one.id: candidates[one.position].line.depth
            for one in wanted
            if one.settled_in >= self._state.run_start
        }
        query = "SELECT fetch, item, notes FROM results WHERE state = 1 AND fetch IN ({})"
        reopened = []
        for fetch, stored_item, stored_notes in select_in(self._ledger.db, query, list(depths)):
            item, notes = json.loads(stored_item), json.loads(stored_notes or "{}")
            has_answer = bool(item.get("status"))
            needs_file = item.get("outcome") in ("ok", "unfinished")
            if (
                (has_answer and not depths[fetch] and not sources.can_judge_by(notes))
                or (has_answer and not has_current_columns(self._state, notes))
                or (folder and needs_file and not has_file(folder, item, notes))
            ):
                reopened.append(fetch)
        self._ledger.db.executemany("UPDATE results SET state = 0 WHERE fetch = ?", zip(reopened))
        return reopened

    def _keep_young(self, wanted: list[Wanted], candidates: Sequence[Candidate]) -> set[int]:
        """Makes the results that REFETCH_AFTER keeps part of this run, and returns their ids."""
        earlier = {
            one.id: candidates[one.position]
            for one in wanted
            if 0 < one.settled_in < self._state.run_start
        }

        def keeps(fetch: int, item: Row, notes: Row) -> bool:
            if is_kept := self._suits_this_run(earlier[fetch], item, notes):
                self._note_pipeline_columns(item)
            return is_kept

        kept = keep_young_results(self._ledger, list(earlier), self._max_age, keeps)
        self.kept += len(kept)
        return kept

    def _suits_this_run(self, candidate: Candidate, item: Row, notes: Row) -> bool:
        """Returns True if this run, with its arguments, would have stored the same result."""
        arguments, status = self._arguments, item.get("status")
        if not isinstance(candidate.target, Address) or not isinstance(status, int):
            return False
        if not has_current_columns(self._state, notes):
            return False
        final = str(item.get("final_url"))
        if any(map(arguments.excludes, (candidate.target.url, candidate.line.text, final))):
            return False
        if arguments.save and item["outcome"] == "ok" and not has_file(arguments.save, item, notes):
            return False
        # The links of a page that said nofollow were not stored, and this run may follow them.
        if "missing_anchors" in notes or "nofollow" in notes:
            return False
        if 200 <= status < 300:
            return not arguments.reads_links or candidate.external or "searched" in notes
        return item["outcome"] != "ok" or status in self._accepted.of(host_of(final))

    def _note_pipeline_columns(self, item: Row) -> None:
        """A kept result does not pass the pipelines again, but the feeds need their columns."""
        state = self._state
        if added := item.keys() - COLUMNS.keys() - {*state.columns, *state.pipeline_columns}:
            state.pipeline_columns = sorted({*state.pipeline_columns, *added})
