import gc
import inspect
import os
import signal
import ssl
from functools import partial

import pytest
from hypothesis import HealthCheck, settings
from scrapy.utils.defer import deferred_f_from_coro_f

from tests.support.crawling import Process, crawl_forked, crawl_here
from tests.support.forked import ForkedWorkers
from tests.support.names import replace_dns
from tests.support.web import Web

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[name]
os.environ.pop("SSL_CERT_FILE", None)  # or every crawl would spend its deadline on reading it
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every subprocess would compile the package
for number in (signal.SIGHUP, signal.SIGINT):  # children would inherit a signal that is ignored
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector, name, obj):
    """pytest-twisted runs tests that return a Deferred; `async def` tests need asyncio's loop."""
    if name.startswith("test_") and inspect.iscoroutinefunction(obj):
        setattr(collector.obj, name, deferred_f_from_coro_f(obj))


def pytest_collection_finish():
    """A collection that looked through the whole suite would outlast a short deadline."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI skips nothing: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """Maps a name to an address, or to a function that gives one. No other name exists."""
    return replace_dns(monkeypatch)


@pytest.fixture(autouse=True)
def empty_certificate_store(monkeypatch):
    """Keeps the machine's own certificates out, since each crawl would read them all."""
    paths = {"openssl_cafile": os.devnull, "openssl_capath": os.devnull}
    store = ssl.get_default_verify_paths()._replace(**paths)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: store)


@pytest.fixture
def serve():
    """Starts a `Web`, and closes it when the test ends."""
    webs = []
    yield lambda *args, **kwargs: webs.append(Web(*args, **kwargs)) or webs[-1]
    for web in webs:
        web.close()


@pytest.fixture
def crawl(tmp_path, monkeypatch):
    """`await crawl(urls, ...)` runs the `urls` spider in this process, with forks for workers."""
    monkeypatch.setattr("crawlerproj.cluster.local._CONTEXT", ForkedWorkers())
    return partial(crawl_here, tmp_path)


@pytest.fixture
def forked(tmp_path):
    """`forked(urls, ...)` runs the command to its end. Signals and pipes need `launch`."""
    return partial(crawl_forked, tmp_path)


@pytest.fixture
def launch(tmp_path):
    """`launch(urls, ...)` starts the command; `.wait()` waits for it."""
    started = []
    yield lambda *args, **kwargs: started.append(Process(tmp_path, *args, **kwargs)) or started[-1]
    for process in started:
        process.kill_group()


@pytest.fixture
def job(tmp_path):
    """Writes a job file whose [extract] table has these lines."""

    def write(*lines):
        path = tmp_path / "job.toml"
        path.write_text("\n".join(["[extract]", *lines]), encoding="utf-8")
        return path

    return write
