"""A listener stops collecting a batch once its senders are known to have finished, and only then."""

from unittest import mock

import pytest

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.client.mailbox import bursts
from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.client.sync.subscription import Subscription
from agent_bridge.client.sync.supervisor import Supervisor
from agent_bridge.protocol.errors import TimedOut
from agent_bridge.protocol.message import Content
from agent_bridge.states import Turn
from agent_bridge.system import clock, files
from tests.support.projects import until

# No test waits this out, so a listener that returns has ended it early.
FOR_EVER = 3600


@pytest.fixture
def any_age(monkeypatch):
    """On a busy machine, the next command may come later than the word is worth sending."""
    monkeypatch.setattr(bursts, "_WORTH_TELLING_MS", 1000 * FOR_EVER)


def collecting(project):
    return project.listen("--settle", FOR_EVER)


def has_stored(project, body):
    return project.rows("SELECT 1 FROM messages WHERE body = ?", body)


def words_sent(project):
    return len(project.rows("SELECT 1 FROM messages WHERE type = 'finished' AND direction = 'out'"))


def finish(project):
    peer = LocalPeer(project.mailbox)
    peer.conversation.finish_sending()
    project.run("status")


def test_a_send_that_then_listens_ends_the_batch_with_no_further_message(backend, mobile):
    listener = collecting(mobile)
    backend.send("one")
    until(lambda: has_stored(mobile, "one"))
    backend.run("send", "--type", "question", "--body", "two", "--wait", "--timeout", 0.1, expect=2)
    assert listener.finish().bodies == ["one", "two"]
    assert words_sent(backend) == 0


@pytest.mark.no_daemon("a daemon would not have the longer time in which the word is sent")
def test_a_wait_after_a_send_ends_the_batch(backend, mobile, any_age):
    listener = collecting(mobile)
    backend.send("one")
    peer = LocalPeer(backend.mailbox)
    calls = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bursts, "finish", lambda outbox, real=bursts.finish: calls.append(real(outbox)))
        backend.wait(timeout=0, expect=2)
        assert not calls, "a look at the mail is no sign of having finished"
        backend.wait(timeout=0.1, expect=2)
    assert listener.finish().bodies == ["one"]
    peer.conversation.finish_sending()
    assert words_sent(backend) == 1


@pytest.mark.no_daemon("a daemon would not have the longer time in which the word is sent")
def test_a_wait_that_finds_mail_does_not(backend, mobile, any_age, monkeypatch):
    calls = []
    monkeypatch.setattr(bursts, "finish", calls.append)
    backend.send("one")
    mobile.send("crossing")
    assert (backend.wait().bodies, calls) == (["crossing"], [])


@pytest.mark.no_daemon("the poll has to be in this process")
def test_the_word_goes_without_waiting_for_a_look_at_the_journal(backend, mobile, any_age, monkeypatch):
    monkeypatch.setattr(Supervisor, "_notice_writes", lambda *_: None)
    monkeypatch.setattr(Subscription, "journal_changed", lambda _: None)
    with backend.mailbox.listen(ends_burst=True) as listener:
        until(backend.mailbox.engine.is_caught_up)
        backend.send("one")
        with pytest.raises(TimedOut):
            listener.take(0.1)
        until(lambda: backend.rows("SELECT 1 FROM messages WHERE type = 'finished' AND state = 'relayed'"))


def test_the_end_of_a_turn_ends_the_batch(backend, mobile, any_age):
    listener = collecting(mobile)
    backend.send("one")
    LocalPeer(backend.mailbox).waking.note_turn(Turn.IDLE, clock.now_ms())
    backend.run("status")
    assert listener.finish().bodies == ["one"]


def test_a_batch_waits_for_every_sender(backend, mobile, frontend, any_age):
    listener = collecting(mobile)
    backend.send("one", "--to", "mobile")
    frontend.send("two", "--to", "mobile")
    finish(backend)
    until(lambda: mobile.rows("SELECT 1 FROM messages WHERE type = 'finished'"))
    frontend.send("three", "--to", "mobile")
    finish(frontend)
    assert listener.finish().bodies == ["one", "two", "three"]


def test_a_later_message_takes_the_word_back(backend, mobile, any_age):
    backend.send("one")
    finish(backend)
    mobile.run("status")
    assert bursts.is_over(mobile.mailbox.journal, [])
    backend.send("two")
    mobile.run("status")
    assert not bursts.is_over(mobile.mailbox.journal, [])


def test_no_word_is_sent_for_mail_that_is_read_or_old_or_wakes_nobody(backend, mobile, monkeypatch, any_age):
    backend.send("read")
    mobile.wait()
    until(lambda: backend.json("log")["messages"][-1]["state"] == "read")
    backend.send("quiet", type="ack")
    finish(backend)
    backend.send("old")
    monkeypatch.setattr(bursts, "_WORTH_TELLING_MS", -1)
    finish(backend)
    assert words_sent(backend) == 0


def test_a_report_of_presence_does_not_take_it_back(backend, mobile, any_age):
    backend.send("one")
    finish(backend)
    backend.inject(Content("presence", "{}", clock.now_ms(), hidden=True), [mobile.peer_id])
    mobile.run("status")
    assert bursts.is_over(mobile.mailbox.journal, [])


@pytest.mark.no_daemon("a daemon would start the relay again")
def test_the_word_does_not_count_as_unsent_mail(backend, mobile, any_age):
    backend.kill_relay()
    mobile.run("send", "--type", "question", "--body", "one", expect=3)
    finish(mobile)
    assert (words_sent(mobile), mobile.json("status")["unsent"]) == (1, 1)


@pytest.mark.no_daemon("a daemon would fetch the word")
@pytest.mark.parametrize(("has_mail", "waiting"), [(False, []), (True, ["mobile"])])
def test_the_hosts_word_is_not_mail_to_be_fetched(backend, mobile, frontend, any_age, has_mail, waiting):
    backend.send("one", "--to", "mobile")
    mobile.run("status")
    finish(backend)
    assert words_sent(backend) == 1
    if has_mail:
        frontend.send("two", "--to", "mobile")
    assert [peer["role"] for peer in backend.json("close")["waiting"]] == waiting


@pytest.mark.no_daemon("a daemon would fetch the word")
def test_nor_is_it_once_fetched_while_the_bridge_closes(backend, mobile, any_age, monkeypatch):
    backend.send("one")
    mobile.run("status")
    finish(backend)

    def fetch_and_append(engine, write, append=SyncEngine.append):
        mobile.run("status")
        append(engine, write)

    monkeypatch.setattr(SyncEngine, "append", fetch_and_append)
    assert (words_sent(backend), backend.api().close().waiting) == (1, ())


def test_a_turn_ends_even_if_the_word_cannot_be_saved(backend, mobile, any_age, monkeypatch):
    backend.send("one")
    monkeypatch.setattr(Outbox, "queue", mock.Mock(side_effect=files.disk_full(backend.state)))
    waking = LocalPeer(backend.mailbox).waking
    waking.note_turn(Turn.IDLE, clock.now_ms())
    assert (Outbox.queue.call_count, waking.state.turn) == (1, Turn.IDLE)
