"""Which addresses may be contacted."""

from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from crawlerproj.model.outcomes import Fault

IP = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")


@lru_cache(maxsize=2048)
def parse_ip(text: str) -> IP | None:
    try:
        return ip_address(text)
    except ValueError:
        return None


def is_public(address: IP) -> bool:
    return _reached(address).is_global


def is_null(address: IP) -> bool:
    """Returns True for 0.0.0.0 and ::, which Linux takes for the machine itself."""
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return (mapped or address).is_unspecified


def _reached(address: IP) -> IP:
    """Returns the address that a connection really reaches, which has several spellings."""
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return IPv4Address(address.packed[-4:])
        address = address.ipv4_mapped or address
    if address.is_unspecified:
        return IPv4Address("127.0.0.1") if address.version == 4 else IPv6Address("::1")
    return address


@dataclass(frozen=True, slots=True)
class NetworkRules:
    blocked: tuple[Network, ...] = ()
    allow_private: bool = False

    def apply(self, from_public: bool) -> bool:
        """Returns True if any rule could forbid such a request."""
        return bool(self.blocked) or (from_public and not self.allow_private)

    def objection(self, address: IP, from_public: bool) -> Fault | None:
        reached = _reached(address)
        for network in self.blocked:
            if reached in network or address in network:
                return Fault("blocked", f"{address} is in the blocked network {network}.")
        if from_public and not self.allow_private and not is_public(address):
            return Fault("blocked", f"A public address points to the private address {address}.")
        return None
