"""Name look-ups.

We resolve names ourselves, so that addresses are judged before any connection. Look-ups run on
daemon threads, one each: a slow name delays neither another name nor the exit.
"""

import asyncio
import ctypes
import re
import resource
import socket
import threading
import time
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from secrets import token_hex

from cachetools import LRUCache

from crawlerproj.model.exits import CrawlError
from crawlerproj.model.networks import parse_ip
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import Cause
from crawlerproj.transport.errors import OutOfDescriptors, error_for, is_out_of_descriptors

_LIFETIME = 300
_REMEMBERED = 4096
_LOOPBACK = ("127.0.0.1", "::1")
_POLL = 0.02
_MADE_UP = "crawlerproj-"
_IPV6_ADDRESSES = Path("/proc/net/if_inet6")
_NSSWITCH = Path("/etc/nsswitch.conf")
_SOURCE_AFTER_DNS = re.compile(
    r"^[ \t]*hosts:[^#\n]*\bdns[ \t]+(\[[^]\n]*\][ \t]*)?\w", re.MULTILINE
)
_DNS_TIME = 5
_STACK_SIZE = 512 * 1024  # The usual 8 MiB for each thread would soon use up `ulimit -v`.
_M_ARENA_MAX = -8  # The number comes from glibc's malloc.h.

Addresses = tuple[str, ...]
LookupResult = Addresses | Exception


def is_no_such_name(error: Exception) -> bool:
    """Returns False for a transient error, such as "no address", which a lost query can cause."""
    return isinstance(error, ValueError) or getattr(error, "errno", None) == socket.EAI_NONAME


def _has_ipv6() -> bool:
    """Returns False only if Linux says that this machine has no IPv6 address of global scope."""
    try:
        addresses = _IPV6_ADDRESSES.read_text().splitlines()
    except OSError:
        return True
    return any(line.split()[3] == "00" for line in addresses)


def _hides_dns_failures() -> bool:
    """Returns True if the system asks another source after DNS, as Red Hat asks `myhostname`.

    It then reports the last source's "no such name" even when DNS gave no answer.
    """
    try:
        return bool(_SOURCE_AFTER_DNS.search(_NSSWITCH.read_text(errors="replace")))
    except OSError:
        return False


def _confirm_absence(name: str) -> None:
    """Asks DNS alone. Raises the error that the system hid, unless the name is really absent."""
    from dns import exception, resolver

    try:
        resolver.Resolver().resolve(name, "A", search=True, lifetime=_DNS_TIME)
    except (resolver.NXDOMAIN, exception.SyntaxError, exception.FormError):
        return
    except resolver.NoAnswer:
        raise socket.gaierror(socket.EAI_NODATA, "No address associated with hostname") from None
    except exception.DNSException:
        pass
    # If DNS gave an address just now, the system's look-up met a transient failure too.
    raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")


def _share_one_heap() -> None:
    """Under `ulimit -v`, keeps glibc from reserving 64 MiB of addresses for each thread's heap."""
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        with suppress(AttributeError):  # Other C libraries have no such heaps.
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


class Resolver:
    """Gives a name's addresses, from a small cache or from the system."""

    def __init__(self, most_at_once: int) -> None:
        self._most_at_once = most_at_once
        self._known: LRUCache[str, tuple[Addresses, float]] = LRUCache(_REMEMBERED)
        # Each name that is being looked up has those who wait for it.
        self._pending: dict[str, list[asyncio.Future[LookupResult]]] = {}
        self._questions: SimpleQueue[tuple[str, asyncio.AbstractEventLoop] | None] = SimpleQueue()
        self._threads, self._has_ipv6 = 0, _has_ipv6()
        self._hides_dns_failures = _hides_dns_failures()
        self._line = asyncio.Lock()
        _share_one_heap()

    def known(self, name: str, is_cache_trusted: bool = True) -> Addresses | None:
        """Returns the addresses of a name that needs no look-up, or else None."""
        if (name[-1].isdigit() or ":" in name) and parse_ip(name):
            return (name,)
        if name.rstrip(".").rpartition(".")[2] == "localhost":  # RFC 6761, as browsers do
            return _LOOPBACK
        return self._cached(name) if is_cache_trusted else None

    async def wait_for_thread(self, name: str) -> None:
        if name not in self._pending and (self._is_full() or self._line.locked()):
            async with self._line:
                while self._is_full():
                    await asyncio.sleep(_POLL)

    def addresses_in(
        self, answer: LookupResult, name: str, is_cache_trusted: bool = True
    ) -> Addresses:
        """Returns the addresses of an answer, or raises the error of a request that had it."""
        if not isinstance(answer, Exception):
            return answer
        # A glitch must not fail a host that was there.
        if is_cache_trusted and name in self._known:
            return self._known[name][0]
        if is_out_of_descriptors():
            raise OutOfDescriptors
        reason = (getattr(answer, "strerror", None) or "it is malformed").lower()
        cause = Cause.RESOLVER
        if is_no_such_name(answer):
            cause = Cause.NO_SUCH_NAME
        elif getattr(answer, "errno", None) == socket.EAI_NODATA:
            cause = Cause.NO_ADDRESS
        detail = f"No address was found for {name}: {reason}."
        raise error_for(Fault("dns", detail, True, cause=cause))

    def ask(self, name: str) -> asyncio.Future[LookupResult]:
        """Asks the system, whatever is cached."""
        loop = asyncio.get_running_loop()
        if name not in self._pending:
            if len(self._pending) >= self._threads:
                self._add_thread()
            self._pending[name] = []
            self._questions.put((name, loop))
        self._pending[name].append(asked := loop.create_future())
        return asked

    def ask_below(self, name: str) -> asyncio.Future[LookupResult]:
        """Asks for a made-up name under this one, which no cache on the way can answer for."""
        return self.ask(f"{_MADE_UP}{token_hex(4)}.{name.removesuffix('.')}.")

    def close(self) -> None:
        for _ in range(self._threads):
            self._questions.put(None)

    def _cached(self, name: str) -> Addresses | None:
        entry = self._known.get(name)
        return entry[0] if entry and time.monotonic() < entry[1] else None

    def _is_full(self) -> bool:
        return len(self._pending) >= self._most_at_once

    def _add_thread(self) -> None:
        usual = threading.stack_size(_STACK_SIZE)
        try:
            threading.Thread(target=self._answer_questions, daemon=True).start()
            self._threads += 1
        except (RuntimeError, MemoryError):
            if not self._threads:
                raise CrawlError(
                    "No thread could be started to look up names. Raise ulimit -v or ulimit -u."
                ) from None
            # Further names now wait for a thread, which does not count against their timeout.
            self._most_at_once = self._threads
        finally:
            threading.stack_size(usual)

    def _answer_questions(self) -> None:
        while question := self._questions.get():
            name, loop = question
            answer: LookupResult
            try:
                answer = self._look_up(name) if self._has_ipv6 else self._look_up_ipv4_first(name)
            except (OSError, ValueError) as error:
                answer = error.with_traceback(None)
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._deliver, name, answer)

    def _look_up(self, name: str, family: int = socket.AF_UNSPEC) -> Addresses:
        try:
            found = socket.getaddrinfo(name, None, family, socket.SOCK_STREAM)
        except socket.gaierror as error:
            if error.errno == socket.EAI_NONAME and self._hides_dns_failures:
                _confirm_absence(name)
            raise
        return tuple(dict.fromkeys(str(entry[4][0]) for entry in found))

    def _look_up_ipv4_first(self, name: str) -> Addresses:
        """Spares the resolver half of its queries, where IPv6 could reach only this machine."""
        try:
            addresses = self._look_up(name, socket.AF_INET)
        except socket.gaierror as error:
            if error.errno != socket.EAI_NODATA:
                raise
            return self._look_up(name)  # Its row then says "no route", and not "no name".
        # glibc gives 127.0.0.1 for a name that has only ::1.
        return self._look_up(name) if "127.0.0.1" in addresses else addresses

    def _deliver(self, name: str, answer: LookupResult) -> None:
        for asked in self._pending.pop(name):
            if not asked.done():
                asked.set_result(answer)
        if not isinstance(answer, Exception) and not name.startswith(_MADE_UP):
            self._known[name] = answer, time.monotonic() + _LIFETIME


class Pins:
    """Tells libcurl the addresses to use (CURLOPT_RESOLVE), and keeps its cache of them bounded."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._recent: OrderedDict[str, None] = OrderedDict()

    def entries(self, name: str, port: int, addresses: Addresses) -> list[str]:
        key = f"{name}:{port}"
        listed = ",".join(f"[{address}]" if ":" in address else address for address in addresses)
        entries = [f"{key}:{listed}"]
        self._recent[key] = None
        self._recent.move_to_end(key)
        if len(self._recent) > self._capacity:
            entries.append("-" + self._recent.popitem(last=False)[0])
        return entries
