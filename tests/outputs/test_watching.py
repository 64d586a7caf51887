"""Progress, live metrics and the log of a run that nobody sits in front of."""

import logging
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

from crawlerproj.frontier.limits import Limits
from crawlerproj.frontier.stragglers import Stragglers
from crawlerproj.model.exits import Exit
from crawlerproj.model.fetch import Fetch, Refetch, Target
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import Signature
from crawlerproj.model.urls import address_of
from crawlerproj.outputs.console import Progress
from crawlerproj.outputs.logs import hide_in_logs
from crawlerproj.outputs.metrics import write_metrics
from crawlerproj.outputs.summary import Summary
from crawlerproj.run.configure import metrics_settings
from crawlerproj.run.watching import command_for_many_hosts
from crawlerproj.transport import bodies
from tests.support.crawling import project_settings
from tests.support.web import after, page, wait_until


def gauge(path, name, labels=""):
    found = re.search(rf"^crawlerproj_{name}{{.*{labels}.*}} (.*)", path.read_text(), re.M)
    return float(found[1])


@pytest.mark.parametrize(
    "facts, line",
    [
        (
            (Counter(ok=1188, failed=12), 4800, True, 20, 180),
            "1,200 of 4,800 URLs, 12 failed, 20/s, ETA 3 min",
        ),
        ((Counter(ok=5), 9, False, 0.5, None), "5 of 9+ URLs, 0 failed, 0.5/s, ETA unknown"),
        ((Counter(), 9, True, 0, None), "0 of 9 URLs, 0 failed, 0.0/s, ETA unknown"),
    ],
)
def test_the_progress_line(facts, line):
    assert Progress(*facts).line() == f"Progress: {line}"


def test_a_run_can_be_watched_in_its_log_and_its_metrics(serve, launch, tmp_path):
    web, log, metrics = serve(), tmp_path / "job.log", tmp_path / "job.prom"
    write_metrics(metrics, Summary(Exit.FAILURES, is_complete=True))
    last = gauge(metrics, "last_complete_run_timestamp_seconds")
    urls = [web.url(), "a b", web.url("/hang")]
    run = launch(urls, LOG_FILE=log, METRICS_FILE=metrics, LOGSTATS_INTERVAL=0.1)
    wait_until(lambda: gauge(metrics, "rows", 'outcome="ok"') == 1)
    assert [gauge(metrics, name) for name in ("running", "urls", "exit_code")] == [1, 3, 3]
    assert gauge(metrics, "last_complete_run_timestamp_seconds") == last
    assert "Progress: 2 of 3 URLs, 1 failed" in log.read_text()
    run.process.terminate()
    assert "Progress" not in run.wait().stderr and "3 rows in" in log.read_text()
    assert (gauge(metrics, "running"), gauge(metrics, "exit_code")) == (0, 143)


@pytest.mark.parametrize(
    "answer, least",
    [(page(status=500), 150), (page(status=429, headers={"Retry-After": "280"}), 420)],
    ids=["backoff", "Retry-After"],
)
def test_the_estimate_counts_the_retries_to_come(serve, launch, tmp_path, answer, least):
    web, log = (
        serve(lambda seen: answer if seen.path == "/bad" else page(), hosts=2),
        tmp_path / "l",
    )
    urls = [web.url("/bad", 1), *(web.url(f"/{number}") for number in range(20))]
    waits = {"RETRY_TIMES": 3, "RETRY_BACKOFF_BASE": 50, "RETRY_BACKOFF_MAX": 100}
    launch(urls, LOG_FILE=log, LOGSTATS_INTERVAL=0.1, **waits)
    line = r"20 of 21 URLs.*ETA (\d+) min"
    wait_until(lambda: log.exists() and re.search(line, log.read_text()))
    assert least <= 60 * int(re.search(line, log.read_text())[1]) <= least + 120


def test_stragglers_are_expected_to_fail_as_before_until_they_have_a_result():
    stragglers = Stragglers(Limits(retries=3, timeout=30))
    dead, new = (Fetch.of(Target(address_of("https://a.test/"), id)) for id in (1, 2))
    dead.elapsed = 10
    dead.retry_at(101, Fault("timeout", ""), 100)
    stragglers.note(dead, dead.due)
    assert stragglers.seconds_left(100) == 1 + 10 + 3 + 10 + 6 + 30
    assert stragglers.seconds_left(100, stalled=(new, 95)) == 25 + 1.5 + 30 + 3 + 30 + 6 + 30
    stragglers.forget(1, "a.test")
    assert (stragglers.seconds_left(100), len(stragglers)) == (0, 0)
    confirm = Refetch("confirm", 100, Signature("timeout"))
    stragglers.note(Fetch.of(new.target._replace(refetch=confirm)), 130)
    assert stragglers.seconds_left(100) == 30 + 30


def test_a_long_list_of_hosts_is_told_the_command_that_is_not_held_back(serve, launch, tmp_path):
    web, log = serve(lambda _: after(2), hosts=300), tmp_path / "job.log"
    urls = [web.url(f"/{number}", number % 300) for number in range(6000)]
    launch(urls, LOG_FILE=log, MY_TOKEN="pw")
    wait_until(lambda: log.exists() and "held back by" in log.read_text())
    command = shlex.split(re.search("this command would not be: (.*)", log.read_text())[1])
    assert command[:3] == ["scrapy", "crawl", "urls"] and f"LOG_FILE={log}" in command
    assert command[command.index("CONCURRENT_REQUESTS=1000") - 1] == "-s"
    assert "MY_TOKEN=***" in command


@pytest.mark.parametrize(
    ("cores", "last"), [(2, "CONCURRENT_REQUESTS=1000"), (4, "PROCESSES=auto"), (64, "PROCESSES=8")]
)
def test_that_command_has_processes_only_with_enough_cores(monkeypatch, cores, last):
    monkeypatch.setattr("sys.argv", ["scrapy", "urls"])
    monkeypatch.setattr("os.cpu_count", lambda: cores)
    command = command_for_many_hosts(project_settings(), ())
    assert shlex.split(command, comments=True)[-1] == last


def test_a_quiet_run_logs_its_summary_and_no_progress(serve, launch, tmp_path):
    urls, log = [serve().url("/wait/0.2"), "a b"], tmp_path / "job.log"
    run = launch(urls, "-L", "ERROR", LOG_FILE=log, LOGSTATS_INTERVAL=0.05).wait()
    assert (run.code, run.stderr) == (0, "")
    assert "invalid_url 1" in log.read_text() and "Progress" not in log.read_text()


def test_a_full_log_disk_is_one_sentence_and_the_run_resumes(serve, launch, tmp_path):
    web, job = serve(), tmp_path / "job"
    run = launch([web.url()], "-L", "DEBUG", LOG_FILE="/dev/full", JOBDIR=job).wait()
    assert (run.code, run.column("status")) == (1, [200]) and "Traceback" not in run.stderr
    assert run.stderr.count("The log /dev/full could not be written: No space left") == 1
    assert (launch([web.url()], JOBDIR=job).wait().code, len(web.pages)) == (0, 1)


async def test_a_full_tmpdir_fails_no_url_and_the_run_resumes(
    serve, crawl, tmp_path, monkeypatch, caplog
):
    web, job = serve(lambda _: page("a" * 300_000)), tmp_path / "job"
    with monkeypatch.context() as full:
        full.setattr(bodies, "_MEMORY", 0)
        full.setattr(bodies, "TemporaryFile", lambda **_: Path("/dev/full").open("r+b", 0))
        run = await crawl([web.url()], JOBDIR=job)
    assert (run.code, run.column("outcome"), len(web.pages)) == (1, ["unfinished"], 1)
    assert "TMPDIR" in run.reason and "Traceback" not in caplog.text
    assert (await crawl([web.url()], JOBDIR=job)).column("outcome") == ["ok"]


def test_bad_use_shows_in_the_metrics(launch, tmp_path):
    metrics = tmp_path / "job.prom"
    write_metrics(metrics, Summary(is_complete=True))
    assert launch(["a b"], follow="sideways", METRICS_FILE=metrics).wait().code == 2
    assert gauge(metrics, "exit_code") == 2 and gauge(metrics, "last_complete_run_\\w+")


def test_the_metrics_file_of_a_refused_job_is_found(tmp_path):
    job = tmp_path / "job.toml"
    job.write_text('url = "${NOT_SET_ANYWHERE}"\n[settings]\nMETRICS_FILE = "job.prom"\n')
    found = metrics_settings(project_settings(), {"job": job})
    assert found["METRICS_FILE"] == str(tmp_path / "job.prom")
    found = metrics_settings(project_settings(), {"job": job, "METRICS_FILE": "a", "DRY_RUN": "no"})
    assert (found["METRICS_FILE"], found["DRY_RUN"]) == ("a", False)


def test_bad_use_replaces_no_file_that_holds_something_else(tmp_path):
    path = tmp_path / "urls.txt"
    path.write_text("a b\n")
    write_metrics(path, Summary(Exit.BAD_USE))
    assert path.read_text() == "a b\n"


def test_a_bad_log_call_raises_nothing_and_shows_no_secret(caplog):
    factory = logging.getLogRecordFactory()
    hide_in_logs({"s3cret"})
    try:
        logging.getLogger("pipeline").warning("%d rows for s3cret", "s3cret")
    finally:
        logging.setLogRecordFactory(factory)
    assert "%d rows for ***" in caplog.text and "s3cret" not in caplog.text
