"""What decides a run's rows beside the stored results."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class RowRules:
    """The ledger keeps these, so that `export` builds the rows that the run built.

    They are applied when a row is built, so a resumed run may change any of them.
    """

    expect_url: str | None = None  # a column's name, or else the value for every line
    expect_status: str | None = None
    expect_text: str | None = None
    base: str | None = None
    fail_after: int = 1
    derived_columns: Sequence[str] = ()  # the fields that are computed from the row
    rows: str = "all"  # which of them the feeds get
    counts_missing_anchors: bool = False
    exclusions: Sequence[str] = ()  # patterns, which silence a matching URL#fragment
