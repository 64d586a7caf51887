"""Which encoding a list is in."""

import codecs
import re

FALLBACK = "crawlerproj_cp1252"  # an error handler: stray bytes in UTF-8 are Windows-1252

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w-]+)""")
_HIGH_RUNS = re.compile(rb"[\x80-\xff]+")
_NON_LATIN = ("cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "big5", "cp874")


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(FALLBACK, _as_cp1252)


def detect_encoding(head: bytes) -> str:
    for mark, name in _BOMS:
        if head.startswith(mark):
            return name
    start = head[:1024]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    decoded = codecs.getincrementaldecoder("utf-8")("replace").decode(head)
    broken = decoded.count("\ufffd")
    if broken <= len(decoded) - len(decoded.encode("ascii", "ignore")) - broken:
        return "utf-8"
    return _declared(head) or _guess(head)


def _declared(head: bytes) -> str | None:
    try:
        found = _DECLARED.match(head)
        name = found[1].decode() if found else ""
        return name if b"<a\xff".decode(name, "replace").startswith("<a") else None
    except (LookupError, ValueError):
        return None


def _guess(head: bytes) -> str:
    """Western text has an accent here and there; other scripts have whole words of high bytes."""
    runs = _HIGH_RUNS.findall(head)
    if sum(map(len, runs)) < 2.5 * len(runs):
        return "cp1252"
    from charset_normalizer import from_bytes

    words = b" ".join(re.findall(rb"[^\s,;\"/]*[\x80-\xff][^\s,;\"/]*", head))
    best = from_bytes(words, cp_isolation=list(_NON_LATIN)).best()
    return best.encoding if best else "cp1252"
