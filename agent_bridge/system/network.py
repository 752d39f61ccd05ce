"""Listening sockets, and this machine's addresses on its networks."""

import errno
import ipaddress
import socket
import sys
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from agent_bridge.protocol.announcement import is_lan_host
from agent_bridge.protocol.errors import BridgeError

LOOPBACK = "127.0.0.1"
# Interfaces that other machines rarely reach: containers, virtual machines and VPNs.
_VIRTUAL_PREFIXES = ("br-", "bridge", "docker", "tailscale", "tun", "utun", "vboxnet", "vethernet", "virbr", "vmnet")
# Drop a connection after three missed heartbeats. Left alone, Linux takes 15 minutes to notice that a laptop has gone.
_UNACKNOWLEDGED_MS = 60_000
# Linux's number for the option, which `socket` lacks in a Python built with old headers, such as some of conda's.
_TCP_USER_TIMEOUT = 18
# Each takes two sockets, and a machine that runs containers may have dozens.
_MOST_MDNS_ADDRESSES = 8


class _LanAddress(NamedTuple):
    host: str
    ip_version: int
    is_virtual: bool


def listen(port: int, *, everywhere: bool) -> socket.socket:
    """Return a socket that listens on loopback, or on every interface with IPv4 and IPv6. Port 0 picks a free one."""
    if not everywhere:
        return _listening_socket(socket.AF_INET, LOOPBACK, port)
    if port:
        # Try loopback first, since macOS and Windows allow a wildcard socket beside another program's loopback one.
        _listening_socket(socket.AF_INET, LOOPBACK, port).close()
    if socket.has_dualstack_ipv6():
        return _listening_socket(socket.AF_INET6, "::", port)
    return _listening_socket(socket.AF_INET, "0.0.0.0", port)


def listen_on_first(ports: list[int], *, everywhere: bool = False) -> socket.socket:
    """Return a socket that listens on the first of these ports that is free, or raise for the last."""
    for port in ports:
        try:
            return listen(port, everywhere=everywhere)
        except OSError as error:
            failure = error
    raise _cannot_listen(port, failure)


def listen_at(host: str, port: int) -> socket.socket:
    """Return a socket that listens at the address that the user gave with --host and --port."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return _listening_socket(family, str(address[0]), port)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
            raise _cannot_listen(port, error) from None
        raise BridgeError(
            "cannot_listen", "--host is no address of this machine.", "Give 127.0.0.1, or 0.0.0.0 for all."
        ) from None


def _cannot_listen(port: int, failure: Exception) -> BridgeError:
    if getattr(failure, "errno", None) == errno.EADDRINUSE:
        return BridgeError("port_taken", f"Port {port} is taken.", "Give another --port.")
    text = f"Cannot listen on port {port}: {getattr(failure, 'strerror', failure)}."
    return BridgeError("cannot_listen", text, "Give another --port, and run this outside any sandbox.")


def _listening_socket(family: socket.AddressFamily, host: str, port: int) -> socket.socket:
    # asyncio sets TCP_NODELAY only where the protocol is named; without it a request takes 40 ms more.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if sys.platform == "win32":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
        else:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sys.platform == "linux":
            listener.setsockopt(socket.IPPROTO_TCP, _TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS)
        if family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        listener.bind((host, port))
        listener.listen(1024)
    except OSError:
        listener.close()
        raise
    return listener


def lan_hosts() -> list[str]:
    """Return the addresses at which other machines may reach this one, the likeliest first.

    IPv6 addresses are included only if no physical interface has an IPv4 one.
    """
    addresses = list(_lan_addresses())
    if any(address.ip_version == 4 and not address.is_virtual for address in addresses):
        addresses = [address for address in addresses if address.ip_version == 4]
    addresses.sort(key=lambda address: (address.is_virtual, address.ip_version))
    return [address.host for address in addresses]


def private_hosts() -> tuple[str, ...]:
    """Return the private addresses at which to use mDNS, those of physical interfaces and of IPv4 first."""
    addresses = sorted(_lan_addresses(), key=lambda address: (address.is_virtual, address.ip_version, address.host))
    hosts = dict.fromkeys(address.host for address in addresses if is_lan_host(address.host))
    return tuple(hosts)[:_MOST_MDNS_ADDRESSES]


def _lan_addresses() -> Iterator[_LanAddress]:
    """Yield the IP addresses of the interfaces that are up, except for loopback and link-local ones."""
    running = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    for interface, addresses in psutil.net_if_addrs().items():
        if interface not in running:
            continue
        is_virtual = interface.lower().startswith(_VIRTUAL_PREFIXES)
        for address in addresses:
            if address.family not in (socket.AF_INET, socket.AF_INET6):
                continue
            without_zone, _, _ = address.address.partition("%")
            ip = ipaddress.ip_address(without_zone)
            if not (ip.is_loopback or ip.is_link_local):
                yield _LanAddress(str(ip), ip.version, is_virtual)
