"""Machines that are network namespaces, on switches that lead nowhere else. Only their projects have mDNS on."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support import needs
from tests.support.projects import until

_NUMBERS = itertools.count()


def _ip(*lines, namespace=None):
    where = ["-n", namespace] if namespace else []
    subprocess.run([needs.program("ip"), *where, "-batch", "-"], input="\n".join(lines), text=True, check=True)


def _namespace(world):
    name = f"agent-bridge-{os.getpid()}-lan{next(_NUMBERS)}"
    _ip(f"netns add {name}")
    world.closers.append(lambda: _ip(f"netns delete {name}"))
    return name


class Switch:
    def __init__(self, world):
        self.namespace = _namespace(world)
        _ip("link add switch type bridge mcast_snooping 0", "link set switch up", namespace=self.namespace)


class Machine:
    def __init__(self, world, switch, *addresses):
        self.world = world
        self.namespace = _namespace(world)
        self.prefix = [needs.program("ip"), "netns", "exec", self.namespace]
        self.ip("link set lo up")
        self.plug("eth0", switch, *addresses)

    def ip(self, *lines):
        _ip(*lines, namespace=self.namespace)

    def plug(self, interface, switch, *addresses):
        port = f"port{next(_NUMBERS)}"
        self.ip(f"link add {interface} type veth peer name {port} netns {switch.namespace}", f"link set {interface} up")
        _ip(f"link set {port} master switch up", namespace=switch.namespace)
        self.add(*addresses, interface=interface)

    def add(self, *addresses, interface="eth0"):
        for address in addresses:
            suffix = f"/64 dev {interface} nodad" if ":" in address else f"/24 dev {interface}"
            self.ip(f"address add {address}{suffix}")

    def move_to(self, *addresses, interface="eth0"):
        """Take other addresses. As on a real network, open connections are told nothing."""
        self.ip(f"address flush dev {interface} scope global")
        self.add(*addresses, interface=interface)

    def project(self, name):
        project = self.world.project(name)
        project.prefix = self.prefix
        project.env["AGENT_BRIDGE_MDNS"] = "on"
        return project

    def python(self, *arguments):
        """Start a script that prints a line when it is ready."""
        process = subprocess.Popen([*self.prefix, sys.executable, *map(str, arguments)], stdout=subprocess.PIPE)
        self.world.started.append(process)
        assert process.stdout.readline()
        return process


class Stranger:
    """A machine that runs `stranger.py`."""

    def __init__(self, world, switch, address):
        self.machine = Machine(world, switch, address)
        self._log = world.root / f"{self.machine.namespace}.log"
        self._log.touch()
        self.machine.python(Path(__file__).with_name("stranger.py"), address, self._log)

    def heard(self, kind):
        """Return what has come to it: `query` or `response` by mDNS, or `request` to its relay's port."""
        lines = self._log.read_text().split("\n")[:-1]
        return [bytes.fromhex(data) for was, data in map(json.loads, lines) if was == kind]


def pair(host_machine, peer_machine, host_role="backend", peer_role="mobile", port=7878):
    """Return a host that serves the LAN, and a peer that has joined it."""
    host = host_machine.project(host_role)
    peer = peer_machine.project(peer_role)
    peer.connect(host.json("host", "--role", host_role, "--lan", "--port", port), peer_role)
    return host, peer


def announced(host):
    return json.loads((host.control.path / "announced.json").read_text())["addresses"]


def await_poll(host):
    """Return once a peer is listening at the host's relay."""
    until(lambda: any(peer["listening"] for peer in host.json("status")["peers"]))
