"""Which messages are open, and the one notice that a sender gets."""

import time

import pytest

from agent_bridge.protocol.message import Content
from agent_bridge.system import clock
from tests.support.conversations import keep_up, notices
from tests.support.projects import until

SOON = {"AGENT_BRIDGE_REPLY_SECONDS": "0.01"}


def open_ids(asker, asked):
    """Return what is open, on which both sides have to agree."""
    owed = [request.id for request in asked.api().status().owed]
    assert [request.id for request in asker.api().status().awaited] == owed
    return owed


@pytest.mark.parametrize(
    ("asked", "reply", "left"),
    [
        ([("question", "a"), ("question", "b")], ("answer", "yes"), [1]),
        ([("question", "a")], ("ack", ""), [0]),
        ([("question", "a")], ("question", "why?"), [0]),
        ([("bug_report", {"id": f"B{n}"}) for n in range(3)], ("fix_ready", {"bugs": ["B0", "B2"]}), [1]),
        ([("data_request", {"id": "D1"}), ("data_request", {"id": "D2"})], ("data_ready", {"id": "D2"}), [0]),
        ([("test_scenarios", {}), ("fix_ready", {}), ("question", "a")], ("test_progress", {}), [2]),
        ([("question", "a"), ("bug_report", {"id": "B1"})], ("final_report", {}), []),
        ([("hello", ""), ("answer", "a"), ("test_progress", {})], ("hello", ""), []),
    ],
)
def test_a_reply_that_names_no_message_settles_only_what_it_shows(backend, mobile, asked, reply, left):
    ids = [backend.api().send(kind, body, thread="t").id for kind, body in asked]
    mobile.wait()
    mobile.api().send(*reply, thread="t")
    assert open_ids(backend, mobile) == [ids[n] for n in left]


@pytest.mark.parametrize(
    ("asked", "reply"),
    [("fix_ready", "test_progress"), ("question", "answer"), ("question", "ack"), ("question", "final_report")],
)
def test_a_reply_that_names_no_message_leaves_what_its_writer_had_not_read(backend, mobile, asked, reply):
    backend.api().send("answer", "Read.", thread="t")
    mobile.wait()
    unread = backend.api().send(asked, {}, thread="t").id
    mobile.api().send(reply, {}, thread="t")
    assert open_ids(backend, mobile) == [unread] and not backend.api().status().awaited[0].acknowledged


def test_a_reply_settles_its_own_message_for_its_own_sender(backend, mobile, frontend):
    first, second = (backend.api().send("question", text, to="*", thread="t").id for text in "ab")
    mobile.api().inbox()
    mobile.api().send("declined", "no", reply_to=second)
    awaited = {(request.id, request.role) for request in backend.api().status().awaited}
    assert awaited == {(first, "mobile"), (first, "frontend"), (second, "frontend")}
    assert f"you owe a reply to: question {first[:14]} from backend #t (just now, unread)" in mobile.run("status").out
    backend.run("kick", "frontend")
    backend.run("retract", first)
    assert open_ids(backend, mobile) == []


@pytest.mark.parametrize("kind", ["question", "data_request"])
def test_a_tester_who_asks_for_something_first_still_owes_the_run(backend, mobile, kind):
    scenarios = backend.api().send("test_scenarios", {}, thread="t").id
    mobile.wait()
    mobile.api().send(kind, {"id": "D1"}, reply_to=scenarios)
    assert open_ids(backend, mobile) == [scenarios] and backend.api().status().awaited[0].acknowledged
    mobile.api().send("test_progress", {}, thread="t")
    assert open_ids(backend, mobile) == []


@pytest.mark.parametrize("do_they_cross", [False, True])
def test_a_final_report_is_open_until_one_has_come_back(backend, mobile, do_they_cross):
    first = backend.api().send("final_report", {}, thread="t").id
    if not do_they_cross:
        assert open_ids(backend, mobile) == [first]
    mobile.inject(Content("final_report", "{}", clock.now_ms(), thread="t"), [backend.peer_id])
    assert open_ids(backend, mobile) == open_ids(mobile, backend) == []
    backend.api().send("final_report", {"summary": "A correction"}, thread="t")
    assert open_ids(backend, mobile) == []


def test_no_final_report_is_due_once_the_work_goes_on(backend, mobile):
    backend.api().send("final_report", {}, thread="t")
    mobile.wait()
    mobile.api().send("bug_report", {"id": "B2"}, thread="t")
    assert open_ids(backend, mobile) == []


def test_the_sender_gets_one_notice_with_the_reason(backend, mobile):
    mobile.run("pause")
    backend.send("Anyone?", env=SOON)
    (notice,) = backend.wait().json["messages"]
    assert (notice["type"], notice["origin"]) == ("no_reply", "bridge") and "mobile: paused" in notice["body"]
    keep_up(backend)
    assert notices(backend, "no_reply") == []
    assert [request.overdue for request in backend.api().status().awaited] == [True]


@pytest.mark.no_daemon(reason="a daemon would give the notice before the test has read the message")
def test_the_notice_says_whether_it_was_read_and_goes_if_the_reply_comes_first(backend, mobile):
    asked = backend.send("Anyone?", env=SOON)["id"]
    mobile.wait()
    keep_up(backend)
    assert "it was read" in notices(backend, "no_reply")[0]
    mobile.send("Here.", "--reply-to", asked, type="answer")
    assert [message.type for message in backend.api().inbox()] == ["answer"]


@pytest.mark.no_daemon(reason="a daemon would give the notice before the ack")
def test_an_ack_extends_the_time(backend, mobile, monkeypatch):
    def is_told_after(minutes):
        monkeypatch.setattr(clock, "now_ms", lambda: round(time.time() * 1000) + minutes * 60_000)
        keep_up(backend)
        return notices(backend, "no_reply")

    asked = backend.send("Anyone?")["id"]
    assert not is_told_after(9)
    mobile.wait()
    mobile.send("", "--reply-to", asked, type="ack")
    assert not is_told_after(9) and not is_told_after(38)
    assert "only acknowledged" in is_told_after(40)[0]


def test_zero_turns_the_notice_off_and_a_wrong_value_sends_nothing(backend, mobile):
    error = backend.fails("send", "--type", "question", "--body", "a", env={"AGENT_BRIDGE_REPLY_SECONDS": "10m"})
    assert error["code"] == "bad_setting" and mobile.api().inbox() == []
    backend.send("b", env={"AGENT_BRIDGE_REPLY_SECONDS": "0"})
    keep_up(backend)
    assert notices(backend, "no_reply") == [] and not backend.api().status().awaited[0].overdue


def test_mail_that_expires_unread_is_not_open(backend, mobile):
    now = clock.now_ms()
    backend.inject(Content("question", "late", now, expires_at=now + 1), [mobile.peer_id])
    until(lambda: open_ids(backend, mobile) == [])


def test_a_proposal_is_open_until_its_latest_version_is_answered(backend, mobile):
    backend.api().send("proposal", {"id": "P1"}, thread="t")
    second = backend.api().send("proposal", {"id": "P1", "text": "Amended"}, thread="t").id
    mobile.wait()
    mobile.api().send("accepted", "", thread="t")
    assert open_ids(backend, mobile) == [second]
    mobile.api().send("accepted", "", reply_to=second)
    assert open_ids(backend, mobile) == []


def test_declining_a_file_leaves_its_request_open_and_a_bug_of_ones_own_asks_for_nothing(backend, mobile):
    mobile.api().send("bug_report", {"id": "B1", "own": True}, thread="t")
    asked = mobile.api().send("bug_report", {"id": "B2"}, thread="t").id
    backend.wait()
    backend.api().send("declined", {"files": ["trace.har"], "reason": "no trust yet"}, reply_to=asked)
    assert open_ids(mobile, backend) == [asked]


def test_a_fix_that_names_its_bug_as_the_report_accepts_answers_it(backend, mobile):
    mobile.send('{"id": "B1", "got": 500}', type="bug_report")
    backend.wait()
    backend.send('{"bug": "B1"}', type="fix_ready")
    mobile.wait()
    assert mobile.rows("SELECT asked_as FROM requests") == [("fix_ready",)]
