"""Puts the stand-in ngrok program on a test's PATH, with a stand-in for its edge."""

import json
import os
import sys
from pathlib import Path

from tests.support.projects import is_alive
from tests.support.proxy import Proxy

TOKEN = "2secretSECRETsecret_0123456789"
SOURCE = Path(__file__).parent / "stand_in_ngrok.py"


class Edge(Proxy):
    """Forwards to the endpoint while its agent lives, and otherwise answers as ngrok's edge does."""

    def __init__(self, folder):
        super().__init__(None)
        self.folder, self.error = folder, None
        self.answer = self._answer

    @property
    def endpoint(self):
        path = self.folder / "endpoint.json"
        return json.loads(path.read_text()) if path.exists() else None

    def _answer(self, request):
        endpoint = self.endpoint
        if "ngrok-skip-browser-warning" not in request.headers:
            return self._page(200, 6024)
        if not (endpoint and is_alive(endpoint["pid"])):
            return self._page(404, 3200)
        self.upstream_port = int(endpoint["upstream"]["url"].rsplit(":", 1)[1])
        return self.error and self._page(403, self.error)

    def no_upstream(self):
        return self._page(502, 8012)

    def _page(self, status, number):
        return status, {"ngrok-error-code": f"ERR_NGROK_{number}", "content-type": "text/html"}, b"<html>"


class Ngrok:
    def __init__(self, world):
        self.folder = world.root / "bin"
        self.folder.mkdir()
        self.program = self.folder / "ngrok"
        self.program.write_text(f"#!{sys.executable} -I\n{SOURCE.read_text()}")
        self.program.chmod(0o755)
        self.edge = Edge(self.folder)
        world.closers.append(self.edge.close)
        # After the folder that has pyngrok's own script called ngrok, which must be passed over.
        world.env["PATH"] += os.pathsep + str(self.folder)
        world.env["NGROK_AUTHTOKEN"] = TOKEN
        self.behave()

    def behave(self, **script):
        (self.folder / "script.json").write_text(json.dumps({"url": self.edge.address} | script))
