"""Where a relay is. The parsed form holds no character that a shell or a terminal would act on."""

import ipaddress
import re
from typing import NamedTuple

from .errors import Invalid

DEFAULT_PORT = 7878
_SCHEME_PORTS = {"http": 80, "https": 443}
_LABEL = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
_ADDRESS = re.compile(
    rf"(?:(?P<scheme>https?)://)?(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>{_LABEL}(?:\.{_LABEL})*)\.?)"
    r"(?::(?P<port>[0-9]{1,5}))?(?P<path>(?:/[a-z0-9._~-]+)*)/*",
    re.IGNORECASE | re.ASCII,
)
# Tunnels serve only HTTPS on 443, so their bare names cannot mean port 7878.
_TUNNEL = re.compile(r".+\.(?:ngrok(?:-free)?\.(?:app|dev|io)|trycloudflare\.com)")
_LONGEST = 500


class Address(NamedTuple):
    """A relay's address. Its `str` is the URL."""

    scheme: str
    host: str
    port: int
    path: str = ""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _SCHEME_PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{host}{port}{self.path}"

    @property
    def argument(self) -> str:
        """The URL for a command line. Double quotes keep brackets literal in sh, zsh, cmd and PowerShell alike."""
        return f'"{self}"' if ":" in self.host else str(self)

    @property
    def is_ip(self) -> bool:
        """Whether the host is an IP address, and not a name."""
        return ":" in self.host or self.host.replace(".", "").isdigit()

    @property
    def is_nearby(self) -> bool:
        """Whether the host is on this machine or its network, where a proxy for the internet cannot reach."""
        try:
            return not ipaddress.ip_address(self.host).is_global
        except ValueError:
            return "." not in self.host or self.host.endswith((".local", ".localhost", ".lan", ".internal"))


def parse_address(typed: str) -> Address:
    """Return the address that a user typed as a URL or as `host[:port]`."""
    text = typed.strip().strip("<>")
    if text.count(":") > 1 and "[" not in text and "/" not in text:
        # The text is a bare IPv6 address.
        text = f"[{text}]"
    try:
        match = _ADDRESS.fullmatch(text) if len(text) <= _LONGEST else None
        if not match:
            raise ValueError
        host = str(ipaddress.IPv6Address(match["ipv6"])) if match["ipv6"] else match["host"].lower()
        if re.fullmatch(r"[0-9.]+", host):
            # Digits and dots are no host name, so this raises unless they are an IPv4 address.
            ipaddress.IPv4Address(host)
        scheme = (match["scheme"] or "").lower()
        if not scheme and not match["port"] and _TUNNEL.fullmatch(host):
            scheme = "https"
        port = int(match["port"] or _SCHEME_PORTS.get(scheme, DEFAULT_PORT))
        if not 0 < port < 65536:
            raise ValueError
    except ValueError:
        raise Invalid(
            "bad_address",
            "The address is not a URL or host[:port].",
            "Copy it from the host's connect line, like https://name.ngrok-free.dev or 192.168.1.20:7878.",
        ) from None
    if not scheme:
        scheme = "https" if port == 443 else "http"
    return Address(scheme, host, port, match["path"])


def candidate_addresses(typed: str) -> list[Address]:
    """Return what a user may mean, in the order to try. A name with no scheme or port may be served over HTTPS."""
    address = parse_address(typed)
    match = _ADDRESS.fullmatch(typed.strip().strip("<>"))
    is_bare_name = match and match["host"] and not (match["scheme"] or match["port"] or address.is_ip)
    if not is_bare_name or address.scheme == "https":
        return [address]
    return [address, address._replace(scheme="https", port=_SCHEME_PORTS["https"])]
