"""The recipes for nightly alerts and for a migration, run as printed with the shipped jobs."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from openpyxl import load_workbook

from tests.support.crawling import ROOT
from tests.support.web import page, redirect

NAME = "shop.localhost"


def printed(recipe, language, number=0):
    text = (ROOT / "docs" / "recipes" / f"{recipe}.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)[number].strip()


def article(topic, head=""):
    words = " ".join(f"{topic}{number}" for number in range(80))
    return page(f"<title>{topic}</title>{head}<h1>{topic}</h1><p>{words}")


@pytest.fixture
def shell(launch, tmp_path):
    ignored = shutil.ignore_patterns("out", "state")
    shutil.copytree(ROOT / "spiders_config", tmp_path / "spiders_config", ignore=ignored)
    variables = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        "SCRAPY_SETTINGS_MODULE": "crawlerproj.settings",
    }

    def run(line):
        line += " -s RETRY_TIMES=0"
        popen = {"cwd": tmp_path, "env": os.environ | variables}
        return launch(out=None, command=["sh", "-c", line], popen=popen).wait()

    return run


def test_nightly_alerts(serve, shell, tmp_path):
    site = {path: article(path[1:]) for path in ("/steady", "/down", "/sold")}
    web = serve(lambda seen: site.get(seen.path, article("sorry")))
    (tmp_path / "spiders_config/lists/nightly.txt").write_text("\n".join(map(web.url, site)))
    nightly = printed("nightly", "crontab").rpartition("/")[2]

    first = shell(nightly)
    assert (first.code, first.stdout + first.stderr) == (0, "")
    site["/down"] = page(status=500)
    del site["/sold"]
    second = shell(nightly)
    assert second.code == 3 and str(tmp_path / "spiders_config/out/nightly.html") in second.stderr
    for cause in ("500 Internal Server Error", "Soft 404"):
        assert f"{web.address()}: {cause} (1 row, dead, new)" in second.stderr
    third = shell(nightly)
    assert (third.code, third.stdout + third.stderr) == (0, "")
    written = (tmp_path / "spiders_config/out").iterdir()
    assert {path.suffix for path in written} == {".csv", ".html", ".prom"}
    site["/down"] = article("down")
    again = shell(printed("nightly", "sh"))
    assert (again.code, web.paths.count("/steady")) == (0, 3) and "1 fixed" in again.stderr


def test_a_migration_with_every_kind_of_fault(serve, shell, tmp_path):
    def moved(to):
        return redirect(to, 301)

    faults = {  # the old path: its answer, the path that the map names, and the error
        "/wrong": (moved("/about/"), "/new", "unexpected_url"),
        "/stays": (article("stays"), "/new", "unexpected_url"),
        "/temporary": (redirect("/new", 302), "/new", "temporary_redirect"),
        "/chain": (moved("/step"), "/new", "long_chain"),
        "/loop": (moved("/loop"), "/new", "redirect_loop"),
        "/to-hidden": (moved("/hidden"), "/hidden", "noindex"),
        "/to-copy": (moved("/copy"), "/copy", "canonical"),
        "/to-404": (moved("/404"), "/404", "http"),
        "/to-nothing": (moved("/nothing"), "/nothing", "soft_404"),
    }
    site = {path: answer for path, (answer, *_) in faults.items()} | {
        "/about.html": moved("/about/"),
        "/shop.php?id=7": moved("/products/7"),
        "/discontinued": page(status=410),
        "/step": moved("/new"),
        "/about/": article("about"),
        "/products/7": article("lamp"),
        "/new": article("new", '<link rel="canonical" href="/new">'),
        "/hidden": article("hidden", '<meta name="robots" content="noindex">'),
        "/copy": article("copy", '<link rel="canonical" href="/new">'),
        "/404": page(status=404),
    }
    web = serve(lambda seen: site.get(seen.path, article("sorry")))

    def localise(text):
        text = text.replace("staging.example.org", f"{web.address()}:{web.port}")
        return text.replace("example.org", NAME).replace("https:", "http:")

    lines = [f"{old},{new},,Web" for old, (_, new, _) in faults.items()]
    (tmp_path / "map.csv").write_text("\n".join([localise(printed("migration", "csv")), *lines]))
    run = shell(localise(printed("migration", "sh")))
    assert run.code == 3, run.stderr
    titles, *rows = load_workbook(tmp_path / "fix.xlsx").active.values
    errors = [row[titles.index("error")] for row in rows]
    assert errors == [None] * 3 + [error for *_, error in faults.values()]
    assert {seen.headers["host"] for seen in web.log} == {NAME}

    more = "\n/wrong /new 301!\n/stays /index.html 200\n"
    (tmp_path / "_redirects").write_text(printed("migration", "text") + more)
    run = shell(localise(printed("migration", "sh", 1)))
    titles, *rows = load_workbook(tmp_path / "fix.xlsx").active.values
    errors = [row[titles.index("error")] for row in rows]
    assert (run.code, errors) == (3, [None, "excluded", "unexpected_url", None])
