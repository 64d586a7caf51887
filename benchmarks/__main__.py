import argparse
import os
import platform
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import checks, domains, features, memory, saving, speed

CASES = {
    "domains": domains.dead_domains,
    "resolver": domains.failing_resolver,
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
    "names": domains.many_domains,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of {', '.join(CASES)}")
    parser.add_argument("--lines", type=int, default=500_000, help="size of the memory cases")
    parser.add_argument("--seconds", type=int, default=20, help="deadline of the memory cases")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in options.cases or CASES:
        case = CASES[name]
        print(f"\n{name}: {case.__doc__}\n", flush=True)
        sizes = (options.lines, options.seconds) if case.__module__ == memory.__name__ else ()
        with TemporaryDirectory() as folder:
            for number, row in enumerate(case(Path(folder), *sizes)):
                if number == 0:
                    print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
                print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()
