"""Scrapy's `parse`. With the `urls` spider it shows one URL's row, as a job would make it."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from scrapy import Request
from scrapy.commands import parse
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import Settings
from scrapy.utils.spider import spidercls_for_request
from w3lib.url import is_url

from crawlerproj.commands.crawl import NEEDS_ASYNCIO, crawl_to_the_end
from crawlerproj.commands.help import refuse
from crawlerproj.commands.tools import UrlTool
from crawlerproj.outputs.console import Console
from crawlerproj.spiders.urls import UrlsSpider

# A look at one page must leave a job's state and files alone, and fetch nothing else.
_SETTINGS = {
    **dict.fromkeys(("JOBDIR", "REPORT_FILE", "LINKS_FILE", "METRICS_FILE", "CLUSTER")),
    "PROCESSES": 1,
    "FAIL_ON": "never",
    "FAIL_AFTER": 1,
    "REFETCH_AFTER": 0,
}
_ARGUMENTS = {
    "follow": "none",
    "external": "skip",
    "assets": "0",
    "shard": "0/1",
    "save": "",
    "rows": "all",
    "template": "",
}


class Command(UrlTool, parse.Command):
    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        if len(args) == 1 and is_url(args[0]) and self._is_for_urls(args[0], opts):
            self._show_row(args[0], opts)
        else:
            super().run(args, opts)

    def _is_for_urls(self, url: str, opts: argparse.Namespace) -> bool:
        if opts.spider:
            return bool(opts.spider == UrlsSpider.name)
        assert self.crawler_process
        return not spidercls_for_request(self.crawler_process.spider_loader, Request(url))

    def _show_row(self, url: str, opts: argparse.Namespace) -> None:
        if opts.callback not in (None, "parse") or opts.meta or opts.cbkwargs or opts.rules:
            refuse("The urls spider takes no --callback, --meta, --cbkwargs or --rules.")
        if opts.depth != 1:
            refuse("The urls spider takes no --depth; use crawl with -a follow=site.")
        process = self.crawler_process
        if not isinstance(process, AsyncCrawlerProcess):
            refuse(NEEDS_ASYNCIO)
        assert self.settings is not None
        with TemporaryDirectory() as folder:
            rows = Path(folder, "rows.jsonl")
            _isolate(self.settings, rows, keeps_pipelines=opts.pipelines)
            crawler = process.create_crawler(UrlsSpider)
            summary = crawl_to_the_end(process, crawler, _ARGUMENTS | opts.spargs | {"url": url})
            self.exitcode = summary.code
            if summary.code:
                Console(crawler.settings).conclude(summary)
            if rows.exists():
                self.add_items(1, list(map(json.loads, rows.read_bytes().splitlines())))
                self.print_results(opts)


def _isolate(settings: Settings, rows: Path, keeps_pipelines: bool) -> None:
    """Changes the settings so that the row goes to the file `rows`, and no job is touched."""
    feeds = settings.getdict("FEEDS") | {str(rows): {"format": "jsonlines", "overwrite": True}}
    settings.setdict(_SETTINGS | {"FEEDS": feeds}, "cmdline")
    if not keeps_pipelines:
        settings.set("ITEM_PIPELINES", {}, "cmdline")
