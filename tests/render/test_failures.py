"""Pages that spin, processes that die, and stops. These also pin what chromium.py relies on."""

import os
import signal
from contextlib import suppress

import psutil

from tests.render.sites import IMPATIENT, SPIN, app, site
from tests.support.crawling import deadline_after
from tests.support.processes import descendants, is_gone
from tests.support.web import page, until, wait_until

READY = app("show('Ready')")


async def test_a_page_that_spins_times_out_and_the_next_one_works(serve, render):
    web = serve({"/endless": SPIN, "/": READY})
    run = await render(
        [web.url("/endless"), web.url()], RENDER_MAX_PAGES=1, DOWNLOADER_MIDDLEWARES=IMPATIENT
    )
    assert run.column("error", "status", "title") == [("timeout", 200, None), (None, 200, "Ready")]


async def test_a_page_is_retried_after_the_renderer_the_browser_or_the_driver_dies(
    serve, render_alone
):
    victims = ["--type=renderer", "--no-startup-window", "run-driver"]

    def kill(seen):
        for process in descendants(os.getpid(), victims[seen.attempt - 1]):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return page("")

    pages = {"/": lambda seen: SPIN if seen.attempt <= len(victims) else READY, "/spinning": kill}
    web = serve(site(pages))
    run = await render_alone([web.url()], RETRY_TIMES=3)
    stats = run.crawler.stats
    assert run.column("title", "attempts") == [("Ready", 4)]
    assert stats.get_value("retry/reason_count/render") == 3
    assert stats.get_value("playwright/browser_count") == 3
    await until(lambda: not descendants(os.getpid(), "run-driver"))


async def test_the_deadline_ends_a_page_that_spins(serve, render_alone):
    web = serve({"/": SPIN})
    run = await render_alone(
        [web.url()], before=deadline_after(when=lambda: "/spinning" in web.paths)
    )
    assert (run.code, run.column("error", "status")) == (4, [("deadline", 200)])


def test_a_signal_ends_even_a_frozen_browser(browser, serve, launch):
    web = serve({"/": SPIN})
    run = launch([web.url()], render="always")
    wait_until(lambda: "/spinning" in web.paths)
    started = descendants(run.process.pid)
    # A child that the browser has just forked has the same command line, and is listed later.
    main, *_ = descendants(run.process.pid, "--no-startup-window")
    assert "--disable-background-networking" in " ".join(main.cmdline())
    main.suspend()
    os.killpg(run.process.pid, signal.SIGINT)
    assert (run.wait(10).code, run.column("error")) == (130, ["cancelled"])
    assert "Traceback" not in run.stderr
    wait_until(lambda: all(map(is_gone, started)), 5)


def test_no_process_outlives_a_run_that_is_killed(browser, serve, launch):
    web = serve({"/": SPIN})
    run = launch([web.url()], render="always", PROCESSES=2)
    wait_until(lambda: "/spinning" in web.paths)
    started = descendants(run.process.pid)
    assert descendants(run.process.pid, "--type=renderer")
    run.process.kill()
    wait_until(lambda: all(map(is_gone, started)), 10)


# Stands in for a machine on which the sandbox cannot start, whoever runs the test.
NO_SANDBOX_HERE = """#!/bin/sh
case " $* " in *" --no-sandbox "*) exec {browser} "$@";; esac
echo 'No usable sandbox!' >&2; exit 1
"""


async def test_the_sandbox_is_tried_first_and_its_absence_is_said_once(
    browser, serve, render_alone, tmp_path, capfd
):
    (program := tmp_path / "chromium").write_text(NO_SANDBOX_HERE.format(browser=browser))
    program.chmod(0o755)
    web = serve(lambda _: READY)
    options = {"RENDER_BROWSER": str(program), "LOG_LEVEL": "WARNING"}
    run = await render_alone([web.url("/a"), web.url("/b")], **options)
    assert run.column("title") == ["Ready"] * 2
    assert capfd.readouterr().err.count("sandbox cannot start") == 1
    demanded = {"chromium_sandbox": True}
    run = await render_alone([web.url()], PLAYWRIGHT_LAUNCH_OPTIONS=demanded, **options)
    assert run.column("error") == ["render"]
