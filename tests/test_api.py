"""The public API. Programs depend on these names and arguments, so they may only grow."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

import agent_bridge
from agent_bridge import Bridge, BridgeError, Ended, ListenerRunning, SavedForLater, TimedOut
from agent_bridge.client import inputs
from agent_bridge.protocol.body import check

NAMES = """Agent AgentInfo Agents Answer Attachment Author Bridge BridgeError Departure Ended Finding Health Hub
Invitation
Listener ListenerRunning Listing Memory Merged Message Peer PeerHealth Piped Recipient Run SavedForLater Sent Session
Setup Status Task TaskEvent Tasks TimedOut Unreachable __version__"""
METHODS = {
    "open": "folder peer",
    "host": "role folder name lan ngrok local domain port private relay",
    "connect": "address code role folder name",
    "invite": "self role observer",
    "kick": "self peer",
    "resume": "self address",
    "close": "self force",
    "send": "self type body to thread reply_to files expires redact allow_secret default_thread",
    "retract": "self message",
    "resume_thread": "self thread",
    "listen": "self takeover",
    "wait": "self timeout settle",
    "inbox": "self",
    "log": "self n thread search",
    "status": "self",
    "health": "self",
}


def test_the_public_names():
    assert agent_bridge.__all__ == NAMES.split()
    assert all(getattr(agent_bridge, name) for name in agent_bridge.__all__)
    public = {name: method for name, method in inspect.getmembers(Bridge, callable) if not name.startswith("_")}
    assert {name: " ".join(inspect.signature(method).parameters) for name, method in public.items()} == METHODS


def test_a_message_survives_a_relay_crash(backend, mobile):
    sent = backend.api().send("question", {"build": 7}, to="mobile", thread="Login V2")
    backend.kill_relay()
    with pytest.raises(SavedForLater) as saved:
        backend.api().send("question", "and this")
    Bridge.host(folder=backend.state)
    first, second = mobile.api().wait(timeout=30)
    assert (first.id, first.body, first.thread, first.sender.role) == (sent.id, {"build": 7}, "login-v2", "backend")
    assert second.id == saved.value.id


def test_mail_that_is_taken_and_not_confirmed_is_handed_over_again(backend, mobile):
    backend.api().send("question", "twice")
    bridge = mobile.api()
    with bridge.listen() as listener:
        (taken,) = listener.take(30)
        with pytest.raises(ListenerRunning):
            bridge.listen()
    assert [message.id for message in bridge.wait(30)] == [taken.id]
    with pytest.raises(TimedOut):
        bridge.wait(0)
    bridge.close()
    with pytest.raises(Ended):
        bridge.wait(30)


def test_one_handle_serves_several_threads(backend, mobile):
    with backend.api() as bridge, ThreadPoolExecutor(4) as pool:
        sent = {sent.id for sent in pool.map(lambda n: bridge.send("question", str(n)), range(20))}
    assert {message.id for message in mobile.api().inbox()} == sent


@pytest.mark.parametrize("body", [b"bytes", 7, {"a": float("nan")}, {"a": object()}, "\ud800"], ids=range(5))
def test_a_body_that_cannot_be_sent_is_refused(body):
    with pytest.raises(BridgeError, match="body"):
        check(inputs.body_text(body))
