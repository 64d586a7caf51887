"""Turns the command line and a job file into checked arguments and settings."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from scrapy.settings import Settings

from crawlerproj.config.arguments import Arguments, combine
from crawlerproj.config.components import ADDON, check_typed, keep_our_addon, select_components
from crawlerproj.config.feeds import drop_untyped_outputs
from crawlerproj.config.options import parse_setting, validate_settings
from crawlerproj.inputs.folders import check_not_input
from crawlerproj.model.exits import UsageError
from crawlerproj.outputs.logs import hide_in_logs, prepare_log_file


class Configuration(NamedTuple):
    arguments: Arguments
    given: dict[str, Any]  # The user has named these arguments.
    secrets: frozenset[str]
    notices: list[str]


def configure(settings: Settings, typed: dict[str, Any]) -> Configuration:
    """Returns the checked arguments, and completes `settings` in place. Raises UsageError."""
    from_job, secrets = {}, set()
    typed.pop("_job", None)  # Scrapyd's
    if typed.get("job"):
        from crawlerproj.config.jobfile import load_job

        job = load_job(str(typed["job"]), settings)
        from_job, secrets = job.arguments, job.secrets
        hide_in_logs(secrets)
    check_typed(settings)
    if not keep_our_addon(settings):
        raise UsageError(f"The urls spider needs its add-on: do not turn {ADDON} off in ADDONS.")
    keep_list_intact(settings, typed.get("file") or from_job.get("file"))
    arguments = combine(typed, from_job)
    validate_settings(settings)
    notices = []
    if settings["DRY_RUN"] and (dropped := drop_untyped_outputs(settings)):
        notices.append(
            f"This dry run leaves out {', '.join(dropped)}: it writes only to outputs that are"
            " named on the command line."
        )
    if settings["LOG_FILE"]:
        prepare_log_file(settings["LOG_FILE"])
    select_components(settings)
    given = arguments.url_secrets.hide(from_job | typed)  # A feed's name may show them.
    return Configuration(arguments, given, frozenset(secrets), notices)


def keep_list_intact(settings: Settings, file: Any) -> None:
    """Refuses a log or metrics file that is an input, and unsets it so that it is not written."""
    refusal = None
    for name in ("LOG_FILE", "METRICS_FILE"):
        try:
            if file and isinstance(settings[name], str | Path):
                check_not_input([Path(settings[name])], str(file))
        except UsageError as error:
            settings.set(name, None, "cmdline")
            refusal = error
    if refusal:
        raise refusal


def metrics_settings(settings: Settings, typed: Mapping[str, Any]) -> Settings:
    """Returns METRICS_FILE and DRY_RUN for a run that was refused before they were read."""
    from crawlerproj.config.jobfile import load_job

    found = Settings({name: settings[name] for name in ("METRICS_FILE", "DRY_RUN")}, "project")
    from_job = {}
    with suppress(UsageError):
        if typed.get("job"):
            from_job = load_job(str(typed["job"]), found).arguments
    for name in ("METRICS_FILE", "DRY_RUN"):
        with suppress(UsageError):
            found.set(name, parse_setting(name, typed.get(name, found[name])), "cmdline")
    with suppress(UsageError):
        keep_list_intact(found, typed.get("file") or from_job.get("file"))
    return found
