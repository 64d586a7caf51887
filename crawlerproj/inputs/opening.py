"""Opens a list, and tells its format by content. The name decides only what content cannot."""

import gzip
import io
import os
import re
import stat
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from crawlerproj.core.exits import BadUse
from crawlerproj.core.urls import trim
from crawlerproj.inputs import bookmarks, delimited, jsonlists
from crawlerproj.inputs.columns import find_layout, url_strength
from crawlerproj.inputs.encodings import FALLBACK, detect_encoding
from crawlerproj.inputs.lines import MAX_RECORD, read_lines, text_entries
from crawlerproj.inputs.listing import Entry, Listing
from crawlerproj.inputs.sitemaps import sitemap_listing
from crawlerproj.inputs.streams import Peekable
from crawlerproj.inputs.tables import SAMPLE_ROWS, table_listing
from crawlerproj.inputs.workbooks import workbook_listing

MAX_WORKBOOK = 200 << 20

_HEAD = 256 * 1024
_MOST_WRAPPINGS = 3
_PROSE_LINES = 20
_ZIP, _OLE, _GZIP = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b"
_OTHER_FORMATS = {
    b"%PDF": "a PDF document",
    b"{\\rtf": "rich text; save it as plain text",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"GIF8": "an image",
    b"SQLite format": "a database",
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_MARKUP = re.compile(
    r"<(\?xml|!--|!doctype|(\w+:)?(urlset|sitemapindex)\b|html\b|head\b|rss\b)", re.I
)
_HTML = re.compile(r"<!doctype html|<html\b", re.IGNORECASE)
_JSON_ARRAY = re.compile(r'\[\s*(["{\[\]]|(-?[\d.]+|null|true|false)\s*[,\]]\s*[^\s/:]|$)')
_JSON_OBJECT = re.compile(r'\{\s*("|\}|$)')


def is_pipe(file: str | None) -> bool:
    try:
        found = os.fstat(0) if file == "-" else Path(file or ".").expanduser().stat()
    except (OSError, ValueError):
        return False
    return not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode))


def open_list(file: str, column: str | None = None, sheet: str | None = None) -> Listing:
    """Raises BadUse, and so may the entries as they are read."""
    name = "standard input" if file == "-" else file
    with ExitStack() as resources, _reading(name):
        source = sys.stdin.fileno() if file == "-" else Path(file).expanduser()
        raw = resources.enter_context(open(source, "rb", buffering=0, closefd=file != "-"))
        stream = Peekable(raw.read, raw if is_pipe(file) else None)
        listing = _Opener(name, column, sheet, resources).open(stream)
        listing.entries = _guarded(name, listing.entries, resources.pop_all())
    return listing


def _guarded(name: str, entries: Iterator[Entry], resources: ExitStack) -> Iterator[Entry]:
    with resources, _reading(name):
        yield from entries


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error, NotImplementedError):
        raise BadUse(f"{name} is compressed, but damaged or cut short.") from None
    except OSError as error:
        hint = " For one URL, use -a url=." if "://" in name else ""
        raise BadUse(f"{name} cannot be read: {error.strerror or error}.{hint}") from None
    except UnicodeError as error:
        raise BadUse(f"{name} is not text: {error}.") from None


class _Opener:
    def __init__(
        self, name: str, column: str | None, sheet: str | None, resources: ExitStack
    ) -> None:
        self._name, self._column, self._sheet, self._resources = name, column, sheet, resources
        self._suffixes = set(Path(name.lower()).suffixes)

    def open(self, stream: Peekable, wrappings: int = 0) -> Listing:
        magic = stream.peek(16)
        if wrappings > _MOST_WRAPPINGS:
            raise BadUse(f"{self._name} is compressed too many times over.")
        if magic.startswith(_GZIP):
            return self.open(Peekable(gzip.GzipFile(fileobj=stream).read1), wrappings + 1)
        if magic.startswith((_ZIP, _OLE)):
            return self._open_archive(self._spool(stream), wrappings)
        for mark, kind in _OTHER_FORMATS.items():
            if magic.startswith(mark):
                raise BadUse(f"{self._name} is not a list of URLs: it is {kind}.")
        if self._sheet:
            raise BadUse(f"{self._name} is not a workbook, so it has no sheet {self._sheet}.")
        return self._open_text(stream)

    def _spool(self, stream: Peekable) -> IO[bytes]:
        file = self._resources.enter_context(TemporaryFile())
        while chunk := stream.read(1 << 20):
            file.write(chunk)
            if file.tell() > MAX_WORKBOOK:
                raise BadUse(f"{self._name} is over the 200 MiB limit for workbooks and zip files.")
        file.flush()
        return file

    def _open_archive(self, file: IO[bytes], wrappings: int) -> Listing:
        if zipfile.is_zipfile(file):
            archive = zipfile.ZipFile(file)
            members = [
                member
                for member in archive.infolist()
                if not member.is_dir() and not member.filename.startswith("__MACOSX/")
            ]
            if len(members) == 1 and not members[0].flag_bits & 1:  # bit 0: encrypted
                self._suffixes |= set(Path(members[0].filename.lower()).suffixes)
                return self.open(Peekable(archive.open(members[0]).read), wrappings + 1)
        return workbook_listing(self._name, file, self._column, self._sheet, self._resources)

    def _open_text(self, stream: Peekable) -> Listing:
        raw_head = stream.peek(_HEAD)
        encoding = detect_encoding(raw_head)
        errors = FALLBACK if encoding.startswith("utf-8") else "replace"
        head = io.TextIOWrapper(io.BytesIO(raw_head), encoding, errors).read()
        if len(_CONTROL.findall(head)) > 8 + len(head) / 50 and "://" not in head[:1000]:
            raise BadUse(f"{self._name} is not a list of URLs: it is not text.")
        text = io.TextIOWrapper(io.BufferedReader(stream), encoding, errors)
        listing = self._read(text, head, stream.is_whole)
        listing.description += f" ({encoding.removesuffix('-sig')})"
        return listing

    def _read(self, text: IO[str], head: str, is_whole: bool) -> Listing:
        name, start = self._name, trim(head)
        if start.startswith("<") and bookmarks.LOOKS_LIKE.search(head):
            return bookmarks.bookmarks_listing(name, text)
        if _MARKUP.match(start):
            if _HTML.search(head[:2000]):
                raise BadUse(f"{name} is a web page, not a list of URLs or a bookmarks file.")
            return sitemap_listing(name, text)
        is_array, is_object = _JSON_ARRAY.match(start), _JSON_OBJECT.match(start)
        is_named_lines = bool(self._suffixes & {".jsonl", ".jl", ".ndjson"})
        if is_array or is_object or (is_named_lines and start.startswith('"')):
            is_one_array = is_array and not is_named_lines
            if not is_one_array and (jsonlists.is_json_lines(start) or start.startswith('"')):
                return jsonlists.json_lines_listing(name, text, self._column)
            return jsonlists.json_listing(name, text, bool(is_array), self._column)
        return self._read_lines(text, head, is_whole)

    def _read_lines(self, text: IO[str], head: str, is_whole: bool) -> Listing:
        lines = io.StringIO(head).readlines()
        if not is_whole and len(lines) > 1 and not lines[-1].endswith("\n"):
            lines.pop()
        is_named_table = bool(self._column or self._suffixes & {".csv", ".tsv", ".tab"})
        stated = delimited.SEPARATOR_LINE.match(lines[0].rstrip("\n")) if lines else None
        if stated and stated[1] not in '"\0':
            delimiter: str | None = stated[1]
            lines[0] = "\n"
        else:
            delimiter = delimited.find_delimiter(lines, is_named_table)
        # A CSV file of one column may still have quotes, a title and a header.
        is_one_column = is_named_table and any(map(url_strength, lines[:SAMPLE_ROWS]))
        if delimiter is None and not self._column and not is_one_column:
            self._refuse_prose(lines, is_whole)
            return Listing(self._name, "text, one URL a line", text_entries(text))
        separator = delimiter or "\0"  # one column, whatever its cells hold
        sample = list(islice(delimited.records(lines, separator), SAMPLE_ROWS))
        if not sample:
            raise BadUse(f"{self._name} holds no URLs.")
        layout = find_layout(sample, self._column, self._name)
        if stated:
            text.readline()
        source = chain(["\n"] * bool(stated), read_lines(text, MAX_RECORD))
        kind = f"a table separated by {delimited.DELIMITERS.get(separator, repr(separator))}"
        rows = delimited.records(source, separator)
        return table_listing(self._name, kind if delimiter else "one column", rows, sample, layout)

    def _refuse_prose(self, lines: list[str], is_whole: bool) -> None:
        entries = [line for line in map(trim, lines) if line and line[0] != "#"]
        if is_whole and len(entries) >= _PROSE_LINES and not any(map(url_strength, entries)):
            raise BadUse(f"{self._name} is not a list of URLs: none of its lines is one.")
