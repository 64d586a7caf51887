"""Turns the records of JSON or Parquet, which may be strings, objects or rows, into entries."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from crawlerproj.config.arguments import Arguments
from crawlerproj.config.template import Template
from crawlerproj.inputs.cells import Name, Url, name_kind, url_kind
from crawlerproj.inputs.columns import NoUrlColumn, find_layout
from crawlerproj.inputs.jsonvalues import as_text
from crawlerproj.inputs.listing import MAX_COLUMNS, SAMPLE_ROWS, Entry, Listing
from crawlerproj.inputs.tables import table_listing
from crawlerproj.model.exits import UsageError
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import trim

Record = tuple[int, Any]
_Fields = Callable[[Any], dict[str, Any]]

_SAMPLE_SIZE = 8 << 20
_NOT_JSON = Fault("invalid_url", "The line is not valid JSON.")


class Unreadable(str):
    """A line of JSON Lines that is not JSON."""


def flat_fields(record: Any, depth: int = 0) -> dict[str, Any]:
    """Returns the record's fields, and those of inner objects with names such as `request.url`."""
    fields: dict[str, Any] = {}
    for key, value in _fields(record).items():
        if isinstance(value, dict) and isinstance(record, dict) and depth < 3:
            fields |= {f"{key}.{inner}": v for inner, v in flat_fields(value, depth + 1).items()}
        else:
            fields[key] = value
    return fields


def first_url(value: Any) -> str:
    return _urls_in(value[:1] if isinstance(value, list) else value)[0]


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, list):
        return {f"column_{n}": value for n, value in enumerate(record[:MAX_COLUMNS], 1)}
    if isinstance(record, dict):
        return dict(islice(record.items(), MAX_COLUMNS))
    return {"": record}


def _urls_in(value: Any) -> list[str]:
    """Returns a field's URLs. Each of several is a string or an object such as `{"href": ...}`."""
    if not isinstance(value, list):
        return [trim(as_text(value))]
    return [trim(as_text(_url_of(part))) for part in value] or [""]


def _url_of(part: Any) -> Any:
    """Returns the object's value whose key says that it is the URL, or else its only URL."""
    if not isinstance(part, dict) or not part:
        return part
    key = max(part, key=name_kind)
    if name_kind(key) >= Name.PLAIN:
        return part[key]
    urls = [value for value in part.values() if url_kind(as_text(value)) == Url.FULL]
    return urls[0] if len(urls) == 1 else part


def records_listing(
    name: str,
    kind: str,
    records: Iterator[Record],
    arguments: Arguments,
    sample_rows: int = SAMPLE_ROWS,
) -> Listing:
    sample = _sample(records, sample_rows)
    records = chain(sample, records)
    if sample and all(isinstance(value, list) for _, value in sample):
        rows = list(_rows(sample))
        layout = find_layout(rows, arguments, name)
        return table_listing(name, f"{kind} of rows", _rows(records), rows, layout)
    if arguments.template:
        return _template_listing(name, kind, records, sample, arguments.template)
    if objects := [value for _, value in sample if isinstance(value, dict) and value]:
        try:
            return _objects_listing(name, kind, records, objects, arguments)
        except NoUrlColumn:
            if not any(isinstance(v, str) and url_kind(v, arguments.base) for _, v in sample):
                raise
    columns: list[str] = []
    return Listing(name, kind, _entries(records, _fields, "url", columns), columns)


def _template_listing(
    name: str, kind: str, records: Iterator[Record], sample: list[Record], template: Template
) -> Listing:
    """Returns entries with no URL yet, in which every field is a column."""
    values = [value for _, value in sample if not isinstance(value, Unreadable)]
    if not any(isinstance(value, dict) for value in values):
        rows = ((n, v if isinstance(v, Unreadable) else {"column_1": v}) for n, v in records)
        return Listing(name, kind, _entries(rows, _fields, None, ["column_1"]), ["column_1"])
    objects = [value for value in values if isinstance(value, dict)]
    own = {key for value in objects for key in value}
    fields_of = _fields if own.issuperset(template.names) else flat_fields
    keys = list(dict.fromkeys(key for value in objects for key in fields_of(value)))[:MAX_COLUMNS]
    return Listing(name, kind, _entries(records, fields_of, None, keys), keys)


def _sample(records: Iterator[Record], most: int) -> list[Record]:
    sample, size = [], 0
    for record in islice(records, most):
        sample.append(record)
        size += len(as_text(record[1]))
        if size > _SAMPLE_SIZE:
            break
    return sample


def _objects_listing(
    name: str, kind: str, records: Iterator[Record], objects: list[Any], arguments: Arguments
) -> Listing:
    """Looks for URLs in the objects' own fields, then in inner objects, then in their arrays.

    If one search is in doubt, a later one wins only with a key that says that it holds URLs.
    """
    searches: list[tuple[_Fields, Callable[[Any], str]]]
    searches = [(_fields, as_text), (flat_fields, as_text), (flat_fields, first_url)]
    doubtful: Listing | None = None
    refusals: list[UsageError] = []
    for fields_of, text_of in searches:
        tables = list(map(fields_of, objects))
        keys = list(dict.fromkeys(key for table in tables for key in table))[:MAX_COLUMNS]
        rows = [keys, *([text_of(table.get(key)) for key in keys] for table in tables)]
        try:
            layout = find_layout(rows, arguments, name, has_header=True)
        except UsageError as error:
            refusals.append(error)
            continue
        assert layout.column is not None
        url_key = keys.pop(layout.column)
        is_ambiguous = not all(isinstance(refusal, NoUrlColumn) for refusal in refusals)
        if (doubtful or is_ambiguous) and name_kind(url_key) < Name.PLAIN:
            continue
        entries = _entries(records, fields_of, url_key, keys)
        found = Listing(
            name, f'{kind}, with the URLs in "{url_key}"', entries, keys, layout.remarks
        )
        if not layout.is_doubtful:
            return found
        doubtful = found
    if doubtful:
        return doubtful
    raise next((error for error in refusals if not isinstance(error, NoUrlColumn)), refusals[-1])


def _rows(records: Iterable[Record]) -> Iterator[list[str]]:
    """Yields the rows, and an empty one for each blank line, so that rows keep their numbers."""
    last = 0
    for number, value in records:
        yield from ([""] for _ in range(last + 1, number))
        yield list(map(as_text, _fields(value).values())) or [""]
        last = number


def _entries(
    records: Iterable[Record], fields_of: _Fields, url_key: str | None, columns: list[str]
) -> Iterator[Entry]:
    for number, value in records:
        if isinstance(value, Unreadable) and not url_kind(value):
            yield Entry(number, str(value), fault=_NOT_JSON)
        elif not isinstance(value, dict):
            yield Entry(number, trim(as_text(value)))
        else:
            fields = fields_of(value)
            urls = [""] if url_key is None else _urls_in(fields.pop(url_key, ""))
            cells = [as_text(fields.pop(key, "")) for key in columns]
            for key in islice(fields, MAX_COLUMNS - len(columns)):
                columns.append(key)
                cells.append(as_text(fields[key]))
            yield from (Entry(number, url, cells) for url in urls)
