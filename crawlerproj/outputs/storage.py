"""The storage of local feeds: it replaces a file atomically, or adds rows and keeps it valid.

To add rows, the old file and the new rows are joined into a draft, which then replaces the file.
Each join returns the offset at which the new rows begin. A resumed run keeps the file only up to
that offset, so its rows replace those that it added when it was stopped.
"""

import codecs
import csv
import gzip
import io
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, cast

from scrapy import Spider
from scrapy.extensions.postprocessing import GzipPlugin
from scrapy.utils.misc import load_object

from crawlerproj.config.feeds import TABLE_FORMATS
from crawlerproj.model.exits import UsageError
from crawlerproj.outputs.atomic import Draft, exclusive_access

_CHUNK = 1 << 20
_BLANK = b" \t\r\n"
_LINE_FORMATS, _LINE_ENDS = ("csv", "jsonl", "jsonlines", "jl"), (b"", b"\n", b"\0")
_REWRITTEN = ("csv", "json")  # In these formats, new rows cannot simply follow the old ones.
_DIALECT = ("delimiter", "quotechar", "quoting", "lineterminator", "escapechar", "dialect")

# For each file: where this run's rows begin, and the size that it left the file with.
Appended = dict[str, list[int]]


class AtomicStorage:
    """Writes a feed to a draft. `store` puts that in the file's place, after any old rows."""

    def __init__(
        self, path: Path, options: dict[str, Any], appended: Appended, remember: Callable[[], None]
    ) -> None:
        self._path, self._options = path, options
        self._appended, self._remember = appended, remember
        self._drafts: list[Draft] = []

    def open(self, spider: Spider) -> IO[bytes]:
        self._drafts.append(Draft(self._path))
        return self._drafts[0].file

    def store(self, file: IO[bytes]) -> None:
        draft = self._drafts[0]
        if self._options.get("overwrite") or not draft.path:
            draft.commit()
        else:
            with exclusive_access(draft.target):
                self._append(draft)
        self.discard()

    def discard(self) -> None:
        while self._drafts:
            self._drafts.pop().discard()

    def _append(self, rows: Draft) -> None:
        size = rows.target.stat().st_size if rows.target.exists() else 0
        if not size:
            self._commit(rows, 0, [])
            return
        keep, *sizes = self._appended.get(str(rows.target), [0])
        is_ours = size in sizes
        joined = Draft(self._path)
        self._drafts.append(joined)
        with rows.target.open("rb") as old:
            start = _join(old, keep if is_ours else None, rows.file, joined.file, self._options)
        # A kill just before the rename leaves the file that the last session wrote.
        other_sizes = [size] if is_ours and start == keep else []
        self._commit(joined, start, other_sizes)

    def _commit(self, draft: Draft, start: int, other_sizes: list[int]) -> None:
        self._appended[str(draft.target)] = [start, draft.file.tell(), *other_sizes]
        self._remember()
        draft.commit()


def check_appendable(path: Path, options: dict[str, Any]) -> None:
    """Raises UsageError if adding rows to this file would not leave it valid."""
    if not path.is_file() or not path.stat().st_size:
        return
    kind = options["format"]
    if not _can_be_joined(options):
        raise UsageError(f"Adding to {path} would not leave a valid file; use -O or JSON Lines.")
    try:
        with path.open("rb") as stored:
            file = _gunzip(stored) if _is_gzip(options) else stored
            size = file.seek(0, io.SEEK_END)
            if kind == "json" and _array_end(file, size) is None:
                raise UsageError(f"{path} is not a JSON array, so rows cannot be added; use -O.")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UsageError(f"{path} is not whole gzip, so rows cannot be added; use -O.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None


def _join(
    old: IO[bytes], keep: int | None, new: IO[bytes], out: IO[bytes], options: dict[str, Any]
) -> int:
    """Writes the first `keep` bytes of `old`, or all, and then `new`. Returns where that begins."""
    if not _can_be_joined(options):  # It is a later batch, or another run has just made the file.
        raise ValueError("rows cannot be added to it")
    if not _is_gzip(options):
        return _join_plain(old, keep, new, out, options)
    old.seek(0)
    new.seek(0)
    if options["format"] not in _REWRITTEN:
        return _join_gzip_members(old, keep, new, out, options)
    with gzip.GzipFile("", "wb", options.get("gzip_compresslevel", 9), out) as packed:
        plain = options | {"postprocessing": None}
        return _join_plain(_gunzip(old), keep, _gunzip(new), cast(IO[bytes], packed), plain)


def _can_be_joined(options: dict[str, Any]) -> bool:
    kind = options["format"]
    is_unreadable = bool(options.get("postprocessing")) and not _is_gzip(options)
    return kind not in ("xml", *TABLE_FORMATS) and not (kind in _REWRITTEN and is_unreadable)


def _is_gzip(options: dict[str, Any]) -> bool:
    return list(map(load_object, options.get("postprocessing") or ())) == [GzipPlugin]


def _gunzip(file: IO[bytes]) -> IO[bytes]:
    return cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))


def _join_gzip_members(
    old: IO[bytes], keep: int | None, new: IO[bytes], out: IO[bytes], options: dict[str, Any]
) -> int:
    """Adds the new rows as a second gzip stream, so that the old ones need no compressing."""
    lacks_newline = False
    if keep is None and options["format"] in _LINE_FORMATS:
        text, last = _gunzip(old), b""
        while chunk := text.read(_CHUNK):
            last = chunk[-1:]
        lacks_newline = last not in _LINE_ENDS
    _copy(old, old.seek(0, io.SEEK_END) if keep is None else keep, out)
    if lacks_newline:
        out.write(gzip.compress(b"\n"))
    start = out.tell()
    shutil.copyfileobj(new, out)
    return start


def _join_plain(
    old: IO[bytes], keep: int | None, new: IO[bytes], out: IO[bytes], options: dict[str, Any]
) -> int:
    size = old.seek(0, io.SEEK_END)
    new.seek(0)
    if options["format"] == "json":
        return _join_arrays(old, _array_end(old, size) if keep is None else keep, new, out)
    size = size if keep is None else keep
    has_header = options["item_export_kwargs"].get("include_headers_line", True)
    if options["format"] == "csv" and size and has_header:
        old.seek(0)
        header = new.readline()
        if header != old.readline(len(header)) or b"\0" in header or header.count(b'"') % 2:
            return _join_tables(old, size, new, out, options)
    last = _copy(old, size, out)
    is_lines = options["format"] in _LINE_FORMATS
    if is_lines and last not in _LINE_ENDS and not options.get("postprocessing"):
        out.write(b"\n")
    start = out.tell()
    shutil.copyfileobj(new, out)
    return start


def _copy(source: IO[bytes], size: int, out: IO[bytes]) -> bytes:
    """Copies the first `size` bytes, and returns the last one."""
    source.seek(0)
    chunk = b""
    while size > 0 and (chunk := source.read(min(size, _CHUNK))):
        out.write(chunk)
        size -= len(chunk)
    return chunk[-1:]


def _array_end(file: IO[bytes], size: int) -> int | None:
    """Returns where the last element ends: 0 for an empty array, None if this is no array."""
    file.seek(0)
    head = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip(_BLANK)
    start = file.seek(max(size - 4096, 0))
    tail = file.read().rstrip(_BLANK)
    if not head and size <= 4096:
        return 0
    if not head.startswith(b"[") or not tail.endswith(b"]"):
        return None
    return 0 if head[1:].lstrip(_BLANK)[:1] == b"]" else start + len(tail[:-1].rstrip(_BLANK))


def _join_arrays(old: IO[bytes], end: int | None, new: IO[bytes], out: IO[bytes]) -> int:
    if end is None:
        raise ValueError("it is no longer a JSON array")
    if end:
        _copy(old, end, out)
        head = new.read(4096).partition(b"[")[2]
        out.write(head if head.lstrip(_BLANK).startswith(b"]") else b"," + head)
    shutil.copyfileobj(new, out)
    return end


def _join_tables(
    old: IO[bytes], size: int, new: IO[bytes], out: IO[bytes], options: dict[str, Any]
) -> int:
    """Joins two CSV files whose headers differ, by writing both with the columns of either."""
    encoding = options["encoding"] or "utf-8"
    given = options["item_export_kwargs"]
    dialect = {name: given[name] for name in _DIALECT if name in given}
    csv.field_size_limit(1 << 30)
    old_rows = csv.reader(_lines(old, size, encoding), **dialect)
    new_rows = csv.reader(_lines(new, new.seek(0, io.SEEK_END), encoding), **dialect)
    old_names, new_names = next(old_rows, []), next(new_rows, [])
    names = old_names + [name for name in new_names if name not in old_names]
    text = io.TextIOWrapper(out, encoding, "surrogateescape", newline="", write_through=True)
    writer = csv.writer(text, **dialect)
    writer.writerow(names)
    writer.writerows(row + [""] * (len(names) - len(row)) for row in old_rows if row)
    start = out.tell()
    for row in new_rows:
        cells = dict(zip(new_names, row, strict=False))
        writer.writerow([cells.get(name, "") for name in names])
    text.detach()
    return start


def _lines(file: IO[bytes], size: int, encoding: str) -> Iterator[str]:
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    decoder = codecs.getincrementaldecoder("utf-8-sig" if is_utf8 else encoding)("surrogateescape")
    file.seek(0)
    rest = ""
    while size > 0 and (chunk := file.read(min(size, _CHUNK))):
        size -= len(chunk)
        *lines, rest = (rest + decoder.decode(chunk)).split("\n")
        yield from (line + "\n" for line in lines)
    if rest:
        yield rest
