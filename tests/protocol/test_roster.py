import pytest

from agent_bridge.protocol import crypto, entries, limits
from agent_bridge.protocol.encoding import base64, dump, pack, unpack
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.keys import PublicKeys
from agent_bridge.protocol.roster import Roster
from tests.support.cast import NOW, Cast, code, identity


def refusal(cast, raw):
    with pytest.raises(Invalid) as caught:
        cast.roster.extend(raw)
    return caught.value.code


def joining(cast, invite, role, seed="newcomer"):
    return entries.joined(cast.roster, identity(seed), NOW, invite, role, role)


def test_replay_gives_what_extend_gave():
    cast = Cast("mobile", "frontend")
    cast.add(cast.write("backend", "kicked", peer=cast["mobile"].peer_id))
    assert vars(Roster().replay(cast.raws)) == vars(cast.roster)
    assert [member.role for member in cast.roster.present] == ["backend", "frontend"]


def test_extending_leaves_the_old_roster_as_it_was():
    cast = Cast()
    before = cast.roster
    cast.join("mobile")
    assert (len(before), len(before.members), before.invites) == (1, 1, {})


def test_a_second_entry_at_one_place_is_a_fork():
    cast = Cast("mobile")
    other = cast.write("backend", "closed")
    cast.invite("another")
    assert refusal(cast, other) == "roster_fork"


@pytest.mark.parametrize("kind", ["invited", "revoked", "kicked", "closed"])
def test_only_the_host_may_write(kind):
    cast = Cast("mobile", "frontend")
    assert refusal(cast, cast.write("mobile", kind, peer=cast["frontend"].peer_id)) == "forged"


def test_an_entry_signed_by_someone_else_is_refused():
    cast = Cast("mobile")
    payload = unpack(cast.write("backend", "closed"))[0]
    assert refusal(cast, pack([payload, crypto.sign(cast["mobile"].signer, "entry", payload)])) == "forged"


def test_a_signature_for_another_use_is_refused():
    cast = Cast()
    payload = unpack(cast.write("backend", "closed"))[0]
    assert refusal(cast, pack([payload, crypto.sign(cast.host.signer, "envelope", payload)])) == "forged"


def test_joining_takes_the_code_and_not_just_its_locator():
    cast = Cast()
    guess = code("guess")
    guess.locator = cast.invite("real").locator
    assert refusal(cast, joining(cast, guess, "mobile")) == "forged"


def test_an_invite_admits_one_peer():
    cast = Cast("mobile")
    assert refusal(cast, joining(cast, code("mobile"), "frontend")) == "code_used"


def test_a_held_role_needs_an_invite_that_names_it():
    cast = Cast("mobile")
    assert refusal(cast, joining(cast, cast.invite("plain"), "mobile")) == "role_taken"
    named = cast.invite("named", role="mobile")
    assert refusal(cast, joining(cast, named, "frontend")) == "role_differs"
    cast.add(joining(cast, named, "mobile"))
    assert [member.role for member in cast.roster.present] == ["backend", "mobile", "mobile"]


@pytest.mark.parametrize("role", ["user", "bridge", "peer_1", "Mobile", "a b", "", "x" * 65, "mobile\n"])
def test_a_role_is_checked_on_receipt(role):
    cast = Cast()
    assert refusal(cast, joining(cast, cast.invite("x"), role)) == "malformed"


def test_a_kick_revokes_open_invites_and_silences_the_peer():
    cast = Cast("mobile")
    spare = cast.invite("spare")
    cast.add(cast.write("backend", "kicked", peer=cast["mobile"].peer_id))
    assert refusal(cast, joining(cast, spare, "frontend")) == "code_revoked"
    assert refusal(cast, cast.write("mobile", "anything")) == "forged"
    assert refusal(cast, joining(cast, cast.invite("again"), "mobile", seed="mobile")) == "forged"


def test_the_host_cannot_leave_and_nothing_follows_a_close():
    cast = Cast("mobile")
    assert refusal(cast, cast.write("backend", "left")) == "malformed"
    cast.add(cast.write("backend", "closed"))
    assert refusal(cast, cast.write("mobile", "left")) == "forged"
    assert cast.roster.ending(cast["mobile"].peer_id) == "closed"


def test_unknown_kinds_and_fields_are_skipped_unless_they_are_needed():
    cast = Cast("mobile")
    cast.add(cast.write("mobile", "renamed", colour="green"))
    assert len(cast.roster) == 4
    assert refusal(cast, cast.write("backend", "rekeyed", needs=["rekey"])) == "needs_upgrade"


@pytest.mark.parametrize("damage", [lambda kem: kem[:1184] + bytes(32), lambda kem: b"\xff" * 1184 + kem[1184:]])
def test_a_key_that_nothing_can_be_sealed_to_cannot_join(damage):
    cast = Cast()
    peer = identity("broken")
    peer.public = PublicKeys(peer.public.sign, damage(peer.public.kem))
    invite = cast.invite("x")
    raw = entries.joined(cast.roster, peer, NOW, invite, "mobile", "mobile")
    assert refusal(cast, raw) == "malformed"


def test_a_repeated_key_in_a_payload_is_refused():
    cast = Cast()
    payload = unpack(cast.write("backend", "note"))[0][:-1] + b',"kind":"closed"}'
    assert refusal(cast, pack([payload, crypto.sign(cast.host.signer, "entry", payload)])) == "malformed"


def test_a_peer_id_must_be_that_of_the_keys():
    host = identity("backend")
    fields = {"sign": base64(host.public.sign), "kem": base64(host.public.kem), "role": "a", "name": "a"}
    payload = dump({"kind": "created", "n": 0, "by": identity("other").peer_id, **fields})
    with pytest.raises(Invalid, match="forged"):
        Roster().extend(pack([payload, crypto.sign(host.signer, "entry", payload)]))


def test_the_257th_peer_is_refused_and_the_limit_is_named():
    cast = Cast(*(f"role{n}" for n in range(limits.PEERS - 1)))
    with pytest.raises(Invalid, match="limit of 256 peers"):
        cast.join("one-more")


def test_an_entry_that_needs_more_may_break_todays_other_rules():
    cast = Cast()
    cast.people["stranger"] = identity("stranger")
    assert refusal(cast, cast.write("stranger", "vouched", needs=["vouch"]) + pack([b"more"])) == "needs_upgrade"


def test_a_peer_cannot_grow_the_roster_without_end():
    cast = Cast("mobile")
    for _ in range(32):
        cast.add(cast.write("mobile", "filler"))
    assert refusal(cast, cast.write("mobile", "filler")) == "malformed"
    cast.add(cast.write("mobile", "left"))
