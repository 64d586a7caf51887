"""A real Dask scheduler and workers on loopback."""

import asyncio
import json
import os
import shutil
import signal
import sys
from itertools import pairwise

import pytest
import trustme

from crawlerproj import __version__
from tests.cluster.support import SIGNED, Dask, Sluice, pids, spread
from tests.support.crawling import QUICK, ROOT
from tests.support.web import after, free_port, most_at_once, wait_until

distributed = pytest.importorskip("distributed")

ONE_BY_ONE = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, **SIGNED}


def crawl_after(code):
    script = f"{code}; import scrapy.__main__ as m; m.execute()"
    return [sys.executable, "-c", script, "crawl", "urls"]


@pytest.fixture
def start_dask(tmp_path):
    started = []
    yield lambda **options: started.append(Dask(tmp_path, **options)) or started[-1]
    for cluster in started:
        cluster.close()


def test_workers_come_and_go(serve, launch, start_dask):
    """Host 4 is paced, and host 5 has a page that hangs until all the others are done."""

    async def site(request):
        while request.path == "/hang" and len({(s.host, s.path) for s in web.pages}) < len(urls):
            await asyncio.sleep(0.05)
        return await after(0 if is_over else 0.1)

    is_over, web, dask = False, serve(site, hosts=6), start_dask()
    urls = [web.url("/hang", 5), *spread(web, 4, 150), *(web.url(f"/{n}", 4) for n in range(3))]
    slots = {web.address(4): {"delay": 1.5}}
    run = launch(urls, CLUSTER=dask.address, DOWNLOAD_SLOTS=slots, **ONE_BY_ONE)
    wait_until(lambda: "Waiting for a worker" in run.stderr)
    assert not web.log
    first, _ = dask.add_worker(), dask.add_worker()
    wait_until(lambda: len(pids(web.pages)) == 2)
    first.kill()
    is_over = True
    assert (run.wait().code, run.column("url", "outcome")) == (0, [(url, "ok") for url in urls])
    assert [most_at_once(web.on(host)) for host in range(6)] == [1] * 6
    assert all(late.began - early.began > 1.4 for early, late in pairwise(web.on(4)))
    assert run.process.pid not in pids(web.pages)
    assert "Traceback" not in run.stderr


def test_an_adaptive_cluster_starts_a_worker_for_the_crawl(serve, launch):
    web = serve(hosts=2)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        run = launch(spread(web, 2, 3), CLUSTER=cluster.scheduler_address).wait()
    assert (run.code, run.column("outcome")) == (0, ["ok"] * 6)


def test_a_run_leaves_nothing_on_the_scheduler(serve, launch, start_dask):
    def kept(dask_scheduler):
        names = [*dask_scheduler.get_events(), *dask_scheduler._broker._topics]
        topics = [name for name in names if "crawlerproj" in name]
        return [*topics, *dask_scheduler.tasks, *dask_scheduler.task_metadata]

    web, dask = serve(hosts=2), start_dask()
    dask.add_worker()
    assert launch(spread(web, 2, 3), CLUSTER=dask.address).wait().code == 0
    with distributed.Client(dask.address) as client:
        assert client.run_on_scheduler(kept) == []
        killed = launch([web.url("/a"), web.url("/hang")], CLUSTER=dask.address)
        wait_until(lambda: "/hang" in web.paths and client.run_on_scheduler(kept))
        killed.kill_group()
        wait_until(lambda: not web.connections and not client.run_on_scheduler(kept))


def test_a_run_outlives_its_worker_driver_and_scheduler(serve, launch, start_dask, tmp_path):
    web = serve(sluice := Sluice(), hosts=2)
    dask, urls = start_dask(), spread(web, 2, 6)
    first = dask.add_worker()
    options = {"JOBDIR": tmp_path / "job", **ONE_BY_ONE}

    def start():
        web.log.clear()
        run = launch(urls, "-o", "-:jsonl", out=None, CLUSTER=dask.address, **options)
        wait_until(lambda: web.paths.count("/2") == 2 and run.stdout.count("\n") == 4)
        return run

    def wait_for_silence():
        wait_until(lambda: not web.connections)

    killed = start()
    dask.add_worker()
    first.kill()
    wait_until(lambda: web.paths.count("/2") == 4)
    killed.process.kill()
    wait_for_silence()

    stranded = start()
    dask.scheduler.kill()
    assert stranded.wait().code == 1
    assert stranded.stderr.endswith(f"The Dask scheduler at {dask.address} was lost.\n")
    assert "Traceback" not in stranded.stderr
    outcomes = [json.loads(row)["outcome"] for row in stranded.stdout.splitlines()]
    assert outcomes == ["ok"] * 4 + ["unfinished"] * 8
    wait_for_silence()

    web.log.clear()
    sluice.is_open = True
    resumed = launch(urls, **options).wait()
    assert (resumed.code, resumed.column("outcome"), len(web.pages)) == (0, ["ok"] * 12, 8)


def test_a_signal_reaches_the_workers_of_a_cluster_with_tls(serve, launch, start_dask, tmp_path):
    authority, pem, ca = trustme.CA(), tmp_path / "node.pem", tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(ca)
    prefix = "DASK_DISTRIBUTED__COMM__"
    env = {f"{prefix}TLS__{role}__CERT": str(pem) for role in ("SCHEDULER", "WORKER", "CLIENT")}
    env |= {f"{prefix}TLS__CA_FILE": str(ca), f"{prefix}REQUIRE_ENCRYPTION": "True"}
    web, dask = serve(Sluice(), hosts=2), start_dask(protocol="tls", env=env)
    dask.add_worker(threads=2)
    # On a busy machine, the last report can take longer than a stop waits for it.
    command = crawl_after("import crawlerproj.cluster.scheduler as s; s._STOP_PATIENCE = 20")
    options = {"command": command, "popen": {"env": os.environ | env}, **QUICK, **ONE_BY_ONE}
    run = launch(spread(web, 2, 4), CLUSTER=dask.address, **options)
    wait_until(lambda: len(web.pages) == 6)
    run.process.send_signal(signal.SIGINT)
    assert (run.wait().code, run.column("outcome")) == (130, ["ok"] * 4 + ["unfinished"] * 4)
    wait_until(lambda: not web.connections)
    assert len(web.pages) == 6


def test_a_worker_with_another_version_or_none_is_named(serve, launch, start_dask, tmp_path):
    other = shutil.copytree(ROOT / "crawlerproj", tmp_path / "other" / "crawlerproj")
    (other / "__init__.py").write_text("raise ModuleNotFoundError('it is not installed')\n")
    web, dask = serve(), start_dask()
    dask.add_worker(path=other.parent)
    lacking = launch([web.url()], CLUSTER=dask.address).wait()
    (other / "__init__.py").write_text('__version__ = "0.0.0"\n')
    outdated = launch([web.url()], CLUSTER=dask.address).wait()
    assert (lacking.code, outdated.code, web.log) == (2, 2, [])
    assert "cannot run crawlerproj: it is not installed" in lacking.stderr
    assert f"it has version 0.0.0, and the driver has {__version__}" in outdated.stderr
    assert "Traceback" not in lacking.stderr + outdated.stderr


@pytest.mark.parametrize("is_listening", [False, True])
def test_an_unreachable_scheduler_is_one_clear_message(serve, launch, is_listening):
    web = serve()
    address = f"tcp://{web.address()}:{web.port if is_listening else free_port()}"
    env = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "200ms"}
    run = launch([web.url()], CLUSTER=address, popen={"env": env}).wait()
    assert (run.code, web.log, run.out.exists()) == (2, [], False)
    (message,) = run.stderr.splitlines()
    assert f"{address} is unreachable" in message


def test_a_missing_extra_is_named(serve, launch):
    command = crawl_after("import sys; sys.modules['distributed'] = None")
    run = launch([serve().url()], CLUSTER="tcp://127.0.0.1:1", command=command).wait()
    (message,) = run.stderr.splitlines()
    assert run.code == 2 and "pip install '.[cluster]'" in message
