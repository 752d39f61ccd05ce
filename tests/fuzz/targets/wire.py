"""The bodies of requests and replies, a poll's frames, and a request's signed headers."""

from agent_bridge.protocol import request, wire
from agent_bridge.protocol.encoding import pack, unpack
from agent_bridge.protocol.errors import Invalid
from tests.fuzz import inputs
from tests.support.cast import NOW, identity

REFUSAL = Invalid

PEER = identity("mobile")
MESSAGE_ID = "msg_" + "0" * 20
RECEIPT = wire.Receipt(MESSAGE_ID, PEER.peer_id, "failed", "gone")
CALL = wire.Call(
    roster=3,
    acks=(wire.Ack(MESSAGE_ID, "read"),),
    seen=(RECEIPT,),
    fetch=True,
    presence=True,
    expects=MESSAGE_ID,
    listening=True,
    entries=(b"entry",),
    envelope=b"envelope",
    wraps={PEER.peer_id: b"wrap"},
    locator="0" * 32,
    proof=bytes(32),
    about=("mobile",),
    watch=True,
)
UPDATE = wire.Update(
    length=1,
    head="0" * 64,
    entries=((1, b"entry"),),
    mail=(wire.Item(MESSAGE_ID, 2, b"envelope", b"wrap"), wire.Item(MESSAGE_ID, 3)),
    receipts=(RECEIPT,),
    presence=(wire.Presence(PEER.peer_id, True, 5, None, 1, 50),),
    dropped=1,
    more=True,
    forgotten=True,
    seq=5,
    proof=bytes(32),
)
HEADERS = request.sign(PEER, "0" * 64, "sync", b"", NOW, bytes(request.NONCE_BYTES))

MODES = RAW_CALL, RAW_UPDATE, CALL_FIELDS, UPDATE_FIELDS, STREAM, CREDENTIALS = range(6)


def seeds():
    yield inputs.case(RAW_CALL, CALL.encode())
    yield inputs.case(RAW_UPDATE, UPDATE.encode())
    yield inputs.case(STREAM, pack([UPDATE.encode(), b"", UPDATE.encode()]))
    yield inputs.case(CREDENTIALS, "\n".join(HEADERS.values()).encode())
    for mode, record in [(CALL_FIELDS, CALL), (UPDATE_FIELDS, UPDATE)]:
        for payload in inputs.variants(unpack(record.encode())[0]):
            yield inputs.case(mode, payload)


def run(data):
    mode, payload = inputs.split(data, len(MODES))
    if mode == CREDENTIALS:
        credentials = request.Credentials.read(dict(zip(HEADERS, payload.decode("latin-1").split("\n"), strict=False)))
        credentials.verify("sync", PEER.public.sign)
        return credentials
    if mode == STREAM:
        chunks = (payload[at : at + 97] for at in range(0, len(payload), 97))
        return [wire.Update.decode(frame) for frame in wire.frames(chunks) if frame]
    if mode in (CALL_FIELDS, UPDATE_FIELDS):
        payload = pack([payload, b"one", b"two", b"three"])
    return (wire.Call if mode in (RAW_CALL, CALL_FIELDS) else wire.Update).decode(payload)
