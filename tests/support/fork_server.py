"""A process that has done the package's imports, and forks a real process for each command or module asked of it.

Imports are most of a short process's time, and the tests start thousands. `warm` is the other end of its socket.
It ends when its stdin closes.
"""

import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import warnings
from contextlib import suppress
from functools import partial

import agent_bridge
from agent_bridge.cli import entry
from agent_bridge.system import processes

from . import warm

# The first would run. The others take a second to load and are seldom used, and the model's libraries start threads.
_NOT_LOADED = (
    "agent_bridge.__main__",
    "agent_bridge.gateways.mcp",
    *(f"agent_bridge.semantic.{name}" for name in ("encoder", "model_files", "operations", "vector_files")),
)
_LIBRARIES = ("httpcore", "uvicorn.protocols.http.httptools_impl", "anyio._backends._asyncio")


def load():
    sys.modules["httpx._main"] = None
    ours = [module.name for module in pkgutil.walk_packages(agent_bridge.__path__, "agent_bridge.")]
    for name in [*ours, *_LIBRARIES]:
        if not name.startswith(_NOT_LOADED):
            with suppress(ImportError):
                importlib.import_module(name)
    gc.freeze()


def serve(listener):
    """Return a request and its three streams, and only in the process that was forked for it."""
    callers = {}

    # A handler could be interrupted by the next child's signal, so the signal only wakes this loop.
    signalled, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        readable, _, _ = select.select([listener, signalled, sys.stdin], [], [])
        if signalled in readable:
            signalled.recv(4096)
            report_exits(callers)
        if sys.stdin in readable:
            sys.exit()
        if listener not in readable:
            continue
        caller, _ = listener.accept()
        start, streams, _, _ = socket.recv_fds(caller, 1, 3)
        with caller.makefile("rb") as rest:
            request = start + rest.read()
        pid = os.fork() if request.endswith(b"\n") else None
        if pid == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.set_wakeup_fd(-1)
            for inherited in (listener, signalled, wakeup, caller, *callers.values()):
                inherited.close()
            return json.loads(request), streams
        for stream in streams:
            os.close(stream)
        if pid:
            callers[pid] = caller
            with suppress(OSError):
                caller.sendall(warm.NUMBER.pack(pid))


def report_exits(callers):
    for pid in list(callers):
        has_ended, status = os.waitpid(pid, os.WNOHANG)
        if has_ended:
            with callers.pop(pid) as caller, suppress(OSError):
                caller.sendall(warm.NUMBER.pack(os.waitstatus_to_exitcode(status)))


def become(request, streams):
    """Give this process the folder, variables and streams that a new one would have, and run what was asked for."""
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = os.fdopen(0, "r", closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    sys.argv = [request["module"] or "agent-bridge", *request["arguments"]]
    if request["module"] is None:
        entry.main()
    os.setsid()
    warnings.filterwarnings("ignore", category=RuntimeWarning, module="runpy")
    runpy.run_module(request["module"], run_name="__main__")


if __name__ == "__main__":
    own_listener = socket.socket(fileno=int(sys.argv[1]))
    load()
    processes.start_detached = partial(warm.start_detached, own_listener.getsockname())
    become(*serve(own_listener))
