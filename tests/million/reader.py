"""One peer's reader: `python -m tests.million.reader PROJECT PEER PEERS`.

A listener of the Python API takes the mail poll from the daemon for as long as it is open. So this one listens as an
agent does, for one batch at a time, and in between the daemon fetches the mail. The exceptions are the plan's
`BLOCKING_READERS`.
"""

import logging
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from agent_bridge import Bridge, TimedOut, Unreachable

from . import logs, plan
from .tally import Tally

# All the readers together open this many listeners a second at most.
_LISTENERS_A_SECOND = 1
# This is longer than the harness waits before it reports a stall.
_BLOCKING_SECONDS = 600


def main(folder, peer, peers):
    harness = os.getppid()
    tally = Tally(folder.parent, peers)
    log = logs.Appender(folder / logs.HANDED)
    bridge = Bridge.open(folder / ".agent-bridge")

    def read_batch(listener, timeout):
        with suppress(TimedOut, Unreachable):
            batch = listener.take(timeout)
            for message in batch:
                if message.origin == "peer":
                    log.add_body(message.text)
                    sender, number = plan.parse_body(message.text)
                    tally.handed[peer][sender] = number
                elif message.type != "peer_joined":
                    print(f"notice: {message.text}", file=sys.stderr)
            listener.confirm(batch)

    if peer in plan.BLOCKING_READERS:
        with bridge.listen() as listener:
            while os.getppid() == harness:
                read_batch(listener, _BLOCKING_SECONDS)
    while os.getppid() == harness:
        with bridge.listen() as listener:
            read_batch(listener, timeout=0)
        time.sleep(peers / _LISTENERS_A_SECOND)


if __name__ == "__main__":
    # The engine's background jobs log their crashes, and carry on.
    logging.basicConfig()
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
