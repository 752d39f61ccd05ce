"""Hashes, derivations, MACs and signatures, each bound to a label that names its one use."""

import hashlib
from functools import cache
from typing import Protocol

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, hmac
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .encoding import pack
from .errors import forged

SIGNATURE_BYTES = 64


class Verifier(Protocol):
    """A function that does what `verify` does."""

    def __call__(self, public_key: bytes, signature: bytes, label: str, *parts: bytes | str) -> None: ...


def labelled(label: str, *parts: bytes | str) -> bytes:
    """Return the parts as one unambiguous string of bytes that starts with the label."""
    everything = (f"agent-bridge/1/{label}", *parts)
    return pack([part.encode() if isinstance(part, str) else part for part in everything])


def digest(label: str, *parts: bytes | str) -> bytes:
    state = _hash_of_label(label).copy()
    # This is `labelled(label, *parts)`, without a copy of a part that may be megabytes long.
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        state.update(len(data).to_bytes(4, "big"))
        state.update(data)
    return state.digest()


@cache
def _hash_of_label(label: str) -> "hashlib._Hash":
    return hashlib.sha256(labelled(label))


def derive(label: str, secret: bytes, size: int = 32) -> bytes:
    return HKDF(hashes.SHA256(), size, salt=None, info=labelled(label)).derive(secret)


def _mac_state(key: bytes, label: str, text: str) -> hmac.HMAC:
    state = hmac.HMAC(key, hashes.SHA256())
    state.update(labelled(label, text))
    return state


def mac(key: bytes, label: str, text: str) -> bytes:
    return _mac_state(key, label, text).finalize()


def mac_matches(key: bytes, label: str, text: str, tag: bytes) -> bool:
    try:
        _mac_state(key, label, text).verify(tag)
    except InvalidSignature:
        return False
    return True


def sign(key: Ed25519PrivateKey, label: str, *parts: bytes | str) -> bytes:
    return key.sign(labelled(label, *parts))


def verify(public_key: bytes, signature: bytes, label: str, *parts: bytes | str) -> None:
    """Raise `forged` unless the signature is this key's, for this label and these parts."""
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, labelled(label, *parts))
    except (InvalidSignature, ValueError):
        raise forged(f"the {label} signature does not match") from None
