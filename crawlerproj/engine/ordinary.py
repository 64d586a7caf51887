"""The adapter for ordinary requests: those of any other spider, and of users' components."""

import logging
import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from scrapy import Request, Spider
from scrapy.exceptions import DownloadCancelledError
from scrapy.http import Response
from scrapy.utils.request import request_from_dict

from crawlerproj.model.exits import CrawlError
from crawlerproj.model.fetch import META_KEY, Fetch, Target
from crawlerproj.model.masking import mask_password
from crawlerproj.model.outcomes import DISALLOWED, Fault
from crawlerproj.model.urls import Address, address_of

logger = logging.getLogger(__name__)

# On a request that a middleware gave in place of a response: the fetch that it continues.
CONTINUES_KEY = "crawlerproj_continues"

_SAVED_REQUESTS = "requests.pickle"
_PASSING_META = (META_KEY, CONTINUES_KEY, "cached_response")


@dataclass(eq=False)
class OrdinaryFetch(Fetch):
    """A fetch that wraps its `Request`, instead of having one made when it may start."""

    request: Request = None  # type: ignore[assignment]

    @classmethod
    def wrap(
        cls, request: Request, earlier: Fetch | None = None, is_direct: bool = False
    ) -> "OrdinaryFetch":
        """Returns the request's fetch. `earlier` is one that a middleware answered with it."""
        meta = request.meta
        obeys_robots = not meta.get("dont_obey_robotstxt")
        try:
            address = address_of(request.url)
        except ValueError:
            scheme = request.url.partition(":")[0] + ":"
            address, obeys_robots = Address(request.url, scheme, scheme), False
        address = address._replace(host=str(meta.get("download_slot") or address.host))
        target = Target(
            address,
            rank=-request.priority,
            purpose="request",
            obeys_robots=obeys_robots,
            is_direct=is_direct,
        )
        fetch = cls.of(target)
        fetch.request, fetch.retries = request, meta.get("retry_times", 0)
        if earlier:
            fetch.continue_from(earlier)
        return fetch

    def __reduce__(self) -> NoReturn:
        raise pickle.PicklingError("A request holds callbacks, so it waits in memory.")

    def to_request(self) -> Request:
        self.request.meta[META_KEY] = self
        return self.request

    def log_refusal(self, fault: Fault) -> None:
        """Logs why the request was not sent, which Scrapy does not do for an IgnoreRequest."""
        level = logging.DEBUG if fault == DISALLOWED else logging.WARNING
        logger.log(level, "Not sent: %s: %s", mask_password(self.url), fault.detail)

    def check_size(self, response: Response) -> None:
        """Raises for a response that was cut at DOWNLOAD_MAXSIZE, as Scrapy's own handlers do."""
        if "truncated" in response.flags:
            raise DownloadCancelledError(f"{self.request} is larger than DOWNLOAD_MAXSIZE.")


class SavedRequests:
    """The requests that a JOBDIR keeps from one run to the next. A bad one is left out."""

    def __init__(self, folder: Path, spider: Spider) -> None:
        self._path, self._spider = folder / _SAVED_REQUESTS, spider
        self._unusable: list[dict[str, Any]] | None = None  # None until the file has been read

    def load(self) -> list[OrdinaryFetch]:
        if any(self._path.parent.glob("requests.queue/*/")):
            logger.warning("JOBDIR holds a queue of Scrapy's own, which only its scheduler reads.")
        try:
            stored = pickle.loads(self._path.read_bytes()) if self._path.exists() else []
        except Exception as error:
            raise CrawlError(f"The requests in {self._path} cannot be read: {error}.") from None
        fetches, self._unusable = [], []
        for fields in stored:
            try:
                fetches.append(OrdinaryFetch.wrap(request_from_dict(fields, spider=self._spider)))
            except Exception as error:
                url = mask_password(fields["url"])
                logger.error("The saved request for %s is left in JOBDIR: %s", url, error)
                self._unusable.append(fields)
        return fetches

    def save(self, requests: Iterable[Request]) -> None:
        if self._unusable is None:  # The file still holds what this run could not read.
            return
        stored = self._unusable + list(filter(None, map(self._fields_of, requests)))
        draft = self._path.with_suffix(".draft")
        draft.write_bytes(pickle.dumps(stored))
        draft.replace(self._path)

    def _fields_of(self, request: Request) -> dict[str, Any] | None:
        meta = {key: value for key, value in request.meta.items() if key not in _PASSING_META}
        try:
            fields = request.replace(meta=meta).to_dict(spider=self._spider)
            pickle.dumps(fields)
        except Exception as error:
            url = mask_password(request.url)
            logger.error("Lost the request for %s, which JOBDIR cannot save: %s", url, error)
            self._spider.crawler.stats.inc_value("scheduler/unserializable")
            return None
        return fields
