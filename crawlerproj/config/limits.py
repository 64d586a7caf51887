"""Turns the settings into the limits that the frontier keeps."""

import resource
from contextlib import suppress
from dataclasses import replace
from typing import Any

from scrapy.settings import BaseSettings

from crawlerproj.frontier.limits import AutoThrottle, Backoff, HostLimits, Limits

_OTHER_DESCRIPTORS = 48  # Databases, feeds, pipes and the event loop need these.
_ENOUGH_DESCRIPTORS = 65536
_MOST_OFF_WIRE = 2000


def socket_budget() -> int:
    """Raises the soft limit on open files as far as allowed, and returns how many sockets fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _ENOUGH_DESCRIPTORS if hard < 0 else min(hard, _ENOUGH_DESCRIPTORS)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return max((wanted if soft < 0 else soft) - _OTHER_DESCRIPTORS, 4)


def backoff_from(settings: BaseSettings) -> Backoff:
    return Backoff(settings["RETRY_BACKOFF_BASE"], settings["RETRY_BACKOFF_MAX"])


def limits_from(settings: BaseSettings) -> Limits:
    host = HostLimits(
        concurrency=settings["CONCURRENT_REQUESTS_PER_DOMAIN"],
        rate=settings["RATE_LIMIT_PER_HOST"],
        delay=settings["DOWNLOAD_DELAY"],
        accepted=frozenset(settings["ACCEPT_STATUS"]),
        jitter=min(settings["DOWNLOAD_DELAY_JITTER"], 1),
    )
    throttle = AutoThrottle(
        settings["AUTOTHROTTLE_TARGET_CONCURRENCY"],
        settings["AUTOTHROTTLE_START_DELAY"],
        settings["AUTOTHROTTLE_MAX_DELAY"],
    )
    # A name look-up, or a race between IPv6 and IPv4, takes a second socket for a while.
    most = socket_budget() * 2 // 3
    concurrency = min(settings["CONCURRENT_REQUESTS"] or 1000, most)
    return Limits(
        concurrency=concurrency,
        off_wire=min(8 * concurrency + 32, _MOST_OFF_WIRE, most - concurrency),
        rate=settings["RATE_LIMIT"],
        burst=settings["RATE_LIMIT_BURST"],
        host=host,
        hosts={name: _override(host, own) for name, own in settings["DOWNLOAD_SLOTS"].items()},
        autothrottle=throttle if settings["AUTOTHROTTLE_ENABLED"] else None,
        backoff=backoff_from(settings),
        retries=settings["RETRY_TIMES"] if settings["RETRY_ENABLED"] else 0,
        timeout=settings["DOWNLOAD_TIMEOUT"],
        max_retry_after=settings["RETRY_AFTER_MAX"],
        obey_robots=settings["ROBOTSTXT_OBEY"],
        outage_max=settings["OUTAGE_MAX"],
        queue_size=settings["QUEUE_SIZE"],
    )


def _override(host: HostLimits, own: dict[str, Any]) -> HostLimits:
    if "randomize_delay" in own:
        host = replace(host, jitter=0.5 if own["randomize_delay"] else 0)
    given = {key: own[key] for key in ("concurrency", "rate", "delay", "jitter") if key in own}
    return replace(host, accepted=host.accepted.union(own.get("accept_status", ())), **given)
