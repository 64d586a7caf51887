import pytest

from crawlerproj.model.outcomes import OUTCOME_OF
from crawlerproj.verdicts.verdict import verdict_of

ERRORS = {
    "alive": "unexpected_url unexpected_text missing_anchor long_chain temporary_redirect noindex"
    " canonical cert_expiry too_large",
    "dead": "invalid_url dns connect tls timeout protocol redirect_loop bad_redirect host_down"
    " soft_404 parked error_page wrong_type",
    "unknown": "bot_wall login_wall throttled robots_unavailable render internal robots blocked"
    " unsupported_scheme excluded dry_run deadline cancelled offline",
}


def test_every_error_has_its_verdict():
    wanted = {error: verdict for verdict, errors in ERRORS.items() for error in errors.split()}
    found = {
        error: verdict_of({"outcome": outcome, "error": error, "status": 200})
        for error, outcome in OUTCOME_OF.items()
        if error not in ("http", "unexpected_status")
    }
    assert found == wanted


@pytest.mark.parametrize("error", ["http", "unexpected_status"])
def test_a_status_decides_for_itself(error):
    statuses = [404, 410, 500, 599, 301, 400, 401, 403, 451, 999, None]
    verdicts = [verdict_of({"outcome": "failed", "error": error, "status": s}) for s in statuses]
    assert verdicts == ["dead"] * 4 + ["unknown"] * 7


def test_a_page_that_came_is_alive():
    assert verdict_of({"outcome": "ok", "error": None, "status": 403}) == "alive"
    assert verdict_of({"outcome": "failed", "error": "unexpected_status", "status": 200}) == "alive"


def test_a_pipelines_own_error_is_unknown():
    assert verdict_of({"outcome": "failed", "error": ["mine"], "status": 200}) == "unknown"
