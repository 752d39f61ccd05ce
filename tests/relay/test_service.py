"""The relay's rules, on both real stores and with a clock that the test moves."""

import itertools

import pytest

from agent_bridge.protocol import entries, limits, request
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.request import Credentials
from agent_bridge.protocol.wire import Ack, Call
from agent_bridge.relay.polls import Polls
from agent_bridge.relay.queues import Quota
from agent_bridge.relay.service import Relay
from tests.support.cast import NOW, Cast, code, identity


class Stage:
    """A relay that holds one bridge, called directly, with `now` as its clock."""

    def __init__(self, store, quota=None, roles=("mobile", "frontend"), host="backend"):
        self.now = NOW
        self.store = store
        self.relay = Relay(self.store, "token", quota=quota, now_us=lambda: self.now * 1000)
        self.host = host
        self.cast = Cast(*roles, host=host)
        self.nonces = itertools.count()
        proof = request.creation_proof("token", self.cast.roster.bridge_id)
        self.relay.create(Call(entries=(self.cast.raws[0],), proof=proof))
        self.upload()

    def who(self, role):
        return Credentials(
            self.cast.roster.bridge_id, self.cast[role].peer_id, self.now, str(next(self.nonces)), "", b""
        )

    def upload(self):
        return self.relay.append(self.who(self.host), Call(entries=tuple(self.cast.raws)))

    def sync(self, role, **fields):
        return self.relay.sync(self.who(role), Call(**{"roster": len(self.cast.roster), "fetch": True} | fields))

    def post(self, role, mail, **fields):
        return self.relay.send(self.who(role), Call(len(self.cast.roster), envelope=mail[1], wraps=mail[2], **fields))

    def send(self, role, *to, body="hello"):
        return self.post(role, self.cast.mail(role, *to, body=body))

    def queued(self, role):
        return [item.id for item in self.sync(role).mail if item.envelope]


@pytest.fixture
def stage(store):
    return Stage(store)


def test_a_repeat_is_stored_once_and_gets_its_first_number(stage):
    first = stage.send("mobile", "frontend")
    second = stage.send("mobile", "frontend")
    assert first.seq == second.seq
    assert len(stage.queued("frontend")) == 1


def test_messages_stubs_and_entries_share_one_order_even_if_the_clock_goes_back(stage):
    first = stage.send("mobile", "frontend").seq
    stage.now -= 60_000
    stage.cast.invite("later")
    entry_seq = stage.upload().entries[-1][0]
    second = stage.send("frontend", "mobile").seq
    assert NOW * 1000 < first < entry_seq < second
    assert [(item.seq, bool(item.envelope)) for item in stage.sync("mobile").mail] == [(first, False), (second, True)]


def test_each_recipient_gets_only_its_own_wrap(stage):
    mail = stage.cast.mail("backend", "mobile", "frontend")
    stage.post("backend", mail)
    reply = stage.sync("mobile").encode()
    assert [wrap in reply for wrap in mail[2].values()] == [True, False]


def test_the_envelope_is_deleted_with_the_last_acknowledgement_and_its_id_is_kept_for_30_days(stage):
    mail = stage.cast.mail("backend", "mobile", "frontend")
    stage.post("backend", mail)

    def stored():
        return [row[0] for row in stage.store._db.rows("SELECT envelope FROM messages")]

    stage.sync("mobile", acks=(Ack(mail[0], "delivered"),))
    assert stored() == [mail[1]]
    stage.sync("frontend", acks=(Ack(mail[0], "read"),))
    assert stored() == [None]
    stage.now += limits.RECEIPT_LIFE_MS - 1
    stage.relay.prune(stage.cast.roster.bridge_id)
    assert sorted(receipt.state for receipt in stage.post("backend", mail).receipts) == ["delivered", "read"]
    assert stage.queued("mobile") == []
    stage.now += 2
    stage.relay.prune(stage.cast.roster.bridge_id)
    assert stored() == []


def test_receipts_repeat_until_they_are_acknowledged_and_never_go_back(stage):
    mail = stage.cast.mail("backend", "mobile")
    stage.post("backend", mail)
    stage.sync("mobile", acks=(Ack(mail[0], "read"), Ack(mail[0], "delivered")))
    receipts = stage.sync("backend").receipts
    assert [receipt.state for receipt in receipts] == ["read"] == [r.state for r in stage.sync("backend").receipts]
    assert stage.sync("backend", seen=receipts).receipts == ()


def test_a_peer_cannot_acknowledge_anothers_mail_or_post_anothers_envelope(stage):
    mail = stage.cast.mail("backend", "mobile")
    with pytest.raises(Invalid, match="not the caller's"):
        stage.post("frontend", mail)
    stage.post("backend", mail)
    stage.sync("frontend", acks=(Ack(mail[0], "read"),))
    assert stage.queued("mobile") == [mail[0]]


def test_an_envelope_is_refused_only_if_the_roster_change_concerns_it(stage):
    early = [stage.cast.mail("backend", "mobile", body=str(n)) for n in range(3)]
    stage.cast.join("qa")
    stage.upload()
    assert stage.post("backend", early[0]).seq
    stage.cast.join("auditor", observer=True)
    stage.upload()
    assert stage.post("backend", early[1]).seq is None
    assert stage.post("backend", early[0]).seq, "a repeat is looked for first"


def test_a_departure_fails_the_peers_mail_and_shows_it_nothing_later(stage):
    late = stage.cast.mail("mobile", "frontend")
    stage.send("backend", "mobile")
    stage.cast.add(stage.cast.write("backend", "kicked", peer=stage.cast["mobile"].peer_id))
    stage.cast.invite("afterwards")
    stage.upload()
    assert [(r.state, r.reason) for r in stage.sync("backend").receipts] == [("failed", "gone")]
    update = stage.sync("mobile", roster=0, presence=True)
    assert (update.length, update.mail, update.presence) == (len(stage.cast.roster) - 1, (), ())
    assert stage.post("mobile", late).seq is None


def test_a_full_queue_fails_that_recipient_alone_and_one_sender_gets_a_quarter(store):
    stage = Stage(store, Quota(messages=8), roles="abcdef")

    def states(update):
        return [(receipt.state, receipt.reason) for receipt in update.receipts]

    for n in range(2):
        stage.send("b", "a", body=str(n))
    assert states(stage.send("b", "a", "c")) == [("failed", "queue_full"), ("relayed", None)]
    for sender, n in itertools.product("cde", range(2)):
        assert states(stage.send(sender, "a", body=str(n))) == [("relayed", None)]
    assert states(stage.send("f", "a")) == [("failed", "queue_full")]
    stage.sync("a", acks=(Ack(stage.queued("a")[0], "delivered"),))
    assert states(stage.send("f", "a", body="again")) == [("relayed", None)]


def test_the_size_quota_counts_bytes(store):
    stage = Stage(store, Quota(size=40_000))
    sent = [stage.send("backend", "mobile", body=letter * 6000) for letter in "ab"]
    assert [update.receipts[0].state for update in sent] == ["relayed", "failed"]


def test_an_observers_oldest_copies_are_dropped_and_block_nothing(store):
    stage = Stage(store, Quota(messages=4))
    ids = []
    for n in range(6):
        (receipt,) = stage.send("mobile", "frontend", body=str(n)).receipts
        assert receipt.state == "relayed"
        stage.sync("frontend", acks=(Ack(receipt.id, "read"),))
        ids.append(receipt.id)
    assert (stage.queued("backend"), stage.sync("backend").dropped) == (ids[2:], 2)
    assert stage.send("mobile", "backend").receipts[0].state == "relayed"


def test_a_code_expires_at_the_relay_and_a_repeated_join_does_not(stage):
    cast = stage.cast
    used = cast.invite("used")
    late = cast.invite("late")
    stage.upload()
    join = Call(
        entries=(cast.add(entries.joined(cast.roster, identity("qa"), NOW, used, "qa", "qa")),), locator=used.locator
    )
    length = stage.relay.join(join).length
    stage.now += limits.CODE_LIFE_MS + 1
    assert stage.relay.join(join).length == length
    too_late = entries.joined(cast.roster, identity("x"), NOW, late, "x", "x")
    for operation in (stage.relay.lookup, stage.relay.join):
        with pytest.raises(Invalid, match="expired"):
            operation(Call(entries=(too_late,), locator=late.locator))


def test_only_the_holder_of_the_token_creates_a_bridge(stage):
    stranger = Cast(host="stranger")
    for proof in (None, request.creation_proof("token", stage.cast.roster.bridge_id)):
        with pytest.raises(Invalid, match="only its operator"):
            stage.relay.create(Call(entries=(stranger.raws[0],), proof=proof))


def test_a_new_listener_ends_the_old_poll_whose_end_does_not_unseat_it(stage):
    def is_listening():
        return any(presence.listening for presence in stage.sync("backend", presence=True).presence)

    polls = Polls()
    old, _ = stage.relay.open_poll(stage.who("mobile"), Call(listening=True))
    other, _ = stage.relay.open_poll(stage.who("mobile"), Call(listening=False))
    new, _ = stage.relay.open_poll(stage.who("mobile"), Call(listening=True))
    for poll in (old, other, new):
        polls.add(poll)
    assert (old.over, other.over) == (True, False)
    stage.relay.close_poll(old)
    assert is_listening()
    stage.relay.close_poll(new)
    assert not is_listening()


def test_a_bridges_quotas_hold_and_room_comes_back(store):
    stage = Stage(store, Quota(bridge_size=25_000, records=4, entries=6))
    sent = [stage.send("mobile", "backend", body=letter * 10_000).receipts[0] for letter in "abc"]
    assert [receipt.reason for receipt in sent] == [None, None, "queue_full"]
    stage.sync("backend", acks=(Ack(sent[0].id, "delivered"),))
    assert stage.send("mobile", "backend", body="d" * 10_000).receipts[0].state == "relayed"
    with pytest.raises(Invalid, match="limit"):
        stage.send("mobile", "backend")
    stage.cast.invite("sixth")
    stage.cast.invite("seventh")
    with pytest.raises(Invalid, match="limit"):
        stage.upload()
    assert stage.sync("backend").length == 5, "all of a refused operation is undone"


def test_operations_that_share_a_commit_fail_alone_and_tell_only_after_it(stage):
    told = []
    stage.store.on_news = told.append
    with stage.store.transaction(stage.cast.roster.bridge_id):
        stage.send("mobile", "frontend", body="first")
        with pytest.raises(Invalid):
            stage.post("frontend", stage.cast.mail("mobile", "backend"))
        stage.send("mobile", "frontend", body="second")
        assert told == []
    assert len(told) == 2
    assert len(stage.queued("frontend")) == 2


def test_a_page_keeps_to_its_room(stage):
    for letter in "ab":
        stage.send("mobile", "frontend", body=letter * 10_000)
    page = stage.relay.sync(stage.who("frontend"), Call(len(stage.cast.roster), fetch=True), 15_000)
    assert (len(page.mail), page.more) == (1, True)


def test_a_purge_is_noticed_at_once_and_leaves_no_mail(stage):
    stage.send("mobile", "frontend")
    bridge = stage.cast.roster.bridge_id
    with stage.store.transaction(bridge):
        stage.store.purge(bridge)
    with pytest.raises(Invalid, match="does not hold"):
        stage.sync("frontend")
    assert not any(stage.store._db.rows(f"SELECT 1 FROM {table}") for table in ("messages", "queue", "receipts"))


def test_after_a_restore_only_a_peer_that_was_admitted_gets_in_past_its_codes_expiry(stage):
    locator = stage.cast.invite("late").locator
    stage.upload()
    raw = entries.joined(stage.cast.roster, identity("late"), NOW, code("late"), "late", "late")
    call = Call(entries=(raw,), locator=locator)
    proof = stage.relay.join(call).proof
    with stage.store.transaction(stage.cast.roster.bridge_id):
        stage.store._db.run("DELETE FROM entries WHERE n = ?", len(stage.cast.roster))
    stage.now += 86_400_000
    another = entries.joined(stage.cast.roster, identity("other"), NOW, code("late"), "late", "late")
    for refused in (call, call._replace(proof=bytes(32)), call._replace(entries=(another,), proof=proof)):
        with pytest.raises(Invalid, match="expired"):
            stage.relay.join(refused)
    assert stage.relay.join(call._replace(proof=proof)).length == len(stage.cast.roster) + 1


@pytest.mark.parametrize("fetches", [True, False])
def test_a_closed_bridge_is_needed_until_all_have_fetched_or_for_15_minutes(stage, fetches):
    (receipt,) = stage.send("backend", "mobile").receipts
    stage.cast.add(stage.cast.write("backend", "closed"))
    stage.upload()
    for role in ("backend", "mobile", "frontend"):
        stage.sync(role)
    stage.now += limits.DRAIN_MS - 1
    assert stage.relay.is_needed()
    if fetches:
        stage.sync("mobile", acks=(Ack(receipt.id, "delivered"),))
    else:
        stage.now += 1
    assert not stage.relay.is_needed()
