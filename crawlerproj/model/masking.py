"""Hides the credentials in a URL: a password, or a token that stands where a user name would."""

import re

_PASSWORD = re.compile(
    r"((?::[/\\]{2}|(?i:https?):[/\\]|^\W?(?i:https?):|^(?!\W?(?i:mailto|sip|https?):))"
    r"[/\\]*+[^\s/:?\[]*+:(?!//|\s))"
    r"(?:[^/?#]*@|(?!\d*+[/?#])[^@]{0,1024}@)"
)
# With no password, or with one that an API fixes for everyone, the user name is the secret.
_NAME_ALONE = re.compile(
    r"(https?:[/\\]*+)[^\s/\\:?#]+(?::(?:x|x-oauth-basic|api_token)?)?@"
    # This keeps out the first "@" of ann@b.test:password@.
    r"(?![^\s/?#@]*+@|[^\s/?#@:\[]*+:[^\d\s/])",
    re.IGNORECASE,
)
_LONG_NAME = re.compile(r"(:[/\\]{2}|^)(?=[\w%+=~-]*\d)[\w%+=~-]{20,}+(?=:\*{3}@|@[^\s/]++/)")
_MASKED = re.compile(r"https?://(?:[^/]*:)?\*\*\*@", re.IGNORECASE)
# In prose, a blank ends a URL, and so does punctuation after its host or port.
_LOGIN_IN_PROSE = re.compile(
    r"""(?:https?)?://[^\s/:?#,;|<>"'()@]*+"""
    r"""(?:(?:@[^\s/:?#,;|<>"'()@]*+)*+:(?!\d*+(?:[/?#,;|<>"')\s]|$))\S*|@[^\s/,;|<>"'()]*+/?)""",
    re.IGNORECASE,
)


def mask_password(text: str) -> str:
    """Returns a text that is meant to be one URL, however malformed, with its secret masked."""
    if "@" not in text:
        return text
    text = _NAME_ALONE.sub(r"\1***@", text)
    text = _PASSWORD.sub(r"\1***@", text)
    return _LONG_NAME.sub(r"\1***", text)


def mask_in_prose(text: str) -> str:
    """Returns any text with the credentials of its URLs masked."""
    if "@" not in text or "://" not in text:
        return text
    return _LOGIN_IN_PROSE.sub(lambda url: mask_password(url[0]), text)


def is_masked(url: str) -> bool:
    return "***@" in url and _MASKED.match(url) is not None
