"""The ledger's tables, the number of its format, and the migration from older formats.

A change to the tables, or to the JSON in them, goes in two places: `SCHEMA`, or the class that is
stored, describes a new ledger, and `upgrade_tables` or `upgrade_state` converts an old one.
"""

import ast
import json
import re
import sqlite3
from typing import Any
from zlib import crc32

from crawlerproj.columns import BODY_FIELDS
from crawlerproj.model.sightings import Cause
from crawlerproj.verdicts.checks.table import SENT_HOME
from crawlerproj.verdicts.verdict import UNPROVEN

FORMAT = 3
APPLICATION_ID = 0x43524C50

# See ledger/last_ok.py.
_LAST_OK = (
    "CREATE TABLE last_ok"
    " (fetch INT, session INT, item TEXT, notes TEXT, PRIMARY KEY (fetch, session))"
)
SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE state (json TEXT NOT NULL);
-- session: the last that wanted a row for it; 0 for a link that was not followed
CREATE TABLE fetches (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, session INT NOT NULL, depth INT, found_on TEXT
);
CREATE TABLE lines (id INTEGER PRIMARY KEY, fetch INT NOT NULL, line INT, url TEXT, cells TEXT);
CREATE INDEX lines_by_fetch ON lines (fetch);
CREATE TABLE results (
    fetch INTEGER PRIMARY KEY, session INT NOT NULL, state INT NOT NULL,
    item TEXT, refusals INT, notes TEXT, known TEXT
);
{_LAST_OK};
CREATE TABLE links (
    source INT, target INT, fragment TEXT, is_asset INT, text TEXT, times INT,
    PRIMARY KEY (source, target, fragment)
) WITHOUT ROWID;
CREATE INDEX links_by_target ON links (target);
CREATE TABLE anchors (page INT, name TEXT, PRIMARY KEY (page, name)) WITHOUT ROWID;
"""


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection) -> None:
    """Converts an older ledger to `FORMAT`, inside the caller's open transaction."""
    if format_of(db) == FORMAT:
        return
    upgrade_tables(db)
    for (stored,) in db.execute("SELECT json FROM state").fetchall():
        db.execute("UPDATE state SET json = ?", (json.dumps(upgrade_state(json.loads(stored))),))
    db.execute(f"PRAGMA user_version = {FORMAT}")


def upgrade_tables(db: sqlite3.Connection) -> None:
    """Converts the tables of formats 1 and 2, which are the same, and the JSON in their rows.

    Use `execute` here: `executescript` would commit a ledger that is half converted.
    """
    db.execute(_LAST_OK)
    _renumber_saved_results(db)
    db.execute(  # Formats 1 and 2 told a wrong proxy password by its sentence alone.
        "UPDATE results SET item = json_set(item, ?, ?) WHERE instr(item, ?)",
        (f"$.{UNPROVEN}", Cause.PROXY, '"detail":"The proxy refused its user name and password'),
    )


def upgrade_state(state: dict[str, Any]) -> dict[str, Any]:
    """Returns the stored `State` of format 1 or 2 as format 3 has it.

    A new key that has a default in `State` or `RowRules` needs nothing here.
    """
    if "recipe" in state:  # Only format 1 has this key.
        state["fingerprint"] = state.pop("recipe")
    state.setdefault("fingerprint_since", state.get("run_start", 0))
    is_finished = state.get("finished", True)
    state["reported_session"] = state["session"] if is_finished else state["run_start"] - 1
    if state.get("rules", {}).pop("has_verdict_column", False):
        state["rules"]["derived_columns"] = ["verdict"]
    if fingerprint := state.get("fingerprint"):
        state["fingerprint"], definitions = _split_fingerprint(fingerprint)
        state["definitions"] = [definitions]
    return state


def _split_fingerprint(fingerprint: str) -> tuple[str, dict[str, Any]]:
    """Returns an old fingerprint as format 3 has it, and the body columns that it names.

    With `save`, format 3 leaves those columns out, since it can read them from the saved bodies.
    """
    head, bracket, tail = fingerprint.rpartition(")")
    tail = _with_new_default_checks(tail)
    fingerprint = head + bracket + tail
    fields, extract, render, *rest = ast.literal_eval(head + bracket)
    definitions: dict[str, Any] = {name: None for name in fields if name in BODY_FIELDS}
    definitions |= {name: [*extractor, None] for name, *extractor in extract}
    if tail.endswith(" save"):
        fields = [name for name in fields if name not in (*BODY_FIELDS, "sha256")]
        fingerprint = repr((fields, extract if render == "auto" else [], render, *rest)) + tail
    return fingerprint, definitions


def _with_new_default_checks(tail: str) -> str:
    """Returns the end of an old fingerprint with the checks that the same command now has."""
    listed = re.search(r"(?<= checks=)\[.*?\]", tail)
    checks = set(ast.literal_eval(listed[0])) if listed else set()
    # `none` leads here, for example.
    if not listed or checks.isdisjoint({"parked", "bot_wall", "login_wall"}):
        return tail
    checks |= {"error_page", "wrong_type"} | (set() if "soft_404" in checks else {SENT_HOME})
    return tail.replace(listed[0], repr(sorted(checks)))


def _renumber_saved_results(db: sqlite3.Connection) -> None:
    """Updates the checksum of the fingerprint in each result, so that a 304 still keeps its file.

    The checksum also covers METAREFRESH_MAXDELAY, which is not stored. With a value other than the
    default, the files are fetched once more.
    """
    for (old,) in db.execute("SELECT json_extract(json, '$.fingerprint') FROM state").fetchall():
        if not old or (new := _split_fingerprint(old)[0]) == old:
            continue
        for refresh in ("5", "none"):
            db.execute(
                "UPDATE results SET notes = json_set(notes, '$.recipe', ?)"
                " WHERE json_extract(notes, '$.recipe') = ?",
                [crc32(f"{one} refresh={refresh}".encode()) for one in (new, old)],
            )
