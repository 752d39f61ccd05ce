"""What becomes of a large file when its message is retracted, its task cancelled, or its bridge left."""

import pytest

from agent_bridge.client.mailbox import large_files
from agent_bridge.protocol import limits
from tests.support.projects import until

from .test_transfers import attachment, work_files

pytestmark = [
    pytest.mark.slow,
    pytest.mark.no_daemon("a daemon would move the chunks before the test has ended their transfer"),
]


@pytest.fixture
def on_request(monkeypatch):
    monkeypatch.setattr(limits, "AUTOMATIC_BLOB_BYTES", 1)


def blob_states(host):
    return [state for (state,) in host.relay_rows("SELECT state FROM blobs")]


def test_retract_frees_the_relay_and_the_sender_and_the_recipient_is_offered_nothing(backend, mobile, video):
    sent = mobile.send("See", "--file", video)["id"]
    mobile.run("retract", sent)
    assert blob_states(backend) == ["withdrawn"] and not work_files(mobile)
    assert backend.json("status")["transfers"] == [] and "To get it" not in backend.run("log").out
    assert backend.fails("fetch", sent)["fix"] == "Go on without it."


def test_cancelling_a_task_frees_its_large_files(backend, mobile, video):
    task = mobile.json("task", "create", "--title", "Look", "--to", "backend", "--file", video)["id"]
    assert blob_states(backend) == ["open"]
    mobile.run("task", "cancel", task)
    assert blob_states(backend) == ["withdrawn"] and not work_files(mobile)


def test_a_guest_that_leaves_keeps_no_encrypted_copy_and_its_file_still_arrives(backend, mobile, video):
    sent = mobile.send("See", "--file", video)["id"]
    assert work_files(mobile)
    mobile.run("close")
    assert not work_files(mobile)
    assert backend.api().fetch(sent)[0].state == "here"


@pytest.mark.parametrize(("flags", "outlook"), [((), "15 min at most"), (("--force",), "go with the relay")])
def test_a_host_that_closes_keeps_no_copy_and_says_how_long_files_last(backend, mobile, video, flags, outlook):
    backend.send("See", "--file", video)
    assert outlook in backend.json("close", *flags)["warnings"][-1]
    assert not work_files(backend)


def test_prune_frees_what_a_kicked_peer_was_sending(backend, mobile, video):
    mobile.send("See", "--file", video)
    backend.run("kick", "mobile")
    until(lambda: mobile.json("status")["ended"])
    assert mobile.json("prune")["disk"]["in_transit"] == 0


def test_a_guest_is_stopped_from_leaving_a_file_unfetched(backend, mobile, video, on_request):
    sent = backend.send("See", "--file", video)["id"]
    mobile.wait()
    assert attachment(mobile, sent).state == "on_request"
    assert f"fetch {sent[:14]}" in mobile.fails("close")["fix"]
    mobile.run("fetch", sent)
    mobile.run("close")


def test_a_guest_that_has_not_heard_of_a_file_yet_is_stopped_too(backend, mobile, video):
    backend.send("See", "--file", video)
    assert mobile.fails("close")["code"] == "files_moving"


def test_status_says_that_nothing_is_moving_a_file(backend, mobile, video):
    mobile.send("See", "--file", video)
    (transfer,) = backend.json("status")["transfers"]
    assert transfer["problem"] == "No daemon or listener runs here to move it. Run: agent-bridge up"


@pytest.fixture
def interrupted(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(large_files, "_move", interrupt)


def test_an_interrupted_task_takes_its_files_back(backend, mobile, video, interrupted):
    mobile.run("task", "create", "--title", "Look", "--to", "backend", "--file", video, expect=130)
    assert [message.retracted for message in backend.api().inbox()] == [True] and not work_files(mobile)


def test_an_interrupted_upload_says_that_its_message_has_gone(backend, mobile, video, interrupted):
    result = mobile.run("send", "--type", "question", "--body", "See", "--file", video, expect=130)
    (message,) = backend.api().inbox()
    assert f"{message.id[:14]} has gone; do not send it again" in result.err
