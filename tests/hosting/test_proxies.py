"""Real commands through proxies that hold replies back, cut long requests, want a password or open TLS."""

import os
import time
from contextlib import closing

import pytest

from agent_bridge import BridgeError
from agent_bridge.client.sync import poller
from agent_bridge.client.sync.http.relay import HttpTransport
from agent_bridge.client.sync.path import Path, PathMemory, PollMode
from agent_bridge.client.sync.poll_timing import FIRST_UPDATE_SECONDS
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.protocol.address import Address
from tests.support import company_network, needs, release
from tests.support.middlebox import Cuts, Holds, Middlebox
from tests.support.projects import free_port, until
from tests.support.proxy import Proxy


def learnt(project):
    with closing(project.mailbox) as mailbox:
        return PathMemory(mailbox.peer_dir).recall(mailbox.peer_dir.address)


def teach(project, path):
    with closing(project.mailbox) as mailbox:
        memory = PathMemory(mailbox.peer_dir)
        memory.recall(mailbox.peer_dir.address)
        memory.learn(path)


def path_check(project):
    return next(check for check in project.json("doctor", expect=None)["checks"] if check["name"] == "path")


def behind(world, host, *arguments, **options):
    box = Middlebox(world, host.port, *arguments, **options)
    return box, world.join(host, "mobile", address=box.address)


def test_a_proxy_that_streams_only_events_carries_one_long_poll(world, host):
    _, mobile = behind(world, host, Holds.ALL_BUT_EVENTS)
    listener = mobile.listen()
    host.send("streamed")
    assert listener.finish().bodies == ["streamed"]
    assert (learnt(mobile), path_check(mobile)["detail"]) == (Path(), "streams")


def test_a_proxy_that_forbids_events_gets_the_bare_frames(backend, mobile, proxy):
    proxy.answer = lambda request: (403, {}, b"") if "event-stream" in request.headers.get("accept", "") else None
    listener = mobile.listen()
    backend.send("as before")
    assert listener.finish().bodies == ["as before"]


@pytest.mark.parametrize(
    "holds", [Holds.EVERYTHING, *(pytest.param(holds, marks=pytest.mark.slow) for holds in (Holds.BODY, Holds.BUFFER))]
)
def test_mail_and_receipts_cross_a_proxy_that_holds_replies_back(world, host, holds):
    _, mobile = behind(world, host, holds)
    host.send("queued")
    assert mobile.wait(timeout=0).bodies == ["queued"]
    assert learnt(mobile).mode is PollMode.BATCHES
    listener = mobile.listen()
    sent = host.send("while it waits")
    assert listener.finish().bodies == ["while it waits"]
    until(lambda: host.relay_rows("SELECT 1 FROM receipts WHERE id = ? AND state = 'read'", sent["id"]))
    assert "holds replies back" in path_check(mobile)["detail"]


@pytest.mark.slow
def test_mail_crosses_a_path_that_is_slower_than_a_stream_is_waited_for(world, host):
    box, mobile = behind(world, host)
    box.delay = FIRST_UPDATE_SECONDS + 0.5
    host.send("slowly")
    assert mobile.wait(timeout=60).bodies == ["slowly"]
    assert mobile.json("status")["reachable"]
    mobile.run("wait", "--timeout", "0", expect=2)


@pytest.mark.slow
def test_a_batch_that_is_late_by_the_paths_own_delay_is_not_taken_for_a_cut(world, host, monkeypatch):
    box, mobile = behind(world, host, Holds.EVERYTHING)
    box.delay = 2
    monkeypatch.setattr(poller, "_BATCH_DELAY_SECONDS", 1.5)
    taught = Path(PollMode.BATCHES, 4)
    teach(mobile, taught)
    with closing(mobile.mailbox) as mailbox, closing(mailbox.engine.subscribe(Demand.FALLBACK)):
        until(lambda: learnt(mobile) != taught)
    assert learnt(mobile) == Path(PollMode.BATCHES, 8)


@pytest.fixture
def on_the_internet(monkeypatch):
    """Have loopback taken for a public address, which a proxy may be used for."""
    monkeypatch.setattr(Address, "is_nearby", False)
    for name in ("no_proxy", "http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def check_health(port):
    with closing(HttpTransport(Address("http", "127.0.0.1", port), str)) as transport:
        return transport.check_health(10)


def test_a_proxy_that_cannot_be_used_matters_only_if_the_relay_does_not_answer(host, on_the_internet, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:1")
    assert check_health(host.port)
    with pytest.raises(BridgeError, match=r"No relay answers directly .* settings cannot be used"):
        check_health(free_port())


def test_the_proxy_is_used_when_a_firewall_answers_in_the_relays_place(world, host, on_the_internet, monkeypatch):
    with closing(Proxy(None)) as firewall:
        firewall.answer = lambda request: (403, {}, b"Blocked")
        monkeypatch.setenv("HTTP_PROXY", Middlebox(world, host.port).address)
        assert check_health(firewall.server_port)


@pytest.mark.slow
@pytest.mark.parametrize("path", [Path(PollMode.BATCHES, 1), Path(PollMode.STREAM, 1)], ids=["batches", "stream"])
def test_a_peer_is_listening_between_its_short_polls_and_not_once_it_is_killed(world, host, path):
    box, mobile = behind(world, host, Holds.EVERYTHING if path.mode is PollMode.BATCHES else Holds.NOTHING)
    teach(mobile, path._replace(limited_until=round(time.time() + 3600) * 1000))
    listener = mobile.listen()
    with host.api() as bridge:
        while box.requests["poll"] < 4:
            assert bridge.status().peers[0].listening
            time.sleep(0.01)
        listener.kill()
        until(lambda: not bridge.status().peers[0].listening)


@pytest.mark.slow
@pytest.mark.parametrize(("holds", "cuts"), [(Holds.NOTHING, Cuts.WITH_RESET), (Holds.EVERYTHING, Cuts.WITH_504)])
def test_a_cut_is_no_outage_and_loses_no_mail(world, host, holds, cuts):
    box, mobile = behind(world, host, holds, cuts, after=5.5)
    listener = mobile.listen(env={"AGENT_BRIDGE_OUTAGE_SECONDS": "0.1"})
    until(lambda: box.cut_count)
    host.send("after the cut")
    assert listener.finish().bodies == ["after the cut"]
    assert learnt(mobile).suspected_hold


@pytest.mark.slow
@pytest.mark.no_daemon("it is the poll of `wait` itself that is cut")
def test_wait_asks_the_relay_before_it_says_no_mail_on_a_poll_that_went_silent(world, host):
    box, mobile = behind(world, host, cuts=Cuts.SILENTLY, after=1)
    listener = mobile.start("wait", "--json", "--settle", 0, "--timeout", 8)
    until(lambda: box.cut_count)
    host.send("unheard")
    assert listener.finish().bodies == ["unheard"]


@pytest.mark.slow
@pytest.mark.daemon
def test_the_daemon_moves_a_large_file_and_watches_presence_in_batches(world, host):
    _, mobile = behind(world, host, Holds.EVERYTHING)
    content = os.urandom(6 * 2**20)
    (host.path / "build.bin").write_bytes(content)
    listener = mobile.listen()
    host.send("the build", "--file", "build.bin")
    assert listener.finish().bodies == ["the build"]
    until(lambda: [file for file in mobile.state.glob("attachments/*/1-*") if file.read_bytes() == content])
    with closing(mobile.mailbox) as mailbox, mailbox.subscribe(Demand.NONE, presence=True) as subscription:
        until(lambda: subscription.presence.is_live)
        backend = host.peer_id
        listener = host.listen()
        until(lambda: mailbox.presence.is_listening(backend))
        listener.kill()
        until(lambda: not mailbox.presence.is_listening(backend))


@pytest.mark.slow
@release.needed
def test_a_released_relay_behind_such_a_proxy_is_asked_at_intervals(world):
    backend = release.use(world.project("backend"))
    invitation = backend.host()
    mobile = world.project("mobile")
    mobile.connect(invitation, "mobile", address=Middlebox(world, backend.port, Holds.EVERYTHING).address)
    listener = mobile.listen()
    until(lambda: learnt(mobile).mode is PollMode.SYNCS and mobile.is_heard())
    backend.send("from an old relay")
    assert listener.finish().bodies == ["from an old relay"]
    assert "too old" in path_check(mobile)["detail"]


@pytest.mark.slow
@release.needed
def test_a_released_client_gets_its_mail_through_such_a_proxy(world, host):
    box = Middlebox(world, host.port, Holds.BODY)
    mobile = release.use(world.project("mobile"))
    mobile.connect(host.invitation, "mobile", address=box.address)
    listener = mobile.start("wait", "--json", "--settle", 0, "--timeout", 30)
    until(lambda: box.requests["poll"])
    host.send("to an old client")
    assert listener.finish().bodies == ["to an old client"]


@pytest.mark.slow
@needs.root
@company_network.needed
def test_squid_with_a_password_and_a_company_ca_in_the_systems_store(world):
    network = company_network.CompanyNetwork(world)
    backend = network.backend
    mobile = network.mobile
    code = backend.host()["code"]

    def connect(name=company_network.NAME, expect=3, **env):
        result = mobile.run("connect", f"https://{name}", "--code", code, "--role", "mobile", env=env, expect=expect)
        assert "s3cret" not in result.out + result.err
        return result.out + result.err

    assert "HTTP 407" in connect(HTTPS_PROXY=company_network.PROXY.replace("s3cret", "s3cret-not"))
    assert "add that authority to this system's certificate store" in connect()
    network.install_company_ca()
    assert "forbids this address: HTTP 403" in connect("other.example.com")
    connect(expect=0)
    for address in ("https", "http"):
        mobile.run("resume", f"{address}://{company_network.NAME}")
        listener = mobile.start("wait", "--json", "--settle", 0)
        until(lambda: backend.json("status")["peers"][0]["listening"])
        backend.send(f"over {address}")
        assert listener.finish().bodies == [f"over {address}"]
        until(lambda address=address: f"POST {address}://{company_network.NAME}/v1/poll" in network.access_log)
