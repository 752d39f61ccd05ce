"""Task events: as the body of a message, and as payloads that a peer really signed."""

from agent_bridge.protocol import crypto
from agent_bridge.protocol.encoding import base64
from agent_bridge.protocol.errors import Invalid
from agent_bridge.tasks import events
from tests.fuzz import inputs
from tests.support.cast import NOW, Cast

REFUSAL = Invalid

CAST = Cast("mobile")
TASK = "task_" + "0" * 20
EVENTS = [
    {"verb": "create", "title": "Fix", "body": "é", "priority": "high", "tags": ["a"], "after": [TASK], "due": NOW},
    {"verb": "assign", "task": TASK, "to": CAST["mobile"].peer_id, "previous": "0" * 20, "hops": 1},
    {"verb": "hand_off", "task": TASK, "round": 1, "text": "late"},
    {"verb": "board", "board": "main", "text": "All work"},
]

MODES = BODY, SIGNED = range(2)


def seeds():
    signed = [events.sign(CAST.host, CAST.roster, {"at": NOW, **fields}) for fields in EVENTS]
    lines = [one._replace(seq=seq).line() for seq, one in enumerate(signed)]
    yield inputs.case(BODY, "\n".join(lines).encode())
    for one in signed:
        for payload in inputs.variants(one.payload.encode()):
            yield inputs.case(SIGNED, payload)


def run(data):
    mode, payload = inputs.split(data, len(MODES))
    # A message's body is UTF-8 by the time that it gets here.
    text = payload.decode(errors="replace")
    if mode == SIGNED:
        text = "\n".join(map(_signed_line, text.split("\n")[:8]))
    return events.in_order(events.verify(signed, CAST.roster) for signed in events.lines(text))


def _signed_line(payload):
    signature = crypto.sign(CAST.host.signer, "task-event", CAST.roster.bridge_id, payload)
    return events.Signed(None, base64(signature), payload).line()
