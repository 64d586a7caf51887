"""Scrapy's `runspider`, with the exit codes of our `crawl`."""

import argparse

from scrapy.commands import runspider
from scrapy.crawler import Crawler

from crawlerproj.commands.crawl import summarise
from crawlerproj.commands.tools import Tool
from crawlerproj.engine.scrapy_internals import on_new_crawler
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.outputs.console import Console


class Command(Tool, runspider.Command):
    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.crawler_process
        crawlers: list[Crawler] = []
        on_new_crawler(self.crawler_process, crawlers.append)
        super().run(args, opts)
        [crawler] = crawlers
        if self.exitcode:
            return
        if crawler.get_extension(Shutdown) is not None:  # The user may have turned our add-on off.
            summary = summarise(crawler)
            Console(crawler.settings).conclude(summary)
            self.exitcode = summary.code
