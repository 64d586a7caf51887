import pickle

from crawlerproj.frontier.breaker import Breaker
from crawlerproj.frontier.host import HostState, Origin
from crawlerproj.frontier.limits import TokenBucket
from crawlerproj.frontier.robots import rules_from
from crawlerproj.frontier.throttle import Throttle


def test_a_hosts_state_comes_back_whole_and_stores_no_field_names():
    rules = rules_from(200, b"User-agent: *\nDisallow: /a\nCrawl-delay: 2", "bot")
    origin = Origin(rules, 9.0, breaker=Breaker(3, frozenset({"/b"})), has_answered=True)
    state = HostState(TokenBucket(2, 3, 4.0), Throttle(0.5), {"http://a.test": origin}, 7.0)
    packed = pickle.dumps(state)
    assert pickle.loads(packed) == state and b"paused_until" not in packed
