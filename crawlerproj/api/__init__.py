"""`crawl` and `acrawl`: the `urls` spider as an iterator of rows."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Mapping
from os import PathLike
from typing import Any

from crawlerproj.api.process import ChildCrawl, Item, Row
from crawlerproj.model.exits import UsageError

Urls = Iterable[Item] | PathLike[str]


def crawl(
    urls: Urls | None = None, *, settings: Mapping[str, Any] | None = None, **arguments: Any
) -> Generator[Row, None, None]:
    """Fetches `urls`, and yields one row for each as it finishes. Leaving the loop stops the crawl.

    `urls` holds strings or mappings, or is the Path of a list. An iterable is read on another
    thread. `settings` and the other keywords are those of `-s` and `-a`. `extract` is a mapping
    like the `[extract]` table of a job file.

    Bad use raises UsageError. A run that breaks or stops early raises CrawlError after its last
    row, and an error of the iterable comes there too. Failed rows raise nothing.
    """
    if isinstance(urls, AsyncIterable) and not isinstance(urls, Iterable):
        raise UsageError("urls is an asynchronous iterable, which needs acrawl.")
    return _rows(ChildCrawl(urls, settings, arguments))


def acrawl(
    urls: Urls | AsyncIterable[Item] | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> AsyncGenerator[Row, None]:
    """Does what `crawl` does, for `async for`. `urls` may also be an asynchronous iterable."""
    child = ChildCrawl(urls, settings, arguments)
    rows = _rows_async(child)
    # After a `break`, asyncio would close the generator only later, so this stops the child now.
    weakref.finalize(rows, child.stop)
    return rows


def _rows(child: ChildCrawl) -> Generator[Row, None, None]:
    try:
        child.start()
        while (rows := child.receive()) is not None:
            yield from rows
        child.raise_any_error()
    finally:
        child.stop()
        child.wait()


async def _rows_async(child: ChildCrawl) -> AsyncGenerator[Row, None]:
    try:
        child.start()
        while (rows := await child.receive_async()) is not None:
            for row in rows:
                yield row
        await asyncio.to_thread(child.raise_any_error)
    finally:
        child.stop()
        await asyncio.to_thread(child.wait)
