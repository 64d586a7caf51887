"""Checks for optional dependencies, so that a missing one is reported before any request."""

from importlib.util import find_spec

from crawlerproj.model.exits import UsageError

_MODULES = {"cluster": "distributed", "parquet": "pyarrow", "text": "trafilatura"}


def require_extra(extra: str, needed_by: str) -> None:
    """Raises UsageError unless the extra is installed. It imports nothing."""
    if find_spec(_MODULES[extra]) is None:
        raise UsageError(
            f"{needed_by} needs {_MODULES[extra]}, from the extra {extra}. "
            f"In the project's folder, run: pip install '.[{extra}]'"
        )
