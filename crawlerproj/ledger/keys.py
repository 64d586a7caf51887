"""What makes two lines the same fetch. A key is the URL, then after a space what else matters."""

from hashlib import sha256

from crawlerproj.core.urls import Address

_NO_URL = "!"


def key_of(address: Address, salt: str) -> str:
    key = f"{address.url} guessed" if address.guessed else address.url
    if address.auth:  # tells accounts apart, and is too short to give a password away
        key += " auth:" + sha256((salt + address.auth).encode()).hexdigest()[:10]
    return key


def key_of_text(text: str) -> str:
    """For a line that is no URL. It too has a result, and so a history."""
    return _NO_URL + text


def url_in(key: str) -> str:
    return key[1:] if key.startswith(_NO_URL) else key.partition(" ")[0]


def is_url(key: str) -> bool:
    return not key.startswith(_NO_URL)
