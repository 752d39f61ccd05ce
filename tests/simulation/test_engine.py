"""The engine's states and its crash policy, stepped by hand."""

import pytest

from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.mailbox.mailbox import Mailboxes
from agent_bridge.client.membership import changes
from agent_bridge.client.sync import faults
from agent_bridge.client.sync.handlers import Handler
from agent_bridge.client.sync.states import TRANSITIONS, SyncState
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.protocol.errors import BridgeError

from .clock import ProcessClock, Time
from .network import Network


class Stage:
    """A network on which the test turns faults on and off."""

    def __init__(self, bridge):
        bridge.reset()
        self.bridge = bridge
        self.time = Time()
        self.faults = set()
        self.network = Network(bridge.store, self.time, lambda fault: fault in self.faults)
        self.subscriptions = []

    def open(self, role, *handlers):
        return Mailboxes(handlers, self.network.connect, ProcessClock(self.time, self)).open(self.bridge.peers[role])

    def subscribe(self, mailbox, demand=Demand.LISTENER):
        self.subscriptions.append(mailbox.subscribe(demand))
        return self.subscriptions[-1]

    def work(self, seconds):
        for _ in range(round(seconds * 10)):
            self.time.seconds += 0.1
            for job in self.time.ready_jobs():
                self.time.step(job)
                yield

    def states_in(self, seconds, subscription):
        """Let time pass, and return the states that the poll goes through."""
        states = [subscription.mail.state]
        for _ in self.work(seconds):
            if subscription.mail.state is not states[-1]:
                states.append(subscription.mail.state)
        return [state.value for state in states]

    def run(self, seconds):
        for _ in self.work(seconds):
            pass


@pytest.fixture
def stage(bridge):
    stage = Stage(bridge)
    yield stage
    for subscription in stage.subscriptions:
        subscription.close()
    stage.time.end_jobs_of(stage)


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


def test_a_handler_that_fails_sets_its_message_aside_and_stops_no_mail(stage):
    class Picky(Handler):
        def on_message(self, arrival):
            if arrival.content.body == "bad":
                raise KeyError

    for text in ("before", "bad", "after"):
        stage.open("ann").send(Draft("question", text, ["bob"]))
    bob = stage.open("bob", lambda _outbox: Picky())
    bob.engine.sync()
    assert [message.body for message in unread(bob) if message.sender] == ["before", "after"]
    assert [message.type for message in unread(bob) if not message.sender] == ["set_aside"]
