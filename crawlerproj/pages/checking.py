"""Runs the checks on a response."""

import time
from datetime import datetime
from functools import partial

from scrapy import Spider
from scrapy.http import Response
from scrapy.settings import BaseSettings

from crawlerproj.config.arguments import Arguments
from crawlerproj.items import Row, UrlItem
from crawlerproj.model.fetch import Fetch, Hop
from crawlerproj.pages.text import ascii_compatible, encoding_of, is_html, text_of
from crawlerproj.pages.title import title_of
from crawlerproj.pages.visible_text import page_text
from crawlerproj.verdicts.checks.addresses import file_ending
from crawlerproj.verdicts.checks.answer import MOST_READ, Answer
from crawlerproj.verdicts.checks.table import POLICY_CHECKS, SENT_HOME, first_failure
from crawlerproj.verdicts.checks.walls import bot_wall

SAMPLES_KEY = "crawlerproj_samples"  # A response keeps what probes have found under this key.

_SNIFFED = 4096  # bytes
_DAY = 24 * 3600


def answer_of(response: Response, title: str | None, chain: tuple[Hop, ...] = ()) -> Answer:
    body = ascii_compatible(response) if is_html(response) else b""
    return Answer(
        response.url,
        response.status,
        response.headers,
        body,
        decode=partial(text_of, response, MOST_READ),
        find_encoding=partial(encoding_of, response, MOST_READ),
        read_text=page_text,
        title=title or "",
        chain=chain,
        is_rendered="rendered" in response.flags,
    )


def answer_for(response: Response, chain: tuple[Hop, ...]) -> Answer:
    """Returns the `Answer` of a response whose title has not been read yet."""
    return answer_of(response, title_of(response) if is_html(response) else None, chain)


def looks_for_walls(spider: Spider | None) -> bool:
    """Returns False for an ordinary spider, and with `checks=-bot_wall`."""
    return "bot_wall" in getattr(getattr(spider, "arguments", None), "checks", ())


def wall_in(response: Response, chain: tuple[Hop, ...] = ()) -> str | None:
    """Returns the evidence if the response is a bot wall."""
    return bot_wall(answer_for(response, chain))


class Checker:
    """Fails the item of a response that does not pass the run's checks."""

    def __init__(self, arguments: Arguments, settings: BaseSettings) -> None:
        names, self._saves = arguments.checks, bool(arguments.save)
        self._page_checks, self._policies = names - POLICY_CHECKS, names & POLICY_CHECKS
        if SENT_HOME in names:  # It fails only a response that has been given samples.
            self._page_checks |= {"soft_404"}
        self._cert_min_days = settings["CERT_MIN_DAYS"]
        self.fields = sorted(names & {"noindex", "canonical"})  # `check` must be given these.

    def check(self, item: UrlItem, fetch: Fetch, response: Response, fields: Row) -> None:
        if not (self._page_checks or self._policies):
            return
        answer, fault = answer_of(response, item["title"], fetch.chain), None
        answer.samples = response.meta.get(SAMPLES_KEY, ())
        is_asset_file = fetch.used_by and fetch.used_by.must_be_file
        if is_asset_file or (self._saves and file_ending(fetch.first_url)):
            answer.file_start = ascii_compatible(response)[:_SNIFFED]
        is_ok = item["outcome"] == "ok"
        # A status that the user accepts is ok as it is. So is a 304, whose page passed before.
        if answer.is_success or not is_ok:
            fault = first_failure(answer, self._page_checks)
        if is_ok and not fault and self._policies:
            answer.is_noindex = bool(fields.get("noindex"))
            answer.canonical = fields.get("canonical")
            if ends := fetch.cert_expires:
                answer.cert_days = (datetime.fromisoformat(ends).timestamp() - time.time()) / _DAY
                answer.cert_min_days = self._cert_min_days
            fault = first_failure(answer, self._policies)
        if fault:
            item.update(fault.columns)
