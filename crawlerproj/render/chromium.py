"""One run of Chromium, through scrapy-playwright. No other module touches its private parts."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Page
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler
from scrapy_playwright.page import PageMethod

_UNWANTED_FEATURES = (
    # Parts of the window, which would take half of each page's CPU time.
    "InitialWebUI",
    "PreloadTopChromeWebUI",
    "SpareRendererForSitePerProcess",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxFullPopup",
    "WebUIOmniboxPopup",
    "WebUIReloadButton",
    # Background networking.
    "AimEnabled",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PreconnectToSearch",
    "WebRtcHideLocalIpsWithMdns",
    # Playwright relies on these being off, and our list replaces its own.
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsUpgrades",
    "PaintHolding",
    "ThirdPartyStoragePartitioning",
)
_ARGUMENTS = (
    # Whatever we do not fetch for a page, such as a WebSocket, reaches nothing.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-background-networking",
    "--disable-gpu",
    f"--disable-features={','.join(_UNWANTED_FEATURES)}",
    # Playwright's headless shell has its own switches for WebRTC and pop-ups.
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--block-new-web-contents",
)
# Chromium's words when it runs as root, or the kernel or a container denies it user namespaces.
_SANDBOX_FAILURE = re.compile(r"sandbox|new namespace|zygote_host", re.IGNORECASE)
_NO_SANDBOX = (
    "Chromium's sandbox cannot start here, so pages are rendered without it. It needs a user other"
    " than root, and user namespaces or the chromium-sandbox package."
)
_LAUNCH_TIMEOUT = 60
_TAB_CLOSE_TIMEOUT = 5
_GRACE = 0.3
_STOP_TIMEOUT = 0.7


class Chromium:
    """One browser process, launched on creation. Each tab has its own context and cookies."""

    def __init__(self, crawler: Crawler, executable: str, notify: Callable[[str], None]) -> None:
        logging.getLogger("scrapy-playwright").setLevel(logging.ERROR)  # Rows say what failed.
        self._agent = crawler.settings["USER_AGENT"] or None
        self._handler: Any = ScrapyPlaywrightDownloadHandler.from_crawler(crawler)
        config = self._handler.config
        config.browser_type_name, config.cdp_url, config.connect_url = "chromium", None, None
        config.navigation_timeout_ms, config.target_closed_max_retries = 0, 0
        config.max_pages_per_context, config.restart_disconnected_browser = 1, False
        self._notify = notify
        self._may_drop_sandbox = "chromium_sandbox" not in config.launch_options
        config.launch_options = {
            "chromium_sandbox": True,
            "executable_path": executable,
            "handle_sigint": False,
            "ignore_default_args": ["--disable-popup-blocking"],
            "timeout": _LAUNCH_TIMEOUT * 1000,
            **config.launch_options,
            "args": [*_ARGUMENTS, *config.launch_options.get("args", ())],
        }
        self._is_stuck = False
        # scrapy-playwright does this when the engine starts, which is past by now.
        self._driver = asyncio.create_task(self._handler._launch())
        self._launch = asyncio.create_task(self._launch_browser())

    @property
    def has_failed(self) -> bool:
        if not self._launch.done():
            return False
        return self._is_stuck or not (self.has_started and self._handler.browser.is_connected())

    @property
    def has_started(self) -> bool:
        return hasattr(self._handler, "browser")

    async def wait_until_started(self) -> None:
        await asyncio.shield(self._launch)

    async def open_tab(
        self,
        name: str,
        url: str,
        prepare: Callable[[Page], Awaitable[None]],
        watch: Callable[[Page], Awaitable[None]],
    ) -> None:
        """Calls `prepare` on the blank tab, and `watch` once it has begun to show `url`."""
        meta = {
            "verbatim_url": True,
            "playwright": True,
            "playwright_context": name,
            "playwright_context_kwargs": {
                "user_agent": self._agent,
                "service_workers": "block",
                "accept_downloads": False,
            },
            "playwright_page_init_callback": lambda page, _: prepare(page),
            "playwright_page_goto_kwargs": {"wait_until": "commit"},
            "playwright_page_methods": [PageMethod(watch)],
        }
        await self._handler.download_request(Request(url, meta=meta))

    async def close_tab(self, name: str, opened: asyncio.Task[None]) -> None:
        """Closes a tab's context, which also ends `opened`, the task that runs its `open_tab`."""
        contexts = self._handler.context_wrappers
        try:
            async with asyncio.timeout(_TAB_CLOSE_TIMEOUT):
                # If `opened` were cancelled while it makes the context, that would stay open.
                while name not in contexts and not opened.done():
                    await asyncio.wait([opened], timeout=0.02)
                if name in contexts:
                    await contexts[name].context.close()
        except Exception:
            self._is_stuck = True
        finally:
            opened.cancel()

    async def stop(self) -> None:
        """Stops Playwright's driver, which ends the browser and removes its profile."""
        self._launch.cancel()
        await asyncio.gather(self._launch, return_exceptions=True)
        with suppress(Exception):
            await asyncio.wait_for(self._stop_driver(), _STOP_TIMEOUT)

    async def _launch_browser(self) -> None:
        await asyncio.shield(self._driver)
        try:
            await self._handler._maybe_launch_browser()
        except PlaywrightError as error:
            if not (self._may_drop_sandbox and _is_sandbox_failure(error)):
                raise
            self._handler.config.launch_options["chromium_sandbox"] = False
            await self._handler._maybe_launch_browser()
            self._notify(_NO_SANDBOX)

    async def _stop_driver(self) -> None:
        await self._driver
        steps = []
        if self.has_started:
            steps.append(asyncio.create_task(self._handler.browser.close()))
            await asyncio.wait(steps, timeout=_GRACE)
        # If the browser is still closing, the driver kills it.
        steps.append(asyncio.create_task(self._handler.browser_provider.close()))
        await asyncio.shield(asyncio.gather(*steps, return_exceptions=True))


def _is_sandbox_failure(error: PlaywrightError) -> bool:
    """Returns True if the error blames the sandbox, anywhere but in its command line."""
    lines = (line for line in str(error).splitlines() if "<launching>" not in line)
    return any(map(_SANDBOX_FAILURE.search, lines))
