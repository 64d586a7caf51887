"""Lists through the whole crawler."""

import subprocess

import pytest

import crawlerproj
from tests.inputs.support import A, Reading


@pytest.mark.parametrize("feed", ["out.csv", "out.json", "out.jsonl", "out.xml"])
async def test_our_own_feeds_are_lists(serve, crawl, feed):
    web = serve()
    lines = [web.url("/a,b;c"), "=1+1", f"- {web.url('/b')}", "no url"]
    run = await crawl(lines, out=feed)
    assert Reading(run.out).texts == lines
    if feed != "out.xml":
        final = Reading(run.out, column="final_url").texts
        assert final == [web.url("/a,b;c"), "", web.url("/b"), ""]


def test_a_dry_run_of_standard_input_says_how_it_was_read(serve, launch):
    web = serve()
    run = launch(file="-", DRY_RUN=1, popen={"stdin": subprocess.PIPE})
    run.process.communicate(f"status;Lien\nété;{web.url('/é')}\n".encode("cp1252"), 60)
    assert run.wait().code == 0
    assert run.column("line", "error", "final_url", "input_status") == [
        (2, "dry_run", web.url("/%C3%A9"), "été")
    ]
    assert 'the column "Lien" (cp1252)' in run.stderr
    assert not web.paths


async def test_a_list_in_doubt_exits_2_with_one_message(crawl):
    run = await crawl(["staging,production", f"{A},{A}"], DRY_RUN=1)
    assert (run.code, run.out.exists()) == (2, False)
    assert '"staging", "production"' in run.reason


async def test_a_job_reads_a_glob_beside_it_against_a_base(serve, crawl, tmp_path):
    web, folder = serve(), tmp_path / "job [1]"
    (folder / "lists").mkdir(parents=True)
    prose = "Owner:ann@a.test, see https://a.test"
    (folder / "lists/a.csv").write_text(f'Old URL,note\n/a,"{prose}"\n')
    (folder / "lists/b.txt").write_text("b.html\n")
    base = web.url("/").replace("//", "//sesame@")
    (folder / "job.toml").write_text(f'file = "lists/*"\nbase = "{base}"\n')
    run = await crawl(job=folder / "job.toml", JOBDIR=str(tmp_path / "state"))
    assert run.column("final_url", "source_file", "note") == [
        (web.url("/a"), str(folder / "lists/a.csv"), prose),
        (web.url("/b.html"), str(folder / "lists/b.txt"), None),
    ]
    assert not any(b"sesame" in file.read_bytes() for file in [run.out, *tmp_path.glob("state/*")])


async def test_a_later_batch_does_not_overwrite_the_list(crawl, tmp_path):
    (path := tmp_path / "part-5.csv").write_text(A)
    feeds = {str(tmp_path / "part-%(batch_id)d.csv"): {"batch_item_count": 1, "overwrite": True}}
    run = await crawl(file=path, out=None, FEEDS=feeds, DRY_RUN=1)
    assert (run.code, path.read_text()) == (2, A)


def test_not_even_a_refusal_is_written_into_the_list(forked, tmp_path):
    (path := tmp_path / "urls.txt").write_text("no url")
    run = forked(file=path, METRICS_FILE=path, LOG_FILE=path)
    assert (run.code, path.read_text()) == (2, "no url")


async def test_a_row_with_no_url_is_unknown_and_not_dead(serve, crawl):
    lines = ["title,url", f"Online,{serve().url()}", "In print,"]
    run = await crawl(lines, fields="verdict", FAIL_ON="dead")
    assert (run.code, run.column("verdict")) == (0, ["alive", "unknown"])


def test_a_template_makes_the_urls_of_mappings_in_python(serve):
    web = serve()
    rows = crawlerproj.crawl([{"id": "a/b"}, {"id": None}], template=web.url("/items/{id}"))
    found = sorted((row["line"], row["url"], row["error"]) for row in rows)
    assert found == [(1, web.url("/items/a%2Fb"), None), (2, "", "invalid_url")]
