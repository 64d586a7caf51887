"""`scrapy export JOBDIR -O file` writes the rows that a job holds, and sends no request."""

import argparse
import asyncio
import signal
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from scrapy import Spider, exceptions
from scrapy.commands import BaseRunSpiderCommand
from scrapy.crawler import Crawler
from scrapy.settings import Settings

from crawlerproj.columns import BODY_FIELDS, field_named
from crawlerproj.commands.help import extend_help, program, refuse
from crawlerproj.commands.tools import check_logging, plainly_spelt
from crawlerproj.config.arguments import ARGUMENTS, parse_argument
from crawlerproj.config.components import check_typed, use_our_exporters
from crawlerproj.config.extract import Extractor
from crawlerproj.config.extras import require_extra
from crawlerproj.config.feeds import feeds_in, set_typed_feeds
from crawlerproj.config.jobfile import load_job
from crawlerproj.config.options import OPTIONS, SCRAPY_NAMES, typed_names, validate_settings
from crawlerproj.engine.gc_tuning import tune_gc
from crawlerproj.items import Row
from crawlerproj.ledger.definitions import current_definitions, definitions_for, number_of
from crawlerproj.ledger.lock import is_running
from crawlerproj.ledger.results import Stage
from crawlerproj.ledger.rows import feed_rows, selected
from crawlerproj.ledger.store import Ledger, State
from crawlerproj.model.exits import SIGNAL_BASE, UsageError
from crawlerproj.outputs.console import Console
from crawlerproj.outputs.logs import hide_in_logs, survive_a_full_log
from crawlerproj.outputs.summary import Summary
from crawlerproj.run.ending import explain, record_ending
from crawlerproj.run.publishing import Publisher
from crawlerproj.saving.rereading import Rereader, UnusableBody, only_gains_a_type

_ARGUMENTS = {
    "fields": f"More columns: verdict, replacement, and from saved bodies {', '.join(BODY_FIELDS)}",
    "extract": "More columns, read from the saved bodies",
    "job": "A job file, for its fields, [extract], save and rows",
    "save": "The folder of the saved bodies, if it has moved",
    "rows": "Which rows to write: all, ok, failed, changed or last_ok",
}
_OUTPUTS = ("feeds", "FEEDS", "FEED_URI", "REPORT_FILE", "LINKS_FILE")
_FOR_PARSING = ("PARSE_TIMEOUT", "DOWNLOAD_MAXSIZE")
# The settings of logs, of feeds and of the storages that feeds go to.
_PREFIXES = ("LOG_", "FEED", "AWS_", "GCS_", "FTP_")


class Command(BaseRunSpiderCommand):
    requires_project = True
    requires_crawler_process = False

    def syntax(self) -> str:
        return "JOBDIR [-O FILE] [-a NAME=VALUE] [-s REPORT_FILE=FILE] [-s LINKS_FILE=FILE]"

    def short_desc(self) -> str:
        return "Write the rows that a JOBDIR holds, without any request"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        lines = [f"  {name:<9}{meaning}\n" for name, meaning in _ARGUMENTS.items()]
        extend_help(parser, lambda: "".join(["\nArguments (-a NAME=VALUE)\n", *lines]))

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
        console = Console(crawler.settings)
        try:
            arguments = _configure(crawler.settings, opts.spargs, console)
            summary = asyncio.run(_export(crawler, Path(args[0]), arguments))
        except KeyboardInterrupt:
            summary = Summary(SIGNAL_BASE + signal.SIGINT, "Stopped by SIGINT.")
        except Exception as error:
            summary = Summary(*explain(error))
        record_ending(Settings(), console, summary)  # An export is no run, and has no metrics.
        console.conclude(summary)
        self.exitcode = summary.code


def _configure(settings: Settings, typed: dict[str, str], console: Console) -> dict[str, Any]:
    """Returns the parsed arguments. Raises UsageError for what an export cannot act on."""
    check_typed(settings)
    for name in typed_names(settings):
        if (name in OPTIONS or name in SCRAPY_NAMES) and not _is_export_setting(name):
            raise UsageError(f"{name} is a setting of a crawl, and has no effect on export.")
    for name in typed.keys() & ARGUMENTS.keys() - _ARGUMENTS.keys():
        raise UsageError(f"export cannot act on {name}. It takes {', '.join(_ARGUMENTS)}.")
    arguments = {name: parse_argument(name, value) for name, value in typed.items()}
    if arguments.get("job"):
        arguments = _read_job(arguments["job"], settings, console) | arguments
    validate_settings(settings)
    use_our_exporters(settings)
    return arguments


def _is_export_setting(name: str) -> bool:
    return name in (*_OUTPUTS, *_FOR_PARSING) or name.startswith(_PREFIXES)


def _read_job(name: str, settings: Settings, console: Console) -> dict[str, Any]:
    """Returns the job's arguments. Its outputs are written only if the command names none."""
    has_outputs = feeds_in(settings) or settings["REPORT_FILE"] or settings["LINKS_FILE"]

    def takes(key: str) -> bool:
        if key in _OUTPUTS:
            return not has_outputs
        return key in _ARGUMENTS or (_is_export_setting(key) and not key.startswith("LOG_"))

    job = load_job(name, settings, takes)
    hide_in_logs(job.secrets)
    if job.unread:
        console.notice(f"export does not use these parts of {name}: {', '.join(job.unread)}.")
    return job.arguments


async def _export(crawler: Crawler, folder: Path, arguments: dict[str, Any]) -> Summary:
    is_going = is_running(folder)
    with ExitStack() as resources:
        ledger = resources.enter_context(closing(Ledger.for_reading(folder)))
        publisher = Publisher(crawler, Spider.from_crawler(crawler, name="urls"))
        state, stored_definitions = ledger.state, ledger.state.current_definitions
        state.appended, state.save_folder = {}, arguments.get("save") or state.save_folder
        state.rules["rows"] = arguments.get("rows", "all")
        if is_going and state.stopped_by == "cancelled":
            state.stopped_by = "running"
        _add_columns(state, arguments.get("fields", ()), arguments.get("extract", {}))
        if state.current_definitions != stored_definitions:
            with closing(ledger):  # An open reader would keep a running job's log from shrinking.
                ledger = resources.enter_context(closing(ledger.copy()))
            ledger.state = state
            await _read_saved_bodies(ledger, crawler.settings)
        summary = await _publish(publisher, ledger, state.label or str(folder))
    if publisher.errors:
        summary.code, summary.reason = explain(publisher.errors[0])
    return summary


def _add_columns(state: State, fields: tuple[str, ...], extract: dict[str, Extractor]) -> None:
    """Adds the columns to the run's own, where a crawl would put them. Raises UsageError."""
    had = current_definitions(state)
    extracted = [name for name, extractor in had.items() if extractor]
    others = [name for name in state.columns if name not in extracted]
    for name in extract.keys() & {*fields, *others} | {*fields} & {*extracted}:
        raise UsageError(f"{name} is both a field and a column of [extract]; rename the latter.")
    new_fields = [name for name in fields if name not in state.columns]
    derived = [name for name in new_fields if field_named(name).derive]
    for name in new_fields:
        if name not in (*derived, *BODY_FIELDS):
            raise UsageError(f"The run did not store {name}, and only a new crawl can give it.")
    wanted = had | definitions_for(new_fields, extract)
    for name in wanted:
        needs_body = had.get(name, ()) != wanted[name] and not only_gains_a_type(had, wanted, name)
        if needs_body and "path" not in others:
            raise UsageError(f"The run did not store {name}, and saved no bodies to read it from.")
    if "text" in new_fields:
        require_extra("text", "fields=text")
    # `save` adds its own columns there.
    end = others.index("path") if "path" in others else len(others)
    extracted = [name for name in extracted if name not in extract] + list(extract)
    state.columns = [*others[:end], *new_fields, *extracted, *others[end:]]
    state.pipeline_columns = [name for name in state.pipeline_columns if name not in state.columns]
    state.rules["derived_columns"] = [*state.rules.get("derived_columns", ()), *derived]
    state.current_definitions = number_of(state, wanted)


async def _read_saved_bodies(ledger: Ledger, settings: Settings) -> None:
    def refuse_to_go_on(item: Row, error: UnusableBody) -> None:
        raise UsageError(
            f"The new columns of {item.get('final_url')} cannot be read: {error}. Name the"
            " bodies' folder with -a save=DIR, or run the crawl, which fetches what is missing."
        )

    rereader = Rereader(ledger, settings, refuse_to_go_on)
    has_line = "fetch IN (SELECT fetch FROM lines)"
    if ledger.state.rules["rows"] == "last_ok":
        ledger.find_unreached()
        has_row = f"({has_line} OR fetch IN unreached)"
        await rereader.update("results", f"state != {Stage.DROPPED:d} AND {has_row}")
        await rereader.update("last_ok", has_row)
    else:
        is_of_this_run = f"state = {Stage.SETTLED:d} AND session >= {ledger.state.run_start:d}"
        await rereader.update("results", f"{is_of_this_run} AND {has_line}")


async def _publish(publisher: Publisher, ledger: Ledger, label: str) -> Summary:
    tune_gc()
    summary = Summary(tally=await publisher.publish(ledger, lambda: None))
    summary.findings = publisher.findings
    if stream := publisher.stream:
        rows = feed_rows(ledger)
        stream.declare_types(rows.types)
        stream.begin(rows.columns)
        for batch in rows.in_batches():
            stream.write(selected(batch, rows.rules.rows))
            await publisher.output.send()
        stream.end()
        await publisher.output.send()
    if publisher.report:
        with publisher.writing("REPORT_FILE") as path:
            publisher.report.write(path, summary, label)
            summary.report_path = str(path.absolute())
    return summary
