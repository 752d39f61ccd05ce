"""A peer's keys: Ed25519 to sign, and hybrid ML-KEM-768 with X25519 to receive."""

from functools import cached_property
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.mlkem import MLKEM768PrivateKey, MLKEM768PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from . import crypto
from .encoding import base32
from .errors import forged, malformed

# The Ed25519 seed (32), the ML-KEM seed (64) and the X25519 key (32).
SECRET_BYTES = 128
_MLKEM_PUBLIC_BYTES = 1184
KEM_PUBLIC_BYTES = _MLKEM_PUBLIC_BYTES + 32
# The KEM's output (1,120), a 32-byte key and its tag.
WRAP_BYTES = 1168

_SUITE = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)


class PublicKeys(NamedTuple):
    """The keys that a peer publishes in the roster, from which its id is derived."""

    sign: bytes
    kem: bytes

    @property
    def peer_id(self) -> str:
        return "peer_" + base32(crypto.digest("peer-id", *self)[:16], 26)

    @property
    def fingerprint(self) -> str:
        return crypto.digest("fingerprint", *self)[:16].hex(":", 2)

    def wrap(self, secret: bytes, info: bytes) -> bytes:
        """Encrypt a message's key to this peer. It opens only with the same `info`."""
        try:
            key = hpke.MLKEM768X25519PublicKey(
                MLKEM768PublicKey.from_public_bytes(self.kem[:_MLKEM_PUBLIC_BYTES]),
                X25519PublicKey.from_public_bytes(self.kem[_MLKEM_PUBLIC_BYTES:]),
            )
            return _SUITE.encrypt(secret, key, info=info)
        except ValueError:
            raise malformed("a public key that nothing can be sealed to") from None


class Identity:
    """A peer's private keys, from `SECRET_BYTES` random bytes. It never changes, so any thread may use it."""

    def __init__(self, secret: bytes) -> None:
        if len(secret) != SECRET_BYTES:
            raise malformed("a private key of the wrong size")
        self.secret = secret
        self.signer = Ed25519PrivateKey.from_private_bytes(secret[:32])
        self._mlkem = MLKEM768PrivateKey.from_seed_bytes(secret[32:96])
        self._x25519 = X25519PrivateKey.from_private_bytes(secret[96:])

    @cached_property
    def public(self) -> PublicKeys:
        kem = self._mlkem.public_key().public_bytes_raw() + self._x25519.public_key().public_bytes_raw()
        return PublicKeys(self.signer.public_key().public_bytes_raw(), kem)

    @cached_property
    def peer_id(self) -> str:
        return self.public.peer_id

    def unwrap(self, wrap: bytes, info: bytes) -> bytes:
        """Return the key that `PublicKeys.wrap` encrypted to this peer."""
        try:
            return _SUITE.decrypt(wrap, hpke.MLKEM768X25519PrivateKey(self._mlkem, self._x25519), info=info)
        except (InvalidTag, ValueError):
            raise forged("the message key was not wrapped for this peer") from None
