"""How fast a large file crosses a bridge on loopback, beside plain HTTP, and how much memory that takes.

    python -m benchmarks.large_files [--mib 1024] [--runs 3]

A bridge's time runs from the start of `send` to the end of the recipient's `fetch`. Plain HTTP moves the same file over
the same two hops, a PUT to a server that stores it and then a GET, with the same HTTP libraries. It has no
secret guard, encryption or digest. It is timed with a sync to disk at the end of each hop, and without.
"""

import argparse
import multiprocessing
import os
import socket
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx
import uvicorn

from tests.support.large import PeakMemory, sha256, write_noise
from tests.support.postgres import Postgres
from tests.support.projects import World
from tests.support.team import TeamRelay

MIB = 1 << 20


class Storing:
    """An ASGI application that keeps what is put, and gives it back."""

    def __init__(self, path, syncs):
        self.path = path
        self.syncs = syncs

    async def __call__(self, scope, receive, send):
        if scope["method"] == "GET":
            await send_file(self.path, send)
        else:
            await self.store(receive, send)

    async def store(self, receive, send):
        with self.path.open("wb") as file:
            more = True
            while more:
                message = await receive()
                file.write(message["body"])
                more = message["more_body"]
            finish(file, self.syncs)
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})


async def send_file(path, send):
    length = [(b"content-length", b"%d" % path.stat().st_size)]
    await send({"type": "http.response.start", "status": 200, "headers": length})
    for piece in pieces(path):
        await send({"type": "http.response.body", "body": piece, "more_body": True})
    await send({"type": "http.response.body"})


def pieces(path):
    with path.open("rb") as file:
        yield from iter(lambda: file.read(MIB // 4), b"")


def finish(file, syncs):
    file.flush()
    if syncs:
        os.fsync(file.fileno())


def plain_http(source, syncs):
    stored = source.with_name("stored")
    target = source.with_name("received")
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(Storing(stored, syncs), lifespan="off", log_level="error"))
    process = multiprocessing.get_context("fork").Process(target=server.run, args=([listener],))
    process.start()
    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", trust_env=False, timeout=60
        ) as client:
            client.put("/", content=b"warm")
            started = time.perf_counter()
            client.put("/", content=pieces(source), headers={"content-length": str(source.stat().st_size)})
            with client.stream("GET", "/") as response, target.open("wb") as file:
                file.writelines(response.iter_raw())
                finish(file, syncs)
            seconds = time.perf_counter() - started
        assert sha256(target) == sha256(source)
        return seconds
    finally:
        process.kill()
        process.join()
        listener.close()
        stored.unlink()
        target.unlink()


def bridge(source, database):
    """Return the seconds in all, those until `send` returned, and the most memory that any process had."""
    with tempfile.TemporaryDirectory() as folder, closing(World(Path(folder), has_daemons=True)) as world:
        os.environ["AGENT_BRIDGE_DATA"] = world.env["AGENT_BRIDGE_DATA"]
        backend = world.project("backend")
        invitation = TeamRelay(world, database).host(backend) if database else backend.host()
        mobile = world.project("mobile")
        mobile.connect(invitation, "mobile")
        with PeakMemory(world) as memory:
            started = time.perf_counter()
            sent = mobile.send("The recording", "--file", source)
            sending = time.perf_counter() - started
            (file,) = backend.json("fetch", sent["id"])["attachments"]
            seconds = time.perf_counter() - started
        assert sha256(file["path"]) == sha256(source)
        return seconds, sending, memory.most


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Postgres()) as cluster:
        source = write_noise(Path(folder) / "recording.mp4", options.mib * MIB)
        plain = {"plain HTTP, synced": [], "plain HTTP, not synced": []}
        bridges = {"the host's relay": [], "PostgreSQL": []}
        for _ in range(options.runs):
            for name, runs in plain.items():
                settle(options.mib)
                runs.append(plain_http(source, syncs="not" not in name))
            for name, runs in bridges.items():
                settle(options.mib)
                runs.append(bridge(source, cluster.new_database() if name == "PostgreSQL" else None))
    for name, runs in plain.items():
        print(f"{name}: {spread(runs)}")
    for name, runs in bridges.items():
        whole, sending, memory = zip(*runs, strict=True)
        moving = [one - before for one, before in zip(whole, sending, strict=True)]
        for what, seconds in (("in all", whole), ("after `send` has returned", moving)):
            ratios = [
                f"{statistics.median(one) / statistics.median(seconds):.2f} of {base}" for base, one in plain.items()
            ]
            print(f"{name}, {what}: {spread(seconds)}; {'; '.join(ratios)}")
        print(f"{name}: at most {max(memory) / 1e6:.0f} MB in a process")


def settle(mib):
    """Let the disk catch up, and touch the memory for a run's files, which is slow the first time in a VM."""
    os.sync()
    bytearray(b"x") * (5 * mib * MIB)


def spread(seconds):
    return f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


if __name__ == "__main__":
    main()
