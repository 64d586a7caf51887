"""The docs are in step with the code, and their commands and examples work as printed."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from crawlerproj.columns import COLUMNS
from crawlerproj.commands.help import default_of
from crawlerproj.config.arguments import ARGUMENTS
from crawlerproj.config.options import OPTIONS
from crawlerproj.model.outcomes import OUTCOME_OF
from tests.support.crawling import ROOT, SCRAPY, project_settings, read_rows
from tests.support.forked import run_forked
from tests.support.web import page, redirect

# The other recipes have tests of their own, which check their results in full.
PATHS = (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "docs/recipes/domains.md")
PAGES = {path: path.read_text() for path in PATHS}
BLOCKS = [
    block for text in PAGES.values() for block in re.findall(r"```(\w+)\n(.*?)```", text, re.S)
]
LINES = [
    line
    for language, block in BLOCKS
    if language in ("sh", "crontab", "ini")
    for line in block.replace("\\\n", "").splitlines()
]
CRAWLS = sorted(
    {
        found[1].replace("/opt/crawlerproj/.venv/bin/", "")
        for line in LINES
        if (
            found := re.match(
                r"(?:[\d* ]{10,}|ExecStart=)?(\S*(scrapy|crawlerproj) crawl urls .*)", line
            )
        )
    }
)
SITE = {
    # Unlike the answer to any other path, or the nightly job would take it for a soft 404.
    "/docs/a": page("<title>Manual</title><h1>How to wire a lamp</h1><p class=brand>Lux"),
    "/login": redirect("/orders", **{"Set-Cookie": "id=1"}),
    "/orders": page("".join(f'<a class=order href="/orders/{n}"></a>' for n in range(3))),
}
LISTS = {
    "ids.csv": "id,name\n7,desk lamp\n",
    "references.bib": "@misc{lamp,\n  url = {https://example.org/docs/a},\n}\n",
    "docs/guide/start.md": "# Start\n\nRead [the next page](next.md) first.\n",
    "lists/2024/shop.csv": "Owner,Link\nShop,https://example.org/docs/a\n",
} | dict.fromkeys(
    ("urls.txt", "urls.csv", "domains.txt", "spiders_config/lists/nightly.txt"),
    "https://example.org/docs/a\nhttps://example.org/private\n",
)
BODY = page("<h1>Lamp</h1><p class=total>9</p>")


def documented(name):
    return PAGES[ROOT / "docs" / name]


def test_the_reference_has_every_argument_and_setting_with_its_default():
    settings = project_settings()
    expected = [f"| `{name}` | {meaning} |" for name, (_, meaning) in ARGUMENTS.items()]
    expected += [f"| `{n}` | {default_of(n, settings)} | {o.meaning} |" for n, o in OPTIONS.items()]
    assert re.findall(r"^\| `.*", documented("settings.md"), re.M) == expected


def test_every_column_and_error_is_explained():
    named = set(re.findall(r"`(\w+)`", documented("rows.md")))
    assert {*COLUMNS, *OUTCOME_OF} <= named


def test_links_between_pages_lead_somewhere():
    for path in (*PAGES, *ROOT.glob("docs/recipes/*.md")):
        text = path.read_text()
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (path.parent / name).read_text() if name else text
            titles = re.findall(r"^#+ (.*)", target.lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert not anchor or anchor in anchors, (path.name, name, anchor)


@pytest.fixture
def reader(serve, tmp_path):
    """Runs a command in a project folder that holds the files which the docs speak of.
    example.org stands for a server of the test's."""
    web, home = serve(lambda seen: site.get(seen.path, BODY)), tmp_path / "home"
    web.robots = lambda seen: page(f"User-agent: *\nDisallow: /private\nSitemap: {web.url('/map')}")
    site = SITE | {"/map": page(web.url("/a"))}

    def localise(text):
        # The production name has to reach the server by `connect_to`: nothing listens on port 1.
        text = text.replace("https://www.example.org", "http://127.0.0.1:1")
        text = text.replace("www.example.org", "127.0.0.1")
        text = text.replace("staging.example.org", f"{web.address()}:{web.port}")
        text = text.replace("https://example.org", web.url(""))
        assert "example.org" not in text, "a real name would be looked up"
        return text

    ignored = shutil.ignore_patterns("out", "state")
    shutil.copytree(ROOT / "spiders_config", home / "spiders_config", ignore=ignored)
    shutil.copy(ROOT / "scrapy.cfg", home)
    for name, text in LISTS.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(localise(text))
    for _, block in BLOCKS:
        if named := re.match(r"# ([\w/]+\.(py|toml))\n", block):
            (home / Path(named[1]).name).write_text(localise(block))

    def run(line, **variables):
        words = shlex.split(localise(line).replace("$JOB_COMPLETION_INDEX", "0"), comments=True)
        process = run_forked(words, home, **variables)
        assert process.code == 0 and "Traceback" not in process.stderr, process.stderr

    run.web, run.home = web, home
    return run


def printed(word):
    (line,) = {line for line in LINES if word in line}
    return line


@pytest.mark.parametrize("line", CRAWLS)
def test_a_printed_command_works(reader, line):
    is_dry = "CLUSTER=" in line or "DRY_RUN" in line  # tests/cluster has the real ones
    reader(line + " -s DRY_RUN=1" * is_dry)
    for name in re.findall(r"-O ([\w.-]+)(?: |$)", line):
        assert (reader.home / name).stat().st_size
    assert "shard=" in line or bool(reader.web.log) != is_dry


def test_the_export_example(reader):
    reader("scrapy crawl urls -a file=urls.txt -s JOBDIR=state")
    reader(printed("so-far.csv"))
    assert len(read_rows(reader.home / "so-far.csv")) == 2
    assert "2 rows" in (reader.home / "so-far.html").read_text()


def test_the_example_of_a_column_from_saved_bodies(reader):
    reader(printed("save=pages"))
    requests = len(reader.web.log)
    reader(printed("more.csv"))
    assert [row["brand"] for row in read_rows(reader.home / "more.csv")] == ["Lux", ""]
    assert len(reader.web.log) == requests


def test_the_pipeline_example(reader):
    reader(printed("triage.Triage"))
    assert [row["owner"] for row in read_rows(reader.home / "results.csv")] == ["docs team"]


@pytest.mark.parametrize("project", ["this one", "another"])
def test_the_spider_example(reader, launch, project):
    if project == "another":  # with the one line of the docs' settings.py
        closed = "-s TELNETCONSOLE_ENABLED=0 -s REMOTE_CONTROL_ENABLED=0"
        line = printed("crawl orders").replace("crawl orders", f"runspider orders.py {closed}")
        reader(line, SCRAPY_SETTINGS_MODULE="settings", PYTHONPATH=str(reader.home))
    else:
        package = shutil.copytree(ROOT / "crawlerproj", reader.home / "crawlerproj")
        shutil.move(reader.home / "orders.py", package / "spiders")
        popen = {"cwd": reader.home, "env": os.environ | {"PYTHONPATH": "."}}
        command = [SCRAPY, *printed("crawl orders").split()[1:]]
        assert launch(out=None, command=command, popen=popen).wait().code == 0
    assert [row["total"] for row in read_rows(reader.home / "orders.json")] == ["9"] * 3
    first, *_, last = reader.web.pages
    assert (first.method, last.headers["cookie"]) == ("POST", "id=1")
    assert last.began - first.began >= 4 / 5 - 0.06
