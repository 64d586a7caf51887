"""What is stored of a page beside its columns, so that any line can be judged by it later.

text              the visible text, folded and compressed
found             instead of that: whether it held each of some texts
missing_anchors   the fragments that were asked of the page, and that it lacked
"""

import unicodedata
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

Evidence = dict[str, Any]

_KEYS = ("text", "found", "missing_anchors")
# Marks that take no room, and the quotes that editors put in place of typed ones.
_LOOK_ALIKE = str.maketrans("‘’“”‐", "''\"\"-", "\u00ad\u200b\u2060\ufeff")


def evidence_in(notes: Mapping[str, Any]) -> Evidence | None:
    return {key: notes[key] for key in _KEYS if key in notes} or None


def fold(text: str) -> str:
    """Returns the text with differences of letter case, white space and letter form removed."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_LOOK_ALIKE)
        # casefold() does not know how Turkish pairs its dotted and dotless i.
        text = text.replace("İ", "i").replace("ı", "i")
    return " ".join(text.casefold().split())


def text_evidence(visible: str, only: str | None = None) -> Evidence:
    """Returns what to store of a page's text. If all lines expect `only`, a yes or no is enough."""
    if only is not None:
        return {"found": {only: fold(only) in fold(visible)}}
    packed = zlib.compress(fold(visible).encode(errors="replace"), 1)
    return {"text": b64encode(packed).decode()}


def shows(evidence: Evidence | None, text: str) -> bool | None:
    """Returns whether the page showed the text, or None if the evidence cannot tell."""
    if not evidence:
        return None
    if "text" in evidence:
        return fold(text) in _unpack(evidence["text"])
    found: dict[str, bool] = evidence.get("found", {})
    return found.get(text)


def lacks_anchor(evidence: Evidence | None, name: str) -> bool:
    return evidence is not None and name in evidence.get("missing_anchors", ())


def condense(evidence: Evidence | None, texts: Iterable[str]) -> Evidence | None:
    """Returns the evidence for the history, which keeps only whether the page held these texts."""
    if not evidence or "text" not in evidence:
        return evidence
    rest = {key: value for key, value in evidence.items() if key != "text"}
    found = {text: shows(evidence, text) for text in texts if text}
    return {**rest, "found": found} if found else rest or None


@lru_cache(maxsize=1)
def _unpack(packed: str) -> str:
    return zlib.decompress(b64decode(packed)).decode()
