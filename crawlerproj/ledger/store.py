"""Opens the ledger, and keeps the state of its run.

A run is one pass over the list. It takes one session, or several if it is stopped and resumed.
Every session reads the whole list again, and fetches what has no result from this run.
"""

import json
import os
import secrets
import sqlite3
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crawlerproj.ledger.schema import (
    APPLICATION_ID,
    FORMAT,
    SCHEMA,
    format_of,
    migrate,
    upgrade_state,
)
from crawlerproj.ledger.sqlite import Connection, connect, connect_to_read
from crawlerproj.model.exits import JobLocked, UsageError
from crawlerproj.model.url_secrets import UrlSecrets

FILE_NAME = "ledger.sqlite"

_CHECKED_UP_TO = 256 << 20  # A full check of a larger file would hold up the start.
_RECENT_RUNS = 3
_URL_IN_KEY = "substr(key, 1, instr(key || ' ', ' ') - 1)"
_FIND_UNREACHED = (
    "CREATE TEMP TABLE IF NOT EXISTS unreached (id INTEGER PRIMARY KEY)",
    "CREATE TEMP TABLE IF NOT EXISTS unseen"
    " (found_on TEXT, id INT, url TEXT, depth INT, PRIMARY KEY (found_on, id)) WITHOUT ROWID",
    "DELETE FROM unreached",
    "DELETE FROM unseen",
    f"""INSERT INTO unseen SELECT found_on, id, {_URL_IN_KEY}, depth FROM fetches
        WHERE session > 0 AND found_on IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM lines WHERE fetch = fetches.id)""",
    f"""WITH RECURSIVE
        failed(key) AS (
            SELECT key FROM fetches
            LEFT JOIN results ON fetch = id AND results.session >= :start AND state
            WHERE EXISTS (SELECT 1 FROM unseen) AND fetches.session >= :start
            AND json_extract(item, '$.outcome') IS NOT 'ok'
        ),
        lost(id, url) AS (
            SELECT id, url FROM unseen WHERE :is_cut_short OR (depth > 0 AND found_on IN (
                SELECT {_URL_IN_KEY} FROM failed
                -- A name with no scheme may have been fetched over http.
                UNION SELECT 'http' || substr({_URL_IN_KEY}, 6) FROM failed
                WHERE key LIKE '% guessed%'
            )) OR (:via_sitemaps AND depth = 0 AND found_on NOT IN (
                SELECT found_on FROM fetches WHERE session >= :start AND found_on IS NOT NULL
            ))
            UNION SELECT unseen.id, unseen.url FROM lost JOIN unseen ON found_on = lost.url
        )
        INSERT INTO unreached SELECT id FROM lost""",
)
_ALL_COLUMNS = """
SELECT tables.name, columns.name FROM sqlite_master tables, pragma_table_info(tables.name) columns
WHERE tables.type = 'table'
"""


@dataclass
class State:
    """What the ledger knows of its job and its current run. It is stored as one row of JSON."""

    session: int = 0
    run_start: int = 0  # This is the first session of this run.
    last_run_start: int = 0
    finished: bool = True
    touched_at: float = 0
    stopped_by: str = "cancelled"
    salt: str = field(default_factory=lambda: secrets.token_hex(8))
    fingerprint: str = ""  # It sums up the arguments and settings that affect a result.
    columns: list[str] = field(default_factory=list)
    pipeline_columns: list[str] = field(default_factory=list)
    input_columns: list[str] = field(default_factory=list)
    input_types: dict[str, str] = field(default_factory=dict)  # These are as in `Listing.types`.
    # outputs/storage.py explains this.
    appended: dict[str, list[int]] = field(default_factory=dict)
    rules: dict[str, Any] = field(default_factory=dict)  # verdicts/rules.py explains these.
    fingerprint_since: int = 0  # This is the first session whose results have this fingerprint.
    run_began_at: float = 0
    # Hosts have asked for a pause until these times.
    waits: dict[str, float] = field(default_factory=dict)
    # These are signatures; see run/proving.py.
    portals: list[list[str]] = field(default_factory=list)
    # For each of the latest runs, this one too: its first session, and the last fetch id before it.
    recent_runs: list[list[int]] = field(default_factory=list)
    # This is the last session that finished its run and printed the summary.
    reported_session: int = 0
    label: str = ""  # The report calls the list by this name.
    save_folder: str | None = None  # The job last saved bodies here.
    # Each set of body columns that the job has used, and two numbers of sets: this run's, and the
    # one to which all saved bodies were last read. See ledger/definitions.py.
    definitions: list[dict[str, Any]] = field(default_factory=list)
    current_definitions: int = 0
    reread_definitions: int = 0


class Ledger:
    """The open database, always within a transaction, and the state of its run."""

    def __init__(self, db: Connection, resources: ExitStack) -> None:
        self.db, self._resources = db, resources
        resources.callback(db.close)
        db.execute("BEGIN")
        migrate(db)  # It is saved by the first commit, so a refused run changes nothing.
        self.state = self._stored_state()
        self.secrets = UrlSecrets()
        self.resumed = self.catching_up = False

    @classmethod
    def temporary(cls) -> "Ledger":
        db = connect()
        db.executescript(SCHEMA)
        return cls(db, ExitStack())

    @classmethod
    def for_job(cls, folder: Path) -> "Ledger":
        from crawlerproj.ledger.lock import lock_job

        path = folder / FILE_NAME
        with ExitStack() as resources:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UsageError(f"JOBDIR {folder} cannot be made: {error.strerror}.") from None
            try:
                resources.callback(lock_job(folder).release)
            except (PermissionError, IsADirectoryError) as error:
                raise UsageError(f"JOBDIR {folder} cannot be written: {error.strerror}.") from None
            if path.exists():
                _check(path)
            else:
                _create(path)
            db = connect(str(path.absolute()))
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA wal_autocheckpoint = 4000")
            return cls(db, resources.pop_all())

    @classmethod
    def for_reading(cls, folder: Path) -> "Ledger":
        path = folder / FILE_NAME
        if path.is_file() and not os.access(path, os.R_OK):
            raise UsageError(f"{path} cannot be read: Permission denied.")
        if not path.is_file():
            raise UsageError(f"{folder} is not a JOBDIR: it has no {FILE_NAME}.")
        _check(path)
        is_writable = os.access(folder, os.W_OK) and os.access(path, os.W_OK)
        db = connect_to_read(path, is_frozen=not is_writable)
        if format_of(db) < FORMAT:  # A reader must not write, so it migrates a temporary copy.
            with closing(db) as original:
                original.backup(db := connect())
        return cls(db, ExitStack())

    def copy(self) -> "Ledger":
        """Returns a temporary ledger with the same content, which a reader may change."""
        self.db.execute("COMMIT")  # SQLite cannot copy a migration that is still open.
        self.db.backup(db := connect())
        self.db.execute("BEGIN")
        return Ledger(db, ExitStack())

    def keep_out(self, secrets: UrlSecrets) -> None:
        """Stores markers in place of these secrets. Call it before anything else is written."""
        self._hide_stored(secrets)
        self.db.keep_out(secrets)
        self.secrets, self.state = secrets, self._stored_state()

    def _hide_stored(self, secrets: UrlSecrets) -> None:
        """Rewrites a ledger that has the secrets in clear, as one from version 1.1 does."""
        db = self.db
        keys = db.execute("SELECT key FROM fetches ORDER BY id LIMIT 100").fetchall()
        if keys == secrets.hide(keys):
            return
        db.create_function("hide", 1, secrets.hide)
        for table, column in db.execute(_ALL_COLUMNS).fetchall():
            db.execute(
                f'UPDATE OR REPLACE "{table}" SET "{column}" = hide("{column}")'
                f' WHERE "{column}" != hide("{column}")'
            )
        db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE); BEGIN")  # It drops old pages.

    def _stored_state(self) -> State:
        stored = self.db.execute("SELECT json FROM state").fetchone()
        return State(**json.loads(stored[0])) if stored else State()

    @property
    def has_history(self) -> bool:
        return self.state.session > 1

    def begin(self, fingerprint: str, max_age: float) -> None:
        """Starts a session, which resumes a recent unfinished run with the same fingerprint."""
        state = self.state
        state.session += 1
        is_recent = time.time() - state.touched_at <= max_age
        self.resumed = not state.finished and is_recent and fingerprint == state.fingerprint
        if fingerprint != state.fingerprint:
            state.fingerprint_since = state.session
        if not self.resumed:
            (last_fetch,) = self.db.execute("SELECT coalesce(max(id), 0) FROM fetches").fetchone()
            state.recent_runs = [*state.recent_runs, [state.session, last_fetch]][-_RECENT_RUNS:]
            state.run_began_at = time.time()
            self.catching_up = not state.finished
            state.last_run_start, state.run_start = state.run_start, state.session
            state.pipeline_columns, state.appended, state.waits = [], {}, {}
        state.finished, state.fingerprint, state.stopped_by = False, fingerprint, "cancelled"

    def commit(self) -> None:
        self.state.touched_at = time.time()
        self.db.execute(
            "REPLACE INTO state (rowid, json) VALUES (1, ?)", (json.dumps(vars(self.state)),)
        )
        self.db.execute("COMMIT")
        self.db.execute("BEGIN")

    def find_unreached(self, only_by_links: bool = False) -> None:
        """Fills the temporary table `unreached` with discovered URLs that this run did not reach.

        These have no row because the page or the sitemap that led to them failed, or because the
        run has not ended. A URL that a working page no longer links to is not among them. With
        `only_by_links`, the table gets only the URLs behind a page that failed or has no answer.
        """
        values = {
            "start": self.state.run_start,
            "is_cut_short": self.state.stopped_by != "finished" and not only_by_links,
            "via_sitemaps": not only_by_links,
        }
        for statement in _FIND_UNREACHED:
            self.db.execute(statement, values)

    def forget_the_absent(self) -> None:
        """Drops the URLs that two runs in a row had no row for, so that the ledger does not grow.

        Call it only after the whole list was read. A run that is resumed again and again may never
        end, so it also drops those of its own URLs that two sessions in a row had no row for.
        """
        state = self.state
        own_before = 0 if state.finished else state.session - 1
        if state.last_run_start <= 1 and own_before <= state.run_start:
            return
        # `rows=last_ok` still needs the pages behind a failed one. The sitemaps were all read.
        self.find_unreached(only_by_links=True)
        self.db.execute(
            "CREATE TEMP TABLE absent AS SELECT id FROM fetches"
            " WHERE (session < ? OR (session >= ? AND session < ?))"
            " AND id NOT IN (SELECT id FROM unreached)",
            (max(state.last_run_start, 1), state.run_start, own_before),
        )
        for statement in (
            "DELETE FROM results WHERE fetch IN absent",
            "DELETE FROM last_ok WHERE fetch IN absent",
            "DELETE FROM links WHERE source IN absent",
            "DELETE FROM anchors WHERE page IN absent",
            "DELETE FROM fetches WHERE id IN absent"
            " AND NOT EXISTS (SELECT 1 FROM links WHERE target = fetches.id)",
        ):
            self.db.execute(statement)
        self.commit()
        self.db.executescript("PRAGMA incremental_vacuum; BEGIN")

    def close(self) -> None:
        self._resources.close()


def mark_reported(folder: Path, session: int) -> None:
    """Records that the session's summary was printed, which happens after the ledger is closed.

    If this fails, the next run only repeats the alerts.
    """
    from crawlerproj.ledger.lock import lock_job

    update = "UPDATE state SET json = json_set(json, '$.reported_session', ?)"
    with suppress(JobLocked, OSError, sqlite3.Error), ExitStack() as resources:
        resources.callback(lock_job(folder).release)
        db = resources.enter_context(closing(connect(str((folder / FILE_NAME).absolute()))))
        db.execute(update, (session,))


def _create(path: Path) -> None:
    """Makes an empty ledger under another name and renames it, so a kill cannot leave half."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with closing(connect(str(draft.absolute()))) as db:
        db.executescript("PRAGMA journal_mode = OFF;" + SCHEMA)
    for suffix in ("-wal", "-shm"):  # A ledger that someone has deleted may have left these.
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    draft.rename(path)


def _check(path: Path) -> None:
    try:
        with closing(connect_to_read(path, is_frozen=True)) as db:
            problem = _find_problem(db, thorough=path.stat().st_size <= _CHECKED_UP_TO)
    except (sqlite3.DatabaseError, ValueError, TypeError) as error:
        problem = f"is damaged ({error})"
    if problem:
        raise UsageError(
            f"The ledger {path} {problem}. It was left untouched; move it away to start afresh."
        )


def _find_problem(db: sqlite3.Connection, thorough: bool) -> str | None:
    def pragma(name: str) -> Any:
        return db.execute(f"PRAGMA {name}").fetchone()[0]

    if pragma("application_id") != APPLICATION_ID:
        return "is damaged, or was not written by crawlerproj"
    if (found := format_of(db)) > FORMAT:
        return f"has the newer format {found}, and this version reads format {FORMAT}"
    if thorough and (verdict := pragma("quick_check(1)")) != "ok":
        return f"is damaged ({verdict.splitlines()[-1]})"
    for (stored,) in db.execute("SELECT json FROM state"):
        values = json.loads(stored)
        State(**(values if found == FORMAT else upgrade_state(values)))
    return None
