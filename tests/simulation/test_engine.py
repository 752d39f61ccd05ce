"""The engine's states and its crash policy, stepped by hand."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.membership import changes
from agent_bridge.client.sync import faults
from agent_bridge.client.sync.handlers import Handler
from agent_bridge.client.sync.states import TRANSITIONS, SyncState
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.protocol.errors import BridgeError


def unread(mailbox):
    journal = mailbox.journal
    return [journal.messages.get(message_id) for message_id in journal.inbox.ids()]


def test_a_backlog_is_caught_up_with_before_the_engine_is_live(stage):
    for text in ("one", "two", "three"):
        stage.open("ann").send(Draft("question", text, ["bob"]))
    stage.faults.add("small page")
    bob = stage.open("bob")
    subscription = stage.subscribe(bob)
    seen = dict.fromkeys((subscription.mail.state.value, len(unread(bob))) for _ in stage.work(1))
    assert list(seen)[-3:] == [("catching_up", 1), ("catching_up", 2), ("live", 3)]
    assert [message.body for message in unread(bob)] == ["one", "two", "three"]


def test_an_outage_is_offline_until_the_relay_is_back(stage):
    subscription = stage.subscribe(stage.open("bob"))
    stage.run(1)
    stage.network.restart()
    stage.faults.add("request lost")
    assert stage.states_in(60, subscription) == ["live", "offline"]
    assert subscription.mail.outage and not subscription.fault
    stage.faults.clear()
    assert stage.states_in(3, subscription) == ["offline", "live"]
    assert subscription.mail.outage is None


def test_a_peer_that_leaves_is_ended_and_polls_no_more(stage):
    subscription = stage.subscribe(stage.open("bob"))
    stage.run(1)
    changes.leave(stage.open("bob"), force=False)
    assert stage.states_in(10, subscription) == ["live", "ended"]
    assert stage.network.polls == []


def test_every_state_can_be_reached_and_can_end():
    assert {state for row in TRANSITIONS.values() for state in row.values()} == set(SyncState) == set(TRANSITIONS)
    assert [state for state, row in TRANSITIONS.items() if SyncState.ENDED not in row.values()] == [SyncState.ENDED]


def test_many_subscribers_share_one_poll_which_ends_with_the_last(stage):
    bob = stage.open("bob")
    subscriptions = [stage.subscribe(bob, Demand.FALLBACK) for _ in range(50)]
    stage.run(1)
    (poll,) = stage.network.polls
    for subscription in subscriptions[1:]:
        subscription.close()
    stage.run(1)
    assert (stage.network.polls, poll.listening) == ([poll], False)
    subscriptions[0].close()
    stage.run(1)
    assert (stage.network.polls, stage.time.jobs) == ([], [])


def test_a_crash_is_told_to_subscribers_and_tried_again_with_nothing_lost(stage):
    def fill_the_disk():
        raise BridgeError("disk_full", "The disk is full.")

    bob = stage.open("bob")
    subscription = stage.subscribe(bob)
    stage.run(1)
    stage.bridge.databases["bob"].before_commit = fill_the_disk
    stage.open("ann").send(Draft("question", "kept", ["bob"]))
    stage.run(1)
    assert (subscription.fault.code, unread(bob)) == ("disk_full", [])
    stage.bridge.reset_hooks()
    stage.run(faults.RETRY_SECONDS + 1)
    assert (subscription.fault, [message.body for message in unread(bob)]) == (None, ["kept"])


@pytest.mark.parametrize("fault", [KeyError(), BridgeError("secret", "The guards refused a reply.")])
def test_a_handler_that_fails_sets_its_message_aside_and_stops_no_mail(stage, fault):
    class Picky(Handler):
        def on_message(self, arrival):
            if arrival.content.body == "bad":
                raise fault

    for text in ("before", "bad", "after"):
        stage.open("ann").send(Draft("question", text, ["bob"]))
    bob = stage.open("bob", lambda _outbox: Picky())
    bob.engine.sync()
    assert [message.body for message in unread(bob) if message.sender] == ["before", "after"]
    assert [message.type for message in unread(bob) if not message.sender] == ["set_aside"]


def test_a_full_disk_in_a_handler_leaves_the_message_at_the_relay(stage):
    class Unlucky(Handler):
        def on_message(self, arrival):
            raise BridgeError("disk_full", "The disk is full.")

    stage.open("ann").send(Draft("question", "kept", ["bob"]))
    assert not stage.open("bob", lambda _outbox: Unlucky()).engine.try_sync()
    bob = stage.open("bob")
    bob.engine.sync()
    assert [message.body for message in unread(bob)] == ["kept"]


def test_a_thread_is_told_only_of_its_own_failed_sync(stage):
    bob = stage.open("bob")
    stage.faults.add("request lost")
    assert not bob.engine.try_sync()
    with ThreadPoolExecutor() as pool:
        assert pool.submit(lambda: bob.engine.last_failure).result() is None
    assert bob.engine.last_failure
