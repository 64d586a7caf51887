"""Builds the path from a server's certificate to a trusted root. It does no network I/O."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import pkcs7
from cryptography.x509.oid import AuthorityInformationAccessOID
from OpenSSL import crypto

Certificate = x509.Certificate

_MOST_IN_A_FILE = 16
_UNREADABLE = (ValueError, x509.InvalidVersion, x509.DuplicateExtension)


def read_certificates(data: bytes) -> list[Certificate]:
    """Returns the certificates in DER, PEM or PKCS#7 data, whatever type it was served as."""
    readers = (
        lambda der: [x509.load_der_x509_certificate(der)],
        x509.load_pem_x509_certificates,
        pkcs7.load_der_pkcs7_certificates,
        pkcs7.load_pem_pkcs7_certificates,
    )
    for read in readers:
        with suppress(*_UNREADABLE, UnsupportedAlgorithm), warnings.catch_warnings(action="ignore"):
            found: list[Certificate] = read(data)
            return [one for one in found[:_MOST_IN_A_FILE] if _has_names(one)]
    return []


def _has_names(certificate: Certificate) -> bool:
    """Returns True if the subject and the issuer can be read. They are parsed only on first use."""
    try:
        return certificate.subject is not None and certificate.issuer is not None
    except (ValueError, TypeError, KeyError):
        return False


def is_current(certificate: Certificate) -> bool:
    return certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc


def issuer_urls(known: Sequence[Certificate]) -> Iterator[str]:
    """Yields the URLs of these certificates' issuers, first of those that we do not have."""
    subjects = {certificate.subject for certificate in known if is_current(certificate)}
    for certificate in sorted(known, key=lambda certificate: certificate.issuer in subjects):
        with suppress(*_UNREADABLE, x509.ExtensionNotFound, x509.UnsupportedGeneralNameType):
            access = certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess)
            for entry in access.value:
                is_issuer = entry.access_method == AuthorityInformationAccessOID.CA_ISSUERS
                url = entry.access_location.value
                if is_issuer and str(url).lower().startswith(("http://", "https://")):
                    yield url


class Roots:
    """The trusted roots. What a server or an issuer's address gave is never one of them."""

    def __init__(self, path: str) -> None:
        self._store = crypto.X509Store()
        self._store.load_locations(path)

    def chain_above(self, leaf: Certificate, untrusted: Sequence[Certificate]) -> list[bytes]:
        """Returns the chain in PEM, with its root, or nothing if no valid path leads to a root."""
        others = [crypto.X509.from_cryptography(certificate) for certificate in untrusted]
        context = crypto.X509StoreContext(self._store, crypto.X509.from_cryptography(leaf), others)
        try:
            chain = context.get_verified_chain()
        except crypto.X509StoreContextError:
            return []
        return [crypto.dump_certificate(crypto.FILETYPE_PEM, link) for link in chain[1:]]
