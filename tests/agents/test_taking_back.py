"""A request whose caller has given up is open on neither side."""

import pytest

from agent_bridge import BridgeError
from agent_bridge.client.mailbox.mailbox import Mailbox
from tests.support.projects import until


def owed_by(project):
    with project.api() as bridge:
        return bridge.status().owed


def test_an_interrupted_request_is_closed_on_both_sides(backend, mobile):
    asker = backend.api()
    hub = asker.hub

    def interrupt_once_it_is_owed():
        if owed_by(mobile):
            raise KeyboardInterrupt

    hub.check = interrupt_once_it_is_owed
    with pytest.raises(KeyboardInterrupt):
        hub.ask("mobile", "Which build?", timeout=60)
    assert not asker.status().awaited
    until(lambda: not owed_by(mobile))


def test_a_request_that_is_interrupted_while_it_is_sent_is_closed(backend, mobile, monkeypatch):
    send = Mailbox.send

    def send_and_interrupt(mailbox, draft):
        send(mailbox, draft)
        raise KeyboardInterrupt

    monkeypatch.setattr(Mailbox, "send", send_and_interrupt)
    asker = backend.api()
    with pytest.raises(KeyboardInterrupt):
        asker.hub.ask("mobile", "Which build?")
    assert not asker.status().awaited and not owed_by(mobile)


def test_only_a_request_that_is_still_wanted_stays_open_after_its_timeout(backend, mobile):
    asker = backend.api()
    asker.hub.query("Which build?", ["mobile"], timeout=0)
    assert not asker.status().awaited
    with pytest.raises(BridgeError):
        asker.hub.ask("mobile", "Which branch?", timeout=0)
    assert len(asker.status().awaited) == 1
