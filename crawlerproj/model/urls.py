"""From typed text or a link to the address that goes on the wire."""

import re
from base64 import b64encode
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote_to_bytes

from ada_url import join_url, normalize_url

from crawlerproj.model.masking import is_masked
from crawlerproj.model.outcomes import Fault

if TYPE_CHECKING:
    from tldextract import TLDExtract

MAX_LINE = 64 * 1024

_INVISIBLE = dict.fromkeys(
    [0xAD, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, *range(0x2066, 0x206A), 0xFEFF]
)
_JOINERS = "\u200c\u200d"  # Letters need them in some scripts, so they go only at the ends.
_WRAPPERS = {
    "<": ">", '"': '"', "'": "'", "`": "`", "(": ")", "“": "”", "‘": "’", "«": "»", "„": "“",
}  # fmt: skip
_HTTP = re.compile(r"https?:", re.IGNORECASE)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:", re.IGNORECASE)
_OTHER_SCHEME = re.compile(
    r"([a-z][a-z0-9+.-]+)://|(about|blob|chrome|data|file|geo|javascript|magnet|mailto|news"
    r"|place|sip|skype|sms|tel|urn|view-source):\S",
    re.IGNORECASE,
)
_LABEL = r"[^\x00-,./:-@\[-^`{-\x7f\s]+"
_BARE_HOST = re.compile(
    rf"(?:localhost|(?:\d{{1,3}}\.){{3}}\d{{1,3}}|\[[0-9a-f:.]+\]"
    rf"|(?:{_LABEL}\.)+(?![\d_-]){_LABEL}\.?)(?::(\d+))?(?:[/?#]|$)",
    re.IGNORECASE,
)
_OCTET = r"(?:1[0-9]{0,2}+|2(?:[0-4][0-9]?|5[0-5]?|[6-9]|)|[3-9][0-9]?+|0)"
_UNCHANGED = "A-Za-z0-9_~.%+,=&;-"  # A path or a query keeps these characters as they are.
# A line that has no decoration and that browsers would not respell, as most lines are.
_PLAIN = re.compile(
    r"(https?://|)"
    rf"({_OCTET}\.{_OCTET}\.{_OCTET}\.{_OCTET}|(?:(?!xn--)[a-z0-9-]++\.)++[a-z]{{2,}}+)"
    r"(:(?!80\b|443\b)(?:[1-5][0-9]{4}|6[0-4][0-9]{3}|[1-9][0-9]{0,3})|)"
    rf"((?:/(?!\.|%2[eE])[{_UNCHANGED}]*+)++(?:\?[/{_UNCHANGED}]*+|)|)"
)
_PARTS = re.compile(r"(https?://)(?:([^/@]*)@)?(\[[^\]]*\]|[^/:]*)(:\d+)?([^#]*)")
_BULLET = re.compile(r"(?:[-*+•◦▪–]|\d{1,6}[.)])\s+(?=[<\[]|https?://|www\.)", re.IGNORECASE)
_DISAVOWED = re.compile(r"domain: *(?=\S*\.)", re.IGNORECASE)
_MARKDOWN_LINK = re.compile(r'\[[^\]]*\]\((https?://\S+)(?: "[^"]*")?\)', re.IGNORECASE)
_REMARK = re.compile(r"\s#|\t")
# After a "?", a comma may join the values of a parameter.
_SECOND_URL = re.compile(r"(?:[^?]*?[,;|]|.*?[\s\0])[<\"']?https?://", re.IGNORECASE | re.DOTALL)
# Endings that no top-level domain has. Not .md, .py or .zip, which are domains too.
_FILE_NAME = re.compile(
    r"[^/:?#]*\.(?:[sx]?html?|php\d?|as[ph]x?|jspx?|cfm|cgi|pdf|jpe?g|png|gif|svg|webp|avif|ico"
    r"|docx?|xlsx?|pptx?|od[st]|rtf|[ct]sv|txt|m?js|css|xml|rss|json|gz|tar|exe|mp[34]|woff2?)"
    r"(?:[/?#]|$)",
    re.IGNORECASE,
)
_PATH = re.compile(r"\.{0,2}/|\?\S")
# Starts as a name does, and is no e-mail address, no other scheme and no sentence.
_NAME_IN_FOLDER = re.compile(r"[\w%~][^\s:@/?#]*+(?:[/?#].*)?")
_PLACEHOLDER = re.compile(r"n/?a|none|null|nan|tb[ad]|todo|unknown|missing|total", re.IGNORECASE)
_RELATIVE = Fault("invalid_url", "This is not a full URL. If it is relative, give -a base=.")


class Address(NamedTuple):
    url: str  # It is spelt as browsers do, without credentials or fragment.
    host: str  # The limits go by this name.
    origin: str
    auth: str | None = None  # This Authorization header is made from user:password@.
    # It was typed with no scheme, so http is tried if nothing speaks TLS.
    scheme_inferred: bool = False


def trim(text: str) -> str:
    """Removes the blanks and invisible characters that pasting leaves behind."""
    if text.isascii():
        return text.strip()
    return text.translate(_INVISIBLE).strip().strip(_JOINERS).strip()


def parse_line(text: str) -> Address | Fault:
    """Returns the address in one trimmed entry of a list, or the reason why it has none."""
    if len(text) > MAX_LINE:
        return Fault("invalid_url", "The line is longer than 64 KiB.")
    if plain := plain_url(text):
        scheme, host, port, path = plain
        origin = f"{scheme or 'https://'}{host}{port}"
        return Address(origin + (path or "/"), host, origin, None, not scheme)
    return _parse_any_line(text)


def plain_url(text: str) -> tuple[str, ...] | None:
    """Returns scheme, host, port and path as typed, if the line is a URL that needs no parser."""
    plain = _PLAIN.fullmatch(text)
    if not plain or len(text) > MAX_LINE:
        return None
    scheme, host, port, _ = parts = plain.groups()
    return parts if scheme or port or not _is_file_ending(host.rpartition(".")[2]) else None


@lru_cache(maxsize=2048)
def _is_file_ending(label: str) -> bool:
    return bool(_FILE_NAME.match(f".{label}"))


def _parse_any_line(text: str) -> Address | Fault:
    text = _undecorated(text)
    if text.find("://", 8) > 0 and _HTTP.match(text) and _SECOND_URL.match(text):
        return Fault("invalid_url", "The line holds more than one URL.")
    if is_masked(text):
        return Fault("invalid_url", "The password is masked; put the real one back.")
    try:
        if _HTTP.match(text):
            return split(normalize_url(text))
        if is_path(text):
            return _RELATIVE
        if bare := _BARE_HOST.match(text):
            return split(normalize_url(f"https://{text}"))._replace(
                scheme_inferred=bare[1] != "443"
            )
    except ValueError:
        return Fault("invalid_url", "The host or port is malformed.")
    if other := _OTHER_SCHEME.match(text):
        scheme = (other[1] or other[2]).lower()
        return Fault("unsupported_scheme", f"Only http and https are fetched, not {scheme}.")
    return Fault("invalid_url", "This is not a URL." if text else "The URL is missing.")


def has_mistyped_scheme(link: str) -> bool:
    """Returns True for a link such as `htps://a.test`, unlike `ftp:`, `mailto:` or an app's."""
    scheme, colon, _ = link[:40].strip().lower().partition(":")
    if not (colon and scheme.isalpha()) or scheme in ("http", "https", "tftp"):
        return False
    return bool(get_close_matches(scheme, ("http", "https"), cutoff=0.75))


def has_other_scheme(link: str) -> bool:
    """Returns True for a link that a browser would hand to another program."""
    is_other = _SCHEME.match(link) and not _HTTP.match(link)
    return bool(is_other) and not has_mistyped_scheme(link)


def is_path(text: str) -> bool:
    """Returns True if a text can only be a relative URL, as `/a`, `../a` and `a.html` can."""
    return bool(_PATH.match(text) or _FILE_NAME.match(text))


def with_base(text: str, base: str | None) -> str:
    """Returns a trimmed entry, made absolute if it is relative. `a.test/x` and `N/A` are not."""
    if not base or len(text) > MAX_LINE or _HTTP.match(text):
        return text
    reference = _undecorated(text)
    is_name = _NAME_IN_FOLDER.fullmatch(reference) and not _PLACEHOLDER.fullmatch(reference)
    if is_path(reference) or (is_name and not _BARE_HOST.match(reference)):
        return resolve_or_keep(base, reference)
    return text


def resolve_or_keep(base: str, reference: str) -> str:
    """Returns the absolute URL with its login and fragment, or a malformed reference as it is."""
    try:
        return join_url(base, reference)
    except ValueError:
        return reference


def _undecorated(text: str) -> str:
    """Returns the text without a bullet, quotes, Markdown, remark or a disavow file's `domain:`."""
    if prefix := _BULLET.match(text) or _DISAVOWED.match(text):
        text = text[prefix.end() :]
    # Browsers would drop a tab, and so glue the next column to the path.
    if ("#" in text or "\t" in text) and (remark := _REMARK.search(text)):
        is_url_next = remark[0] == "\t" and _HTTP.match(text[remark.end() :].lstrip())
        text = text if is_url_next else text[: remark.start()].rstrip()
    if link := _MARKDOWN_LINK.fullmatch(text):
        return link[1]
    while len(text) > 1 and _WRAPPERS.get(text[0]) == text[-1]:
        text = trim(text[1:-1])
    return text


def route_of_line(text: str) -> str:
    """Returns the route in the fragment of a list's entry, or "" if it has none."""
    return as_route(_undecorated(text).partition("#")[2]) if "#" in text else ""


def as_route(fragment: str) -> str:
    """Returns a fragment such as `/cart` or `!cart` as browsers spell it, and "" for any other."""
    if not fragment.startswith(("/", "!")):
        return ""
    return normalize_url(f"http://host/#{fragment}").partition("#")[2]


def split(href: str) -> Address:
    """Takes apart a normalised http(s) URL. Raises ValueError for any other."""
    parts = _PARTS.match(href)
    if not parts:
        raise ValueError("not an http or https URL")
    scheme, userinfo, name, port, rest = parts.groups()
    origin = f"{scheme}{name}{port or ''}"
    auth = None
    if userinfo:
        user, _, password = userinfo.partition(":")
        auth = "Basic " + b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
    return Address(origin + rest, name.rstrip(".") or name, origin, auth)


def address_of(url: str) -> Address:
    return split(normalize_url(url))


def resolve(base: str, reference: str) -> Address:
    """Returns the address of a link. Raises ValueError if it is malformed or not http(s)."""
    return split(join_url(base, reference))


@lru_cache(maxsize=1024)
def endpoint(origin: str) -> tuple[str, int]:
    """Returns the name to look up, IPv6 without its brackets, and the port."""
    scheme, _, authority = origin.partition("://")
    name, colon, port = authority.rpartition(":")
    if not colon or "]" in port:
        name, port = authority, "443" if scheme == "https" else "80"
    return name.strip("[]"), int(port)


def registered_domain(name: str) -> str:
    """Returns the part of a name that its owner registered, such as example.co.uk."""
    return public_suffixes()(name).top_domain_under_public_suffix or ".".join(name.split(".")[-2:])


@cache
def public_suffixes() -> "TLDExtract":
    from tldextract import TLDExtract

    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)
