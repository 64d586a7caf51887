"""Logging: keeps secrets out of it, survives a full disk, and skips records nobody reads."""

import logging
import os
import re
import sys
import traceback
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.logformatter import LogFormatter
from scrapy.settings import BaseSettings
from scrapy.utils.log import get_scrapy_root_handler

from crawlerproj.model.exits import RunError, UsageError
from crawlerproj.model.url_secrets import pattern_for

_SHORTEST_SECRET = 4  # Hiding a "1" would hide every 1 in the log.

_logger = logging.getLogger("crawlerproj")
_failures: list[RunError] = []


def log_level(settings: BaseSettings) -> int:
    if not settings.getbool("LOG_ENABLED") and not settings["LOG_FILE"]:
        return logging.CRITICAL
    level = settings["LOG_LEVEL"]
    return logging.getLevelNamesMapping().get(level, 0) if isinstance(level, str) else int(level)


def prepare_log_file(name: str) -> None:
    path = Path(name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
    except OSError as error:
        raise UsageError(f"LOG_FILE {path} cannot be written: {error.strerror}.") from None


def log_at_any_level(level: int, message: str) -> None:
    """Logs a message that Scrapy's handler writes whatever LOG_LEVEL is."""
    _logger.log(level, message)
    handler = get_scrapy_root_handler()
    if handler and handler.level > level:
        handler.handle(_logger.makeRecord(_logger.name, level, "", 0, message, (), None))


def survive_a_full_log() -> None:
    """Makes logging drop a log that cannot be written, and print no traceback for each record.

    Scrapy replaces its handler several times, so this patches the class.
    """
    print_traceback = logging.StreamHandler.handleError

    def give_up(handler: "logging.StreamHandler[Any]", record: logging.LogRecord) -> None:
        error = sys.exception()
        if not isinstance(error, OSError) or isinstance(error, BlockingIOError):
            print_traceback(handler, record)
            return
        if isinstance(handler, logging.FileHandler):
            reason = f"The log {handler.baseFilename} could not be written: {error.strerror}."
            _failures.append(RunError(reason))
        # What is left in the stream's buffer would fail again when it is closed.
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), handler.stream.fileno())

    logging.StreamHandler.handleError = give_up  # type: ignore[assignment, method-assign]


def log_failure() -> RunError | None:
    """Returns the error of a log file that could not be written, if there was one."""
    return _failures[0] if _failures else None


class QuietLogFormatter(LogFormatter):
    """Builds no record for each response and item unless the level shows them."""

    _is_verbose = True

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        formatter = cls()
        formatter._is_verbose = log_level(crawler.settings) <= logging.DEBUG
        return formatter

    def crawled(self, *args: Any, **kwargs: Any) -> Any:
        return super().crawled(*args, **kwargs) if self._is_verbose else None

    def scraped(self, *args: Any, **kwargs: Any) -> Any:
        return super().scraped(*args, **kwargs) if self._is_verbose else None


@cache
def _spellings(secret: str) -> re.Pattern[str]:
    """Returns a pattern for the secret, also as a URL would spell it."""
    return re.compile(pattern_for(secret))


def hide(text: str, secrets: Collection[str]) -> str:
    """Returns the text with each secret replaced by `***`."""
    for secret in sorted(secrets, key=len, reverse=True):  # One may contain another.
        if len(secret) >= _SHORTEST_SECRET:
            text = _spellings(secret).sub("***", text)
    return text


def _message_of(record: logging.LogRecord) -> str:
    """Returns the record's text, or a description of it if its arguments do not fit its format."""
    with suppress(Exception):
        return record.getMessage()
    template = record.msg if isinstance(record.msg, str) else type(record.msg).__name__
    return f"Bad log call at {record.pathname}:{record.lineno}: {template}"


def hide_in_logs(secrets: Collection[str]) -> None:
    if not secrets:
        return
    make_record = logging.getLogRecordFactory()

    def make_clean_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        record.msg, record.args = hide(_message_of(record), secrets), None
        if record.exc_info and record.exc_info[1]:
            lines = traceback.format_exception(record.exc_info[1])
            record.exc_text = hide("".join(lines).rstrip(), secrets)
        return record

    logging.setLogRecordFactory(make_clean_record)
