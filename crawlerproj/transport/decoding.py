"""Content decoding in bounded steps.

libcurl would take a gzip stream that stops half way for complete, and would fail on names such
as `utf-8` in Content-Encoding, which browsers ignore.
"""

import sys
import zlib
from collections.abc import Iterator
from typing import Protocol

import brotli

from crawlerproj.model.outcomes import Fault

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ACCEPT_ENCODING = b"gzip, deflate, br, zstd"

_LIBRARY_ERRORS = (zlib.error, brotli.error, zstd.ZstdError)
_STEP = 256 * 1024

# Decoding runs on the event loop, so its work must stay in proportion to the bytes received.
_MOST_LAYERS = 3
_FREE_BETWEEN_LAYERS, _RATIO_BETWEEN_LAYERS = 256 * 1024, 4
_FREE_OUTPUT, _RATIO_OF_OUTPUT = 64 << 20, 1100  # One layer of gzip cannot pass 1,032 to 1.
_FREE_STREAMS, _BYTES_PER_STREAM = 1000, 100

_ZSTD_WINDOW_LOG = 23  # 8 MiB, the most that RFC 9659 allows in HTTP
_BROTLI_LARGE_WINDOW = 0x11  # A stream whose window is over 16 MiB begins with this byte.
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_TRAILER = 8
_HAS_CRC, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16
_FLUSH_MARK = b"\0\0\xff\xff"


class DecodingError(Exception):
    def __init__(self, detail: str, error: str = "protocol") -> None:
        self.fault = Fault(error, detail)


class _Layer(Protocol):
    streams: int  # This counts the gzip members or zstd frames that have begun.

    @property
    def is_complete(self) -> bool: ...

    def feed(self, data: bytes) -> Iterator[bytes]: ...


class _Zlib:
    """Reads gzip's and zlib's wrappers itself, as browsers check no trailer and need none."""

    def __init__(self, is_gzip: bool) -> None:
        self._is_gzip, self.streams = is_gzip, 0
        self._stream: zlib._Decompress | None = None
        self._between = b""  # These bytes have come since the last stream ended.
        self._last_bytes = b""
        self._has_ended = self._is_in_padding = False

    @property
    def is_complete(self) -> bool:
        return self._stream is None and self._has_ended

    @property
    def is_flushed(self) -> bool:
        return self._last_bytes == _FLUSH_MARK

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._last_bytes = (self._last_bytes + data[-4:])[-4:]
        while data and not self._is_in_padding:
            if self._stream is None:
                self._between += data
                start = self._next_start() if self._has_ended else self._first_start()
                if start is None:
                    return
                data, self._between = self._between[start:], b""
                self._stream = zlib.decompressobj(-zlib.MAX_WBITS)
                self.streams += 1
            stream = self._stream
            while piece := stream.decompress(data, _STEP):
                yield piece
                data = stream.unconsumed_tail
                if stream.eof:
                    break
            data = stream.unused_data
            if stream.eof:
                self._stream, self._has_ended = None, True
                yield b""  # This lets the caller count members that hold nothing.

    def _first_start(self) -> int | None:
        """Returns where the deflate stream begins, or None until enough has come to tell."""
        start = self._between
        if len(start) < 2:
            return None
        if start.startswith(_GZIP_MAGIC[:2]):
            return _gzip_header_end(start, 0)
        if start[0] & 0x0F == 8 and int.from_bytes(start[:2]) % 31 == 0:
            return 2
        if self._is_gzip:
            raise zlib.error("no gzip header")
        return 0  # Half of the servers that say `deflate` leave out its zlib header.

    def _next_start(self) -> int | None:
        """Returns where the next gzip member's stream begins, or None if none has come."""
        following = self._between[_GZIP_TRAILER : _GZIP_TRAILER + len(_GZIP_MAGIC)]
        if following == _GZIP_MAGIC:
            return _gzip_header_end(self._between, _GZIP_TRAILER)
        self._is_in_padding = not _GZIP_MAGIC.startswith(following)
        return None


def _gzip_header_end(data: bytes, start: int) -> int | None:
    """Returns where a gzip header (RFC 1952) ends, or None while it is incomplete."""
    end = start + 10
    if len(data) < end:
        return None
    flags = data[start + 3]
    if flags & _HAS_EXTRA:
        end += 2 + int.from_bytes(data[end : end + 2], "little")
    for text in (_HAS_NAME, _HAS_COMMENT):
        if flags & text:
            end = data.find(0, end) + 1 or len(data) + 1
    if flags & _HAS_CRC:
        end += 2
    if end > _STEP:
        raise zlib.error("endless gzip header")
    return end if end <= len(data) else None


class _Brotli:
    def __init__(self) -> None:
        self._stream, self.streams = brotli.Decompressor(), 0

    @property
    def is_complete(self) -> bool:
        return bool(self._stream.is_finished())

    def feed(self, data: bytes) -> Iterator[bytes]:
        if data and not self.streams:
            self.streams = 1
            if data[0] == _BROTLI_LARGE_WINDOW:
                raise DecodingError("The body's Brotli window is over the limit of 16 MiB.")
        while not self.is_complete:
            piece = self._stream.process(data, output_buffer_limit=_STEP)
            yield piece
            if not piece and self._stream.can_accept_more_data():
                return
            data = b""


class _Zstd:
    def __init__(self) -> None:
        self.streams = 0
        self._begin_frame()

    @property
    def is_complete(self) -> bool:
        return self._stream.eof

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data or not (self._stream.eof or self._stream.needs_input):
            if self._stream.eof:
                self._begin_frame()
            try:
                piece = self._stream.decompress(data, _STEP)
            except zstd.ZstdError as error:
                if "too much memory" in str(error):
                    detail = "The body's zstd window is over the limit of 8 MiB."
                    raise DecodingError(detail) from None
                raise
            yield piece
            data = self._stream.unused_data if self._stream.eof else b""

    def _begin_frame(self) -> None:
        limit: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_LOG}
        self._stream = zstd.ZstdDecompressor(options=limit)
        self.streams += 1


class _Archive:
    """Leaves a compressed file as it is, unless the server has really compressed it once more.

    Many servers label a .tar.gz with `Content-Encoding: gzip` and send the file unchanged. Only
    the start of the decoded body tells the two cases apart.
    """

    def __init__(self, layer: _Layer, magic: bytes) -> None:
        self._layer, self._magic = layer, magic
        self._held = self._start = b""
        self.is_kept: bool | None = None if magic else True  # None until the start has come
        self.streams = 0

    @property
    def is_complete(self) -> bool:
        return self.is_kept or self._layer.is_complete

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self.is_kept is None:
            yield from self._decide(data)
        elif self.is_kept:
            yield data
        else:
            for piece in self._layer.feed(data):
                self.streams = self._layer.streams
                yield piece

    def _decide(self, data: bytes) -> Iterator[bytes]:
        self._held += data
        pieces = self._layer.feed(data)
        try:
            while len(self._start) < len(self._magic) and (piece := next(pieces, None)) is not None:
                self._start += piece
        except (DecodingError, *_LIBRARY_ERRORS):
            self.is_kept = True
        if self._start.startswith(self._magic):
            self.is_kept = False
            yield self._start
            yield from pieces
        elif self.is_complete or len(self._start) >= len(self._magic) or len(self._held) > _STEP:
            self.is_kept = True
            yield self._held


def encodings_in(header: bytes) -> list[bytes]:
    """Returns the encodings that we can undo, in the order in which they were applied."""
    names = (name.strip().removeprefix(b"x-") for name in header.lower().split(b","))
    return [name for name in names if name in (b"gzip", b"deflate", b"br", b"zstd")]


class Decoder:
    """Undoes a body's encodings piece by piece. `archive` is the file's own compression, if any."""

    def __init__(self, encodings: list[bytes], archive: bytes | None = None) -> None:
        if len(encodings) > _MOST_LAYERS:
            raise DecodingError(f"The body is compressed more than {_MOST_LAYERS} times over.")
        self.has_large_window = b"br" in encodings or b"zstd" in encodings
        self._layers = [_layer_for(name) for name in reversed(encodings)]
        if encodings[0] == archive:
            magic = {b"gzip": _GZIP_MAGIC, b"zstd": _ZSTD_MAGIC}.get(encodings[0], b"")
            self._layers[-1] = _Archive(self._layers[-1], magic)
        self._received = self._between_layers = self._output = 0

    @property
    def keeps_archive(self) -> bool:
        last = self._layers[-1]
        return isinstance(last, _Archive) and bool(last.is_kept)

    def has_ended(self, is_framed: bool) -> bool:
        """Returns True if the body is whole. A stream that was only flushed needs HTTP framing."""
        return all(
            layer.is_complete or (is_framed and isinstance(layer, _Zlib) and layer.is_flushed)
            for layer in self._layers
        )

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yields the decoded pieces. Raises DecodingError."""
        self._received += len(data)
        try:
            yield from self._through(0, data)
        except _LIBRARY_ERRORS:
            raise DecodingError("The body is not compressed as its header says.") from None

    def _through(self, index: int, data: bytes) -> Iterator[bytes]:
        layer, is_last = self._layers[index], index == len(self._layers) - 1
        for piece in layer.feed(data):
            if is_last:
                self._output += len(piece)
            else:
                self._between_layers += len(piece)
            self._check_limits(layer)
            yield from (piece,) if is_last else self._through(index + 1, piece)

    def _check_limits(self, layer: _Layer) -> None:
        received = self._received
        if self._between_layers > _FREE_BETWEEN_LAYERS + _RATIO_BETWEEN_LAYERS * received:
            raise DecodingError(
                "The body is compressed more than once, and its inner layers are over"
                f" {_RATIO_BETWEEN_LAYERS} times as large as what was sent."
            )
        if layer.streams > _FREE_STREAMS + received // _BYTES_PER_STREAM:
            raise DecodingError(
                f"The body is made of over {_FREE_STREAMS:,} tiny compressed parts."
            )
        if self._output > _FREE_OUTPUT + _RATIO_OF_OUTPUT * received:
            detail = f"The body unpacks to over {_RATIO_OF_OUTPUT:,} times its size."
            raise DecodingError(detail, "too_large")


def _layer_for(name: bytes) -> _Layer:
    match name:
        case b"br":
            return _Brotli()
        case b"zstd":
            return _Zstd()
    return _Zlib(is_gzip=name == b"gzip")
