"""The fetching side: writes each body to a draft, and names the draft in its item."""

import asyncio
import errno
import re
import secrets
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from scrapy import Request
from scrapy.http import Headers, Response
from scrapy.settings import BaseSettings

from crawlerproj.config.arguments import Arguments
from crawlerproj.config.hosts import AcceptedStatuses
from crawlerproj.items import UrlItem
from crawlerproj.model.exits import CrawlError, UsageError
from crawlerproj.model.fetch import META_KEY, Fetch
from crawlerproj.model.outcomes import Fault
from crawlerproj.pages.text import content_type, is_html, media_type
from crawlerproj.saving.paths import path_for
from crawlerproj.transport.errors import OutOfDescriptors, Stopped, error_for

_ALWAYS_HELD = 64 * 1024
_START = 512
_DEFAULT_MAX_SIZE = 1 << 30  # for a body that is longer than the server said, or has no length
_NEVER_ENDING = (b"multipart/x-mixed-replace", b"text/event-stream")
_LIVE_WITHOUT_LENGTH = (b"audio/", b"video/", b"application/ogg")
# For each Content-Encoding, the names and the types of files that have it as their own format.
_ARCHIVES = {
    b"gzip": (
        (".gz", ".tgz", ".gzip", ".svgz"),
        re.compile(rb"application/(x-)?(gzip|gunzip|tgz)"),
    ),
    b"zstd": ((".zst", ".tzst", ".zstd"), re.compile(rb"application/(x-)?zstd")),
    b"br": ((".br",), re.compile(rb"application/(x-)?(brotli|br\b)")),
}
_FILE_NAME = re.compile(rb"""filename\*?\s*=\s*"?([^";]+)""", re.IGNORECASE)
_BUFFER = 128 * 1024
_HASHED_AT_ONCE = 1 << 20
_STEP = 4 << 20
_UTF8_MARK = b"\xef\xbb\xbf"


class SavePlan(NamedTuple):
    """What the run tells every process that fetches for it."""

    drafts: Path  # a hidden folder within the one that the user gave
    max_size: int | None  # the user's DOWNLOAD_MAXSIZE, where 0 is no limit


def unwritable(folder: Path, error: OSError) -> CrawlError:
    return CrawlError(f"A body could not be saved in {folder}: {error.strerror}.")


class HashedFile:
    """Hashes its first megabyte as it comes. A thread reads the rest back from the page cache,
    so that hashing neither holds up the transfer nor needs a queue. Methods raise OSError."""

    def __init__(self, path: Path, threads: Executor) -> None:
        self.path, self.size = path, 0
        self._file, self._threads = path.open("xb", buffering=_BUFFER), threads
        self._hash, self._hashed = sha256(), 0
        self._hashing: Future[None] | None = None
        self._next_step = _STEP
        self._is_discarded = False

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def write(self, piece: bytes) -> None:
        self._file.write(piece)
        self.size += len(piece)
        if self.size <= _HASHED_AT_ONCE:
            self._hash.update(piece)
            self._hashed = self.size
        elif self.size >= self._next_step:
            self._next_step = self.size + _STEP
            if self._hashing is None or self._hashing.done():
                self._hashing = self._threads.submit(self._catch_up)

    async def finish(self) -> None:
        self._file.close()
        if self._hashing:
            await asyncio.wrap_future(self._hashing)
        if self._hashed < self.size:
            await asyncio.wrap_future(self._threads.submit(self._catch_up))

    def finish_now(self) -> None:
        """For a body that was in memory as a whole."""
        self._file.close()
        if self._hashing:
            self._hashing.result()
        self._catch_up()

    def discard(self) -> None:
        self._is_discarded = True
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            self.path.unlink()

    def _catch_up(self) -> None:
        block = memoryview(bytearray(_BUFFER * 2))
        with self.path.open("rb", buffering=0) as file:
            file.seek(self._hashed)
            while not self._is_discarded and (count := file.readinto(block)):
                self._hash.update(block[:count])
                self._hashed += count


class Drafts:
    """Gives the transport a sink for each page's request, and completes the item from it."""

    def __init__(
        self,
        plan: SavePlan,
        arguments: Arguments,
        settings: BaseSettings,
        fail: Callable[[BaseException], None],
    ) -> None:
        if not plan.drafts.is_dir():
            raise UsageError(
                f"The folder of save={plan.drafts.parent} is not shared with every worker."
                " Mount it at that path on all machines."
            )
        self.plan, self._fail = plan, fail
        self._secrets = arguments.url_secrets
        self.accepted = AcceptedStatuses(settings)
        self.reads_any_body = bool(arguments.extract) or "body" in arguments.fields
        self._threads = ThreadPoolExecutor(4, "hashing")
        self._finished: weakref.WeakKeyDictionary[Request, _Download] = weakref.WeakKeyDictionary()

    def sink_for(self, request: Request) -> "_Download | None":
        target = request.meta[META_KEY].target
        return _Download(self, request) if target.purpose == "page" and target.id else None

    def new_file(self) -> HashedFile:
        return HashedFile(self.plan.drafts / secrets.token_hex(12), self._threads)

    def hold(self, request: Request, download: "_Download") -> None:
        """A response may never reach the spider, as when it is retried or leads elsewhere."""
        self._finished[request] = download
        weakref.finalize(request, download.discard)

    def give_up(self, error: OSError) -> Exception:
        """Trouble with our disk stops the run, and leaves the URL unfinished."""
        if error.errno in (errno.EMFILE, errno.ENFILE):
            return OutOfDescriptors()
        self._fail(unwritable(self.plan.drafts.parent, error))
        return Stopped()

    def describe(self, item: UrlItem, fetch: Fetch, response: Response) -> None:
        """Fills in the columns of the whole body. Raises Stopped."""
        download = self._finished.pop(response.request, None) if response.request else None
        file = download.hand_over() if download else None
        item["path"], item["sha256"] = None, item.get("sha256")
        if file and "rendered" in response.flags and "truncated" not in response.flags:
            file.discard()
            file = None
        if "download_stopped" in response.flags:  # by a user's signal handler, so it is cut
            if file:
                file.discard()
            return
        is_kept = item["outcome"] == "ok" and not item.result.not_modified
        if is_kept and not file:
            file = self._written_from(response)
        if not file:
            return
        if item["truncated"] and is_kept and is_html(response) and not item["detail"]:
            item["detail"] = f"Saved whole, but only {len(response.body):,} bytes of it were read."
        item["bytes"], item["truncated"] = file.size, False
        if not is_kept:
            file.discard()
            return
        kind, start = media_type(content_type(response)), response.body[:_START]
        item["path"] = path_for(fetch.target.address, kind, start, self._secrets)
        item["sha256"] = file.sha256
        item.result.draft = file.path.name

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _written_from(self, response: Response) -> HashedFile:
        """For a body that the browser or a user's component has made."""
        try:
            file = self.new_file()
            if "rendered" in response.flags and not response.body.isascii():
                file.write(_UTF8_MARK)  # its markup may still name the charset that it came in
            file.write(response.body)
            file.finish_now()
        except OSError as error:
            self._fail(unwritable(self.plan.drafts.parent, error))
            raise Stopped from None
        return file


class _Download:
    """The sink of one request."""

    def __init__(self, drafts: Drafts, request: Request) -> None:
        self._drafts, self._request = drafts, weakref.ref(request)
        self._fetch: Fetch = request.meta[META_KEY]
        self._file: HashedFile | None = None
        self._is_read: bool | None = None  # whether more than its start is parsed
        self.archive: bytes | None = None
        self.is_endless = False

    def begin(self, status: int, headers: Headers) -> bool:
        drafts, fetch = self._drafts, self._fetch
        if not (200 <= status < 300 or status in drafts.accepted.of(fetch.host)):
            return False
        self._status, kind = status, (headers.get(b"Content-Type") or b"").lower()
        length = headers.get(b"Content-Length") or b""
        self._declared = int(length[:20]) if length.isdigit() else 0
        if b"Content-Encoding" in headers:
            self.archive = _own_compression(fetch, headers, kind)
        else:
            self._check_size(self._declared)
        is_radio = b"Icy-Name" in headers or b"Icy-Br" in headers  # some make up a length
        self.is_endless = kind.startswith(_NEVER_ENDING) or (
            kind.startswith(_LIVE_WITHOUT_LENGTH) and (is_radio or not self._declared)
        )
        if drafts.reads_any_body or fetch.wants_text or b"html" in kind or b"css" in kind:
            self._is_read = True
        elif kind:
            self._is_read = False
        try:
            self._file = drafts.new_file()
        except OSError as error:
            raise drafts.give_up(error) from None
        return True

    def write(self, piece: bytes) -> bool:
        file = self._file
        assert file
        if self._is_read is None and piece:
            self._is_read = piece.removeprefix(_UTF8_MARK).lstrip().startswith(b"<")
        is_held = self._is_read or file.size < _ALWAYS_HELD
        self._check_size(file.size + len(piece))
        try:
            file.write(piece)
        except OSError as error:
            raise self._drafts.give_up(error) from None
        return is_held

    async def finish(self) -> None:
        request = self._request()
        assert self._file and request
        try:
            await self._file.finish()
        except OSError as error:
            raise self._drafts.give_up(error) from None
        self._drafts.hold(request, self)

    def hand_over(self) -> HashedFile | None:
        file, self._file = self._file, None
        return file

    def discard(self) -> None:
        if file := self.hand_over():
            file.discard()

    def _check_size(self, size: int) -> None:
        most = self._drafts.plan.max_size
        if most is None and size > max(self._declared, _DEFAULT_MAX_SIZE):
            detail = "The body is over 1 GiB, and declares no such length. Set DOWNLOAD_MAXSIZE."
        elif most and size > most:
            detail = f"The body is larger than DOWNLOAD_MAXSIZE, {most:,} bytes."
        else:
            return
        raise error_for(Fault("too_large", detail), self._status)


def _own_compression(fetch: Fetch, headers: Headers, kind: bytes) -> bytes | None:
    """Returns the encoding that the file's name or type says it has, as `gzip` for a .tar.gz."""
    if b"html" in kind:  # a page about an archive may have the archive's name
        return None
    names = [url.partition("?")[0] for url in (fetch.first_url, fetch.url)]
    if given := _FILE_NAME.search(headers.get(b"Content-Disposition") or b""):
        names.append(given[1].decode("latin-1").strip())
    for encoding, (suffixes, types) in _ARCHIVES.items():
        if types.match(kind) or any(name.lower().endswith(suffixes) for name in names):
            return encoding
    return None
