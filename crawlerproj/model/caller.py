"""What the Python call and the crawler's process agree on. See api/process.py.

The list's socket carries a line of JSON for each item, and then `LIST_ENDED` or `LIST_BROKE`.

The rows' socket carries each row as a JSON object on one line. If the list has columns of its own,
an array `[line, names]` comes before each row. `names` maps each of those columns to its name in
the row, and is null while it stays the same. The caller uses both to put its own values back.
"""

from typing import NamedTuple

CALLER_SETTING = "CRAWLERPROJ_CALLER"

LIST_ENDED, LIST_BROKE = b"ended\n", b"broke\n"


class Caller(NamedTuple):
    """The crawler's ends of the sockets to the program that called `crawl`."""

    rows_descriptor: int
    list_descriptor: int | None  # None if the crawler opens the list itself
    is_paced: bool  # The list may be endless, so it is read only as fast as it is fetched.
