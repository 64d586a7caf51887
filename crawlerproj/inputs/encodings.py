"""Turns bytes into text. w3lib guesses the encoding, as a browser does, unless it is named."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

from w3lib.encoding import html_encoding

from crawlerproj.inputs.listing import CHUNK, HEAD
from crawlerproj.inputs.streams import Joined, Peekable
from crawlerproj.model.exits import UsageError

NAME_THE_ENCODING = "Name its encoding with -a encoding=, or save it again as UTF-8."

_SAMPLE = 1 << 20
_LINE_END_AFTER_ACCENT = re.compile(rb"[\x80-\xff][^\x80-\xff\r\n]*+[\r\n]")


class Decoder:
    """Reads a stream as text in one encoding.

    ASCII reads the same in all of them, so the guess waits for the first other byte, however far
    down that is. Until then `encoding` is None.
    """

    def __init__(self, name: str, stream: Peekable, encoding: str | None) -> None:
        self._name, self._stream, self.encoding = name, stream, encoding
        head = stream.peek(HEAD)
        self._is_markup = head.lstrip().startswith(b"<")
        self._ascii_start = head[:1024] if head.isascii() else b""  # It may declare the encoding.
        self._line = 1
        if not encoding and not head.isascii():
            self.encoding = self._guess()
        start = head.decode(self.encoding or "ascii", "replace").removeprefix("\ufeff")
        self.head = io.StringIO(start, newline=None).read()

    def open(self, errors: str = "strict") -> IO[str]:
        """Returns the text, with line feeds as line endings. It raises UsageError at a bad byte."""
        chunks = (text.encode(errors="replace") for text in self._texts(errors))
        return io.TextIOWrapper(io.BufferedReader(Joined(chunks)), "utf-8-sig")

    def _guess(self) -> str:
        sample = self._stream.peek(_SAMPLE, enough=_LINE_END_AFTER_ACCENT)
        if self._stream.is_whole:
            sample += b"\n"  # Otherwise a last é would look like UTF-8 that was cut short.
        sample = self._ascii_start + sample
        # A <meta charset> in a cell does not give the table's encoding.
        return html_encoding(None, sample if self._is_markup else sample.replace(b"<", b" "))

    def _texts(self, errors: str) -> Iterator[str]:
        while not self.encoding:
            chunk = self._stream.read(CHUNK)
            if not chunk:
                return
            if chunk.isascii():
                yield self._checked(chunk.decode())
            else:
                self._stream.unread(chunk)
                self.encoding = self._guess()
        decoder = codecs.getincrementaldecoder(self.encoding)(errors)
        is_utf16 = codecs.lookup(self.encoding).name.startswith("utf-16")
        try:
            while chunk := self._stream.read(CHUNK):
                if is_utf16 and b"http" in chunk and b"://" in chunk:
                    raise self._undecodable("part of it is not UTF-16")
                yield self._checked(decoder.decode(chunk))
            yield decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(self.encoding, "replace")
            line = self._line + before.count("\n")
            byte = error.object[error.start]
            raise self._undecodable(f"line {line} has the byte 0x{byte:02X}") from None
        except UnicodeError as error:
            raise self._undecodable(str(error)) from None

    def _checked(self, text: str) -> str:
        if "\0" in text and "h\0t\0t\0p" in text:  # PowerShell's >> leaves such a file.
            raise self._undecodable("all or part of it is UTF-16 or UTF-32")
        self._line += text.count("\n")
        return text

    def _undecodable(self, reason: str) -> UsageError:
        encoding = self.encoding or "utf-8"
        return UsageError(
            f"{self._name} does not decode as {encoding}: {reason}. {NAME_THE_ENCODING}"
        )
