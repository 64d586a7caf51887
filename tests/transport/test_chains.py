"""Missing intermediate certificates."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import NamedTuple

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    pkcs7,
)

from crawlerproj.engine import chain_repair
from crawlerproj.model import networks
from tests.support.web import Web, after, most_at_once, page, redirect, span
from tests.transport.servers import HERE, before_rfc_5746

UNKNOWN = "The certificate is from an unknown authority"


class Issued(NamedTuple):
    certificate: x509.Certificate
    key: object

    @property
    def der(self):
        return self.certificate.public_bytes(Encoding.DER)

    @property
    def pem(self):
        return self.certificate.public_bytes(Encoding.PEM)

    def served_with(self, *others):
        key = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return trustme.LeafCert(key, self.pem, [other.pem for other in others])


def issue(name, by=None, issuer_url=None, key=None, days=9, issuer_name=None):
    """An address as `name` makes a server's certificate, and a word an authority's."""
    key, now = key or ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject, is_authority = x509.Name.from_rfc4514_string(f"CN={name}"), name.isalpha()
    issuer = x509.Name.from_rfc4514_string(f"CN={issuer_name or name}")
    builder = x509.CertificateBuilder(
        by.certificate.subject if by else issuer,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(30),
        now + timedelta(days),
    ).add_extension(x509.BasicConstraints(is_authority, None), True)
    if not is_authority:
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(name))])
        builder = builder.add_extension(names, False)
    if issuer_url:
        place = x509.UniformResourceIdentifier(issuer_url)
        access = x509.AccessDescription(x509.AuthorityInformationAccessOID.CA_ISSUERS, place)
        builder = builder.add_extension(x509.AuthorityInformationAccess([access]), False)
    return Issued(builder.sign(by.key if by else key, hashes.SHA256()), key)


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = issue("Root")
    (tmp_path / "root.pem").write_bytes(root.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))
    return root


@pytest.fixture
def files(serve):
    """The authorities' server. Its second host is another than that of the pages."""
    return serve({}, hosts=2)


@pytest.fixture
def site(serve_tls, files):
    def start(by, path, *sent, **more):
        return serve_tls(issue(HERE, by, files.url(path, 1), **more).served_with(*sent))

    return start


async def test_every_form_in_which_issuers_are_published(root, files, site, crawl):
    middle, upper = issue("Middle", root), issue("Upper", root)
    lower = issue("Lower", upper, files.url("/upper", 1))
    expired = issue("Middle", root, key=middle.key, days=-1)
    bundle = [root.certificate, middle.certificate]
    files.site |= {
        "/der": page(middle.der),
        "/pem": page(middle.pem),
        "/p7c": page(pkcs7.serialize_certificates(bundle, Encoding.DER)),
        "/p7b": page(pkcs7.serialize_certificates(bundle, Encoding.PEM)),
        "/moved": redirect("/there"),
        "/there": page(middle.der),
        "/lower": page(lower.der),
        "/upper": page(upper.der),
    }
    webs = [site(middle, path) for path in ("/der", "/pem", "/p7c", "/p7b", "/moved")]
    webs += [site(lower, "/lower"), site(lower, "/unneeded", lower), site(middle, "/der", expired)]
    urls = [web.url(f"/{i}") for web in webs for i in range(3)]
    run = await crawl(urls, DEFAULT_REQUEST_HEADERS={"Authorization": "secret"})
    assert run.column("outcome", "attempts") == [("ok", 1)] * len(urls)
    assert all("intermediate" in detail for detail in run.column("detail"))
    assert sorted(seen.path for seen in files.log) == sorted(files.site)
    assert not any("authorization" in seen.headers for seen in files.log)


async def test_nothing_that_is_fetched_is_trusted(root, files, site, serve_tls, crawl):
    middle, stranger = issue("Middle", root), issue("Stranger")
    # OpenSSL compares names without regard to case, so to it this one is a root.
    disguised, orphan = issue("Disguised", issuer_name="disguised"), issue("Orphan", stranger)
    no_authority = issue("127.0.0.9", root)
    issuers = [stranger, disguised, orphan, no_authority, issue("Old", root, days=-1)]
    files.site |= {f"/{i}": page(issuer.der) for i, issuer in enumerate(issuers)}
    files.site |= {"/middle": page(middle.der), "/junk": page()}
    cases = [(site(issuer, f"/{i}"), UNKNOWN) for i, issuer in enumerate(issuers)]
    cases += [
        (site(issue("Middle"), "/middle"), UNKNOWN),
        (site(middle, "/junk"), "holds no certificate"),
        (site(middle, "/gone"), "answers 404"),
        (site(middle, "/middle", days=-1), "has expired"),
        (
            serve_tls(issue("127.0.0.9", middle, files.url("/middle", 1)).served_with()),
            "wrong host",
        ),
    ]
    run = await crawl([web.url() for web, _ in cases], ROBOTSTXT_OBEY=0)  # to count the attempts
    assert run.column("error", "attempts") == [("tls", 1)] * len(cases)
    for detail, (web, expected) in zip(run.column("detail"), cases, strict=True):
        assert expected in detail and not web.log


async def test_an_endless_chain_is_left(root, files, site, crawl):
    issuer = issue("Top")
    for number in reversed(range(9)):
        issuer = issue("Link" + "s" * number, issuer, files.url(f"/{number + 1}", 1))
        files.site[f"/{number}"] = page(issuer.der)
    run = await crawl([site(issuer, "/0").url()])
    assert (run.column("error"), len(files.log)) == (["tls"], 5)


async def test_the_network_rules_and_exclude_hold(root, files, site, crawl, monkeypatch):
    middle = issue("Middle", root)
    files.site["/middle"] = page(middle.der)
    urls = [site(middle, "/middle").url()]
    runs = [await crawl(urls, BLOCKED_NETWORKS=f"{Web.address(1)}/32")]
    runs.append(await crawl(urls, exclude="middle"))
    for module in (networks, chain_repair):
        monkeypatch.setattr(module, "is_public", lambda address: str(address) == HERE)
    runs.append(await crawl(urls))
    assert [run.column("error") for run in runs] == [["tls"]] * 3 and not files.log
    assert "private address" in runs[-1].column("detail")[0]


async def test_the_limits_hold_and_one_worker_is_enough(root, files, site, crawl):
    middle = issue("Middle", root)
    files.site = lambda seen: after(0.02, page(middle.der, 503 if len(files.log) == 1 else 200))
    webs = [site(middle, f"/{i}") for i in range(2)]
    urls = [web.url(f"/{i}") for web in webs for i in range(2)]
    slots = {Web.address(1): {"delay": 0.15}}
    run = await crawl(urls, CONCURRENT_REQUESTS=1, DOWNLOAD_SLOTS=slots)
    assert run.column("outcome") == ["ok"] * 4
    assert len(files.log) == 3 and span(files.log) > 0.25
    assert most_at_once(files.log + webs[0].log + webs[1].log) == 1


async def test_an_old_server_with_a_short_key_and_no_intermediate(root, files, serve_raw, crawl):
    middle = issue("Middle", root)
    files.site["/middle"] = page(middle.der)
    leaf = issue(HERE, middle, files.url("/middle", 1), rsa.generate_private_key(65537, 1024))
    server = serve_raw(before_rfc_5746(leaf.served_with()), "https")
    (row,) = (await crawl([server.origin], fields="cert_expires")).rows
    assert row["title"] == "Page" and "intermediate" in row["detail"]
    assert datetime.fromisoformat(row["cert_expires"]) == leaf.certificate.not_valid_after_utc
