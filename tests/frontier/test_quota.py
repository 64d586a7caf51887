"""Quota headers, as servers spell them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlerproj.frontier.quota import parse_quota

NOW = 1_800_000_000  # Fri, 15 Jan 2027 08:00:00 GMT


@pytest.mark.parametrize(
    ("headers", "quota"),
    [
        ({"X-Ratelimit-Remaining": "7", "X-Ratelimit-Reset": "30"}, (7, 30)),
        ({"X-Ratelimit-Remaining": "7.0", "X-Ratelimit-Reset": str(NOW + 30)}, (7, 30)),
        ({"X-Rate-Limit-Remaining": "0", "X-Rate-Limit-Reset": f"{NOW + 30}000"}, (0, 30)),
        ({"X-Ratelimit-Remaining": "-1", "X-Ratelimit-Reset": "30"}, None),
        ({"X-Ratelimit-Remaining": "0", "X-Ratelimit-Limit": "0", "X-Ratelimit-Reset": "30"}, None),
        ({"Ratelimit": "limit=0, remaining=0, reset=30"}, None),
        ({"X-Ratelimit-Remaining": "0", "X-Ratelimit-Reset": "30", "Age": "40"}, None),
        ({"X-Ratelimit-Remaining": "0", "X-Ratelimit-Reset": "30", "Age": "0"}, (0, 30)),
        ({"X-Ratelimit-Remaining": "0", "X-Ratelimit-Reset": "2027-01-15T08:00:30Z"}, (0, 30)),
        ({"X-Ratelimit-Remaining": "0", "X-Ratelimit-Reset-After": "2.5"}, (0, 2.5)),
        ({"Ratelimit-Remaining": "0", "Ratelimit-Reset": "0"}, (0, 1)),
        ({"Ratelimit": "limit=100, remaining=7, reset=30"}, (7, 30)),
        ({"Ratelimit": '"day";r=900;t=5000, "minute";r=7;t=30'}, (7, 30)),
        (
            {
                "X-Ratelimit-Remaining": "7",
                "X-Ratelimit-Reset": str(NOW + 90),
                "Date": "Fri, 15 Jan 2027 08:01:00 GMT",
            },
            (7, 30),
        ),
        ({"X-Ratelimit-Remaining": "7"}, None),
        ({"X-Ratelimit-Remaining": "many", "X-Ratelimit-Reset": "soon"}, None),
    ],
)
def test_quota_headers_as_servers_spell_them(headers, quota):
    assert parse_quota(headers, NOW) == quota


@given(
    st.dictionaries(
        st.sampled_from(["Ratelimit", "Ratelimit-Remaining", "Ratelimit-Reset", "Date"]),
        st.text("019.,;=rt-:TZ "),
    )
)
def test_any_quota_header_is_harmless(headers):
    quota = parse_quota(headers, NOW)
    assert quota is None or (quota.remaining >= 0 and quota.resets_in >= 1)
