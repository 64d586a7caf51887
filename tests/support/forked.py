"""Runs a command line in a fork of a process that has imported everything, which saves a second.

For tests of what a command does. Signals, streams and imports need `launch`.
"""

import multiprocessing
import os
import sys
from multiprocessing import resource_tracker
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

from tests.support.names import replace_dns
from tests.support.web import PATIENCE

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "crawlerproj.commands.export",
        "crawlerproj.commands.tools",
        "crawlerproj.pipelines",
        "scrapy.cmdline",
        "pytest",
    ]
)


class Finished(NamedTuple):
    code: int
    stdout: str
    stderr: str


def run_forked(words, folder, **variables):
    """`words` begin with `scrapy` or `crawlerproj`. `variables` are added to the environment."""
    with TemporaryDirectory() as logs:
        streams = [Path(logs, name) for name in ("stdout", "stderr")]
        arguments = list(map(str, words)), folder, os.environ | variables, streams
        process = _context.Process(target=_execute, args=arguments)
        process.start()
        process.join(PATIENCE)
        process.kill()
        return Finished(process.exitcode, *(path.read_text() for path in streams))


def _execute(words, folder, environment, streams):
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv = words
    replace_dns(pytest.MonkeyPatch())
    resource_tracker._resource_tracker._fd = None  # that one is pytest's, and PROCESSES stops it
    if Path(words[0]).name == "crawlerproj":
        from crawlerproj.__main__ import main
    else:
        from scrapy.cmdline import execute as main
    main()
