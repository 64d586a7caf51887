"""Sentences on how a run will judge its rows, and on how to go on after it has stopped."""

import json

from crawlerproj.config.ignored import notices_for
from crawlerproj.outputs.wording import duration_text
from crawlerproj.run.setup import Run

_LINES_SAMPLED = 50
_NEED_A_JOBDIR = {"FAIL_AFTER": 1, "REFETCH_AFTER": 0}  # Each has the value that does nothing.


def opening_notices(run: Run) -> list[str]:
    query = "SELECT cells FROM lines WHERE cells IS NOT NULL AND id <= ?"
    stored = run.ledger.db.execute(query, (min(run.lines.count, _LINES_SAMPLED),))
    notices = run.recorder.expectations.describe([json.loads(cells) for (cells,) in stored])
    notices += notices_for(run.settings, is_list=True)
    if run.arguments.save and run.settings.getbool("HTTPCACHE_ENABLED"):
        notices.append("HTTPCACHE_ENABLED has no effect with save, which streams each body.")
    if not run.settings["JOBDIR"]:
        notices += [
            f"{name} has no effect without a JOBDIR."
            for name, neutral in _NEED_A_JOBDIR.items()
            if run.settings[name] != neutral
        ]
    return notices + run.recorder.expectations.doubts()


def how_to_resume(run: Run) -> str:
    job, max_age = run.settings["JOBDIR"], run.settings["RESUME_MAX_AGE"]
    if not job:
        return "This run had no JOBDIR. With -s JOBDIR=FOLDER, a stopped run can be resumed."
    if not max_age:
        return "The next run takes the unfinished URLs first; RESUME_MAX_AGE=0 means no resume."
    within = duration_text(max_age).removesuffix(" 0 min")
    return f"To resume, give the same command again within {within}; its state is in {job}."
