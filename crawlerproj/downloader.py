"""Scrapy's downloader interface: the middlewares, the signals and stats, and aborting at a stop."""

import asyncio
import logging
from contextvars import ContextVar
from random import Random
from typing import Any, cast

from scrapy import Request, signals
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.misc import build_from_crawler
from scrapy.utils.python import global_object_name
from twisted.internet.defer import Deferred

from crawlerproj.engine.attempts import Attempts
from crawlerproj.engine.frontier_service import FetchOwner, FrontierService, PageSteps
from crawlerproj.engine.ordinary import CONTINUES_KEY, OrdinaryFetch
from crawlerproj.engine.scrapy_internals import EngineView, keep_suffix_list_offline
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.extensions.closespider import CloseSpider
from crawlerproj.frontier.attempts import AttemptResult
from crawlerproj.middlewares.retry import Policy, carry_out, decide
from crawlerproj.model.exits import CrawlError
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.masking import mask_password
from crawlerproj.transport.client import Client
from crawlerproj.transport.errors import FetchError, NotSent, Stopped, error_for

logger = logging.getLogger(__name__)

# The fetch whose middlewares are running, in case one of them makes a request of its own.
_in_middlewares: ContextVar[Fetch | None] = ContextVar("in_middlewares", default=None)


def downloader_of(crawler: Crawler) -> "Downloader":
    return cast(Downloader, crawler.engine.downloader)


class Downloader:
    """Passes each request through the downloader middlewares to `Attempts`.

    It has no queues. A request from the scheduler has its permit, and starts at once; one from
    `engine.download_async` first waits for one. A stop aborts the former at once, and the latter
    once the callbacks and pipelines have had their time. Both end with `Stopped`.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, settings = crawler, crawler.settings
        self._frontier, self._shutdown = FrontierService.of(crawler), Shutdown.of(crawler)
        self._owner = crawler.spider if isinstance(crawler.spider, FetchOwner) else None
        self._engine = EngineView(crawler, self._is_reader_full)
        self.client, self.handlers = Client(crawler, self._engine), DownloadHandlers(crawler)
        self._attempts = Attempts(crawler, self.client, self.handlers, self.send_own)
        self.middleware = build_from_crawler(DownloaderMiddlewareManager, crawler)
        keep_suffix_list_offline()
        self._retried, self._is_dry = set(settings["RETRY_HTTP_CODES"]), settings["DRY_RUN"]
        self._count, self._random = crawler.stats.inc_value, Random()
        self._tasks: dict[Fetch, asyncio.Task[Response | Request]] = {}
        self._aborting: set[Fetch] = set()
        self.active: set[Request] = set()
        self.aborted: list[Fetch] = []  # These came from the scheduler, and JOBDIR keeps them.
        self.slots: dict[str, Any] = {}  # Scrapy's tools expect the name
        self._has_other_scheduler = not str(settings["SCHEDULER"]).startswith("crawlerproj.")
        self._shutdown.on_stop.append(self._abort_scheduled)
        self._shutdown.on_cut_off.append(self.abort)
        crawler.signals.connect(self.client.close, signals.engine_stopped)

    def needs_backout(self) -> bool:
        """Returns True while the engine should ask the scheduler for no request."""
        if self._has_other_scheduler:
            return len(self.active) >= self._frontier.frontier.limits.concurrency
        steps = self._steps
        return steps is not None and (steps.is_full() or self._holds_the_last_pages(steps))

    def get_slot_key(self, request: Request) -> str:
        """Returns the name by which Scrapy's own scheduler sorts its queues."""
        return str(request.meta.get("download_slot") or urlparse_cached(request).hostname or "")

    def close(self) -> None:
        pass

    def fetch(self, request: Request) -> Deferred[Response | Request]:
        """Returns the response, or a request that the engine then hands to the scheduler."""
        if not self._is_from_scheduler(request):
            self._admit_direct(request)
        return Deferred.fromFuture(self.start(request))

    def start(self, request: Request) -> asyncio.Task[Response | Request]:
        fetch: Fetch = request.meta[META_KEY]
        self.active.add(request)
        task = self._tasks[fetch] = asyncio.create_task(self._run_middlewares(request, fetch))
        return task

    async def send_own(self, request: Request) -> Response:
        """Returns the response to a page's subrequest, or to a request for a certificate.

        Such a request passes no middleware and has no retries, but it keeps the limits.
        """
        fetch: Fetch = request.meta[META_KEY]
        backoff = self._frontier.frontier.limits.backoff
        while True:
            try:
                return (await self._attempts.send(request, is_side_request=True))[0]
            except FetchError as error:
                result = AttemptResult(error.status, error.fault, remedy=error.remedy)
                decision, now = decide(result, fetch, Policy()), self._frontier.now()
                if not carry_out(decision, result, fetch, backoff, self._random, now):
                    raise

    def note_if_listed(self, fetch: OrdinaryFetch) -> None:
        """Counts an ordinary request's origin as listed, unless a page or a redirect led to it."""
        meta = fetch.request.meta
        if not (meta.get("depth") or meta.get("redirect_urls")):
            self.client.headers.note_listed(fetch.host, fetch.origin)

    def abort(self) -> None:
        for fetch in self._tasks:
            self._abort(fetch)

    @property
    def _steps(self) -> PageSteps | None:
        return self._owner.page_steps if self._owner else None

    def _is_reader_full(self) -> bool:
        return self._steps is not None and self._steps.is_reader_full()

    def _holds_the_last_pages(self, steps: PageSteps) -> bool:
        """Returns True if the pages that are being parsed will reach a count limit."""
        if not (pages := steps.pages_being_read):
            return False
        left = map(CloseSpider.of(self._crawler).left, ("pagecount", "itemcount"))
        return any(count is not None and pages >= count for count in left)

    def _abort_scheduled(self) -> None:
        for fetch in self._tasks:
            if not fetch.target.is_direct:
                self._abort(fetch)

    def _abort(self, fetch: Fetch) -> None:
        if fetch not in self._aborting:
            self._aborting.add(fetch)
            task = self._tasks[fetch]
            # The cancellation comes later, so that a new task gets as far as its try block.
            task.get_loop().call_soon(task.cancel)

    def _is_stopped(self, fetch: Fetch) -> bool:
        shutdown = self._shutdown
        return shutdown.has_cut_off if fetch.target.is_direct else shutdown.reason is not None

    def _is_from_scheduler(self, request: Request) -> bool:
        fetch: Fetch | None = request.meta.get(META_KEY)
        # One that has a task already is in a copy of another request's meta.
        if fetch is None or fetch in self._tasks:
            return False
        needs_no_permit = fetch.skip_reason is not None or fetch.cache == "expected"
        return needs_no_permit or self._frontier.is_open(fetch)

    def _admit_direct(self, request: Request) -> None:
        """Wraps a request from `engine.download_async`, which media pipelines use."""
        earlier = request.meta.pop(CONTINUES_KEY, None)
        fetch = request.meta[META_KEY] = OrdinaryFetch.wrap(request, earlier, is_direct=True)
        self.note_if_listed(fetch)
        if enclosing := _in_middlewares.get():
            self._frontier.finish(enclosing, None)  # It holds the slot that this one waits for.

    async def _run_middlewares(self, request: Request, fetch: Fetch) -> Response | Request:
        _in_middlewares.set(fetch)
        try:
            if fetch.skip_reason:
                raise error_for(fetch.skip_reason)
            if self._is_dry:
                logger.info("Not sent, since this is a dry run: %s", mask_password(request.url))
                raise IgnoreRequest("DRY_RUN sends nothing.")
            if not self._shutdown.reason:
                fetch.begin_attempt()
            result = await self.middleware.download_async(self._send, request)  # type: ignore[arg-type]
            if fetch.target.purpose == "page" and isinstance(result, Response) and self._steps:
                await self._steps.read(fetch, result)
        except (asyncio.CancelledError, Stopped):
            if not (fetch in self._aborting or self._shutdown.reason):
                raise
            self._tasks[fetch].uncancel()
            if not fetch.target.is_direct:
                self.aborted.append(fetch)
            raise Stopped from None
        except FetchError as error:
            if isinstance(error, NotSent) and isinstance(fetch, OrdinaryFetch):
                fetch.log_refusal(error.fault)
            # Scrapy's frames hold the error, and such cycles would pile up on a list of dead hosts.
            raise error.with_traceback(None) from None
        finally:
            del self._tasks[fetch]
            self._aborting.discard(fetch)
            self.active.discard(request)
            if fetch.cache == "expected":
                fetch.cache = "unasked"
            self._frontier.finish(fetch, None)  # A middleware may have answered it.
            if isinstance(fetch, OrdinaryFetch):  # Its spider sees only its own meta.
                request.meta.pop(META_KEY, None)
        if isinstance(result, Request):
            result.meta[CONTINUES_KEY] = fetch
        return result

    async def _send(self, request: Request) -> Response | Request:
        fetch: Fetch = request.meta[META_KEY]
        if fetch.cache == "expected":  # The cache has not answered after all, so it must queue.
            fetch.cache = "missed"
            return request.replace(dont_filter=True)
        if not self._frontier.is_open(fetch) and not self._is_stopped(fetch):
            await self._frontier.open(fetch)
        if self._is_stopped(fetch):
            raise Stopped
        _in_middlewares.set(None)
        self._count("downloader/request_count")
        self._count(f"downloader/request_method_count/{request.method}")
        self._signal(signals.request_reached_downloader, request)
        try:
            response = await self._download(request, fetch)
        except asyncio.CancelledError:
            fetch.note_sent()
            raise
        except CrawlError as error:  # The trouble is ours, so the URL is left for the next run.
            fetch.note_sent()
            self._shutdown.fail(error)
            await asyncio.sleep(0)  # The stop cancels this task too.
            raise Stopped from None
        except Exception as error:
            if not isinstance(error, NotSent):
                self._count("downloader/exception_count")
                self._count(f"downloader/exception_type_count/{global_object_name(type(error))}")
            raise
        else:
            self._signal(signals.response_downloaded, request, response=response)
            return response
        finally:
            self._signal(signals.request_left_downloader, request)

    async def _download(self, request: Request, fetch: Fetch) -> Response:
        steps = None if isinstance(fetch, OrdinaryFetch) else self._steps
        if steps:
            response, result = await self._attempts.send(request, steps.body_options(request))
        else:
            response, result = await self._attempts.send(request)
        if isinstance(fetch, OrdinaryFetch):
            fetch.check_size(response)
        self._count("downloader/response_count")
        self._count(f"downloader/response_status_count/{response.status}")
        self._count("downloader/response_bytes", len(response.body))
        if steps and not (result.is_refusal or result.is_stale or result.status in self._retried):
            return await steps.render(request, response, result.latency)
        return response

    def _signal(self, signal: object, request: Request, **details: Any) -> None:
        if self._engine.has_receivers(signal):
            crawler = self._crawler
            crawler.signals.send_catch_log(
                signal, request=request, spider=crawler.spider, **details
            )
