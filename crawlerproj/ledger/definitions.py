"""Records by which definitions the body columns of each stored result were read.

Body columns are those of `[extract]`, and the fields that a saved body can give again. The state
keeps each set of definitions that the job has used, and a result's notes hold the number of its
set. So a run can tell which columns of an older result are missing or out of date.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from crawlerproj.columns import BODY_FIELDS
from crawlerproj.config.extract import Extractor
from crawlerproj.items import Row
from crawlerproj.ledger.store import State

# The extractor of each column. A field, such as `h1`, has None.
Definitions = dict[str, Extractor | None]

NOTE = "definitions"  # Set number 0 needs no note.


def definitions_for(fields: Iterable[str], extract: Mapping[str, Extractor]) -> Definitions:
    return {**{name: None for name in fields if name in BODY_FIELDS}, **extract}


def number_of(state: State, definitions: Definitions) -> int:
    """Returns the number of this set of definitions, and adds the set to the state if it is new."""
    stored: dict[str, Any] = {name: one and list(one) for name, one in definitions.items()}
    if stored not in state.definitions:
        state.definitions.append(stored)
    return state.definitions.index(stored)


def current_definitions(state: State) -> Definitions:
    return _numbered(state, state.current_definitions)


def definitions_of(state: State, notes: Row) -> Definitions:
    """Returns the definitions by which the result with these notes was read."""
    return _numbered(state, notes.get(NOTE, 0))


def has_current_columns(state: State, notes: Row) -> bool:
    return bool(notes.get(NOTE, 0) == state.current_definitions)


def _numbered(state: State, number: int) -> Definitions:
    stored = state.definitions[number] if state.definitions else {}
    return {name: Extractor(*one) if one else None for name, one in stored.items()}
