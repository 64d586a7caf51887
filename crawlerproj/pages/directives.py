"""Reads what a page asks of robots, by meta tag or by X-Robots-Tag."""

import re

from scrapy.http import Response

_WITH_A_VALUE = ("max-snippet", "max-image-preview", "max-video-preview", "unavailable_after")
_NAME_AND_VALUE = re.compile(r"max-[a-z-]+\s*:\s*[\w-]*")
_AGENT = re.compile(r"\s*([a-z][\w-]*)\s*:")


def directives(text: str, agent: str = "robots") -> set[str]:
    """Returns the directives in `text` that count for us, given the robot that they are for.

    Those for all robots count. Of Google's only `noindex` does, because that is what people who
    check for it want to know. The `none` of `max-image-preview: none` is no directive.
    """
    found = set(re.split(r"[\s,;]+", _NAME_AND_VALUE.sub("", text.lower())))
    if agent == "googlebot" and found & {"noindex", "none"}:
        return {"noindex"}
    return found if agent == "robots" else set()


def header_directives(response: Response) -> set[str]:
    """Returns the directives of X-Robots-Tag. All that follows `somebot:` is for that bot."""
    found: set[str] = set()
    for value in dict.get(response.headers, b"X-Robots-Tag") or ():
        agent = "robots"
        for part in value.decode("latin-1").lower().split(","):
            if (named := _AGENT.match(part)) and named[1] not in _WITH_A_VALUE:
                agent, part = named[1], part[named.end() :]
            found |= directives(part, agent)
    return found
