"""Removes the visitor's session id from a page's links.

A site that invents a new id on each visit would otherwise never end. But `session_id` may also name
a talk at a conference, so an id is removed only on evidence that it is the visitor's.
"""

import re
from collections import defaultdict
from collections.abc import Collection

# Only web frameworks use these names, so the name is evidence enough.
_FRAMEWORK_ID = re.compile(
    r"(?:phpsessid|jsessionid|aspsessionid\w*|asp\.net_sessionid|cfid|cftoken|oscsid|zenid)=.*",
    re.IGNORECASE,
)
_ASP_NET_SEGMENT = re.compile(r"/\((?:[A-Z]\([\w-]+\))+\)(?=/)", re.IGNORECASE)  # /(S(id))/
_MAY_BE_AN_ID = re.compile(
    r"""
      (?:\w*sessid|session[_-]?id) = [\w.,%-]{8,}
    | (?:sid|sess|session) = (?=.*\d) [\w.,%-]{16,}
    | (?:sid|sess|session) = (?=.*[a-f]) [0-9a-f]{8,}
    | s = [0-9a-f]{32}
    """,
    re.IGNORECASE | re.VERBOSE,
)
_PATH_PARAMETER = re.compile(r";([^/;]*)")
_SESSION_COOKIE = re.compile(r"^[^=;]*(?:sess|sid)[^=;]*=\s*([^;\s]+)", re.I | re.MULTILINE)


def visitor_ids(links: Collection[str], page: str, set_cookies: str) -> set[str]:
    """Returns the `name=value` parameters in a page's links that belong to the visitor.

    The evidence is that the response sets the value as its session cookie, or that the site has
    stamped its links with it: the page's own URL lacks the value, most of its links to its own
    site have it, and none has another.
    """
    own_links = [link for link in links if _site(link) == _site(page)]
    links_with: dict[str, set[str]] = defaultdict(set)
    for link in own_links:
        for parameter in filter(_MAY_BE_AN_ID.fullmatch, _parameters(link)):
            links_with[parameter].add(link)
    cookies = set(_SESSION_COOKIE.findall(set_cookies))
    ids = {parameter for parameter in links_with if parameter.partition("=")[2] in cookies}
    if len(links_with) == 1:
        [(parameter, stamped)] = links_with.items()
        if len(stamped) > max(len(own_links) / 2, 1) and parameter.partition("=")[2] not in page:
            ids.add(parameter)
    return ids


def without_session_id(url: str, page: str, ids: Collection[str]) -> str:
    """Returns a link without `ids` and frameworks' ids, unless it leads to another site."""
    if ("=" not in url and "(" not in url) or _site(url) != _site(page):
        return url

    def is_id(parameter: str) -> bool:
        return parameter in ids or bool(_FRAMEWORK_ID.fullmatch(parameter))

    path, mark, query = url.partition("?")
    path = _PATH_PARAMETER.sub(lambda found: "" if is_id(found[1]) else found[0], path)
    kept = [parameter for parameter in query.split("&") if not is_id(parameter)]
    return _ASP_NET_SEGMENT.sub("", path) + (mark + "&".join(kept) if kept else "")


def _parameters(url: str) -> list[str]:
    if "=" not in url:
        return []
    path, _, query = url.partition("?")
    return [*_PATH_PARAMETER.findall(path), *query.split("&")]


def _site(url: str) -> str:
    return url.split("/", 3)[2].removeprefix("www.")
