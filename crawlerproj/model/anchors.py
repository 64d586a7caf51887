"""Which fragments name an element, and under which ids a page may have it."""

import re
from urllib.parse import unquote

_SCRIPT_STATE = re.compile(
    r"""
      [!/?{\[] .*                                     # a route, a query or JSON
    | [0_]                                            # a link that only a script heeds
    | .* = .*                                         # parameters: gid=0, page=2, t=1m30s
    | [LR]\d+ (?:C\d+)? (?:-[LR]?\d+ (?:C\d+)?)?      # lines of a file: L10-L20
    | lines-\d+ [\d:,]*
    | \d+ - \d+                                       # the same, in rustdoc's sources
    | -?\d+(?:\.\d+)? [,/] -?\d+(?:\.\d+)? [,/] \S+   # a place on a map
    # What code forges load after the page.
    | (?:issuecomment|commitcomment|discussioncomment|pullrequestreview)-\d+
    | (?:discussion_r|r|note_|event-|issue-) \d{6,}
    | diff-[0-9a-f]{32,} \S*
    | \S+-ov-file
    """,
    re.VERBOSE | re.DOTALL,
)
_FORGE_PREFIXES = ("user-content-", "markdown-header-")


def anchor_name(fragment: str) -> str:
    """Returns the id that a URL's fragment asks for, or "" if static HTML cannot judge it."""
    name = unquote(fragment.strip().partition(":~:")[0])
    return name if names_an_element(name) else ""


def names_an_element(name: str) -> bool:
    return name.lower() not in ("", "top") and not _SCRIPT_STATE.fullmatch(name)


def ids_for(name: str) -> list[str]:
    """Returns the ids that satisfy an anchor. Code forges add a prefix, and ignore letter case."""
    prefixed = [prefix + form for prefix in _FORGE_PREFIXES for form in (name, name.lower())]
    return [name, *prefixed]
