"""Which rows the summary names, however many fail."""

import re

from crawlerproj.outputs.incidents import Incidents
from crawlerproj.outputs.summary import incident_lines
from crawlerproj.verdicts.line import FailureState, RowFacts


def summary_of(new, old=()):
    """Each URL is a 404. Returns the summary's text, and the URLs that it names."""
    incidents, rows = Incidents(), []
    for line, url in enumerate([*old, *new]):
        row = {"url": url, "final_url": url, "outcome": "failed", "error": "http", "status": 404}
        facts = RowFacts(line, failure_state=FailureState(is_due=True, is_new=line >= len(old)))
        rows.append((row | {"line": line, "redirects": 0, "detail": None}, facts))
        incidents.add_failure(*rows[-1])
    incidents.group()

    def read(group, most):
        return [rows[line] for line in incidents.lines_of(group, most)]

    text = "\n".join(incident_lines(incidents.groups(True), read, bool(old), is_alert=True))
    incidents.close()
    return text, re.findall(r"http://\S+", text)


def urls(name, hosts, pages=1):
    return [f"http://{name}{host}.test/{page}" for host in range(hosts) for page in range(pages)]


def test_every_new_incident_is_named_among_any_number_of_old_ones():
    for new in (urls("new", 100), urls("new", 100, 2), urls("new", 1, 250), urls("new", 7)):
        text, named = summary_of(new, urls("old", 1600) + urls("large", 150, 3))
        assert set(new) <= set(named) and len(named) <= len(new) + 15
        assert "incident" not in text


def test_a_list_of_domains_is_counted_by_cause():
    text, _ = summary_of(urls("a", 1600) + urls("large", 1, 50))
    headings = [line for line in text.splitlines() if "http://" not in line]
    assert headings == [
        "1,650 rows to look at, by cause:",
        "  404 Not Found (1,600 rows on 1,600 hosts, dead)",
        "    and 1,597 more",
        "  large0.test: 404 Not Found (50 rows, dead)",
        "    and 47 more",
    ]
