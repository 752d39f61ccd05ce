"""How soon mail wakes a `wait` through each kind of proxy. Run: uv run python -m benchmarks.proxies

It takes about five minutes, since connections are cut at a real 30 s. The row for Squid needs root and squid-openssl.
"""

import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from tests.support import company_network, needs
from tests.support.middlebox import Cuts, Holds, Middlebox
from tests.support.projects import World

TARGET_SECONDS = 2
# Two cuts show a limit, and a silent one takes 30 s to notice.
LEARNING_SECONDS = 125
# Each wake comes at another age of its poll, and some after the age at which it would be cut.
IDLE_SECONDS = (3, 12, 24, 31, 41)
PATHS = [
    (Holds.NOTHING, None),
    *((holds, None) for holds in Holds if holds is not Holds.NOTHING),
    *((Holds.NOTHING, cuts) for cuts in (Cuts.WITH_RESET, Cuts.WITH_CLOSE, Cuts.SILENTLY)),
    *((Holds.EVERYTHING, cuts) for cuts in (Cuts.WITH_504, Cuts.WITH_RESET, Cuts.SILENTLY)),
]


class Presence:
    """Asks the relay five times a second whether the other peer listens, and adds up the time for which it does not."""

    def __init__(self, bridge):
        self._bridge = bridge
        self.seconds_absent = 0

    def watch(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.seconds_absent += 0 if self._bridge.status().peers[0].listening else 0.2
            time.sleep(0.2)


def listen(project):
    listener = project.start("wait", "--json", "--settle", 0, "--timeout", 600)
    # The others start their commands at the same moment, on the same cores.
    time.sleep(5)
    return listener


def wake(listener, send):
    """Return the seconds from the relay's taking a message to its being printed by the `wait`."""
    send()
    sent = time.monotonic()
    first = listener.stdout.peek(1)
    seconds = time.monotonic() - sent
    assert first and b"wake up" in listener.stdout.read() and listener.wait() == 0
    return seconds


def through_middlebox(root, holds, cuts):
    with closing(World(root)) as world:
        backend = world.project("backend")
        backend.host()
        box = Middlebox(world, backend.port, holds, cuts)
        mobile = world.join(backend, "mobile", address=box.address)
        with backend.api() as bridge:

            def send():
                bridge.send("question", "wake up")

            listener = listen(mobile)
            learning = Presence(bridge)
            learning.watch(LEARNING_SECONDS)
            wake(listener, send)
            known = Presence(bridge)
            wakes = []
            for idle in IDLE_SECONDS:
                listener = listen(mobile)
                known.watch(idle)
                wakes.append(wake(listener, send))
        found = next(check for check in mobile.json("doctor", expect=None)["checks"] if check["name"] == "path")
        name = f"holds {holds}" + (f", cuts at 30 s by {cuts}" if cuts else "")
        absent = (
            f"not listening for {learning.seconds_absent:.1f} s while learning and {known.seconds_absent:.1f} s after"
        )
        return name, wakes, f"{absent}; {box.cut_count} cuts; doctor: {found['detail']}"


def through_squid(root):
    with closing(World(root)) as world:
        network = company_network.CompanyNetwork(world)
        network.install_company_ca()
        backend = network.backend
        network.mobile.connect(backend.host(), "mobile", address=f"https://{company_network.NAME}")
        wakes = []
        for idle in IDLE_SECONDS:
            listener = listen(network.mobile)
            time.sleep(idle)
            # Only a command can reach this relay, so here the time includes the start of `send`.
            wakes.append(wake(listener, lambda: backend.start("send", "--type", "question", "--body", "wake up")))
        return "Squid with ssl-bump", wakes, "from the start of `send`"


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(len(PATHS) + 1) as pool:
        os.environ["AGENT_BRIDGE_DATA"] = str(Path(root, "data"))
        os.environ["AGENT_BRIDGE_EMBEDDING_MODEL"] = "off"
        runs = []
        for holds, cuts in PATHS:
            runs.append(pool.submit(through_middlebox, Path(tempfile.mkdtemp(dir=root)), holds, cuts))
            time.sleep(2)
        if needs.root.args[0] or company_network.needed.args[0]:
            print("Squid is left out: it needs root, iproute2, nginx and squid-openssl.")
        else:
            runs.append(pool.submit(through_squid, Path(tempfile.mkdtemp(dir=root))))
        rows = [run.result() for run in runs]
    for name, wakes, note in rows:
        print(f"{name}: median {statistics.median(wakes):.2f} s, slowest {max(wakes):.2f} s ({note})")
    if any(max(wakes) > TARGET_SECONDS for _, wakes, _ in rows):
        raise SystemExit(f"MISSED: the target is {TARGET_SECONDS} s")


if __name__ == "__main__":
    main()
