"""How fast a large file crosses a bridge on loopback, beside plain HTTP, and how much memory that takes.

    python -m benchmarks.large_files [--mib 1024] [--runs 3]

A bridge's time runs from the start of `send` to the end of the recipient's `fetch`. Plain HTTP moves the same file over
the same two hops, a PUT to a server that stores it and then a GET, with Python's own `http.server` and `http.client`.
It has no secret guard, encryption, digest or sync to disk.
"""

import argparse
import http.client
import multiprocessing
import os
import shutil
import statistics
import tempfile
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from tests.support.large import PeakMemory, sha256, write_noise
from tests.support.postgres import Postgres
from tests.support.projects import World
from tests.support.team import TeamRelay

MIB = 1 << 20


class Storing(BaseHTTPRequestHandler):
    def do_PUT(self):
        left = int(self.headers["content-length"])
        with self.server.stored.open("wb") as file:
            while left:
                left -= file.write(self.rfile.read(min(MIB, left)))
        self.send_response(204)
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with self.server.stored.open("rb") as file:
            shutil.copyfileobj(file, self.wfile, MIB)

    def log_message(self, *_):
        pass


def plain_http(source):
    server = HTTPServer(("127.0.0.1", 0), Storing)
    server.stored = source.with_name("stored")
    process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
    process.start()
    target = source.with_name("received")
    try:
        started = time.perf_counter()
        with closing(http.client.HTTPConnection(*server.server_address, blocksize=MIB)) as connection:
            with source.open("rb") as file:
                connection.request("PUT", "/", file, {"content-length": source.stat().st_size})
            connection.getresponse().read()
            connection.request("GET", "/")
            with target.open("wb") as file:
                shutil.copyfileobj(connection.getresponse(), file, MIB)
        seconds = time.perf_counter() - started
        assert sha256(target) == sha256(source)
        return seconds
    finally:
        process.kill()
        process.join()
        server.server_close()
        server.stored.unlink()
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
        plain = []
        measured = {"the host's relay": [], "PostgreSQL": []}
        for _ in range(options.runs):
            os.sync()
            plain.append(plain_http(source))
            for name, runs in measured.items():
                os.sync()
                runs.append(bridge(source, cluster.new_database() if name == "PostgreSQL" else None))
    baseline = statistics.median(plain)
    print(f"plain HTTP: {baseline:.2f} s ({min(plain):.2f} to {max(plain):.2f}), {options.mib / baseline:.0f} MiB/s")
    for name, runs in measured.items():
        seconds, sending, memory = zip(*runs, strict=True)
        whole = statistics.median(seconds)
        moving = statistics.median(one - before for one, before in zip(seconds, sending, strict=True))
        print(
            f"{name}: {whole:.2f} s, {baseline / whole:.2f} of plain HTTP's rate;"
            f" after `send` returned {moving:.2f} s, {baseline / moving:.2f}; at most {max(memory) / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    main()
