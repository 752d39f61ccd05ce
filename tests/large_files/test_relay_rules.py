"""The relay's rules for blobs, on both real stores and with a clock that the test moves."""

import pytest

from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.wire import BlobCall, Call
from agent_bridge.relay.queues import Quota
from tests.relay.test_service import Stage
from tests.support.large import MIB


class BlobStage(Stage):
    def call(self, role, operation, owner="mobile", name="a", **fields):
        blob = BlobCall(self.cast[owner].peer_id, name * 64, **fields)
        return self.relay.blob_request(f"blob_{operation}", self.who(role), Call(blob=blob)).blob

    def offer(self, size=MIB + 1, owner="mobile", name="a", readers=("frontend",), keep_for=("frontend",)):
        readers, keep_for = ([self.cast[role].peer_id for role in roles] for roles in (readers, keep_for))
        return self.call(owner, "offer", owner, name, size=size, readers=readers, keep_for=keep_for)

    @property
    def held(self):
        return self.store.holding(self.cast.roster.bridge_id).size


def refusal(call, *arguments, **fields):
    with pytest.raises(Invalid) as refused:
        call(*arguments, **fields)
    return refused.value.code


def test_only_its_owner_puts_and_only_its_readers_get_or_release(store):
    stage = BlobStage(store)
    assert stage.call("frontend", "get").state == "unknown"
    assert stage.offer() == stage.offer() and stage.held == MIB + 1
    assert stage.call("frontend", "get").state == "open"
    for role, operation in [("frontend", "put"), ("frontend", "offer"), ("backend", "get"), ("backend", "release")]:
        assert refusal(stage.call, role, operation, chunks=(bytes(MIB + 16),)) == "not_allowed"
    # Another peer's blob of the same id is another blob.
    stage.offer(owner="frontend", readers=["backend"], keep_for=["backend"])
    assert stage.call("frontend", "release", owner="frontend").state == "withdrawn"
    assert stage.call("frontend", "get").state == "open"


@pytest.mark.parametrize(
    ("first", "lengths"), [(0, [MIB + 15]), (0, [17]), (1, [18]), (2, [17]), (1, [17, 17]), (0, [])]
)
def test_a_chunk_of_the_wrong_length_or_place_is_refused(store, first, lengths):
    stage = BlobStage(store)
    stage.offer()
    assert refusal(stage.call, "mobile", "put", first=first, chunks=tuple(map(bytes, lengths))) == "malformed"


def test_it_goes_once_all_whom_it_is_kept_for_have_released_it_or_gone(store):
    stage = BlobStage(store)
    stage.offer(readers=["frontend", "backend"], keep_for=["frontend", "backend"])
    assert stage.call("backend", "release").state == stage.call("backend", "release").state == "open"
    stage.cast.add(stage.cast.write("backend", "kicked", peer=stage.cast["frontend"].peer_id))
    stage.upload()
    assert stage.offer().state == "fetched" and stage.held == 0 and not store.blobs.open_keys()
    assert refusal(stage.call, "frontend", "get") == "not_allowed"


def test_it_goes_after_seven_days(store):
    stage = BlobStage(store)
    stage.offer()
    for step, state in [(limits.BLOB_LIFE_MS, "open"), (1, "unknown")]:
        stage.now += step
        stage.relay.prune(stage.cast.roster.bridge_id)
        assert stage.call("frontend", "get").state == state
    assert stage.held == 0


def test_blobs_count_against_the_quota_and_always_leave_room_for_mail(store):
    stage = BlobStage(store, Quota(bridge_size=8 * MIB))
    assert refusal(stage.offer, 4 * MIB + 1) == "too_large"
    stage.offer(4 * MIB)
    assert refusal(stage.offer, 1, name="b") == "quota"
    stage.offer(2 * MIB, owner="backend")
    assert refusal(stage.offer, 1, owner="backend", name="b") == "quota"
    stage.send("mobile", "frontend")
    assert len(stage.queued("frontend")) == 1
    stage.call("frontend", "release")
    assert stage.offer(1, name="b").state == "open"
