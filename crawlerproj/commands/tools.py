"""Adapts Scrapy's own commands to this project: short errors, local files, `--spider urls`."""

import argparse
import asyncio
from typing import TYPE_CHECKING

from scrapy.crawler import Crawler
from scrapy.settings import Settings, default_settings
from scrapy.utils.misc import load_object

from crawlerproj.addon import prepare_settings
from crawlerproj.commands.help import refuse
from crawlerproj.config.components import keep_our_addon
from crawlerproj.config.options import parse_setting
from crawlerproj.engine.scrapy_internals import on_new_crawler
from crawlerproj.model.exits import UsageError
from crawlerproj.outputs.logs import prepare_log_file
from crawlerproj.spiders.urls import UrlsSpider, check_subclass

if TYPE_CHECKING:
    from scrapy.commands import ScrapyCommand as _Base
else:
    _Base = object  # Scrapy would list a subclass of ScrapyCommand as a command.


class Tool(_Base):
    """A mixin for Scrapy's commands that reports a bad setting in one sentence, with exit 2."""

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.settings is not None
        try:
            opts.set = [plainly_spelt(pair) for pair in opts.set]
            super().process_options(args, opts)
            check_logging(self.settings)
        except UsageError as error:
            refuse(str(error))
        set_event_loop(self.settings)

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.crawler_process
        on_new_crawler(self.crawler_process, _prepare_crawler)
        super().run(args, opts)  # type: ignore[safe-super]


class UrlTool(Tool):
    """A mixin for the commands that take one URL. The user typed it, so it may be a local file."""

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.settings is not None
        for scheme in ("file", "data"):
            handler = default_settings.DOWNLOAD_HANDLERS_BASE[scheme]
            self.settings["DOWNLOAD_HANDLERS_BASE"].set(scheme, handler, "default")
        if opts.spider == UrlsSpider.name:
            opts.spider = None
        super().run(args, opts)


def plainly_spelt(pair: str) -> str:
    """Returns a NAME=VALUE pair with a switch such as `yes` or `off` spelt as True or False.

    Scrapy reads some settings before any of our components can convert them.
    """
    name, equals, text = pair.partition("=")
    value = parse_setting(name, text) if equals else None
    return f"{name}={value}" if isinstance(value, bool) else pair


def check_logging(settings: Settings) -> None:
    """Checks LOG_LEVEL and LOG_FILE, which Scrapy uses before our components exist."""
    level = parse_setting("LOG_LEVEL", settings["LOG_LEVEL"])
    settings.set("LOG_LEVEL", level, settings.getpriority("LOG_LEVEL") or 0)
    if path := settings["LOG_FILE"]:
        prepare_log_file(path)


def set_event_loop(settings: Settings) -> None:
    """Installs the chosen event loop, since Scrapy's default one may print a traceback."""
    if settings["ASYNCIO_EVENT_LOOP"]:
        asyncio.set_event_loop(load_object(settings["ASYNCIO_EVENT_LOOP"])())


def _prepare_crawler(crawler: Crawler) -> None:
    """Refuses bad use now, because once the crawl has begun Scrapy shows a traceback."""
    keep_our_addon(crawler.settings)
    try:
        if issubclass(crawler.spidercls, UrlsSpider):
            check_subclass(crawler.spidercls)
        prepare_settings(crawler.settings.copy(), is_list=False)
    except UsageError as error:
        refuse(str(error))
