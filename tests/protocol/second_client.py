"""docs/wire-format.md as code. It imports nothing from the package, so it shows that the page is enough."""

import base64
import hashlib
import hmac
import json
import struct

from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric import ed25519, mlkem, x25519
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

HPKE = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)
ALPHABET = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", b"0123456789abcdefghjkmnpqrstvwxyz")


def to_bytes(part):
    if isinstance(part, dict):
        return json.dumps(part).encode()
    return part.encode() if isinstance(part, str) else part


def pack(*parts):
    return b"".join(struct.pack(">I", len(part)) + part for part in map(to_bytes, parts))


def unpack(data):
    while data:
        (size,) = struct.unpack_from(">I", data)
        yield data[4 : 4 + size]
        data = data[4 + size :]


def L(label, *parts):
    return pack("agent-bridge/1/" + label, *parts)


def H(label, *parts):
    return hashlib.sha256(L(label, *parts)).digest()


def KDF(label, secret, n=32):
    return hmac.digest(hmac.digest(bytes(32), secret, "sha256"), L(label) + b"\x01", "sha256")[:n]


def MAC(key, label, part):
    return hmac.digest(key, L(label, part), "sha256")


def base32(data, n):
    return base64.b32encode(data).translate(ALPHABET)[:n].decode()


def b64(data):
    return base64.b64encode(data).decode()


def seal_blob(key, data):
    pieces = [data[start : start + 2**20] for start in range(0, len(data), 2**20)] or [b""]
    cipher = ChaCha20Poly1305(KDF("blob-key", key))
    nonces = [index.to_bytes(11, "big") + bytes([index == len(pieces) - 1]) for index in range(len(pieces))]
    return [cipher.encrypt(nonce, piece, None) for nonce, piece in zip(nonces, pieces, strict=True)]


def listed_blob(name, key, data):
    chunks = b"".join(seal_blob(key, data))
    digests = {"sha256": hashlib.sha256(data).hexdigest(), "id": hashlib.sha256(chunks).hexdigest()}
    return {"file": 0, "name": name, "size": len(data), "key": b64(key), **digests}


class Invite:
    def __init__(self, display):
        c = display.replace("-", "").encode()
        self.locator = KDF("code-locator", c, 16).hex()
        self.key = ed25519.Ed25519PrivateKey.from_private_bytes(KDF("code-signing-key", c))
        self.mac = lambda bridge: MAC(KDF("code-mac-key", c), "invite-mac", bridge)


class Peer:
    def __init__(self, secret):
        self.key = ed25519.Ed25519PrivateKey.from_private_bytes(secret[:32])
        halves = (
            mlkem.MLKEM768PrivateKey.from_seed_bytes(secret[32:96]),
            x25519.X25519PrivateKey.from_private_bytes(secret[96:]),
        )
        self.opener = hpke.MLKEM768X25519PrivateKey(*halves)
        self.sign = self.key.public_key().public_bytes_raw()
        self.kem = b"".join(half.public_key().public_bytes_raw() for half in halves)
        self.id = "peer_" + base32(H("peer-id", self.sign, self.kem)[:16], 26)

    def entry(self, payload, invite=None):
        signatures = [self.key.sign(L("entry", payload)), *([invite.key.sign(L("invite", payload))] if invite else [])]
        return pack(payload, *signatures)

    def seal(self, bridge, key, plaintext):
        """Return the id, the header's fields that depend on the content, and the ciphertext."""
        cipher = ChaCha20Poly1305(KDF("message-key", key))
        ciphertext = cipher.encrypt(bytes(12), plaintext, L("message", bridge, self.id))
        fields = {"commitment": KDF("key-commitment", key).hex(), "digest": H("ciphertext", ciphertext).hex()}
        return "msg_" + base32(H("message-id", bridge, self.id, *fields.values()), 20), fields, ciphertext

    def envelope(self, header, ciphertext):
        return pack(header, self.key.sign(L("envelope", header)), ciphertext)

    def wrap(self, bridge, message_id, key, recipient, kem):
        public = hpke.MLKEM768X25519PublicKey(
            mlkem.MLKEM768PublicKey.from_public_bytes(kem[:1184]), x25519.X25519PublicKey.from_public_bytes(kem[1184:])
        )
        return HPKE.encrypt(key, public, info=L("wrap", bridge, self.id, message_id, recipient))

    def open(self, message_id, envelope, wrap):
        header, _, ciphertext = unpack(envelope)
        context = json.loads(header)["bridge"], json.loads(header)["sender"]
        key = HPKE.decrypt(wrap, self.opener, info=L("wrap", *context, message_id, self.id))
        return ChaCha20Poly1305(KDF("message-key", key)).decrypt(bytes(12), ciphertext, L("message", *context))

    def headers(self, bridge, operation, body, time, nonce):
        signed = {
            "id": bridge,
            "peer": self.id,
            "time": str(time),
            "nonce": nonce,
            "digest": H("request-body", body).hex(),
        }
        signed["signature"] = b64(self.key.sign(L("request", operation, *signed.values())))
        return {f"bridge-{name}": value for name, value in signed.items()}
