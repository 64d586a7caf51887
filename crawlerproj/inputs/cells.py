"""Judges one cell: whether it is a URL, the title of a column of URLs, or something else."""

import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum

from crawlerproj.model.networks import parse_ip
from crawlerproj.model.urls import Address, is_path, parse_line, trim

Table = Sequence[Sequence[str]]


class Url(IntEnum):
    """How surely a cell is a URL."""

    NONE = 0
    BARE = 1  # It has no scheme, so it may as well be a user name such as ann.lee.
    FULL = 2


class Name(IntEnum):
    """How clearly a column's title says that it holds URLs."""

    OTHER = 0
    QUALIFIED = 1  # Image URL
    PLAIN = 2  # Web address
    URL = 3


def _words(text: str) -> frozenset[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-zA-Z])", " ", text)
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", spaced.lower()))
    return frozenset(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", bare)))


_URL_WORDS = _words("url urls uri href loc")
_PATH_WORDS = _words("path paths slug slugs")
_PAGE_WORDS = _words("page pages seite seiten página páginas strona страница")
_ADDRESS_WORDS = _PAGE_WORDS | _words(
    "address addresses link links website websites site sites webpage homepage web www weblink"
    " hyperlink permalink domain domains host hostname adresse adressen webadresse internetadresse"
    " webseite lien liens domaine enlace enlaces dirección sitio dominio endereço ligação indirizzo"
    " sito collegamento adres adress webbadress länk lenke linkki osoite odkaz adresa bağlantı"
    " адрес адреса ссылка ссылки посилання сайт домен σύνδεσμος קישור כתובת رابط الرابط"
    " 网址 網址 链接 連結 网站 リンク アドレス 주소 링크"
)
_FILLERS = _words("top full the list of de du internet name")
_SCHEME = re.compile(r"[^\w,;|]?https?:", re.IGNORECASE)
# The dotted titles of flattened data, such as page.url.
_DOTTED_TITLE = re.compile(r"[^/]*\.(url|uri|href|address)", re.IGNORECASE)
FILE_END = re.compile(r"\.(?:html?|php|aspx?|pdf|docx?|xlsx?|jpe?g|png)$")
_URL_THEN_WORDS = re.compile(r"https?://(\S*)(\s+)(.*)", re.IGNORECASE)
# A number, a dash, a bracket, another address, or a mark that ends a clause.
_NO_PART_OF_A_NAME = re.compile(r"[\d.]+(?:\s|$)|[-–—:|(\[/]|.*://")
_UNROOTED_PATH = re.compile(r"(?!n/a$)[^\W\d][^\s:@/]*/\S*", re.IGNORECASE)


def url_kind(cell: str, base: str | None = None) -> Url:
    """Returns how surely a cell is a URL. With a base, `/a` is one and `a/b` may be one."""
    cell = trim(cell)
    if _SCHEME.match(cell) or (base and cell.startswith(("/", "./", "../"))):
        return Url.FULL
    if base and (is_path(cell) or _UNROOTED_PATH.fullmatch(cell)):
        return Url.BARE
    if " " in cell or not isinstance(parse_line(cell), Address):
        return Url.NONE
    return Url.NONE if _DOTTED_TITLE.fullmatch(cell) else Url.BARE


def is_url_alone(line: str, base: str | None = None) -> bool:
    """Returns True if a trimmed line is one URL, with at most a bullet, quotes or a note.

    A space may be part of a path, as in `/my file`. It is not after the host, a slash or a file's
    ending, nor where it is doubled or comes before a number, a dash or a bracket.
    """
    line, _, note = line.partition(" #")[0].partition("\t")
    line = line.rstrip()
    if "://" in note:
        return False
    if base and is_path(line):
        line = f"https://base.invalid/{line}"
    if not isinstance(parse_line(line), Address):
        return False
    found = _URL_THEN_WORDS.search(line if "://" in line else f"https://{line}")
    if not found or (FILE_END.search(found[3]) and "://" not in found[3] and found[3][0] != "/"):
        return True
    url, gap, words = found.groups()
    has_ended = url.endswith(("/", ",", ".", ":", ">")) or FILE_END.search(url) or gap != " "
    return not (has_ended or _NO_PART_OF_A_NAME.match(words) or len(words.split()) > 4)


def is_ip_address(cell: str) -> bool:
    return cell[-1:].isalnum() and parse_ip(cell.partition("%")[0]) is not None


def name_kind(cell: str) -> Name:
    """Returns how clearly a column's title says that the column holds URLs."""
    cell = trim(cell)
    if len(cell) > 60 or re.search(r"[/@]\S", cell) or url_kind(cell):
        return Name.OTHER
    words = _words(cell) - _FILLERS
    if words.isdisjoint(_URL_WORDS | _ADDRESS_WORDS):
        return Name.OTHER
    if words <= _URL_WORDS:
        return Name.URL
    return Name.PLAIN if words <= _URL_WORDS | _ADDRESS_WORDS else Name.QUALIFIED


def is_page_name(cell: str) -> bool:
    return _words(cell) <= _PAGE_WORDS


def is_title_of_paths(cell: str) -> bool:
    """Returns True for a title such as `Old URL` or `Path`, which could pass for a relative URL."""
    return not re.search(r"[/.?]", cell) and not _words(cell).isdisjoint(_URL_WORDS | _PATH_WORDS)
