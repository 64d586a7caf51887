"""Writes files atomically: a reader finds either the whole new file or the old one."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import gettempdir, mkdtemp
from typing import IO, cast

from crawlerproj.model.exits import UsageError
from crawlerproj.outputs.escaping import TerminalFile

_SUFFIX = ".crawlerproj-tmp"
_open_drafts: set[Path] = set()


class Draft:
    """A temporary file beside its target, locked for as long as its writer lives."""

    def __init__(self, target: Path) -> None:
        self.target = target if is_special(target) else target.resolve()
        self.path: Path | None = None
        if is_special(target):
            self.file: IO[bytes] = target.open("ab")
            if self.file.isatty():
                self.file = cast(IO[bytes], TerminalFile(self.file))
            return
        self.target.parent.mkdir(parents=True, exist_ok=True)
        while True:
            self.path = self.target.with_name(f".{secrets.token_hex(6)}{_SUFFIX}")
            self.file = self.path.open("x+b", buffering=1 << 16)
            _open_drafts.add(self.path)
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(self.file, fcntl.LOCK_EX)
            if self.path.exists():  # Another run may have removed it before it was locked.
                break
            self.discard()

    def commit(self) -> None:
        self.file.flush()
        if self.path:
            os.fsync(self.file.fileno())
            with suppress(OSError):
                shutil.copymode(self.target, self.path)
            self.path.replace(self.target)
        self.discard()

    def discard(self) -> None:
        with suppress(OSError):
            self.file.close()
        if self.path:
            self.path.unlink(missing_ok=True)
            _open_drafts.discard(self.path)


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """Yields a file that replaces `target` if the block ends without an error."""
    draft = Draft(target)
    try:
        yield draft.file
        draft.commit()
    finally:
        draft.discard()


@contextmanager
def exclusive_access(target: Path) -> Iterator[None]:
    """Lets one process at a time use a file, whether or not it exists yet.

    The lock is on a file beside the target, which is removed again. A process that waited for a
    removed lock file therefore starts over.
    """
    path = target.with_name(f".{sha256(os.fsencode(target.name)).hexdigest()[:16]}{_SUFFIX}")
    while True:
        with path.open("ab") as lock:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
            if _is_at(lock.fileno(), path):
                try:
                    yield
                finally:
                    _remove(path)
                return


def _is_at(descriptor: int, path: Path) -> bool:
    """Returns True if the open file is still the one that has this path."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


@contextmanager
def scratch_folder(parent: str | None) -> Iterator[Path]:
    """Yields a temporary folder. If a kill leaves it behind, the next call removes it."""
    _remove_abandoned(Path(parent or gettempdir()))
    unlocked = Path(mkdtemp(prefix=".", dir=parent))
    folder = unlocked.with_name(unlocked.name + _SUFFIX)
    descriptor = os.open(unlocked, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        _open_drafts.add(unlocked.rename(folder))
        yield folder
    finally:
        _remove(folder)
        _open_drafts.discard(folder)
        os.close(descriptor)


def is_special(path: Path) -> bool:
    """Returns True for a device or a named pipe, which is written to and never replaced."""
    if str(path).startswith(("/dev/std", "/dev/fd/")):
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def check_writable(target: Path, what: str) -> None:
    """Raises UsageError if the file cannot be written. Removes drafts that killed runs left."""
    try:
        if target.is_dir():
            raise UsageError(f"{what} {target} is a folder.")
        if is_special(target):
            return
        if target.exists() and not os.access(target, os.W_OK):
            raise UsageError(f"{what} {target} is read-only.")
        draft = Draft(target)
    except OSError as error:
        is_no_folder = isinstance(error, FileExistsError | NotADirectoryError)
        reason = "a part of its path is not a folder" if is_no_folder else error.strerror
        raise UsageError(f"{what} {target} cannot be written: {reason}.") from None
    draft.discard()
    _remove_abandoned(draft.target.parent)


def discard_drafts() -> None:
    for path in tuple(_open_drafts):
        _remove(path)


def _remove_abandoned(folder: Path) -> None:
    """Removes the drafts that nobody holds a lock on."""
    for path in folder.glob(f".*{_SUFFIX}"):
        with suppress(OSError):
            mode = os.O_RDONLY if path.is_dir() else os.O_RDWR  # NFS locks need write access.
            descriptor = os.open(path, mode | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if _is_at(descriptor, path):
                    _remove(path)
            finally:
                os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
