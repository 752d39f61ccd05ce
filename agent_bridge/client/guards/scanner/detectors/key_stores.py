"""Binary files of private keys. They cannot be masked, only left out."""

import re

KIND = "a private key or key store"

_LENGTH = rb"(?:[\0-\x80]|\x81.|\x82..|\x83...)"
_DER_KEY = (
    rb"(?s)\x30"
    + _LENGTH
    + rb"(?:\x02\x01\0(?:\x02[\x41\x81\x82]|\x30.\x06.(?:\x2a\x86\x48|\x2b\x65))"  # PKCS #1 and #8
    rb"|\x02\x01\x01\x04[\x20\x30\x42]"  # SEC 1
    rb"|\x30.\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0d)"  # encrypted PKCS #8
)
_PKCS12 = rb"(?s)\x30" + _LENGTH + rb"\x02\x01\x03\x30"
# A store that has only certificates, such as a trust store, lacks these object identifiers.
_PKCS12_KEY_BAG = rb"\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01[\x01\x02\x05]"
_JKS_KEY_PROTECTOR = b"\x2b\x06\x01\x04\x01\x2a\x02\x11\x01\x01"
_JKS = b"\xfe\xed\xfe\xed"
# JCEKS, KeePass, a macOS keychain, and the content of an OpenSSH key.
_OTHERS = (b"\xce\xce\xce\xce\0\0\0", b"\x03\xd9\xa2\x9a", b"kych\0\x01", b"openssh-key-v1\0")


def is_key_store(data: bytes) -> bool:
    if data.startswith(b"\x30") and len(data) >= 48:
        return bool(re.match(_DER_KEY, data) or (re.match(_PKCS12, data) and re.search(_PKCS12_KEY_BAG, data)))
    return data.startswith(_OTHERS) or (data.startswith(_JKS) and _JKS_KEY_PROTECTOR in data)
