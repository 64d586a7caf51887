"""Chooses the ETag and date to send next time, or none if a 304 could leave the row stale."""

from scrapy.http import Response

from crawlerproj.config.arguments import Arguments
from crawlerproj.items import UrlItem
from crawlerproj.model.fetch import Fetch, Validators
from crawlerproj.pages.text import header
from crawlerproj.verdicts.checks.table import NOT_THE_PAGE

# A 304 means that these are unchanged. Any other header may have changed or gone.
OF_THE_BODY = frozenset({"header:content-length", "header:content-type", "header:content-encoding"})
_UNCHANGED_AFTER_304 = OF_THE_BODY | {"header:etag", "header:last-modified"}


class ValidatorPolicy:
    """Decides which results may be kept after a later 304."""

    def __init__(self, arguments: Arguments, is_enabled: bool) -> None:
        headers = {name.lower() for name in arguments.fields if name.startswith("header:")}
        self._is_enabled = is_enabled and headers <= _UNCHANGED_AFTER_304
        self._read = {*arguments.fields, *arguments.checks}
        # These two judge the body, and any check that fails before them hides what they say.
        self._has_body_policy = bool(arguments.checks & {"noindex", "canonical"})

    def validators_of(self, item: UrlItem, fetch: Fetch, response: Response) -> Validators | None:
        if not self._is_enabled or item.get("rendered") or self._depends_on_headers(response):
            return None
        if item["error"] in NOT_THE_PAGE or (item["error"] and self._has_body_policy):
            return None
        etag, date = header(response, b"Etag"), header(response, b"Last-Modified")
        if item.result.not_modified and fetch.validators:
            etag, date = etag or fetch.validators.etag, date or fetch.validators.last_modified
        elif response.status != 200:
            return None
        return Validators(fetch.url, etag, date) if etag or date else None

    def _depends_on_headers(self, response: Response) -> bool:
        if "noindex" in self._read and header(response, b"X-Robots-Tag"):
            return True
        return (
            "canonical" in self._read and "canonical" in (header(response, b"Link") or "").lower()
        )
