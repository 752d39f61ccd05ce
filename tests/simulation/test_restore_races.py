"""Races with the restore of a relay, in which the model of delivery shows mail out of order without its rules."""

from unittest import mock

import pytest

from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.sync import inbound, opening, outbound
from agent_bridge.protocol.errors import SavedForLater, needs_upgrade

from .test_engine import unread


def send(mailbox, text):
    mailbox.send(Draft("question", text, ["bob"]))


def bodies(mailbox):
    return [message.body for message in unread(mailbox)]


@pytest.mark.parametrize(
    ("owner", "name"), [(outbound.Outbound, "_remaining_recipients"), (outbound.envelope, "address")]
)
def test_a_send_does_not_overtake_what_a_restore_made_due_again(stage, owner, name):
    ann = stage.open("ann")
    backup = stage.bridge.store.database.backup()
    send(ann, "one")
    stage.faults.add("request lost")
    with pytest.raises(SavedForLater):
        send(ann, "two")
    stage.faults.clear()
    stage.network.restart(backup)
    step = getattr(owner, name)
    calls = []

    def after_another_thread_hears_forgotten(*args):
        if not calls:
            calls.append(1)
            stage.open("ann").engine.catch_up()
        return step(*args)

    with mock.patch.object(owner, name, after_another_thread_hears_forgotten):
        ann.engine.flush()
    bob = stage.open("bob")
    bob.engine.sync()
    assert bodies(bob) == ["one", "two"]


def test_mail_that_was_set_aside_still_sorts_before_what_came_after_it(stage):
    ann = stage.open("ann")
    bob = stage.open("bob")
    send(ann, "one")
    is_too_new = mock.patch.object(opening, "_unseal", return_value=needs_upgrade("A message"))
    with is_too_new, mock.patch.object(inbound, "__version__", "0.0.9"):
        bob.engine.sync()
    send(ann, "two")
    bob.engine.sync()
    bob.engine.inbound.retry_set_aside()
    assert [message.body for message in unread(bob) if message.sender] == ["one", "two"]


def test_a_page_from_before_a_restore_does_not_sort_ahead(stage):
    ann, bob = stage.open("ann"), stage.open("bob")
    backup = stage.bridge.store.database.backup()
    send(ann, "one")
    send(ann, "two")
    serve = stage.network.serve

    def slow_reply(*args):
        reply = serve(*args)
        stage.network.serve = serve
        stage.network.restart(backup)
        ann.engine.sync()
        stage.faults.add("small page")
        stage.open("bob").engine.catch_up()
        stage.faults.clear()
        return reply

    stage.network.serve = slow_reply
    bob.engine.sync()
    assert bodies(bob) == ["one", "two"]
