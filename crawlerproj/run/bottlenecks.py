"""Tells a person which limit is holding the crawl back."""

import os
import re
import shlex
import sys
import time
from collections.abc import Collection
from pathlib import Path

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawlerproj.config.limits import socket_budget
from crawlerproj.frontier.frontier import Frontier
from crawlerproj.model.masking import mask_password
from crawlerproj.outputs.console import Console
from crawlerproj.outputs.logs import hide

_INTERVAL = 0.5
_SAMPLES = 3
_CPU_BOUND = 0.8  # then it is the processor that holds the crawl back
_LONG_LIST = 1000  # URLs that wait
_AT_ONCE_FOR_MANY_HOSTS = 1000
_DESCRIPTORS_FOR_MANY_HOSTS = 4500
_MOST_PROCESSES = 8
_SECRET_SETTING = re.compile(r"\w*(?:PASS|HEADERS|SLOTS|SECRET|TOKEN|KEY)\w*=")


class BottleneckWatch:
    """Names each limit once, when several samples in a row agree on it.

    `faster_command` is offered if the default CONCURRENT_REQUESTS holds back a long list of hosts.
    """

    def __init__(self, console: Console, faster_command: str | None = None) -> None:
        self._console, self._faster_command = console, faster_command
        self._told: set[str | None] = {None}
        self._suspect: str | None = None
        self._samples = 0
        self._sampled_at, self._cpu = time.monotonic() - _INTERVAL, time.process_time()

    def sample(self, frontier: Frontier, clock_offset: float = 0) -> None:
        """`clock_offset` is how far the frontier's clock is ahead of this machine's."""
        now = time.monotonic()
        if now - self._sampled_at < _INTERVAL:
            return
        load = (time.process_time() - self._cpu) / (now - self._sampled_at)
        self._sampled_at, self._cpu = now, time.process_time()
        suspect = frontier.bottleneck(now + clock_offset) if load < _CPU_BOUND else None
        is_crowded = suspect == "CONCURRENT_REQUESTS" or (load >= _CPU_BOUND and frontier.is_full)
        has_many_hosts = frontier.hosts_with_work >= 2 * frontier.limits.concurrency
        advice = ""
        if self._faster_command and is_crowded and has_many_hosts and frontier.waiting > _LONG_LIST:
            suspect = "CONCURRENT_REQUESTS"
            advice = f" With so many hosts, this command would not be: {self._faster_command}"
        self._samples = self._samples + 1 if suspect == self._suspect else 1
        self._suspect = suspect
        if self._samples >= _SAMPLES and suspect not in self._told:
            self._told.add(suspect)
            self._console.notice(f"The crawl is being held back by {suspect}.{advice}")


def command_for_many_hosts(settings: BaseSettings, secrets: Collection[str]) -> str | None:
    """Returns this run's command, with the settings that suit a long list of hosts.

    Returns None if the user has chosen CONCURRENT_REQUESTS, or the run has no command line.
    """
    program, *words = sys.argv or [""]
    is_chosen = (settings.getpriority("CONCURRENT_REQUESTS") or 0) > SETTINGS_PRIORITIES["project"]
    name = Path(program.removesuffix("__main__.py")).name
    if is_chosen or name not in ("scrapy", "crawlerproj"):
        return None
    if words[:1] != ["crawl"]:  # Scrapy takes the name of the command out of sys.argv.
        words.insert(0, "crawl")
    words += ["-s", f"CONCURRENT_REQUESTS={_AT_ONCE_FOR_MANY_HOSTS}"]
    if (cores := os.cpu_count() or 1) > 1:
        words += ["-s", f"PROCESSES={'auto' if cores <= _MOST_PROCESSES else _MOST_PROCESSES}"]
    command = shlex.join([name, *(_masked(word, secrets) for word in words)])
    if socket_budget() < _DESCRIPTORS_FOR_MANY_HOSTS:
        return f"{command}  # once the hard limit on open files (ulimit -Hn) is 8192 or more"
    return command


def _masked(word: str, secrets: Collection[str]) -> str:
    if setting := _SECRET_SETTING.search(word):
        return word[: setting.end()] + "***"
    return mask_password(hide(word, secrets))
