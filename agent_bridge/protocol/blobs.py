"""Files too large for an envelope, encrypted in chunks after age's STREAM (https://age-encryption.org/v1).

A chunk's nonce holds its place and whether it is the last, so one that is moved, cut or left out does not open. Every
recipient knows the key, so it is the digest in the signed message that stops one of them from forging chunks.
"""

from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from . import crypto, limits, names
from .encoding import HASH, Fields, base64
from .errors import forged

KEY_BYTES = 32
_TAG_BYTES = 16
SEALED_CHUNK_BYTES = limits.CHUNK_BYTES + _TAG_BYTES


class Blob(NamedTuple):
    """What a message says of one large file."""

    file: int
    """The place, from 0, of the attachment that stands in for it."""
    name: str
    size: int
    sha256: str
    """Of the file itself."""
    key: bytes
    id: str
    """The SHA-256 of all its sealed chunks, in order."""

    def fields(self) -> dict[str, object]:
        return self._asdict() | {"key": base64(self.key)}

    @classmethod
    def read(cls, fields: Fields, file_count: int) -> "Blob":
        return cls(
            file=fields.integer("file", file_count - 1),
            name=fields.text("name", names.FILE_NAME),
            size=fields.integer("size", limits.BLOB_BYTES),
            sha256=fields.text("sha256", HASH),
            key=fields.binary("key", KEY_BYTES),
            id=fields.text("id", HASH),
        )


def chunk_count(size: int) -> int:
    """Return how many chunks a file has. An empty file has one."""
    return max(1, -(-size // limits.CHUNK_BYTES))


def sealed_length(size: int, index: int) -> int:
    """Return the length of one of a file's sealed chunks."""
    return min(limits.CHUNK_BYTES, size - index * limits.CHUNK_BYTES) + _TAG_BYTES


class ChunkCipher:
    """Seals or opens the chunks of one file. A key must never seal two different files."""

    def __init__(self, key: bytes, size: int) -> None:
        self._cipher = ChaCha20Poly1305(crypto.derive("blob-key", key))
        self._last_index = chunk_count(size) - 1

    def seal(self, index: int, plaintext: bytes) -> bytes:
        return self._cipher.encrypt(self._nonce(index), plaintext, None)

    def open(self, index: int, sealed: bytes) -> bytes:
        """Raise `forged` unless this is the chunk that was sealed for this place."""
        try:
            return self._cipher.decrypt(self._nonce(index), sealed, None)
        except InvalidTag:
            raise forged("a chunk of a file that does not open") from None

    def _nonce(self, index: int) -> bytes:
        return index.to_bytes(11, "big") + bytes([index == self._last_index])
