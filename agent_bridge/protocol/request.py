"""Signed requests. The headers are enough to refuse a stranger before any of the body is read."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from . import crypto
from .encoding import HASH, HEX_128, PEER_ID, Fields, base64
from .keys import Identity

NONCE_BYTES = 16
_SLOWEST_BYTES_A_SECOND = 5000
_TIME = re.compile(r"[1-9][0-9]{0,14}")
_HEADERS = ("bridge-id", "bridge-peer", "bridge-time", "bridge-nonce", "bridge-digest", "bridge-signature")


class Credentials(NamedTuple):
    """What a request's headers claim. None of it is proven until `verify` has passed."""

    bridge: str
    peer: str
    time: int
    nonce: str
    digest: str
    signature: bytes

    @classmethod
    def read(cls, headers: Mapping[str, str]) -> "Credentials":
        fields = Fields({name: headers.get(name) for name in _HEADERS})
        return cls(
            bridge=fields.text("bridge-id", HASH),
            peer=fields.text("bridge-peer", PEER_ID),
            time=int(fields.text("bridge-time", _TIME)),
            nonce=fields.text("bridge-nonce", HEX_128),
            digest=fields.text("bridge-digest", HASH),
            signature=fields.binary("bridge-signature", crypto.SIGNATURE_BYTES),
        )

    def verify(self, operation: str, public_key: bytes, verifier: crypto.Verifier = crypto.verify) -> None:
        """Raise `forged` unless this key signed the request for this operation."""
        signed = self.bridge, self.peer, str(self.time), self.nonce, self.digest
        verifier(public_key, self.signature, "request", operation, *signed)


def transfer_seconds(size: int) -> float:
    """Return how long this many bytes may take to cross the slowest link that is supported."""
    return size / _SLOWEST_BYTES_A_SECOND


def body_digest(body: bytes) -> str:
    return crypto.digest("request-body", body).hex()


def sign(peer: Identity, bridge: str, operation: str, body: bytes, now: int, nonce: bytes) -> dict[str, str]:
    """Return the headers that authenticate one request."""
    signed = bridge, peer.peer_id, str(now), nonce.hex(), body_digest(body)
    signature = crypto.sign(peer.signer, "request", operation, *signed)
    return dict(zip(_HEADERS, (*signed, base64(signature)), strict=True))


def creation_proof(token: str, bridge: str) -> bytes:
    """Return a proof of the relay's token that does not reveal it, and is good for this one bridge."""
    return crypto.mac(_token_key(token), "create", bridge)


def proves_creation(token: str, bridge: str, proof: bytes) -> bool:
    return crypto.mac_matches(_token_key(token), "create", bridge, proof)


def admission_proof(token: str, entry: str) -> bytes:
    """Return the relay's note to itself that it took this `joined` entry while the code was good.

    The peer keeps it, and shows it to a relay that has been restored from a backup.
    """
    return crypto.mac(_token_key(token), "admitted", entry)


def proves_admission(token: str, entry: str, proof: bytes) -> bool:
    return crypto.mac_matches(_token_key(token), "admitted", entry, proof)


def _token_key(token: str) -> bytes:
    return crypto.derive("relay-token", token.encode())
