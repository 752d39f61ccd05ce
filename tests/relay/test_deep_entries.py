"""A relay admits no new entry that is nested too deeply, and can still be mended with a chain that holds one."""

import json

import pytest

from agent_bridge.protocol import crypto, entries, request
from agent_bridge.protocol.encoding import pack, unpack
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.roster import entry_hash
from agent_bridge.protocol.wire import Call
from tests.support.cast import NOW, identity

from .test_service import Stage


def deepened(raw, author, code=None):
    payload = json.dumps(json.loads(unpack(raw)[0]) | {"deep": "HERE"}).encode()
    payload = payload.replace(b'"HERE"', b"[" * 1000 + b"]" * 1000)
    by_code = [crypto.sign(code.signer, "invite", payload)] if code else []
    return pack([payload, crypto.sign(author.signer, "entry", payload), *by_code])


@pytest.fixture
def stage(store):
    return Stage(store)


def append(stage, role, *raws):
    return stage.relay.append(stage.who(role), Call(len(stage.cast.roster), entries=raws))


def add_deep_entry(cast, role):
    return cast.add(deepened(cast.write(role, "noted"), cast[role]))


def test_a_bridge_cannot_be_created_with_one(stage):
    host = identity("stranger")
    raw = deepened(entries.created(host, NOW, "host", "host", observer=False), host)
    with pytest.raises(Invalid, match="deeper"):
        stage.relay.create(Call(entries=(raw,), proof=request.creation_proof("token", entry_hash(raw))))


def test_only_a_peer_that_was_admitted_before_can_join_with_one(stage):
    code = stage.cast.invite("qa")
    stage.upload()
    raw = deepened(entries.joined(stage.cast.roster, identity("qa"), NOW, code, "qa", "qa"), identity("qa"), code)
    call = Call(entries=(raw,), locator=code.locator)
    with pytest.raises(Invalid, match="deeper"):
        stage.relay.join(call)
    proof = request.admission_proof("token", entry_hash(raw))
    assert stage.relay.join(call._replace(proof=proof)).head == entry_hash(raw)


@pytest.mark.parametrize("role", ["mobile", "backend"])
def test_its_author_cannot_append_one_even_behind_another_entry(stage, role):
    deep = add_deep_entry(stage.cast, role)
    cover = stage.cast.add(stage.cast.write(role, "noted"))
    for raws in ([deep], [deep, cover]):
        with pytest.raises(Invalid, match="deeper"):
            append(stage, role, *raws)


def test_another_peer_can_mend_a_restored_relay_with_one(stage):
    deep = add_deep_entry(stage.cast, "mobile")
    assert append(stage, "frontend", deep).head == entry_hash(deep)


def test_its_author_can_mend_with_one_that_another_has_built_on(stage):
    deep = add_deep_entry(stage.cast, "mobile")
    stage.cast.invite("later")
    assert append(stage, "mobile", deep, stage.cast.raws[-1]).head == stage.cast.roster.head
