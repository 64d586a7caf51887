"""A value from the environment in a URL's query or login is sent, and reaches no file."""

import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlerproj.config.environment import secrets_in_urls
from crawlerproj.model.url_secrets import Secret, UrlSecrets
from tests.support.crawling import SCRAPY
from tests.support.web import links, page, redirect

KEY, CORE = "dummy4711/va+lue=", b"dummy4711"
ECHO = quote(KEY, safe="")


@pytest.mark.parametrize(
    ("template", "value", "text", "shown"),
    [
        ("a.test/?key=${V}", KEY, f"Bad key {KEY}.", "Bad key <V>."),
        ("a.test/?n=${V}&x", "1", "/1?n=1&m=1&n=12", "/1?n=<V>&m=1&n=12"),
        ("a.test/?d=${V}", "2026-01-02", "?d=2026-01-02 2026-01-02", "?d=<V> 2026-01-02"),
        ("a.test/?by=${V}", "redirects", '"redirects":"?by=redirects', '"redirects":"?by=<V>'),
        ("https://${V}:x@a.test/", "ann", "https://ann:***@ann.test", "https://<V>:***@ann.test"),
        ("${V}", "https://a.test/p?k=abcd1234&n=2", "/p?n=2&o=abcd1234", "/p?n=<V_>&o=<V>"),
        ("https://${V}/${V}?$${V}", "staging.test", "staging.test", "staging.test"),
    ],
)
def test_what_is_hidden(monkeypatch, template, value, text, shown):
    monkeypatch.setenv("V", value)
    assert secrets_in_urls({"url": template}).hide(text) == shown


SPELLINGS = [
    KEY,
    ECHO,
    ECHO.lower(),
    quote(ECHO),
    quote(KEY),
    "<K>",
    "<K:1>",
    "<K!>",
    "<",
    ">",
    "!",
]


@given(st.lists(st.sampled_from(SPELLINGS)).map("".join))
def test_the_ledger_gives_back_exactly_what_it_was_given(text):
    secrets = UrlSecrets([Secret("K", KEY)])
    assert CORE.decode() not in secrets.encode(text)
    assert secrets.decode(secrets.encode(text)) == text


@pytest.fixture
def site(serve, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("USER_NAME", "dummy4711user")
    landing = f"/items?next={quote(ECHO)}"
    return serve(
        {
            f"/start?key={KEY}": redirect(landing),
            landing: links(f"/page?key={ECHO}", f"/gone?key={KEY}", f"/file/{ECHO}"),
            f"/page?key={ECHO}": page(f"<title>For {KEY}</title>", headers={"ETag": '"<KEY>"'}),
            f"/file/{ECHO}": page("x", headers={"Content-Type": "text/plain"}),
        }
    )


def files_with_the_secret(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    names = [path.name for path in files if CORE in path.name.encode()]
    return names + [p.name for p in files if "bodies" not in p.parts and CORE in p.read_bytes()]


def test_no_file_has_it_and_runs_still_resume_and_compare(site, forked, tmp_path):
    url = site.url("/start?key=${KEY}").replace("//", "//${USER_NAME}:pass@")
    (job := tmp_path / "job.toml").write_text(f"""
        url = "{url}"
        follow = "site"
        save = "bodies"
        [settings]
        JOBDIR = "state"
        REPORT_FILE = "report.html"
        LINKS_FILE = "links.csv"
        METRICS_FILE = "job.prom"
        LOG_FILE = "job.log"
        LOG_LEVEL = "DEBUG"
    """)
    options = {"job": job, "command": [SCRAPY, "crawl", "urls"]}
    assert forked(CLOSESPIDER_ITEMCOUNT=1, **options).code == 4
    resumed = forked(PROCESSES=2, **options)
    assert resumed.column("status") == [200, 200, 404, 200]
    assert len(site.paths) == len(set(site.paths)) == 5
    assert resumed.rows[0]["url"] == site.url("/start?key=<KEY>").replace(
        "//", "//<USER_NAME>:***@"
    )
    again = forked(None, "-O", "-:jsonl", **options)
    assert again.column("change") == ["same"] * 4 and len(again.stdout.splitlines()) == 4
    assert [seen.headers.get("if-none-match") for seen in site.pages].count('"<KEY>"') == 1
    exported = forked(command=[SCRAPY, "export", tmp_path / "state"])
    assert exported.column("url", "final_url", "title") == again.column("url", "final_url", "title")
    assert (tmp_path / "bodies" / again.rows[3]["path"]).read_text() == "x"
    assert "/gone?key=<KEY>" in (tmp_path / "links.csv").read_text()
    assert files_with_the_secret(tmp_path) == []


async def test_a_ledger_that_has_it_in_clear_is_cleaned_and_keeps_its_history(
    site, crawl, tmp_path
):
    state, url = tmp_path / "kept/state", site.url("/start?key=${KEY}")
    await crawl(url=url.replace("${KEY}", KEY), follow="site", JOBDIR=state)
    assert files_with_the_secret(state)
    (job := tmp_path / "job.toml").write_text(f"url = {json.dumps(url)}\nfollow = 'site'")
    assert (await crawl(job=job, JOBDIR=state)).column("change") == ["same"] * 4
    assert files_with_the_secret(state) == []


async def test_a_link_that_carries_it_is_signed_in(site, crawl, tmp_path):
    site.site[f"/?key={KEY}"] = links(f"/7/delete?key={ECHO}")
    (job := tmp_path / "job.toml").write_text(f'url = "{site.url("/?key=${KEY}")}"')
    assert (await crawl(job=job, follow="site")).column("error") == [None, "excluded"]


async def test_an_export_judges_an_expected_url_that_holds_it(site, crawl, forked, tmp_path):
    url, job = site.url("/page?key=${KEY}"), tmp_path / "job.toml"
    site.site[f"/page?key={KEY}"] = page()
    job.write_text(f'url = "{url}"\nexpect_url = "{url}"')
    assert (await crawl(job=job, JOBDIR=tmp_path / "state")).column("outcome") == ["ok"]
    assert forked(command=[SCRAPY, "export", tmp_path / "state"]).column("outcome") == ["ok"]
