"""libcurl's multi handle on the event loop."""

import asyncio
import select
from math import inf
from operator import itemgetter
from typing import Any, Protocol

import pycurl


class Multi(Protocol):
    """Runs many transfers at once. Whoever adds a handle must remove it, if it is still in."""

    def setopt(self, option: int, value: Any) -> None: ...

    def add_handle(self, curl: pycurl.Curl) -> asyncio.Future[pycurl.Curl]:
        """Starts a transfer. The future raises pycurl.error if it fails."""

    def remove_handle(self, curl: pycurl.Curl) -> None: ...

    async def aclose(self) -> None: ...


def new_multi() -> Multi:
    return _EpollMulti() if hasattr(select, "epoll") else pycurl.AsyncCurlMulti()


class _EpollMulti:
    """The loop watches one descriptor for all of libcurl's sockets.

    pycurl's own class adds a socket to the loop and removes it for every request, which costs a
    small page a twelfth of its time.
    """

    def __init__(self) -> None:
        self._multi, self._epoll = pycurl.CurlMulti(), select.epoll()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._wake_within)
        self._events = {
            pycurl.POLL_NONE: 0,
            pycurl.POLL_IN: select.EPOLLIN,
            pycurl.POLL_OUT: select.EPOLLOUT,
            pycurl.POLL_INOUT: select.EPOLLIN | select.EPOLLOUT,
        }
        self._watched: set[int] = set()
        self._running: dict[pycurl.Curl, asyncio.Future[pycurl.Curl]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None  # The first transfer sets it.
        self._timer: asyncio.Handle | None = None
        self._timer_at = inf

    def setopt(self, option: int, value: Any) -> None:
        self._multi.setopt(option, value)

    def add_handle(self, curl: pycurl.Curl) -> asyncio.Future[pycurl.Curl]:
        if self._loop is None:
            self._loop = asyncio.get_running_loop()
            self._loop.add_reader(self._epoll.fileno(), self._serve_sockets)
        self._multi.add_handle(curl)
        future = self._running[curl] = self._loop.create_future()
        return future

    def remove_handle(self, curl: pycurl.Curl) -> None:
        self._multi.remove_handle(curl)
        if future := self._running.pop(curl, None):
            future.cancel()

    async def aclose(self) -> None:
        for curl in list(self._running):
            self.remove_handle(curl)
        self._multi.close()
        self._cancel_timer()
        if self._loop:
            self._loop.remove_reader(self._epoll.fileno())
        self._epoll.close()

    def _watch(self, what: int, socket: int, *_: object) -> None:
        if what == pycurl.POLL_REMOVE:
            if socket in self._watched:
                self._watched.remove(socket)
                self._epoll.unregister(socket)
        elif socket in self._watched:
            self._epoll.modify(socket, self._events[what])
        else:
            self._epoll.register(socket, self._events[what])
            self._watched.add(socket)

    def _wake_within(self, milliseconds: int) -> None:
        """Sets libcurl's timer. One that fires too soon does no harm, so it is never put off."""
        if self._loop is None or milliseconds < 0:
            return
        due = self._loop.time() + milliseconds / 1000
        if due < self._timer_at:
            self._cancel_timer()
            self._timer_at = due
            self._timer = self._loop.call_later(milliseconds / 1000, self._serve_timeouts)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_at = None, inf

    def _serve_timeouts(self) -> None:
        self._cancel_timer()
        self._drive(pycurl.SOCKET_TIMEOUT)
        self._wake_within(self._multi.timeout())
        self._end_finished()

    def _serve_sockets(self) -> None:
        # New connections together, so that the code of their handshakes stays in the CPU's cache.
        for socket, _ in sorted(self._epoll.poll(0), key=itemgetter(1)):
            self._drive(socket)
        self._end_finished()

    def _drive(self, socket: int) -> None:
        try:
            self._multi.socket_action(socket, 0)  # 0 leaves it to libcurl to see what is ready
        except pycurl.error as error:
            # The multi handle itself has failed, so no transfer would ever end.
            for future in filter(None, map(self._take, list(self._running))):
                future.set_exception(error)

    def _end_finished(self) -> None:
        _, succeeded, failed = self._multi.info_read()
        for curl in succeeded:
            if future := self._take(curl):
                future.set_result(curl)
        for curl, code, message in failed:
            if future := self._take(curl):
                future.set_exception(pycurl.error(code, message))

    def _take(self, curl: pycurl.Curl) -> asyncio.Future[pycurl.Curl] | None:
        """Returns the future of a transfer that has ended, or None if nobody waits for it.

        The handle stays in, because only then can it name the connection that it has used.
        """
        future = self._running.pop(curl)
        return None if future.cancelled() else future
