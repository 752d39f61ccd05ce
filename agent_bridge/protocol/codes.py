"""Pairing codes, and the three things derived from one. The code itself is never sent or stored."""

import unicodedata

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from . import crypto
from .encoding import CROCKFORD, base32
from .errors import Invalid

RANDOM_BYTES = 13
_CHARACTERS = 20
_LOOKALIKES = str.maketrans("oil", "011")
# Dashes, spaces and invisible marks, in the forms that chat programs turn them into.
_FILLER = ("Pd", "Zs", "Cc", "Cf")
_FIX = "Copy the whole code again. It has four groups of five characters."


def locator_of(typed: str) -> str:
    """Return the locator that this text would have as a pairing code."""
    characters = "".join(filter(str.isalnum, typed.lower()))
    secret = characters.translate(_LOOKALIKES).upper().encode()
    return _locator(secret)


def _locator(secret: bytes) -> str:
    return crypto.derive("code-locator", secret, 16).hex()


class Code:
    """A pairing code, with its locator, its signing key and its MAC key. It never changes, so any thread may use it."""

    def __init__(self, characters: str) -> None:
        self._characters = characters.upper()
        secret = self._characters.encode()
        self.locator = _locator(secret)
        self.signer = Ed25519PrivateKey.from_private_bytes(crypto.derive("code-signing-key", secret))
        self._mac_key = crypto.derive("code-mac-key", secret)

    @classmethod
    def generate(cls, randomness: bytes) -> "Code":
        return cls(base32(randomness, _CHARACTERS))

    @classmethod
    def parse(cls, typed: str) -> "Code":
        """Return the code that a user typed or pasted, whatever its case, separators and look-alike characters."""
        folded = unicodedata.normalize("NFKC", typed).lower().translate(_LOOKALIKES)
        kept = [c for c in folded if unicodedata.category(c) not in _FILLER and c not in "_\u2212"]
        if len(kept) != _CHARACTERS:
            raise Invalid("bad_code", f"A code has {_CHARACTERS} characters; this has {len(kept)}.", _FIX)
        for place, character in enumerate(kept, 1):
            if character not in CROCKFORD:
                raise Invalid("bad_code", f"Character {place} of the code is one that no code has.", _FIX)
        return cls("".join(kept))

    @property
    def display(self) -> str:
        """The code as it is shown: four groups of five characters."""
        return "-".join(self._characters[at : at + 5] for at in range(0, _CHARACTERS, 5))

    @property
    def public_key(self) -> bytes:
        return self.signer.public_key().public_bytes_raw()

    def mac(self, bridge_id: str) -> bytes:
        """Return the tag that ties this code to one bridge."""
        return crypto.mac(self._mac_key, "invite-mac", bridge_id)

    def made_for(self, bridge_id: str, tag: bytes) -> bool:
        """Return whether `tag` is this code's `mac` for the bridge."""
        return crypto.mac_matches(self._mac_key, "invite-mac", bridge_id, tag)
