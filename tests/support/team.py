"""A team relay as a real process, and a bare client that makes its requests by hand."""

import json
import os
import re
import socket
import subprocess
import threading
from pathlib import Path

import httpx

from agent_bridge.protocol import request
from agent_bridge.system import clock

from . import needs
from .projects import free_port, until

TOKEN = "the-operators-long-token"
WITH_TOKEN = {"AGENT_BRIDGE_RELAY_TOKEN": TOKEN}


class TeamRelay:
    def __init__(self, world, database, *flags, host="127.0.0.1", prefix=(), env=None):
        self.project, self.port = world.project(f"relay-{len(world.projects)}"), free_port()
        self.project.prefix, self.project.env = list(prefix), env or {}
        self.address, self.log = f"http://{host}:{self.port}", self.project.path / "log"
        self._line = ["relay", "serve", "--json", "--host", host, "--port", self.port, "--db", database, *flags]
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.process = self.project.start(*self._line, env=WITH_TOKEN, stderr=log)
        # A relay that hangs as it starts would keep the read below waiting for ever.
        watchdog = threading.Timer(120, self.process.kill)
        watchdog.start()
        try:
            line = self.process.stdout.readline()
        finally:
            watchdog.cancel()
        assert "address" in json.loads(line), line

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get(self, path):
        return httpx.get(self.address + path, trust_env=False, timeout=30)

    def metric(self, name):
        return sum(
            map(float, re.findall(rf"^agent_bridge_{re.escape(name)}\S* (\S+)", self.get("/metrics").text, re.M))
        )

    def host(self, project, role="backend", address=None):
        return project.json("host", "--role", role, "--relay", address or self.address, env=WITH_TOKEN)


def nginx(world, servers, port, prefix=()):
    """With the config in the docs, word for word but for its addresses and TLS."""
    page = (Path(__file__).parents[2] / "docs" / "team-relay.md").read_text(encoding="utf-8")
    config = re.sub(r" *ssl_certificate.*\n", "", re.search(r"```nginx\n(.*?)```", page, re.S)[1])
    config = config.replace("listen 443 ssl", f"listen 127.0.0.1:{port}")
    for documented, relay in zip(("10.0.0.11:7878", "10.0.0.12:7878"), servers, strict=True):
        config = config.replace(documented, relay.address.removeprefix("http://"))
    (folder := world.root / "nginx").mkdir()
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    start = "daemon off; master_process off; pid nginx.pid; error_log error.log; events {}"
    (folder / "nginx.conf").write_text(f"{start} http {{ access_log off; {temporary}\n{config} }}")
    line = [*prefix, needs.program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    world.started.append(subprocess.Popen(line))
    until((folder / "nginx.pid").exists)
    return f"http://127.0.0.1:{port}"


def http_request(identity, bridge, operation, body):
    signed = request.sign(identity, bridge, operation, body, clock.now_ms(), os.urandom(request.NONCE_BYTES))
    headers = "".join(f"{name}: {value}\r\n" for name, value in signed.items())
    return f"POST /v1/{operation} HTTP/1.1\r\nhost: x\r\ncontent-length: {len(body)}\r\n{headers}\r\n".encode() + body


def deaf_connection(port, data):
    """Sends, and never reads."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", port))
    connection.sendall(data)
    return connection
