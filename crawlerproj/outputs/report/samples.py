"""Lists that keep their first entries, within a budget of bytes, and count the rest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from crawlerproj.items import Row
from crawlerproj.outputs.wording import clip

_ESCAPED = "<>&'\""
_MARKUP_PER_ENTRY = 200
_MARKUP_PER_PART = 40
_MOST_OWN_COLUMNS = 12


def bytes_on_page(*texts: str) -> int:
    """Returns an upper bound on the bytes that these texts take on the page."""
    joined = "".join(texts)
    markup = 4 * sum(map(joined.count, _ESCAPED)) + _MARKUP_PER_ENTRY
    return len(joined.encode(errors="backslashreplace")) + markup


class ShownRow(NamedTuple):
    number: str
    url: str
    link: str  # It is empty unless the URL is safe and whole.
    status: str
    note: str
    extra: str
    trail: list[tuple[str, str]]  # This says where it led, and where it was found.
    own: list[tuple[str, str]]  # These are the user's columns.

    @classmethod
    def of(cls, row: Row, note: Any, extra: Any, own_columns: Sequence[str]) -> "ShownRow":
        url = clip(row["url"])
        is_linked = url == row["url"] and url.startswith(("http://", "https://"))
        link = url if is_linked and row["error"] != "invalid_url" and "@" not in url else ""
        trail = []
        if row["redirects"] and note != row["final_url"]:
            trail.append(("led to", clip(row["final_url"])))
        if row.get("found_on"):
            trail.append(("found on", clip(row["found_on"])))
        filled = [name for name in own_columns if row.get(name) not in (None, "")]
        own = [(clip(name, 40), clip(row[name], 100)) for name in filled[:_MOST_OWN_COLUMNS]]
        number, status = clip(row["line"]), clip(row["status"], 9)
        return cls(number, url, link, status, clip(note, 600), clip(extra, 400), trail, own)

    @property
    def bytes_on_page(self) -> int:
        parts = [text for pair in (*self.trail, *self.own) for text in pair]
        return bytes_on_page(*self[:6], *parts) + _MARKUP_PER_PART * len(parts)


class Budget:
    def __init__(self, size: int) -> None:
        self.left = size

    def spend(self, size: int) -> bool:
        """Subtracts `size`, and returns True if the budget covered it."""
        self.left -= size
        return self.left >= 0


class RowList:
    def __init__(self, budget: Budget, own_columns: Sequence[str], most: int = 1000) -> None:
        self._budget, self._own_columns, self._most = budget, own_columns, most
        self.lines: list[ShownRow] = []
        self.total = 0

    @property
    def left_out(self) -> int:
        return self.total - len(self.lines)

    @property
    def has_room(self) -> bool:
        return len(self.lines) < self._most and self._budget.left > 0

    def add(self, row: Row, note: Any, extra: Any = None) -> None:
        self.total += 1
        if self.has_room:
            line = ShownRow.of(row, note, extra, self._own_columns)
            if self._budget.spend(line.bytes_on_page):
                self.lines.append(line)
