"""URLS TOTAL PER_HOST: Crawlee's HttpCrawler, stored in memory. It has no limit for each host."""

import asyncio
import json
import sys
from pathlib import Path

from crawlee import ConcurrencySettings
from crawlee.crawlers import HttpCrawler, HttpCrawlingContext
from crawlee.storage_clients import MemoryStorageClient


async def fetch_all(path: str, total: int) -> None:
    async def note(context: HttpCrawlingContext) -> None:
        row = {"url": context.request.url, "status": context.http_response.status_code}
        rows.write(json.dumps(row) + "\n")

    fixed = dict.fromkeys(("min_concurrency", "max_concurrency", "desired_concurrency"), total)
    crawler = HttpCrawler(
        request_handler=note,
        concurrency_settings=ConcurrencySettings(**fixed),
        storage_client=MemoryStorageClient(),
        configure_logging=False,
    )
    with Path("out.jsonl").open("w") as rows:
        await crawler.run(Path(path).read_text().split())


asyncio.run(fetch_all(sys.argv[1], int(sys.argv[2])))
