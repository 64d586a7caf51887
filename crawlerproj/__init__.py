"""Fetches a list of URLs: one row per line, every limit kept, in flat memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crawlerproj.model.exits import CrawlError, UsageError

__version__ = "1.2.0"
__all__ = ["CrawlError", "UsageError", "acrawl", "crawl"]

if TYPE_CHECKING:
    from crawlerproj.api import acrawl, crawl
else:

    def __getattr__(name: str) -> Any:
        """Imports the Python call when it is first used."""
        if name in ("acrawl", "crawl"):
            return getattr(import_module("crawlerproj.api"), name)
        raise AttributeError(f"module 'crawlerproj' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
