"""Decides from two fingerprints of a URL's page whether it is still the page that it was."""

from base64 import b64encode
from collections.abc import Iterable
from heapq import nsmallest
from typing import NamedTuple
from zlib import crc32

_HASH_CHARACTERS = 4
_SOME_TEXT = 20  # characters
_ENOUGH_TO_RECOGNISE = 100
_MUCH_LOST = 200
_LITTLE_LEFT = 0.15  # This is a share of the text that the page had.
_A_FEW_LINES = 600  # More characters than these may be a short story that has followed a long one.


class PageFingerprint(NamedTuple):
    """About 200 bytes that stand for a page. It is stored as a list, and holds no text."""

    # The page's characters of text, counted in three ways.
    total: int = 0
    content: int = 0  # This leaves out menus, header and footer.
    prose: int = 0  # This leaves out links as well.
    # Each of these is a `sketch`.
    title: str = ""  # This sums up the parts of the title.
    words: str = ""  # This sums up the longer words of the content.
    # This sums up what a site repeats on its pages: first and last links, styles and footer.
    frame: str = ""
    is_blank: bool = False  # The body is empty.
    asks_for_password: bool = False
    is_rendered: bool = False
    awaits_scripts: bool = False  # It has scripts that were not run.


def sketch(texts: Iterable[str], size: int) -> str:
    """Returns the smallest hashes of the texts. Sets that overlap have sketches that overlap."""
    hashes = {crc32(text.encode(errors="replace")) for text in texts}
    kept = b"".join((value & 0xFFFFFF).to_bytes(3) for value in nsmallest(size, hashes))
    return b64encode(kept).decode()


def how_replaced(old: PageFingerprint, new: PageFingerprint) -> str | None:
    """Returns a sentence on what has taken the old page's place, or None if nothing has."""
    if old == new:
        return None
    is_bare_form = new.asks_for_password and 2 * new.prose <= old.prose
    if is_bare_form and not old.asks_for_password and not _has_same_words(old, new):
        return "A sign-in form stands where the content was."
    if old.is_rendered and new.awaits_scripts and new.total < _MUCH_LOST:
        return None  # Only a browser could tell, and this run did not use one.
    if (new.is_blank and not old.is_blank) or (not new.total and old.total >= _SOME_TEXT):
        return "The page is blank."
    if _is_emptied(old, new):
        return f"Nearly all its text has gone: {new.total:,} characters are left of {old.total:,}."
    can_tell = max(old.total, new.total) >= _ENOUGH_TO_RECOGNISE and (old.words or old.title)
    if can_tell and not _is_related(old, new):
        return "Another page has taken its place, with another title, text and menu."
    return None


def is_restored(original: PageFingerprint, new: PageFingerprint) -> bool:
    """Returns True if a page that had been replaced is back."""
    return _is_related(original, new) and not how_replaced(original, new)


def _is_emptied(old: PageFingerprint, new: PageFingerprint) -> bool:
    # Paragraphs that have given way to as many links, as in a new index, are no loss.
    if max(old.content - new.content, old.total - new.total) < max(_MUCH_LOST, old.prose / 2):
        return False
    sizes = (old.total, new.total), (old.content, new.content), (old.prose, new.prose)
    return any(
        was >= _MUCH_LOST and now <= min(_LITTLE_LEFT * was, max(_A_FEW_LINES, was / 100))
        for was, now in sizes
    )


def _is_related(old: PageFingerprint, new: PageFingerprint) -> bool:
    """Returns True if the pages share a part of the title, of the frame, or many words.

    New stories keep the frame or the site's name, and a new design keeps the words.
    """
    shares_title = not _hashes(old.title).isdisjoint(_hashes(new.title))
    shares_frame = not _hashes(old.frame).isdisjoint(_hashes(new.frame))
    return shares_title or shares_frame or _has_same_words(old, new)


def _has_same_words(old: PageFingerprint, new: PageFingerprint) -> bool:
    one, other = _hashes(old.words), _hashes(new.words)
    return bool(one and other) and 3 * len(one & other) > max(len(one), len(other))


def _hashes(packed: str) -> set[str]:
    return {packed[at : at + _HASH_CHARACTERS] for at in range(0, len(packed), _HASH_CHARACTERS)}
