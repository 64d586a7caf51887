"""One reusable libcurl handle, and the response that it is reading."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import pycurl
from scrapy.exceptions import StopDownload
from scrapy.http import Headers

from crawlerproj.model.outcomes import Fault
from crawlerproj.transport.bodies import Body, Spool
from crawlerproj.transport.decoding import Decoder, DecodingError, encodings_in
from crawlerproj.transport.heads import Head
from crawlerproj.transport.quirks import Breakage, Quirks
from crawlerproj.transport.tls import shown_to

_ABORT = 0  # libcurl aborts at any count but that of the bytes given.
_NO_LIMIT = 1 << 62
# A Brotli or zstd decoder holds up to 16 MiB until its body ends. So only a few bodies are decoded
# as they come, and the others are held compressed, to be decoded one at a time at their ends.
_MOST_LARGE_WINDOWS = 4
_MOST_HELD_COMPRESSED = 16 << 20
_PIECE = 64 * 1024


class WholeBody(NamedTuple):
    """What one unbroken answer would have given, for a file that came in several parts."""

    headers: Headers
    body: bytes
    is_truncated: bool


class Sink(Protocol):
    """Takes a whole body as it comes. What a method raises ends the request."""

    request_headers: dict[bytes, bytes]  # `prepare` sets these, to ask for the rest of a file.
    # `begin` sets these three.
    archive: bytes | None  # This names the file's own compression, as Content-Encoding would.
    is_endless: bool  # It is a live stream, such as a camera's.
    is_continuation: bool  # The body is a later part of a file, so it is never decoded.

    def prepare(self) -> None:
        """Is called just before the request is sent."""

    def begin(self, status: int, headers: Headers) -> bool:
        """Returns True if it wants this response's body."""

    def write(self, piece: bytes, is_decoded: bool) -> bool:
        """Returns True if the response should hold this piece too."""

    def interrupt(self, fault: Fault) -> Fault:
        """Is called when the body breaks off. Returns the fault, with any progress noted."""

    async def finish(self) -> WholeBody | None:
        """Returns the whole file's response if this body was its last part."""

    def discard(self) -> None: ...


class _TolerantAnswer(NamedTuple):
    """What libcurl's handle would know, had it read the answer."""

    head: Head
    request_size: int
    latency: float
    certificates: list[bytes]


class Transfer:
    """Collects one response at a time, from its own handle or from the tolerant client."""

    def __init__(self, fixed: Mapping[int, Any], spool: Spool) -> None:
        self.curl = pycurl.Curl()
        self.body, self._spool = Body(spool), spool
        self._compressed: Body | None = None  # This holds a body that waits to be decoded.
        self._decoder: Decoder | None = None
        self._counts_as_large_window = False
        self.quirks: Quirks | None = None  # The handle is set up for these.
        # These are its options for the proxy and the addresses.
        self.way: Mapping[int, Any] | None = None
        self._lines: list[bytes] = []
        self._options: dict[int, Any] = {}
        self._is_plain = True
        for option, value in fixed.items():
            self.curl.setopt(option, value)
        self.curl.setopt(pycurl.HEADERFUNCTION, self._lines.append)
        self.curl.setopt(pycurl.WRITEFUNCTION, self.write)
        self.sink: Sink | None = None
        self.reset(0)

    def reset(self, max_size: int, decodes: bool = True) -> None:
        self._lines.clear()
        self.release()
        self._room, self._decodes = max_size or _NO_LIMIT, decodes
        self._headers: Headers | None = None
        self._has_begun_body = self._keeps_archive = False
        self._tolerant: _TolerantAnswer | None = None
        self.received = 0
        self.first_piece_at = self.last_piece_at = 0.0
        self.truncated = self.was_sent = self.was_held_back = self.was_refused_slot = False
        self.peer: str | None = None  # Only the tolerant client's connection sets this.
        self.fault: Fault | None = None
        self.breakage: Breakage | None = None
        self.error: BaseException | None = None  # libcurl would swallow an error in a callback.
        self.watcher: Callable[[bytes], None] | None = None

    def release(self) -> None:
        """Lets go of the body, and of a saved one that was not finished."""
        self.body.clear()
        self.drop_decoder()
        if self.sink:
            self.sink.discard()
            self.sink = None

    def drop_decoder(self) -> None:
        """Frees the decoder's window, once no more of the body will come."""
        if self._decoder:
            self._keeps_archive, self._decoder = self._decoder.keeps_archive, None
            self._spool.large_windows -= self._counts_as_large_window
            self._counts_as_large_window = False
        if self._compressed:
            self._compressed.clear()
            self._compressed = None

    async def finish_sink(self, status: int) -> WholeBody | None:
        if not (self.sink and (self._has_begun_body or self.sink.begin(status, self.headers))):
            return None
        whole, self.sink = await self.sink.finish(), None
        return whole

    @property
    def range_headers(self) -> dict[bytes, bytes]:
        return self.sink.request_headers if self.sink else {}

    def set(self, option: int, value: Any) -> None:
        """Sets an option if it has changed, since options last from one request to the next."""
        if self._options.get(option) != value:
            self._options[option] = value
            self.curl.setopt(option, value)

    def set_all(self, options: Mapping[int, Any]) -> None:
        if not options.items() <= self._options.items():
            for option, value in options.items():
                self.set(option, value)

    def set_method(self, method: str, body: bytes) -> None:
        is_plain = method == "GET" and not body
        if is_plain and self._is_plain:
            return
        self._is_plain = is_plain
        self.curl.setopt(pycurl.HTTPGET, 1)
        if method == "HEAD":
            self.curl.setopt(pycurl.NOBODY, 1)
        elif body or method in ("POST", "PUT", "PATCH"):
            self.curl.setopt(pycurl.POSTFIELDS, body)
        self.curl.setopt(pycurl.CUSTOMREQUEST, None if is_plain else method)

    def expect_tolerant_answer(self) -> None:
        """Stops reading from libcurl's handle, which still describes an earlier request."""
        self._tolerant = _TolerantAnswer(Head(0, [], False, None), 0, 0, [])

    def take_head(
        self, head: Head, request_size: int, latency: float, certificates: list[bytes]
    ) -> None:
        self._tolerant = _TolerantAnswer(head, request_size, latency, certificates)
        self._lines += head.lines

    def watch(self, data: bytes) -> int | None:
        try:
            if self.watcher:
                self.watcher(data)
        except StopDownload as stop:
            self.error = stop
            return _ABORT
        return None

    @property
    def status(self) -> int | None:
        answer = self._tolerant
        code: int = answer.head.status if answer else self.curl.getinfo(pycurl.RESPONSE_CODE)
        return code if code >= 200 else None

    @property
    def failure(self) -> Fault:
        assert self.fault
        return self.fault

    @property
    def has_reached_server(self) -> bool:
        """Returns True if any of the request may have gone out."""
        return self.was_sent or self.request_size > 0

    @property
    def request_size(self) -> int:
        answer = self._tolerant
        return answer.request_size if answer else self.curl.getinfo(pycurl.REQUEST_SIZE)

    @property
    def latency(self) -> float:
        answer = self._tolerant
        return answer.latency if answer else self.curl.getinfo(pycurl.STARTTRANSFER_TIME)

    @property
    def certificates(self) -> list[bytes]:
        return self._tolerant.certificates if self._tolerant else shown_to(self.curl)

    @property
    def status_line(self) -> bytes:
        return self._lines[self._head_start()] if self._lines else b""

    @property
    def has_whole_head(self) -> bool:
        if self._has_begun_body:
            return True
        return not all(map(bytes.strip, self._lines[self._head_start() :]))  # Trailers may follow.

    @property
    def headers(self) -> Headers:
        if self._headers is None:
            fields: dict[bytes, list[bytes]] = {}
            for line in self._lines[self._head_start() + 1 :]:
                name, colon, value = line.partition(b":")
                if colon:
                    fields.setdefault(name.rstrip().title(), []).append(value.strip())
            self._headers = Headers()
            dict.update(self._headers, fields)  # The names are already as Headers would spell them.
        return self._headers

    @property
    def is_framed(self) -> bool:
        """Returns True if HTTP says where the body ends, and not only the connection's end."""
        if answer := self._tolerant:
            return answer.head.is_chunked or answer.head.length is not None
        is_chunked = b"chunked" in (self.headers.get(b"Transfer-Encoding") or b"").lower()
        has_length = b"Content-Length" in self.headers
        return is_chunked or has_length or self.status_line.startswith(b"HTTP/2")

    @property
    def is_flowing(self) -> bool:
        """Returns True if the body has been coming for longer than it has now been silent."""
        silence = time.monotonic() - self.last_piece_at
        return self.received > 0 and silence < self.last_piece_at - self.first_piece_at

    @property
    def is_decoded(self) -> bool:
        """Returns True if the body no longer has the Content-Encoding that it was sent with."""
        return bool(self._encodings()) and not self._keeps_archive

    @property
    def is_held_compressed(self) -> bool:
        return self._compressed is not None

    def check_complete(self) -> None:
        self.decode_held()
        was_ended_by_us = self.fault or self.error or (self.truncated and not self.sink)
        if self._decoder and not (was_ended_by_us or self._decoder.has_ended(self.is_framed)):
            self.fault = Fault("protocol", "The compressed body was cut short.", True)

    def decode_held(self) -> bool:
        """Decodes what was held compressed. Returns False if the transfer must end there."""
        held, self._compressed = self._compressed, None
        if held is None:
            return True
        data = held.read()
        held.clear()
        return all(self._take(data[at : at + _PIECE]) for at in range(0, len(data), _PIECE))

    def write(self, data: bytes) -> int | None:
        """Takes the next bytes of the body. Returns None to go on."""
        self.last_piece_at = time.monotonic()
        self.received += len(data)
        if not self._take(data):
            return _ABORT
        is_too_long_to_hold = self._compressed and (
            self.received > min(self._room, _MOST_HELD_COMPRESSED)
        )
        if is_too_long_to_hold and not self.decode_held():
            return _ABORT
        return self.watch(data) if self.watcher else None

    def _take(self, data: bytes) -> bool:
        """Passes the bytes to the body and the sink. Returns False if the transfer must end."""
        try:
            self.begin_body()
            if self._compressed:
                self._compressed.append(data)
                return True
            for piece in self._decoder.feed(data) if self._decoder else (data,):
                is_decoded = bool(self._decoder and not self._decoder.keeps_archive)
                if self.sink and not (self.sink.write(piece, is_decoded) and self._room > 0):
                    self.truncated = self.truncated or bool(piece)
                    continue
                self.truncated = len(piece) > self._room
                self.body.append(piece[: self._room])
                self._room -= len(piece)
                if self.truncated and not self.sink:
                    return False
        except DecodingError as error:
            self.fault = error.fault
            return False
        except Exception as error:
            self.error = error
            return False
        return True

    def begin_body(self) -> None:
        """Chooses the sink and the decoder by the headers, unless that has been done."""
        if self._has_begun_body:
            return
        self.first_piece_at, self._has_begun_body = self.last_piece_at, True
        if self.sink and not self.sink.begin(self._status_in_head(), self.headers):
            self.sink = None
        if self.sink and self.sink.is_continuation:
            self._keeps_archive = True
            return
        if not (encodings := self._encodings()):
            return
        self._decoder = Decoder(encodings, self.sink.archive if self.sink else None)
        if not self._decoder.has_large_window:
            return
        if self._spool.large_windows < _MOST_LARGE_WINDOWS:
            self._spool.large_windows += 1
            self._counts_as_large_window = True
        else:
            self._compressed = Body(self._spool)

    def _encodings(self) -> list[bytes]:
        given = self._decodes and dict.get(self.headers, b"Content-Encoding")
        return encodings_in(b",".join(given)) if given else []

    def _status_in_head(self) -> int:
        """Returns the status from the head's text, since a running handle cannot be asked."""
        digits = re.search(rb"\s(\d{3})", self.status_line)
        return int(digits[1]) if digits else 0

    def _head_start(self) -> int:
        """Returns the index of the last status line. A 1xx or a proxy's head may come first."""
        lines = self._lines
        if b"".join(lines).find(b"HTTP/", 1) < 0:
            return 0
        for index in range(len(lines) - 1, 0, -1):
            if lines[index].startswith(b"HTTP/") and not lines[index - 1].strip():
                return index
        return 0
