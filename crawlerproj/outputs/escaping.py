"""Text from lists and pages must not steer a terminal or run in a spreadsheet."""

import re

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)*%?|[+-]")
FORMULA_STARTS = frozenset("=+-@\t\r\n ＝＋－＠")


def defuse(text: str, keep: str = "") -> str:
    return _CONTROL.sub(lambda c: c[0] if c[0] in keep else f"\\u{ord(c[0]):04x}", text)


def as_cell(text: str) -> str:
    """Spreadsheets take a leading apostrophe to mean text."""
    if text[:1] not in FORMULA_STARTS or _NUMBER.fullmatch(text):
        return text
    is_harmless = text[0] in " \n" and text.lstrip()[:1] not in FORMULA_STARTS
    return text if is_harmless else "'" + text
