"""The scope of a crawl, which its seeds (the listed URLs) decide."""

from collections.abc import Iterable, Iterator

from crawlerproj.ledger.store import Ledger
from crawlerproj.model.urls import Address

MAX_SEGMENTS = 40
ANY_SITE = "*"  # A seed may redirect to any site, which then joins the scope.

_WORKING_TABLES = (
    "CREATE TEMP TABLE scopes (scope PRIMARY KEY) WITHOUT ROWID",
    "CREATE TEMP TABLE logins (origin PRIMARY KEY, auth) WITHOUT ROWID",
    "CREATE TEMP TABLE aliases (url PRIMARY KEY, fetch) WITHOUT ROWID",
    # A seed is undecided until its answer shows its scope or scheme. Held pages wait for that.
    "CREATE TEMP TABLE undecided (site, key, PRIMARY KEY (site, key)) WITHOUT ROWID",
    "CREATE TEMP TABLE held (site, page, PRIMARY KEY (site, page)) WITHOUT ROWID",
)


def site_of(address: Address) -> str:
    return address.host.removeprefix("www.")


def seed_scope(follow: str, seed: Address) -> str:
    """Returns the seed's scope: a key that `covering_scopes` yields for every URL within it."""
    site = site_of(seed)
    if follow == "path":
        return site + path_of(seed).rpartition("/")[0] + "/"
    return site


def covering_scopes(follow: str, address: Address) -> Iterator[str]:
    """Yields the key of every scope that would include this address."""
    site = site_of(address)
    if follow == "path":
        folder = site
        for segment in path_of(address).split("/")[:MAX_SEGMENTS]:
            folder += segment + "/"
            yield folder
        return
    yield site
    while follow == "domain" and "." in site:
        site = site.partition(".")[2]
        yield site


def path_of(address: Address) -> str:
    return address.url.removeprefix(address.origin).partition("?")[0]


class Seeds:
    """Keeps the seeds' scopes and logins, and holds pages back until the scope is known."""

    def __init__(self, ledger: Ledger) -> None:
        self._db = ledger.db
        for statement in _WORKING_TABLES:
            self._db.execute(statement)
        self._undecided = 0
        self._has_aliases, self._waits = False, True

    def add_scopes(self, scopes: set[str]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO scopes VALUES (?)", [(s,) for s in scopes])

    def has_scope(self, scope: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM scopes WHERE scope = ?", (scope,)).fetchone())

    def add_login(self, origin: str, auth: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO logins VALUES (?, ?)", (origin, auth))

    def login(self, origin: str) -> str | None:
        row = self._db.execute("SELECT auth FROM logins WHERE origin = ?", (origin,)).fetchone()
        return row[0] if row else None

    def add_alias(self, url: str, fetch: int) -> None:
        """Records that a link to `url` means a seed typed without a scheme, or with a login."""
        self._db.execute("INSERT OR IGNORE INTO aliases VALUES (?, ?)", (url, fetch))
        self._has_aliases = True

    def meant_by(self, url: str) -> int | None:
        """Returns the fetch id of the seed that a link to `url` means, if it is an alias."""
        query = "SELECT fetch FROM aliases WHERE url = ?"
        row = self._has_aliases and self._db.execute(query, (url,)).fetchone()
        return row[0] if row else None

    def add_undecided(self, sites_and_keys: Iterable[tuple[str, str]]) -> None:
        query = "INSERT OR IGNORE INTO undecided VALUES (?, ?)"
        self._undecided += max(self._db.executemany(query, sites_and_keys).rowcount, 0)

    def hold(self, site: str, page: int) -> bool:
        """Returns True if the page's links to this site must wait for a seed's answer."""
        if is_held := self._is_undecided(site):
            self._db.execute("INSERT OR IGNORE INTO held VALUES (?, ?)", (site, page))
        return is_held

    def decide(self, site: str, key: str) -> None:
        """Records that a seed has its answer, and releases the pages that waited only for it."""
        query = "DELETE FROM undecided WHERE site = ? AND key = ?"
        if self._undecided and self._db.execute(query, (site, key)).rowcount:
            self._undecided -= 1
            if not self._is_undecided(site):
                self._release("site = ?", site)

    def stop_waiting(self) -> None:
        self._waits = False
        self._release("1")

    def _release(self, condition: str, *values: str) -> None:
        self._db.execute(
            "INSERT OR IGNORE INTO unexpanded SELECT depth, id FROM held"
            f" JOIN fetches ON id = page WHERE {condition}",
            values,
        )
        self._db.execute(f"DELETE FROM held WHERE {condition}", values)

    def _is_undecided(self, site: str) -> bool:
        query = "SELECT 1 FROM undecided WHERE site = ?"
        may_be = self._undecided and self._waits
        return bool(may_be and self._db.execute(query, (site,)).fetchone())
