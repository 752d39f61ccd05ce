"""A host that changes its address, between namespaces. `python -m tests.lan` has more cases, and times them."""

import getpass
import re
import socket

import psutil
import pytest

from tests.support import needs
from tests.support.projects import until

from .network import Machine, Stranger, Switch, announced, await_poll, pair

pytestmark = [needs.root, pytest.mark.faults]


def has_loaded_zeroconf(process):
    return any("zeroconf" in region.path for region in psutil.Process(process.pid).memory_maps())


def names_in(packets):
    return {name for packet in packets for name in re.findall(rb"\x20([0-9a-f]{32})", packet)}


def test_mail_flows_again_with_no_command_typed_after_the_host_changes_its_address(world):
    switch = Switch(world)
    laptop = Machine(world, switch, "10.77.0.1")
    backend, mobile = pair(laptop, Machine(world, switch, "10.77.0.2"))
    stranger = Stranger(world, switch, "10.77.0.66")
    listener = mobile.start("wait", "--json", "--settle", 0, "--timeout", 80)
    await_poll(backend)
    assert not stranger.heard("query")

    # While the host has no address at all, mail is queued on both sides.
    laptop.move_to()
    backend.send("queued at the relay")
    mobile.send("queued in the outbox", expect=3)
    assert until(lambda: stranger.heard("query")) and not has_loaded_zeroconf(listener)
    laptop.move_to("10.77.0.9")

    woken = listener.finish()
    assert woken.bodies == ["queued at the relay"]
    # With no daemon, a listener that has mail may exit before its outbox has gone. An agent then listens again.
    mobile.start("wait", "--json", "--timeout", 80)
    assert backend.wait().bodies == ["queued in the outbox"]
    told = "The relay has moved from http://10.77.0.1:7878 to http://10.77.0.9:7878, and this peer has followed it."
    assert [one["body"] for one in woken.json["messages"] if one["type"] == "relay_moved"] == [told]
    status = mobile.json("status")
    assert (status["address"], status["warnings"]) == ("http://10.77.0.9:7878", [told])

    traffic = b"".join(stranger.heard("query") + stranger.heard("response")).lower()
    roster = backend.mailbox.peer_dir.roster()
    secrets = ["agent", "bridge", "backend", "mobile", "peer_", roster.bridge_id[:8], world.root.name]
    secrets += [name for name in (socket.gethostname(), getpass.getuser()) if len(name) > 3]
    assert b"at=http://10.77.0.9:7878" in traffic
    assert [secret for secret in secrets if secret.lower().encode() in re.sub(rb"sig=.{88}", b"", traffic)] == []


def test_a_command_finds_the_host_past_a_repeated_announcement_and_another_bridge(world):
    switch = Switch(world)
    stranger = Stranger(world, switch, "10.77.0.66")
    laptop = Machine(world, switch, "10.77.0.1")
    backend, mobile = pair(laptop, Machine(world, switch, "10.77.0.2"))
    until(lambda: stranger.heard("response"))

    # The stranger takes the address that it has heard announced, once the host has left it.
    laptop.move_to("10.77.0.5")
    until(lambda: any(b"10.77.0.5:" in packet for packet in stranger.heard("response")))
    laptop.move_to()
    until(lambda: not announced(backend))
    stranger.machine.add("10.77.0.5")
    earlier = len(stranger.heard("response"))
    # Another bridge's relay takes the address that the peer has.
    other = Machine(world, switch, "10.77.0.1").project("other")
    other.run("host", "--role", "other", "--lan", "--port", 7878)

    status = mobile.json("status")
    assert (status["reachable"], status["address"]) == (False, "http://10.77.0.1:7878")
    laptop.move_to("10.77.0.9")
    until(lambda: announced(backend))
    assert until(lambda: (status := mobile.json("status"))["reachable"] and status)["address"].endswith(".9:7878")

    challenge = rb"GET /v1/here/[0-9a-f]{32}/[0-9a-f]{32} HTTP/1.1\r\nhost: 10.77.0.5:7878\r\nconnection: close\r\n\r\n"
    assert stranger.heard("request") and all(re.fullmatch(challenge, one) for one in stranger.heard("request"))
    responses = stranger.heard("response")
    assert len(names_in(responses[:earlier])) == 2 and not names_in(responses[:earlier]) & names_in(responses[earlier:])


def test_a_relay_that_cannot_announce_itself_serves_and_doctor_says_so_and_it_tries_again(world):
    switch = Switch(world)
    stranger = Stranger(world, switch, "10.77.0.66")
    laptop = Machine(world, switch, "10.77.0.1")
    hold = "import socket, time; s = socket.socket(type=2); s.bind(('', 5353)); print(flush=True); time.sleep(170)"
    holder = laptop.python("-c", hold)
    backend = laptop.project("backend")
    backend.run("host", "--role", "backend", "--lan")
    checks = {check["name"]: check for check in backend.json("doctor", expect=None)["checks"]}
    assert checks["relay"]["status"] == "ok"
    assert checks["mDNS"]["status"] == "warn" and "Address already in use" in checks["mDNS"]["detail"]

    holder.kill()
    until(lambda: stranger.heard("response"))
    backend.run("host", "--local")
    assert announced(backend) == []
    # A goodbye is a PTR record that lives for zero seconds.
    until(lambda: b"\x00\x0c\x00\x01\x00\x00\x00\x00" in stranger.heard("response")[-1])


def test_a_peer_goes_back_to_an_address_that_carries_no_multicast_when_the_announced_one_is_gone(world):
    vpn = Switch(world)
    office = Switch(world)
    laptop = Machine(world, vpn, "10.88.0.1")
    desk = Machine(world, vpn, "10.88.0.2")
    backend, mobile = pair(laptop, desk)
    laptop.plug("eth1", office, "10.77.0.1")
    desk.plug("eth1", office, "10.77.0.2")
    desk.ip("link set eth0 down")
    until(lambda: mobile.json("status")["address"] == "http://10.77.0.1:7878")

    # With mDNS off, the relay is announced nowhere, as on a VPN.
    backend.run("down")
    desk.ip("link set eth0 up")
    desk.ip("link delete eth1")
    backend.run("host", env={"AGENT_BRIDGE_MDNS": "off"})
    assert until(lambda: (status := mobile.json("status"))["reachable"] and status)["address"].endswith("88.0.1:7878")
