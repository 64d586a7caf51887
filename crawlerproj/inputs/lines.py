"""Reads text a line at a time, and holds no line beyond a limit."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from crawlerproj.inputs.cells import Name, Url, is_title_of_paths, name_kind, url_kind
from crawlerproj.inputs.listing import CHUNK, FENCE, Entry
from crawlerproj.model.urls import MAX_LINE, trim

_DOWNLOAD_OPTION = re.compile(r"[ \t]+[a-z][a-z0-9-]*=")
# Most lines are one word that needs no trimming, and take a short cut that halves their cost.
_PLAIN_LINE = re.compile(r"([0-9A-Za-z][!-~]*+)\r?\n")
_new_entry: Callable[[tuple[object, ...]], Entry] = partial(tuple.__new__, Entry)


def read_lines(text: IO[str], limit: int) -> Iterator[str]:
    """Yields each line. One that is longer than `limit` is cut, and has no line ending."""
    while line := text.readline(limit + 3):
        rest = line if len(line) > limit + 2 else "\n"
        while rest and rest[-1] != "\n":
            rest = text.readline(CHUNK)
        yield line


def text_entries(
    text: IO[str], has_base: bool = False, has_mirrors: bool = False
) -> Iterator[Entry]:
    """Yields an entry for each line but blanks, comments, options and a header such as `URL`.

    With `has_mirrors`, tabs separate several URLs on a line.
    """
    is_first = True
    for number, line in enumerate(read_lines(text, MAX_LINE), 1):
        if not (is_first or has_mirrors) and (plain := _PLAIN_LINE.fullmatch(line)):
            yield _new_entry((number, plain[1], None, None))
            continue
        entry = line if len(line) > MAX_LINE + 2 and line.strip() else trim(line).rstrip("\x1a")
        if not entry or entry[0] == "#" or (entry.startswith(FENCE) and "." not in entry):
            continue
        if is_first:
            is_first = False
            if name_kind(entry) >= Name.PLAIN or (has_base and is_title_of_paths(entry)):
                continue
        elif line[0] in " \t" and is_download_option(line):
            continue
        if has_mirrors:
            yield from (Entry(number, trim(url)) for url in entry.split("\t") if url.strip())
        else:
            yield Entry(number, entry)


def is_download_option(line: str) -> bool:
    """Returns True for a line such as `  out=a.zip`, which aria2 applies to the URL above it."""
    return bool(_DOWNLOAD_OPTION.match(line))


def is_download_list(lines: list[str]) -> bool:
    """Returns True if the lines are URLs, with indented options under some of them."""
    filled = [line for line in lines if line.strip() and line[0] != "#"]
    others = [line for line in filled if not is_download_option(line)]
    urls = sum(url_kind(line) == Url.FULL for line in others)
    return len(others) < len(filled) and 2 * urls > len(others)
