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


def test_a_closed_listener_takes_no_mail(backend, mobile):
    listener = mobile.api().listen()
    listener.close()
    backend.api().send("question", "once")
    mobile.api().inbox()
    with pytest.raises(BridgeError, match="has been closed"):
        listener.take(30)
    assert [message.text for message in mobile.api().wait(30)] == ["once"]


def test_a_wrong_argument_is_named_and_nothing_is_sent(backend, mobile):
    bridge = backend.api()
    for complaint, call in (
        ("number of seconds", lambda: bridge.wait(float("nan"))),
        ("number of seconds", lambda: bridge.hub.ask("mobile", "Which build?", timeout=float("nan"))),
        ("must be text", lambda: bridge.hub.ask("mobile", {"build": 7})),
        ("must be a timedelta", lambda: bridge.send("question", "Soon?", expires="5m")),
        ("must be a datetime", lambda: bridge.tasks.create("Test it", due="4h")),
    ):
        with pytest.raises(BridgeError, match=complaint):
            call()
    assert [message for message in mobile.api().inbox() if message.origin == "peer"] == []


def test_one_path_is_one_file(backend, mobile):
    (backend.path / "log.txt").write_text("fine")
    backend.api().send("question", "See it", files=str(backend.path / "log.txt"))
    assert [file.name for file in mobile.api().wait(30)[-1].attachments] == ["log.txt"]


def test_only_mail_that_the_log_shows_is_called_unfetched(backend, mobile, frontend):
    mobile.api().tasks.create("Test it", to="frontend")
    mobile.api().send("question", "Are you there?", to="frontend")
    backend.api().end()
    mobile.api().inbox()
    with pytest.raises(Ended, match=" 1 of your messages"):
        mobile.api().send("question", "And now?", to="frontend")
