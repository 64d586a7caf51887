"""The `crawlerproj` command: `scrapy`, with this project's settings, from any folder."""

import os
import sys

import crawlerproj.commands  # It is first, so that Ctrl-C is quiet while Scrapy is imported.


def main() -> None:
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        print(f"crawlerproj {crawlerproj.__version__}")
        return
    from scrapy.cmdline import execute
    from scrapy.utils.conf import closest_scrapy_cfg
    from scrapy.utils.project import get_project_settings

    from crawlerproj.commands.help import name_the_program_in_usage

    name_the_program_in_usage()
    if arguments in ([], ["--help"], ["-h"], ["help"]):
        arguments = ["crawl", "--help"]
    sys.argv[0] = "crawlerproj"
    os.environ["SCRAPY_SETTINGS_MODULE"] = "crawlerproj.settings"
    sys.path.append(os.curdir)  # Users may keep pipelines and middlewares beside the list.
    settings = None
    if arguments[0] == "genspider" and not closest_scrapy_cfg():
        settings = get_project_settings()
        settings["NEWSPIDER_MODULE"] = ""  # Otherwise the file would go into the installed package.
    execute(["crawlerproj", *arguments], settings)


if __name__ == "__main__":
    main()
