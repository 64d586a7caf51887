import asyncio
from functools import partial

import pytest
from pytest_twisted import blockon
from twisted.internet.defer import Deferred

from crawlerproj.model.exits import UsageError
from crawlerproj.render.locate_browser import find_browser


class SharedChromium:
    """One browser for many crawls, since a launch costs more than most tests' pages."""

    chromium = None

    def launch(self, crawler, executable, notify):
        from crawlerproj.render.chromium import Chromium

        if self.chromium is None or self.chromium.has_failed:
            self.chromium = Chromium(crawler, executable, notify)
            self._stop, self.chromium.stop = self.chromium.stop, partial(asyncio.sleep, 0)
        return self.chromium

    def stop(self):
        if self.chromium:
            self.chromium = None
            blockon(Deferred.fromFuture(asyncio.ensure_future(self._stop())))


@pytest.fixture(scope="package")
def shared_chromium():
    yield (shared := SharedChromium())
    shared.stop()


@pytest.fixture
def browser():
    try:
        return find_browser(None)
    except UsageError as reason:
        pytest.skip(str(reason))


@pytest.fixture
def render(browser, crawl, shared_chromium, monkeypatch):
    """`crawl`, with every page rendered."""
    monkeypatch.setattr("crawlerproj.render.browser.Chromium", shared_chromium.launch)
    return partial(crawl, render="always", RETRY_TIMES=0)


@pytest.fixture
def render_alone(browser, crawl, shared_chromium):
    """As `render`, but the crawl starts and stops the only browser."""
    shared_chromium.stop()
    return partial(crawl, render="always", RETRY_TIMES=0)
