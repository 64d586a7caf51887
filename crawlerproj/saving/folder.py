"""Manages the folder of `save`, and moves the draft of each `ok` row to its path."""

import errno
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawlerproj.items import Row, UrlItem
from crawlerproj.model.exits import UsageError
from crawlerproj.model.outcomes import CANCELLED
from crawlerproj.outputs.atomic import scratch_folder
from crawlerproj.saving import partial
from crawlerproj.saving.drafts import SavePlan, unwritable

_FULL = (errno.ENOSPC, errno.EDQUOT)


class SaveFolder:
    """The folder of `save`. A file appears in it by a rename, so it is never seen half written.

    Drafts lie in a hidden folder that is removed at the end, or after a kill by the next run.
    """

    def __init__(
        self, path: str, max_size: int | None, fail: Callable[[BaseException], None]
    ) -> None:
        self._root, self._fail, self._cleanup = Path(path), fail, ExitStack()
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            drafts = self._cleanup.enter_context(scratch_folder(path))
        except OSError as error:
            if error.errno in _FULL:
                raise unwritable(self._root, error) from None
            is_no_folder = isinstance(error, FileExistsError | NotADirectoryError)
            reason = "it is not a folder" if is_no_folder else error.strerror
            raise UsageError(f"save={path} cannot be written: {reason}.") from None
        self.plan = SavePlan(drafts, max_size)
        for folder in (drafts, self.plan.partials):
            with suppress(OSError):  # A cluster's workers may run as another user.
                folder.mkdir(exist_ok=True)
                shutil.copymode(self._root, folder)
        self._cleanup.callback(partial.sweep, self.plan.partials)

    def commit(self, item: UrlItem) -> None:
        """Moves the item's draft to its path if the item is `ok`, and removes it if not."""
        draft, item.result.draft = item.result.draft, None
        if item["outcome"] != "ok":
            if item.get("path"):
                item["path"] = item["sha256"] = None
            if draft:
                (self.plan.drafts / draft).unlink(missing_ok=True)
        elif draft:
            try:
                target = self._root / item["path"]
                target.parent.mkdir(exist_ok=True)
                (self.plan.drafts / draft).replace(target)
            except OSError as error:
                self._fail(unwritable(self._root, error))
                item.update(CANCELLED.columns, path=None, sha256=None)

    def close(self) -> None:
        self._cleanup.close()


def size_limit(settings: BaseSettings, default: int) -> int | None:
    """Returns DOWNLOAD_MAXSIZE if the user set it. Its default limits only pages in memory."""
    limit: int = settings["DOWNLOAD_MAXSIZE"]
    is_given = (settings.getpriority("DOWNLOAD_MAXSIZE") or 0) > SETTINGS_PRIORITIES["project"]
    return limit if is_given or limit != default else None


def has_file(folder: str, item: Row, notes: Row) -> bool:
    """Returns True if the file of a stored result is still there, at its size."""
    item = item | notes.get("untouched", {})
    try:
        return bool(Path(folder, item["path"]).stat().st_size == item["bytes"])
    except (OSError, KeyError, TypeError, ValueError):
        return False
