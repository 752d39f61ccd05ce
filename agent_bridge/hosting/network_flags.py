"""The flags of `host` that say where its relay serves."""

from contextlib import suppress
from typing import NamedTuple

from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import BridgeError, Invalid

from .control import Wanted

_HIGHEST_PORT = 65535


class Network(NamedTuple):
    """Where a bridge is to be served.

    With none of `lan`, `ngrok` and `local`, a running bridge keeps its network, and a new one gets ngrok.
    """

    lan: bool = False
    ngrok: bool = False
    local: bool = False
    domain: str | None = None
    """None keeps the domain that is remembered, and the empty text forgets it."""
    port: int | None = None
    relay: str | None = None
    """A team's relay, in place of all of those."""

    @property
    def requires_tunnel(self) -> bool:
        """Whether the user asked for ngrok. If it is only the default, its failure is a warning and not an error."""
        return self.ngrok or bool(self.domain)

    def check(self) -> None:
        """Raise if a flag is malformed, or contradicts another."""
        if self.relay is not None and self != Network(relay=self.relay):
            cause = "With --relay, nothing is served from this machine."
            raise BridgeError("usage", cause, "Drop the other network flags.")
        if self.local and (self.lan or self.requires_tunnel):
            raise BridgeError("usage", "--local means loopback only.", "Drop it, or drop --lan, --ngrok and --domain.")
        if self.port is not None and not 0 <= self.port <= _HIGHEST_PORT:
            raise BridgeError("usage", "--port is from 1 to 65535, or 0 for any.", "Give another, or none.")
        if self.domain:
            _parse_domain(self.domain)

    def applied_to(self, previous: Wanted) -> Wanted:
        """Return what to ask of the relay: these flags, and the previous request where they say nothing."""
        if self.lan or self.ngrok or self.local:
            lan = self.lan
            ngrok = self.requires_tunnel
        else:
            lan = previous.lan
            ngrok = self.requires_tunnel or previous.ngrok
        domain = previous.domain
        if self.domain is not None:
            domain = _parse_domain(self.domain) if self.domain else None
        return Wanted(lan=lan, ngrok=ngrok, domain=domain, port=self.port)


def _parse_domain(typed: str) -> str:
    """Return the host name in a domain that was typed bare or as a URL."""
    with suppress(Invalid):
        address = parse_address(typed if "://" in typed else f"https://{typed}")
        if "." in address.host and not address.path and address.port in (80, 443):
            return address.host
    raise BridgeError("bad_domain", "--domain is not a domain name.", "Give one like name.ngrok-free.dev.")
