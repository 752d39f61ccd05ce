"""Starting commands and background processes from a `fork_server`, which spares them their imports.

Each is the same code in a process of its own, which can be signalled and killed. Only its parent, its memory, and the
command line and variables that the system shows for it are the server's. A test of those is marked `cold`.
"""

import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agent_bridge.system.processes import start_detached as start_cold

from .in_process import OUR_VARIABLES

IS_AVAILABLE = sys.platform == "linux"
# The server sends two: the process's id, and later its exit code.
NUMBER = struct.Struct("i")
# Any other variable may be one that Python or a library reads as it loads, such as a proxy or a locale.
_HARMLESS_VARIABLES = (*OUR_VARIABLES, "PATH", "HOME", "NGROK_")
STREAMS = ("stdin", "stdout", "stderr")


def are_harmless(variables):
    return all(name.startswith(_HARMLESS_VARIABLES) for name in variables)


@contextmanager
def fork_server():
    """Run a server, and give its address."""
    with tempfile.TemporaryDirectory() as folder:
        address = str(Path(folder) / "socket")
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            # With no variables of its own, none can be taken for those of a process that it has forked.
            server = subprocess.Popen(
                [sys.executable, "-X", "utf8", "-m", f"{__package__}.fork_server", str(listener.fileno())],
                cwd=Path(__file__).parents[2],
                env={},
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
            )
        with server:
            yield address


def start_detached(address, module, arguments, folder, context):
    """Stands in for `processes.start_detached`."""
    if not module.startswith("agent_bridge.") or "PYTHONPATH" in context.env:
        return start_cold(module, arguments, folder, context)
    streams = dict.fromkeys(STREAMS, subprocess.DEVNULL)
    return Forked(address, module, arguments, folder, context.child_env(), **streams)


class Forked:
    """The parts of `Popen` that the tests and the package use."""

    def __init__(self, address, module, arguments, cwd, env, **streams):
        """With no `module`, it runs the `agent-bridge` command."""
        self.args = list(arguments)
        self.returncode = None
        self.stdin = self.stdout = self.stderr = None
        request = {"module": module, "arguments": self.args, "cwd": str(Path(cwd).absolute()), "env": env}
        line = json.dumps(request).encode() + b"\n"
        self._server = socket.socket(socket.AF_UNIX)
        self._server.connect(address)
        with ExitStack() as theirs:
            descriptors = [self._descriptor_for(name, streams[name], theirs) for name in STREAMS]
            socket.send_fds(self._server, [line[:1]], descriptors)
        self._server.sendall(line[1:])
        self._server.shutdown(socket.SHUT_WR)
        self.pid = self._read_number()
        assert self.pid > 0, "the fork server has ended"

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout=None):
        # Several threads may wait, so the socket is only peeked at, and is closed with this object.
        if self.returncode is None:
            waiting = select.poll()
            waiting.register(self._server, select.POLLIN)
            if not waiting.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._read_number(socket.MSG_PEEK)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, input=None, timeout=None):
        with ThreadPoolExecutor() as threads:
            readings = [stream and threads.submit(stream.read) for stream in (self.stdout, self.stderr)]
            if self.stdin:
                with suppress(BrokenPipeError), self.stdin:
                    self.stdin.write(input or b"")
            try:
                self.wait(timeout)
            finally:
                self.kill()
            return tuple(reading and reading.result() for reading in readings)

    def __del__(self):
        self._server.close()

    def _read_number(self, flags=0):
        data = self._server.recv(NUMBER.size, flags)
        # The server has ended, and with it the run of tests.
        return NUMBER.unpack(data)[0] if data else -signal.SIGHUP

    def _descriptor_for(self, name, stream, theirs):
        if stream == subprocess.DEVNULL:
            return theirs.enter_context(Path(os.devnull).open("r+b")).fileno()
        if stream != subprocess.PIPE:
            return stream if isinstance(stream, int) else stream.fileno()
        reader, writer = map(os.fdopen, os.pipe(), ("rb", "wb"))
        own, other = (writer, reader) if name == "stdin" else (reader, writer)
        setattr(self, name, own)
        return theirs.enter_context(other).fileno()
