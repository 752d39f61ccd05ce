"""A poll can die unnoticed. A send that trusted it then says what it has missed."""

from unittest import mock

import pytest

from agent_bridge import BridgeError
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.client.sync.exchange import Exchange
from agent_bridge.client.sync.transport import NoAnswer

pytestmark = pytest.mark.no_daemon("a daemon's poll would bring the roster")


@pytest.fixture
def sender(backend, mobile, monkeypatch):
    with mobile.api() as bridge:
        bridge.status()
        monkeypatch.setattr(SyncEngine, "is_caught_up", lambda _: True)
        yield bridge


def missed(sent):
    return [warning.split()[0] for warning in sent.warnings if "joined just now" in warning]


@pytest.mark.parametrize(("to", "expected"), [("*", ["frontend"]), (None, ["frontend"]), ("backend", [])])
def test_a_newcomer_that_may_have_been_meant_is_named(world, backend, sender, to, expected):
    world.join(backend, "frontend")
    sent = sender.send("question", "Which build?", to=to)
    assert ([recipient.role for recipient in sent.recipients], missed(sent)) == (["backend"], expected)


def test_a_newcomer_that_is_named_is_reached(world, backend, sender):
    world.join(backend, "frontend")
    sent = sender.send("question", "Which build?", to="frontend")
    assert ([recipient.role for recipient in sent.recipients], missed(sent)) == (["frontend"], [])


def test_mail_that_the_poll_has_not_brought_is_still_warned_of(backend, sender):
    backend.send("Stop, do not deploy")
    assert any("crossed" in warning for warning in sender.send("question", "Deploying now?").warnings)


def test_a_peer_that_has_paired_again_under_its_role_is_named_in_the_failure(world, backend, sender):
    first = world.join(backend, "frontend")
    sender.status()
    first.run("close")
    world.join(backend, "frontend", name="second")
    with pytest.raises(BridgeError, match=r"frontend.* joined just now"):
        sender.send("question", "Which build?", to="frontend")
    assert sender.send("question", "Which build?", to="frontend").state == "relayed"


def test_that_mail_is_asked_for_once_and_a_failure_does_not_spoil_the_send(backend, sender, monkeypatch):
    backend.send("Stop, do not deploy")
    listener = backend.listen()
    monkeypatch.setattr(Exchange, "call", mock.Mock(side_effect=NoAnswer("relay_unreachable", "Silent.")))
    sent = sender.send("question", "Deploying now?")
    assert (Exchange.call.call_count, sent.recipients[0].listening) == (1, True)
    assert listener.finish().bodies == ["Deploying now?"]
