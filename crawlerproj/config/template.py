"""The argument `template`: a URL with the names of columns in braces."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from crawlerproj.config import values
from crawlerproj.model.urls import Address, is_path, parse_line, trim

_PART = re.compile(r"\{\{|\}\}|\{([^{}]+)\}|[{}]")
_EXPECTED = "a URL with a column's name in braces, such as https://api.example.org/items/{id}"


class Template(NamedTuple):
    names: tuple[str, ...]
    texts: tuple[str, ...]  # One stands before each name, and one after the last.

    def fill(self, cells: Sequence[str]) -> str:
        """Returns the URL with these texts in place of the names."""
        return "".join(text + cell for text, cell in zip(self.texts, [*cells, ""], strict=True))


def parse_template(value: Any) -> Template | None:
    """Raises ValueError with what was expected. `{{` and `}}` stand for the braces themselves."""
    if not (source := trim(values.text(value) or "")):
        return None
    names: list[str] = []
    texts, position = [""], 0
    for part in _PART.finditer(source):
        texts[-1] += source[position : part.start()]
        position = part.end()
        if part[1]:
            names.append(part[1].strip())
            texts.append("")
        elif len(part[0]) == 2:
            texts[-1] += part[0][0]
        else:
            raise ValueError(_EXPECTED)
    texts[-1] += source[position:]
    template = Template(tuple(names), tuple(texts))
    # A name may stand for a host or for a port, so either example may be the one that fits.
    examples = [template.fill([cell] * len(names)) for cell in ("a.test", "1")]
    if not names or not any(
        is_path(url) or isinstance(parse_line(url), Address) for url in examples
    ):
        raise ValueError(_EXPECTED)
    return template
