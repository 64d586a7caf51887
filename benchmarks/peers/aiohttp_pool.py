"""URLS TOTAL PER_HOST: workers that take lines in order. No retries, robots.txt or parsing."""

import asyncio
import json
import sys
from pathlib import Path

from aiohttp import ClientSession, TCPConnector


async def fetch_all(path: str, total: int, per_host: int) -> None:
    async def worker() -> None:
        for url in map(str.strip, urls):
            async with client.get(url) as answer:
                row = {"url": url, "status": answer.status, "bytes": len(await answer.read())}
            rows.write(json.dumps(row) + "\n")

    with Path(path).open() as urls, Path("out.jsonl").open("w") as rows:
        pool = TCPConnector(limit=total, limit_per_host=per_host)
        async with ClientSession(connector=pool) as client, asyncio.TaskGroup() as workers:
            for _ in range(total):
                workers.create_task(worker())


asyncio.run(fetch_all(sys.argv[1], *map(int, sys.argv[2:])))
