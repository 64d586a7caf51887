"""How we hook into Scrapy, with every use of its private parts.

test_scrapy_internals.py pins what these rely on.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, Self, cast

from pydispatch import dispatcher
from scrapy import Request, signals
from scrapy.crawler import Crawler, CrawlerRunnerBase
from scrapy.extensions.corestats import CoreStats
from scrapy.http import Response
from scrapy.statscollectors import MemoryStatsCollector
from twisted.python.failure import Failure

_Step = Callable[..., Coroutine[Any, Any, None]]

_ANY_SENDER = id(dispatcher.Any)


class Service:
    """A Scrapy extension: built once for each crawl, and looked up by whoever needs it."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        service = crawler.get_extension(cls)
        if service is None:
            raise RuntimeError(f"{cls.__module__}.{cls.__name__} must stay in EXTENSIONS")
        return service


def wake_engine(crawler: Crawler) -> None:
    """Has the engine ask the scheduler now. By itself it would wait for up to five seconds."""
    slot = crawler.engine._slot
    if slot and slot.closing is None:
        slot.nextcall.schedule()


def is_engine_busy(crawler: Crawler) -> bool:
    slot = crawler.engine._slot
    return bool(slot and slot.inprogress)


def requests_in_engine(crawler: Crawler) -> set[Request]:
    """Returns the requests that have left the scheduler and are not yet through the pipelines."""
    slot = crawler.engine._slot
    return slot.inprogress if slot else set()


class EngineSlot:
    """Makes the engine count a request as its own, and so wait for it before it closes."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    def add(self, request: Request) -> None:
        assert self._crawler.engine._slot
        self._crawler.engine._slot.add_request(request)

    def remove(self, request: Request) -> None:
        assert self._crawler.engine._slot
        self._crawler.engine._slot.remove_request(request)
        wake_engine(self._crawler)


def only_pipeline(crawler: Crawler) -> Any:
    """Returns our own pipeline, or None if a user's component would see an item before it."""
    scraper = crawler.engine.scraper
    pipelines = list(getattr(scraper.itemproc, "middlewares", ()))
    parts = [scraper.itemproc, *pipelines]
    is_ours = all(type(part).__module__.startswith(("crawlerproj.", "scrapy.")) for part in parts)
    has_no_others = len(pipelines) == 1 and not scraper.spidermw.middlewares
    return pipelines[0] if is_ours and has_no_others else None


def has_receivers(crawler: Crawler, signal: object) -> bool:
    connections = dispatcher.connections
    if _ANY_SENDER in connections:  # Someone has used pydispatch directly.
        return True
    ours = connections.get(id(crawler), ())
    return signal in ours and bool(ours[signal])


class EngineView:
    """What the HTTP client may ask of the engine."""

    def __init__(
        self, crawler: Crawler, is_reader_full: Callable[[], bool] = lambda: False
    ) -> None:
        self._crawler, self._is_reader_full = crawler, is_reader_full
        self.has_receivers: Callable[[object], bool] = partial(has_receivers, crawler)

    def is_scraper_full(self) -> bool:
        slot = self._crawler.engine.scraper.slot
        return bool(slot and slot.needs_backout()) or self._is_reader_full()


def skip_unheard_signals(crawler: Crawler) -> None:
    """Sends signals only if they have receivers, which saves a tenth of a small page's time."""
    manager: Any = crawler.signals
    send, send_async, count = (
        manager.send_catch_log,
        manager.send_catch_log_async,
        crawler.stats.inc_value,
    )
    keys = {}
    if counter := crawler.get_extension(CoreStats):
        for name in ("item_scraped", "response_received"):
            manager.disconnect(getattr(counter, name), getattr(signals, name))
            keys[getattr(signals, name)] = f"{name}_count"

    def is_heard(signal: object) -> bool:
        if signal in keys:
            count(keys[signal])
        return has_receivers(crawler, signal)

    def send_if_heard(signal: object, **details: Any) -> Any:
        return send(signal, **details) if is_heard(signal) else []

    async def send_async_if_heard(signal: object, **details: Any) -> Any:
        return await send_async(signal, **details) if is_heard(signal) else []

    manager.send_catch_log, manager.send_catch_log_async = send_if_heard, send_async_if_heard


def after_crawl(crawler: Crawler, check: Callable[[], None]) -> None:
    """Calls `check` at the end. Unlike a signal's, its errors reach whoever awaits the crawl."""
    run_to_the_end = crawler.engine.start_async

    async def run_and_check(**options: Any) -> None:
        await run_to_the_end(**options)
        check()

    crawler.engine.start_async = run_and_check  # type: ignore[method-assign]


def before_close(crawler: Crawler, prepare: Callable[[str], Awaitable[None]]) -> None:
    """Runs `prepare` whoever closes the spider: no signal says that it is closing."""
    engine: Any = crawler.engine
    close = engine.close_spider_async
    closing: list[asyncio.Task[None]] = []

    async def prepare_and_close(reason: str) -> None:
        await prepare(reason)
        await close(reason=reason)

    async def close_once(*, reason: str = "cancelled") -> None:
        if not closing:
            closing.append(asyncio.create_task(prepare_and_close(reason)))
        await asyncio.shield(closing[0])

    engine.close_spider_async = close_once


def on_new_crawler(runner: CrawlerRunnerBase, prepare: Callable[[Crawler], None]) -> None:
    """Calls `prepare` with each crawler that one of Scrapy's commands makes."""
    create = runner._create_crawler

    def create_and_prepare(spidercls: Any) -> Crawler:
        crawler = create(spidercls)
        prepare(crawler)
        return crawler

    runner._create_crawler = create_and_prepare  # type: ignore[method-assign]


def keep_suffix_list_offline() -> None:
    """Keeps the cookie middleware from downloading the public suffix list."""
    cookies: Any = sys.modules.get("scrapy.downloadermiddlewares.cookies")
    if cookies:
        cookies._split_domain = cookies.TLDExtract(
            suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True
        )


class ScraperTasks:
    """Tracks the tasks that are in callbacks and pipelines, so that a stop can cancel them.

    An item goes to the pipelines only if `admits` returns True for it.
    """

    def __init__(self, crawler: Crawler, admits: Callable[[Any], bool]) -> None:
        self.running: set[asyncio.Task[Any]] = set()
        self.cut_short: list[Request] = []  # The responses to these were still being handled.
        self._crawler = crawler
        self._is_cancelling = False
        scraper = self._scraper = cast(Any, crawler.engine.scraper)
        scraper._scrape = self._tracked(scraper._scrape)
        process_item = self._tracked(scraper.start_itemproc_async)

        async def process_if_admitted(item: Any, **details: Any) -> None:
            if admits(item):
                await process_item(item, **details)

        scraper.start_itemproc_async = process_if_admitted
        scraper.handle_spider_output_async = self._handle_output

    def start_item(self, item: Any) -> None:
        """Sends an item that has no response through the pipelines."""
        self.start(self._scraper.start_itemproc_async(item, response=None))

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.running.add(task)
        task.add_done_callback(self._item_done)
        return task

    def cancel(self) -> None:
        self._is_cancelling = True
        for task in self.running:
            task.cancel()

    def _item_done(self, task: asyncio.Task[Any]) -> None:
        self.running.discard(task)
        wake_engine(self._crawler)

    def _tracked(self, step: _Step) -> _Step:
        async def run(*args: Any, **kwargs: Any) -> None:
            task = asyncio.current_task()
            if task is None or task in self.running:
                return await step(*args, **kwargs)
            self.running.add(task)
            try:
                await step(*args, **kwargs)
            except asyncio.CancelledError:
                if not self._is_cancelling:
                    raise
                task.uncancel()  # The scraper must still do its bookkeeping.
                if isinstance(args[0], Response):
                    self.cut_short.append(args[1])
            finally:
                self.running.discard(task)

        return run

    async def _handle_output(self, result: Any, request: Any, response: Any) -> None:
        """Replaces Scrapy's method, whose CONCURRENT_ITEMS tasks a stop could not cancel."""
        process, most = self._scraper._process_spidermw_output_async, self._scraper.concurrent_items
        if most == 1:
            await self._pass_on(result, process, request, response)
            return
        room = asyncio.Semaphore(most)

        async def start(output: Any, response: Any) -> None:
            if isinstance(output, Request):
                await process(output, response)
                return
            await room.acquire()
            items.create_task(process(output, response)).add_done_callback(lambda _: room.release())

        async with asyncio.TaskGroup() as items:
            await self._pass_on(result, start, request, response)

    async def _pass_on(self, result: Any, process: _Step, request: Any, response: Any) -> None:
        try:
            if hasattr(result, "__aiter__"):
                async for output in result:
                    await process(output, response)
            else:
                for output in result:
                    await process(output, response)
        except Exception:
            self._scraper.handle_spider_error(Failure(), request, response)


class QuickStats(MemoryStatsCollector):
    """Scrapy's collector without its slow check for a deprecated argument."""

    __getattribute__ = object.__getattribute__
