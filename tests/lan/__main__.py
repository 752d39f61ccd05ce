"""Move a host in each way that a network can, and time how long mail takes to flow again. It needs root.

python -m tests.lan [--runs N] [CASE ...]
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from tests.support import release
from tests.support.projects import World, until

from .network import Machine, Stranger, Switch, await_poll, pair


class Office:
    """A host and a peer on one switch."""

    def __init__(self, world, host_address="10.77.0.1", peer_address="10.77.0.2"):
        self.world = world
        self.switch = Switch(world)
        self.laptop = Machine(world, self.switch, host_address)
        self.desk = Machine(world, self.switch, peer_address)
        self.backend, self.mobile = pair(self.laptop, self.desk)

    def listen(self):
        self.listener = self.mobile.start("wait", "--json", "--settle", 0, "--timeout", 80)
        await_poll(self.backend)
        return self

    def seconds_to_wake(self, address):
        """Return the time from now until the peer's `wait` has printed a message that the host sends now."""
        started = time.monotonic()
        self.backend.send("after the move")
        assert self.listener.finish().bodies == ["after the move"]
        seconds = time.monotonic() - started
        assert self.mobile.json("status")["address"] == address
        self.mobile.send("and back")
        assert self.backend.wait().bodies == ["and back"]
        return seconds


def new_address(world):
    office = Office(world).listen()
    office.laptop.move_to("10.77.0.9")
    return office.seconds_to_wake("http://10.77.0.9:7878")


def daemon(world):
    del world.env["AGENT_BRIDGE_NO_DAEMON"]
    world.has_daemons = True
    return new_address(world)


def send_by_daemon(world):
    """The daemon sends on a connection that it has kept, before its poll has noticed anything."""
    del world.env["AGENT_BRIDGE_NO_DAEMON"]
    world.has_daemons = True
    return send(world)


def ipv6(world):
    office = Office(world, "fd77::1", "fd77::2").listen()
    office.laptop.move_to("fd77::9")
    return office.seconds_to_wake("http://[fd77::9]:7878")


def second_interface(world):
    """The host also has a network that the peer cannot reach, and it leaves the cable for the same LAN's Wi-Fi."""
    office = Office(world).listen()
    elsewhere = Switch(world)
    stranger = Stranger(world, elsewhere, "10.66.0.66")
    office.laptop.plug("eth1", elsewhere, "10.66.0.1")
    office.laptop.plug("wlan0", office.switch, "10.77.0.9")
    office.laptop.ip("link delete eth0")
    seconds = office.seconds_to_wake("http://10.77.0.9:7878")
    assert stranger.heard("response") and not any(b"10.77." in packet for packet in stranger.heard("response"))
    return seconds


def new_port(world):
    office = Office(world).listen()
    office.backend.kill_relay()
    office.backend.run("host", "--port", 7979)
    return office.seconds_to_wake("http://10.77.0.1:7979")


def new_subnet(world):
    office = Office(world).listen()
    office.laptop.move_to("192.168.5.1")
    office.desk.move_to("192.168.5.2")
    return office.seconds_to_wake("http://192.168.5.1:7878")


def address_taken(world):
    """Another machine takes the host's address, accepts connections and answers nothing."""
    office = Office(world).listen()
    office.laptop.move_to("10.77.0.9")
    Stranger(world, office.switch, "10.77.0.1")
    return office.seconds_to_wake("http://10.77.0.9:7878")


def long_absence(world):
    """The host is away until the pause between searches is at its longest. The time counts from its return."""
    office = Office(world).listen()
    office.laptop.move_to()
    time.sleep(45)
    office.laptop.move_to("10.77.0.9")
    return office.seconds_to_wake("http://10.77.0.9:7878")


def _command(world, run):
    office = Office(world)
    office.mobile.send("before the move")
    office.laptop.move_to("10.77.0.9")
    started = time.monotonic()
    run(office.mobile)
    seconds = time.monotonic() - started
    assert office.mobile.mailbox.peer_dir.state.address == "http://10.77.0.9:7878"
    return seconds


def send(world):
    return _command(world, lambda mobile: mobile.send("after the move"))


def status(world):
    return _command(world, lambda mobile: mobile.run("status"))


def check_for_mail(world):
    return _command(world, lambda mobile: mobile.wait(timeout=0, expect=2))


def persistent_agent(world):
    """The time runs until the host has the answer of an agent on the peer's machine."""
    office = Office(world)
    script = world.root / "echo.py"
    script.write_text("print('pong')")
    command = f"{sys.executable} {script}"
    office.mobile.run("agent", "create", "echo", "--runner", "command", "--command", command, "--allow", "*")
    code = office.backend.json("code", "--role", "echo")
    pid = office.mobile.json("agent", "start", "echo", "--code", code["code"])["pid"]
    until(lambda: any(peer["listening"] for peer in office.backend.json("status")["peers"]))
    before = psutil.Process(pid).memory_info().rss
    office.laptop.move_to("10.77.0.9")
    started = time.monotonic()
    office.backend.send("ping", "--to", "echo")
    assert "pong" in office.backend.wait(timeout=80).out
    seconds = time.monotonic() - started
    print(f"  the agent's memory: {before / 1e6:.1f} MB, then {psutil.Process(pid).memory_info().rss / 1e6:.1f} MB")
    return seconds


def released_peer(world):
    """A peer of version 0.1.0 searches for nothing, and `resume` still moves it. The time is that command's."""
    switch = Switch(world)
    laptop = Machine(world, switch, "10.77.0.1")
    backend = laptop.project("backend")
    mobile = Machine(world, switch, "10.77.0.2").project("mobile")
    mobile.prefix = [*mobile.prefix, *release.prefix()]
    mobile.connect(backend.json("host", "--role", "backend", "--lan"), "mobile")
    laptop.move_to("10.77.0.9")
    assert not mobile.json("status")["reachable"]
    started = time.monotonic()
    mobile.run("resume", "10.77.0.9")
    return time.monotonic() - started


CASES = {
    case.__name__: case
    for case in (
        *(new_address, daemon, persistent_agent, ipv6, second_interface, new_port, new_subnet, address_taken),
        *(long_absence, send, send_by_daemon, status, check_for_mail, released_peer),
    )
}


def _seconds_of(case):
    with tempfile.TemporaryDirectory() as root, closing(World(Path(root).resolve())) as world:
        return case(world)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    for name in arguments.cases or CASES:
        seconds = [_seconds_of(CASES[name]) for _ in range(arguments.runs)]
        print(f"{name:18} median {statistics.median(seconds):5.1f} s, longest {max(seconds):5.1f} s", flush=True)


if __name__ == "__main__":
    main()
