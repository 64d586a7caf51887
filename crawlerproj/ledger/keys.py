"""Makes the keys by which lines share a fetch: the URL, and after a space what else matters."""

from functools import lru_cache
from hashlib import pbkdf2_hmac

from crawlerproj.model.urls import Address

GUESSED = " guessed"  # The line had no scheme, so http is tried if nothing speaks TLS.
NO_URL = "!"  # The key of a line that is no URL begins with this.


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
    """Returns a short hash of a login. It is slow, so that the password is hard to guess."""
    return pbkdf2_hmac("sha256", auth.encode(), salt.encode(), 5000, 5).hex()


def key_of_text(text: str) -> str:
    """Returns the key of a line that is no URL. Such a line has a result and a history too."""
    return NO_URL + text


def url_in(key: str) -> str:
    return key[1:] if key.startswith(NO_URL) else key.partition(" ")[0]


def is_url(key: str) -> bool:
    return not key.startswith(NO_URL)
