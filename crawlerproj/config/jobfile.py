"""Job files: arguments, feeds and settings in one TOML file."""

import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scrapy.settings import BaseSettings, Settings
from scrapy.utils.conf import closest_scrapy_cfg
from w3lib.encoding import html_to_unicode

from crawlerproj.config import values
from crawlerproj.config.arguments import ARGUMENTS, parse_argument
from crawlerproj.config.components import check_spelling
from crawlerproj.config.environment import expand, secrets_in_urls
from crawlerproj.config.extract import parse_extract
from crawlerproj.config.feeds import named_feeds
from crawlerproj.config.hosts import parse_hosts
from crawlerproj.config.options import JOB_PRIORITY, OPTIONS, parse_setting
from crawlerproj.model.exits import UsageError
from crawlerproj.model.masking import mask_password

FOLDER = "spiders_config"

_TABLES = ("settings", "hosts", "extract")
_PLAIN_ARGUMENTS = tuple(name for name in ARGUMENTS if name not in ("job", *_TABLES))
_KEYS = (*_PLAIN_ARGUMENTS, "feeds", *_TABLES)
_PATH_SETTINGS = ("JOBDIR", "LINKS_FILE", "REPORT_FILE", "METRICS_FILE", "LOG_FILE")
_URI = re.compile(r"[a-z][a-z0-9+.-]*://|stdout:|-:")


@dataclass
class JobFile:
    arguments: dict[str, Any] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set)  # These values came from the environment.
    unread: list[str] = field(default_factory=list)  # `takes` has refused these keys and settings.


def load_job(name: str, settings: Settings, takes: Callable[[str], bool] | None = None) -> JobFile:
    """Puts the file's settings into `settings`, and returns the rest.

    With `takes`, only the keys and settings for which it returns True are read.
    """
    path, job = _find(name), JobFile()
    where = f"{path}: "
    try:
        content = _read(path)
        if takes:
            _check_shape(content, where)
            job.unread = _remove_others(content, takes)
        _apply_metrics_file(content, settings, path.parent.absolute())
        written, content = content, expand(content, job.secrets, where)
        if url_secrets := secrets_in_urls(written):
            job.arguments["url_secrets"] = url_secrets
            job.secrets.update(secret.prefix + secret.value for secret in url_secrets.secrets)
        _check_shape(content, where)
        _apply_settings(content, settings, path.parent.absolute(), where)
        for key in content.keys() & _PLAIN_ARGUMENTS:
            job.arguments[key] = parse_argument(key, content[key], where)
        job.arguments["extract"] = parse_extract(content.get("extract", {}), where)
    except UsageError as error:
        message = str(error)
        for secret in sorted(job.secrets, key=len, reverse=True):
            message = message.replace(repr(secret)[1:-1], "***").replace(secret, "***")
        raise UsageError(message) from None
    if job.arguments.get("file") not in (None, "-"):
        job.arguments["file"] = _beside(path.parent, job.arguments["file"])
    if job.arguments.get("exclude_file"):
        job.arguments["exclude_file"] = _beside(path.parent, job.arguments["exclude_file"])
    if job.arguments.get("save"):
        job.arguments["save"] = _beside(path.parent.absolute(), content["save"])
    return job


def _find(name: str) -> Path:
    given = Path(name).expanduser()
    if given.is_file():
        return given
    project = Path(closest_scrapy_cfg()).parent
    folders = [root / FOLDER for root in (Path(), project, Path(__file__).parents[2])]
    for folder in folders:
        for path in (folder / f"{name}.toml", folder / name):
            if path.is_file():
                return path
    known = {path.stem for folder in folders for path in folder.glob("*.toml")}
    hint = values.did_you_mean(name, known)
    raise UsageError(
        f"There is no job file {mask_password(name)}, as a path or in {FOLDER}/.{hint}"
    )


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(html_to_unicode(None, path.read_bytes())[1])
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None


def _remove_others(content: dict[str, Any], takes: Callable[[str], bool]) -> list[str]:
    """Removes the keys and settings that `takes` refuses, and returns their names."""
    removed = []
    for table in (content, content.get("settings", {})):
        for key in [key for key in table if key != "settings" and not takes(key)]:
            del table[key]
            removed.append(key)
    return removed


def _check_shape(content: dict[str, Any], where: str) -> None:
    for key, value in content.items():
        if key not in _KEYS:
            hint = values.did_you_mean(key.lower(), _KEYS)
            if key.upper() in OPTIONS:
                hint = f" {key.upper()} belongs under [settings]."
            raise UsageError(f"{where}There is no key {key}.{hint}")
        if key in _TABLES and not isinstance(value, dict):
            raise UsageError(f"{where}{key} must be a table: [{key}].")
    for key in content.get("settings", {}):
        if key in _KEYS:
            raise UsageError(f"{where}{key} belongs at the top of the file, above [settings].")


def _apply_metrics_file(content: dict[str, Any], settings: Settings, folder: Path) -> None:
    """Sets METRICS_FILE before all else, so that the metrics can report a mistake in the file."""
    with suppress(UsageError, LookupError, TypeError):
        if name := expand(content["settings"]["METRICS_FILE"], set(), ""):
            settings.set("METRICS_FILE", _beside(folder, name), JOB_PRIORITY)


def _apply_settings(content: dict[str, Any], settings: Settings, folder: Path, where: str) -> None:
    typed = content.get("settings", {})
    given = {name: parse_setting(name, value, where) for name, value in typed.items()}
    for name in _PATH_SETTINGS:
        if given.get(name):
            given[name] = _beside(folder, str(given[name]))
    hosts = given.pop("DOWNLOAD_SLOTS", {}) | parse_hosts(content.get("hosts", {}), f"{where}hosts")
    feeds = _feeds(content.get("feeds", []), settings, where)
    feeds |= given.pop("FEEDS", None) or {}
    if feeds and not _is_typed(settings, "FEEDS"):
        given["FEEDS"] = {
            uri if _URI.match(uri) else _beside(folder, uri): options
            for uri, options in feeds.items()
        }
    typed_hosts = parse_setting("DOWNLOAD_SLOTS", settings["DOWNLOAD_SLOTS"])
    is_typed = _is_typed(settings, "DOWNLOAD_SLOTS")
    for host, own in hosts.items():
        other = typed_hosts.get(host, {})
        typed_hosts[host] = own | other if is_typed else other | own
    settings.set("DOWNLOAD_SLOTS", typed_hosts, "cmdline")
    settings.setdict(given, JOB_PRIORITY)
    check_spelling(typed, settings, where)


def _feeds(given: Any, settings: Settings, where: str) -> dict[str, dict[str, Any]]:
    uris = [given] if isinstance(given, str) else given
    if not isinstance(uris, list) or not all(isinstance(uri, str) for uri in uris):
        raise UsageError(f'{where}feeds must be a list of files, such as ["out.csv"].')
    try:
        return named_feeds(uris, settings, overwrite=True)
    except UsageError as error:
        raise UsageError(f"{where}feeds: {error}") from None


def _is_typed(settings: BaseSettings, name: str) -> bool:
    """Returns True if the setting was given on the command line."""
    return (settings.getpriority(name) or 0) > JOB_PRIORITY


def _beside(folder: Path, path: str) -> str:
    """Returns the path with a relative one taken to be in `folder`."""
    return str(folder / Path(path).expanduser())
