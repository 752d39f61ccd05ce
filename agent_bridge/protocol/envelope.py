"""Sealing and opening.

A message is encrypted once, which fixes its id. It is addressed, by a signed header and a wrap of its
key for each recipient, whenever it is handed to the relay, so a roster change costs no new id.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from . import crypto, limits
from .encoding import HASH, PEER_ID, Fields, base32, dump, pack, unpack
from .errors import forged, malformed, needs_upgrade
from .keys import Identity
from .roster import Roster
from .version import PROTOCOL

KEY_BYTES = 32
# Each key encrypts one message, so the nonce need not vary.
_NONCE = bytes(12)


class Sealed(NamedTuple):
    """A message that has been encrypted, and is yet to be addressed."""

    id: str
    key: bytes
    ciphertext: bytes


class Header(NamedTuple):
    """The header of an envelope whose signature and digest have been checked."""

    id: str
    bridge: str
    sender: str
    commitment: str
    to: tuple[str, ...]
    observers: tuple[str, ...]


def seal(bridge: str, sender: str, plaintext: bytes, key: bytes) -> Sealed:
    """Encrypt a message under a key that is used for nothing else."""
    ciphertext = _cipher(key).encrypt(_NONCE, plaintext, crypto.labelled("message", bridge, sender))
    message_id = _message_id(bridge, sender, _commitment(key), _digest(ciphertext))
    return Sealed(message_id, key, ciphertext)


def address(sealed: Sealed, sender: Identity, roster: Roster, to: Sequence[str]) -> tuple[bytes, dict[str, bytes]]:
    """Return the envelope, and the wrap for each addressee and observer."""
    observers = roster.observers(sender.peer_id, to)
    header = dump(
        {
            "v": PROTOCOL,
            "bridge": roster.bridge_id,
            "sender": sender.peer_id,
            "commitment": _commitment(sealed.key),
            "digest": _digest(sealed.ciphertext),
            "head": roster.head,
            "to": to,
            "observers": observers,
        }
    )
    wraps = {}
    for peer in (*to, *observers):
        info = crypto.labelled("wrap", roster.bridge_id, sender.peer_id, sealed.id, peer)
        wraps[peer] = roster.members[peer].keys.wrap(sealed.key, info)
    signature = crypto.sign(sender.signer, "envelope", header)
    return pack([header, signature, sealed.ciphertext]), wraps


def head_of(envelope: bytes) -> str:
    """Return the roster head that an unchecked envelope names."""
    return Fields.parse(_parts(envelope)[0]).text("head", HASH)


def verify(envelope: bytes, roster: Roster, verifier: crypto.Verifier = crypto.verify) -> Header:
    """Check everything that can be checked without the key, and return the header. The relay does this too."""
    signed, signature, *rest = _parts(envelope)
    fields = Fields.parse(signed)
    bridge = fields.text("bridge", HASH)
    sender = fields.text("sender", PEER_ID)
    member = roster.members.get(sender)
    if bridge != roster.bridge_id or member is None:
        raise forged("an envelope from outside this bridge")
    verifier(member.keys.sign, signature, "envelope", signed)
    if fields.integer("v") != PROTOCOL:
        raise needs_upgrade("An envelope")
    if len(rest) != 1:
        raise malformed("an envelope has three parts")
    head = roster.numbers.get(fields.text("head", HASH))
    if head is None:
        raise forged("an envelope sealed on a different roster")
    if head < member.joined or (member.gone is not None and head >= member.gone):
        raise forged("an envelope from someone who was not a peer")
    commitment = fields.text("commitment", HASH)
    digest = fields.text("digest", HASH)
    if digest != _digest(rest[0]):
        raise forged("a ciphertext that is not the one signed")
    to = fields.texts("to", PEER_ID)
    observers = fields.texts("observers", PEER_ID)
    # A peer may write to itself, to test the path, but only to itself alone.
    everyone = (*to, *observers) if to == (sender,) else (sender, *to, *observers)
    has_repeats = len(set(everyone)) != len(everyone)
    has_strangers = any(peer not in roster.members for peer in everyone)
    if not to or has_repeats or has_strangers:
        raise malformed("an envelope's recipients")
    return Header(_message_id(bridge, sender, commitment, digest), bridge, sender, commitment, to, observers)


def unseal(envelope: bytes, header: Header, wrap: bytes, recipient: Identity) -> bytes:
    """Return the plaintext of an envelope that `verify` has passed."""
    if recipient.peer_id not in (*header.to, *header.observers):
        raise forged("an envelope that is not addressed to this peer")
    info = crypto.labelled("wrap", header.bridge, header.sender, header.id, recipient.peer_id)
    key = recipient.unwrap(wrap, info)
    # Without this check, a sender could give two recipients keys that open one ciphertext to different words.
    if _commitment(key) != header.commitment:
        raise forged("a key that is not the one signed")
    try:
        context = crypto.labelled("message", header.bridge, header.sender)
        return _cipher(key).decrypt(_NONCE, _parts(envelope)[2], context)
    except InvalidTag:
        raise forged("a ciphertext that its key does not open") from None


def _parts(envelope: bytes) -> list[bytes]:
    parts = unpack(envelope) if len(envelope) <= limits.ENVELOPE_BYTES else []
    if len(parts) < 2:
        raise malformed("an envelope is over the size limit, or has no signature")
    return parts


def _cipher(key: bytes) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(crypto.derive("message-key", key))


def _commitment(key: bytes) -> str:
    return crypto.derive("key-commitment", key).hex()


def _digest(ciphertext: bytes) -> str:
    return crypto.digest("ciphertext", ciphertext).hex()


def _message_id(bridge: str, sender: str, commitment: str, digest: str) -> str:
    return "msg_" + base32(crypto.digest("message-id", bridge, sender, commitment, digest), 20)
