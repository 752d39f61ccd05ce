"""Puts the stand-in cloudflared program on a test's PATH, with a stand-in for Cloudflare's edge."""

import json
import os
import sys
from pathlib import Path

from tests.support.middlebox import Holds, Middlebox
from tests.support.projects import is_alive
from tests.support.proxy import Proxy

SOURCE = Path(__file__).parent / "stand_in_cloudflared.py"
_MOST_RUNS = 4


class Edge(Proxy):
    """One quick tunnel's address. It forwards while its run is connected, and otherwise answers as Cloudflare does."""

    def __init__(self, world, cloudflared):
        super().__init__(None)
        self.buffer = Middlebox(world, self.server_port, Holds.ALL_BUT_EVENTS)
        self.address = self.buffer.address
        self.cloudflared = cloudflared
        self.error = None
        self.answer = self._answer

    def _answer(self, request):
        run = next((run for run in self.cloudflared.runs if run["address"] == self.address), None)
        if not (run and is_alive(run["pid"]) and self.cloudflared.script["is_connected"]):
            return self._page(530, b"error code: 1033")
        self.upstream_port = int(run["--url"].rsplit(":", 1)[1])
        return self.error and self._page(self.error, b"")

    def no_upstream(self):
        return self._page(502, b"error code: 502")

    def _page(self, status, body):
        return status, {"cf-ray": "0123456789abcdef-LHR", "content-type": "text/plain"}, body


class Cloudflared:
    def __init__(self, world):
        self.folder = world.root / "cloudflared-bin"
        self.folder.mkdir()
        self.program = self.folder / "cloudflared"
        self.program.write_text(f"#!{sys.executable} -IS\n{SOURCE.read_text()}")
        self.program.chmod(0o755)
        self._runs_file = self.folder / "cloudflared-runs.jsonl"
        self._runs_file.touch()
        self.edges = [Edge(world, self) for _ in range(_MOST_RUNS)]
        world.closers += [edge.close for edge in self.edges]
        # It comes first, so that no real cloudflared can be found in its place.
        world.env["PATH"] = f"{self.folder}{os.pathsep}{world.env['PATH']}"
        self.behave()

    @property
    def runs(self):
        """Each run that got an address, with its pid and its flags."""
        return [json.loads(line) for line in self._runs_file.read_text().splitlines()]

    @property
    def edge(self):
        """The latest run's."""
        return self.edges[len(self.runs) - 1]

    def behave(self, **script):
        self.script = {"addresses": [edge.address for edge in self.edges], "is_connected": True} | script
        draft = self.folder / "draft"
        draft.write_text(json.dumps(self.script))
        draft.replace(self.folder / "cloudflared.json")
