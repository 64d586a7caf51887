"""Makes each entry's URL from its columns, as the argument `template` says."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from crawlerproj.config.template import Template
from crawlerproj.config.values import did_you_mean
from crawlerproj.inputs.listing import Entry, Listing
from crawlerproj.model.exits import UsageError
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import trim
from crawlerproj.verdicts.expectations import column_role

_EMPTY_VALUE = Fault("invalid_url", "The URL is missing, as a column of the template is empty.")
_DOTS = Fault("invalid_url", 'A value of "." or ".." would lead to another path.')


def apply_template(template: Template, listing: Listing) -> None:
    """Gives the listing's entries their URLs. Raises UsageError for a name that is no column."""
    indexes = column_places(template, listing.columns, listing.name)

    def entries(unfilled: Iterator[Entry]) -> Iterator[Entry]:
        for entry in unfilled:
            yield entry if entry.fault else filled_entry(template, indexes, entry)

    listing.entries = entries(listing.entries)


def column_places(template: Template, columns: Sequence[str], list_name: str) -> list[int]:
    """Returns the index in `columns` of each of the template's names."""
    roles = list(map(column_role, columns))
    for name in template.names:
        if column_role(name) not in roles:
            listed = ", ".join(f'"{title[:60]}"' for title in columns[:30])
            has = f"Its columns are {listed}." if columns else "It has no columns."
            raise UsageError(
                f"The template names {{{name}}}, but {list_name} has no such column. {has}"
                f"{did_you_mean(name, columns)} Without a header, the first is {{column_1}}."
            )
    return [
        columns.index(name) if name in columns else roles.index(column_role(name))
        for name in template.names
    ]


def filled_entry(template: Template, indexes: list[int], entry: Entry) -> Entry:
    cells = entry.cells or []
    values = [trim(cells[index]) if index < len(cells) else "" for index in indexes]
    if not all(values):
        return entry._replace(text="", fault=_EMPTY_VALUE)
    url = template.fill([quote(value, safe="", errors="replace") for value in values])
    # Percent-encoding does not help here: browsers resolve "%2E%2E" as they do "..".
    leaves_path = {".", ".."} & set(values) & set(url.partition("?")[0].split("/"))
    return entry._replace(text=url, fault=_DOTS if leaves_path else None)
