"""One peer's sender: `python -m tests.million.sender PROJECT PEER PEERS`. After a kill, it takes the next number."""

import json
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

from agent_bridge import Bridge, BridgeError, SavedForLater

from . import logs, plan
from .logs import Result, Send
from .tally import Tally

# An answer asks for no reply, so the journals are not left with a million open requests.
_TYPE = "answer"
_IDLE_SECONDS = 0.1
_OUTAGE_SECONDS = 0.5


def send_by_api(bridge, body, role):
    try:
        bridge.send(_TYPE, body, to=role)
    except SavedForLater:
        return Result.SAVED
    except BridgeError as error:
        print(f"{body}: {error.code}: {error.message}", file=sys.stderr)
        return Result.REFUSED
    return Result.RELAYED


def send_by_command(folder, body, role):
    line = ["agent-bridge", "send", "--json", "--type", _TYPE, "--to", role, "--body", body]
    command = subprocess.run(line, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if command.returncode == 0:
        return Result.RELAYED
    if command.returncode == 3 and "id" in json.loads(command.stdout)["error"]:
        return Result.SAVED
    print(f"{body}: exit {command.returncode}: {command.stdout}", file=sys.stderr)
    return Result.REFUSED


def main(folder, peer, peers):
    harness = os.getppid()
    tally = Tally(folder.parent, peers)
    log = logs.Appender(folder / logs.SENT)
    bridge = Bridge.open(folder / ".agent-bridge")
    tally.is_sending[peer] = 0
    tally.sender_pids[peer] = os.getpid()
    while os.getppid() == harness:
        number = tally.begun[peer] + 1
        recipient = plan.recipient_of(peer, number, peers)
        # This bounds every backlog: a reader may be one round of bursts behind, and no more.
        is_reader_behind = number - tally.handed[recipient][peer] > plan.BURST * peers
        if not tally.has_turn[peer] or is_reader_behind or tally.total >= tally.limit:
            time.sleep(_IDLE_SECONDS)
            continue
        body = plan.body_of(peer, number)
        tally.is_sending[peer] = 1
        tally.begun[peer] = number
        started = time.perf_counter()
        cpu_before = time.process_time()
        if plan.is_command(number):
            result = send_by_command(folder, body, plan.role_of(recipient))
        else:
            result = send_by_api(bridge, body, plan.role_of(recipient))
        cpu_seconds = time.process_time() - cpu_before
        log.add_send(Send(number, result, 1000 * (time.perf_counter() - started), 1000 * cpu_seconds))
        if result is not Result.REFUSED:
            tally.reported[peer] += 1
        tally.is_sending[peer] = 0
        if result is not Result.RELAYED:
            time.sleep(_OUTAGE_SECONDS)


if __name__ == "__main__":
    # The engine's background jobs log their crashes, and carry on.
    logging.basicConfig()
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
