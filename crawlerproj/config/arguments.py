"""The arguments of the `urls` spider: what to crawl."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from w3lib.encoding import html_to_unicode

from crawlerproj.columns import FIELDS, SAVE_COLUMNS, any_needs, field_named
from crawlerproj.config import values as v
from crawlerproj.config.extract import Extractor, parse_extract
from crawlerproj.config.extras import require_extra
from crawlerproj.config.options import OPTIONS
from crawlerproj.config.template import Template, parse_template
from crawlerproj.model.exits import UsageError
from crawlerproj.model.masking import mask_password
from crawlerproj.model.url_secrets import UrlSecrets
from crawlerproj.model.urls import Address, is_path, parse_line, trim
from crawlerproj.verdicts.checks.table import CHECKS, DEFAULT_CHECKS, chosen_checks

SOURCES = ("file", "url", "sitemap")
FORMATS = (
    *("text", "csv", "tsv", "commas", "semicolons", "bars", "blanks", "json", "jsonl"),
    *("prose", "markdown", "html"),
    *("xml", "sitemap", "rss", "atom", "opml", "bookmarks", "xlsx", "xls", "ods", "parquet"),
)

_CLASH_WITH_TEMPLATE = {"url", "sitemap", "column"}
_FORMAT_ALIASES = {"txt": "text", "md": "markdown", "jl": "jsonl", "ndjson": "jsonl"}


class Shard(NamedTuple):
    number: int
    of: int


@dataclass(frozen=True)
class Arguments:
    file: str | None = None
    url: str | None = None
    sitemap: str | None = None
    column: str | None = None
    sheet: str | None = None
    format: str | None = None
    encoding: str | None = None
    base: str | None = None
    template: Template | None = None
    expect_url: str | None = None
    expect_status: str | None = None
    expect_text: str | None = None
    checks: frozenset[str] = DEFAULT_CHECKS
    follow: str = "none"
    external: str = "skip"
    assets: bool = False
    anchors: bool = False
    exclude: re.Pattern[str] | None = None
    exclude_file: str | None = None
    exclusions: tuple[re.Pattern[str], ...] = ()  # These come from `exclude` and `exclude_file`.
    render: str = "never"
    fields: tuple[str, ...] = ()  # These are read from a response, and stored.
    field_columns: tuple[str, ...] = ()  # These add the derived fields, in the order given.
    rows: str = "all"
    save: str | None = None
    shard: Shard | None = None
    job: str | None = None
    url_secrets: UrlSecrets = field(default_factory=UrlSecrets)  # Only a job file gives these.
    extract: Mapping[str, Extractor] = field(default_factory=dict)

    @property
    def reads_links(self) -> bool:
        return self.follow != "none" or self.external == "check" or self.assets or self.anchors

    @property
    def save_columns(self) -> tuple[str, ...]:
        """Returns the columns that `save` adds and that `fields` does not name already."""
        return tuple(name for name in SAVE_COLUMNS if self.save and name not in self.fields)

    @property
    def needs_bodies(self) -> bool:
        """Returns True if the bodies of files other than web pages are needed too."""
        return any_needs(self.fields, "body") or bool(self.save or self.extract)

    @property
    def label(self) -> str:
        """Returns a short name for this crawl, for the report."""
        if named := self.file:
            return "standard input" if named == "-" else Path(named).name
        return mask_password(self.url_secrets.hide(self.url or self.sitemap or ""))

    def excludes(self, url: str) -> bool:
        return any(pattern.search(url) for pattern in self.exclusions)


def _name_or_number(value: Any) -> str | None:
    return str(value) if type(value) is int else v.text(value)


def _pattern(value: Any) -> re.Pattern[str] | None:
    if isinstance(value, re.Pattern):
        return value
    try:
        return re.compile(value) if v.text(value) else None
    except re.error as error:
        raise ValueError(f"a regular expression ({error})") from None


def _sitemap(value: Any) -> str:
    if not isinstance(parse_line(trim(str(value))), Address):
        raise ValueError("a URL (a sitemap on disk goes in file)")
    return trim(value)


def _format(value: Any) -> str | None:
    name = (v.text(value) or "").strip().lower()
    return v.one_of(*FORMATS)(_FORMAT_ALIASES.get(name, name)) if name else None


def _base(value: Any) -> str | None:
    if not (url := trim(v.text(value) or "")):
        return None
    if "{" in url or "}" in url:
        raise ValueError("a URL with no braces (to make URLs from columns, use template)")
    url = url if "://" in url or is_path(url) else f"https://{url}"
    if not isinstance(parse_line(url), Address) or not url.lower().startswith("http"):
        raise ValueError("a URL, such as https://www.example.org/")
    return url


def _fields(value: Any) -> tuple[str, ...]:
    names = v.listed(value)
    for name in names:
        is_header = name.startswith("header:") and v.is_header_name(name.removeprefix("header:"))
        if name not in FIELDS and not is_header:
            raise ValueError(f"some of {', '.join(FIELDS)} and header:NAME")
    return tuple(dict.fromkeys(names))


def _checks(value: Any) -> frozenset[str]:
    try:
        return chosen_checks(v.listed(value))
    except KeyError:
        raise ValueError(f"some of {', '.join(CHECKS)}, -NAME and none") from None


def _extract(value: Any) -> dict[str, Extractor]:
    return parse_extract(v.table(value), "")


def _folder(value: Any) -> str | None:
    """Returns an absolute path, because a cluster's workers run in other folders."""
    path = v.text(str(value) if isinstance(value, Path) else value)
    if path and ("://" in path or "\0" in path):
        raise ValueError("a folder of this machine")
    return str(Path(path).expanduser().absolute()) if path else None


def _shard(value: Any) -> Shard:
    parts = re.fullmatch(r"\s*([0-9]+)\s*/\s*([0-9]+)\s*", str(value))
    if not parts or int(parts[1]) >= int(parts[2]):
        raise ValueError("i/n, with i from 0 to n-1")
    return Shard(int(parts[1]), int(parts[2]))


ARGUMENTS: dict[str, tuple[v.Parser, str]] = {
    "file": (v.text, "The list: a file, a folder or a glob; - is standard input"),
    "url": (v.text, "One URL instead of a list"),
    "sitemap": (_sitemap, "URL of a sitemap, sitemap index or robots.txt to take the list from"),
    "column": (_name_or_number, "The column with the URLs, by name or number from 1"),
    "sheet": (_name_or_number, "The sheet of a workbook, by name or number from 1"),
    "format": (
        _format,
        "Overrules the guess of the list's format: text, csv, blanks, prose and more",
    ),
    "encoding": (v.encoding, "Overrules the guess of the list's encoding, as in cp850"),
    "base": (_base, "The URL against which the list's relative URLs are resolved"),
    "template": (parse_template, "Makes each line's URL from its columns: https://a.test/{id}"),
    "expect_url": (v.text, "Where each line should end: a column's name, or one URL"),
    "expect_status": (_name_or_number, "Each line's first status: a column's name, or one status"),
    "expect_text": (_name_or_number, "What each page should show: a column's name, or one text"),
    "checks": (_checks, "Checks to add, -NAME to drop one, none to drop all"),
    "follow": (v.one_of("none", "path", "site", "domain"), "none, path, site or domain"),
    "external": (v.one_of("skip", "check"), "Links that leave that scope: skip or check"),
    "assets": (v.flag, "1 also checks images, scripts and styles"),
    "anchors": (v.flag, "1 also checks that each #fragment exists"),
    "exclude": (_pattern, "A regular expression: matching URLs are never requested"),
    "exclude_file": (v.text, "A file of such expressions, one a line, with # comment lines"),
    "render": (v.one_of("never", "auto", "always"), "Use a browser: never, auto or always"),
    "fields": (_fields, f"More columns: {', '.join(FIELDS)}, header:NAME"),
    "extract": (_extract, 'Columns from the body, as in [extract]: {"name": "h1::text"}'),
    "rows": (
        v.one_of("all", "ok", "failed", "changed", "last_ok"),
        "Which rows the feeds get: all, ok, failed, and with JOBDIR changed or last_ok",
    ),
    "save": (_folder, "A folder for the bodies of ok rows; adds the columns path and sha256"),
    "shard": (_shard, "i/n, from 0: only the hosts of that share"),
    "job": (v.text, "A job file: a path, or a name under spiders_config/"),
}


def parse_argument(name: str, value: Any, where: str = "") -> Any:
    if name not in ARGUMENTS:
        hint = v.did_you_mean(name.lower(), ARGUMENTS)
        if name.upper() in OPTIONS:
            hint = f" {name.upper()} is a setting: give it with -s."
        raise UsageError(f"{where}There is no argument {name}.{hint}")
    try:
        return ARGUMENTS[name][0](value)
    except ValueError as expected:
        shown = mask_password(value) if isinstance(value, str) else value
        raise UsageError(f"{where}{name} must be {expected}, not {shown!r}.") from None


def combine(typed: Mapping[str, Any], from_job: Mapping[str, Any]) -> Arguments:
    """Returns the checked arguments of the command line and the job file together.

    The command line wins, and a list that it names replaces the job's list.
    """
    given = {name: parse_argument(name, value) for name, value in typed.items()}
    if any(given.get(source) for source in SOURCES):
        from_job = {name: value for name, value in from_job.items() if name not in SOURCES}
    merged = {**from_job, **given}
    sources = [source for source in SOURCES if merged.get(source)]
    if not sources:
        raise UsageError("Say what to crawl: -a file=urls.txt, -a url=URL or -a sitemap=URL.")
    if len(sources) > 1:
        raise UsageError(f"Give one of file, url and sitemap, not {' and '.join(sources)}.")
    if merged.get("template") and (
        others := _CLASH_WITH_TEMPLATE & {n for n in merged if merged[n]}
    ):
        raise UsageError(f"Give one of template and {min(others)}: each says what a line's URL is.")
    asked = merged["field_columns"] = merged.get("fields", ())
    merged["fields"] = tuple(name for name in asked if field_named(name).read)
    if "missing_anchor" in merged.get("checks", ()):
        merged["anchors"] = True
    if "text" in asked:
        require_extra("text", "fields=text")
    exclusions = _read_exclusions(merged["exclude_file"]) if merged.get("exclude_file") else []
    if merged.get("exclude"):
        exclusions.append(merged["exclude"])
    arguments = Arguments(**merged, exclusions=tuple(exclusions))
    if arguments.save and (taken := set(arguments.extract) & set(SAVE_COLUMNS)):
        raise UsageError(f"{taken.pop()} is a column of save; rename the one in [extract].")
    if clash := set(arguments.extract) & set(arguments.field_columns):
        raise UsageError(f"{clash.pop()} is both in fields and in [extract]; rename the latter.")
    return arguments


def _read_exclusions(name: str) -> list[re.Pattern[str]]:
    """Returns the file's regular expressions, one a line. Blank and # lines are skipped."""
    try:
        text = html_to_unicode(None, Path(name).expanduser().read_bytes())[1]
    except OSError as error:
        raise UsageError(f"exclude_file {name} cannot be read: {error.strerror}.") from None
    patterns = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        try:
            patterns.append(re.compile(line))
        except (re.error, OverflowError) as error:
            raise UsageError(
                f"exclude_file {name}, line {number}: {line!r} is no regular expression ({error})."
            ) from None
    return patterns
