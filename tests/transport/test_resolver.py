"""Which queries a look-up makes, and who gets its answer."""

import asyncio
import socket
import threading
import time

import dns.message
import dns.rcode
import dns.resolver
import pytest

from crawlerproj.transport.resolver import Resolver

LOOPBACK = "00000000000000000000000000000001 01 80 10 80 lo\n"
LINK_LOCAL = "fe800000000000000000000000000002 02 40 20 80 eth0\n"
GLOBAL = "20010db8000000000000000000000002 02 40 00 80 eth0\n"
BOTH, IPV4 = socket.AF_UNSPEC, socket.AF_INET
RECORDS = {
    "dual.test": {BOTH: ["2001:db8::1", "192.0.2.1"], IPV4: ["192.0.2.1"]},
    "six.test": {BOTH: ["2001:db8::1"], IPV4: socket.EAI_NODATA},
    "ip6-localhost": {BOTH: ["::1"], IPV4: ["127.0.0.1"]},
    "gone.test": {BOTH: socket.EAI_NONAME, IPV4: socket.EAI_NONAME},
}


@pytest.mark.parametrize(
    ("own", "name", "families", "expected"),
    [
        (LOOPBACK + GLOBAL, "dual.test", [BOTH], ("2001:db8::1", "192.0.2.1")),
        (None, "dual.test", [BOTH], ("2001:db8::1", "192.0.2.1")),
        (LOOPBACK + LINK_LOCAL, "dual.test", [IPV4], ("192.0.2.1",)),
        (LOOPBACK, "six.test", [IPV4, BOTH], ("2001:db8::1",)),
        (LOOPBACK, "ip6-localhost", [IPV4, BOTH], ("::1",)),
        (LOOPBACK, "gone.test", [IPV4], socket.EAI_NONAME),
    ],
)
async def test_ipv6_is_asked_for_only_where_it_can_matter(
    monkeypatch, tmp_path, own, name, families, expected
):
    asked, table = [], tmp_path / "if_inet6"

    def look_up(name, port, family, kind):
        asked.append(family)
        if isinstance(found := RECORDS[name][family], int):
            raise socket.gaierror(found, "no address")
        return [(family, kind, 0, "", (address, 0)) for address in found]

    if own:
        table.write_text(own)
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr("crawlerproj.transport.resolver._IPV6_ADDRESSES", table)
    resolver = Resolver(4)
    answer = await resolver.ask(name)
    resolver.close()
    assert (asked, getattr(answer, "errno", answer)) == (families, expected)


async def test_one_who_stops_waiting_does_not_cost_the_others_their_answer(names):
    may_answer, asked = threading.Event(), []
    names["slow.test"] = lambda: asked.append(may_answer.wait(10)) or "192.0.2.1"
    resolver = Resolver(4)
    first, second = resolver.ask("slow.test"), resolver.ask("slow.test")
    first.cancel()
    may_answer.set()
    assert await asyncio.wait_for(second, 10) == ("192.0.2.1",) and len(asked) == 1
    resolver.close()


@pytest.fixture
def dns_server(monkeypatch):
    """Answers each name with the code that its first label spells. Gives the names asked."""
    asked, real = [], dns.resolver.Resolver

    def on_loopback():
        resolver = real(configure=False)
        resolver.port, resolver.nameservers = server.getsockname()[1], ["127.0.0.1"]
        return resolver

    def answer():
        while (received := server.recvfrom(512))[0]:
            response = dns.message.make_response(dns.message.from_wire(received[0]))
            asked.append(code := response.question[0].name[0].decode())
            if code != "silent":
                response.set_rcode(dns.rcode.from_text(code))
                server.sendto(response.to_wire(), received[1])

    monkeypatch.setattr(dns.resolver, "Resolver", on_loopback)
    monkeypatch.setattr("crawlerproj.transport.resolver._DNS_TIME", 1)
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        (thread := threading.Thread(target=answer)).start()
        yield asked
        server.sendto(b"", server.getsockname())
        thread.join()


@pytest.mark.parametrize(
    ("sources", "is_hidden"),
    [
        ("files dns myhostname", True),
        ("files dns [NOTFOUND=return] mdns4", True),
        ("files myhostname resolve [!UNAVAIL=return] dns  # myhostname", False),
    ],
)
async def test_a_failed_look_up_is_not_an_absent_name(
    dns_server, names, monkeypatch, tmp_path, sources, is_hidden
):
    (conf := tmp_path / "nsswitch.conf").write_text(f"hosts: {sources}\nnetworks: files\n")
    monkeypatch.setattr("crawlerproj.transport.resolver._NSSWITCH", conf)
    names["in-hosts-file.test"] = "192.0.2.1"
    hidden = dict.fromkeys(["servfail", "refused", "silent"], socket.EAI_AGAIN)
    hidden |= {"noerror": socket.EAI_NODATA, "nxdomain": socket.EAI_NONAME}
    resolver = Resolver(9)
    answers = await asyncio.gather(*(resolver.ask(f"{code}.test") for code in hidden))
    assert await resolver.ask("in-hosts-file.test") == ("192.0.2.1",)
    resolver.close()
    expected = list(hidden.values()) if is_hidden else [socket.EAI_NONAME] * len(hidden)
    assert [answer.errno for answer in answers] == expected
    assert set(dns_server) == (set(hidden) if is_hidden else set())


@pytest.mark.parametrize("threads", [2, 0])
async def test_look_ups_go_on_with_the_threads_that_can_start(
    serve, crawl, names, monkeypatch, threads
):
    web, start, started = serve(), threading.Thread.start, []

    def start_few(thread):
        if "_answer_questions" in thread.name:
            if len(started) == threads:
                raise RuntimeError("can't start new thread")
            started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_few)
    names.update({f"s{n}.test": lambda: time.sleep(0.02) or web.address() for n in range(20)})
    run = await crawl([f"http://{name}:{web.port}/" for name in names])
    assert run.column("outcome") == ["ok" if threads else "unfinished"] * 20
    assert threads or "ulimit" in str(run.error)
