from crawlerproj.model.sightings import PLAIN, REDIRECT, Signature, redirect_signature


def test_a_redirect_stays_within_a_site_only_by_whole_labels():
    for start, end in [("a.test", "www.a.test"), ("a.test", "m.a.test"), ("m.a.test", "a.test")]:
        assert redirect_signature(start, end) == PLAIN
    for start, end in [("net.test", "guestnet.test"), ("guestnet.test", "net.test")]:
        assert redirect_signature(start, end) == Signature(REDIRECT, end)
