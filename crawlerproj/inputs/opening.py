"""Opens a list, and unpacks it if it is compressed."""

import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import quote

from crawlerproj.config.arguments import Arguments
from crawlerproj.inputs.folders import FileSet, expanded, file_set, joined_listing
from crawlerproj.inputs.formats import TextFile
from crawlerproj.inputs.listing import Entry, Listing
from crawlerproj.inputs.parquet import parquet_listing
from crawlerproj.inputs.streams import GZIP, Gunzipped, Peekable, WatchedFile
from crawlerproj.inputs.templates import apply_template
from crawlerproj.inputs.workbooks import workbook_listing
from crawlerproj.model.exits import UsageError
from crawlerproj.model.masking import mask_password
from crawlerproj.model.urls import resolve_or_keep, trim, with_base

MAX_WORKBOOK = 200 << 20
MAX_GROWTH = 1000  # One layer of gzip can hardly pass this, even on a run of one byte.
FREE_GROWTH = 32 << 20
_FREE_UNPACKED = 256 << 10

_MOST_LAYERS = 3
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_PARQUET = b"PAR1\x15"
_WORKBOOK_FORMATS = ("xlsx", "xls", "ods")
_OTHER_FORMATS = {
    rb"%PDF": "a PDF document",
    rb"\{\\rtf": "rich text; save it as plain text",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP": "an image",
    rb"SQLite format": "a database",
    rb"bplist0": "a property list; export the bookmarks as HTML",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]": (
        "an archive other than gzip or zip; unpack it first"
    ),
}
_OTHER_DOCUMENTS = {
    "word/document.xml": "a Word document; save it as plain text",
    "ppt/presentation.xml": "a presentation",
    "Index/Document.iwa": "a Numbers or Pages document; export it as CSV or xlsx",
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}


def is_pipe(file: str | None) -> bool:
    try:
        found = os.fstat(0) if file == "-" else expanded(file or ".").stat()
    except (OSError, ValueError):
        return False
    return not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode))


def open_list(arguments: Arguments) -> Listing:
    """Returns the list that `file` or `url` gives. Raises UsageError, and so may its entries."""
    if not arguments.file:
        url = with_base(trim(arguments.url or ""), arguments.base)
        return Listing("the URL", "one URL", iter([Entry(1, url)]))
    with ExitStack() as resources:
        if files := file_set(arguments.file):
            with _reading(arguments.file):
                listing = joined_listing(
                    arguments.file, files, partial(_open_file, arguments, files)
                )
        else:
            listing = resources.enter_context(_open_file(arguments, None, arguments.file))
        listing.entries = _finished(listing.entries, arguments.base, resources.pop_all())
    return listing


def _finished(entries: Iterator[Entry], base: str | None, resources: ExitStack) -> Iterator[Entry]:
    """Yields the entries with relative URLs resolved, and closes the file at their end."""
    with resources:
        for entry in entries:
            if base and not entry.fault:
                yield entry._replace(text=with_base(entry.text, base))
            else:
                yield entry


@contextmanager
def _open_file(arguments: Arguments, files: FileSet | None, file: str) -> Iterator[Listing]:
    name = "standard input" if file == "-" else file
    name = mask_password(name) if "://" in name else name
    with ExitStack() as resources, _reading(name):
        source = 0 if file == "-" else expanded(file)
        raw = resources.enter_context(open(source, "rb", buffering=0, closefd=file != "-"))
        opener = _Opener(name, arguments, resources, _folder_url(arguments.base, files, file))
        listing = opener.open(raw, is_pipe(file))
        if arguments.template:
            apply_template(arguments.template, listing)
        yield listing


def _folder_url(base: str | None, files: FileSet | None, file: str) -> str | None:
    """Returns the URL of a file's folder, where `base` is that of the folder the glob starts in."""
    folders = Path(file).relative_to(files.folder).parts[:-1] if files else ()
    if not (base and folders):
        return base
    return resolve_or_keep(base, "".join(f"{quote(os.fsencode(name))}/" for name in folders))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, EOFError, zlib.error, NotImplementedError):
        raise UsageError(f"{name} is compressed, but damaged or cut short.") from None
    except OSError as error:
        hint = " For one URL, use -a url=." if "://" in name else ""
        raise UsageError(f"{name} cannot be read: {error.strerror or error}.{hint}") from None
    except UnicodeError as error:
        raise UsageError(f"{name} is not text: {error}.") from None


class _Opener:
    """Unpacks one layer of compression at a time, and hands the content to its reader."""

    def __init__(
        self, name: str, arguments: Arguments, resources: ExitStack, folder_url: str | None
    ) -> None:
        self._name, self._arguments, self._resources = name, arguments, resources
        self._path, self._folder_url = name, folder_url
        self._watched: WatchedFile | None = None
        self._stored_bytes = 0  # This much of the file has been read.

    def open(self, file: IO[bytes], is_pipe: bool) -> Listing:
        def read(size: int) -> bytes:
            data = self._watched.read(size) if self._watched else file.read(size)
            self._stored_bytes += len(data)
            return data

        self._watched = None if is_pipe else WatchedFile(self._name, file)
        listing = self._open(Peekable(read, file if is_pipe else None))
        listing.entries = self._within_growth(listing.entries)
        return listing

    def _within_growth(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        """Yields the entries, and raises UsageError if they are far larger than the file.

        A small file may repeat one long value in very many of them.
        """
        size = 0
        for entry in entries:
            size += len(entry.text) + (sum(map(len, entry.cells)) if entry.cells else 0)
            if size > FREE_GROWTH:
                self._check_growth(size - FREE_GROWTH)
            yield entry

    def _unpacked(self, read: Callable[[int], bytes]) -> Peekable:
        unpacked = 0

        def checked_read(size: int) -> bytes:
            nonlocal unpacked
            data = read(size)
            unpacked += len(data)
            self._check_growth(unpacked - _FREE_UNPACKED)
            return data

        return Peekable(checked_read)

    def _check_growth(self, size: int) -> None:
        if size > MAX_GROWTH * self._stored_bytes:
            raise UsageError(
                f"{self._name} unpacks to more than {MAX_GROWTH:,} times its size."
                " If that is meant, save it as plain CSV or JSON Lines."
            )

    def _open(self, stream: Peekable, layers: int = 0) -> Listing:
        name, arguments = self._name, self._arguments
        magic = stream.peek(512)
        if layers > _MOST_LAYERS:
            raise UsageError(f"{name} is compressed too many times over.")
        if magic.startswith(GZIP):
            unzipped = Gunzipped(stream)
            listing = self._open(self._unpacked(unzipped.read), layers + 1)
            if not listing.is_xml:
                listing.entries = _refusing_stray_bytes(listing.entries, unzipped)
            return listing
        if magic.startswith((_ZIP, _OLE)):
            file = self._spool(stream)
            if magic.startswith(_ZIP) and (member := self._only_member(zipfile.ZipFile(file))):
                return self._open(self._unpacked(member.read), layers + 1)
            if arguments.format not in (None, *_WORKBOOK_FORMATS):
                raise UsageError(f"{name} is a workbook, so format={arguments.format} is wrong.")
            return workbook_listing(name, file, arguments, self._resources)
        if arguments.sheet:
            raise UsageError(f"{name} is not a workbook, so it has no sheet {arguments.sheet}.")
        if arguments.format in _WORKBOOK_FORMATS:
            raise UsageError(f"{name} is not a workbook, so format={arguments.format} is wrong.")
        if arguments.format == "parquet" or magic.startswith(_PARQUET):
            if self._watched and not layers:
                self._stored_bytes = os.fstat(self._watched.file.fileno()).st_size
                return parquet_listing(name, self._watched.file, arguments, self._watched.check)
            return parquet_listing(name, self._spool(stream), arguments, lambda: None)
        for mark, kind in _OTHER_FORMATS.items():
            if re.match(mark, magic, re.DOTALL):
                raise self._no_list(kind)
        return TextFile(name, stream, self._path, arguments, self._folder_url).listing()

    def _spool(self, stream: Peekable) -> IO[bytes]:
        file = self._resources.enter_context(TemporaryFile())
        while chunk := stream.read(1 << 20):
            file.write(chunk)
            if file.tell() > MAX_WORKBOOK:
                raise UsageError(
                    f"{self._name} is over the 200 MiB limit for workbooks, zip files,"
                    " and Parquet that is piped or zipped."
                )
        file.flush()
        return file

    def _only_member(self, archive: zipfile.ZipFile) -> IO[bytes] | None:
        """Returns the one file in the archive, or None if the archive is a workbook."""
        names = [
            name
            for name in archive.namelist()
            if not name.endswith(("/", ".DS_Store")) and not name.startswith("__MACOSX/")
        ]
        for part, kind in _OTHER_DOCUMENTS.items():
            if part in names:
                raise self._no_list(kind)
        if _WORKBOOK_PARTS.intersection(names):
            return None
        if len(names) != 1:
            raise self._no_list(f"a zip of {len(names)} files; unpack the one with the URLs")
        member = archive.getinfo(names[0])
        if member.flag_bits & 1:
            raise self._no_list("a zip with a password; unpack it first")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile unpacks the others with no bound on memory.
            raise self._no_list("a zip with an unusual compression; unpack it first")
        self._path = names[0]
        return archive.open(names[0])

    def _no_list(self, kind: str) -> UsageError:
        return UsageError(f"{self._name} is not a list of URLs: it is {kind}.")


def _refusing_stray_bytes(entries: Iterator[Entry], unzipped: Gunzipped) -> Iterator[Entry]:
    """Yields the entries, and raises at bytes after the gzip data, which may be appended URLs."""
    yield from entries
    if unzipped.has_stray_bytes:
        raise zlib.error
