"""Adds our arguments, settings and exit codes to Scrapy's `--help`, and reports bad use."""

import argparse
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from scrapy.commands import ScrapyCommand
from scrapy.settings import BaseSettings

from crawlerproj.config.arguments import ARGUMENTS
from crawlerproj.config.components import REFRESH_MAX_DELAY
from crawlerproj.config.options import OPTIONS, SCRAPYS
from crawlerproj.model.exits import Exit
from crawlerproj.outputs.escaping import escape_controls

_COMMANDS = {
    "crawl urls": "Fetches a list: crawl urls -a file=urls.txt -O results.csv",
    "export": "Writes the rows that a JOBDIR holds, without any request",
    "parse": "Shows the row of one URL: parse URL -a job=shop.toml",
    "shell, fetch, view": "Scrapy's tools for looking at one URL",
    "runspider": "Runs a spider of your own under the limits",
}
_EXIT_CODES = {
    "0": "Every line has its answer, and failures are within FAIL_ON",
    "1": "The run itself broke: a full disk, a feed that could not be stored, a bug",
    "2": "Bad use: a wrong argument, value, list or output",
    "3": "Failures reached FAIL_ON or CLOSESPIDER_ERRORCOUNT, or most rows went unchecked",
    "4": "Stopped by the deadline, a count limit or a long outage, with rows unfinished",
    "75": "Another run holds JOBDIR",
    "128+n": "Stopped by signal n; the output is complete",
}


def refuse(message: str) -> NoReturn:
    print(f"crawlerproj: {escape_controls(message)}", file=sys.stderr)
    sys.exit(Exit.BAD_USE)


def default_of(name: str, settings: BaseSettings) -> str:
    value: Any = settings[name] if OPTIONS[name].default is SCRAPYS else OPTIONS[name].default
    if name == "LOG_LEVEL":
        return "WARNING"
    if name == "METAREFRESH_MAXDELAY":
        return str(REFRESH_MAX_DELAY)
    if name == "DEFAULT_REQUEST_HEADERS":
        return "Scrapy's"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    return (",".join(map(str, value)) if isinstance(value, list) else value) or "none"


def program() -> str:
    """Returns the name of the command that the user typed."""
    return "crawlerproj" if Path(sys.argv[0]).name == "crawlerproj" else "scrapy"


def name_the_program_in_usage() -> None:
    """Makes each usage line begin with the typed command, where Scrapy has its own name."""
    add_options = ScrapyCommand.add_options

    def add_options_and_name(command: ScrapyCommand, parser: argparse.ArgumentParser) -> None:
        add_options(command, parser)
        parser.usage = program() + (parser.usage or "").removeprefix("scrapy")

    ScrapyCommand.add_options = add_options_and_name  # type: ignore[assignment, method-assign]


def extend_help(parser: argparse.ArgumentParser, more: Callable[[], str] = str) -> None:
    """Corrects the default log level in Scrapy's help, and adds `more()` to it."""
    format_help = parser.format_help
    parser.format_help = lambda: (  # type: ignore[method-assign]
        format_help().replace("(default: DEBUG)", "(default: WARNING)") + more()
    )


def describe(settings: BaseSettings | None) -> str:
    assert settings is not None
    sections = {
        f"Commands ({program()} COMMAND --help)": _COMMANDS,
        "Arguments of the urls spider (-a NAME=VALUE)": {
            name: meaning for name, (_, meaning) in ARGUMENTS.items()
        },
        "Settings (-s NAME=VALUE; durations also take 90s, 15m, 2h)": {
            name: f"{option.meaning} [{default_of(name, settings)}]"
            for name, option in OPTIONS.items()
        },
        "Exit codes": _EXIT_CODES,
    }
    lines = []
    for title, entries in sections.items():
        width = max(map(len, entries)) + 4
        lines += ["", title, "-" * len(title)]
        for name, text in entries.items():
            first = f"  {name}".ljust(width)
            lines += textwrap.wrap(text, 100, initial_indent=first, subsequent_indent=" " * width)
    return "\n".join(lines) + "\n"
