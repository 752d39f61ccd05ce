"""How a host's relay says on a LAN where it is, and proves that it is there now.

An announcement is a random name, an address and the host's signature. It is made under the service type of any web
server, and an Ed25519 signature does not show whose it is, so only someone who has the roster can recognise it.

Anyone can repeat an old announcement. So a peer sends a fresh challenge to the address, and the relay signs that only
for an announcement that it is still making.
"""

import ipaddress
from collections.abc import Mapping
from typing import NamedTuple

from . import crypto
from .address import Address, parse_address
from .encoding import HEX_128, Fields, base64
from .errors import malformed
from .keys import Identity
from .roster import Roster

SERVICE_TYPE = "_http._tcp.local."
PROOF_PATH = "/v1/here/"
RANDOM_BYTES = 16
"""The size of a name and of a challenge."""

# `is_private` would also take in loopback, and the link-local range in which clouds keep their metadata service.
_LAN_RANGES = tuple(map(ipaddress.ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")))


def is_lan_host(host: str) -> bool:
    """Tell whether a host is an IP address in one of the private ranges."""
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return False
    return any(ip in lan for lan in _LAN_RANGES)


def is_lan_address(address: Address) -> bool:
    """Tell whether an address is one that `host --lan` could have printed on a private network."""
    return address.scheme == "http" and not address.path and is_lan_host(address.host)


class Announcement(NamedTuple):
    """A host's word that one bridge's relay is at one address."""

    bridge: str
    name: str
    """Random, in hexadecimal. Without it the signature would be the same on every network that gave this address."""
    address: Address

    @classmethod
    def read(cls, roster: Roster, name: str, text: Mapping[str, str | None]) -> "Announcement":
        """Return what a service's name and TXT record announce, or raise `Invalid` unless this host signed that."""
        fields = Fields({**text, "name": name})
        address = parse_address(text.get("at") or "")
        if not is_lan_address(address):
            raise malformed("an announcement of an address that is not on a LAN")
        announcement = cls(roster.bridge_id, fields.text("name", HEX_128), address)
        signature = fields.binary("sig", crypto.SIGNATURE_BYTES)
        crypto.verify(_host_key(roster), signature, "announcement", *announcement._signed)
        return announcement

    def text(self, host: Identity) -> dict[str, str]:
        """Return the keys and values of the TXT record."""
        signature = crypto.sign(host.signer, "announcement", *self._signed)
        return {"at": str(self.address), "sig": base64(signature)}

    def proof(self, host: Identity, challenge: str) -> bytes:
        """Return the answer to a challenge."""
        return crypto.sign(host.signer, "here", *self._signed, challenge)

    def check_proof(self, roster: Roster, challenge: str, proof: bytes) -> None:
        """Raise `forged` unless this is the host's answer to the challenge."""
        crypto.verify(_host_key(roster), proof, "here", *self._signed, challenge)

    @property
    def _signed(self) -> tuple[str, str, str]:
        return self.bridge, self.name, str(self.address)


def _host_key(roster: Roster) -> bytes:
    return roster.members[roster.host].keys.sign
