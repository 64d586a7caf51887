"""Lists through the whole crawler."""

import subprocess

import pytest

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


def test_a_list_in_doubt_exits_2_with_one_message(launch):
    run = launch(["staging,production", f"{A},{A}"], DRY_RUN=1).wait()
    assert (run.code, run.out.exists()) == (2, False)
    assert '"staging", "production"' in run.stderr
    assert "Traceback" not in run.stderr
