"""`scrapy crawl`, with our own handling of signals and our exit codes."""

import argparse
import asyncio
import os
import signal
import sys
from collections import Counter
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from scrapy import exceptions
from scrapy.commands import crawl
from scrapy.crawler import AsyncCrawlerProcess, Crawler
from scrapy.settings import Settings
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.conf import arglist_to_dict

from crawlerproj.commands.help import describe, extend_help, program, refuse
from crawlerproj.commands.tools import check_logging, plainly_spelt, set_event_loop
from crawlerproj.config.components import keep_our_addon
from crawlerproj.config.feeds import set_typed_feeds
from crawlerproj.config.values import did_you_mean
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.extensions.closespider import CloseSpider
from crawlerproj.model.exits import SIGNAL_BASE, Exit, UsageError
from crawlerproj.model.masking import mask_password
from crawlerproj.outputs.atomic import discard_drafts
from crawlerproj.outputs.console import Console, restore_cursor
from crawlerproj.outputs.logs import survive_a_full_log
from crawlerproj.outputs.summary import PRINTS_SUMMARY, Summary
from crawlerproj.run.configure import keep_list_intact, metrics_settings
from crawlerproj.run.ending import explain, publish_metrics, record_ending, stop_status
from crawlerproj.spiders.urls import UrlsSpider

NEEDS_ASYNCIO = "crawlerproj needs asyncio: leave TWISTED_REACTOR and FORCE_CRAWLER_PROCESS alone."

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_INSTEAD_OF_REPEATING = {
    "file": " For several lists, give a folder or a glob.",
    "url": " For several URLs, give a list with -a file=.",
    "exclude": " Join several patterns with |.",
    "fields": " Join several with commas.",
    "checks": " Join several with commas.",
}


class Command(crawl.Command):
    """Refuses bad use before Scrapy starts, runs the spider, and prints how the run ended."""

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        extend_help(parser, lambda: describe(self.settings))

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        _fill_closed_streams()
        settings = self.settings
        assert settings is not None
        if args == [UrlsSpider.name]:
            settings.set("LOG_LEVEL", "WARNING", "command")
        survive_a_full_log()
        self._typed = arglist_to_dict([pair for pair in opts.set + opts.spargs if "=" in pair])
        self._repeats = repeat_notices(opts.spargs)
        added, replaced = opts.output, opts.overwrite_output
        opts.output = opts.overwrite_output = None
        try:
            opts.set = [plainly_spelt(pair) for pair in opts.set]
            super().process_options(args, opts)
            set_typed_feeds(settings, added, replaced)
            _check_spider(args, settings)
            if args == [UrlsSpider.name]:
                keep_list_intact(settings, opts.spargs.get("file"))
            check_logging(settings)
            set_event_loop(settings)
        except (exceptions.UsageError, UsageError, OSError, ValueError) as error:
            self._end_in_bad_use(str(error))

    def _end_in_bad_use(self, reason: str) -> NoReturn:
        assert self.settings is not None
        publish_metrics(metrics_settings(self.settings, self._typed), Summary(Exit.BAD_USE, reason))
        self.refuse(reason)

    def refuse(self, reason: str) -> NoReturn:
        refuse(reason)

    def conclude(self, console: Console, summary: Summary) -> None:
        console.conclude(summary)

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        process = self.crawler_process
        if not isinstance(process, AsyncCrawlerProcess):
            self._end_in_bad_use(NEEDS_ASYNCIO)
        crawler = process.create_crawler(args[0])
        keep_our_addon(crawler.settings)
        crawler.settings.set(PRINTS_SUMMARY, True, "command")
        for notice in self._repeats:
            Console(crawler.settings).notice(notice)
        summary = crawl_to_the_end(process, crawler, opts.spargs)
        console = getattr(crawler.spider, "console", None)
        if not isinstance(console, Console):
            console = Console(crawler.settings)
        if summary is not getattr(crawler.spider, "summary", None):  # A spider records its own.
            is_ours = issubclass(crawler.spidercls, UrlsSpider)
            settings = metrics_settings(crawler.settings, self._typed) if is_ours else Settings()
            record_ending(settings, console, summary)
        self.conclude(console, summary)
        summary.on_delivered()
        self.exitcode = summary.code


def crawl_to_the_end(
    process: AsyncCrawlerProcess, crawler: Crawler, arguments: dict[str, str]
) -> Summary:
    task = process.crawl(crawler, **arguments)
    _catch_signals(crawler, task.get_loop())
    process.start(install_signal_handlers=False)
    return summarise(crawler, task.exception())


def _fill_closed_streams() -> None:
    """Opens /dev/null for each closed standard stream, so that no other file gets its number."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        name = ("stdin", "stdout", "stderr")[number]
        setattr(sys, name, os.fdopen(number, "w" if number else "r"))
        os.set_inheritable(number, True)
    os.close(number)


def _check_spider(args: list[str], settings: Settings) -> None:
    """Raises UsageError for a wrong spider name, before Scrapy's start-up log hides the error."""
    if len(args) != 1:
        stray = mask_password("".join(args[1:2]))
        extra = f" {stray} is not understood; arguments go after -a." if stray else ""
        raise UsageError(f"Name one spider: {program()} crawl urls -a file=urls.txt.{extra}")
    if args[0] != UrlsSpider.name and args[0] not in (names := get_spider_loader(settings).list()):
        hint = did_you_mean(args[0], names)
        raise UsageError(f"There is no spider {mask_password(args[0])}.{hint}")


def _catch_signals(crawler: Crawler, loop: asyncio.AbstractEventLoop) -> None:
    caught: list[int] = []

    def stop(number: int) -> None:
        with suppress(RuntimeError):  # The crawl may not have begun.
            CloseSpider.of(crawler).cancel(number)

    def handle(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in caught:
            discard_drafts()
            restore_cursor()
            os._exit(SIGNAL_BASE + number)
        caught.append(number)
        with suppress(RuntimeError):  # The loop may have closed.
            loop.call_soon_threadsafe(stop, number)

    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handle)


def summarise(crawler: Crawler, error: BaseException | None = None) -> Summary:
    """Returns how a crawl that has ended went, with its exit code."""
    if isinstance(crawler.spider, UrlsSpider) and crawler.spider.summary:
        return crawler.spider.summary
    if error:
        return Summary(*explain(error))
    if isinstance(crawler.spider, UrlsSpider):
        return Summary(Exit.BROKEN, "The run ended without its rows.")
    shutdown = Shutdown.of(crawler)
    if shutdown.error:
        return Summary(*explain(shutdown.error))
    if any(key.startswith("feedexport/failed_count") for key in crawler.stats.get_stats()):
        return Summary(Exit.BROKEN, "A feed could not be stored.")
    if shutdown.reason == "start_error":
        return Summary(Exit.BROKEN, "The spider's start() raised an error.")
    is_cut_short = (shutdown.reason or "").startswith(("closespider_", "memusage", "shutdown"))
    return Summary(*stop_status(shutdown, is_complete=not is_cut_short) or ())


def repeat_notices(pairs: list[str]) -> list[str]:
    """Returns a notice for each -a that is given twice, since Scrapy silently keeps the last.

    No value is shown, because it may be a secret.
    """
    counts = Counter(pair.partition("=")[0] for pair in pairs)
    return [
        f"-a {name}= is given {count} times, and the last one wins."
        + _INSTEAD_OF_REPEATING.get(name, "")
        for name, count in counts.items()
        if count > 1
    ]
