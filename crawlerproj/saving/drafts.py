"""Writes each body to a draft as it arrives, and names the draft in the URL's item.

This runs in whichever process fetches. `folder.py` then moves the draft to its path, and
`partial.py` keeps what has come of a download that broke.
"""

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
from crawlerproj.saving import partial
from crawlerproj.saving.partial import PartialFile, Record, Version
from crawlerproj.saving.paths import digest_of, path_for
from crawlerproj.transport.errors import OutOfDescriptors, Stopped, error_for
from crawlerproj.transport.transfer import WholeBody

_ALWAYS_HELD = 64 * 1024
_START = 512
# This limits a body that has no length, or is longer than the server said.
_DEFAULT_MAX_SIZE = 1 << 30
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
# An attempt that adds this many bytes, or a hundredth of the file, has made progress.
_PROGRESS = 16 * 1024
_FREE_RESTARTS = 2  # A file that changes more often than this in a run uses up the retries.
_RANGE_REFUSALS = (400, 412, 416, 501)
_BUFFER = 128 * 1024
_HASHED_AT_ONCE = 1 << 20
_STEP = 4 << 20
_UTF8_MARK = b"\xef\xbb\xbf"


class SavePlan(NamedTuple):
    """What the run tells every process that fetches for it."""

    drafts: Path  # This is a hidden folder within the one that the user gave.
    max_size: int | None  # This is the user's DOWNLOAD_MAXSIZE, where 0 is no limit.

    @property
    def partials(self) -> Path:
        return self.drafts.parent / partial.FOLDER


def unwritable(folder: Path, error: OSError) -> CrawlError:
    return CrawlError(f"A body could not be saved in {folder}: {error.strerror}.")


class HashedFile:
    """A file that is written piece by piece, and knows its SHA-256 at the end.

    The first megabyte is hashed as it comes. A thread reads the rest back from the page cache, so
    that hashing neither holds up the transfer nor needs a queue. The methods raise OSError.
    """

    def __init__(self, path: Path, threads: Executor, start: int | None = None) -> None:
        """Creates the file, or with `start` opens it to go on writing from that position."""
        self.path, self.size, self._threads = path, start or 0, threads
        self._file = path.open("xb" if start is None else "r+b", buffering=_BUFFER)
        if start is not None:
            self._file.truncate(self._file.seek(start))
        # A resumed file may break many times, so it is hashed only once, at its end.
        self._hashes_early = start is None
        self._hash, self._hashed = sha256(), 0
        self._hashing: Future[None] | None = None
        self._next_step = _STEP
        self._is_abandoned = False

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def write(self, piece: bytes) -> None:
        self._file.write(piece)
        self.size += len(piece)
        if not self._hashes_early:
            return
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
        """Does what `finish` does, but blocks. It is for a body that was in memory as a whole."""
        self._file.close()
        if self._hashing:
            self._hashing.result()
        self._catch_up()

    def move(self, path: Path) -> None:
        """Renames the file. Call it only before the first `_STEP` bytes or after `finish`."""
        self.path = self.path.replace(path)

    def abandon(self) -> None:
        """Stops writing and hashing, and leaves the file where it is."""
        self._is_abandoned = True
        with suppress(OSError):
            self._file.close()

    def discard(self) -> None:
        self.abandon()
        with suppress(OSError):
            self.path.unlink()

    def _catch_up(self) -> None:
        block = memoryview(bytearray(_BUFFER * 2))
        with self.path.open("rb", buffering=0) as file:
            file.seek(self._hashed)
            while not self._is_abandoned and (count := file.readinto(block)):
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
        self.most_parsed: int = settings["DOWNLOAD_MAXSIZE"]
        self.threads = ThreadPoolExecutor(4, "hashing")
        self._finished: weakref.WeakKeyDictionary[Request, _Download] = weakref.WeakKeyDictionary()

    def sink_for(self, request: Request) -> "_Download | None":
        target = request.meta[META_KEY].target
        return _Download(self, request) if target.purpose == "page" and target.id else None

    def new_path(self) -> Path:
        return self.plan.drafts / secrets.token_hex(12)

    def hold(self, request: Request, download: "_Download") -> None:
        """Keeps a finished draft for `describe`. It is removed if the response never gets there."""
        self._finished[request] = download
        weakref.finalize(request, download.discard)

    def give_up(self, error: OSError) -> Exception:
        """Stops the run for trouble with our disk, and returns the error for the request."""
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
        if "download_stopped" in response.flags:  # A user's signal handler has cut the body short.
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
        target = fetch.target
        item["path"] = path_for(target.address, kind, start, self._secrets, target.route)
        item["sha256"] = file.sha256
        item.result.draft = file.path.name

    def close(self) -> None:
        self.threads.shutdown(wait=False, cancel_futures=True)

    def _written_from(self, response: Response) -> HashedFile:
        """Returns a draft of a body that the browser or a user's component has made."""
        try:
            file = HashedFile(self.new_path(), self.threads)
            if "rendered" in response.flags and not response.body.isascii():
                file.write(_UTF8_MARK)  # Its markup may still name the charset that it came in.
            file.write(response.body)
            file.finish_now()
        except OSError as error:
            self._fail(unwritable(self.plan.drafts.parent, error))
            raise Stopped from None
        return file


class _Download:
    """The sink of one request. It asks for the rest of a partial file, if the URL has one."""

    def __init__(self, drafts: Drafts, request: Request) -> None:
        self._drafts, self._request = drafts, weakref.ref(request)
        self._fetch: Fetch = request.meta[META_KEY]
        self._file: HashedFile | None = None
        # It is True if the spider needs more than the body's start.
        self._is_parsed: bool | None = None
        self._version: Version | None = None  # None if this body cannot be resumed
        self._is_get, self._is_decoded = request.method == "GET", False
        self._start = 0  # The partial file had this size before the request.
        self.archive: bytes | None = None
        self.is_endless = self.is_continuation = False
        self.request_headers: dict[bytes, bytes] = {}
        self._partial: PartialFile | None = None
        self._record = Record()

    def prepare(self) -> None:
        try:
            if self._is_get and self._open_partial(create=False):
                self._ask_for_the_rest()
        except OSError as error:
            raise self._give_up(error) from None

    def begin(self, status: int, headers: Headers) -> bool:
        self._status = status
        try:
            if self._start:
                self._take_answer_to_range(status, headers)
            if self.is_continuation:
                return True
            if not (200 <= status < 300 or status in self._drafts.accepted.of(self._fetch.host)):
                return False
            self._begin_whole_body(headers)
        except OSError as error:
            raise self._give_up(error) from None
        return True

    def write(self, piece: bytes, is_decoded: bool) -> bool:
        file = self._file
        assert file
        if self._is_parsed is None and piece:
            self._is_parsed = _starts_with_markup(piece)
        is_held = self._is_parsed or file.size < _ALWAYS_HELD
        self._is_decoded |= is_decoded
        self._check_size(file.size + len(piece))
        try:
            if file.size < partial.WORTH_KEEPING <= file.size + len(piece):
                self._keep_as_partial()  # From here on, a kill loses nothing.
            file.write(piece)
        except OSError as error:
            raise self._give_up(error) from None
        return is_held and not self.is_continuation

    def interrupt(self, fault: Fault) -> Fault:
        """Keeps what has come of a body that broke. Returns the fault, with any progress noted."""
        file = self._file
        if not file or not fault.retryable or self.is_endless:
            return fault
        try:
            if self._is_decoded and self._is_get and self._open_partial(create=True):
                self._record.needs_identity = True
                self._drop_bytes()
            elif file.size and self._keep_as_partial():
                gain = file.size - (self._start if self.is_continuation else 0)
                enough = min(_PROGRESS, max(1, (self._declared or _DEFAULT_MAX_SIZE) // 100))
                is_free = self.is_continuation or self._record.restarts <= _FREE_RESTARTS
                fault = fault._replace(made_progress=gain >= enough and is_free)
        except OSError as error:
            raise self._give_up(error) from None
        self.discard()
        return fault

    async def finish(self) -> WholeBody | None:
        file, request = self._file, self._request()
        assert file and request
        if self.is_continuation and file.size > self._declared:
            raise self._start_again("The server sent more than the length of the file.")
        if self.is_continuation and file.size < self._declared:  # A server may send less.
            fault = Fault("protocol", "The server sent only a part of the file.", retryable=True)
            raise error_for(self.interrupt(fault), 200)
        try:
            await file.finish()
            if self._is_partial:
                file.move(self._drafts.new_path())
            whole = self._read_back(file) if self.is_continuation else None
        except OSError as error:
            raise self._give_up(error) from None
        self._remove_partial()
        self._drafts.hold(request, self)
        return whole

    def hand_over(self) -> HashedFile | None:
        file, self._file = self._file, None
        return file

    def discard(self) -> None:
        """Ends the download. A partial file stays for the next attempt, and a draft is removed."""
        is_partial = self._is_partial
        if file := self.hand_over():
            if is_partial:
                file.abandon()
            else:
                file.discard()
        if self._partial:
            self._partial.close()
            self._partial = None

    @property
    def _is_partial(self) -> bool:
        return bool(self._file and self._partial and self._file.path == self._partial.path)

    def _open_partial(self, create: bool) -> bool:
        """Locks the URL's partial file and takes its record. Returns False if there is none."""
        if self._partial:
            return True
        target = self._fetch.target
        plan, name = self._drafts.plan, digest_of(target.address, target.route)[:32]
        if create:
            plan.partials.mkdir(exist_ok=True)  # Another run may have removed it when it ended.
        if not (found := PartialFile.open(plan.partials, name, create)):
            return False
        url, stored = sha256(self._fetch.url.encode()).hexdigest(), found.record
        if stored.url != url and not create:  # It belongs to another hop of the redirect chain.
            found.close()
            return False
        if (stored.url, stored.run) != (url, plan.drafts.name):
            found.record = Record(
                url, stored.version if stored.url == url else None, plan.drafts.name
            )
        self._partial, self._record = found, found.record
        return True

    def _ask_for_the_rest(self) -> None:
        assert self._partial
        version = self._record.version
        if version and (size := self._partial.size):
            # Of a file that is complete, the last byte is asked again, to learn if it has changed.
            self._start = min(size, (version.length or size + 1) - 1)
        if version and self._start:
            self.request_headers[b"Range"] = b"bytes=%d-" % self._start
            self.request_headers[b"If-Range"] = version.validator.encode("latin-1")
        if self._record.needs_identity or (version and self._start and not version.encoding):
            self.request_headers[b"Accept-Encoding"] = b"identity"

    def _take_answer_to_range(self, status: int, headers: Headers) -> None:
        """Goes on with the partial file, or drops it. Raises if the request must be sent again."""
        record, version = self._record, self._record.version
        assert version and self._partial
        if status == 206:
            found = version.range_in(headers)
            if not found or found[0] > self._start:
                raise self._start_again("The server sent a part that does not fit the rest.")
            position, self._declared = found
            self._version, self._status, self._headers = version, 200, headers
            self._check_size(self._declared)
            self._file = HashedFile(self._partial.path, self._drafts.threads, position)
            self.is_continuation = True
        elif status in _RANGE_REFUSALS:
            raise self._start_again(f"The server answered {status} when asked for the rest.")
        elif status == 200:
            if version.is_sent_again(headers):
                record.ignores_ranges = True
                length = partial.declared_length(headers)
                if length is not None and version.length not in (None, length):
                    raise self._start_again("The server sent a part as if it were the whole.")
            record.restarts += 1
            self._drop_bytes()
        elif status in (304, 404, 410):
            self._remove_partial()

    def _start_again(self, detail: str) -> Exception:
        """Drops the partial file, and returns the error that has the whole file fetched."""
        self._record.restarts += 1
        is_free = self._record.restarts <= _FREE_RESTARTS
        self._record.ignores_ranges |= not is_free
        try:
            self._drop_bytes()
        except OSError as error:
            return self._give_up(error)
        return error_for(Fault("protocol", detail, retryable=True, made_progress=is_free))

    def _begin_whole_body(self, headers: Headers) -> None:
        kind = (headers.get(b"Content-Type") or b"").lower()
        self._declared = partial.declared_length(headers) or 0
        encoding = (headers.get(b"Content-Encoding") or b"").lower()
        if encoding:
            self.archive = _own_compression(self._fetch, headers, kind)
        else:
            self._check_size(self._declared)
        is_radio = b"Icy-Name" in headers or b"Icy-Br" in headers  # Some make up a length.
        self.is_endless = kind.startswith(_NEVER_ENDING) or (
            kind.startswith(_LIVE_WITHOUT_LENGTH) and (is_radio or not self._declared)
        )
        self._is_parsed, self._headers = self._is_parsed_by_type(kind), headers
        self._is_decoded = b"," in encoding  # Even an archive then loses a layer.
        self._file = HashedFile(self._drafts.new_path(), self._drafts.threads)

    def _is_parsed_by_type(self, kind: bytes) -> bool | None:
        """Returns whether the spider reads all of such a body, or None if its start must tell."""
        is_page = b"html" in kind or b"css" in kind
        if is_page or self._drafts.reads_any_body or self._fetch.wants_text:
            return True
        return False if kind else None

    def _keep_as_partial(self) -> bool:
        """Makes the draft the URL's partial file. Returns False if it could not be resumed."""
        assert self._file
        if self._is_partial:
            return True
        is_plain = self._is_get and self._status == 200 and not self._is_decoded
        version = Version.of(self._headers) if is_plain and not self.is_endless else None
        if not version or not self._open_partial(create=True) or self._record.ignores_ranges:
            return False
        assert self._partial
        self._drop_bytes()  # The record must never describe the bytes of another version.
        self._file.move(self._partial.path)
        self._record.version = version
        self._partial.save_record()
        return True

    def _read_back(self, file: HashedFile) -> WholeBody:
        """Returns the headers and the body that one unbroken answer would have given the spider."""
        assert self._version
        headers = self._headers.copy()
        headers.pop(b"Content-Range", None)
        for name, text in self._version.headers.items():
            headers[name] = text.encode("latin-1")
        headers[b"Content-Length"] = str(file.size)
        with file.path.open("rb") as saved:
            body = saved.read(_ALWAYS_HELD)
            is_parsed = self._is_parsed_by_type((headers.get(b"Content-Type") or b"").lower())
            most = min(self._drafts.most_parsed or file.size, file.size)
            if is_parsed or (is_parsed is None and _starts_with_markup(body)):
                body += saved.read(max(most - len(body), 0))
        return WholeBody(headers, body, is_truncated=len(body) < file.size)

    def _drop_bytes(self) -> None:
        assert self._partial
        if self._is_partial and (file := self.hand_over()):
            file.abandon()
        self._partial.drop_bytes()

    def _remove_partial(self) -> None:
        if self._partial:
            self._partial.remove()
            self._partial = None

    def _give_up(self, error: OSError) -> Exception:
        if error.errno not in (errno.EMFILE, errno.ENFILE):
            self._remove_partial()  # The run needs the space to write its outputs.
        return self._drafts.give_up(error)

    def _check_size(self, size: int) -> None:
        most = self._drafts.plan.max_size
        if most is None and size > max(self._declared, _DEFAULT_MAX_SIZE):
            detail = "The body is over 1 GiB, and declares no such length. Set DOWNLOAD_MAXSIZE."
        elif most and size > most:
            detail = f"The body is larger than DOWNLOAD_MAXSIZE, {most:,} bytes."
        else:
            return
        self._remove_partial()
        raise error_for(Fault("too_large", detail), self._status)


def _starts_with_markup(start: bytes) -> bool:
    return start.removeprefix(_UTF8_MARK).lstrip().startswith(b"<")


def _own_compression(fetch: Fetch, headers: Headers, kind: bytes) -> bytes | None:
    """Returns the encoding that the file's name or type says it has, as `gzip` for a .tar.gz."""
    if b"html" in kind:  # A page about an archive may have the archive's name.
        return None
    names = [url.partition("?")[0] for url in (fetch.first_url, fetch.url)]
    if given := _FILE_NAME.search(headers.get(b"Content-Disposition") or b""):
        names.append(given[1].decode("latin-1").strip())
    for encoding, (suffixes, types) in _ARCHIVES.items():
        if types.match(kind) or any(name.lower().endswith(suffixes) for name in names):
            return encoding
    return None
