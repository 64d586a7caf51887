"""Starts the package's helper processes."""

import os
import subprocess
import sys
from typing import Any


def start_module(module: str, *arguments: object, **options: Any) -> "subprocess.Popen[Any]":
    """Runs a module in a new Python process, and returns that. `options` go to `Popen`.

    The child imports from the same folders as this process. It has its own session, so Ctrl-C in
    a terminal reaches only the parent, which decides when the child ends.
    """
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": search_path},
        start_new_session=True,
        **options,
    )
