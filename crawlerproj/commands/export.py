"""`scrapy export JOBDIR -O file`: what a job's ledger holds, with no network."""

import argparse
import asyncio
from contextlib import closing
from itertools import islice
from pathlib import Path

from scrapy import Spider, exceptions
from scrapy.commands import BaseRunSpiderCommand
from scrapy.crawler import Crawler
from scrapy.settings import Settings

from crawlerproj.commands.help import extend_help, program, refuse
from crawlerproj.commands.tools import check_logging, plainly_spelt
from crawlerproj.config.components import check_typed, use_our_exporters
from crawlerproj.config.feeds import set_typed_feeds
from crawlerproj.config.options import validate_settings
from crawlerproj.ledger.rows import Rows
from crawlerproj.ledger.store import Ledger
from crawlerproj.model.exits import UsageError
from crawlerproj.outputs.console import Console
from crawlerproj.outputs.logs import survive_a_full_log
from crawlerproj.outputs.summary import Summary
from crawlerproj.run.ending import explain, record_ending
from crawlerproj.run.publishing import Publisher


class Command(BaseRunSpiderCommand):
    requires_project = True
    requires_crawler_process = False

    def syntax(self) -> str:
        return "JOBDIR [-O FILE] [-s REPORT_FILE=FILE] [-s LINKS_FILE=FILE]"

    def short_desc(self) -> str:
        return "Write the rows that a JOBDIR holds, without any request"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        extend_help(parser)

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.settings is not None
        self.settings.set("LOG_LEVEL", "WARNING", "command")
        survive_a_full_log()
        added, replaced = opts.output, opts.overwrite_output
        opts.output = opts.overwrite_output = None
        try:
            opts.set = [plainly_spelt(pair) for pair in opts.set]
            super().process_options(args, opts)
            set_typed_feeds(self.settings, added, replaced)
            check_logging(self.settings)
        except (exceptions.UsageError, UsageError, ValueError) as error:
            refuse(str(error))

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        if len(args) != 1:
            refuse(f"Name one JOBDIR: {program()} export JOBDIR -O results.csv")
        crawler = Crawler(Spider, self.settings)
        try:
            summary = asyncio.run(_export(crawler, Path(args[0])))
        except Exception as error:
            summary = Summary(*explain(error))
        console = Console(crawler.settings)
        record_ending(Settings(), console, summary)  # an export is no run, and has no metrics
        console.conclude(summary)
        self.exitcode = summary.code


async def _export(crawler: Crawler, folder: Path) -> Summary:
    check_typed(crawler.settings)
    validate_settings(crawler.settings)
    use_our_exporters(crawler.settings)
    with closing(Ledger.for_reading(folder)) as ledger:
        publisher = Publisher(crawler, Spider.from_crawler(crawler, name="urls"))
        ledger.state.appended = {}
        summary = Summary(tally=await publisher.publish(ledger, lambda: None))
        summary.findings = publisher.findings
        if stream := publisher.stream:
            rows = Rows(ledger)
            stream.begin(rows.columns)
            remaining = rows.all()
            while batch := list(islice(remaining, 1000)):
                for row in batch:
                    stream.write(row)
                await publisher.output.send()
            stream.end()
            await publisher.output.send()
        if publisher.report:
            with publisher.writing("REPORT_FILE") as path:
                publisher.report.write(path, summary, str(folder))
                summary.report_path = str(path.absolute())
    if publisher.errors:
        summary.code, summary.reason = explain(publisher.errors[0])
    return summary
