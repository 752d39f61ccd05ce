"""A peer's processes share its polls. None may be left deaf, or misled, by the one that holds them."""

from itertools import groupby

import pytest

from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.protocol.errors import Unreachable

from .network import Transport


def with_a_broken_proxy(_address, _fix):
    raise Unreachable("relay_unreachable", "This machine's proxy settings cannot be used.")


def is_fetched(stage, mailbox, seconds):
    stage.open("ann").send(Draft("question", "hello", ["bob"]))
    stage.run(seconds)
    return len(mailbox.journal.inbox.ids()) == 1


def test_a_holder_that_cannot_reach_the_relay_makes_way_for_one_that_can(stage):
    stage.subscribe(stage.open("bob", connect=with_a_broken_proxy), Demand.FALLBACK, presence=True)
    stage.run(30)
    bob = stage.open("bob")
    subscription = stage.subscribe(bob, Demand.FALLBACK, presence=True)
    assert is_fetched(stage, bob, 2)
    assert subscription.presence.is_live


def test_a_holder_that_was_suspended_long_ago_is_not_waited_for_again(stage):
    suspended = stage.open("bob")
    stage.subscribe(suspended, Demand.FALLBACK)
    stage.run(1)
    stage.suspend(suspended)
    stage.run(10)
    bob = stage.open("bob")
    stage.subscribe(bob, Demand.FALLBACK)
    assert is_fetched(stage, bob, 2)


def test_a_holder_that_works_keeps_its_polls(stage):
    for _ in range(3):
        stage.subscribe(stage.open("bob"), Demand.FALLBACK, presence=True)
    stage.run(1)
    polls = list(stage.network.polls)
    stage.run(30)
    assert len(polls) == 2
    assert stage.network.polls == polls


def test_in_an_outage_processes_do_not_keep_taking_the_poll_from_each_other(stage):
    mailboxes = [stage.open("bob", connect=with_a_broken_proxy) for _ in range(2)]
    subscriptions = [stage.subscribe(mailbox, Demand.FALLBACK) for mailbox in mailboxes]
    stage.run(180)
    turns = list(groupby(subscriptions[0].mail is not None for _ in stage.work(120)))
    assert len(turns) <= 4


@pytest.mark.parametrize("broken_first", [False, True])
def test_after_a_short_outage_the_poll_soon_ends_up_with_a_process_that_works(stage, broken_first):
    mailboxes = [stage.open("bob"), stage.open("bob", connect=with_a_broken_proxy)]
    for mailbox in reversed(mailboxes) if broken_first else mailboxes:
        stage.subscribe(mailbox, Demand.FALLBACK)
    stage.faults.add("request lost")
    stage.run(8)
    stage.faults.clear()
    assert is_fetched(stage, mailboxes[0], 7)


def test_an_outage_that_is_over_does_not_slow_a_later_takeover(stage):
    mailboxes = [stage.open("bob") for _ in range(2)]
    subscriptions = [stage.subscribe(mailbox, Demand.FALLBACK) for mailbox in mailboxes]
    stage.faults.add("request lost")
    stage.run(120)
    stage.faults.clear()
    stage.run(10)
    holder, other = mailboxes if subscriptions[0].mail else reversed(mailboxes)
    stage.suspend(holder)
    assert is_fetched(stage, other, 7)


def test_a_new_subscriber_does_not_wait_out_the_backoff(stage):
    bob = stage.open("bob")
    stage.faults.add("request lost")
    subscription = stage.subscribe(bob, Demand.FALLBACK)
    stage.run(30)
    stage.faults.clear()
    stage.subscribe(bob, Demand.FALLBACK)
    stage.run(0.2)
    assert subscription.mail.is_live


def test_a_suspended_holders_presence_is_not_believed(stage):
    ann = stage.subscribe(stage.open("ann"))
    suspended = stage.open("bob")
    stage.subscribe(suspended, Demand.NONE, presence=True)
    stage.run(1)
    stage.suspend(suspended)
    ann.close()
    stage.run(4)
    bob = stage.open("bob")
    assert not stage.subscribe(bob, Demand.NONE, presence=True).presence.is_live
    assert not bob.presence.is_listening(stage.bridge.peers["ann"].peer_id)


def test_a_process_that_has_stopped_following_presence_forgets_it_in_an_outage(stage):
    stage.subscribe(stage.open("ann"))
    stage.subscribe(stage.open("bob"), Demand.NONE, presence=True)
    stage.run(1)
    bob = stage.open("bob")
    with bob.subscribe(Demand.NONE, presence=True):
        assert any(peer.listening for peer in bob.peers())
    stage.faults.add("request lost")
    assert not any(peer.listening for peer in bob.status().peers)


def test_a_slow_answer_does_not_replace_what_the_poll_has_said_since(stage):
    class Slow(Transport):
        def request(self, *arguments, **options):
            answer = super().request(*arguments, **options)
            ann.close()
            stage.run(1)
            return answer

    ann = stage.subscribe(stage.open("ann"))
    bob = stage.open("bob", connect=lambda address, _fix: Slow(stage.network, address))
    stage.subscribe(bob, Demand.NONE, presence=True)
    stage.run(1)
    assert any(peer.listening for peer in bob.peers())
    bob.engine.catch_up()
    assert not any(peer.listening for peer in bob.peers())
