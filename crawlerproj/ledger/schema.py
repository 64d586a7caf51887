"""The ledger's tables, the number of its format, and the migration from older formats.

A change to the tables, or to the JSON in them, goes in two places: `SCHEMA`, or the class that is
stored, describes a new ledger, and `upgrade_tables` or `upgrade_state` converts an old one.
"""

import json
import sqlite3
from typing import Any

FORMAT = 3
APPLICATION_ID = 0x43524C50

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


def upgrade_state(state: dict[str, Any]) -> dict[str, Any]:
    """Returns the stored `State` of format 1 or 2 as format 3 has it.

    A new key that has a default in `State` or `RowRules` needs nothing here.
    """
    if "recipe" in state:  # format 1
        state["fingerprint"] = state.pop("recipe")
    state.setdefault("fingerprint_since", state.get("run_start", 0))
    if state.get("rules", {}).pop("has_verdict_column", False):
        state["rules"]["derived_columns"] = ["verdict"]
    return state
