"""One run of cloudflared, in the relay process."""

import http.client
import logging
import os
import subprocess
import sys
import threading
from contextlib import closing
from typing import IO

from agent_bridge.config import env
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import network, processes
from agent_bridge.system.context import Context

from . import cloudflared, process_tree, programs
from .cloudflared_state import QuickTunnelState
from .provider import Condition, Target

log = logging.getLogger(__name__)

_READY_TIMEOUT_SECONDS = 3
_READY_EVERY_SECONDS = 1
_LAST_OUTPUT_SECONDS = 1
_LINE_BYTES = 4096
_LOGGED_CHARACTERS = 300
_CREATION_FLAGS = 0
if sys.platform == "win32":
    _CREATION_FLAGS = subprocess.CREATE_NO_WINDOW


class CloudflaredSession:
    """A `Session` that owns one cloudflared process, and the thread that reads its output."""

    def __init__(self, target: Target, context: Context) -> None:
        self._target = target
        self._context = context
        update_advice = programs.update_advice(target.name, target.program, context)
        self._state = QuickTunnelState(env.tunnel_seconds(context), update_advice)
        self._process: subprocess.Popen[bytes] | None = None
        self._born = 0.0
        self._reader: threading.Thread | None = None
        self._last_line = ""
        self._ready_at: float | None = None

    def start(self) -> int:
        try:
            self._process = subprocess.Popen(
                self._command(),
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                creationflags=_CREATION_FLAGS,
            )
        except OSError as error:
            cause = f"{self._target.program} could not be run ({error.strerror})."
            raise BridgeError("cloudflared_failed", cause, "Install it again, and run: agent-bridge host") from None
        self._born = processes.birth(self._process.pid) or 0
        self._reader = threading.Thread(target=self._read_output, args=(self._process.stdout,), daemon=True)
        self._reader.start()
        return self._process.pid

    def check(self, now: float) -> Condition:
        assert self._process and self._reader, "`start` comes first"
        is_connected = self._is_connected(now)
        try:
            if (exit_code := self._process.poll()) is not None:
                self._reader.join(_LAST_OUTPUT_SECONDS)
                raise self._state.failure_at_exit(exit_code)
            return self._state.condition(now, is_connected=is_connected)
        except BridgeError:
            log.warning("cloudflared's last line: %r", self._last_line[:_LOGGED_CHARACTERS])
            raise

    def close(self) -> None:
        if self._process:
            process_tree.end(self._process.pid, self._born)
            self._process.kill()
            self._process.wait()

    def _command(self) -> list[str]:
        command = [str(self._target.program), "tunnel"]
        # The ingress rules of the user's own config.yml would take the place of --url, and publish their services.
        command += ["--config", os.devnull]
        # An update restarts the program, which changes the address.
        command += ["--no-autoupdate"]
        # By default it would wait 30 s for the open polls before it stops.
        command += ["--grace-period", "1s"]
        command += ["--metrics", f"{network.LOOPBACK}:0"]
        if not self._context.env.get(cloudflared.PROTOCOL_VARIABLE):
            # The default is QUIC, which firewalls often block, and not every version then falls back to TCP.
            command += ["--protocol", "http2"]
        return [*command, "--url", f"http://{network.LOOPBACK}:{self._target.port}"]

    def _environment(self) -> dict[str, str]:
        return {
            name: value
            for name, value in self._context.env.items()
            if name in cloudflared.NETWORK_VARIABLES or not name.startswith("TUNNEL_")
        }

    def _read_output(self, output: IO[bytes]) -> None:
        """Read to the end, since cloudflared would stall on a full pipe."""
        with output:
            while raw := output.readline(_LINE_BYTES):
                line = raw.decode(errors="replace").strip()
                self._last_line = line or self._last_line
                self._state.read(line)

    def _is_connected(self, now: float) -> bool:
        """Ask cloudflared whether it has a connection to Cloudflare, unless it has just said so."""
        if self._ready_at is None or now - self._ready_at >= _READY_EVERY_SECONDS:
            port = self._state.metrics_port
            self._ready_at = now if port and _answers_ready(port) else None
        return self._ready_at is not None


def _answers_ready(port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(network.LOOPBACK, port, timeout=_READY_TIMEOUT_SECONDS)) as connection:
            connection.request("GET", "/ready")
            return connection.getresponse().status == http.HTTPStatus.OK
    except (OSError, http.client.HTTPException):
        return False
