"""The arguments and settings that are applied when a row is built from a stored result."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class RowRules:
    """The ledger stores these, so that `export` builds the same rows as the run did.

    They do not affect what is fetched, so a resumed run may change any of them.
    """

    expect_url: str | None = None  # It is a column's name, or else the value for every line.
    expect_status: str | None = None
    expect_text: str | None = None
    base: str | None = None
    fail_after: int = 1
    derived_columns: Sequence[str] = ()  # These fields are computed from the row.
    rows: str = "all"  # This says which rows the feeds get.
    counts_missing_anchors: bool = False
    exclusions: Sequence[str] = ()  # These patterns silence a matching URL#fragment.
