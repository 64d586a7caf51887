"""The time before a request is sent: CONNECT_TIMEOUT, and the worker that it does not need."""

import asyncio
from math import inf

import pycurl
from scrapy.settings import BaseSettings

from crawlerproj.config.limits import limits_from
from crawlerproj.transport.exchange import Exchange, Pacer

_LEAST_WAIT, _FIRST_WAIT, _MOST_WAIT = 0.1, 0.4, 2.0  # for a connection, with a worker in hand
_USUAL_TIMES, _SMOOTHING = 4, 0.05


class Connecting:
    """Has a request give up its worker when its connection takes far longer than usual.

    libcurl cannot hold a request back once it is connected. So if the connection does come and no
    worker is free, it is dropped, and made again with a worker in hand.
    """

    def __init__(self, settings: BaseSettings, pacer: Pacer) -> None:
        self._pacer, self._timeout = pacer, settings["CONNECT_TIMEOUT"]
        self._retries = limits_from(settings).retries
        self._usual = _FIRST_WAIT / _USUAL_TIMES

    def plan(self, exchange: Exchange) -> None:
        fetch, meta = exchange.fetch, exchange.request.meta
        outlook = exchange.outlook = self._pacer.connect_outlook(fetch)
        is_last = meta.get("dont_retry") or fetch.retries >= meta.get(
            "max_retry_times", self._retries
        )
        exchange.connect_timeout = inf if is_last or outlook.needs_whole_timeout else self._timeout
        exchange.may_release_worker = not outlook.is_proven

    async def wait(self, exchange: Exchange, running: asyncio.Future[pycurl.Curl]) -> None:
        """For a transfer that may need a new connection."""
        wait = min(max(_USUAL_TIMES * self._usual, _LEAST_WAIT), _MOST_WAIT)
        timer = running.get_loop().call_later(
            0 if exchange.outlook.is_doubtful else wait, self._review, exchange, running, False
        )
        try:
            await running
        finally:
            timer.cancel()
        if seconds := exchange.transfer.curl.getinfo(pycurl.CONNECT_TIME):
            self._usual += _SMOOTHING * (min(seconds, _MOST_WAIT) - self._usual)

    def may_send(self, exchange: Exchange) -> bool:
        return self._pacer.take_worker(exchange.fetch)

    def _review(
        self, exchange: Exchange, running: asyncio.Future[pycurl.Curl], is_overdue: bool
    ) -> None:
        if running.done() or exchange.transfer.was_sent:
            return
        if is_overdue or not exchange.transfer.curl.getinfo(pycurl.NUM_CONNECTS):
            self._pacer.release_worker(exchange.fetch)
        else:  # a handshake is under way, which most likely ends well
            running.get_loop().call_later(_MOST_WAIT, self._review, exchange, running, True)
