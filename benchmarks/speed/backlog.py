"""Draining a backlog with this version and with the first release, each on a relay of its own version."""

import asyncio
import os
import subprocess
import sys
from contextlib import closing
from statistics import median

from agent_bridge.protocol import envelope
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.wire import Call
from agent_bridge.system import clock
from benchmarks.relay import load
from tests.support import release
from tests.support.team import http_request

from .row import Row
from .stage import new_pair, new_relay, new_world

_MESSAGES = 10_000
# Each side follows the other as often as it follows itself.
_TURNS = ("released", "ours", "ours", "released") * 2
# The time includes closing the listener, which tells the relay of all that was read.
_READER = """
import sys, time
from agent_bridge import Bridge

left = int(sys.argv[1])
reader = Bridge.open()
start = time.perf_counter()
with reader.listen() as listener:
    while left:
        batch = listener.take(timeout=60)
        listener.confirm(batch)
        left -= sum(message.origin == "peer" for message in batch)
print(time.perf_counter() - start)
"""


def drain():
    sides = {"released": (release.python(), release.prefix()), "ours": (sys.executable, ())}
    seconds = {side: [] for side in sides}
    for side in _TURNS:
        seconds[side].append(_drain_seconds(*sides[side]))
    released = median(seconds["released"])
    ours = median(seconds["ours"])
    what = f"Draining a backlog of {_MESSAGES:,}, times as fast as version {release.FIRST}"
    yield Row(what, released / ours, f"{ours:.2f} s and {released:.2f} s", at_least=3)


def _drain_seconds(python, prefix):
    with new_world() as world:
        relay = new_relay(world, prefix=prefix)
        host, guest = new_pair(world, relay, guest_prefix=prefix)
        asyncio.run(load.per_second(relay.port, [_sends(host)]))
        # The filling, and the last turn's files, must not still be going to the disk.
        os.sync()
        line = [python, "-P", "-c", _READER, str(_MESSAGES)]
        return float(subprocess.run(line, cwd=guest.path, env=world.env, check=True, stdout=subprocess.PIPE).stdout)


def _sends(host):
    """Return the requests that queue the backlog. Its messages are questions, each of which awaits a reply."""
    with closing(host.mailbox) as mailbox:
        mailbox.engine.catch_up()
        identity = mailbox.peer_dir.identity
        roster = mailbox.peer_dir.roster()
    to = [member.id for member in roster.present if member.id != identity.peer_id]
    requests = []
    for _ in range(_MESSAGES):
        plaintext = Content("question", load.BODY, clock.now_ms(), seen=()).encode()
        sealed = envelope.seal(roster.bridge_id, identity.peer_id, plaintext, os.urandom(envelope.KEY_BYTES))
        raw, wraps = envelope.address(sealed, identity, roster, to)
        call = Call(len(roster), envelope=raw, wraps=wraps)
        requests.append(http_request(identity, roster.bridge_id, "send", call.encode()))
    return requests
