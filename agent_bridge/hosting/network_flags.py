"""The flags of `host` that say where its relay serves."""

from contextlib import suppress
from typing import NamedTuple

from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import BridgeError, Invalid

from .control import Wanted
from .tunnels.provider import TunnelName

_HIGHEST_PORT = 65535


class Network(NamedTuple):
    """Where a bridge is to be served.

    With none of `lan`, `ngrok`, `tunnel` and `local`, a running bridge keeps its network, and a new one gets ngrok.
    """

    lan: bool = False
    ngrok: bool = False
    local: bool = False
    domain: str | None = None
    """None keeps the domain that is remembered, and the empty text forgets it."""
    port: int | None = None
    relay: str | None = None
    """A team's relay, in place of all the rest."""
    tunnel: str | None = None
    """A `TunnelName`. `ngrok` is short for the one of that name."""

    @property
    def required_tunnel(self) -> TunnelName | None:
        """The provider that the user asked for. The failure of any other is a warning and not an error."""
        if self.tunnel is not None:
            return _parse_tunnel(self.tunnel)
        return TunnelName.NGROK if self.ngrok or self.domain else None

    def check(self) -> None:
        """Raise if a flag is malformed, or contradicts another."""
        if self.relay is not None and self != Network(relay=self.relay):
            cause = "With --relay, nothing is served from this machine."
            raise BridgeError("usage", cause, "Drop the other network flags.")
        tunnel = self.required_tunnel
        if self.local and (self.lan or tunnel):
            fix = "Drop it, or drop --lan, --tunnel, --ngrok and --domain."
            raise BridgeError("usage", "--local means loopback only.", fix)
        if tunnel is not TunnelName.NGROK and (self.ngrok or self.domain):
            cause = "--ngrok and --domain are for ngrok, and a bridge has one tunnel."
            raise BridgeError("usage", cause, f"Drop them, or drop --tunnel {tunnel}.")
        if self.port is not None and not 0 <= self.port <= _HIGHEST_PORT:
            raise BridgeError("usage", "--port is from 1 to 65535, or 0 for any.", "Give another, or none.")
        if self.domain:
            _parse_domain(self.domain)

    def applied_to(self, previous: Wanted) -> Wanted:
        """Return what to ask of the relay: these flags, and the previous request where they say nothing."""
        if self.lan or self.ngrok or self.tunnel or self.local:
            lan = self.lan
            tunnel = self.required_tunnel
        else:
            lan = previous.lan
            tunnel = self.required_tunnel or previous.tunnel
        domain = previous.domain
        if self.domain is not None:
            domain = _parse_domain(self.domain) if self.domain else None
        return Wanted(lan=lan, tunnel=tunnel, domain=domain, port=self.port)


def _parse_tunnel(typed: str) -> TunnelName:
    try:
        return TunnelName(typed)
    except ValueError:
        raise BridgeError("usage", "--tunnel names no provider.", f"Give one of: {', '.join(TunnelName)}.") from None


def _parse_domain(typed: str) -> str:
    """Return the host name in a domain that was typed bare or as a URL."""
    with suppress(Invalid):
        address = parse_address(typed if "://" in typed else f"https://{typed}")
        if "." in address.host and not address.path and address.port in (80, 443):
            return address.host
    raise BridgeError("bad_domain", "--domain is not a domain name.", "Give one like name.ngrok-free.dev.")
