"""Scrapy commands. Only the command line imports this package."""

import sys
from types import TracebackType

_show_traceback = sys.excepthook


def _show_all_but_ctrl_c(
    kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    """Hides the traceback of a Ctrl-C that comes before a command has its own handler."""
    if kind is not KeyboardInterrupt:
        _show_traceback(kind, error, traceback)


sys.excepthook = _show_all_but_ctrl_c
