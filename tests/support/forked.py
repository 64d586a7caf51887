"""Runs a command line in a fork of a process that has imported everything, which saves a second.

Tests of a command's streams, its imports or its start need a new interpreter instead.
"""

import multiprocessing
import os
import sys
from multiprocessing import forkserver, resource_tracker
from multiprocessing.context import ForkServerContext, ForkServerProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

from tests.support.names import replace_dns
from tests.support.web import PATIENCE

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "crawlerproj.cluster.scheduler",
        "crawlerproj.cluster.spider",
        "crawlerproj.commands.export",
        "crawlerproj.commands.tools",
        "crawlerproj.pipelines",
        "scrapy.cmdline",
        "twisted.web.client",
        "unittest",
        "uvloop",
        "pytest",
    ]
)


class Finished(NamedTuple):
    code: int
    stdout: str
    stderr: str


class Fork:
    """A running command in a session of its own, with the methods of `subprocess.Popen`.

    `words` begin with `scrapy` or `crawlerproj`. `streams` are the paths for stdout and stderr.
    """

    def __init__(self, words, folder, environment, streams):
        for path in streams:
            path.touch()
        arguments = list(map(str, words)), folder, dict(environment), streams
        self._process = _context.Process(target=_execute, args=arguments)
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def wait(self, seconds=None):
        self._process.join(seconds)
        if self._process.exitcode is None:
            raise TimeoutError(f"The command has not ended within {seconds} s.")
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()


class _ForkedWorker(ForkServerProcess):
    def start(self):
        self._environment = dict(os.environ)  # A fork would have the one of its server's start.
        super().start()

    def run(self):
        _take_on(self._environment)
        super().run()


class ForkedWorkers(ForkServerContext):
    """Starts the workers of PROCESSES as forks."""

    Process = _ForkedWorker

    def __init__(self):
        forkserver.ensure_running()  # A crawl would start it with the stop signals blocked.


def run_forked(words, folder, **variables):
    """Runs a command to its end. `variables` are added to the environment."""
    with TemporaryDirectory() as logs:
        streams = [Path(logs, name) for name in ("stdout", "stderr")]
        process = Fork(words, folder, os.environ | variables, streams)
        try:
            code = process.wait(PATIENCE)
        finally:
            process.kill()
        return Finished(code, *(path.read_text() for path in streams))


def _execute(words, folder, environment, streams):
    os.setsid()
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY), number)
    os.chdir(folder)
    _take_on(environment)
    sys.argv = words
    resource_tracker._resource_tracker._fd = None  # that one is pytest's, and PROCESSES stops it
    if Path(words[0]).name == "crawlerproj":
        from crawlerproj.__main__ import main
    else:
        from scrapy.cmdline import execute as main
    main()


def _take_on(environment):
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    replace_dns(pytest.MonkeyPatch())
