"""Reads the columns of `-a fields=` from a response."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from scrapy.http import Response, TextResponse

from crawlerproj.columns import field_named
from crawlerproj.items import Row
from crawlerproj.model.fetch import ORIGINAL_ENCODING
from crawlerproj.model.masking import mask_in_prose, mask_password
from crawlerproj.model.urls import resolve
from crawlerproj.pages.content import Content
from crawlerproj.pages.directives import header_directives
from crawlerproj.pages.text import header, one_line, text_of

_CANONICAL = re.compile(r"""<([^<>]*)>[^,<]*\brel\s*=\s*"?canonical""", re.IGNORECASE)


def fields_of(response: Response, content: Content, names: Sequence[str]) -> Row:
    page = _Page(response, content)
    return {name: read(page) for name in names if (read := field_named(name).read)}


@dataclass(slots=True)
class _Page:
    response: Response
    content: Content

    def header(self, name: str) -> str | None:
        value = header(self.response, name.title().encode())
        if value is None and name.lower() == "content-encoding":
            value = header(self.response, ORIGINAL_ENCODING)
        if value is None:
            return None
        with suppress(UnicodeError):
            value = value.encode("latin-1").decode()
        return mask_in_prose(value)

    def ttfb_ms(self) -> int | None:
        latency = self.response.meta.get("download_latency")
        return None if latency is None else round(latency * 1000)

    def sha256(self) -> str | None:
        is_cut = "truncated" in self.response.flags
        return None if is_cut else sha256(self.response.body).hexdigest()

    def canonical(self) -> str | None:
        response, content = self.response, self.content
        if content.canonical is not None:
            base, reference = content.base or response.url, content.canonical
        elif declared := _CANONICAL.search(header(response, b"Link") or ""):
            base, reference = response.url, declared[1]
        else:
            return None
        try:
            return resolve(base, reference).url
        except ValueError:
            return mask_password(one_line(reference, 2000))

    def noindex(self) -> bool:
        asked = self.content.robots | header_directives(self.response)
        return "noindex" in asked or "none" in asked

    def body(self) -> str | None:
        return text_of(self.response) if isinstance(self.response, TextResponse) else None
