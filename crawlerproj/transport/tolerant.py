"""A small HTTP/1.1 client for the servers that browsers accept and libcurl does not.

libcurl still makes the connection, so addresses, proxies and the network rules are as ever.
"""

import asyncio
import re
import socket
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import pycurl

from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import endpoint
from crawlerproj.transport import errors, heads
from crawlerproj.transport.exchange import Exchange
from crawlerproj.transport.quirks import Breakage
from crawlerproj.transport.transfer import Transfer

_PIECE = 64 * 1024
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]+)\s*(?:;.*)?\n", re.DOTALL)

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Enough(Exception):
    """Raised when the transfer wants no more of the body."""


@asynccontextmanager
async def streams_over(
    connection: socket.socket, exchange: Exchange, context: ssl.SSLContext | None
) -> AsyncIterator[Streams]:
    name = endpoint(exchange.fetch.origin)[0].rstrip(".") if context else None
    with connection:
        reader, writer = await asyncio.open_connection(
            sock=connection, ssl=context, server_hostname=name, limit=heads.MOST_BYTES
        )
        try:
            yield reader, writer
        finally:
            writer.transport.abort()


def shown_to(writer: asyncio.StreamWriter) -> list[bytes]:
    """Returns the server's own certificate. Python does not give the rest of the chain."""
    tls = writer.get_extra_info("ssl_object")
    der = tls and tls.getpeercert(binary_form=True)
    return [ssl.DER_cert_to_PEM_cert(der).encode()] if der else []


async def converse(
    connection: socket.socket,
    exchange: Exchange,
    context: ssl.SSLContext | None,
    lines: list[bytes],
) -> None:
    """Sends the request with these header lines. The answer or the fault is put in the transfer."""
    transfer, started = exchange.transfer, time.monotonic()
    try:
        async with streams_over(connection, exchange, context) as (reader, writer):
            message = _message(exchange, lines)
            transfer.was_sent = True
            writer.write(message)
            head = await _read_head(reader)
            transfer.take_head(head, len(message), time.monotonic() - started, shown_to(writer))
            if exchange.request.method != "HEAD" and head.status not in (204, 205, 304):
                await _read_body(reader, head, transfer)
        transfer.check_complete()
    except _Enough:
        pass
    except ssl.SSLCertVerificationError as error:
        code, message_text = pycurl.E_PEER_FAILED_VERIFICATION, error.verify_message
        transfer.breakage = Breakage(code, message_text, verify_code=error.verify_code)
        transfer.fault = errors.certificate_fault(message_text)
    except EOFError:
        transfer.fault = errors.CUT_BODY if transfer.status else errors.NO_ANSWER
    except (OSError, ValueError) as error:
        if transfer.was_sent:
            detail = f"The answer could not be read: {error}."
            transfer.fault = Fault("protocol", detail, isinstance(error, OSError))
        else:
            reason = getattr(error, "reason", None) or "unexpected eof"
            transfer.fault = errors.handshake_fault(reason.lower().replace("_", " "))


def _message(exchange: Exchange, lines: list[bytes]) -> bytes:
    """Returns the request's bytes, as libcurl would make them from these header lines."""
    request, proxy = exchange.request, exchange.route.proxy
    defaults = {b"Host": exchange.fetch.origin.partition("://")[2].encode(), b"Accept": b"*/*"}
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        defaults[b"Content-Length"] = b"%d" % len(request.body)
    relay = proxy if exchange.is_relayed else None
    if login := relay and (request.headers.get(b"Proxy-Authorization") or relay.login):
        defaults[b"Proxy-Authorization"] = login
    given = {re.split(b"[:;]", line, maxsplit=1)[0].title() for line in lines}
    head = [f"{request.method} {exchange.target} HTTP/1.1".encode()]
    head += [b"%b: %b" % field for field in defaults.items() if field[0] not in given]
    for line in lines:
        if b": " in line:
            head.append(line)
        elif line.endswith(b";"):
            head.append(line[:-1] + b":")
    return b"\r\n".join([*head, b"", request.body])


async def _read_head(reader: asyncio.StreamReader) -> heads.Head:
    """Returns the head of the final response, after those of any 1xx responses."""
    while True:
        raw = bytearray(await reader.readexactly(8))
        if not heads.may_be_head(raw):
            raise ValueError("it is not HTTP")
        while not raw.endswith((b"\n\n", b"\n\r\n")):
            raw += await _read_line(reader)
            if len(raw) > heads.MOST_BYTES:
                raise ValueError("its head is over 256 KB")
        head = heads.parse_head(bytes(raw))
        if not 100 <= head.status < 200:
            return head


async def _read_body(reader: asyncio.StreamReader, head: heads.Head, transfer: Transfer) -> None:
    if not head.is_chunked:
        await _copy(reader, head.length, transfer)
        return
    while True:
        size = _CHUNK_SIZE.fullmatch(await _read_line(reader))
        if not size:
            raise ValueError("its chunks are malformed")
        if not int(size[1], 16):
            return
        await _copy(reader, int(size[1], 16), transfer)
        if (await _read_line(reader)).strip():
            raise ValueError("its chunks are malformed")


async def _read_line(reader: asyncio.StreamReader) -> bytes:
    line = await reader.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    return line


async def _copy(reader: asyncio.StreamReader, length: int | None, transfer: Transfer) -> None:
    """Copies `length` bytes to the transfer, or with None all until the connection ends."""
    while length != 0:
        data = await reader.read(min(length or _PIECE, _PIECE))
        if not data and length is None:
            return
        if not data:
            raise EOFError
        if transfer.write(data) is not None:
            raise _Enough
        if length:
            length -= len(data)
