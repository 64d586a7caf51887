"""The recipes for a corpus, a download, an API and a build gate, run as printed."""

import re
import shlex

import pytest
from pyarrow.parquet import read_table

from tests.support.crawling import ROOT, SCRAPY, read_rows
from tests.support.web import links, page

PROSE = "The committee met on Tuesday and agreed to repair the harbour wall. " * 5


def printed(recipe, language):
    text = (ROOT / "docs" / "recipes" / f"{recipe}.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)[-1]


@pytest.fixture
def run(forked, tmp_path, monkeypatch):
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "crawlerproj.settings")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def run(line):
        command = [SCRAPY, *shlex.split(line)[1:]]
        return forked(out=None, command=command, cwd=tmp_path)

    return run


def test_a_corpus(serve, run, tmp_path):
    article = f"<nav><a href=/>Home</a></nav><h1><b>Harbour</b> news</h1><main><p>{PROSE}</main>"
    web = serve({"/news": page(article + "<footer>All rights reserved</footer>")})
    (tmp_path / "urls.txt").write_text(f"{web.url('/news')}\n{web.url('/gone')}\n")
    assert run(printed("corpus", "sh")).code == 0
    (news,) = read_table(tmp_path / "corpus.parquet").to_pylist()
    assert (news["outcome"], news["h1"]) == ("ok", "Harbour news")
    assert PROSE.strip() in news["text"] and not re.search("Home|reserved", news["text"])


def test_a_download(serve, run, tmp_path):
    web = serve({"/paper": page(b"%PDF", headers={"Content-Type": "application/pdf"})})
    (tmp_path / "urls.txt").write_text(f"{web.url('/paper')}\n{web.url('/gone')}\n")
    assert run(printed("download", "sh")).code == 0
    paper, gone = read_rows(tmp_path / "index.csv")
    assert (tmp_path / "files" / paper["path"]).read_bytes() == b"%PDF"
    assert paper["path"].endswith(".pdf") and not gone["path"]


def test_an_api(serve, run, tmp_path, monkeypatch):
    lamp = '{"name": "Lamp", "price": 2, "tags": [{"label": "new"}, {"label": "red"}]}'
    web = serve({"/products/1": page(lamp, headers={"Content-Type": "application/json"})})
    (tmp_path / "ids.csv").write_text("id\n1\n")
    job = printed("api", "toml").replace("https://api.example.org", web.url(""))
    job = job.replace("api.example.org", web.address())
    (tmp_path / "products.toml").write_text(job)
    variable, line = printed("api", "sh").split(maxsplit=1)
    monkeypatch.setenv(*variable.split("="))
    assert run(line).code == 0
    web.site["/products/1"] = page(status=401)
    assert run(line + " -s CONFIRM_AFTER=0").code == 3
    (row,) = read_rows(tmp_path / "products.jsonl")
    assert (row["name"], row["price"], row["tags"]) == ("Lamp", 2.0, ["new", "red"])
    assert web.pages[0].headers["authorization"] == "Bearer your-token"


def test_a_build_gate(serve, run, tmp_path):
    site = {"/": links("/api#operation/get", "/api#setup", "/logout"), "/api": page()}
    web = serve(site)
    (tmp_path / "gate.toml").write_text(printed("build-gate", "toml"))
    (tmp_path / "known-broken.txt").write_text(printed("build-gate", "text"))
    line = printed("build-gate", "sh").replace("http://localhost:8000/", web.url())
    failed = run(line)
    assert failed.code == 3 and web.url("/api#setup") in failed.stderr
    broken = [(row["source"], row["target"]) for row in read_rows(tmp_path / "broken-links.csv")]
    assert broken == [(web.url(), web.url("/api#setup"))]
    site["/api"] = page("<h2 id=setup>Setup</h2>")
    assert run(line).code == 0 and read_rows(tmp_path / "broken-links.csv") == []
