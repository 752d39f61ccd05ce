"""What moves while no command runs."""

import psutil
import pytest

from agent_bridge.client.mailbox import probe
from tests.support import needs
from tests.support.projects import until
from tests.support.web import Recorder

from .helpers import SANDBOX, daemon_pid, our_processes, unread

pytestmark = pytest.mark.daemon


def test_mail_and_its_receipt_arrive_and_nobody_is_said_to_listen(backend, mobile):
    sent = backend.send("hello")
    until(lambda: unread(mobile) == ["hello"])
    until(lambda: backend.rows("SELECT state FROM messages WHERE id = ?", sent["id"]) == [("delivered",)])
    assert not backend.json("status")["peers"][0]["listening"]
    assert not mobile.json("status")["listening"]


def test_a_message_saved_in_an_outage_goes_by_itself(backend, mobile):
    backend.kill_relay()
    error = mobile.fails("send", "--type", "question", "--body", "later", expect=3)
    assert "will go by itself;" in error["message"]
    backend.run("up")
    until(lambda: unread(backend) == ["later"])


def test_it_answers_a_probe_and_that_is_no_sign_of_its_agent(backend, mobile):
    def last_seen():
        return backend.relay_rows("SELECT seen_at FROM activity WHERE peer = ?", peer)

    peer = mobile.peer_id
    backend.kill_relay()
    backend.relay_rows("UPDATE activity SET seen_at = 1000 WHERE peer = ?", peer)
    backend.run("up")
    assert list(probe.ping(backend.mailbox, [peer], 30)) == [peer]
    assert last_seen() == [(1000,)]
    mobile.run("status")
    assert last_seen() > [(1000,)]


@needs.posix
def test_a_ring_wakes_a_sandboxed_agent_whose_mail_it_moves(world, backend, mobile):
    rung = world.root / "rung"
    mobile.stop_daemon()
    mobile.start("ring", "--exec", f"/bin/cat > {rung}")
    until(mobile.is_heard)
    assert daemon_pid(mobile)
    backend.send("wake up")
    until(lambda: rung.exists() and "there is mail" in rung.read_text())
    assert mobile.wait(timeout=0, env=SANDBOX).bodies == ["wake up"]
    mobile.send("awake", env=SANDBOX)
    assert backend.wait().bodies == ["awake"]


def test_it_is_the_courier_for_sandboxed_commands(backend, mobile):
    assert mobile.send("from inside", env=SANDBOX)["state"] in ("relayed", "delivered")
    assert backend.wait().bodies == ["from inside"]
    listener = mobile.listen(env={"SANDBOX_RUNTIME": "1"})
    assert backend.send("to inside")["recipients"][0]["listening"]
    assert listener.finish().bodies == ["to inside"]
    until(lambda: not mobile.is_heard())
    mobile.stop_daemon()
    assert "agent-bridge up" in mobile.fails("wait", env={"SANDBOX_RUNTIME": "1"}, expect=3)["fix"]


def test_a_listener_in_a_program_takes_the_poll_and_gives_it_back(backend, mobile):
    with mobile.api() as bridge, bridge.listen() as listener:
        until(mobile.is_heard)
        backend.send("first")
        listener.confirm(listener.take(30))
    backend.send("second")
    until(lambda: unread(mobile) == ["second"])


@pytest.mark.slow
@pytest.mark.cold
def test_it_posts_callbacks_with_no_other_process(world, fleet):
    fleet.add("worker", "print(last.upper())")
    server = Recorder(world, (500, ""), (204, ""))
    fleet.project.run("delegate", "worker", "do it", "--callback", server.url)
    assert not any("callback_poster" in " ".join(process.info["cmdline"]) for process in our_processes(fleet.project))
    until(lambda: len(server.requests) == 2)
    assert server.bodies[1]["content"][0]["text"] == "DO IT"


@needs.posix
@pytest.mark.slow
def test_a_ring_is_the_courier_while_the_daemon_is_suspended(backend, mobile):
    mobile.start("ring", "--exec", "/bin/true")
    until(mobile.is_heard)
    daemon = psutil.Process(daemon_pid(mobile))
    with mobile.mailbox.journal.transaction():
        daemon.suspend()
    mobile.send("from inside", env=SANDBOX)
    daemon.resume()
    assert backend.wait().bodies == ["from inside"]
