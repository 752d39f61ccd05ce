"""Envelopes: as bytes, with a header that the sender really signed, and with a plaintext that it really sealed."""

from agent_bridge.protocol import body, crypto, envelope, message
from agent_bridge.protocol.encoding import pack, unpack
from agent_bridge.protocol.errors import Invalid
from tests.fuzz import inputs
from tests.support.cast import NOW, Cast

REFUSAL = Invalid

CAST = Cast("mobile", "frontend")
SENDER = CAST["frontend"]
READER = CAST["mobile"]
MESSAGE_ID, ENVELOPE, WRAPS = CAST.mail("frontend", "mobile")
HEADER, _, CIPHERTEXT = unpack(ENVELOPE)
CONTENT = message.Content(
    "bug_report",
    '{"id": "B1", "steps": [1, 2.5, "\\u00e9"]}',
    NOW,
    thread="login",
    reply_to=MESSAGE_ID,
    files=(message.File("log.txt", b"HTTP 500"),),
    wake=(READER.peer_id,),
    hidden=True,
    expires_at=NOW,
    hops=1,
    seen=(MESSAGE_ID,),
    options={"key": "k", "metadata": {"a": [1]}},
)

MODES = RAW, SIGNED_HEADER, PLAINTEXT, FIELDS, BODY = range(5)


def seeds():
    yield inputs.case(RAW, ENVELOPE)
    yield inputs.case(PLAINTEXT, CONTENT.encode())
    for mode, valid in [(SIGNED_HEADER, HEADER), (FIELDS, CONTENT.fields()), (BODY, CONTENT.body.encode())]:
        for payload in inputs.variants(valid):
            yield inputs.case(mode, payload)


def run(data):
    mode, payload = inputs.split(data, len(MODES))
    if mode == RAW:
        return _open(payload, WRAPS)
    if mode == SIGNED_HEADER:
        return _open(pack([payload, crypto.sign(SENDER.signer, "envelope", payload), CIPHERTEXT]), WRAPS)
    if mode == FIELDS:
        payload = pack([payload, b"body", b"file"])
    elif mode == BODY:
        payload = pack([CONTENT.fields(), payload, b"file"])
    # Sealing is most of a run's time, so only what decodes goes the whole way.
    message.decode(payload)
    _, sealed, wraps = CAST.mail("frontend", "mobile", plaintext=payload)
    return _open(sealed, wraps)


def _open(sealed, wraps):
    head = envelope.head_of(sealed)
    header = envelope.verify(sealed, CAST.roster)
    content = message.decode(envelope.unseal(sealed, header, wraps[READER.peer_id], READER))
    body.value(content.fields().decode())
    if body.is_json(content.body):
        return head, header, content, body.value(content.body), body.compact(content.body)
    body.check(content.body)
    return head, header, content
