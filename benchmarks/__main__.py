import argparse
import inspect
import os
import platform
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import checks, domains, features, memory, saving, sites, speed, trouble

CASES = {
    "census": domains.census,
    "trouble": trouble.right_verdicts,
    "small": speed.small_pages,
    "large": speed.large_pages,
    "https": speed.https_hosts,
    "schedule": speed.schedule,
    "checks": checks.cost,
    "alarms": checks.false_alarms,
    "follow": features.follow,
    "render": features.render,
    "processes": features.processes,
    "rate": features.rate,
    "dask": features.dask,
    "save": saving.save,
    "export": saving.export,
    "lines": memory.lines,
    "hosts": memory.hosts,
    "features": memory.features,
    "retries": memory.retries,
    "links": memory.links,
    "stop": memory.stop,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of {', '.join(CASES)}")
    parser.add_argument("--lines", type=int, default=500_000, help="size of the memory cases")
    parser.add_argument("--seconds", type=int, default=20, help="deadline of the memory cases")
    parser.add_argument("--domains", type=int, default=6000, help="size of the census")
    parser.add_argument(
        "--processes", type=int, nargs="+", default=[1], help="each PROCESSES for the census"
    )
    parser.add_argument("--rounds", type=int, default=10, help="mixes of trouble")
    parser.add_argument(
        "--tools",
        nargs="+",
        choices=list(sites.TOOLS),
        default=list(sites.TOOLS),
        help="who takes part in the census and in trouble",
    )
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in options.cases or CASES:
        case = CASES[name]
        print(f"\n{name}: {case.__doc__}\n", flush=True)
        _, *wanted = inspect.signature(case).parameters  # after the folder, options by name
        sizes = [getattr(options, option) for option in wanted]
        with TemporaryDirectory() as folder:
            for number, row in enumerate(case(Path(folder), *sizes)):
                if number == 0:
                    print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
                print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()
