"""Makes a fetch's item from its last response."""

from scrapy.http import Response
from scrapy.settings import BaseSettings

from crawlerproj.config.arguments import Arguments
from crawlerproj.config.hosts import AcceptedStatuses
from crawlerproj.items import FetchResult, UrlItem
from crawlerproj.model.fetch import Fetch
from crawlerproj.model.networks import is_public, parse_ip
from crawlerproj.model.statuses import status_fault
from crawlerproj.model.urls import endpoint
from crawlerproj.pages.checking import Checker
from crawlerproj.pages.content import Content
from crawlerproj.pages.directives import header_directives
from crawlerproj.pages.fields import fields_of
from crawlerproj.pages.reader import PageReader
from crawlerproj.pages.text import content_type, header, is_stylesheet
from crawlerproj.pages.validators import ValidatorPolicy
from crawlerproj.verdicts.checks.table import NOT_THE_PAGE


def came_from_public(response: Response, fetch: Fetch) -> bool:
    """Returns whether the server is public. A name with no known address counts as public."""
    if known := fetch.address_behind_proxy or response.ip_address:
        return is_public(known)
    name = endpoint(fetch.origin)[0]
    address = parse_ip(name)
    return is_public(address) if address else name.rpartition(".")[2] != "localhost"


class Inspector:
    def __init__(self, arguments: Arguments, settings: BaseSettings, reader: PageReader) -> None:
        self._arguments, self._reader = arguments, reader
        self._accepted = AcceptedStatuses(settings)
        self._obeys_robots = settings["ROBOTSTXT_OBEY"]
        is_conditional = bool(settings["JOBDIR"]) and settings["CONDITIONAL_REQUESTS"]
        self._validators = ValidatorPolicy(arguments, is_conditional)
        self._checker = Checker(arguments, settings)

    def inspect(self, fetch: Fetch, response: Response) -> UrlItem:
        arguments, status = self._arguments, response.status
        fetch.note_sent(status)
        is_success = 200 <= status < 300
        not_modified = status == 304 and bool(
            fetch.validators and fetch.validators.url == fetch.url
        )
        is_ok = is_success or not_modified or status in self._accepted.of(fetch.host)
        item = UrlItem.of(fetch, None if is_ok else fetch.fault or status_fault(status))
        content = self._reader.take(fetch, response)
        item["content_type"] = content_type(response)
        item["bytes"], item["truncated"] = len(response.body), "truncated" in response.flags
        item["title"] = content.title
        item.result.not_modified = not_modified

        if arguments.render != "never":
            item["rendered"] = "rendered" in response.flags
        if arguments.fields:
            item |= fields_of(response, content, arguments.fields)
        item |= content.columns
        if fetch.wants_text and not not_modified:  # If it could not be read, `detail` says why.
            item.result.visible_text = content.visible_text or ""
        checked = fields_of(response, content, self._checker.fields) if self._checker.fields else {}
        self._checker.check(item, fetch, response, checked)
        if item["error"] not in NOT_THE_PAGE:
            item.result.anchors, item.result.page = content.anchors, content.fingerprint
            if self._reader.is_searched(fetch, response):
                self._take_links(item.result, fetch, response, content)
        if content.misfits and item["outcome"] == "ok":
            item.result.misfits = content.misfits
            item["detail"] = " ".join(filter(None, [item["detail"], *content.misfits.values()]))
        if content.shortfalls:  # It gets no validators, so that the next run reads it again.
            item["detail"] = " ".join(filter(None, [item["detail"], *content.shortfalls]))
        else:
            item.result.validators = self._validators.validators_of(item, fetch, response)
        return item

    def _take_links(
        self, result: FetchResult, fetch: Fetch, response: Response, content: Content
    ) -> None:
        result.is_public = came_from_public(response, fetch)
        result.is_stylesheet = is_stylesheet(response)
        if self._arguments.assets:
            policy = content.referrer_policy or header(response, b"Referrer-Policy")
            result.referrer_policy = policy and policy[-200:]
        result.has_password_field = content.has_password_field
        if self._obeys_robots and content.links and not result.is_stylesheet:
            asked = content.robots | header_directives(response)
            result.is_nofollow = "nofollow" in asked or "none" in asked
        result.links = [] if result.is_nofollow else content.links
