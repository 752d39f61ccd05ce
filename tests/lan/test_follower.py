"""When a peer searches, and what it stores. The search and the clock are stand-ins, so no multicast is sent."""

import errno
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import pytest

from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.client.sync import lan_connection, lan_follower
from agent_bridge.client.sync.http.relay import HttpTransport
from agent_bridge.client.sync.lan_follower import LanFollower
from agent_bridge.client.sync.relay_client import RelayClient
from agent_bridge.client.sync.transport import Hangup, Refused
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.protocol.wire import Call
from agent_bridge.system.context import Context
from agent_bridge.system.scheduling import SYSTEM_CLOCK
from tests.support.cast import NOW, Cast
from tests.support.projects import free_port

OLD = "http://10.0.0.1:7878"
NEW = "http://10.0.0.9:7878"
CAST = Cast("mobile", "helper", "frontend")


class Scene:
    """A folder whose relay has stopped answering at the old address. It is its followers' clock and search too."""

    def __init__(self, root):
        self.env = {"AGENT_BRIDGE_DATA": str(root / "data")}
        self.folder = StateDir(root / "state", Context(root, self.env))
        self.now = NOW
        self.found = []
        self.answering = []
        self.searched_at = []
        self.outage = Unreachable("relay_unreachable", "It is gone.", "Wait.")
        self.mobile = self.peer("mobile")

    def peer(self, role, address=OLD, **options):
        peer_dir = self.folder.add_peer(CAST[role], role, **options)
        with peer_dir.journal.transaction():
            for number, raw in enumerate(CAST.raws):
                peer_dir.journal.entries.add(number, None, raw)
            peer_dir.state.address = address
            peer_dir.state.joined_at = NOW
        return peer_dir

    def now_ms(self):
        return self.now

    def search(self, _):
        self.searched_at.append((self.now - NOW) / 1000)
        return [parse_address(address) for address in self.found]

    def follower(self, peer_dir=None):
        return LanFollower(peer_dir or self.mobile, self, lambda address: str(address) in self.answering, self.search)

    def request(self):
        if self.mobile.state.address != NEW:
            raise self.outage
        return "answered"

    def fails(self, follower=None, poll=None):
        with pytest.raises(Unreachable) as caught:
            (follower or self.follower()).retrying(self.request, poll)
        assert caught.value is self.outage


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


def test_a_request_is_made_again_at_the_new_address_and_the_folders_other_peers_move_too(scene):
    agent = scene.peer("helper", is_service=True)
    tunnelled = scene.peer("frontend", "https://x.ngrok-free.dev")
    scene.found = ["fd77::9", NEW]
    assert scene.follower().retrying(scene.request) == "answered"
    assert (agent.state.address, tunnelled.state.address) == (NEW, "https://x.ngrok-free.dev")
    assert (scene.mobile.journal.inbox.count(), agent.journal.inbox.count()) == (1, 0)
    assert not scene.mobile.journal.inbox.first_waking([], NOW, quiet_mail_wakes=False)


def test_status_tells_of_a_move_for_an_hour_or_until_resume(scene):
    scene.found = [NEW]
    scene.follower().retrying(scene.request)
    assert f"from {OLD} to {NEW}" in lan_follower.recent_move(scene.mobile, NOW + 3_599_000)
    assert lan_follower.recent_move(scene.mobile, NOW + 3_601_000) is None
    scene.mobile.state.address = OLD
    assert lan_follower.recent_move(scene.mobile, NOW) is None


def test_only_the_last_of_several_unread_moves_is_told(scene):
    for address in ("10.0.0.7", "10.0.0.8", NEW):
        scene.found = [address]
        scene.now += 5000
        with suppress(Unreachable):
            scene.follower().retrying(scene.request)
    assert (scene.mobile.state.address, scene.mobile.journal.inbox.count()) == (NEW, 1)


def test_the_address_that_the_user_gave_is_taken_up_again_once_it_answers_and_no_other_does(scene):
    for found in (["10.0.0.7"], ["10.0.0.8"], []):
        scene.found = found
        scene.now += 5000
        with suppress(Unreachable):
            scene.follower().retrying(scene.request)
    assert scene.mobile.state.address == "http://10.0.0.8:7878"
    scene.answering = [OLD]
    scene.now += 5000
    scene.fails()
    assert scene.mobile.state.address == OLD


def test_a_relay_that_is_still_at_its_address_is_not_left(scene):
    scene.found = [NEW, OLD]
    scene.fails()
    assert (scene.mobile.state.address, scene.mobile.journal.inbox.count()) == (OLD, 0)


def test_a_resume_during_the_search_stands(scene):
    def search(_):
        scene.mobile.state.address = NEW
        return [parse_address("10.0.0.7")]

    assert LanFollower(scene.mobile, scene, bool, search).retrying(scene.request) == "answered"


def test_a_poll_that_breaks_after_it_has_opened_leads_to_a_search(scene):
    scene.found = [NEW]
    with pytest.raises(Unreachable), scene.follower().watching(Hangup()):
        scene.request()
    assert scene.mobile.state.address == NEW


@pytest.mark.parametrize("address", ["http://127.0.0.1:7878", "https://x.ngrok-free.dev", "http://203.0.113.1:7878"])
def test_no_search_is_made_for_loopback_a_tunnel_or_a_public_address(scene, address):
    scene.mobile.state.address = address
    scene.fails()
    assert not scene.searched_at


@pytest.mark.parametrize("value", ["off", " OFF ", "0", "of"])
def test_the_variable_turns_the_search_off(scene, value):
    scene.env["AGENT_BRIDGE_MDNS"] = value
    scene.fails()
    assert not scene.searched_at


def test_no_search_follows_a_hangup_or_the_relays_own_refusal_but_one_follows_a_strangers(scene):
    poll = Hangup()
    poll()
    scene.fails(poll=poll)
    scene.outage = Refused("quota", "It is full.", "Wait.")
    scene.fails()
    assert not scene.searched_at
    scene.outage = Refused("unknown_bridge", "It is another.", "Wait.")
    scene.fails()
    assert scene.searched_at


def test_a_folders_searches_back_off_together_and_a_command_does_not_wait_that_out(scene):
    followers = [scene.follower(), scene.follower(scene.peer("helper", is_service=True))]
    for _ in range(150):
        scene.now += 2000
        for follower in followers:
            scene.fails(follower, Hangup())
    pauses = [later - earlier for earlier, later in zip(scene.searched_at, scene.searched_at[1:], strict=False)]
    assert pauses[0] == 2 and all(15 <= pause <= 30 for pause in pauses[-4:])

    scene.now = NOW + int(scene.searched_at[-1] * 1000) + 2000
    scene.found = [NEW]
    assert followers[0].retrying(scene.request) == "answered"


@pytest.mark.parametrize(
    ("platform", "address", "number", "words", "is_named"),
    [
        ("darwin", "192.168.1.20", errno.EHOSTUNREACH, "No route to host", True),
        ("darwin", "laptop.local", errno.EHOSTUNREACH, "No route to host", True),
        ("darwin", "192.168.1.20", errno.ECONNREFUSED, "Connection refused", False),
        ("darwin", "http://relay.example.com", errno.EHOSTUNREACH, "No route to host", False),
        ("linux", "192.168.1.20", errno.EHOSTUNREACH, "No route to host", False),
    ],
)
def test_no_route_on_a_mac_names_local_network_privacy(monkeypatch, platform, address, number, words, is_named):
    def refuse(*_, **__):
        raise OSError(number, words)

    # The stand-in is below the HTTP library, so that no change in how that is called can let a packet out.
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    transport = HttpTransport(parse_address(address), lambda: "Ask the host.")
    with monkeypatch.context() as on_platform, pytest.raises(Unreachable) as caught:
        on_platform.setattr(sys, "platform", platform)
        transport.check_health(1)
    assert words.lower() in caught.value.message and caught.value.fix.endswith("Ask the host.")
    assert ("Privacy & Security > Local Network" in caught.value.fix) == is_named


def test_only_a_lan_connection_is_probed():
    assert lan_connection.socket_options(parse_address(OLD))
    assert not lan_connection.socket_options(parse_address("x.ngrok-free.dev"))


@pytest.mark.parametrize("is_upload", [False, True], ids=["a request", "an upload"])
def test_what_waits_for_an_answer_from_the_old_address_ends_when_the_address_changes(scene, monkeypatch, is_upload):
    monkeypatch.setattr(lan_connection, "is_lan_address", lambda _: True)
    relay = RelayClient(scene.mobile, HttpTransport, SYSTEM_CLOCK)
    with socket.create_server(("127.0.0.1", 0)) as silent, closing(relay), ThreadPoolExecutor() as pool:
        scene.mobile.state.address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        hangup = Hangup()
        send = partial(relay.upload, b"body", 600, hangup) if is_upload else partial(relay.request, "send", Call(), 600)
        sending = pool.submit(send)
        with silent.accept()[0] as connection:
            connection.recv(1)
            scene.mobile.state.address = f"http://127.0.0.1:{free_port()}"
            relay.transport()
            # An upload leaves its next try to the outbox. A request makes it at once, and the new port refuses it.
            assert ("connection broke" if is_upload else "refused") in sending.exception(30).message
