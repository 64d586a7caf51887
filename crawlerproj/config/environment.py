"""Expands `${NAME}` in a job file, and finds the values that would be exposed in its URLs."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from crawlerproj.columns import COLUMNS
from crawlerproj.model.exits import UsageError
from crawlerproj.model.outcomes import OUTCOME_OF, OUTCOMES
from crawlerproj.model.url_secrets import Secret, UrlSecrets

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")
_URL_ARGUMENTS = ("url", "sitemap", "base", "template", "expect_url")
_LOGIN = re.compile(r"\s*(?:\w+://)?([^/?#]*)@")
_PARAMETER = re.compile(r"([^&#=]*=)?([^&#]*)")
_BEFORE_THE_HOST = r"(?=(?::[^\s/@]*)?@)"
_SHORTEST_TOKEN = 8
_OUR_WORDS = " ".join([*COLUMNS, *OUTCOME_OF, *OUTCOMES, "replaced", "fingerprint", "validators"])


def expand(value: Any, used: set[str], where: str) -> Any:
    """Returns a TOML value with each variable replaced. Adds the variables' values to `used`."""

    def substitute(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if not (text := os.environ.get(match[2])):
            raise UsageError(f"{where}The environment variable {match[2]} is not set.")
        used.add(text)
        return text

    if isinstance(value, dict):
        return {key: expand(inner, used, where) for key, inner in value.items()}
    if isinstance(value, list):
        return [expand(inner, used, where) for inner in value]
    return _VARIABLE.sub(substitute, value) if isinstance(value, str) else value


def secrets_in_urls(job: Mapping[str, Any]) -> UrlSecrets:
    """Returns the values that a job, not yet expanded, puts into the query or login of its URLs."""
    found: dict[tuple[str, ...], Secret] = {}
    for template in (job.get(name) for name in _URL_ARGUMENTS):
        for secret in _secrets_in(template) if isinstance(template, str) else ():
            # One variable may hold several parameters, and each needs a marker of its own.
            name, taken = secret.name, {other.name for other in found.values()}
            while name in taken:
                name += "_"
            found.setdefault(secret[1:], secret._replace(name=name))
    return UrlSecrets(found.values())


def _secrets_in(template: str) -> Iterator[Secret]:
    url, spans = _expand_with_spans(template)
    login = _LOGIN.match(url)
    login_start, login_end = login.span(1) if login else (0, 0)
    query_start = len(url) - len(re.sub(r"^[^?#]*[?#]?", "", url[login_end:]))
    public = url[login_end:query_start]
    for name, start, end in spans:
        for value in filter(None, url[max(start, login_start) : min(end, login_end)].split(":")):
            yield _secret(name, value, public, "", _BEFORE_THE_HOST)
        for parameter in _PARAMETER.finditer(url, query_start):
            first, last = max(start, parameter.start(2)), min(end, parameter.end(2))
            if value := url[first:last].rstrip():
                prefix = url[parameter.start() : first] or url[first - 1]
                lookahead = r"(?!\w)" if last == parameter.end(2) else ""
                yield _secret(name, value, public, prefix, lookahead)


def _expand_with_spans(template: str) -> tuple[str, list[tuple[str, int, int]]]:
    """Returns the expanded text, and each variable's name with where its value starts and ends."""
    text, spans, done = "", [], 0
    for match in _VARIABLE.finditer(template):
        text, value = text + template[done : match.start()], expand(match[0], set(), "")
        if not match[1]:
            spans.append((match[2], len(text), len(text) + len(value)))
        text, done = text + value, match.end()
    return text + template[done:], spans


def _secret(name: str, value: str, public: str, prefix: str, lookahead: str) -> Secret:
    """Returns a secret that is hidden anywhere, or only where it stands as it does in the URL.

    The latter is for a value such as `2`, `en`, a date or the host's name, which is also found
    where it has nothing to do with the variable.
    """
    is_date = re.match(r"\d{4}-\d\d", value)
    if len(value) < _SHORTEST_TOKEN or is_date or value in public or value in _OUR_WORDS:
        return Secret(name, value, prefix, lookahead)
    return Secret(name, value, lookahead=r"(?!\d)" if value.isdigit() else "")
