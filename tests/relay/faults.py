"""Two relays behind nginx on one PostgreSQL, through kills, a database crash and a partition.

Run as root: uv run python -m tests.relay.faults [MESSAGES]

It all happens in a network and a process tree of its own. The database and the first relay share that network with
nginx and the peers. The second relay is in another, at the end of a cable that can be cut.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from agent_bridge import SavedForLater, TimedOut, Unreachable
from tests.support import needs
from tests.support.postgres import Postgres
from tests.support.projects import World, free_port, until
from tests.support.team import TeamRelay, nginx

SENDERS = 4
NEAR = "10.78.0.1"
FAR = "10.78.0.2"


def run(count):
    isolated = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    env = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    line = [*isolated, sys.executable, "-m", "tests.relay.faults", str(count), "inside"]
    return json.loads(subprocess.check_output(line, cwd=Path(__file__).parents[2], env=env))


def ip(line, *prefix):
    subprocess.run([*prefix, "ip", *line.split()], check=True)


def far_machine(world):
    keeper = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
    world.started.append(keeper)
    until(lambda: Path(f"/proc/{keeper.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink())
    there = [needs.program("nsenter"), f"--net=/proc/{keeper.pid}/ns/net"]
    ip(f"link add near type veth peer name far netns {keeper.pid}")
    for name, address, prefix in (("near", NEAR, ()), ("far", FAR, there)):
        for line in (f"address add {address}/24 dev {name}", f"link set {name} up", "link set lo up"):
            ip(line, *prefix)
    return there


def inside(world, count):
    there = far_machine(world)
    cluster = Postgres(host=NEAR)
    world.closers.append(cluster.close)
    database = cluster.new_database()
    relays = TeamRelay(world, database), TeamRelay(world, database, host=FAR, prefix=there)
    host = world.project("host")
    relays[0].host(host, "host", nginx(world, relays, free_port()))
    senders = [world.join(host, f"sender{n}").api() for n in range(SENDERS)]
    readers = [world.join(host, f"reader{n}").api() for n in range(SENDERS)]
    each = count // SENDERS
    sent = Counter()
    done = threading.Event()
    faults = []
    received = [[] for _ in readers]

    def send(n):
        # A listener runs, as an agent's would, so that what was saved goes by itself.
        with senders[n].listen():
            for number in range(each):
                # The last tenth waits for the faults to be over, and none of them is without traffic.
                until(lambda number=number: number < (len(faults) + 1) * each * 0.2 or len(faults) == 4, 300)
                with suppress(SavedForLater):
                    senders[n].send("question", f"{n} {number}", to=f"reader{(n + number) % SENDERS}")
                sent[n] += 1
            done.wait()

    def read(n):
        """Read through one listener from start to end, which nobody restarts."""
        with readers[n].listen() as listener:
            while not done.is_set():
                with suppress(TimedOut, Unreachable):
                    batch = listener.take(timeout=1)
                    received[n] += [tuple(map(int, m.text.split())) for m in batch if m.origin == "peer"]
                    listener.confirm(batch)

    def partition():
        ip("link set far down", *there)
        time.sleep(12)
        ip("link set far up", *there)

    def restart(stop, start):
        stop()
        time.sleep(1)
        start()

    plan = [lambda relay=relay: restart(relay.kill, relay.start) for relay in relays]
    plan += [lambda: restart(cluster.crash, cluster.start), partition]
    with ThreadPoolExecutor(2 * SENDERS) as pool:
        jobs = [pool.submit(job, n) for job in (send, read) for n in range(SENDERS)]
        try:
            for number, fault in enumerate(plan):
                until(lambda number=number: sent.total() >= (number + 0.4) * count * 0.2, 300)
                fault()
                faults.append(fault)
            until(lambda: sent.total() == count, 600)
            with suppress(AssertionError):
                until(lambda: sum(map(len, received)) >= count, 120)
        finally:
            done.set()
        for job in jobs:
            job.result()
    seen = Counter(message for messages in received for message in messages)
    runs = [[number for sender, number in messages if sender == n] for messages in received for n in range(SENDERS)]
    return {
        "sent": sent.total(),
        "lost": count - len(seen),
        "repeated": seen.total() - len(seen),
        "out_of_order": sum(numbers != sorted(numbers) for numbers in runs),
        "faults": len(faults),
    }


if __name__ == "__main__":
    wanted = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    if "inside" in sys.argv:
        with tempfile.TemporaryDirectory() as root, closing(World(Path(root))) as everything:
            print(json.dumps(inside(everything, wanted)))
    else:
        outcome = run(wanted)
        print(outcome)
        sys.exit(outcome["lost"] + outcome["repeated"] + outcome["out_of_order"] > 0)
