"""How the public API behaves. `tests/public_api` pins its names and signatures."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_bridge import Bridge, BridgeError, Ended, ListenerRunning, SavedForLater, TimedOut
from agent_bridge.config import input_files
from agent_bridge.protocol.body import check
from agent_bridge.system.context import PROCESS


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
        check(input_files.body_text(PROCESS, body))


def test_disconnect_keeps_the_peer_in_its_bridge(backend, mobile):
    host = backend.api()
    host.disconnect()
    host.send("question", "still here")
    assert [message.text for message in mobile.api().wait(30)] == ["still here"]


def test_a_peer_leaves_and_cannot_end_the_bridge(backend, mobile):
    with pytest.raises(BridgeError, match="Only the host") as refusal:
        mobile.api().end()
    assert (refusal.value.code, mobile.api().status().ended) == ("not_host", None)
    assert mobile.api().leave().ended == "left"
    assert (backend.api().status().ended, backend.api().status().peers) == (None, ())


def test_the_host_ends_the_bridge_and_cannot_leave_it(backend, mobile):
    with pytest.raises(BridgeError, match="cannot leave") as refusal:
        backend.api().leave()
    assert (refusal.value.code, mobile.api().status().ended) == ("is_host", None)
    assert backend.api().end().ended == "closed"
    assert mobile.api().status().ended == "closed"
