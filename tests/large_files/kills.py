"""One large file through SIGKILLs of its sender, the relay and its recipient, while short mail goes on.

python -m tests.large_files.kills [--mib 1024]
"""

import argparse
import os
import tempfile
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.large import MIB, PeakMemory, sha256, write_noise
from tests.support.postgres import Postgres
from tests.support.projects import World, until
from tests.support.team import TeamRelay

MOST_BYTES = 150_000_000


def run(world, database, mib):
    """Return how many MiB had arrived at each kill, how many short messages passed the file, and the peak memory."""
    relay = TeamRelay(world, database)
    backend, mobile = world.project("backend"), world.project("mobile")
    mobile.connect(relay.host(backend), "mobile")
    source = write_noise(mobile.path / "recording.mp4", mib * MIB)
    size = source.stat().st_size

    def arrived():
        return sum(part.stat().st_size for part in backend.state.glob("peers/*/transfers/*-0"))

    def kill_daemon(project):
        psutil.Process(project.daemon.process.pid()).kill()
        until(lambda: not project.daemon.process.pid())

    with PeakMemory(world) as memory, backend.api() as receiver, mobile.api() as sender:
        sent = mobile.send("The recording", "--file", source)
        # This only marks the file as wanted. The daemon does the work.
        kill_daemon(mobile)
        backend.run("fetch", sent["id"], "--timeout", 0, expect=2)
        mobile.start_daemon()
        kills = {}
        notes = []
        for number, victim in enumerate(("sender", "relay", "recipient"), 1):
            until(lambda number=number: arrived() >= size * number // 8, 300)
            if victim == "relay":
                relay.kill()
            else:
                kill_daemon(mobile if victim == "sender" else backend)
            kills[victim] = arrived() // MIB
            if victim == "relay":
                relay.start()
            else:
                (mobile if victim == "sender" else backend).start_daemon()
            notes.append(sender.send("answer", f"after the {victim}'s death").id)
            until(lambda: notes[-1] in [message.id for message in receiver.inbox()])
            assert receiver.log(None, search="recording")[0].attachments[0].state == "arriving" or mib < 1024
        (file,) = backend.json("fetch", sent["id"])["attachments"]
    assert all(0 < done < mib for done in kills.values()), kills
    assert sha256(file["path"]) == sha256(source)
    assert memory.most < MOST_BYTES, memory.peaks
    return kills, len(notes), memory.most


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024)
    mib = parser.parse_args().mib
    with closing(Postgres()) as cluster:
        for store in ("SQLite", "PostgreSQL"):
            with tempfile.TemporaryDirectory() as folder, closing(World(Path(folder), has_daemons=True)) as world:
                os.environ["AGENT_BRIDGE_DATA"] = world.env["AGENT_BRIDGE_DATA"]
                database = f"{folder}/relay.db" if store == "SQLite" else cluster.new_database()
                kills, notes, most = run(world, database, mib)
                print(f"{store}: whole; killed at {kills} MiB; {notes} messages passed it; at most {most / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
