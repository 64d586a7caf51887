"""The process behind `crawl`: `scrapy crawl urls`, with its job and its rows on sockets."""

import argparse
import json
import os
import pickle
import select
import signal
import socket
import sys
from contextlib import suppress
from threading import Thread
from typing import Any, NoReturn

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import Settings

from crawlerproj.api.process import ChildExit
from crawlerproj.commands import crawl
from crawlerproj.model.caller import CALLER_SETTING, Caller
from crawlerproj.model.exits import UsageError
from crawlerproj.outputs.console import Console
from crawlerproj.outputs.summary import Summary
from crawlerproj.run.ending import explain

_POLL = 0.2


class _Command(crawl.Command):
    """The `crawl` command, changed to keep its summary and to raise a refusal, not print it."""

    summary: Summary

    def refuse(self, reason: str) -> NoReturn:
        raise UsageError(reason)

    def conclude(self, console: Console, summary: Summary) -> None:
        self.summary = summary
        if not console.is_quiet:
            console.conclude(summary)


def main(descriptor: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The caller may have ignored or blocked it.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    control = socket.socket(fileno=descriptor)
    try:
        with control.makefile("rb") as messages:
            parent, caller, job = pickle.load(messages)
    except (EOFError, OSError, pickle.UnpicklingError):  # The caller has gone already.
        return
    for inherited in (descriptor, caller.rows_descriptor, caller.list_descriptor):
        if inherited is not None:
            os.set_inheritable(inherited, False)
    Thread(target=_stop_with_caller, args=(control, parent), daemon=True).start()
    try:
        summary = _crawl(caller, *_unpack(job))
    except Exception as error:
        summary = Summary(*explain(error))
    result = ChildExit(summary.code, summary.reason, summary.is_complete)
    with suppress(OSError):
        control.sendall(json.dumps(result).encode() + b"\n")


def _stop_with_caller(control: socket.socket, parent: int) -> None:
    """Stops the crawl when the caller closes its socket or dies.

    The parent's id is watched too, because a fork of the caller may keep the socket open.
    """
    poller = select.poll()
    poller.register(control, select.POLLIN)
    while os.getppid() == parent and not poller.poll(_POLL * 1000):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def _unpack(job: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        settings, arguments = pickle.loads(job)
    except (AttributeError, ImportError) as error:
        raise UsageError(
            f"The crawler's process cannot import {error.name or 'a class'}: a component must be in"
            " a module, not in the calling script or notebook."
        ) from None
    return _paths_as_text(settings), _paths_as_text(arguments)


def _paths_as_text(values: dict[str, Any]) -> dict[str, Any]:
    return {name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in values.items()}


def _crawl(caller: Caller, given: dict[str, Any], arguments: dict[str, Any]) -> Summary:
    command, parser = _Command(), argparse.ArgumentParser()
    settings = command.settings = Settings()
    settings.setmodule("crawlerproj.settings", "project")
    settings.set("LOG_LEVEL", "ERROR", "spider")
    settings.setdict({**given, CALLER_SETTING: caller}, "cmdline")
    command.add_options(parser)
    options = parser.parse_args([])
    options.set = [f"{name}={value}" for name, value in given.items() if isinstance(value, str)]
    options.spargs = [f"{name}={value}" for name, value in arguments.items()]
    command.process_options(["urls"], options)
    options.spargs = arguments
    command.crawler_process = AsyncCrawlerProcess(settings)
    command.run(["urls"], options)
    return command.summary


if __name__ == "__main__":
    main(int(sys.argv[1]))
