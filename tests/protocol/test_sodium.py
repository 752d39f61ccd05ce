"""The relay's quicker check of a signature gives the verdict that a peer's does."""

import hashlib

import pytest
from nacl import bindings

from agent_bridge.protocol import crypto, sodium
from agent_bridge.protocol.errors import Invalid
from tests.support.cast import identity

SIGNER = identity("signer")
KEY = SIGNER.public.sign
SIGNATURE = crypto.sign(SIGNER.signer, "request", "text")
GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493
UNREDUCED = SIGNATURE[:32] + (int.from_bytes(SIGNATURE[32:], "little") + GROUP_ORDER).to_bytes(32, "little")
NEUTRAL_POINT = (1).to_bytes(32, "little")


def passes(verify, key, signature, text):
    try:
        verify(key, signature, "request", text)
    except Invalid as refusal:
        assert refusal.code == "forged"
        return False
    return True


def test_a_good_signature_passes_without_openssl(monkeypatch):
    monkeypatch.delattr(crypto, "verify")
    assert passes(sodium.verify, KEY, SIGNATURE, "text")


@pytest.mark.parametrize(
    ("key", "signature", "text"),
    [
        pytest.param(KEY, SIGNATURE, "other", id="another text"),
        pytest.param(identity("other").public.sign, SIGNATURE, "text", id="another key"),
        pytest.param(KEY, UNREDUCED, "text", id="an unreduced scalar"),
        pytest.param(KEY[:31], SIGNATURE, "text", id="a short key"),
        pytest.param(KEY + b"x", SIGNATURE, "text", id="a long key"),
        pytest.param(KEY, b"", "text", id="no signature"),
        pytest.param(KEY, SIGNER.signer.sign(b"x" + crypto.labelled("request", "text")) + b"x", "text", id="a prefix"),
    ],
)
def test_a_bad_signature_is_refused(key, signature, text):
    assert not passes(sodium.verify, key, signature, text)


def test_a_signature_that_only_a_cofactored_check_would_pass_is_refused():
    def times_base(scalar):
        return bindings.crypto_scalarmult_ed25519_base_noclamp(scalar.to_bytes(32, "little"))

    secret = 123456789
    nonce = 987654321
    of_order_8 = bytes.fromhex("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a")
    key = times_base(secret)
    point = bindings.crypto_core_ed25519_add(times_base(nonce), of_order_8)
    challenge = int.from_bytes(hashlib.sha512(point + key + crypto.labelled("request", "text")).digest(), "little")
    signature = point + ((nonce + challenge * secret) % GROUP_ORDER).to_bytes(32, "little")
    assert [passes(verify, key, signature, "text") for verify in (sodium.verify, crypto.verify)] == [False, False]


def test_a_key_of_small_order_gets_the_verdict_of_a_peer():
    case = (NEUTRAL_POINT, NEUTRAL_POINT + bytes(32), "text")
    assert passes(sodium.verify, *case) == passes(crypto.verify, *case)
