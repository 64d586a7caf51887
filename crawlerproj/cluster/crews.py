"""Where children run: on this machine, or under the workers of a Dask cluster."""

import asyncio
import importlib
import logging
from collections.abc import AsyncIterator, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from importlib.util import find_spec
from typing import Any, Protocol

from crawlerproj import __version__
from crawlerproj.cluster.link import Link
from crawlerproj.core.exits import BadUse, Breakdown

_CONNECT_TIMEOUT = "10s"  # unless Dask's own setting has been changed
_DASKS_CONNECT_TIMEOUT = "30s"
_SILENCE = 30
_CLOSE_PATIENCE = 0.2


class Line(Protocol):
    async def exchange(self, message: bytes) -> bytes: ...

    async def wait_for_exit(self) -> None: ...


class Crew(Protocol):
    async def seats(self) -> set[Hashable]:
        """The places where a child can run just now."""

    def hire(self, seat: Any) -> AbstractAsyncContextManager[Line]:
        """Raises ConnectionError, then or later, when the seat cannot be reached."""

    async def close(self) -> None: ...


class LocalCrew:
    def __init__(self, size: int) -> None:
        self._size = size

    async def seats(self) -> set[Hashable]:
        return set(range(self._size))

    @asynccontextmanager
    async def hire(self, seat: int) -> AsyncIterator[Line]:
        link = Link()
        try:
            yield link
        finally:
            link.end()

    async def close(self) -> None:
        pass


class DaskCrew:
    """One actor for each thread of each worker. Dask drops a driver's actors when it goes."""

    def __init__(self, address: str) -> None:
        if not find_spec("distributed"):
            raise BadUse("CLUSTER needs Dask: pip install 'crawlerproj[cluster]'.")
        self._address = address
        self._client: Any = None

    async def seats(self) -> set[Hashable]:
        client = self._client = self._client or await self._connect()
        asking = asyncio.ensure_future(client.scheduler.ncores())
        try:
            async with asyncio.timeout(_SILENCE):
                # Left alone, the client would try for long to connect again.
                while not asking.done() and client.status == "running":
                    await asyncio.wait([asking], timeout=0.1)
            threads: dict[str, int] = asking.result()
        except Exception:
            raise Breakdown(f"The Dask scheduler at {self._address} was lost.") from None
        finally:
            asking.cancel()
        return {(worker, place) for worker, number in threads.items() for place in range(number)}

    @asynccontextmanager
    async def hire(self, seat: tuple[str, int]) -> AsyncIterator[Line]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        client, worker = self._client, seat[0]
        if client.status != "running":
            raise ConnectionError
        future = client.submit(Link, __version__, actor=True, workers=[worker], pure=False)
        try:
            try:
                with client.as_current():
                    line = _ActorLine(await future)
            except (KilledWorker, FutureCancelledError):
                raise ConnectionError from None
            except Exception as error:
                raise BadUse(
                    f"The worker at {worker} cannot run crawlerproj: {_reason(error)}."
                    f" The scheduler and every worker need crawlerproj {__version__}."
                ) from None
            yield line
        finally:
            future.release()

    async def close(self) -> None:
        if self._client:
            with suppress(Exception):
                await self._client.close(timeout=_CLOSE_PATIENCE)

    async def _connect(self) -> Any:
        distributed = await asyncio.to_thread(importlib.import_module, "distributed")
        for name in ("distributed", "tornado"):  # we say what went wrong, in one sentence
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        timeout = distributed.dask.config.get("distributed.comm.timeouts.connect")
        try:
            return await distributed.Client(
                self._address,
                timeout=_CONNECT_TIMEOUT if timeout == _DASKS_CONNECT_TIMEOUT else timeout,
                asynchronous=True,
                set_as_default=False,
            )
        except Exception as error:
            message = f"The Dask scheduler at {self._address} is unreachable: {_reason(error)}."
            raise BadUse(message) from None


class _ActorLine:
    """An actor's methods are bound when they are looked up, which needs the current client."""

    def __init__(self, actor: Any) -> None:
        self._exchange, self._wait_for_exit = actor.exchange, actor.wait_for_exit

    async def exchange(self, message: bytes) -> bytes:
        try:
            return bytes(await self._exchange(message))
        except Exception:
            raise ConnectionError from None

    async def wait_for_exit(self) -> None:
        with suppress(Exception):
            await self._wait_for_exit()


def _reason(error: BaseException) -> str:
    """Dask wraps the error that says most, such as a refused connection or a bad certificate."""
    while error.__cause__ and str(error.__cause__):
        error = error.__cause__
    return (str(error) or type(error).__name__).partition("\n")[0].rstrip(".")
