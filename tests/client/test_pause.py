"""`pause`, and notes from the user."""

from agent_bridge.client.mailbox import notes
from tests.support.conversations import presence
from tests.support.projects import until


def test_a_pause_holds_mail_back_from_a_running_listener_and_peers_see_it(backend, mobile):
    listener = mobile.listen()
    assert mobile.run("pause", "3h").out.startswith("Paused for 3 h.")
    until(lambda: not mobile.is_heard())
    assert "to mobile (paused for 3 h)" in backend.run("send", "--type", "question", "--body", "held").out
    assert "mobile paused for 3 h" in backend.run("discover").out
    assert "(paused for 3 h)" in backend.run("health").out
    until(lambda: mobile.json("status")["unread"] == 1)
    assert (listener.poll(), mobile.json("status")["listening"]) == (None, False)
    assert mobile.run("unpause").out == "Unpaused. 1 unread.\n"
    assert listener.finish().bodies == ["held"]
    assert presence(backend) != "paused"


def test_a_pause_ends_by_itself(backend, mobile):
    backend.send("held")
    mobile.run("pause", "1s")
    assert mobile.wait().bodies == ["held"]
    assert presence(backend) != "paused"


def test_only_the_users_own_note_gets_through_a_pause(backend, mobile):
    mobile.run("pause")
    backend.send("held")
    assert "paused" in mobile.wait(timeout=0, expect=2).error["message"]
    notes.write(mobile.mailbox.peer_dir, "mine", None, "key")
    assert [message["body"] for message in mobile.wait().json["messages"]] == ["mine"]


def test_a_wrong_duration_pauses_nothing(mobile):
    for typed in ("soon", "0s", "5"):
        mobile.fails("pause", typed, expect=64)
    assert mobile.json("status")["presence"] != "paused"


def test_a_note_does_not_wait_for_the_settle_delay(backend, mobile):
    listener = mobile.listen("--settle", 3000)
    notes.write(mobile.mailbox.peer_dir, "now", None, "key")
    assert [message["body"] for message in listener.finish().json["messages"]] == ["now"]
