"""Roster entries: as bytes, and as payloads that their author really signed."""

from agent_bridge.protocol import crypto, entries
from agent_bridge.protocol.encoding import pack, unpack
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.roster import Entry, Roster
from tests.fuzz import inputs
from tests.support.cast import NOW, Cast, code, identity

REFUSAL = Invalid

CAST = Cast("mobile", "frontend")
OPEN_CODE = CAST.invite("open")
NAMED_CODE = CAST.invite("named", role="qa", observer=True)
NEWCOMER = identity("newcomer")

RAW, FOUNDER, HOST, PEER, JOINER, NAMED_JOINER = range(6)
SIGNERS = {
    FOUNDER: [(CAST.host, "entry")],
    HOST: [(CAST.host, "entry")],
    PEER: [(CAST["mobile"], "entry")],
    JOINER: [(NEWCOMER, "entry"), (OPEN_CODE, "invite")],
    NAMED_JOINER: [(NEWCOMER, "entry"), (NAMED_CODE, "invite")],
}


def seeds():
    valid = [
        (FOUNDER, CAST.raws[0]),
        (HOST, entries.invited(CAST.roster, CAST.host, NOW, code("new"), role="qa")),
        (HOST, CAST.write("backend", "revoked", locators=[OPEN_CODE.locator])),
        (HOST, CAST.write("backend", "kicked", peer=CAST["mobile"].peer_id)),
        (HOST, CAST.write("backend", "closed")),
        (PEER, CAST.write("mobile", "left")),
        (PEER, CAST.write("mobile", "note", needs=[])),
        (JOINER, entries.joined(CAST.roster, NEWCOMER, NOW, OPEN_CODE, "qa", "Zoë", service=True)),
        (NAMED_JOINER, entries.joined(CAST.roster, NEWCOMER, NOW, NAMED_CODE, "qa", "qa")),
    ]
    for mode, raw in valid:
        yield inputs.case(RAW, raw)
        for payload in inputs.variants(unpack(raw)[0]):
            yield inputs.case(mode, payload)


def run(data):
    mode, raw = inputs.split(data, 1 + len(SIGNERS))
    if mode != RAW:
        raw = pack([raw, *(crypto.sign(owner.signer, label, raw) for owner, label in SIGNERS[mode])])
    before = Roster() if mode == FOUNDER else CAST.roster
    after = before.extend(raw)
    if after is not before:
        assert vars(after) == _replayed(before, raw), "what is accepted once must load the same for ever after"
    return Entry(raw).is_too_deep, vars(after)


def _replayed(roster, raw):
    try:
        return vars(roster.replay([raw]))
    except Invalid:
        return None
