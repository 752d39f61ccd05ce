"""Restored relays, wrong clocks, backlogs, claims and messages from the future."""

import shutil
import socket
import sqlite3
import subprocess
import sys

import pytest

from agent_bridge import BridgeError, TimedOut
from agent_bridge.client.guards.screening import Outgoing
from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.sync import inbound
from agent_bridge.protocol import entries, message
from agent_bridge.protocol.encoding import dump
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.wire import Call
from agent_bridge.system import clock
from tests.support.projects import until


def texts(messages):
    return [message.text for message in messages if message.origin == "peer"]


@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_a_relay_restored_from_a_backup_gets_its_roster_and_mail_back(world, backend, mobile):
    def restart(change):
        backend.kill_relay()
        change()
        backend.host()

    def restore():
        shutil.rmtree(backend.control.path)
        shutil.copytree(backup, backend.control.path)

    backup = world.root / "backup"
    mobile.api().send("question", "in the backup")
    restart(lambda: shutil.copytree(backend.control.path, backup))
    assert texts(backend.api().wait(30)) == ["in the backup"]
    frontend = world.join(backend, "frontend")
    before = [mobile.api().send("question", text, to="frontend") for text in ("lost 1", "lost 2")]
    last_seq = mobile.api().log()[-1].seq
    backend.api().status()
    restart(restore)
    mobile.api().send("question", "after", to="frontend")
    received = frontend.api().wait(30)
    assert texts(received) == ["lost 1", "lost 2", "after"]
    assert [m.id for m in received[:2]] == [sent.id for sent in before] and received[0].seq > last_seq
    assert texts(backend.api().inbox()) == []


def test_host_puts_its_bridge_back_on_a_relay_that_lost_everything(backend, mobile):
    mobile.api().send("question", "undelivered")
    backend.kill_relay()
    shutil.rmtree(backend.control.path)
    backend.host()
    mobile.api().status()
    assert texts(backend.api().wait(30)) == ["undelivered"]


def test_a_wrong_clock_is_corrected_for_requests_only(backend, mobile, proxy, monkeypatch):
    monkeypatch.setattr(clock, "now_ms", lambda real=clock.now_ms: real() + 3_600_000)
    mobile.api().send("question", "from the future")
    count = len(proxy.requests)
    mobile.api().send("question", "no refusal this time")
    assert len(proxy.requests) - count == 2
    monkeypatch.undo()
    first, _ = backend.api().wait(30)
    assert clock.to_ms(first.sent_at) > clock.now_ms() + 3_000_000


@pytest.mark.no_daemon(reason="counts one process's requests")
def test_a_message_costs_four_requests_in_all(backend, mobile, proxy):
    backend.api().resume(proxy.address)
    proxy.requests.clear()
    backend.api().send("question", "hello")
    mobile.api().wait(30, settle=3)
    assert [request.operation for request in proxy.requests] == ["sync", "send", "poll", "sync"]


def test_a_backlog_of_several_pages_arrives_whole_and_in_order(backend, mobile):
    sender, to = backend.mailbox, [mobile.peer_id]
    with sender.journal.transaction():
        for n in range(520):
            sender.queue(Outgoing(Content("question", str(n), clock.now_ms()), to))
    sender.engine.flush()
    received = []
    with mobile.api().listen() as listener:
        while len(received) < 520:
            received += (batch := listener.take(30))
            listener.confirm(batch)
    assert texts(received) == [str(n) for n in range(520)]
    assert {message.state for message in backend.api().log(520)} == {"read"}


@pytest.mark.no_daemon(reason="needs mail that stays unsent between commands")
def test_queued_mail_is_rewrapped_for_a_new_observer_and_fails_only_for_who_has_gone(world, backend, mobile, frontend):
    sender = mobile.mailbox
    sender.engine.sync()
    message_id = sender.queue(
        Outgoing(Content("question", "queued", clock.now_ms()), [backend.peer_id, frontend.peer_id])
    )
    frontend.api().close()
    auditor = world.join(backend, "auditor", observer=True)
    sender.engine.flush()
    assert [m.id for m in auditor.api().log() if m.origin == "peer"] == [message_id]
    assert texts(backend.api().inbox()) == ["queued"]
    assert [m.text for m in mobile.api().inbox() if m.type == "undelivered"] == [
        f"{message_id[:14]} was not delivered to frontend: it is no longer in the bridge."
    ]


def test_send_exits_1_if_nobody_took_it_and_0_with_a_warning_if_some_did(backend, mobile, frontend):
    with sqlite3.connect(backend.control.database) as db:
        bridge_id = backend.mailbox.peer_dir.roster().bridge_id
        db.execute("INSERT INTO usage VALUES (?, ?, 'x', 50000, 0)", (bridge_id, mobile.peer_id))
    db.close()
    assert "50,000 messages" in backend.fails("send", "--type", "question", "--to", "mobile")["message"]
    sent = backend.send("some", "--to", "*")
    assert [r["state"] for r in sent["recipients"]] == ["failed", "relayed"] and "mobile" in sent["warnings"][0]
    assert "undelivered" not in [message.type for message in backend.api().inbox()], "send has said so already"


def test_a_claimant_gets_the_addressees_replies_and_the_listener_the_rest(backend, mobile, frontend):
    asker = backend.mailbox
    with backend.api().listen() as listener, asker.claim() as claim:
        asked = asker.send(Draft("question", "?", ["mobile"], claim=claim.token)).sent.id
        mobile.api().send("answer", "from the addressee", reply_to=asked)
        frontend.inject(Content("answer", "from another", clock.now_ms(), reply_to=asked), [backend.peer_id])
        assert texts(listener.take(30)) == ["from another"]
        assert texts(claim.replies(30)) == ["from the addressee"]


def test_the_replies_of_a_claimant_that_dies_go_to_the_listener(world, backend, mobile):
    script = (
        "import sys, time; from agent_bridge import Bridge; from agent_bridge.client.mailbox.drafts import Draft;"
        "mailbox = Bridge.open(sys.argv[1])._mailbox; claim = mailbox.claim();"
        "mailbox.send(Draft('question', claim=claim.token)); time.sleep(120)"
    )
    world.started.append(claimant := subprocess.Popen([sys.executable, "-c", script, backend.state]))
    (asked,) = mobile.api().wait(30)
    mobile.api().send("answer", "orphaned", reply_to=asked.id)
    with backend.api().listen() as listener:
        with pytest.raises(TimedOut):
            listener.take(0.3)
        claimant.kill()
        assert texts(listener.take(30)) == ["orphaned"]


def test_a_mailbox_answers_a_ping_without_waking_anyone(backend, mobile):
    listener, asker = mobile.listen(), backend.mailbox
    with asker.claim() as claim:
        asker.send(Draft("ping", hidden=True, claim=claim.token))
        assert [reply.type for reply in claim.replies(30)] == ["pong"]
        assert not backend.is_heard(), "a claimant that polls does not count as listening"
    assert (listener.poll(), texts(mobile.api().log())) == (None, [])


def test_a_message_that_needs_a_newer_version_is_kept_and_opened_after_the_upgrade(backend, mobile, monkeypatch):
    fields = dump({"type": "question", "sent_at": 1, "needs": ["voice"]})
    backend.inject(Content("question", "from the future", 1, received_fields=fields), [mobile.peer_id])
    (notice,) = mobile.api().wait(30)
    assert "Upgrade it" in notice.text
    until(lambda: backend.api().log()[-1].state == "delivered")

    decode = message.decode
    monkeypatch.setattr(message, "decode", lambda plaintext: decode(plaintext.replace(b"needs", b"knows")))
    monkeypatch.setattr(inbound, "__version__", "99.0")
    assert texts(mobile.api().wait(30)) == ["from the future"]


def test_an_entry_that_needs_a_newer_version_is_kept_and_asks_for_an_upgrade(backend, mobile, proxy):
    home = backend.mailbox.peer_dir
    raw = entries.write(home.roster(), home.identity, "rekeyed", 1, needs=["rekey"])
    proxy.rewrite = lambda _, update: update._replace(entries=((9, raw),), length=update.length + 1)
    assert mobile.fails("wait")["code"] == "needs_upgrade"
    assert mobile.rows("SELECT raw FROM set_aside") == [(raw,)]


def test_an_observer_is_told_once_of_dropped_copies(backend, mobile, proxy):
    proxy.rewrite = lambda _, update: update._replace(dropped=7)
    mobile.api().inbox()
    assert [(m.type, "7 oldest" in m.text) for m in mobile.api().inbox()] == [("copies_dropped", True)]


def test_an_update_from_before_the_close_does_not_end_the_fetching(backend, mobile):
    slow = mobile.mailbox
    backend.api().send("fix_ready", "first")
    early = slow.engine.relay.request("sync", Call(len(slow.peer_dir.roster()), fetch=True))
    backend.api().send("final_report", "last")
    backend.api().close()
    slow.engine._exchange.call("sync", Call())
    slow.engine.inbound.absorb(early, fetched=True)
    assert mobile.wait().bodies + mobile.run("inbox", "--json").bodies == ["first", "last"]


@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_wait_does_not_exit_5_while_the_relay_may_still_hold_mail(backend, mobile, proxy):
    backend.api().send("ack", "last words")
    backend.api().close()
    mobile.mailbox.engine._exchange.call("sync", Call())
    proxy.answer = lambda _: (502, {}, b"")
    mobile.wait(timeout=0, expect=3)
    mobile.rows("UPDATE settings SET value = value - 16 * 60000 WHERE key = 'ended_at'")
    assert "may have been missed" in mobile.wait(expect=5).error["message"]
    proxy.answer = lambda _: None
    assert mobile.wait().bodies == ["last words"]
    mobile.wait(expect=5)


def test_mail_that_a_stopped_relay_strands_is_reported_to_its_sender(backend, mobile, frontend):
    mobile.api().send("bug_report", "stranded", to="frontend")
    backend.api().close()
    assert "1 of your messages had not been fetched" in mobile.wait(expect=5).error["message"]
    assert [peer.role for peer in backend.api().close(force=True).waiting] == ["frontend"]
    mobile.rows("UPDATE settings SET value = value - 16 * 60000 WHERE key = 'ended_at'")
    assert [m.state for m in mobile.api().log() if m.text == "stranded"] == ["failed"]


def test_an_upload_that_always_breaks_fails_alone(backend, mobile, proxy):
    proxy.answer = lambda request: len(request.body) > 100_000 and (504, {}, b"")
    with pytest.raises(BridgeError, match="smaller ones get through"):
        mobile.api().send("question", "x" * 200_000)
    mobile.api().send("question", "small")
    assert texts(backend.api().wait(30)) == ["small"]


@pytest.mark.no_daemon(reason="counts one process's requests")
def test_an_idle_listener_keeps_its_one_poll_and_leaves_an_address_that_never_answers(backend, mobile, proxy):
    idle = mobile.listen()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        backend.mailbox.peer_dir.state.address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        stuck = backend.start("wait", "--json", "--settle", 0, "--timeout", 25)
        with silent.accept()[0]:
            backend.api().resume(backend.invitation["address"])
            mobile.api().send("question", "followed")
            assert stuck.finish().bodies == ["followed"]
    assert (len(proxy.seen("poll")), idle.poll()) == (1, None)
