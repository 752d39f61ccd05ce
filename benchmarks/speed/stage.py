"""What the parts share: a throwaway world, with relays and pairs of peers in it."""

import os
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.projects import World
from tests.support.team import TeamRelay


@contextmanager
def new_world(*, has_daemons=False):
    with tempfile.TemporaryDirectory() as root, closing(World(Path(root), has_daemons=has_daemons)) as world:
        # The rounds are the endless back-and-forth that the loop guard stops. It still does its counting.
        world.env["AGENT_BRIDGE_WAKE_LIMIT"] = "1000000"
        for name in ("AGENT_BRIDGE_WAKE_LIMIT", "AGENT_BRIDGE_DATA"):
            os.environ[name] = world.env[name]
        yield world


def new_relay(world, **options):
    return TeamRelay(world, str(world.root / f"{os.urandom(4).hex()}.db"), **options)


def new_pair(world, relay, *, guest_prefix=()):
    """Return a host and the guest that has used its code."""
    host = world.project(os.urandom(4).hex())
    guest = world.project(os.urandom(4).hex())
    guest.prefix = list(guest_prefix)
    for project in (host, guest):
        # Every command asks git whether it tracks the state folder, so a project without git would flatter them.
        subprocess.run(["git", "init", "--quiet"], cwd=project.path, check=True)
    guest.connect(relay.host(host), "mobile")
    return host, guest
