"""What makes two lines the same fetch. A key is the URL, then after a space what else matters."""

from functools import lru_cache
from hashlib import pbkdf2_hmac

from crawlerproj.model.urls import Address

GUESSED = " guessed"  # The line had no scheme, so http is tried if nothing speaks TLS.
NO_URL = "!"  # begins the key of a line that is no URL


def key_of(address: Address, salt: str) -> str:
    key = address.url + GUESSED if address.scheme_inferred else address.url
    return f"{key} auth:{_account(address.auth, salt)}" if address.auth else key


def with_route(key: str, route: str) -> str:
    """Returns the key of a rendered URL, each of whose routes is another page."""
    return f"{key} #{route}" if route else key


def route_in(key: str) -> str:
    return key.partition(" #")[2] if is_url(key) else ""


@lru_cache(maxsize=1024)
def _account(auth: str, salt: str) -> str:
    """Tells logins apart. It is stored, so guessing the password from it is made slow."""
    return pbkdf2_hmac("sha256", auth.encode(), salt.encode(), 5000, 5).hex()


def key_of_text(text: str) -> str:
    """For a line that is no URL. It too has a result, and so a history."""
    return NO_URL + text


def url_in(key: str) -> str:
    return key[1:] if key.startswith(NO_URL) else key.partition(" ")[0]


def is_url(key: str) -> bool:
    return not key.startswith(NO_URL)
