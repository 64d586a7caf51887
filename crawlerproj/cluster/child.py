"""A child process: the same crawler, taking its orders from a socket on standard input."""

import logging
import os
import signal
import socket
import sys

from crawlerproj.cluster.parent import Parent


def main(search_path: list[str]) -> None:
    # systemd and Slurm signal every process of a job. The driver decides what becomes of us.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    sys.path[:] = search_path  # users' middlewares are found as the parent finds them
    parent = Parent(socket.socket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        _crawl(parent)
    except Exception as error:
        parent.send(f"{type(error).__name__}: {error}")
    sys.stdout.flush()
    os._exit(0)


def _crawl(parent: Parent) -> None:
    from scrapy.crawler import AsyncCrawlerProcess

    from crawlerproj.cluster.spider import ChildSpider

    logging.root.addHandler(logging.NullHandler())  # the driver has logged the same start-up
    job = parent.receive()
    process = AsyncCrawlerProcess(job.settings)
    crawl = process.crawl(ChildSpider, job=job, parent=parent)
    process.start(install_signal_handlers=False)
    crawl.result()


if __name__ == "__main__":
    main(sys.argv[1:])
