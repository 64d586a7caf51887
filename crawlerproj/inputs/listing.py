"""The entries and listings that every reader returns, and the limits that they share."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from crawlerproj.model.outcomes import Fault

CHUNK = 1 << 16
FENCE = "```"  # This stands around a list that was copied from Markdown.
HEAD = 256 << 10  # This many bytes tell a text's format.
MAX_COLUMNS = 2000
MAX_NESTING = 100
MAX_RECORD = 16 << 20  # This is far above any URL, so that other columns can carry whole pages.
SAMPLE_ROWS = 200


class Entry(NamedTuple):
    number: int | None
    text: str
    # These are the values of `Listing.columns`, or only the first ones.
    cells: list[str] | None = None
    fault: Fault | None = None  # It is set when the reader knows that this is no URL.


@dataclass
class Listing:
    """An open list. `columns` and `remarks` may grow while the entries are read."""

    name: str
    description: str  # It says how the list was read, and follows "Read NAME as".
    entries: Iterator[Entry]
    columns: list[str] = field(default_factory=list)
    # These sentences say what was guessed or passed over.
    remarks: list[str] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)  # Arrow's names, for columns of Parquet
    is_xml: bool = False  # Its last tag, and not the file's end, shows that it is whole.
    # This counts the remarks that were told. It is None before the first notice.
    _told: int | None = None

    def notice(self, is_wanted: bool = False) -> str:
        """Returns what the user has not been told yet. A plain list is described only if wanted."""
        sentences = self.remarks[self._told :]
        is_first = self._told is None
        self._told = (self._told or 0) + len(sentences)
        if is_first and (is_wanted or self.columns or sentences):
            sentences.insert(0, f"Read {self.name} as {self.description}.")
        return " ".join(sentences)
