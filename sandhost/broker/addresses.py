"""Which IP addresses a granted name may lead to."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from sandhost.model.urls import Address

Resolve = Callable[[str, int], Awaitable[list[str]]]

# IPv6 addresses that carry an IPv4 one in their last 32 bits: mapped, compatible, translated and NAT64.
_CARRY_IPV4 = [ip_network(prefix) for prefix in ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96")]


async def resolve_by_dns(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def _destination(text: str) -> IPv4Address | IPv6Address:
    address = ip_address(text)
    if isinstance(address, IPv6Address) and not address.is_loopback:
        if any(address in network for network in _CARRY_IPV4):
            return IPv4Address(int(address) & 0xFFFFFFFF)
        return address.sixtofour or address
    return address


def may_connect(resolved: str, port: int, prefixes: Iterable[Address]) -> bool:
    """A public address, or one that a grant names for this port."""
    address = _destination(resolved)
    is_site_local = isinstance(address, IPv6Address) and address.is_site_local
    if address.is_global and not (address.is_multicast or address.is_reserved or is_site_local):
        return True
    for _, host, granted_port in filter(None, (prefix.origin for prefix in prefixes)):
        with contextlib.suppress(ValueError):
            if granted_port == port and (address.is_loopback if host == "localhost" else address == _destination(host)):
                return True
    return False
