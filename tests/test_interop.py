"""Peers and relays of each released version share a bridge with this one.

A release's project is driven by commands alone, since opening its folder with this checkout's API would migrate it.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from agent_bridge.protocol import crypto, entries
from agent_bridge.protocol.encoding import pack, unpack
from tests.support import release
from tests.support.projects import until
from tests.support.proxy import Proxy
from tests.support.team import TeamRelay

pytestmark = release.needed


class Mix(NamedTuple):
    """Which parts run the release. With no team relay, the relay is the host's own."""

    old: tuple[str, ...]
    has_team_relay: bool = False


MIXES = {
    "old host": Mix(("host",)),
    "old peer": Mix(("peer",)),
    "old team relay": Mix(("relay",), has_team_relay=True),
    "new team relay": Mix(("host", "peer"), has_team_relay=True),
}


class Pair:
    """A host with the role backend, and a peer with the role mobile that has yet to join."""

    def __init__(self, world, version, mix):
        self.world = world
        self.host = world.project("backend")
        self.peer = world.project("mobile")
        prefixes = {part: release.prefix(version) if part in mix.old else [] for part in ("host", "peer", "relay")}
        self.host.prefix = prefixes["host"]
        self.peer.prefix = prefixes["peer"]
        self.relay = None
        if mix.has_team_relay:
            self.relay = TeamRelay(world, world.root / "relay.db", prefix=prefixes["relay"])
        self.invitation = self.relay.host(self.host) if self.relay else self.host.host()

    def join(self, proxy=None):
        self.peer.connect(self.invitation, "mobile", address=proxy and proxy.address)
        return self

    def proxy(self):
        proxy = Proxy(self.relay.port if self.relay else self.host.port)
        self.world.closers.append(proxy.close)
        return proxy

    @property
    def both_ways(self):
        return [(self.host, self.peer), (self.peer, self.host)]


@pytest.fixture(params=release.RELEASES)
def version(request):
    return request.param


@pytest.fixture(params=MIXES)
def unjoined(request, world, version):
    return Pair(world, version, MIXES[request.param])


@pytest.fixture
def pair(unjoined):
    return unjoined.join()


def role(project):
    return project.path.name


def log(project):
    return project.run("log", "--json").mail


def create_shouting_agent(owner, name, *flags):
    script = owner.path / "shout.py"
    script.write_text("import sys; print(sys.stdin.read().upper())")
    command = f'"{sys.executable}" "{script}"'
    owner.run("agent", "create", name, "--runner", "command", "--command", command, "--plain", *flags)


def test_the_release_runs_the_commands_and_the_processes_that_they_start(world, version):
    project = release.use(world.project("backend"), version)
    project.host()
    assert version in project.run("--version").out
    relay = psutil.Process(project.control.actual().pid)
    # On Windows an environment's python.exe is a launcher, and the relay is its child.
    assert str(release.python(version)) in [process.cmdline()[0] for process in (relay, relay.parent()) if process]


def test_mail_with_an_attachment_goes_both_ways(pair):
    for sender, recipient in pair.both_ways:
        data = f"日本 {role(sender)}\n".encode() * 20_000
        (sender.path / "log.txt").write_bytes(data)
        sender.send('{"got": 500}', "--thread", "login", "--file", "log.txt")
        (message,) = recipient.wait().mail
        assert (message["body"], message["thread"], message["from"]["role"]) == ({"got": 500}, "login", role(sender))
        assert Path(message["attachments"][0]["path"]).read_bytes() == data


@pytest.mark.slow
def test_a_listener_is_woken_both_ways(pair):
    for sender, recipient in pair.both_ways:
        listener = recipient.start("wait", "--json", "--settle", 0, "--timeout", 80)
        until(lambda sender=sender: sender.json("status")["peers"][0]["listening"])
        sender.send("wake up")
        assert listener.finish().bodies == ["wake up"]


@pytest.mark.slow
def test_a_pause_is_shown_to_a_new_peer_and_never_disturbs_an_old_one(pair):
    for pausing, other in pair.both_ways:
        if pausing.prefix:
            continue
        pausing.run("pause", "3h")
        (seen,) = other.json("status")["peers"]
        assert (seen["listening"], seen.get("presence")) == (False, None if other.prefix else "paused")
        assert [message for message in other.json("inbox")["messages"] if message["type"] != "peer_joined"] == []
    if not pair.peer.prefix and pair.host.prefix:
        assert pair.peer.json("status")["peers"][0]["presence"] == "unknown"
    assert pair.host.json("status")["reachable"]


@pytest.mark.slow
def test_receipts_go_both_ways(pair):
    for sender, recipient in pair.both_ways:
        assert sender.send("seen?")["state"] == "relayed"
        recipient.run("inbox")
        sender.run("status")
        assert log(sender)[-1]["state"] == "delivered"
        recipient.wait()
        sender.run("status")
        assert log(sender)[-1]["state"] == "read"


@pytest.mark.slow
def test_a_task_is_done_both_ways(pair):
    for source, assignee in pair.both_ways:
        task = source.json("task", "create", "--title", "Retest login", "--to", role(assignee))["id"]
        assignee.run("task", "ack", task)
        assignee.run("task", "start", task)
        assignee.run("task", "complete", task, "--result", "passes")
        assert source.json("task", "wait", task, "--timeout", 30)["result"] == "passes"
        source.run("task", "close", task)
        assert assignee.json("task", "show", task)["state"] == source.json("task", "show", task)["state"] == "closed"


@pytest.mark.slow
def test_each_side_asks_the_others_persistent_agent(pair):
    create_shouting_agent(pair.host, "hosts-agent", "--allow", "mobile")
    create_shouting_agent(pair.peer, "peers-agent", "--allow", "backend")
    pair.host.run("agent", "start", "hosts-agent")
    pair.peer.run("agent", "start", "peers-agent", "--code", pair.host.json("code")["code"])
    assert pair.peer.json("ask", "hosts-agent", "from the peer", "--timeout", 60)["answer"] == "FROM THE PEER"
    assert pair.host.json("ask", "peers-agent", "from the host", "--timeout", 60)["answer"] == "FROM THE HOST"


@pytest.mark.slow
def test_a_kicked_peer_learns_of_it(pair):
    pair.host.run("kick", "mobile")
    assert pair.peer.fails("send", "--type", "question", "--body", "still here?", expect=5)["code"] == "kicked"


@pytest.mark.slow
def test_the_host_learns_that_a_peer_has_left(pair):
    pair.peer.run("close")
    assert "peer_left" in [message["type"] for message in pair.host.wait().json["messages"]]


@pytest.mark.slow
def test_a_close_hands_over_the_last_mail_and_then_ends(pair):
    pair.host.send("goodbye")
    pair.host.run("close")
    assert pair.peer.wait().bodies == ["goodbye"]
    assert pair.peer.wait(expect=5).error["code"] == "closed"


@pytest.mark.slow
def test_a_lost_reply_to_each_operation_loses_and_doubles_nothing(unjoined):
    proxy = unjoined.proxy()
    lost = set()

    def drops_the_first_of_each(request):
        is_first = request.operation not in lost
        lost.add(request.operation)
        return is_first

    proxy.drops_reply = drops_the_first_of_each
    pair = unjoined.join(proxy)
    lost.discard("sync")
    pair.host.send("to the peer")
    assert pair.peer.run("inbox", "--json").bodies == ["to the peer"]
    assert pair.peer.wait().bodies == ["to the peer"]
    pair.peer.send("to the host")
    assert pair.host.wait().bodies == ["to the host"]
    pair.peer.run("close")
    assert pair.host.json("status")["peers"] == []
    assert [message["body"] for message in log(pair.host)] == ["to the peer", "to the host"]
    assert lost >= {"lookup", "join", "sync", "send", "append"}


@pytest.fixture
def in_use(world, version):
    """A bridge that the release alone has used: it has unread mail each way, and an open task."""
    pair = Pair(world, version, Mix(("host", "peer"))).join()
    pair.task = pair.host.json("task", "create", "--title", "Retest login", "--to", "mobile")["id"]
    pair.peer.wait()
    pair.peer.run("task", "ack", pair.task)
    for sender, _ in pair.both_ways:
        (sender.path / "log.txt").write_text(role(sender))
        sender.send("before", "--file", "log.txt")
    return pair


@pytest.mark.slow
@pytest.mark.parametrize("restarts_relay", [False, True], ids=["old relay still running", "relay restarted"])
@pytest.mark.parametrize("upgraded", ["host", "peer", "host and peer"])
def test_a_project_that_is_upgraded_in_place_goes_on(in_use, upgraded, restarts_relay):
    for part in upgraded.split(" and "):
        release.upgrade(getattr(in_use, part))
    if restarts_relay:
        in_use.host.kill_relay()
        in_use.host.host()
    for sender, recipient in in_use.both_ways:
        sender.send("after")
        before, after = [message for message in recipient.wait().mail if message["type"] == "question"]
        assert (before["body"], after["body"]) == ("before", "after")
        assert Path(before["attachments"][0]["path"]).read_text() == role(sender)
    in_use.peer.run("task", "start", in_use.task)
    in_use.peer.run("task", "complete", in_use.task, "--result", "passes")
    assert in_use.host.json("task", "wait", in_use.task, "--timeout", 30)["result"] == "passes"


@pytest.mark.slow
def test_an_upgraded_host_invites_and_closes_through_the_old_relay_process(world, in_use):
    host = release.upgrade(in_use.host)
    assert world.project("frontend").connect(host.json("code"), "frontend")["role"] == "frontend"
    host.run("close", "--force")
    assert until(lambda: not host.control.is_running())


@pytest.mark.slow
@pytest.mark.parametrize("restarts", [False, True], ids=["old process still running", "restarted"])
def test_a_persistent_agent_serves_its_callers_after_an_upgrade(world, version, restarts):
    pair = Pair(world, version, Mix(("host", "peer"))).join()
    create_shouting_agent(pair.host, "helper", "--allow", "mobile")
    pair.host.run("agent", "start", "helper")
    pair.peer.run("ask", "helper", "before", "--timeout", 60)
    release.upgrade(pair.host)
    if restarts:
        pair.host.run("agent", "start", "helper", "--restart")
    for caller in (pair.host, pair.peer):
        assert caller.json("ask", "helper", "after", "--timeout", 60)["answer"] == "AFTER"
    assert len(pair.host.json("runs", "list", "helper")["runs"]) == 3


@pytest.mark.slow
def test_a_team_relay_that_is_upgraded_in_place_keeps_its_mail(world, version):
    pair = Pair(world, version, Mix(("host", "peer", "relay"), has_team_relay=True)).join()
    pair.host.send("before")
    pair.relay.kill()
    release.upgrade(pair.relay.project)
    pair.relay.start()
    pair.host.send("after")
    assert pair.peer.wait().bodies == ["before", "after"]


@pytest.mark.slow
def test_a_bridge_goes_on_after_the_first_release_let_a_deep_entry_into_its_roster(world):
    # With this limit, a relay on any Python reads as deep as one on 3.13 does.
    python, *flags, launcher = release.prefix()
    deep_reading = [python, *flags, f"import sys; sys.setrecursionlimit(5000); {launcher}"]
    relay = TeamRelay(world, world.root / "relay.db", prefix=deep_reading)
    backend = world.project("backend")
    relay.host(backend)
    mobile = world.join(backend, "mobile")
    author = mobile.mailbox.peer_dir.identity

    def deep_entry(roster):
        payload = unpack(entries.write(roster, author, "note", 0, extra="HERE"))[0]
        payload = payload.replace(b'"HERE"', b"[" * 1200 + b"]" * 1200)
        return pack([payload, crypto.sign(author.signer, "entry", payload)])

    mobile.mailbox.engine.append(deep_entry)
    relay.kill()
    release.upgrade(relay.project)
    relay.start()
    frontend = world.project("frontend")
    frontend.connect(backend.json("code"), "frontend")
    frontend.send("after the deep entry", "--to", "mobile")
    assert mobile.wait().bodies == ["after the deep entry"]
