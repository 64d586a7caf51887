"""Python's collector, run by the bytes that have come in as well as by the count of objects."""

import gc
from weakref import WeakKeyDictionary

from scrapy.http import Response

_OBJECTS = 10_000  # The objects of the open requests come and go by fewer than this.
_BYTES = 24 << 20
_SMALL_BODY = 4096  # The count of objects starts a collection before such bodies add up.


def tune_gc() -> None:
    gc.freeze()  # What start-up has made is never garbage, so it need not be looked through.
    gc.set_threshold(_OBJECTS)


class BodyCollector:
    """Runs the collector when the responses that the spider has had are not being freed.

    An exception in a pipeline leaves a cycle of a few objects that holds a whole body. A full
    collection is slow while many requests are open, so it is not run just in case.
    """

    def __init__(self) -> None:
        self._sizes: WeakKeyDictionary[Response, int] = WeakKeyDictionary()
        self._bytes = 0

    def note(self, response: Response) -> None:
        if len(response.body) < _SMALL_BODY:
            return
        self._sizes[response] = len(response.body)
        self._bytes += len(response.body)
        if self._bytes > _BYTES:
            self._bytes = sum(self._sizes.values())
            if self._bytes > _BYTES // 2:
                self._bytes = 0
                gc.collect()
