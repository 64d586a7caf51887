"""A child process: the same crawler, fed batches through a pipe."""

import os
import pickle
import signal
import sys

from crawlerproj.cluster import pipes
from crawlerproj.cluster.parent import Parent


def main(search_path: list[str]) -> None:
    # A terminal and systemd signal the whole group. The driver decides what becomes of us.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    sys.path += [entry for entry in search_path if entry not in sys.path]  # users' middlewares
    orders, harvests = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a stray print must not reach the pipe

    from scrapy.crawler import AsyncCrawlerProcess

    from crawlerproj.cluster.spider import BatchSpider

    parent = Parent(orders, harvests)
    try:
        job = pickle.loads(pipes.receive(orders))
        parent.batches.append(pipes.receive(orders))
        process = AsyncCrawlerProcess(job.settings)
        crawl = process.crawl(BatchSpider, job=job, parent=parent)
        process.start(install_signal_handlers=False)
        crawl.result()
    except EOFError:
        pass
    except Exception as error:
        parent.reply(f"{type(error).__name__}: {error}")
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1:])
