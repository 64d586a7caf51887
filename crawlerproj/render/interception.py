"""Catches a page's requests just before the network, and answers them.

It does not use Playwright's `route`, which approves every preflight, adds CORS headers to each
answer and hides the hops of a redirect. Chromium must get the server's own answers to judge them.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http.client import responses
from typing import Any, NamedTuple

from playwright.async_api import CDPSession, Page
from playwright.async_api import Error as PlaywrightError
from scrapy.http import Headers

from crawlerproj.config.values import is_header_name

_WITHHELD = (
    # They describe the bytes on the wire, not the decoded body that the browser is given.
    *(b"Content-Encoding", b"Content-Length", b"Transfer-Encoding", b"Connection"),
    b"Content-Disposition",
)
_CONTROL = re.compile(rb"[\0\r\n]")


class PageRequest(NamedTuple):
    """One hop of a request that the browser wants to send."""

    id: str
    earlier_hop: str | None  # This is the id of the request that was redirected here.
    kind: str  # Chromium's type of resource, or "Icon" or "Frame"
    url: str
    method: str
    headers: dict[str, str]  # The names are in lower case.
    body: bytes
    fragment: str = ""  # It includes its "#".


class Interceptor:
    """Gives each request to a handler, which must `answer` or `refuse` it."""

    def __init__(self, page: Page, session: CDPSession) -> None:
        self._page, self._session = page, session

    async def start(self, handle: Callable[[PageRequest], Awaitable[None]]) -> None:
        await self._page.unroute_all()  # This removes scrapy-playwright's own route.
        tree = await self._session.send("Page.getFrameTree")
        main_frame = tree["frameTree"]["frame"]["id"]
        self._session.on("Fetch.requestPaused", lambda event: handle(_read(event, main_frame)))
        await self._session.send("Fetch.enable")

    async def answer(
        self, request: PageRequest, status: int, headers: Headers, body: bytes
    ) -> None:
        reply = {
            "requestId": request.id,
            "responseCode": status,
            "responsePhrase": responses.get(status, "Unknown"),
            "binaryResponseHeaders": b64encode(_head(headers)).decode(),
            "body": b64encode(body).decode(),
        }
        try:
            await self._session.send("Fetch.fulfillRequest", reply)
        except PlaywrightError:
            await self.refuse(request)

    async def refuse(self, request: PageRequest) -> None:
        # For a navigation, this reason alone leaves the page as it is.
        reason = "Aborted" if request.kind in ("Document", "Frame") else "BlockedByClient"
        with suppress(PlaywrightError):  # The page has gone, or has called the request off.
            await self._session.send(
                "Fetch.failRequest", {"requestId": request.id, "errorReason": reason}
            )


def _read(event: dict[str, Any], main_frame: str) -> PageRequest:
    request = event["request"]
    headers = {name.lower(): value for name, value in request["headers"].items()}
    kind, accepted = event["resourceType"], headers.get("accept", "")
    if kind == "Document" and event["frameId"] != main_frame:
        kind = "Frame"
    elif kind == "Other" and accepted.startswith("image/"):
        kind = "Icon"
    elif accepted == "text/event-stream" and request["method"] == "GET":
        kind = "EventSource"
    parts = request.get("postDataEntries", ())
    return PageRequest(
        event["requestId"],
        event.get("redirectedRequestId"),
        kind,
        request["url"],
        request["method"],
        headers,
        b"".join(b64decode(part.get("bytes", "")) for part in parts),
        request.get("urlFragment", ""),
    )


def _head(headers: Headers) -> bytes:
    return b"\0".join(
        name + b": " + _CONTROL.sub(b" ", value)
        for name, values in headers.items()
        if name not in _WITHHELD and is_header_name(name.decode("latin-1"))
        for value in values
    )
