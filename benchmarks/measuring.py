"""Runs a command, and reads its time, CPU and memory from the kernel."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

Table = Iterable[dict[str, str]]
Command = Sequence[str | Path]

MB = 1 << 20
_SURVEY_INTERVAL = 0.5


class Usage(NamedTuple):
    seconds: float
    cpu: float  # with its children's
    own_cpu: float
    megabytes: float
    tree_megabytes: float  # the peaks of the process and of its children, added up
    disk_megabytes: float  # the most that its open files held at once, temporary ones included


def measure(
    command: Command,
    folder: Path,
    verdicts: Sequence[int] = (0, 3, 4),
    on_tick: Callable[[subprocess.Popen, float], None] = lambda child, seconds: None,
) -> Usage:
    """Runs the command in the folder. Raises if its exit code is not one of `verdicts`."""
    own_cpu = tree_peak = disk = peak = next_survey = 0.0
    started, log = time.monotonic(), folder / "log"
    environment = os.environ | {"TMPDIR": str(folder)}
    with log.open("wb") as output:
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    watched = psutil.Process(child.pid)
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        with suppress(OSError, psutil.Error):
            own_cpu = sum(watched.cpu_times()[:2])
            peak = max(peak, _peak_bytes(child.pid))
            if time.monotonic() > next_survey:
                next_survey = time.monotonic() + _SURVEY_INTERVAL
                tree = [child.pid, *(one.pid for one in watched.children(recursive=True))]
                tree_peak = max(tree_peak, sum(map(_peak_bytes, tree)))
                disk = max(disk, _bytes_in_open_files(tree, folder))
        on_tick(child, time.monotonic() - started)
        time.sleep(0.02)
    seconds = time.monotonic() - started
    child.returncode = os.waitstatus_to_exitcode(ended[1])
    if child.returncode not in verdicts:
        raise SystemExit(f"{command[0]} exited {child.returncode}:\n{log.read_text()[-2000:]}")
    cpu = ended[2].ru_utime + ended[2].ru_stime
    return Usage(seconds, cpu, own_cpu, peak / MB, max(peak, tree_peak) / MB, disk / MB)


def _peak_bytes(pid: int) -> int:
    # The peak that wait4 reports would include this process's own, from before the exec.
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _bytes_in_open_files(pids: list[int], folder: Path) -> int:
    """Returns the size of the files that the processes have open in the folder, but the list."""
    sizes = {}
    for pid in pids:
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                target = link.readlink()
                if target.is_relative_to(folder) and target.name != "urls.txt":
                    status = link.stat()
                    sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def write_list(folder: Path, urls: Iterable[str]) -> Path:
    with (folder / "urls.txt").open("w") as file:
        file.writelines(f"{url}\n" for url in urls)
    return folder / "urls.txt"


def require(condition: bool, message: str) -> None:
    """A figure counts only if the work was done."""
    if not condition:
        raise SystemExit(message)
