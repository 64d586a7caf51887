"""Finds the http(s) URLs in any text, and tells such a text from a list.

linkify decides where a URL ends in a sentence. The patterns here add the marks that end one in
markup, such as AsciiDoc's `URL[label]`, and in Chinese and Japanese.
"""

import binascii
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import IO, TYPE_CHECKING, NamedTuple

from crawlerproj.inputs.cells import is_url_alone
from crawlerproj.inputs.lines import is_download_option, read_lines
from crawlerproj.inputs.listing import MAX_RECORD, Entry, Listing
from crawlerproj.model.exits import UsageError
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import MAX_LINE, trim

if TYPE_CHECKING:
    from linkify_it import LinkifyIt

WEB_URL = re.compile(r"https?://", re.IGNORECASE)
PATTERN = Fault("excluded", "This is a pattern for many URLs, so it was not requested.")

_SENTENCE_WORDS = 6
_LONGEST_FOR_LINKIFY = 9000  # It cuts a URL short at 10,000 characters.
# A line that is meant as one URL, though it may be too long, mistyped or of another scheme.
_BROKEN_URL = re.compile(r"[a-z]+:/(?!.*[,;|\s]https?:)(?:\S*|/* ?[^\s/]* \S+)", re.IGNORECASE)
_PUNCTUATED = re.compile(r"[^\W\d][.,:!?。]$")
# The scheme begins a word, or follows a terminal's colour code.
_START = re.compile(r"(?:(?<![a-z0-9+])|(?<=\dm))https?://", re.IGNORECASE)
_WIDE_MARKS = "\u3000-\u3004\u3008-\u3020\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65"
_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_END = re.compile(
    rf"""[\s<>"`“”„«»…—{_WIDE_MARKS}]
    | (?<!\{{)\\(?![_%&\#~])              # a backslash that is no escape of LaTeX or Markdown
    | (?<![=@\]])(?<!//)\[(?![^\]\s]{{0,99}}\][=\[&/])  # a label, unlike ?a[b]=1 and //[::1]
    """,
    re.VERBOSE,
)
_HOST_THEN_WORDS = re.compile(rf"[^/]*//[a-z0-9.-]+\.[a-z]{{2,}}+(?=[{_CJK}][^./]*+$)", re.I)
# Before the query, a bar ends a table's cell and a comma ends a URL that another follows.
_SEPARATOR = re.compile(r"[^?]*?(?=\||[,;]'?https?://)", re.IGNORECASE)
_ESCAPE = re.compile(r"\{\\([_%&#~])\}|\\([_%&#~])(?:\{\})?")
# linkify knows no IPv6 address, long login or underscore in a host, all of which browsers take.
_UNKNOWN_TO_LINKIFY = re.compile(r"(?<=//)[^/@]*@|(?<=[/@])\[[0-9a-f:.]+\]|_", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{(?![\\}])")
_MAIL_HEADER = re.compile(r"content-(type|transfer-encoding):\s*([\w/-]+)", re.IGNORECASE)


class FoundUrl(NamedTuple):
    url: str
    end: int  # The text goes on here.
    is_pattern: bool  # It has a placeholder, as in https://a.test/{id}.


def prose_listing(name: str, text: IO[str], refusal: UsageError | None = None) -> Listing:
    """Returns an entry for each URL in `text`. If there is none, reading raises `refusal`."""

    def entries() -> Iterator[Entry]:
        has_any = False
        for number, line in _with_mail_decoded(_whole_lines(name, text)):
            for found in urls_in(line) if "://" in line else ():
                has_any = True
                yield Entry(number, found.url, fault=PATTERN if found.is_pattern else None)
        if refusal and not has_any:
            raise refusal

    return Listing(name, "prose, with a row for each http(s) URL in it", entries())


def is_prose(lines: Iterable[str], base: str | None) -> bool:
    """Returns True if the lines read more like a document than like a list.

    Each line that is a URL alone counts for a list. A URL among other words, which a list would
    lose, counts as much against it, and so does a punctuated sentence. Other lines count little.
    """
    alone = among_words = junk = 0
    sentences, has_url = 0.0, False
    for line in lines:
        entry = trim(line)
        if not entry or entry[0] == "#" or is_download_option(line):
            continue
        is_linked = bool(_START.search(entry))
        has_url = has_url or is_linked
        if is_url_alone(entry, base) or _BROKEN_URL.fullmatch(entry):
            alone += 1
        elif is_linked:
            among_words += 1
        else:
            junk += 1
            is_written_out = bool(_PUNCTUATED.search(entry)) or entry.count(" ") >= 10
            sentences += (is_sentence(entry) + is_written_out) / 2
    against = among_words + sentences + (junk / 4 if among_words else 0)
    if not has_url:  # A long text may still have URLs in its comments, or further down.
        return against > 10 + 20 * alone
    return against > (alone + 0.75 if alone else 0)


def is_mail(head: str) -> bool:
    """Returns True if the text begins with the headers of a mail."""
    headers = "\n" + head.partition("\n\n")[0]
    return "\nFrom: " in headers and "\nSubject: " in headers and not WEB_URL.match(head)


def is_sentence(line: str) -> bool:
    return len(line.split(maxsplit=_SENTENCE_WORDS)) >= _SENTENCE_WORDS or "。" in line


def urls_in(line: str) -> Iterator[FoundUrl]:
    position = 0
    while start := _START.search(line, position):
        found = url_at(line, start.start())
        position = found.end if found else start.end()
        if found:
            yield found


def url_at(text: str, start: int) -> FoundUrl | None:
    """Returns the URL whose scheme begins at `start`, without the punctuation after it."""
    mark = _END.search(text, start, start + MAX_LINE + 1)
    written = text[start : mark.start() if mark else start + MAX_LINE + 1]
    before = text[start - 1 : start] if start else ""
    is_enclosed = before == "<" and text.startswith(">", start + len(written))
    if not is_enclosed and len(written) <= _LONGEST_FOR_LINKIFY:
        written = _without_what_follows(written, before)
    end = start + len(written)
    is_pattern = bool(_PLACEHOLDER.search(written)) or text.startswith("{", end)
    if not written.partition("//")[2].strip(".…"):
        return None
    url = _ESCAPE.sub(lambda escape: escape[1] or escape[2], written).replace("&amp;", "&")
    return FoundUrl(trim(url), end, is_pattern)


def _without_what_follows(written: str, before: str) -> str:
    if before == "'":
        written = written.partition("'")[0]
    if cut := _SEPARATOR.match(written) or _HOST_THEN_WORDS.match(written):
        written = cut[0]
    masked = _UNKNOWN_TO_LINKIFY.sub(lambda found: "x" * len(found[0]), written)
    after_colon = written.find(":") + 1
    length = after_colon + _linkify().test_schema_at(masked, "http:", after_colon)
    if before == "{" and written.startswith(".}", length - 1):  # An example is \url{…/Apple_Inc.}.
        return written[:length]
    # An underscore or a tilde may end a URL, unless the same mark opened it for emphasis.
    return written[:length].rstrip(".,:;!?*|’" + (before if before in ("_", "~") else ""))


@cache
def _linkify() -> "LinkifyIt":
    from linkify_it import LinkifyIt

    return LinkifyIt()


def _whole_lines(name: str, text: IO[str]) -> Iterator[str]:
    for number, line in enumerate(read_lines(text, MAX_RECORD), 1):
        if len(line) > MAX_RECORD + 2:
            raise UsageError(f"Line {number} of {name} is longer than 16 MiB.")
        yield line


def _with_mail_decoded(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Numbers the lines, and undoes a mail's transfer encoding, which breaks URLs across them."""
    headers: dict[str, str] = {}
    encoding, held, first = "", bytearray(), 0
    for number, line in enumerate(lines, 1):
        if encoding and line.startswith(("--", "From ")) and _ends_part(line, encoding):
            yield first, held.decode(errors="replace")
            encoding, held = "", bytearray()
        if not encoding:
            if header := _MAIL_HEADER.match(line):
                headers[header[1].lower()] = header[2].lower()
            elif headers and not line.strip():
                encoding, headers = _text_encoding(headers), {}
            yield number, line
            continue
        first = first if held else number
        with suppress(ValueError):
            decode = binascii.a2b_base64 if encoding == "base64" else binascii.a2b_qp
            held += decode(line.encode())
        end = len(held) if len(held) > MAX_LINE else held.rfind(b"\n") + 1
        if end:
            yield first, held[:end].decode(errors="replace")
            first, held = number, held[end:]
    yield first, held.decode(errors="replace")


def _text_encoding(headers: dict[str, str]) -> str:
    """Returns the transfer encoding to undo, or "" for plain text and for attachments."""
    encoding = headers.get("transfer-encoding", "")
    is_text = headers.get("type", "text/").startswith("text/")
    return encoding if is_text and encoding in ("base64", "quoted-printable") else ""


def _ends_part(line: str, encoding: str) -> bool:
    """Returns True for a MIME boundary or the start of an mbox's next mail, but not a signature."""
    return encoding == "base64" or bool(re.match(r"--\S*\d\S*$|From \S+ \w{3} \w{3} ", line))
