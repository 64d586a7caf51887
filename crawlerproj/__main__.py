"""The `crawlerproj` command: `scrapy`, with this project's settings, from any folder."""

import os
import sys

from scrapy.cmdline import execute

from crawlerproj import __version__


def main() -> None:
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        print(f"crawlerproj {__version__}")
        return
    if arguments in (["--help"], ["-h"]):
        arguments = ["crawl", "--help"]
    os.environ["SCRAPY_SETTINGS_MODULE"] = "crawlerproj.settings"
    sys.path.append(os.curdir)  # for pipelines and middlewares kept beside the list
    execute(["crawlerproj", *arguments])


if __name__ == "__main__":
    main()
