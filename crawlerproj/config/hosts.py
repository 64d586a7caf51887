"""DOWNLOAD_SLOTS: the limits and headers of single hosts."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from scrapy.settings import BaseSettings

from crawlerproj.config import values
from crawlerproj.model.exits import UsageError
from crawlerproj.model.urls import address_of

_HOST_AND_PORT = re.compile(r"(\[[0-9a-fA-F:.]+\]|[^\s/\\:@?#*\[\]]+)(?::([0-9]{1,5}))?")


def _connect_to(value: Any) -> str:
    """Returns the host and port as a URL spells them, so that they can be parsed again."""
    parts = _HOST_AND_PORT.fullmatch(str(value).strip()) if isinstance(value, str) else None
    if parts and 0 < int(parts[2] or 1) < 65536:
        with suppress(ValueError):
            host = address_of(f"http://{parts[1]}/").host
            return f"{host}:{int(parts[2])}" if parts[2] else host
    raise ValueError("a host with or without a port, such as staging.example.org:8443")


_KEYS: dict[str, values.Parser] = {
    "concurrency": values.whole(1),
    "rate": values.number,
    "delay": values.duration,
    "jitter": values.number,
    "randomize_delay": values.flag,
    "headers": values.headers,
    "accept_status": values.statuses,
    "connect_to": _connect_to,
}


class AcceptedStatuses:
    """The final statuses beside 2xx that are ok: ACCEPT_STATUS, and each host's own."""

    def __init__(self, settings: BaseSettings) -> None:
        self._everywhere = frozenset(settings["ACCEPT_STATUS"])
        self._by_host = {
            host: self._everywhere.union(own["accept_status"])
            for host, own in settings["DOWNLOAD_SLOTS"].items()
            if "accept_status" in own
        }

    def of(self, host: str) -> frozenset[int]:
        return self._by_host.get(host, self._everywhere)


class StandIns:
    """Looks up `connect_to`: the server to connect to instead of a host's own."""

    def __init__(self, settings: BaseSettings) -> None:
        self._by_name = {
            host.strip("[]"): urlsplit(f"//{own['connect_to']}")
            for host, own in settings["DOWNLOAD_SLOTS"].items()
            if "connect_to" in own
        }

    def of(self, name: str, port: int) -> tuple[str, int] | None:
        server = self._by_name.get(name.rstrip("."))
        return (server.hostname or "", server.port or port) if server else None


def parse_hosts(given: Any, where: str = "DOWNLOAD_SLOTS") -> dict[str, dict[str, Any]]:
    hosts = {}
    for name, options in values.table(given).items():
        if not isinstance(options, dict):
            raise UsageError(f"{where}: {name} must be a table, such as {{concurrency = 1}}.")
        hosts[_host(name, where)] = {
            key: _value(key, value, f"{where}: {name}") for key, value in options.items()
        }
    return hosts


def _host(name: str, where: str) -> str:
    if any(mark in name.rpartition("]")[2] for mark in "/:*@"):
        raise UsageError(f"{where}: {name} must be one host name, without scheme, port or path.")
    try:
        return address_of(f"http://{name}/").host
    except ValueError:
        return name  # It is an ordinary spider's own download_slot.


def _value(key: str, value: Any, where: str) -> Any:
    if key not in _KEYS:
        hint = values.did_you_mean(key, _KEYS)
        if isinstance(value, dict) and not hint:
            hint = ' Put the host name in quotes: [hosts."example.org"].'
        raise UsageError(f"{where} has the unknown key {key}.{hint}")
    try:
        return _KEYS[key](value)
    except ValueError as expected:
        raise UsageError(f"{where}: {key} must be {expected}.") from None
