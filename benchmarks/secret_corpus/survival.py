"""Decides whether a secret survives in a masked file."""

from collections.abc import Iterable

from .containers import unpack
from .values import Secret

PIECE_LENGTH = 12
ENCODINGS = ("utf-8", "utf-16-le")


def pieces(secret: Secret) -> set[str]:
    """Return every run of `PIECE_LENGTH` characters in the secret's random parts. A shorter part counts whole."""
    return {
        part[start : start + PIECE_LENGTH]
        for part in secret.random_parts
        for start in range(max(1, len(part) - PIECE_LENGTH + 1))
    }


def survives(secrets: Iterable[Secret], data: bytes) -> bool:
    """Return whether any piece of any secret is in the data or packed inside it. A damaged archive raises an error."""
    needles = [piece.encode(encoding) for secret in secrets for piece in pieces(secret) for encoding in ENCODINGS]
    return any(needle in content for content in unpack(data) for needle in needles)
