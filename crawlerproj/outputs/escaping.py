"""Escapes text from lists and pages, so that it cannot control a terminal or be a formula."""

import codecs
import io
import re
from typing import IO

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)*%?|[+-]")
FORMULA_STARTS = frozenset("=+-@\t\r\n ＝＋－＠")


def escape_controls(text: str, keep: str = "") -> str:
    """Returns the text with its control characters, but for those in `keep`, shown as escapes."""
    return _CONTROL.sub(lambda c: c[0] if c[0] in keep else f"\\u{ord(c[0]):04x}", text)


def for_terminal(text: str) -> str:
    return escape_controls(text.replace("\r\n", "\n"), keep="\n")


class TerminalFile(io.RawIOBase):
    """Writes to a terminal, with control characters shown as escapes."""

    def __init__(self, terminal: IO[bytes]) -> None:
        self._terminal = terminal
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._terminal.write(for_terminal(self._decode(bytes(data))).encode())
        self._terminal.flush()
        return len(data)

    def close(self) -> None:
        super().close()
        self._terminal.close()


def as_cell(text: str) -> str:
    """Returns the text for a CSV cell, with an apostrophe in front if it looks like a formula."""
    if text[:1] not in FORMULA_STARTS or _NUMBER.fullmatch(text):
        return text
    is_harmless = text[0] in " \n" and text.lstrip()[:1] not in FORMULA_STARTS
    return text if is_harmless else "'" + text
