"""Checking signatures with libsodium, which takes two thirds of OpenSSL's time.

The relay uses it, and a peer only for a backlog, since every command would pay for loading a second library.
"""

from nacl.bindings import crypto_sign_open, crypto_sign_PUBLICKEYBYTES
from nacl.exceptions import BadSignatureError

from . import crypto


def verify(public_key: bytes, signature: bytes, label: str, *parts: bytes | str) -> None:
    """Do as `crypto.verify` does, with the same verdict on every signature.

    libsodium checks the same equation, but also refuses points of small order. So OpenSSL judges whatever it refuses.
    """
    # libsodium takes the signature and the message as one string, and reads the key without knowing its length.
    if len(signature) == crypto.SIGNATURE_BYTES and len(public_key) == crypto_sign_PUBLICKEYBYTES:
        try:
            crypto_sign_open(signature + crypto.labelled(label, *parts), public_key)
            return
        except BadSignatureError:
            pass
    crypto.verify(public_key, signature, label, *parts)
