"""LINKS_FILE: the fix list."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from crawlerproj.items import BrokenLink
from crawlerproj.outputs.atomic import replacing
from crawlerproj.outputs.escaping import as_cell


def write_links(path: Path, links: Iterable[BrokenLink]) -> None:
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="", write_through=True)
        writer = csv.writer(text)
        writer.writerow(("source", "target", "text", "count", "status", "error"))
        for link in links:
            writer.writerow([as_cell(cell) if isinstance(cell, str) else cell for cell in link])
        text.detach()
