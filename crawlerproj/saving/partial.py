"""Keeps the start of a download that broke, so that the next request asks only for the rest.

The rules are those of RFC 9110, sections 13.1.5 (If-Range), 14 (ranges) and 15.3.7.3 (combining
parts). Bytes are joined only if the URL, the strong validator, the length and the encoding are all
the same.

Each listed URL has at most one partial file, in a hidden folder of `save`: NAME.part has the bytes
and NAME.json says what they are. A process locks the latter for as long as it uses either.
"""

import fcntl
import json
import os
import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import IO, Self

from scrapy.http import Headers

FOLDER = ".crawlerproj-partial"
WORTH_KEEPING = 128 * 1024  # A smaller part is resumed within its run, but not by the next.

_KEPT_SECONDS = 7 * 86400
# These seconds allow for a server that sends no Date, and whose clock differs from ours.
_CLOCK_MARGIN = 60
_CONTENT_RANGE = re.compile(r"bytes[ =]+([0-9]{1,18})-[0-9]+/([0-9]{1,18}|\*)", re.IGNORECASE)
# A 206 may leave these out, so they are stored.
_STORED_HEADERS = (
    *("Etag", "Last-Modified", "Link", "X-Robots-Tag"),
    *("Content-Type", "Content-Encoding", "Content-Disposition", "Content-Language"),
)


@dataclass
class Version:
    """Identifies the version of a file that the stored bytes belong to."""

    validator: str  # This is the value for If-Range.
    length: int | None
    headers: dict[str, str]

    @classmethod
    def of(cls, headers: Headers) -> Self | None:
        """Returns the version that a 200 describes, or None if it cannot be resumed."""
        validator = _strong_validator(headers)
        if not validator or _text(headers, "Accept-Ranges").lower() == "none":
            return None
        stored = {name: text for name in _STORED_HEADERS if (text := _text(headers, name))}
        return cls(validator, declared_length(headers), stored)

    @property
    def encoding(self) -> str:
        return _encoding(self.headers.get("Content-Encoding", ""))

    def is_sent_again(self, headers: Headers) -> bool:
        """Returns True if a 200 with these headers claims to be this same version."""
        is_same_encoding = _encoding(_text(headers, "Content-Encoding")) == self.encoding
        return is_same_encoding and _strong_validator(headers) == self.validator

    def range_in(self, headers: Headers) -> tuple[int, int] | None:
        """Returns a 206's first position and the file's length, or None for another version."""
        found = _CONTENT_RANGE.fullmatch(_text(headers, "Content-Range"))
        length = found and (self.length if found[2] == "*" else int(found[2]))
        if not found or not length or self.length not in (None, length):
            return None
        # Some servers obey Range and ignore If-Range, so the validators are compared here too.
        if _text(headers, "Etag") != self.headers.get("Etag", ""):
            return None
        date = _text(headers, "Last-Modified")
        if date and "Etag" not in self.headers and date != self.validator:
            return None
        encoding = _encoding(_text(headers, "Content-Encoding"))
        return (int(found[1]), length) if encoding == self.encoding else None


@dataclass
class Record:
    """The content of NAME.json."""

    url: str = ""  # It is a hash, since the URL that answered may hold a token.
    version: Version | None = None  # None while there are no bytes
    # The rest is what one run has learned about the server.
    run: str = ""
    restarts: int = 0
    ignores_ranges: bool = False
    needs_identity: bool = False  # It compresses on the fly, and such a body cannot be resumed.


@dataclass
class PartialFile:
    """One URL's partial file, locked until `close`. Its methods raise OSError."""

    path: Path
    _lock: IO[bytes]
    record: Record = field(default_factory=Record)

    @classmethod
    def open(cls, folder: Path, name: str, create: bool) -> Self | None:
        """Returns the locked file, or None if there is none or another process is using it."""
        flags = os.O_RDWR | os.O_NOFOLLOW | (os.O_CREAT if create else 0)
        try:
            lock = os.fdopen(os.open(f"{folder}/{name}.json", flags, 0o666), "r+b", buffering=0)
        except (FileNotFoundError, PermissionError):
            return None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.fstat(lock.fileno()).st_nlink:  # Its last user has just removed it.
                raise FileNotFoundError
        except OSError:  # Without a lock, two writers could mix their bytes.
            lock.close()
            return None
        partial = cls(folder / f"{name}.part", lock)
        with suppress(ValueError, TypeError, LookupError):  # A kill may have cut the record short.
            stored = json.loads(lock.read())
            version = stored["version"] and Version(**stored["version"])
            partial.record = Record(**stored | {"version": version})
        return partial

    @property
    def size(self) -> int:
        try:
            return self.path.stat().st_size if self.record.version else 0
        except FileNotFoundError:
            return 0

    def save_record(self) -> None:
        self._lock.truncate(0)
        os.pwrite(self._lock.fileno(), json.dumps(asdict(self.record)).encode(), 0)

    def drop_bytes(self) -> None:
        """Removes the bytes and keeps what is known of the server."""
        self.path.unlink(missing_ok=True)
        self.record.version = None
        self.save_record()

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink(missing_ok=True)
            self.path.with_suffix(".json").unlink()
        self.close()

    def close(self) -> None:
        self._lock.close()


def sweep(folder: Path) -> None:
    """Removes the partial files that are small or a week old, and the folder if that is all."""
    for record in folder.glob("*.json"):
        with suppress(OSError):
            if not (partial := PartialFile.open(folder, record.stem, create=False)):
                continue
            is_large = partial.size >= WORTH_KEEPING
            if is_large and time.time() - partial.path.stat().st_mtime < _KEPT_SECONDS:
                partial.close()
            else:
                partial.remove()
    with suppress(OSError):
        folder.rmdir()


def declared_length(headers: Headers) -> int | None:
    length = headers.get(b"Content-Length") or b""
    return int(length[:20]) if length.isdigit() and b"Transfer-Encoding" not in headers else None


def _strong_validator(headers: Headers) -> str | None:
    """Returns the ETag unless it is weak. With no ETag, a date counts if it is a second old."""
    if etag := _text(headers, "Etag"):
        return None if etag.upper().startswith("W/") else etag
    modified, sent = _text(headers, "Last-Modified"), _text(headers, "Date")
    try:
        now = parsedate_to_datetime(sent).timestamp() if sent else time.time() - _CLOCK_MARGIN
        return modified if now - parsedate_to_datetime(modified).timestamp() >= 1 else None
    except (ValueError, OverflowError):
        return None


def _text(headers: Headers, name: str) -> str:
    return b", ".join(dict.get(headers, name.encode(), ())).decode("latin-1").strip()


def _encoding(header: str) -> str:
    return "" if header.lower() == "identity" else header.lower()
