"""A send asks the relay for the roster first, unless a live poll has kept the journal up to date."""

import pytest

from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.protocol.errors import BridgeError


def requests_for_a_send(stage, mailbox, **options):
    before = stage.network.requests
    mailbox.send(Draft("question", "Which build?", ["bob"], **options))
    return stage.network.requests - before


@pytest.fixture
def polling(stage):
    """The process that holds Ann's poll, which is live."""
    mailbox = stage.open("ann")
    stage.subscribe(mailbox, Demand.DAEMON)
    stage.run(1)
    return mailbox


def test_with_no_poll_a_send_asks_first(stage):
    assert requests_for_a_send(stage, stage.open("ann")) == 2


def test_a_live_poll_spares_the_request_in_any_process(stage, polling):
    assert [requests_for_a_send(stage, mailbox) for mailbox in (polling, stage.open("ann"))] == [1, 1]


def test_a_message_and_its_receipt_take_two_requests(stage, polling):
    bob = stage.open("bob")
    stage.subscribe(bob)
    stage.run(1)
    before = stage.network.requests
    sent = polling.send(Draft("question", "Which build?", ["bob"])).sent
    stage.run(0.2)
    bob.journal.inbox.mark_read([sent.id])
    stage.run(10)
    assert (polling.journal.messages.state_of(sent.id), stage.network.requests - before) == ("read", 2)


def test_a_poll_that_is_still_connecting_does_not(stage):
    ann = stage.open("ann")
    stage.subscribe(ann, Demand.DAEMON)
    assert [requests_for_a_send(stage, mailbox) for mailbox in (ann, stage.open("ann"))] == [2, 2]


def test_nor_does_one_that_has_failed(stage, polling):
    stage.network.restart()
    stage.faults.add("request lost")
    stage.run(1)
    stage.faults.clear()
    assert [requests_for_a_send(stage, mailbox) for mailbox in (polling, stage.open("ann"))] == [2, 2]


def test_nor_one_that_has_been_closed(stage, polling):
    stage.subscriptions[0].close()
    assert requests_for_a_send(stage, stage.open("ann")) == 2


def test_nor_one_whose_process_is_suspended(stage, polling):
    stage.suspend(polling)
    stage.run(4)
    assert requests_for_a_send(stage, stage.open("ann")) == 2


def test_nor_one_that_is_suspended_while_another_process_fails_to_poll(stage, polling):
    stage.suspend(polling)
    stage.faults.add("request lost")
    listener = stage.open("ann")
    stage.subscribe(listener)
    stage.run(20)
    assert [mailbox.engine.is_caught_up() for mailbox in (listener, stage.open("ann"))] == [False, False]


def test_nor_one_behind_a_proxy_that_holds_replies_back(stage):
    stage.network.holds_replies = True
    ann = stage.open("ann")
    subscription = stage.subscribe(ann, Demand.DAEMON)
    stage.run(30)
    assert subscription.mail.is_live
    assert requests_for_a_send(stage, ann) == 2


def test_an_expiry_needs_the_relays_time(stage, polling):
    assert requests_for_a_send(stage, polling, expires_in_ms=60_000) == 2


def test_a_reply_to_mail_that_the_poll_has_yet_to_bring_fetches_it(stage, polling):
    asked = stage.open("bob").send(Draft("question", "Which build?", ["ann"])).sent
    assert polling.send(Draft("answer", "41", reply_to=asked.id)).sent.state == "relayed"


def test_an_unknown_recipient_is_still_refused(stage, polling):
    with pytest.raises(BridgeError, match="No peer has the role"):
        polling.send(Draft("question", "Which build?", ["nobody"]))
