"""The relay's quicker check of a signature gives the verdict that a peer's does."""

import pytest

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


def test_a_key_of_small_order_gets_the_verdict_of_a_peer():
    case = (NEUTRAL_POINT, NEUTRAL_POINT + bytes(32), "text")
    assert passes(sodium.verify, *case) == passes(crypto.verify, *case)
