"""Job files, and the examples that ship in spiders_config/."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from crawlerproj.model.exits import UsageError
from crawlerproj.outputs.logs import hide
from tests.support.crawling import ROOT, read_rows
from tests.support.web import links, most_at_once, page, redirect

CRAWLERPROJ = [Path(sys.executable).with_name("crawlerproj"), "crawl", "urls"]


@pytest.fixture
def job(tmp_path):
    def write(text):
        (tmp_path / "job.toml").write_text(text)
        return tmp_path / "job.toml"

    return write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("folow = 'site'", "no key folow. Did you mean follow"),
        ("follow = 'everything'", "follow must be one of"),
        ("RATE_LIMIT = 5", r"belongs under \[settings\]"),
        ("[settings]\nfile = 'x'", "belongs at the top"),
        ("[settings]\nRETRY_TIME = 1", "Did you mean RETRY_TIMES"),
        ("[settings]\nRATE_LIMIT = -1", "RATE_LIMIT must be"),
        ("[hosts.'a.test']\nconcurency = 1", "Did you mean concurrency"),
        ("[hosts.a.test]\nrate = 1", "Put the host name in quotes"),
        ("[hosts.'https://a.test']\nrate = 1", "must be one host name"),
        ("[settings]\nITEM_PIPELINES = ['a.B']", "ITEM_PIPELINES must be a table"),
        ("[settings]\nLOG_FORMAT = '%(x'", "LOG_FORMAT must be"),
        ("feeds = ['out.doc']", "feeds"),
        ("url = '${NOT_SET_ANYWHERE}'", "NOT_SET_ANYWHERE is not set"),
        ("file = urls.txt", "not valid TOML.*line 1"),
    ],
)
async def test_a_mistake_names_the_file_and_the_key(crawl, job, text, message):
    with pytest.raises(UsageError, match=f"job.toml.*{message}"):
        await crawl(job=job(text))


async def test_an_unknown_job_gets_the_nearest_name(crawl):
    with pytest.raises(UsageError, match="Did you mean nightly"):
        await crawl(job="nigthly")


async def test_the_command_line_wins(serve, crawl, job, tmp_path):
    web = serve()
    path = job(
        "file = 'other.txt'\nfeeds = ['own.csv']\n[settings]\nRETRY_TIMES = 0\nFAIL_ON = 'never'"
    )
    run = await crawl([web.url("/status/500")], job=path, RETRY_TIMES=1)
    assert (run.column("attempts"), run.code, (tmp_path / "own.csv").exists()) == ([2], 0, False)


def test_a_hosts_limits_and_secret_are_its_own(serve, forked, job, monkeypatch):
    web = serve(hosts=2)
    moved = serve(lambda _: redirect(web.url("/", 1)))
    monkeypatch.setenv("TOKEN", "s3cret-token")
    path = job(f"[hosts.'{web.address()}']\nconcurrency = 1\nheaders = {{ X-Key = '${{TOKEN}}' }}")
    urls = [moved.url(), *(web.url(f"/wait/0.05/{i}") for i in range(3))]
    run = forked(urls, "-L", "DEBUG", job=path)
    assert {(seen.host, seen.headers.get("x-key")) for seen in web.log} == {
        (0, "s3cret-token"),
        (1, None),
    }
    assert most_at_once(web.on(0)) == 1 and "s3cret" not in run.stderr


def test_a_secret_is_hidden_when_a_url_has_encoded_it():
    assert hide("GET /?key=a%20b%C3%A9c!", ["a béc"]) == "GET /?key=***!"


@pytest.fixture
def example(tmp_path, launch, crawl):
    """Runs a shipped job as cron would, with example.org swapped for a server of the test's."""
    folder = tmp_path / "spiders_config"

    def copy(name, web):
        ignored = shutil.ignore_patterns("out", "state")
        shutil.copytree(ROOT / "spiders_config", folder, ignore=ignored, dirs_exist_ok=True)
        for path in [*folder.glob("*.toml"), *folder.glob("lists/*")]:
            text = path.read_text().replace('"api.example.org"', f'"{web.address()}"')
            for site in ("https://example.org", "https://api.example.org"):
                text = text.replace(site, web.url(""))
            path.write_text(text)
        return folder / f"{name}.toml"

    def run(name, web, **variables):
        bare = {"cwd": "/", "env": {"PATH": "/usr/bin:/bin", **variables}}
        return launch(out=None, command=CRAWLERPROJ, job=copy(name, web), popen=bare).wait()

    run.here = lambda name, web: crawl(out=None, job=copy(name, web))
    run.out = folder / "out"
    return run


async def test_the_migration_example(serve, example):
    web = serve(
        {
            "/about.html": redirect("/about/", 301),
            "/shop.php?id=7": redirect("/", 301),
            "/discontinued": page(status=410),
            "/about/": page(),
            "/": page(),
        }
    )
    assert (await example.here("migration", web)).code == 3
    rows = read_rows(example.out / "migration.csv")
    assert [row["error"] for row in rows] == ["", "unexpected_url", ""]


async def test_the_api_example(serve, example):
    body = json.dumps({"name": "Lamp", "tags": [{"label": "new"}]})
    web = serve(lambda _: page(body, headers={"Content-Type": "application/json"}))
    with pytest.raises(UsageError, match="API_TOKEN is not set"):
        await example.here("api", web)
    assert not web.log
    assert example("api", web, API_TOKEN="abcd").code == 0
    rows = read_rows(example.out / "api.jsonl")
    assert [(row["name"], row["tags"]) for row in rows] == [("Lamp", ["new"])] * 2
    assert {seen.headers["authorization"] for seen in web.pages} == {"Bearer abcd"}


async def test_the_site_example(serve, example):
    web = serve({"/docs/": links("gone", "/logout")})
    assert (await example.here("site", web)).code == 0
    broken = read_rows(example.out / "site-broken-links.csv")
    assert [row["target"] for row in broken] == [web.url("/docs/gone")]
