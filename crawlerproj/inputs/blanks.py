"""Reads tables whose columns are set apart by blanks.

Most are a tool's output. Two kinds have rows that are not simply a URL and its other cells: files
of redirect rules, as Netlify and nginx read them, and hosts files.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO

from crawlerproj.config.arguments import Arguments
from crawlerproj.inputs.cells import Url, is_ip_address, is_url_alone, url_kind
from crawlerproj.inputs.columns import Layout, find_layout
from crawlerproj.inputs.lines import read_lines
from crawlerproj.inputs.listing import MAX_COLUMNS, MAX_RECORD, SAMPLE_ROWS, Entry, Listing
from crawlerproj.inputs.prose import PATTERN, WEB_URL
from crawlerproj.inputs.tables import table_listing
from crawlerproj.model.exits import UsageError
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import trim

_KIND = "a table separated by blanks"
_MOST_ROWS = 0.8  # This share of the rows must have the table's shape.
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_GAP = re.compile(r"\s{2,}|\t")
_COMMENT = re.compile(r"(?:^|\s)#(?!\d)")
# nginx's lines around the rules of a map, and the name before the titles of a CDX index.
_NO_CELLS = re.compile(r"^(?:map\s.*\{$|\}$|(?:default|include|hostnames|volatile)\b.*;$|CDX\s)")
_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_IN_PROSE = re.compile(r"^[^\w/]|[,.:。，]$|\[[^]]*\]$")
_RULE_STATUS = re.compile(r"[2-5]\d\d!?")
_RULE_PATTERN = re.compile(r"^~|\*|/:[a-z_]", re.IGNORECASE)
_RULE_CONDITION = re.compile(r"[\w-]+=")
_CONDITIONAL = Fault("excluded", "This rule holds only for some requests, so it was not checked.")
_HOST_NAME = re.compile(r"(?=.*[^\W\d])[\w.-]+|0\.0\.0\.0")
_IN_HOSTS_FILES = re.compile(r"\.[^\W\d]|local|broadcasthost|ip6-")
_OWN_MACHINE = re.compile(r"[^.]*|(?:.*\.)?(?:localhost|localdomain)|[\d.]+", re.IGNORECASE)
_NO_SITE = Fault("excluded", "This is no public name, so it was not requested.")
_Split = Callable[[str], list[str]]


def rules_listing(
    name: str, text: IO[str], head: list[str], arguments: Arguments, is_named_so: bool
) -> Listing | None:
    """Returns the listing of a file of redirect rules or a hosts file, or None for any other.

    Their blanks are often tabs, so this is tried before the other kinds of table.
    """
    rows = _filled_rows(head, _words)
    if _is_hosts_file(rows) and not arguments.column:
        listing = _listing(name, text, head, _words, Layout(None, 1, []))
        listing.entries, listing.columns = _host_names(listing.entries), ["column_1"]
        return listing
    if arguments.column not in (None, "1") or not _are_redirect_rules(rows, head, is_named_so):
        return None
    if not arguments.base and 2 * sum(row[0].startswith("/") for row in rows) > len(rows):
        raise UsageError(f"{name} holds redirect rules for relative URLs, which need -a base=.")
    listing = _listing(name, text, head, _rule_cells, Layout(None, 0, []))
    listing.entries = map(_rule_entry, listing.entries)
    listing.columns += ["column_2", "column_3"][len(listing.columns) :]
    if not arguments.expect_url:
        listing.remarks.append(
            "To check where each rule leads, add -a expect_url=column_2 -a expect_status=column_3."
        )
    return listing


def is_aligned(head: list[str], arguments: Arguments) -> bool:
    """Returns True if the lines are a table whose columns are set apart by blanks."""
    rows = _filled_rows(head, _splitter(head))
    return bool(rows) and _is_table(rows, head, arguments)


def blanks_listing(
    name: str, text: IO[str], head: list[str], arguments: Arguments
) -> Listing | None:
    """Returns the listing of an aligned table, or None if the lines in `head` are not one."""
    split = _splitter(head)
    if not (is_aligned(head, arguments) or (arguments.format and _filled_rows(head, split))):
        return None
    layout = find_layout(list(map(split, head[:SAMPLE_ROWS])), arguments, name)
    return _listing(name, text, head, split, layout)


def _listing(name: str, text: IO[str], head: list[str], split: _Split, layout: Layout) -> Listing:
    rows = map(split, read_lines(text, MAX_RECORD))
    return table_listing(name, _KIND, rows, list(map(split, head[:SAMPLE_ROWS])), layout)


def _without_syntax(line: str) -> str:
    if "#" in line:
        line = _COMMENT.split(line, maxsplit=1)[0]
    return _NO_CELLS.sub("", trim(line)).rstrip(";\x1a")


def _words(line: str) -> list[str]:
    """Returns the cells of a line in which any blank outside quotes ends a cell."""
    line = _without_syntax(line)
    if '"' not in line and "'" not in line:
        return line.split(maxsplit=MAX_COLUMNS + 1) or [""]
    return [word[word.lastindex or 0] for word in islice(_WORD.finditer(line), MAX_COLUMNS + 1)]


def _aligned_cells(line: str) -> list[str]:
    """Returns the cells of a line in which a single space stays within its cell."""
    return _GAP.split(_without_syntax(line), MAX_COLUMNS + 1)


def _filled_rows(head: list[str], split: _Split) -> list[list[str]]:
    return list(islice(filter(any, map(split, head)), SAMPLE_ROWS))


def _holds_for_most(rows: list[list[str]], test: Callable[[list[str]], object]) -> bool:
    return bool(rows) and sum(bool(test(row)) for row in rows) >= _MOST_ROWS * len(rows)


def _splitter(head: list[str]) -> _Split:
    """Returns `_aligned_cells` if wide gaps give every URL a cell, and in the same column."""
    rows = [row for row in _filled_rows(head, _aligned_cells) if WEB_URL.search("".join(row))]
    indexes = {tuple(at for at, cell in enumerate(row) if is_url_alone(cell)) for row in rows}
    has_wide_gaps = len(indexes) == 1 and all(indexes) and all(len(row) > 1 for row in rows)
    return _aligned_cells if has_wide_gaps else _words


def _is_table(rows: list[list[str]], head: list[str], arguments: Arguments) -> bool:
    """Returns True if most rows have a URL in the same column, and are no sentences."""
    base = arguments.base
    lines = list(islice(filter(None, map(_without_syntax, head)), SAMPLE_ROWS))
    # Beside full URLs, a bare name or an IP address does not make a row.
    least = Url.FULL if 2 * sum("://" in line for line in lines) >= len(lines) else Url.BARE
    indexes = [_url_indexes(row, base, least)[:1] for row in rows]
    start = next((at for at, index in enumerate(indexes[:3]) if index), 0)  # This skips any header.
    indexes, body = indexes[start:], rows[start:]
    if 2 * sum(is_url_alone(line, base) for line in lines) >= len(body):
        return False
    width, as_wide = Counter(map(len, body)).most_common(1)[0]
    if not indexes[0] or width < 2:
        return False
    if arguments.column:
        return sum(map(bool, indexes)) >= _MOST_ROWS * len(body)
    is_regular = len(rows) > 1 and as_wide >= _MOST_ROWS * len(body)
    if not WEB_URL.search("".join(lines)):  # Prose would find none of these paths or bare names.
        return is_regular and indexes.count(indexes[0]) >= _MOST_ROWS * len(body)
    # Prose reads a ragged table better, as it finds each URL wherever it stands.
    fits_header = not start or (len(rows[0]) == width and "=" not in rows[0])
    return is_regular and fits_header and indexes.count(indexes[0]) == len(body)


def _url_indexes(row: list[str], base: str | None, least: Url) -> list[int]:
    """Returns the indexes of the cells that are a URL, and have no punctuation of a sentence."""
    indexes = [at for at, cell in enumerate(row) if url_kind(cell, base) >= least]
    others = [cell for at, cell in enumerate(row) if at not in indexes]
    if others and all(map(_NUMBER.fullmatch, others)):  # With no words, there is no sentence.
        return indexes
    return [at for at in indexes if is_url_alone(row[at], base) and not _IN_PROSE.search(row[at])]


def _is_hosts_file(rows: list[list[str]]) -> bool:
    """Returns True if the rows are an address and names each, unlike addresses with notes."""

    def is_host_row(row: list[str]) -> bool:
        has_names = len(row) > 1 and all(_HOST_NAME.fullmatch(cell) for cell in row[1:])
        return has_names and is_ip_address(row[0])

    named = sum(bool(_IN_HOSTS_FILES.search(" ".join(row[1:]))) for row in rows)
    return 2 * named > len(rows) and _holds_for_most(rows, is_host_row)


def _host_names(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Yields an entry for each name of a hosts file's line, with the address as its cell."""
    for entry in entries:
        address, *aliases = entry.cells or [""]
        if not entry.text:  # The line is a name alone.
            yield Entry(entry.number, address)
            continue
        # A short alias, such as "db", is one more name of the same site.
        for host in [entry.text, *(alias for alias in aliases if "." in alias)]:
            fault = _NO_SITE if _OWN_MACHINE.fullmatch(host) else None
            yield Entry(entry.number, host, [address], fault)


def _are_redirect_rules(rows: list[list[str]], head: list[str], is_named_so: bool) -> bool:
    """Returns True if most rows are a path or a pattern, and then where it leads."""
    lines = [line.strip() for line in head[:SAMPLE_ROWS] if _without_syntax(line)]
    is_map = 2 * sum(line.endswith(";") for line in lines) > len(lines)

    def is_rule(row: list[str]) -> bool:
        source, *others = row
        is_source = source.startswith(("/", "~")) or WEB_URL.match(source)
        target = next((cell for cell in others if not _RULE_CONDITION.match(cell)), "")
        is_target = target.startswith("/") or WEB_URL.match(target) or (is_map and len(row) == 2)
        return bool(is_source and is_target) and not source.endswith((",", ";", "|"))

    if is_named_so:
        return 2 * sum(map(is_rule, rows)) > len(rows)
    # Full URLs alone, or as many tabs in every line, are an ordinary table.
    tabs = {line.count("\t") for line in lines}
    is_tsv = len(tabs) == 1 and tabs != {0} and not is_map
    has_paths = any(row[0].startswith(("/", "~")) for row in rows)
    return has_paths and not is_tsv and is_rule(rows[0]) and _holds_for_most(rows, is_rule)


def _rule_cells(line: str) -> list[str]:
    """Returns a rule's source, target and status, and then its conditions."""
    source, *others = _words(line)
    conditions = [cell for cell in others if _RULE_CONDITION.match(cell)]
    cells = [cell for cell in others if not _RULE_CONDITION.match(cell)]
    if len(cells) > 1 and _RULE_STATUS.fullmatch(cells[1]):
        cells[1] = cells[1].rstrip("!")
        if not cells[1].startswith("3"):  # The server shows the target without redirecting to it.
            cells[:2] = "", cells[1], cells[0]
    return [source, *cells, *[""] * (2 - len(cells) if conditions else 0), *conditions]


def _rule_entry(entry: Entry) -> Entry:
    if _RULE_PATTERN.search(entry.text):
        return entry._replace(fault=PATTERN)
    if any(map(_RULE_CONDITION.match, entry.cells or ())):
        return entry._replace(fault=_CONDITIONAL)
    return entry
