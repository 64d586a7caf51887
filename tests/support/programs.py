"""Real servers from the system's packages, on loopback."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.web import wait_until


@contextmanager
def running(name, *arguments, port):
    program = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if not program:
        pytest.skip(f"{name} is not installed")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, *map(str, arguments)], **quiet) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
