"""Reads a folder or a glob as one list, and says which paths belong to it."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from crawlerproj.inputs.listing import MAX_COLUMNS, Entry, Listing
from crawlerproj.model.exits import UsageError

SOURCE_FILE = "source_file"

_SURVEYED = 50
_MOST_REMARKS = 10
# Hidden files, and what Excel, Windows, editors and Spark leave beside the data.
_BY_PRODUCT = re.compile(
    r"\..*|~\$.*|.*~|Thumbs\.db|desktop\.ini|_SUCCESS|_(common_)?metadata|_(started|committed)_.*"
)
_Open = Callable[[str], AbstractContextManager[Listing]]


class FileSet(NamedTuple):
    """The files that `pattern` matches below `folder`."""

    folder: Path
    pattern: str

    def files(self) -> list[Path]:
        return [path for path in self._matches() if path.is_file()]

    def folders(self) -> list[Path]:
        """Returns the folders that match the pattern, and whose files are therefore not read."""
        return [] if "**" in self.pattern else [path for path in self._matches() if path.is_dir()]

    def would_match(self, path: Path) -> bool:
        """Returns True if the path is one of the files, or will be once it exists."""
        folders, _, name = self.pattern.rpartition("/")
        if name == "**":
            folders, name = self.pattern, "*"
        if _BY_PRODUCT.fullmatch(path.name) or not fnmatchcase(path.name, name):
            return False
        parents = self._glob(folders) if folders else []
        if folders in ("", "**"):
            parents.append(self.folder)
        return any(parent.resolve() == path.parent.resolve() for parent in parents)

    def _matches(self) -> list[Path]:
        return sorted({p for p in self._glob(self.pattern) if not _BY_PRODUCT.fullmatch(p.name)})

    def _glob(self, pattern: str) -> list[Path]:
        # Path.glob would enter hidden folders, and gives no files for a last "**".
        names = glob.glob(pattern, root_dir=self.folder, recursive=True)  # noqa: PTH207
        return [self.folder / name for name in names]


def expanded(file: str) -> Path:
    """Returns the path with `~` expanded. Path.expanduser raises for Excel's `~$list.xlsx`."""
    return Path(os.path.expanduser(file))  # noqa: PTH111


def file_set(file: str) -> FileSet | None:
    """Returns the files of a folder or a glob, or None for one file.

    A name that exists is never taken for a glob.
    """
    path = expanded(file)
    if file == "-" or "://" in file:
        return None
    if os.path.isdir(path):  # noqa: PTH112, which does not raise
        return FileSet(path, "*")
    if os.path.lexists(path) or not re.search(r"[*?[]", file):
        return None
    folder = next(parent for parent in path.parents if os.path.isdir(parent))  # noqa: PTH112
    return FileSet(folder, str(path.relative_to(folder)))


def input_files(file: str) -> list[Path]:
    if files := file_set(file):
        return files.files()
    return [Path("/dev/stdin") if file == "-" else expanded(file)]


def check_not_input(outputs: list[Path], file: str) -> None:
    """Raises UsageError if an output is the list, or would be read as part of it."""
    files = file_set(file)
    inputs = {_identity(path) for path in input_files(file)}
    for path in outputs:
        if path.is_file() and _identity(path) in inputs:
            part = f"one of the files of {file}" if files else "the list itself"
            raise UsageError(f"{path} is {part}, which would be overwritten.")
        if files and files.would_match(path):
            raise UsageError(f"{path} would be read as a file of {file}. Write it somewhere else.")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    return found.st_dev, found.st_ino


def joined_listing(name: str, file_set: FileSet, open_file: _Open) -> Listing:
    """Returns one listing of all the files, which opens them one at a time."""
    files = [str(path) for path in file_set.files()]
    folders = file_set.folders()
    below = f"For the files in its folders, say '{file_set.folder / '**' / '*'}'."
    if not files:
        raise UsageError(f"{name} has no files to read. {below if folders else ''}".rstrip())
    indexes = {SOURCE_FILE: 0}
    columns = [SOURCE_FILE]
    remarks = [f"Folders passed over: {len(folders)}. {below}"] if folders else []
    said: set[str] = set()
    types: dict[str, str] = {}

    def index_of(title: str) -> int | None:
        title = f"input_{title}" if title == SOURCE_FILE else title
        if title not in indexes and len(columns) < MAX_COLUMNS:
            indexes[title] = len(columns)
            columns.append(title)
        return indexes.get(title)

    def remark_on(listing: Listing) -> None:
        """Says how a file was read, unless an earlier file was read in the same way."""
        how = " ".join([f"{listing.description}.", *listing.remarks])
        if (listing.columns or listing.remarks) and how not in said and len(said) < _MOST_REMARKS:
            said.add(how)
            remarks.append(f"Read {listing.name} as {how}")

    def note_types(listing: Listing) -> None:
        """Records each column's type, which is text unless it has the same type in every file."""
        for title in listing.columns:
            kind = listing.types.get(title, "string")
            if types.setdefault(title, kind) != kind:
                types[title] = "string"

    def entries() -> Iterator[Entry]:
        for file in files:
            shown = os.fsencode(file).decode(errors="replace")
            with open_file(file) as listing:
                note_types(listing)
                for entry in listing.entries:
                    cells = [shown]
                    for title, cell in zip(listing.columns, entry.cells or (), strict=False):
                        if index := index_of(title):
                            cells += [""] * (index + 1 - len(cells))
                            cells[index] = cell
                    yield entry._replace(cells=cells)
                remark_on(listing)

    # A stream's columns are fixed at its first row, and bad use should show before any request.
    for file in files[:_SURVEYED]:
        with open_file(file) as listing:
            remark_on(listing)
            for title in listing.columns:
                index_of(title)
    count = "1 file" if len(files) == 1 else f"{len(files)} files, in name order"
    return Listing(name, count, entries(), columns, remarks, types)
