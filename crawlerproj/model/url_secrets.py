"""Keeps out of every file the values that a job's URLs take from the environment.

In memory, URLs are whole. On their way to the ledger or an output, each such value is replaced by
a marker with its variable's name, as in `?key=<KEY>`. The ledger's markers are turned back into
values when it is read, so resuming, comparing and following links see the real URLs.

A server may echo a value with other percent-encoding. The marker then has a number that stands for
that spelling, as in `<KEY:4>`, so that the text comes back exactly as it was.
"""

import json
import os
import re
from collections.abc import Iterable
from functools import partial
from hashlib import pbkdf2_hmac
from typing import Any, NamedTuple
from urllib.parse import quote, unquote


class Secret(NamedTuple):
    """A value that is hidden wherever the text `prefix` precedes it and `lookahead` matches."""

    name: str
    value: str
    prefix: str = ""
    lookahead: str = ""


class UrlSecrets:
    """Replaces secrets by their markers, and back. It is false if there are none."""

    def __init__(self, secrets: Iterable[Secret] = ()) -> None:
        # The longest goes first, since one value may contain another.
        self.secrets = sorted(secrets, key=lambda secret: -len(secret.value))
        self._parts = {secret.name: _spellings_by_part(secret.value) for secret in self.secrets}
        self._patterns = [
            re.compile(f"({pattern_for(prefix)}){_pattern(self._parts[name])}{lookahead}")
            for name, _, prefix, lookahead in self.secrets
        ]
        names = "|".join(map(re.escape, self._parts))
        self._marker = re.compile(rf"<({names})(?::([0-9a-f]+))?(!*)>")

    def __bool__(self) -> bool:
        return bool(self.secrets)

    def hide(self, value: Any) -> Any:
        """Returns a text, or a list, tuple or dict of any depth, with markers for the secrets."""
        if isinstance(value, dict):
            return {key: self.hide(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return getattr(value, "_make", type(value))(map(self.hide, value))
        if isinstance(value, str):
            for secret, pattern in zip(self.secrets, self._patterns, strict=True):
                value = pattern.sub(partial(self._marker_for, secret.name), value)
        return value

    def encode(self, text: str) -> str:
        """Returns the text for the ledger, which `decode` turns back.

        Text that only looks like a marker gets a "!". Otherwise a server could send a marker as
        its ETag, and be sent the secret in the next run.
        """
        return str(self.hide(self._marker.sub(lambda found: found[0][:-1] + "!>", text)))

    def decode(self, text: str) -> str:
        return self._marker.sub(self._text_for, text)

    def digest(self, salt: str) -> str:
        """Returns a short hash that tells other values apart. It is slow, since it is stored."""
        values = json.dumps([secret.value for secret in self.secrets])
        return pbkdf2_hmac("sha256", values.encode(), salt.encode(), 5000, 5).hex()

    def _marker_for(self, name: str, found: re.Match[str]) -> str:
        """Returns the marker. Its number has a digit for each part: the index of its spelling."""
        prefix, *texts = found.groups()
        number = 0
        for spellings, text in reversed(list(zip(self._parts[name], texts, strict=True))):
            number = number * len(spellings) + spellings.index(text)
        return f"{prefix}<{name}:{number:x}>" if number else f"{prefix}<{name}>"

    def _text_for(self, marker: re.Match[str]) -> str:
        if marker[3]:
            return marker[0][:-2] + ">"
        number, texts = int(marker[2] or "0", 16), []
        for spellings in self._parts[marker[1]]:
            number, index = divmod(number, len(spellings))
            texts.append(spellings[index])
        return "".join(texts)


def pattern_for(text: str) -> str:
    """Returns a regular expression, without groups, for the text in any of its spellings."""
    return _pattern(_spellings_by_part(text), group="(?:")


def _pattern(parts: list[list[str]], group: str = "(") -> str:
    longest_first = (sorted(spellings, key=len, reverse=True) for spellings in parts)
    return "".join(f"{group}{'|'.join(map(re.escape, one))})" for one in longest_first)


def _spellings_by_part(value: str) -> list[list[str]]:
    """Splits a value into words and other characters, and returns each one's spellings."""
    parts = []
    for part in re.findall(r"[A-Za-z0-9]+|%[0-9A-Fa-f]{2}|.", value, re.DOTALL):
        if part.isascii() and part.isalnum():
            parts.append([part])
            continue
        is_escape = len(part) == 3
        escaped = part.upper() if is_escape else "%" + os.fsencode(part).hex("%").upper()
        plain = unquote(part, "latin-1")
        spellings = [part, escaped, escaped.lower(), quote(escaped), quote(escaped.lower())]
        spellings += [plain, json.dumps(plain)[1:-1], *(["+"] if plain == " " else [])]
        parts.append(list(dict.fromkeys(spellings)))
    return parts
