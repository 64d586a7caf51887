"""Stands in for DNS, so that no test asks for a real name."""

import ipaddress
import os
import socket
from pathlib import Path


def replace_dns(patch):
    """Returns a dict to fill, which maps a name to an address or to a function that gives one.
    `patch` is a `pytest.MonkeyPatch`."""
    known, real = {}, socket.getaddrinfo

    def look_up(name, *args, **kwargs):
        found = known.get(name, "127.0.0.1" if name == "localhost" else name)
        found = found() if callable(found) else found
        try:
            ipaddress.ip_address(found or "127.0.0.1")
        except ValueError:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known") from None
        return real(found, *args, **kwargs)

    patch.setattr(socket, "getaddrinfo", look_up)
    # With Red Hat's file, the crawler would ask the machine's DNS server about an absent name.
    patch.setattr("crawlerproj.transport.resolver._NSSWITCH", Path(os.devnull))
    return known
