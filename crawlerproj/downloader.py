"""Scrapy's downloader interface, on the frontier and libcurl."""

import asyncio
import logging
from contextvars import ContextVar
from typing import Any, Protocol, cast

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

from crawlerproj.engine.feedback import FeedbackReader
from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.engine.network_watch import NetworkWatch
from crawlerproj.engine.offline import MISSED_KEY, OFFLINE_KEY
from crawlerproj.engine.ordinary import CONTINUES_KEY, OrdinaryFetch
from crawlerproj.engine.scrapy_internals import EngineView, keep_suffix_list_offline
from crawlerproj.engine.shutdown import Shutdown
from crawlerproj.extensions.closespider import CloseSpider
from crawlerproj.frontier.feedback import HostFeedback
from crawlerproj.model.exits import CrawlError
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.masking import mask_password
from crawlerproj.model.outcomes import WRONG_PROXY_LOGIN
from crawlerproj.pages.reader import PageReader
from crawlerproj.transport.errors import (
    FetchError,
    NotSent,
    OutOfDescriptors,
    Stopped,
    error_for,
    fault_of,
)
from crawlerproj.transport.handler import CurlDownloadHandler
from crawlerproj.transport.responses import WAITED_KEY

logger = logging.getLogger(__name__)

# The fetch whose middlewares are running, in case one of them makes a request of its own.
_in_middlewares: ContextVar[Fetch | None] = ContextVar("in_middlewares", default=None)


def downloader_of(crawler: Crawler) -> "Downloader":
    return cast(Downloader, crawler.engine.downloader)


class PageRenderer(Protocol):
    async def render(self, request: Request, response: Response, spent: float) -> Response: ...

    def is_full(self) -> bool:
        """While this is true, no more pages are fetched."""


class Downloader:
    """Sends each request through the downloader middlewares, and tells the frontier how it went.

    It has no queues. A request from the scheduler has had its turn, and starts at once; one from
    `engine.download_async` first waits for a turn. A stop aborts the former at once, and the
    latter once the callbacks and pipelines have had their time. Both end with `Stopped`.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, settings = crawler, crawler.settings
        self._frontier, self._shutdown = FrontierService.of(crawler), Shutdown.of(crawler)
        self._engine = EngineView(crawler, self._is_reader_full)
        self.curl = CurlDownloadHandler(crawler, self._frontier, self._engine)
        self.handlers = DownloadHandlers(crawler)
        self.middleware = build_from_crawler(DownloaderMiddlewareManager, crawler)
        keep_suffix_list_offline()
        custom = settings.getdict("DOWNLOAD_HANDLERS")
        self._curl_schemes = tuple(f"{s}:" for s in ("http", "https") if s not in custom)
        self._retried = set(settings["RETRY_HTTP_CODES"])
        self._feedback = FeedbackReader(crawler)
        self.network = NetworkWatch(crawler, self.curl.router)
        self._count = crawler.stats.inc_value
        self._tasks: dict[Fetch, asyncio.Task[Response | Request]] = {}
        self._aborting: set[Fetch] = set()
        self.active: set[Request] = set()
        self.aborted: list[Fetch] = []  # those from the scheduler, for JOBDIR to keep
        self.slots: dict[str, Any] = {}  # Scrapy's tools expect the name
        self.renderer: PageRenderer | None = None
        self.reader: PageReader | None = None
        self.is_fed_by_frontier = False  # as it is unless a project has its own scheduler
        self._is_dry = settings["DRY_RUN"]
        self._shutdown.on_stop.append(self._abort_scheduled)
        self._shutdown.on_cut_off.append(self.abort)
        crawler.signals.connect(self.curl.close, signals.engine_stopped)

    def needs_backout(self) -> bool:
        if not self.is_fed_by_frontier:
            return len(self.active) >= self._frontier.frontier.limits.concurrency
        if self._is_reader_full() or self._holds_the_last_pages():
            return True
        return self.renderer is not None and self.renderer.is_full()

    def _holds_the_last_pages(self) -> bool:
        """Whether a count limit will be reached by the pages that are being parsed."""
        if self.reader is None or not (pages := self.reader.pages):
            return False
        left = map(CloseSpider.of(self._crawler).left, ("pagecount", "itemcount"))
        return any(count is not None and pages >= count for count in left)

    def _is_reader_full(self) -> bool:
        return self.reader is not None and self.reader.is_full()

    def get_slot_key(self, request: Request) -> str:
        """Scrapy's own scheduler sorts its queues by this."""
        return str(request.meta.get("download_slot") or urlparse_cached(request).hostname or "")

    def close(self) -> None:
        pass

    def abort(self) -> None:
        for fetch in self._tasks:
            self._abort(fetch)

    def _abort_scheduled(self) -> None:
        for fetch in self._tasks:
            if not fetch.target.is_direct:
                self._abort(fetch)

    def _abort(self, fetch: Fetch) -> None:
        if fetch not in self._aborting:
            self._aborting.add(fetch)
            task = self._tasks[fetch]
            # Later, so that a task that has yet to begin gets as far as its try block.
            task.get_loop().call_soon(task.cancel)

    def _is_stopped(self, fetch: Fetch) -> bool:
        shutdown = self._shutdown
        return shutdown.has_cut_off if fetch.target.is_direct else shutdown.reason is not None

    def fetch(self, request: Request) -> Deferred[Response | Request]:
        """Gives the response, or a request that the engine then hands to the scheduler."""
        if not self._has_had_its_turn(request):
            self._admit_direct(request)
        return Deferred.fromFuture(self.start(request))

    def start(self, request: Request) -> asyncio.Task[Response | Request]:
        fetch: Fetch = request.meta[META_KEY]
        self.active.add(request)
        task = self._tasks[fetch] = asyncio.create_task(self._run_middlewares(request, fetch))
        return task

    def note_if_listed(self, fetch: OrdinaryFetch) -> None:
        """Counts an ordinary request's origin as listed, unless a page or a redirect led to it."""
        meta = fetch.request.meta
        if not (meta.get("depth") or meta.get("redirect_urls")):
            self.curl.headers.note_listed(fetch.host, fetch.origin)

    def _has_had_its_turn(self, request: Request) -> bool:
        fetch: Fetch | None = request.meta.get(META_KEY)
        if fetch is None or fetch in self._tasks:  # the latter is a copy of another's meta
            return False
        needs_none = fetch.skip_reason is not None or OFFLINE_KEY in request.meta
        return needs_none or self._frontier.is_open(fetch)

    def _admit_direct(self, request: Request) -> None:
        """For `engine.download_async`, as media pipelines and some middlewares use it."""
        earlier = request.meta.pop(CONTINUES_KEY, None)
        request.meta.pop(OFFLINE_KEY, None)
        fetch = request.meta[META_KEY] = OrdinaryFetch.wrap(request, earlier, is_direct=True)
        self.note_if_listed(fetch)
        if enclosing := _in_middlewares.get():
            self._frontier.finish(enclosing, None)  # it holds the place that this one waits for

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
            if self.reader and fetch.target.purpose == "page" and isinstance(result, Response):
                await self.reader.read(fetch, result)  # here, so that a stop aborts it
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
            request.meta.pop(OFFLINE_KEY, None)
            self._frontier.finish(fetch, None)
            if isinstance(fetch, OrdinaryFetch):  # its spider sees only its own meta
                request.meta.pop(META_KEY, None)
        if isinstance(result, Request):
            result.meta[CONTINUES_KEY] = fetch
        return result

    async def _send(self, request: Request) -> Response | Request:
        fetch: Fetch = request.meta[META_KEY]
        if OFFLINE_KEY in request.meta:  # the cache has not answered after all
            return request.replace(dont_filter=True, meta=request.meta | {MISSED_KEY: True})
        if not self._frontier.is_open(fetch) and not self._is_stopped(fetch):
            await self._frontier.turn(fetch)
        if self._is_stopped(fetch):
            raise Stopped
        _in_middlewares.set(None)
        self._count("downloader/request_count")
        self._count(f"downloader/request_method_count/{request.method}")
        self._signal(signals.request_reached_downloader, request)
        started = self.network.begin_request()
        try:
            response = await self._download(request, fetch, started)
        except asyncio.CancelledError:
            fetch.note_sent()
            raise
        except CrawlError as error:  # our trouble, so the URL is left for the next run
            fetch.note_sent()
            self._shutdown.fail(error)
            await asyncio.sleep(0)  # the stop cancels this task too
            raise Stopped from None
        except Exception as error:
            await self._note_failure(fetch, error, started)
            raise
        else:
            self._signal(signals.response_downloaded, request, response=response)
            return response
        finally:
            self._signal(signals.request_left_downloader, request)

    async def _download(self, request: Request, fetch: Fetch, started: float) -> Response:
        if request.url.startswith(self._curl_schemes):
            response = await self.curl.download_request(request)
            self.network.note_answer(fetch.origin)
            if isinstance(fetch, OrdinaryFetch):
                fetch.adapt_response(response)
        else:
            response = await self._download_with_other_handler(request, fetch)
        status, latency = response.status, self._frontier.seconds_open(fetch)
        latency -= request.meta.pop(WAITED_KEY, 0)  # that was not the host's doing
        self._count("downloader/response_count")
        self._count(f"downloader/response_status_count/{status}")
        self._count("downloader/response_bytes", len(response.body))
        is_timed = not self.network.stood_still(started)
        feedback = self._feedback.read(fetch, response, latency if is_timed else None)
        fetch.note_response(status, feedback.is_refusal)
        if self.renderer and not (feedback.is_refusal or status in self._retried):
            self._frontier.release(fetch, feedback)  # the page's subrequests need its place
            return await self.renderer.render(request, response, latency)
        self._frontier.finish(fetch, feedback)
        return response

    async def _download_with_other_handler(self, request: Request, fetch: Fetch) -> Response:
        """The handler makes its own connection, so the host's addresses are judged beforehand."""
        router = self.curl.router
        if request.url.startswith(("http:", "https:")) and router.rules.apply(fetch.from_public):
            await router.judge_if_known(urlparse_cached(request).hostname or "", fetch)
        if fetch.target.purpose == "robots":  # ours cuts a long file off, where others would fail
            request.meta.pop("download_maxsize", None)
        return await self.handlers.download_request_async(request)

    async def _note_failure(self, fetch: Fetch, error: Exception, started: float) -> None:
        fault = fault_of(error)
        if isinstance(error, OutOfDescriptors | NotSent):
            return  # nothing was sent
        if fault and await self.network.is_our_fault(error, fault, started):
            fetch.excuse()
            return
        status = error.status if isinstance(error, FetchError) else None
        fetch.note_sent(status)
        self._count("downloader/exception_count")
        self._count(f"downloader/exception_type_count/{global_object_name(type(error))}")
        is_about_host = fault and not fault.detail.startswith(WRONG_PROXY_LOGIN)
        if is_about_host and self._frontier.is_open(fetch):
            latency = self._frontier.seconds_open(fetch)
            addresses = self.curl.router.resolver.known(fetch.host)
            address = addresses[0] if addresses else None
            self._frontier.finish(fetch, HostFeedback(status, fault, latency, address=address))

    def _signal(self, signal: object, request: Request, **details: Any) -> None:
        if self._engine.has_receivers(signal):
            crawler = self._crawler
            crawler.signals.send_catch_log(
                signal, request=request, spider=crawler.spider, **details
            )
