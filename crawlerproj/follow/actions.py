"""Recognises links that do something when they are fetched, such as /logout or /posts/7/delete."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

from crawlerproj.model.outcomes import Fault

ACTION_LINK = Fault(
    "excluded", "The link names an action, such as logout or delete, and the crawl is signed in."
)

_VERBS = {
    *("logout", "logoff", "signout", "signoff", "unsubscribe", "unlink", "disconnect", "revoke"),
    *("delete", "remove", "destroy", "trash", "purge", "erase", "reset", "cancel"),
    *("deactivate", "disable", "uninstall", "approve", "reject", "unpublish"),
}
_OBJECTS = {"account", "user", "profile", "session", "all", "confirm", "do", "my"}
_SEARCH_PARAMETERS = {"q", "s", "query", "search", "term", "keyword", "keywords", "tag"}
_PROGRAM_SUFFIX = re.compile(r"\.(?:php\d?|as[ph]x?|jspx?|cfm|cgi|pl|do|action|html?|json)$", re.I)
_WORD = re.compile(r"(?i:(?:log|sign)[ _-]?(?:out|off))(?![a-z])|[A-Z]?[a-z]+|[A-Z]+")


def names_action(url: str) -> bool:
    """Returns True if a segment of the path, or a name or value in the query, is an action."""
    parts = urlsplit(url)
    has_id = bool(parts.query) or any(part.isdigit() for part in parts.path.split("/"))
    names = unquote(parts.path).split("/")
    for name, value in parse_qsl(parts.query, keep_blank_values=True):
        if name.lower() not in _SEARCH_PARAMETERS:
            names += [name, *re.split("[/.]", value)]
    return any(_is_action(name, has_id) for name in names)


def _is_action(name: str, has_id: bool) -> bool:
    """Returns True for `delete`, `deletePost` or `sign-out.php`, but not for a title or a file."""
    name = _PROGRAM_SUFFIX.sub("", name.partition(";")[0]).rpartition(":")[2]
    words = [re.sub("[ _-]", "", word).lower() for word in _WORD.findall(name)]
    if "." in name or len(words) > 2 or _VERBS.isdisjoint(words):
        return False
    # Two words with a hyphen, as in /blog/remove-stains, are more often the title of an article.
    may_be_title = len(words) == 2 and "-" in name and _OBJECTS.isdisjoint(words)
    return has_id or not may_be_title
