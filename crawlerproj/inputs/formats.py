"""Guesses the format of a text from its content, and from its name where that is not enough."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import IO

from crawlerproj.config.arguments import Arguments
from crawlerproj.inputs import blanks, documents, jsonlists, prose
from crawlerproj.inputs.cells import url_kind
from crawlerproj.inputs.delimited import DELIMITED_FORMATS, delimited_listing
from crawlerproj.inputs.encodings import NAME_THE_ENCODING, Decoder
from crawlerproj.inputs.lines import is_download_list, text_entries
from crawlerproj.inputs.listing import HEAD, SAMPLE_ROWS, Entry, Listing
from crawlerproj.inputs.streams import Peekable
from crawlerproj.inputs.xmllists import find_root, xml_listing
from crawlerproj.model.exits import UsageError
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import is_path, parse_line, trim, with_base

_FEW_LINES = 20
_SENTENCE_WORDS = 8
_XML_FORMATS = ("xml", "sitemap", "rss", "atom", "opml")
_MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_PROSE_SUFFIXES = (
    *(".rst", ".adoc", ".asciidoc", ".tex", ".bib", ".ris"),
    *(".yaml", ".yml", ".cff", ".toml", ".eml", ".mbox"),
)
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_IF_LINES = "If each line is one URL, say -a format=text."
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_MARKUP = re.compile(r"<(\?xml|!--|!doctype|(html|head)[\s>])", re.IGNORECASE)
_HTML = re.compile(r"<!doctype html|<html\b|<a\s[^<>]*href=|<t[dr]\b", re.IGNORECASE)
_JSON_STRING = re.compile(r'"[^"\n]*",?\s*$', re.MULTILINE)
_JSON_PREAMBLE = re.compile(r"(?:[ \t]*+(?:(?:#|//|```).*)?\n)*+")
_JSON = re.compile(
    r"""\[ *'|\[\s*(["{\[\]]|(-?[\d.]+|null|true|false)\s*[,\]]\s*[^\s/:(]|$)|\{\s*("|\}|$)"""
)


class TextFile:
    """Chooses the reader for a file that is text, unless the user has named its format.

    `folder_url` is what a document's relative links are relative to.
    """

    def __init__(
        self, name: str, stream: Peekable, path: str, arguments: Arguments, folder_url: str | None
    ) -> None:
        self._name, self._stream, self._arguments = name, stream, arguments
        self._path, self._folder_url = PurePath(path.lower().removesuffix(".gz")), folder_url
        self._suffix = self._path.suffix
        self._wants_columns = bool(arguments.column or arguments.template)
        self._decoder = Decoder(name, stream, arguments.encoding)
        self._head = head = self._decoder.head
        self._is_whole = stream.is_whole and len(stream.peek(HEAD + 1)) <= HEAD
        self._lines = lines = io.StringIO(head).readlines()
        # The last may be cut short. It is needed all the same where a few long rows fill the head.
        is_cut = not self._is_whole and not head.endswith("\n")
        if is_cut and len(lines) > 1 and len(lines[-1]) < 4096:
            lines.pop()
        preamble = _JSON_PREAMBLE.match(head)
        assert preamble
        self._preamble, self._json_start = preamble[0], trim(head[preamble.end() :])

    def listing(self) -> Listing:
        head = self._head
        if len(_CONTROL.findall(head)) > 8 + len(head) / 50 and not _has_url_line(head[:1000]):
            raise UsageError(
                f"{self._name} is not a list of URLs: it is not text, or is UTF-32 or UTF-16 with"
                f" no byte order mark. {NAME_THE_ENCODING}"
            )
        listing = self._read_as(self._arguments.format or self._guess_format())
        listing.description += f" ({self._decoder.encoding or 'utf-8'})"
        if not self._arguments.encoding and not self._remark_on_encoding(listing):
            listing.entries = self._remarking_at_the_end(listing, listing.entries)
        return listing

    def _remark_on_encoding(self, listing: Listing) -> bool:
        """Returns True if the encoding is a guess other than UTF-8, which the listing now says."""
        encoding = self._decoder.encoding
        if not encoding or encoding.startswith("utf"):
            return False
        listing.remarks.append(
            f"If {self._name} is not in {encoding}, name its encoding with -a encoding=."
        )
        return True

    def _remarking_at_the_end(self, listing: Listing, entries: Iterator[Entry]) -> Iterator[Entry]:
        yield from entries
        self._remark_on_encoding(listing)

    def _guess_format(self) -> str | None:
        """Returns the format, or None for lines, which may still be a table or prose."""
        is_named_lines = self._suffix in (".jsonl", ".jl", ".ndjson")
        start = self._json_start
        if self._suffix in _MARKDOWN_SUFFIXES and not self._preamble.lstrip().startswith("```json"):
            return None if documents.is_plain_list(self._lines) else self._table_or_markdown()
        is_json_in_yaml = self._suffix in (".yaml", ".yml") and _JSON.match(start)
        if self._suffix in _PROSE_SUFFIXES and not (is_json_in_yaml or self._wants_columns):
            return None if documents.is_plain_list(self._lines) and start else "prose"
        if self._suffix not in _TABLE_SUFFIXES and prose.is_mail(self._head):
            return "prose"
        if self._suffix not in _TABLE_SUFFIXES and self._is_unnamed_markdown():
            return self._table_or_markdown()
        if markup := self._guess_markup():
            return markup
        if _JSON.match(start) or (is_named_lines and _JSON_STRING.match(start)):
            is_paused_record = self._stream.has_paused and start.endswith("}")
            is_lines = jsonlists.is_json_lines(start, is_named_lines or is_paused_record)
            return "jsonl" if is_lines else "json"
        return None

    def _is_unnamed_markdown(self) -> bool:
        is_data = self._wants_columns or find_root(self._head) or _JSON.match(self._json_start)
        return not is_data and documents.looks_like_markdown(self._lines)

    def _table_or_markdown(self) -> str | None:
        """Returns None for a document that is one table, so that it keeps its other columns."""
        if self._wants_columns:
            return None
        if documents.is_one_table(self._lines):
            with suppress(UsageError):
                unread = io.StringIO()
                if delimited_listing(self._name, unread, self._lines, self._arguments, False):
                    return None
        return "markdown"

    def _guess_markup(self) -> str | None:
        head = self._head
        start, root = trim(head), find_root(head)
        is_named_page = self._suffix in _HTML_SUFFIXES and _HTML.search(head)
        if not start.startswith("<") and not is_named_page:
            # A server's warning may have been saved above a sitemap.
            return "xml" if root and self._suffix in (".xml", ".rss", ".atom", ".opml") else None
        if root and not _HTML.search(head, 0, root.start()):
            return "xml"
        if documents.BOOKMARKS.search(head):
            return "bookmarks"
        if is_named_page:
            return "html"
        if not _MARKUP.match(start) and ("</" not in head or "://" not in head):
            return None
        if not _MARKUP.match(start) and _has_url_line(head):
            return None
        return "html" if not root and _HTML.search(head[:2000]) else "xml"

    def _read_as(self, format: str | None) -> Listing:
        name, arguments = self._name, self._arguments
        if format in _XML_FORMATS:  # There a bad byte spoils only its own URL.
            return xml_listing(name, self._decoder.open("replace"), self._head, arguments)
        text = self._decoder.open()
        if format in ("html", "markdown", "prose"):
            return self._document(format, text)
        if format == "bookmarks":
            return documents.bookmarks_listing(name, text)
        if format == "json":
            return jsonlists.json_listing(name, text, arguments, self._preamble.count("\n"))
        if format == "jsonl":
            # The rows of a slow pipe must not wait until there is a full sample.
            ready = len(list(filter(None, self._json_start.split("\n"))))
            sample_rows = min(ready, SAMPLE_ROWS) if self._stream.has_paused else SAMPLE_ROWS
            return jsonlists.json_lines_listing(name, text, arguments, sample_rows)
        has_options = not (format or self._wants_columns) and is_download_list(self._lines)
        if format != "text" and not has_options and (listing := self._table_or_prose(format, text)):
            return listing
        entries = text_entries(text, bool(arguments.base), has_mirrors=has_options)
        return Listing(name, "text, one URL a line", entries)

    def _document(self, format: str, text: IO[str], refusal: UsageError | None = None) -> Listing:
        name, arguments = self._name, self._arguments
        if arguments.column:
            raise UsageError(f"{name} is read as {format}, so it has no column {arguments.column}.")
        if format == "html":
            listing = documents.html_listing(name, text, arguments, self._folder_url)
        elif format == "markdown":
            listing = documents.markdown_listing(name, text, arguments, self._folder_url)
        else:
            listing = prose.prose_listing(name, text, refusal)
        if not arguments.format and self._suffix not in _MARKDOWN_SUFFIXES:
            if_text = "For the URLs in its text, say -a format=prose."
            listing.remarks.append(if_text if format == "html" else _IF_LINES)
        return listing

    def _table_or_prose(self, format: str | None, text: IO[str]) -> Listing | None:
        """Returns the listing of a table or of prose, or None for a plain list."""
        name, lines, arguments = self._name, self._lines, self._arguments
        is_named_table = format in DELIMITED_FORMATS or self._suffix in _TABLE_SUFFIXES
        is_named_rules = self._path.name == "_redirects" or self._suffix == ".map"
        if not arguments.template and (format == "blanks" or not is_named_table):
            is_sure = format == "blanks" or is_named_rules
            if listing := blanks.rules_listing(name, text, lines, arguments, is_sure):
                return listing
        if format == "blanks":
            return blanks.blanks_listing(name, text, lines, arguments)
        listing = delimited_listing(name, text, lines, arguments, is_named_table)
        if listing:
            has_more = any(len(prose.WEB_URL.findall(line)) > 1 for line in lines)
            if has_more and self._suffix in _MARKDOWN_SUFFIXES:
                listing.remarks.append("For the links in other cells, say -a format=markdown.")
            return listing
        if listing := blanks.blanks_listing(name, text, lines, arguments):
            listing.remarks.append(_IF_LINES)
            return listing
        if not (self._is_junk() or (not format and prose.is_prose(lines, arguments.base))):
            return None
        has_paths = 2 * sum(map(is_path, _filled(lines))) > len(_filled(lines))
        hint = " For relative URLs, give -a base=." if has_paths else ""
        refusal = UsageError(
            f"{name} is not a list of URLs: it needs one on each line, or in a column.{hint}"
        )
        if format or has_paths or (self._is_whole and not prose.WEB_URL.search(self._head)):
            raise refusal
        return self._document("prose", text, refusal)

    def _is_junk(self) -> bool:
        """Returns True for a text with almost no URL lines. A few such lines get a row each."""
        entries = [with_base(line, self._arguments.base) for line in _filled(self._lines)]
        urls = 0
        for entry in entries:
            found = parse_line(entry)
            if not isinstance(found, Fault) or found.error != "invalid_url" or url_kind(entry):
                urls += 1
                if "/" in entry or urls > len(entries) / 20:
                    return False
        words = [len(entry.split(maxsplit=_SENTENCE_WORDS)) for entry in entries]
        is_wordy = sum(count >= _SENTENCE_WORDS for count in words) > len(entries) / 4
        return is_wordy or (self._is_whole and len(entries) >= _FEW_LINES)


def _filled(lines: list[str]) -> list[str]:
    return [line for line in map(trim, lines) if line and line[0] != "#"]


def _has_url_line(head: str) -> bool:
    return any(map(url_kind, head.split("\n", SAMPLE_ROWS)))
