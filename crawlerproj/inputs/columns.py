"""Finds a table's header and its column of URLs, by names and by content."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from crawlerproj.config.values import did_you_mean
from crawlerproj.core.exits import BadUse
from crawlerproj.core.expectations import column_role
from crawlerproj.core.urls import Address, parse_line, trim

Table = Sequence[Sequence[str]]

_HEADER_ROWS = 50  # how far down a header may stand
_URL_WORDS = frozenset({"url", "urls", "uri", "href", "loc"})
_ADDRESS_WORDS = frozenset(
    [
        "address",
        "addresses",
        "link",
        "links",
        "website",
        "websites",
        "site",
        "sites",
        "webpage",
        "page",
        "pages",
        "homepage",
        "domain",
        "domains",
        "host",
        "hostname",
        "web",
        "adresse",
        "adres",
        "lien",
        "webseite",
        "seite",
        "enlace",
        "direccion",
        "sitio",
        "pagina",
        "dominio",
        "domaine",
        "endereco",
        "indirizzo",
        "sito",
        "collegamento",
        "lank",
        "strona",
        "odkaz",
        "адрес",
        "ссылка",
        "саит",
        "домен",
        "网址",
        "網址",
        "链接",
        "リンク",
        "アドレス",
        "주소",
        "링크",
    ]
)
_FILLERS = frozenset({"top", "full", "the", "list", "of", "de", "du", "internet", "name"})
_FILE_NAME = re.compile(
    r"[^/]*\.(html?|php|aspx?|pdf|jpe?g|png|gif|svg|webp|docx?|xlsx?|csv|txt|js|css|xml|json)", re.I
)
_SCHEME = re.compile(r"\W?https?:", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?\d[\d.,:/ -]*")


class Layout(NamedTuple):
    header: int | None  # index in the sample
    column: int


class NoUrlColumn(BadUse):
    pass


def is_url_name(name: str) -> bool:
    return _name_rank(name) >= 2


def url_strength(cell: str) -> int:
    """2 for a URL with its scheme, 1 for a bare host name, 0 for anything else."""
    cell = trim(cell)
    if _SCHEME.match(cell):
        return 2
    if " " in cell or not isinstance(parse_line(cell), Address):
        return 0
    return 0 if _FILE_NAME.fullmatch(cell) else 1


def find_layout(sample: Table, wanted: str | None, name: str, has_header: bool = False) -> Layout:
    """`sample` holds the first rows, empty ones too."""
    strengths = [[url_strength(cell) for cell in row] for row in sample]
    header = 0 if has_header else _find_header(sample, strengths, wanted)
    names = [trim(cell) for cell in sample[header]] if header is not None else []
    start = 0 if header is None else header + 1
    if wanted:
        return Layout(header, _named_column(wanted, names, max(map(len, sample)), name))
    scores = _score_columns(sample[start:], strengths[start:])
    ranks = {column: _name_rank(title) for column, title in enumerate(names)}
    # A column that says it holds URLs is believed as soon as one of its cells agrees.
    candidates = {
        column: (ranks.get(column, 0), strength)
        for column, (share, strength) in scores.items()
        if (share >= 0.5 or ranks.get(column, 0) >= 2)
        and not (column < len(names) and column_role(names[column]) == "expect_url")
    }
    if own := [column for column, rank in ranks.items() if rank == 3 and column not in scores]:
        is_own_feed = {"line", "outcome"} <= set(names)
        candidates = {own[0]: (3, 0)} if is_own_feed or not candidates else candidates
    if not candidates and len(scores) == 1 and not any("expect_url" in n for n in names):
        candidates = dict.fromkeys(scores, (0, 0))
    if not candidates:
        listed = f" Its columns are {_quote(names, range(len(names)))}." if names else ""
        raise NoUrlColumn(f"{name} has no column of URLs.{listed} Name one with -a column=.")
    best = _best(candidates)
    if len(best) > 1:
        raise BadUse(
            f"{name} has URLs in several columns: {_quote(names, best)}."
            " Choose one with -a column=NAME or -a column=NUMBER."
        )
    return Layout(header, best[0])


def _best(candidates: dict[int, tuple[int, int]]) -> list[int]:
    """A plain name such as `URL` or `Address` settles it; `Image URL` beside `Product` does not."""

    def merit(column: int) -> tuple[int, int]:
        rank, strength = candidates[column]
        if rank == 3:
            return 3, strength
        return (2 if strength == 2 else 1), (rank == 2 if strength == 2 else min(rank, 2))

    top = max(map(merit, candidates))
    return [column for column in candidates if merit(column) == top]


def _name_rank(name: str) -> int:
    """3 for `URL`, 2 for `Web address`, 1 for `Image URL`, else 0."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-zA-Z])", " ", trim(name))
    folded = unicodedata.normalize("NFD", spaced.lower())
    bare = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", folded))
    if len(bare) > 60 or re.search(r"[./@]\w", bare):
        return 0
    words = set(re.findall(r"[^\W_]+", bare)) - _FILLERS
    if words and words <= _URL_WORDS:
        return 3
    if words and words <= _URL_WORDS | _ADDRESS_WORDS:
        return 2
    return int(not words.isdisjoint(_URL_WORDS | _ADDRESS_WORDS))


def _score_columns(rows: Table, strengths: list[list[int]]) -> dict[int, tuple[float, int]]:
    """For each column with any URL: their share of its filled cells, and their usual strength."""
    scores = {}
    for column in range(max(map(len, rows), default=0)):
        filled = [
            strength[column]
            for row, strength in zip(rows, strengths, strict=True)
            if column < len(row) and trim(row[column]) and not row[0].startswith("# ")
        ]
        if found := len(filled) - filled.count(0):
            scores[column] = found / len(filled), 2 if 2 * filled.count(2) >= found else 1
    return scores


def _find_header(sample: Table, strengths: list[list[int]], wanted: str | None) -> int | None:
    filled = [sum(bool(trim(cell)) for cell in row) for row in sample]
    with_urls = [index for index, row in enumerate(strengths) if any(row)]
    usual = sorted(filled[i] for i in with_urls)[len(with_urls) // 2] if with_urls else 1
    # Rows of a preamble may hold a URL too ("Site: ..."), but never many of them.
    limit = min(with_urls[3] if len(with_urls) > 3 else len(sample), _HEADER_ROWS)
    possible = [i for i in range(limit) if filled[i] and 2 not in strengths[i]]
    named = []
    for index in possible:
        below = [strengths[i] for i in with_urls if i > index]
        for column, cell in enumerate(sample[index]):
            if wanted and trim(cell).lower() == wanted.lower() and not wanted.isdigit():
                return index
            is_over_urls = any(column < len(row) and row[column] for row in below)
            if is_over_urls and not any(strengths[index]) and _name_rank(cell):
                is_wide = 2 * filled[index] > usual
                is_late = bool(with_urls) and with_urls[0] < index
                if not is_late or (is_url_name(cell) and not filled[index - 1]):
                    named.append((is_wide, is_url_name(cell), index))
    if named and (max(named)[0] or max(named)[1]):
        return max(named)[2]
    if not with_urls:
        return possible[0] if possible else None
    return _unnamed_header(sample, filled, with_urls[0], usual)


def _unnamed_header(sample: Table, filled: list[int], first_url: int, usual: int) -> int | None:
    """The first full row of the block above the first URL, unless it looks like data."""
    header, has_block = None, False
    for index in reversed(range(first_url)):
        cells = [trim(cell) for cell in sample[index]]
        if not filled[index] and has_block:
            break
        is_data = any(
            _NUMBER.fullmatch(cell) and _NUMBER.fullmatch(trim(below)) and len(cell) != 4
            for cell, below in zip(cells, sample[first_url], strict=False)
        )
        is_comment = bool(cells) and cells[0].startswith("# ") and filled[index] < usual
        if 2 * filled[index] > usual and not is_data and not is_comment:
            header, has_block = index, True
    return header


def _named_column(wanted: str, names: list[str], width: int, name: str) -> int:
    for titles in (names, [title.lower() for title in names]):
        for spelling in (wanted, wanted.lower()):
            if spelling in titles:
                return titles.index(spelling)
    if wanted.isdecimal() and 1 <= int(wanted) <= width:
        return int(wanted) - 1
    has = f"Its columns are {_quote(names, range(len(names)))}" if names else f"It has {width}"
    raise NoUrlColumn(f"{name} has no column {wanted}. {has}.{did_you_mean(wanted, names)}")


def _quote(names: list[str], columns: Sequence[int]) -> str:
    shown = [
        f'"{names[column][:60]}"' if column < len(names) and names[column] else str(column + 1)
        for column in columns[:30]
    ]
    return ", ".join(shown) + (", …" if len(columns) > 30 else "")
