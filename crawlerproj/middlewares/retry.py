"""Retries with exponential backoff and jitter. A retry waits in the frontier, holding no worker."""

import logging
from random import Random
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import default_settings
from scrapy.utils.misc import load_object

from crawlerproj.config.hosts import AcceptedStatuses
from crawlerproj.config.limits import limits_from
from crawlerproj.engine.feedback import FeedbackReader
from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.masking import mask_password
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.statuses import REFUSALS, status_fault, wait_too_long_fault
from crawlerproj.transport.errors import OutOfDescriptors, fault_of

logger = logging.getLogger(__name__)

_SHORTAGE_PAUSE = 0.5
_MOST_FREE_RETRIES = 120
_QUOTA_SPENT = Fault("throttled", "The server answered 403, and asked us to come back later.")


class RetryMiddleware:
    """Decides whether a failed attempt is retried, counts the retry, and sets when it is due.

    An attempt that was excused, as our own side or the whole host was down, is made again and not
    counted. The frontier holds it back until they are up again.
    """

    def __init__(self, crawler: Crawler) -> None:
        settings, self._stats = crawler.settings, crawler.stats
        self._frontier, self._feedback = FrontierService.of(crawler), FeedbackReader(crawler)
        self._limits, self._random = limits_from(settings), Random()
        self._statuses = set(settings["RETRY_HTTP_CODES"])
        self._accepted = AcceptedStatuses(settings)
        self._of_interest = self._statuses | REFUSALS | {403}
        self._exceptions = settings.getlist("RETRY_EXCEPTIONS")
        self._are_exceptions_chosen = self._exceptions != default_settings.RETRY_EXCEPTIONS
        self._give_up_level = settings["RETRY_GIVE_UP_LOG_LEVEL"]

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_response(self, request: Request, response: Response) -> Request | Response:
        status, fetch = response.status, request.meta[META_KEY]
        if status not in self._of_interest and not fetch.is_excused:
            return response
        feedback = self._feedback.read(fetch, response)
        if feedback.is_wall or status in self._accepted.of(fetch.host):
            return response
        asked, most = feedback.retry_after or 0, self._limits.max_retry_after
        if asked > most:
            fetch.give_up(wait_too_long_fault("Retry-After", asked, most))
        elif status == 403 and feedback.is_refusal:
            fetch.give_up(_QUOTA_SPENT)  # unless it is retried
            return self._retry(request, fetch, _QUOTA_SPENT, str(status)) or response
        elif status in self._statuses or (fetch.is_excused and status not in REFUSALS):
            return self._retry(request, fetch, status_fault(status), str(status)) or response
        return response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        fetch: Fetch = request.meta[META_KEY]
        if isinstance(exception, OutOfDescriptors):
            return self._retry_free(request, fetch, None, _SHORTAGE_PAUSE)
        fault = fault_of(exception)
        if self._are_exceptions_chosen and not self._is_listed(exception):
            return None
        if fault is None and self._is_listed(exception):
            fault = Fault("protocol", str(exception), retryable=True)
        if fault is None or not fault.retryable:
            return None
        is_last_word = (fault.no_tls and fetch.scheme_inferred) or (
            fault.no_such_name and fetch.retries
        )
        if is_last_word and not fetch.is_excused:
            return None
        return self._retry(request, fetch, fault, fault.error)

    def _retry(self, request: Request, fetch: Fetch, fault: Fault, reason: str) -> Request | None:
        if request.meta.get("dont_retry"):
            return None
        if fetch.is_excused and (again := self._retry_free(request, fetch, fault, 0)):
            return again
        if fetch.retries >= request.meta.get("max_retry_times", self._limits.retries):
            self._stats.inc_value("retry/max_reached")
            if fetch.target.purpose == "request":  # any other has a row that says so
                self._log_giving_up(request, fetch, fault)
            return None
        pause = self._limits.backoff.delay(fetch.retries + 1, self._random)
        fetch.retry_at(self._frontier.now() + pause, fault)
        logger.debug("Retrying %s in %.1f s: %s", fetch.url, pause, fault.detail)
        self._stats.inc_value("retry/count")
        self._stats.inc_value(f"retry/reason_count/{reason}")
        return request.replace(dont_filter=True, meta=request.meta | {"retry_times": fetch.retries})

    def _is_listed(self, exception: Exception) -> bool:
        return isinstance(exception, tuple(map(load_object, self._exceptions)))

    def _log_giving_up(self, request: Request, fetch: Fetch, fault: Fault) -> None:
        level = request.meta.get("give_up_log_level") or self._give_up_level
        logger.log(
            logging.getLevelNamesMapping().get(level, level),
            "Gave up retrying %s (failed %d times): %s",
            mask_password(request.url),
            fetch.retries + 1,
            fault.detail,
        )

    def _retry_free(
        self, request: Request, fetch: Fetch, fault: Fault | None, pause: float
    ) -> Request | None:
        if fetch.free_retries >= _MOST_FREE_RETRIES:
            return None
        fetch.retry_free_at(self._frontier.now() + pause, fault)
        self._stats.inc_value("retry/excused_count")
        return request.replace(dont_filter=True)
